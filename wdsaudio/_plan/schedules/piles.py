"""Batches of like length: each stretch is cut into piles, and each pile is sorted and cut into batches.

Piles hold the same steps on all stretches and shuffle their batches alike, so at one step every
rank has a batch from the same part of the range of lengths.
"""

from abc import abstractmethod

import numpy as np

from ..._base.hashing import Ints, fractions, hashed, permutation, seed_of
from ..clips import bounds_of, counted, stable_order
from .base import Batching, Frontier, Rules, Schedule, Stride, Work

FEWEST_PILE_STEPS = 8


def pile_edges(steps: int, pile_steps: float) -> Ints:
    """The first step of each pile, then the total."""
    piles = max(1, round(steps / max(FEWEST_PILE_STEPS, pile_steps)))
    return np.arange(piles + 1) * steps // piles


def pile_numbers(stretches: int, piles: int, abreast: bool) -> Ints:
    """For each stretch, which of the line's piles are its own, in the order of its steps."""
    numbers = np.arange(stretches * piles)
    return numbers.reshape(piles, stretches).T if abreast else numbers.reshape(stretches, piles)


def in_line_order(numbers: Ints, values: Ints) -> Ints:
    """A value for each stretch's each pile, or a row of them that all share, by `pile_numbers`."""
    ordered = np.empty(numbers.size, np.int64)
    ordered[numbers] = values
    return ordered


def roughly_sorted(numbers: Ints, lengths: Ints, spread: Ints | int, seed: int, shuffle: bool) -> Ints:
    """Longest first, each moved by up to `spread` places: else a small set's batches never change."""
    order: Ints = np.argsort(hashed(seed, numbers))
    order = order[stable_order(lengths.max(initial=0) - lengths[order])]
    if not shuffle:
        return order
    moves = (fractions(seed_of(seed, "spread"), numbers) - 0.5) * spread
    return order[np.argsort(np.arange(len(order)) + moves[order], kind="stable")]


class SortingSchedule(Schedule):
    """Sorts each pile by length. `cuts` are the piles' edges in the line, and `edges` those in steps."""

    def __init__(self, rules: Rules, work: Work, cuts: Ints, edges: Ints) -> None:
        self._rules, self._work, self._cuts, self._edges = rules, work, cuts, edges
        self._piles = pile_numbers(work.shape.stretches, len(edges) - 1, rules.mixture.abreast)
        self.steps = int(edges[-1])
        self.neighbour_steps = int(np.diff(edges).max())

    def stride(self, stretch: int, step: int) -> Stride:
        pile = int(np.searchsorted(self._edges, step, side="right")) - 1
        first, stop = self._edges[pile : pile + 2].tolist()
        steps = stop - first
        picks = (
            permutation(seed_of(self._work.seed, pile), steps) if self._rules.shuffle else np.arange(steps)
        )
        own = self._piles[stretch, pile]
        numbers, bounds = self._sorted(stretch, first, np.arange(*self._cuts[own : own + 2]), picks)
        sizes = np.diff(bounds)[picks]
        return Stride(first, numbers[np.repeat(bounds[picks], sizes) + counted(sizes)], bounds_of(sizes))

    @abstractmethod
    def _sorted(self, stretch: int, first_step: int, numbers: Ints, picks: Ints) -> tuple[Ints, Ints]:
        """A pile's clips, longest first, and its batches' bounds. `picks` says which batch each step gets."""

    def frontier(self, steps_by_stretch: Ints) -> Frontier:
        done, begun = np.zeros((2, self._piles.size), bool)
        done[self._piles] = self._edges[1:] <= steps_by_stretch[:, None]
        begun[self._piles] = self._edges[:-1] < steps_by_stretch[:, None]
        first, stop = int(np.append(done, False).argmin()), int(np.flatnonzero(begun).max(initial=-1)) + 1
        cuts = self._cuts[first : max(first, stop) + 1]
        due = np.repeat(~done[first : first + len(cuts) - 1], np.diff(cuts))
        for stretch, steps in enumerate(steps_by_stretch.tolist()):
            if steps not in self._edges:
                stride = self.stride(stretch, steps)
                due[stride.numbers[: stride.bounds[steps - stride.first_step]] - cuts[0]] = False
        return Frontier(cuts[0] + np.flatnonzero(due), int(cuts[-1]))


class ByBucket(Batching):
    """Batches of a fixed size, with clips of like length."""

    def schedule(self, work: Work) -> Schedule:
        return BucketSchedule(self.rules, work)


class BucketSchedule(SortingSchedule):
    """Cuts each sorted pile into batches of the sizes that `BatchSizes` gives."""

    def __init__(self, rules: Rules, work: Work) -> None:
        self._counts = counts = rules.counts(work.remaining.size, work.shape)
        edges = pile_edges(counts.steps, rules.buffer / counts.batch)
        cuts = counts.delivered(np.arange(counts.stretches)[:, None], edges)
        cuts[:, -1] = np.diff(counts.starts)
        piles = pile_numbers(counts.stretches, len(edges) - 1, rules.mixture.abreast)
        super().__init__(rules, work, bounds_of(in_line_order(piles, np.diff(cuts))), edges)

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
