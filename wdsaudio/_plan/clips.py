"""How the plan names clips, and works on many of them at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._base.hashing import Ints

# A clip's id is its dataset's place in the list, shifted, plus its number there: an append changes none.
SOURCE_SHIFT = 40
CLIP_MASK = (1 << SOURCE_SHIFT) - 1
AT_ONCE = 1 << 16  # Clips in one piece of a pass over all, so that temporaries stay in the CPU's cache.

Lookup = Callable[[Ints], NDArray[Any]]


class ByClip:
    """A value for each clip id. `load` gives each dataset's lookup by number, and is called at first use."""

    def __init__(self, load: Callable[[], Sequence[Lookup]]) -> None:
        self._load = load

    @cached_property
    def _lookups(self) -> Sequence[Lookup]:
        return self._load()

    def __call__(self, clips: Ints) -> Ints:
        if len(self._lookups) == 1:
            return self._lookups[0](clips).astype(np.int64)
        sources = (clips >> SOURCE_SHIFT).astype(np.min_scalar_type(len(self._lookups)))
        order, counts = np.argsort(sources, kind="stable"), np.bincount(sources)
        values, ends = np.empty(len(clips), np.int64), np.cumsum(counts)
        for source in np.flatnonzero(counts).tolist():
            own = order[ends[source] - counts[source] : ends[source]]
            values[own] = self._lookups[source](clips[own] & CLIP_MASK)
        return values


class ByDataset:
    """A value for each clip id, which is the same for all clips of a dataset."""

    def __init__(self, values: Ints) -> None:
        self._values = values

    def __call__(self, clips: Ints) -> Ints:
        return self._values.take(clips >> SOURCE_SHIFT)


class FlatLookup:
    """A value for each clip id, from one array in which the datasets' numbers follow each other.

    With many datasets this is several times quicker than `ByClip`. `load` gives the array at first use.
    """

    def __init__(self, load: Callable[[], NDArray[Any]], sizes: Sequence[int]) -> None:
        self._load = load
        self._shifts = bounds_of(np.array(sizes))[:-1] - (np.arange(len(sizes)) << SOURCE_SHIFT)

    @cached_property
    def _values(self) -> NDArray[Any]:
        return self._load()

    def __call__(self, clips: Ints) -> Ints:
        if len(self._shifts) > 1:
            places = self._shifts.take(clips >> SOURCE_SHIFT)
            clips = np.add(places, clips, out=places)
        return self._values.take(clips).astype(np.int64)


def pieces(count: int, size: int = AT_ONCE) -> Iterator[Ints]:
    """The numbers up to `count`, a piece at a time."""
    return (np.arange(at, min(at + size, count)) for at in range(0, count, size))


def tally(values: Iterator[NDArray[Any]]) -> Ints:
    """How often each number from 0 up occurs in these arrays."""
    counts = np.zeros(0, np.int64)
    for piece in values:
        if len(piece) and (missing := int(piece.max()) + 1 - len(counts)) > 0:
            counts = np.pad(counts, (0, missing))
        np.add.at(counts, piece, 1)
    return counts


def holding(most: int) -> type[np.signedinteger[Any]]:
    """The smallest type for whole numbers up to `most`."""
    return next(kind for kind in (np.int8, np.int16, np.int32, np.int64) if most <= np.iinfo(kind).max)


def tabulate(count: int, value: Lookup, dtype: DTypeLike = np.int32) -> NDArray[Any]:
    """`value` of every number up to `count`."""
    values = np.empty(count, dtype)
    for at in range(0, count, AT_ONCE):
        values[at : at + AT_ONCE] = value(np.arange(at, min(at + AT_ONCE, count)))
    return values


def bounds_of(counts: NDArray[Any]) -> Ints:
    """Where runs of these sizes start when laid end to end, then the total."""
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=bounds[1:])
    return bounds


def counted(counts: Ints) -> Ints:
    """0, 1, ... up to each count in turn: [2, 3] gives [0, 1, 0, 1, 2]."""
    bounds = bounds_of(counts)
    numbers = np.arange(bounds[-1])
    numbers -= np.repeat(bounds[:-1], counts)
    return numbers


def equal_runs(*columns: NDArray[Any]) -> Ints:
    """The bounds of the runs in which no column changes."""
    starts = np.zeros(len(columns[0]) + 1, bool)
    starts[[0, -1]] = True
    for column in columns:
        starts[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(starts)


def stable_order(keys: NDArray[Any]) -> Ints:
    """A stable argsort of whole numbers from 0 up.

    Sorting numbers is several times quicker than argsort, so each place rides below its key.
    """
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)) >> (63 - bits):
        return np.argsort(keys, kind="stable")
    order: Ints = keys.astype(np.int64)
    order <<= bits
    order |= np.arange(len(keys))
    order.sort()
    order &= (1 << bits) - 1
    return order
