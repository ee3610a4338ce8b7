"""Arrays from the bytes of `.npy` files."""

import io
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._base.errors import DataError

_LONGEST_HEADER = 1 << 14


def load_array(data: bytes | memoryview) -> NDArray[Any]:
    """An array of its own, in this machine's byte order."""
    return np.array(view_array(memoryview(data)))


def view_array(data: memoryview) -> NDArray[Any]:
    """The same without a copy, where the byte order allows."""
    # Version 1 gives its header's length in two bytes, and later versions in four.
    at = 10 if bytes(data[6:7]) == b"\x01" else 12
    end = at + int.from_bytes(data[8:at], "little")
    try:
        shape, order, dtype = _described(bytes(data[: min(end, _LONGEST_HEADER)]))
        array: NDArray[Any] = np.ndarray(shape, dtype, data, end, order=order)
    except DataError:
        raise
    except Exception as error:  # NumPy's header parser lets errors of many kinds through.
        raise DataError(f"not a readable .npy array ({error}). Save it again with numpy.save.") from None
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


@lru_cache(maxsize=4096)  # NumPy parses a header as Python, which takes longer than all else about a clip.
def _described(header: bytes) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype[Any]]:
    file, npy = io.BytesIO(header), np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    if dtype.kind not in "biufc":
        raise DataError(f"an array of {dtype} cannot become a tensor. Save numbers or booleans.")
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape is {shape}")
    return shape, "F" if is_fortran else "C", dtype
