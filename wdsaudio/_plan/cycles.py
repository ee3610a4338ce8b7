"""The order in which each source of a mix gives its clips, and how far it has come in that order.

A source's cycle is a fixed shuffled order of all its clips, and a pass is one way round it. A small source is
shuffled clip by clip, and a large one block by block, so that it is still read in long runs.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints, permutation, seed_of
from .clips import AT_ONCE, bounds_of, counted, equal_runs
from .line import Runs
from .pools import Pools

NONE_DUE = np.zeros(0, np.int64)
_SMALL_CLIPS = 4096
_SMALL_BLOCKS = 64  # The default shuffle buffer.
_ODD_FACTORS = 0x9E35, 0x85EB, 0xC2B3, 0x27D5


class Progress(NamedTuple):
    """Which clips of a source have come in its present pass: those before `reached`, but for `due`."""

    order: int = 0  # Names the shuffled order that the other two count in.
    reached: int = 0
    due: Ints = NONE_DUE  # Ascending. They were still in some rank's shuffle buffer.

    @property
    def drawn(self) -> int:
        return self.reached - len(self.due)

    def reordered(self) -> tuple[int, Ints]:
        """The first place that is due, and the places from there up to `reached`, the due ones last."""
        first = int(self.due[0]) if len(self.due) else self.reached
        has_come = np.ones(self.reached - first, bool)
        has_come[self.due - first] = False
        return first, np.append(first + np.flatnonzero(has_come), self.due)

    def then(self, reached: int, due: Ints) -> "Progress":
        """The progress whose `reached` and `due` count in the cycle that this one began."""
        first, places = self.reordered()
        if first < reached < self.reached:
            reached, due = self.reached, np.append(due, np.arange(reached, self.reached))
        moved = (due >= first) & (due < self.reached) & (reached > first)
        due = due.copy()
        due[moved] = places[due[moved] - first]
        due.sort()
        at_end = int(np.count_nonzero(due == np.arange(reached - len(due), reached)))
        if reached == at_end:
            return Progress()
        return Progress(self.order, reached - at_end, due[: len(due) - at_end])


class Cycles:
    """The cycles of all pools. In each, the clips that `starts` counts as drawn stand first."""

    def __init__(
        self, pools: Pools, names: Sequence[str], starts: Sequence[Progress], seed: int, shuffle: bool
    ) -> None:
        self._pools, self._starts, self._shuffle = pools, starts, shuffle
        # By name, so that a source keeps its order when others come or go.
        self.seeds = np.array([seed_of(seed, "source", name) for name in names], np.uint64)
        sizes, self._first_blocks = pools.sizes, bounds_of(pools.blocks)
        has_runs_to_keep = (pools.blocks > _SMALL_BLOCKS) & (sizes > 2 * pools.blocks)
        self.small = (sizes <= _SMALL_CLIPS) & ~has_runs_to_keep

    @cached_property
    def runs(self) -> Pools:
        """Each pool's runs in the order of its cycle. Those of a small pool are single clips."""
        pools, small = self._pools, np.flatnonzero(self.small)
        large = {pool: self._large_cycle(pool) for pool in np.flatnonzero(~self.small).tolist()}
        runs = pools.sizes.copy()
        runs[~self.small] = [len(counts) for _, counts in large.values()]
        bounds = bounds_of(runs)
        starts, counts = np.empty(bounds[-1], np.int64), np.ones(bounds[-1], np.int32)
        while large:
            pool, own = large.popitem()
            starts[bounds[pool] : bounds[pool + 1]], counts[bounds[pool] : bounds[pool + 1]] = own
        stored, firsts = Runs(pools.starts, pools.counts, None), bounds_of(pools.sizes)
        for some in np.array_split(small, 1 + int(runs[small].sum()) // AT_ONCE):
            owners, places = np.repeat(some, runs[some]), counted(runs[some])
            members = self.scrambled(self.seeds[owners], runs[owners], places)
            starts[bounds[owners] + places] = stored.clips(firsts[owners] + members)
        for pool in (pool for pool in small.tolist() if len(self._starts[pool].due)):
            (first, places), cycle = self._starts[pool].reordered(), starts[bounds[pool] :]
            cycle[first : first + len(places)] = cycle[places]
        return Pools(starts, counts, runs, pools.ids)

    @cached_property
    def first_runs(self) -> Ints:
        return bounds_of(self.runs.blocks)

    def of(self, pool: int) -> tuple[Ints, Ints]:
        """The starts and counts of the runs in one pool's cycle."""
        own = slice(self.first_runs[pool], self.first_runs[pool + 1])
        return self.runs.starts[own], self.runs.counts[own]

    def shuffled(self, pool: int, order: int) -> tuple[Ints, Ints]:
        """The starts and counts of a pool's blocks, in the order with this number."""
        blocks = np.arange(self._first_blocks[pool], self._first_blocks[pool + 1])
        if self._shuffle:
            blocks = blocks[permutation(seed_of(int(self.seeds[pool]), order), len(blocks))]
        return self._pools.starts[blocks], self._pools.counts[blocks]

    def scrambled(self, keys: NDArray[np.uint64], sizes: Ints, places: Ints) -> Ints:
        """Where each place goes in the permutation of so many that its key names, without listing that.

        Adding, multiplying by an odd number and folding the high bits in each permute the numbers under a
        power of two. A result that is too large is permuted again until it fits.
        """
        if not self._shuffle:
            return places
        bits = np.frexp(sizes - 1)[1].astype(np.int64)
        results, open_ = places.copy(), np.arange(len(places))
        while len(open_):
            numbers, key, width = results[open_], keys[open_].view(np.int64), bits[open_]
            mask, half = (1 << width) - 1, np.maximum((width + 1) // 2, 1)
            for turn, factor in enumerate(_ODD_FACTORS):
                numbers = (numbers + ((key >> 16 * turn) & 0xFFFF)) * factor & mask
                numbers ^= numbers >> half
            results[open_] = numbers
            open_ = open_[numbers >= sizes[open_]]
        return results

    def _large_cycle(self, pool: int) -> tuple[Ints, Ints]:
        start = self._starts[pool]
        starts, counts = self.shuffled(pool, start.order)
        if not len(start.due):
            return starts, counts
        first, places = start.reordered()
        clips = Runs(starts, counts, None).clips(np.arange(first, start.reached))[places - first]
        cuts = equal_runs(clips - np.arange(len(clips)))
        before, after = arc(starts, counts, 0, first), arc(starts, counts, start.reached, int(counts.sum()))
        return np.r_[before[0], clips[cuts[:-1]], after[0]], np.r_[before[1], np.diff(cuts), after[1]]


def arc(starts: Ints, counts: Ints, low: int, high: int) -> tuple[Ints, Ints]:
    """The starts and counts of the runs that hold the clips from place `low` up to place `high`."""
    edges = bounds_of(counts)
    cut = np.clip(edges, low, high)
    kept = np.flatnonzero(np.diff(cut))
    return starts[kept] + cut[kept] - edges[kept], cut[kept + 1] - cut[kept]
