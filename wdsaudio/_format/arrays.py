"""Arrays as the bytes of `.npy` files."""

import io
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import DataError
from .kinds import Shape

_LONGEST_HEADER = 1 << 14


class Header(NamedTuple):
    """What a `.npy` file says of its array. `size` counts the bytes that come before the numbers."""

    size: int
    shape: tuple[int, ...]
    order: Literal["C", "F"]
    dtype: np.dtype[Any]


def array_bytes(array: NDArray[Any]) -> bytes:
    """A `.npy` file in C order, which the kernel can copy straight into a batch."""
    return _header_bytes(array.dtype.str, array.shape) + array.tobytes()


@lru_cache(maxsize=1 << 13)
def _header_bytes(dtype: str, shape: tuple[int, ...]) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    return file.getvalue()


def empty_array(dtype: str, shape: Shape) -> NDArray[Any]:
    """What a clip has in an array column that holds nothing for it."""
    return np.zeros([0, *(size or 0 for size in (shape or [])[1:])], dtype)


def load_array(data: bytes | memoryview) -> NDArray[Any]:
    """An array of its own, in this machine's byte order."""
    return np.array(view_array(memoryview(data)))


def view_array(data: memoryview) -> NDArray[Any]:
    """The same without a copy, where the byte order allows."""
    size, shape, order, dtype = header_of(data)
    try:
        array: NDArray[Any] = np.ndarray(shape, dtype, data, size, order=order)
    except (TypeError, ValueError, OverflowError) as error:
        raise _unreadable(error) from None
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def header_of(data: bytes | memoryview) -> Header:
    # Version 1 gives its header's length in two bytes, and later versions in four.
    at = 10 if data[6:7] == b"\x01" else 12
    return _parsed(bytes(data[: min(at + int.from_bytes(data[8:at], "little"), _LONGEST_HEADER)]))


# NumPy parses a header as Python, which takes longer than all else about a clip.
@lru_cache(maxsize=1 << 13)
def _parsed(header: bytes) -> Header:
    file, npy = io.BytesIO(header), np.lib.format
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
    except Exception as error:  # NumPy's parser lets errors of many kinds through.
        raise _unreadable(error) from None
    if dtype.kind not in "biufc":
        raise DataError(f"an array of {dtype} cannot become a tensor. Save numbers or booleans.")
    if min(shape, default=0) < 0:
        raise _unreadable(f"its shape is {shape}")
    return Header(len(header), shape, "F" if is_fortran else "C", dtype)


def _unreadable(cause: object) -> DataError:
    return DataError(f"not a readable .npy array ({cause}). Save it again with numpy.save.")
