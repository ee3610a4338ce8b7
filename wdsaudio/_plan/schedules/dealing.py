"""Schedules that deal a pile's clips round its batches, and join piles where one cannot be dealt well.

A pile is a few dozen steps of one stretch, so a rank reads long runs. Where its clips do not suit its
batches (too many of one speaker, say), it is joined with a neighbour, and at worst all piles become one.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from ..._base.hashing import Ints
from .base import Mask, Remaining, Schedule, Stride, Work


class Dealt(NamedTuple):
    numbers: Ints
    bounds: Ints
    filler: Mask | None = None


class DealingSchedule(Schedule):
    """Batches are numbered stretch by stretch. A heap is a run of piles that are dealt together."""

    def __init__(self, work: Work, edges: Ints) -> None:
        self._work, self._edges = work, edges
        self.steps = int(edges[-1])
        self.neighbour_steps = 2 * int(np.diff(edges).max())
        firsts = np.arange(work.shape.stretches)[:, None] * self.steps + edges[:-1]
        self._pile_batches = np.append(firsts, work.shape.stretches * self.steps)
        self._heaps = np.arange(len(self._pile_batches))  # The first pile of each, then the total.
        self._last: tuple[int, Dealt] | None = None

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
        heap = int(np.searchsorted(self._heaps, stretch * (len(self._edges) - 1) + pile, side="right")) - 1
        numbers, bounds, filler = self._dealt(heap)
        bounds = bounds[stretch * self.steps + first - self._pile_batches[self._heaps[heap]] :][
            : stop - first + 1
        ]
        rows = slice(bounds[0], bounds[-1])
        return Stride(first, numbers[rows], bounds - bounds[0], None if filler is None else filler[rows])

    def remaining_after(self, steps_by_stretch: Ints) -> Remaining:
        done = (np.arange(self.steps) < steps_by_stretch[:, None]).ravel()
        waiting = np.ones(self._work.remaining.size, bool)
        piles, batches = self._heaps.tolist(), self._pile_batches[self._heaps].tolist()
        for heap in range(len(piles) - 1):
            own = done[batches[heap] : batches[heap + 1]]
            if own.all():
                waiting[self._members(piles[heap], piles[heap + 1])] = False
            elif own.any():
                numbers, bounds, filler = self._dealt(heap)
                delivered = np.repeat(own, np.diff(bounds))
                waiting[numbers[delivered if filler is None else delivered & ~filler]] = False
        return self._work.remaining.only(waiting)

    def _dealt(self, heap: int) -> Dealt:
        last = self._last
        if last is None or last[0] != heap:
            last = self._last = heap, self._deal(*self._heaps[heap : heap + 2].tolist())
        return last[1]
