import numpy as np

from wdsaudio import _kernel

from ..reads import checksums


def make_calls():
    random = np.random.default_rng(0)
    for size in 2, 7, 12, 100, 200, 1500, 17_000, 300_000:
        data = random.bytes(size)
        places = np.array([(_kernel.IN_MEMORY, 0, size, 0)], _kernel.PLACE)
        _kernel.run("copy", places, bytearray(1), [bytearray(size)], [checksums(data)], [data])
