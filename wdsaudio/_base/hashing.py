"""All randomness of the plan. Only integer arithmetic, so no library version can change an order."""

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
_CACHED = 1 << 15  # Numbers whose temporaries stay in the CPU's cache.


def seed_of(*parts: int | str) -> int:
    return xxhash.xxh3_64_intdigest("/".join(map(str, parts)).encode())


def hashed(seed: int, values: ArrayLike) -> NDArray[np.uint64]:
    """A uniform 64-bit number for each value, no two alike: SplitMix64's output at that place."""
    state = np.array(values, ndmin=1).astype(np.uint64, copy=False)
    state *= np.uint64(0x9E3779B97F4A7C15)
    state += np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    state ^= state >> np.uint64(31)
    return state


def fractions(seed: int, values: ArrayLike) -> NDArray[np.float64]:
    """A uniform number in [0, 1) for each value."""
    return (hashed(seed, values) >> np.uint64(11)) * 2.0**-53


def permutation(seed: int, count: int) -> Ints:
    """The places up to `count`, in the order of their hashes.

    Sorting numbers is several times quicker than argsort, so each place rides in its hash's lowest bits.
    """
    low = np.uint64((1 << int(count).bit_length()) - 1)
    keys = np.arange(count, dtype=np.uint64)
    for at in range(0, count, _CACHED):
        places = keys[at : at + _CACHED]
        places |= hashed(seed, places) & ~low
    keys.sort()
    ties = np.flatnonzero(keys[1:] ^ keys[:-1] <= low)
    keys &= low
    if len(ties):  # The lost bits decide these.
        tied = np.union1d(ties, ties + 1)
        keys[tied] = keys[tied][np.argsort(hashed(seed, keys[tied]))]
    return keys.view(np.int64)
