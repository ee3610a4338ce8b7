"""Batches of like length: each stretch is cut into windows, and each window is sorted and cut.

Windows hold the same steps on all stretches and shuffle their batches alike, so at one step every
rank has a batch from the same part of the range of lengths.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from .._base.hashing import Ints, fractions, hashed, permutation, seed_of
from .counts import Counts
from .schedule import Left, Stride

Measure = Callable[[Ints], Ints]
_FEWEST_BUCKETS = 8


class WindowSchedule(ABC):
    """`cuts[stretch]` are the windows' edges in clips, and `edges` the same in steps."""

    def __init__(self, left: Left, cuts: Ints, edges: Ints, seed: int, shuffle: bool) -> None:
        self._left, self._cuts, self._edges = left, cuts, edges
        self._seed, self._shuffle = seed, shuffle
        self.steps = int(edges[-1])
        self.reach = int(np.diff(edges).max())

    def stride(self, stretch: int, step: int) -> Stride:
        window = int(np.searchsorted(self._edges, step, side="right")) - 1
        first, stop = self._edges[window : window + 2].tolist()
        steps = stop - first
        ranks = permutation(seed_of(self._seed, window), steps) if self._shuffle else np.arange(steps)
        batches = self._batches(stretch, first, np.arange(*self._cuts[stretch, window : window + 2]), ranks)
        return Stride(first, np.concatenate(batches), np.cumsum([0, *map(len, batches)]))

    @abstractmethod
    def _batches(self, stretch: int, first_step: int, numbers: Ints, ranks: Ints) -> list[Ints]:
        """A window's batches, step by step. `ranks` says which each step gets, 0 for the longest clips."""

    def own_steps(self, stretch: int) -> int:
        return self.steps

    def left_after(self, steps_by_stretch: Ints) -> Left:
        waiting = np.ones(self._left.size, bool)
        for stretch, steps in enumerate(steps_by_stretch.tolist()):
            if steps:
                stride = self.stride(stretch, steps - 1)
                window = np.searchsorted(self._edges, stride.first_step)
                waiting[self._cuts[stretch, 0] : self._cuts[stretch, window]] = False
                waiting[stride.numbers[: stride.bounds[steps - stride.first_step]]] = False
        places = self._left.places(np.flatnonzero(waiting))
        return Left(len(places), (places.__getitem__,))

    def _roughly_sorted(self, numbers: Ints, lengths: Ints, spread: Ints | int) -> Ints:
        """Longest first, each moved by up to `spread` places: else a small set's batches never change."""
        order = np.lexsort((hashed(self._seed, numbers), -lengths))
        if not self._shuffle:
            return order
        moves = (fractions(seed_of(self._seed, "spread"), numbers) - 0.5) * spread
        return order[np.argsort(np.arange(len(order)) + moves[order], kind="stable")]


class BucketSchedule(WindowSchedule):
    """A fixed batch size."""

    def __init__(
        self, left: Left, counts: Counts, measure: Measure, buffer: int, seed: int, shuffle: bool
    ) -> None:
        windows = max(1, round(counts.steps / max(_FEWEST_BUCKETS, buffer / counts.batch)))
        edges = np.arange(windows + 1) * counts.steps // windows
        cuts = np.array(
            [start + counts.delivered(number, edges) for number, start in enumerate(counts.starts[:-1])]
        )
        cuts[:, -1] = counts.starts[1:]
        super().__init__(left, cuts, edges, seed, shuffle)
        self._counts, self._measure = counts, measure

    def own_steps(self, stretch: int) -> int:
        return self._counts.own_steps(stretch)

    def _batches(self, stretch: int, first_step: int, numbers: Ints, ranks: Ints) -> list[Ints]:
        sizes = np.diff(self._counts.delivered(stretch, first_step + np.arange(len(ranks) + 1)))
        # What drop_last leaves out is chosen by chance, not by length.
        numbers = numbers[np.argsort(hashed(seed_of(self._seed, "drop"), numbers))[: sizes.sum()]]
        numbers = numbers[self._roughly_sorted(numbers, self._measure(numbers), self._counts.batch // 2 + 2)]
        by_length = np.split(numbers, np.cumsum(sizes[np.argsort(ranks)])[:-1])
        return [by_length[rank] for rank in ranks]
