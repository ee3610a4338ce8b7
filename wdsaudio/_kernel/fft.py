"""Plans for the transforms of fft.c."""

from functools import lru_cache

import numpy as np

_RADICES = (19, 13, 11, 7, 5, 3, 2)
_MAX_SIZE = 1 << 17
_MAX_PASSES = 17


def _radices(size: int) -> list[int] | None:
    """The largest come first, since the first passes are those over memory outside the nearest cache."""
    radices = []
    for radix in (4, *_RADICES):
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return sorted(radices, reverse=True) if size == 1 else None


@lru_cache(maxsize=64)
def fft_plan(size: int) -> bytes | None:
    """None for a size that is too large, or has a prime factor that the kernel lacks."""
    radices = _radices(size) if 0 < size <= _MAX_SIZE else None
    if radices is None:
        return None
    # Each pass sorts the bins by their next digit, so a bin's place is its own digits reversed.
    positions = np.arange(size).reshape(radices or 1).T.ravel()
    header = [size, len(radices), *radices, *[0] * (_MAX_PASSES - len(radices))]
    roots = np.exp(-2j * np.pi / size * np.arange(size)).astype(np.complex64)
    return b"".join([np.concatenate([header, positions]).astype(np.int32).data, roots.data])
