import numpy as np

from wdsaudio import _kernel

from ..reads import checksums


def make_calls():
    random = np.random.default_rng(0)
    for size in 2, 7, 12, 100, 200, 1500, 17_000, 300_000:
        data = random.bytes(size)
        for skip, padding in (0, 0), (min(size, 128), 22):
            width = size - skip + padding
            copies = np.array([(_kernel.IN_MEMORY, 0, size, 0, skip, 3, width)], _kernel.COPY)
            output, opening = bytearray(3 + width), data[: skip // 2]
            _kernel.run("copy", copies, bytearray(1), output, [checksums(data)], [data], opening, b"\1\2")
