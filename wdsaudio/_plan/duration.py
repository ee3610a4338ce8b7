"""Batches under a budget of padded frames, in a number of steps that is known beforehand.

A clip of which `c` fit the budget costs 1/c of a batch. Filled longest first, a window needs at most
its cost plus 1/(fewest+1) + ... + 1/most batches, rounded up, where `fewest` and `most` are the
extremes of c: only a batch that spans several values of c is underused. So windows of equal cost,
given that many steps, fit in every epoch. Steps to spare go to splitting the batches that pad most.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._base.frames import round_up
from .._base.hashing import Ints, seed_of
from .schedule import Left
from .windows import Measure, WindowSchedule

_BATCH = 1 << 24  # The cost of a full batch. Costs are whole numbers, so their sums are exact.
_CHUNK = 1 << 20
_FEWEST_BATCHES = 8


@dataclass(frozen=True)
class Budget:
    frames: int
    longest: int
    shortest: int  # Shorter clips are costed at this length: a few tiny ones must not add steps.

    def cost(self, lengths: Ints) -> Ints:
        # Floats divide faster than integers, and round to the same results while under 2**53.
        room = np.floor(self.frames / np.maximum(lengths, self.shortest))
        costs: Ints = np.ceil(_BATCH / room).astype(np.int64)
        return costs

    def edges(self, cost: int, clips: int, stretches: int, buffer: int, least: int, multiple: int) -> Ints:
        """The windows' edges, in steps, for clips that cost at most `cost` in all.

        A window holds about `buffer` clips, but `least` batches if that is more.
        """
        batches = max(least, _FEWEST_BATCHES, buffer * cost // (clips * _BATCH))
        windows = max(1, round(cost / (stretches * batches * _BATCH)))
        fewest, most = self.frames // self.longest, self.frames // self.shortest
        underuse = int((-(-_BATCH // np.arange(fewest + 1, most + 1))).sum())
        uneven_cut = -(-_BATCH // fewest) if stretches * windows > 1 else 0
        each = -(-(-(-cost // (stretches * windows)) + underuse + uneven_cut) // _BATCH)
        return np.arange(windows + 1) * round_up(each * windows, multiple) // windows


class DurationSchedule(WindowSchedule):
    """Needs at least one clip for every step of every stretch."""

    def __init__(
        self,
        left: Left,
        costs: np.ndarray[tuple[int], np.dtype[np.int32]],
        edges: Ints,
        stretches: int,
        frames: int,
        measure: Measure,
        seed: int,
        shuffle: bool,
    ) -> None:
        windows = len(edges) - 1
        cuts = _equal_cost_cuts(costs, stretches * windows)
        # Move the cuts so that each window has a clip for every step. A window that this changes ends up
        # smaller than it was, or with exactly one clip a step, so it still fits.
        needed = np.concatenate([[0], np.cumsum(np.tile(np.diff(edges), stretches))])
        cuts = needed + np.minimum(np.maximum.accumulate(cuts - needed), left.size - needed[-1])
        by_stretch = cuts[np.arange(stretches)[:, None] * windows + np.arange(windows + 1)]
        super().__init__(left, by_stretch, edges, seed, shuffle)
        self._frames, self._measure = frames, measure

    def _batches(self, stretch: int, first_step: int, numbers: Ints, ranks: Ints) -> list[Ints]:
        lengths = self._measure(numbers)
        room = self._frames // lengths
        order = self._roughly_sorted(numbers, lengths, np.minimum(room, len(numbers) // len(ranks)) // 2 + 2)
        order = order[np.argsort(room[order], kind="stable")]
        numbers, lengths, room = numbers[order], lengths[order], room[order]
        # A first batch of random size moves all later cuts, where the steps allow it.
        bounds = _fill(room, 1 + seed_of(self._seed, first_step, "cut") % int(room[0]))
        if not self._shuffle or len(bounds) > len(ranks) + 1:
            bounds = _fill(room, int(room[0]))
        bounds = _split_until(len(ranks), bounds, lambda low, high: _padding(lengths[low:high]))
        return [numbers[bounds[rank] : bounds[rank + 1]] for rank in ranks]


def _equal_cost_cuts(costs: np.ndarray[tuple[int], np.dtype[np.int32]], parts: int) -> Ints:
    total = int(costs.sum(dtype=np.int64))
    targets = np.array([total * part // parts for part in range(parts + 1)])
    cuts = np.zeros(parts + 1, np.int64)
    before = 0
    for at in range(0, len(costs), _CHUNK):
        sums = before + np.cumsum(costs[at : at + _CHUNK], dtype=np.int64)
        cuts += np.searchsorted(sums, targets, side="right")
        before = int(sums[-1])
    return cuts


def _fill(room: Ints, first: int) -> list[int]:
    bounds = [0]
    end = first
    while end < len(room):
        bounds.append(end)
        end += int(room[end])
    return [*bounds, len(room)]


def _padding(lengths: Ints) -> int:
    return int(lengths.max() * len(lengths) - lengths.sum())


def _split_until(count: int, bounds: list[int], padding: Callable[[int, int], int]) -> list[int]:
    def entry(low: int, high: int) -> tuple[int, int, int, int]:
        return -padding(low, high), low - high, low, high

    heap = [entry(bounds[at], bounds[at + 1]) for at in range(len(bounds) - 1)]
    heapq.heapify(heap)
    while len(heap) < count:
        _, _, low, high = heapq.heappop(heap)
        heapq.heappush(heap, entry(low, (low + high) // 2))
        heapq.heappush(heap, entry((low + high) // 2, high))
    return [*sorted(low for _, _, low, _ in heap), bounds[-1]]
