"""Schedules that deal a pile's clips round its batches, and join piles where one cannot be dealt well.

A pile is a few dozen steps of one stretch, so a rank reads long runs. Where its clips do not suit its
batches (too many of one speaker, say), it is joined with a neighbour, and at worst all piles become one.
"""

from abc import abstractmethod
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.hashing import Ints
from ..clips import bounds_of
from .base import Frontier, Mask, Rules, Schedule, Stride, Work
from .piles import in_line_order, pile_numbers


class Dealt(NamedTuple):
    """The batches of one heap, as in a `Stride`."""

    numbers: Ints
    bounds: Ints
    filler: Mask | None = None


class DealingSchedule(Schedule):
    """Batches are numbered pile by pile along the line. A heap is a run of piles that are dealt together."""

    def __init__(self, rules: Rules, work: Work, edges: Ints) -> None:
        self._work, self._edges, self._abreast = work, edges, rules.mixture.abreast
        self.steps = int(edges[-1])
        self.neighbour_steps = 2 * int(np.diff(edges).max())
        self._piles = pile_numbers(work.shape.stretches, len(edges) - 1, self._abreast)
        self._pile_batches = bounds_of(in_line_order(self._piles, np.diff(edges)))
        self._heaps = np.arange(len(self._pile_batches))  # The first pile of each, then the total.
        self._last: tuple[int, Dealt] | None = None

    def _by_batch(self, values: NDArray[Any]) -> NDArray[Any]:
        """A value for each stretch's each step, in the order of the batches' numbers."""
        if not self._abreast:
            return values.ravel()
        return np.concatenate([values[:, first:stop].ravel() for first, stop in pairwise(self._edges)])

    def _window(self, first_pile: int, stop_pile: int) -> tuple[int, int, int]:
        """The first pile with a number in the range that these piles' numbers span, and that range."""
        return 0, 0, self._work.remaining.size

    @abstractmethod
    def _unsuited(self, heaps: Ints) -> Mask:
        """Which of the heaps with these bounds, in piles, need more room."""

    @abstractmethod
    def _deal(self, first_pile: int, stop_pile: int) -> Dealt: ...

    @abstractmethod
    def _members(self, first_pile: int, stop_pile: int) -> Ints:
        """The numbers that `_deal` would deal."""

    def _join_unsuited_piles(self) -> None:
        span = 1
        while len(heaps := self._heaps) > 2 and (unsuited := self._unsuited(heaps)).any():
            span *= 2
            inner = (heaps % span > 0) & np.isin(heaps // span, heaps[:-1][unsuited] // span)
            self._heaps = np.append(heaps[:-1][~inner[:-1]], heaps[-1])

    def stride(self, stretch: int, step: int) -> Stride:
        pile = int(np.searchsorted(self._edges, step, side="right")) - 1
        first, stop = self._edges[pile : pile + 2].tolist()
        own = self._piles[stretch, pile]
        heap = int(np.searchsorted(self._heaps, own, side="right")) - 1
        numbers, bounds, filler = self._dealt(heap)
        bounds = bounds[self._pile_batches[own] - self._pile_batches[self._heaps[heap]] :][: stop - first + 1]
        rows = slice(bounds[0], bounds[-1])
        return Stride(first, numbers[rows], bounds - bounds[0], None if filler is None else filler[rows])

    def frontier(self, steps_by_stretch: Ints) -> Frontier:
        done = self._by_batch(np.arange(self.steps) < steps_by_stretch[:, None])
        piles, batches = self._heaps, self._pile_batches[self._heaps]
        # From the first heap with a batch that is due, to the last with one that is done.
        first = int(np.searchsorted(batches, np.append(done, False).argmin(), side="right")) - 1
        stop = max(first, int(np.searchsorted(batches, len(done) - np.append(done[::-1], True).argmax())))
        first_pile, low, high = self._window(piles[first], piles[stop])
        due = np.ones(high - low, bool)
        for heap in range(int(np.searchsorted(piles, first_pile)), stop):
            own = done[batches[heap] : batches[heap + 1]]
            if own.all():
                due[self._members(piles[heap], piles[heap + 1]) - low] = False
            elif own.any():
                numbers, bounds, filler = self._dealt(heap)
                delivered = np.repeat(own, np.diff(bounds))
                due[numbers[delivered if filler is None else delivered & ~filler] - low] = False
        return Frontier(low + np.flatnonzero(due), high)

    def _dealt(self, heap: int) -> Dealt:
        last = self._last
        if last is None or last[0] != heap:
            last = self._last = heap, self._deal(*self._heaps[heap : heap + 2].tolist())
        return last[1]
