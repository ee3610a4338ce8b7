"""The line: all draws of an epoch in one row. It is held as runs of neighbours, not clip by clip."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints


class Line(Protocol):
    """The clip at each place from 0 up to `count`."""

    count: int

    def clips(self, places: Ints) -> Ints: ...


L = TypeVar("L", bound=Line, covariant=True)


class Runs:
    """Runs of `counts` neighbours from `starts`, which are clip ids, or places in `ids`."""

    def __init__(self, starts: Ints, counts: Ints, ids: Ints | None) -> None:
        self.ends = np.cumsum(counts, dtype=np.int64)
        self._shifts = starts + counts
        self._shifts -= self.ends
        self._ids = ids
        self.count = int(self.ends[-1])

    def clips(self, places: Ints) -> Ints:
        found = places + self._shifts_at(places)
        return found if self._ids is None else self._ids[found]

    def _shifts_at(self, places: Ints) -> Ints:
        count = len(places)
        if count > 1 and places[-1] - places[0] == count - 1 and (places[1:] > places[:-1]).all():
            # Passes over all clips ask for consecutive places, which need no search for each.
            low = int(places[0])
            first, last = self.ends.searchsorted((low, low + count - 1), side="right")
            if first == last:
                return self._shifts[first : first + 1]
            edges = np.concatenate(((low,), self.ends[first:last], (low + count,)))
            return self._shifts[first : last + 1].repeat(edges[1:] - edges[:-1])
        return self._shifts[np.searchsorted(self.ends, places, side="right")]


class Legs(Generic[L]):
    """A line far longer than its data, in legs of nearly equal length that are laid out when reached."""

    def __init__(self, count: int, legs: int, start: Callable[[int], int], leg: Callable[[int], L]) -> None:
        self.count, self._legs, self._start = count, legs, start
        self._leg = lru_cache(4)(leg)

    def clips(self, places: Ints) -> Ints:
        if self._legs == 1:
            return self._leg(0).clips(places)
        clips = np.empty_like(places)
        for _, leg, own, within in self.split(places):
            clips[own] = leg.clips(within)
        return clips

    def split(self, places: Ints) -> Iterator[tuple[int, L, NDArray[np.bool_], Ints]]:
        """For each leg with some of the places: its number, the leg, which they are, and where in it."""
        guesses = np.unique((places * (self._legs / self.count)).astype(np.int64))
        near = np.unique(np.clip(guesses[:, None] + np.arange(-1, 2), 0, self._legs - 1)).tolist()
        starts = [self._start(leg) for leg in near]
        found = np.searchsorted(starts, places, side="right") - 1
        for at in np.unique(found).tolist():
            yield near[at], self._leg(near[at]), found == at, places[found == at] - starts[at]
