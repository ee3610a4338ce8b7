"""Local files as the kernel takes them."""

from collections.abc import Sequence

import numpy as np

from .. import _kernel
from .._storage.local import Descriptor

KernelFile = (
    Descriptor | bytes | None
)  # An open file or its path. None where the kernel cannot read the file.


def descriptor_of(file: KernelFile) -> int:
    return _kernel.IN_MEMORY if file is None else _kernel.BY_PATH if isinstance(file, bytes) else file.number


def source_of(file: KernelFile) -> bytes:
    return file if isinstance(file, bytes) else b""


def read_ranges(ranges: Sequence[tuple[KernelFile, int, int]]) -> list[memoryview | None]:
    """Unchecked bytes for each file, offset and size. None for a range that the kernel did not read whole."""
    if not _kernel.available() or all(file is None for file, _, _ in ranges):
        return [None] * len(ranges)
    rows, end = [], 0
    for file, offset, size in ranges:
        rows.append((descriptor_of(file), offset, size, _kernel.UNCHECKED, 0, end, size))
        end += size
    memory, left = np.empty(end, np.uint8).data, bytearray(len(rows))
    sources = [source_of(file) for file, _, _ in ranges]
    _kernel.run("copy", np.array(rows, _kernel.COPY), left, memory, [b""] * len(rows), sources, b"", b"\0")
    return [
        None if is_left else memory[at : at + size]
        for (*_, at, size), is_left in zip(rows, left, strict=True)
    ]
