"""Pools: the datasets or classes that an epoch draws from, each a list of blocks of neighbouring clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .clips import SOURCE_SHIFT, bounds_of, equal_runs
from .line import Runs


@dataclass(frozen=True, eq=False)
class Pools:
    """All pools' blocks stand in the same arrays, so that 100,000 pools cost no more than their clips."""

    starts: Ints  # Of each block: a clip id, or a place in `ids`.
    counts: NDArray[Any]  # None is 0.
    blocks: Ints  # How many each pool has.
    ids: Ints | None

    @classmethod
    def of_datasets(cls, bounds: Sequence[Ints], chosen: Sequence[Ints | None]) -> "Pools":
        """From each dataset's block bounds and ascending chosen clips (None for all), by number."""
        shifted = [
            edges + (source << SOURCE_SHIFT) if source else edges for source, edges in enumerate(bounds)
        ]
        if all(clips is None for clips in chosen):
            starts = np.concatenate([edges[:-1] for edges in shifted]) if shifted[1:] else shifted[0][:-1]
            counts = np.concatenate([np.diff(edges) for edges in shifted], dtype=np.int32)
            return cls(starts, counts, np.array([len(edges) - 1 for edges in shifted]), None)
        lists = [
            np.arange(edges[0], edges[-1]) if clips is None else clips + edges[0]
            for edges, clips in zip(shifted, chosen, strict=True)
        ]
        return cls.of_lists(bounds, np.concatenate(lists), np.array([len(ids) for ids in lists]))

    @classmethod
    def of_lists(cls, bounds: Sequence[Ints], ids: Ints, sizes: Ints) -> "Pools":
        """`ids` holds each pool's ascending clip ids in turn, and `sizes` how many."""
        edges = np.concatenate([edges + (source << SOURCE_SHIFT) for source, edges in enumerate(bounds)])
        firsts = bounds_of(sizes)
        pools = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        cuts = equal_runs(np.searchsorted(edges, ids, side="right"), pools)
        return cls(cuts[:-1], np.diff(cuts), np.diff(np.searchsorted(cuts, firsts)), ids)

    def __len__(self) -> int:
        return len(self.blocks)

    @cached_property
    def sizes(self) -> Ints:
        if len(self) == 1:
            return np.array([self.counts.sum(dtype=np.int64)])
        return np.diff(bounds_of(self.counts)[bounds_of(self.blocks)])

    @cached_property
    def size(self) -> int:
        return int(self.sizes.sum())

    def only(self, wanted: NDArray[np.bool_]) -> "Pools":
        if wanted.all():
            return self
        kept = np.repeat(wanted, self.blocks)
        return Pools(self.starts[kept], self.counts[kept], self.blocks[wanted], self.ids)

    def line(self) -> Runs:
        """Every clip once, pool by pool."""
        return Runs(*self._joined, self.ids)

    @cached_property
    def _joined(self) -> tuple[Ints, Ints]:
        """The starts and counts, with blocks that follow each other joined. A whole dataset is one run."""
        firsts = np.flatnonzero(np.r_[True, self.starts[1:] != self.starts[:-1] + self.counts[:-1]])
        if 2 * len(firsts) > len(self.starts):
            return self.starts, self.counts
        return self.starts[firsts], np.add.reduceat(self.counts, firsts, dtype=np.int64)
