"""Batches of like length: each stretch is cut into piles, and each pile is sorted and cut into batches.

Piles hold the same steps on all stretches and shuffle their batches alike, so at one step every
rank has a batch from the same part of the range of lengths.
"""

from abc import abstractmethod

import numpy as np

from ..._base.hashing import Ints, fractions, hashed, permutation, seed_of
from ..clips import bounds_of, counted, stable_order
from .base import Batching, Remaining, Rules, Schedule, Stride, Work

FEWEST_PILE_STEPS = 8


def pile_edges(steps: int, pile_steps: float) -> Ints:
    """The first step of each pile, then the total."""
    piles = max(1, round(steps / max(FEWEST_PILE_STEPS, pile_steps)))
    return np.arange(piles + 1) * steps // piles


def roughly_sorted(numbers: Ints, lengths: Ints, spread: Ints | int, seed: int, shuffle: bool) -> Ints:
    """Longest first, each moved by up to `spread` places: else a small set's batches never change."""
    order: Ints = np.argsort(hashed(seed, numbers))
    order = order[stable_order(lengths.max(initial=0) - lengths[order])]
    if not shuffle:
        return order
    moves = (fractions(seed_of(seed, "spread"), numbers) - 0.5) * spread
    return order[np.argsort(np.arange(len(order)) + moves[order], kind="stable")]


class SortingSchedule(Schedule):
    """`cuts[stretch]` are the piles' edges in clips, and `edges` the same in steps."""

    def __init__(self, rules: Rules, work: Work, cuts: Ints, edges: Ints) -> None:
        self._rules, self._work, self._cuts, self._edges = rules, work, cuts, edges
        self.steps = int(edges[-1])
        self.neighbour_steps = int(np.diff(edges).max())

    def stride(self, stretch: int, step: int) -> Stride:
        pile = int(np.searchsorted(self._edges, step, side="right")) - 1
        first, stop = self._edges[pile : pile + 2].tolist()
        steps = stop - first
        picks = (
            permutation(seed_of(self._work.seed, pile), steps) if self._rules.shuffle else np.arange(steps)
        )
        numbers, bounds = self._sorted(
            stretch, first, np.arange(*self._cuts[stretch, pile : pile + 2]), picks
        )
        sizes = np.diff(bounds)[picks]
        return Stride(first, numbers[np.repeat(bounds[picks], sizes) + counted(sizes)], bounds_of(sizes))

    @abstractmethod
    def _sorted(self, stretch: int, first_step: int, numbers: Ints, picks: Ints) -> tuple[Ints, Ints]:
        """A pile's clips, longest first, and its batches' bounds. `picks` says which batch each step gets."""

    def remaining_after(self, steps_by_stretch: Ints) -> Remaining:
        waiting = np.ones(self._work.remaining.size, bool)
        for stretch, steps in enumerate(steps_by_stretch.tolist()):
            if steps:
                stride = self.stride(stretch, steps - 1)
                pile = np.searchsorted(self._edges, stride.first_step)
                waiting[self._cuts[stretch, 0] : self._cuts[stretch, pile]] = False
                waiting[stride.numbers[: stride.bounds[steps - stride.first_step]]] = False
        return self._work.remaining.only(waiting)


class ByBucket(Batching):
    def schedule(self, work: Work) -> Schedule:
        return BucketSchedule(self.rules, work)


class BucketSchedule(SortingSchedule):
    """A fixed batch size."""

    def __init__(self, rules: Rules, work: Work) -> None:
        self._counts = counts = rules.counts(work.remaining.size, work.shape)
        edges = pile_edges(counts.steps, rules.buffer / counts.batch)
        cuts = counts.starts[:-1, None] + counts.delivered(np.arange(counts.stretches)[:, None], edges)
        cuts[:, -1] = counts.starts[1:]
        super().__init__(rules, work, cuts, edges)

    def own_steps(self, stretch: int) -> int:
        return self._counts.own_steps(stretch)

    def _sorted(self, stretch: int, first_step: int, numbers: Ints, picks: Ints) -> tuple[Ints, Ints]:
        work = self._work
        sizes = np.diff(self._counts.delivered(stretch, first_step + np.arange(len(picks) + 1)))
        # What drop_last leaves out is chosen by chance, not by length.
        numbers = numbers[np.argsort(hashed(seed_of(work.seed, "drop"), numbers))[: sizes.sum()]]
        lengths = self._rules.lengths.padded(work.clips(numbers), work.epoch)
        order = roughly_sorted(numbers, lengths, self._counts.batch // 2 + 2, work.seed, self._rules.shuffle)
        return numbers[order], bounds_of(sizes[np.argsort(picks)])
