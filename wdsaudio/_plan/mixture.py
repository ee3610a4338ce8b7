"""The line: all clips of an epoch in one row, as runs of neighbours in shuffled order."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from .._base.hashing import Ints, fractions, permutation, seed_of

_CHUNK = 1 << 20


class Share(NamedTuple):
    """A pool of clips (a dataset, or one class of it) and how many an epoch draws from it."""

    bounds: Ints  # The blocks' edges, as ascending clip ids.
    clips: Ints | None  # The ascending ids that belong to the pool; None for all within the bounds.
    quota: int


class Line:
    def __init__(self, starts: Ints, counts: Ints, ids: Ints | None) -> None:
        self._ends = np.cumsum(counts)
        self._shifts = starts + counts - self._ends
        self._ids = ids
        self.count = int(self._ends[-1])

    def clips(self, places: Ints) -> Ints:
        found: Ints = places + self._shifts[np.searchsorted(self._ends, places, side="right")]
        return found if self._ids is None else self._ids[found]


class _Pool(NamedTuple):
    bounds: Ints  # Edges of blocks, none empty: clip ids, or places in the mixture's list of ids.
    quota: int

    @property
    def size(self) -> int:
        return int(self.bounds[-1] - self.bounds[0])


class Mixture:
    """Lays out each epoch's line.

    A pool gives as many whole laps as fit its quota. The rest comes from a fixed cycle through its
    blocks, where each epoch goes on from the last: no clip is drawn again before all others were.
    """

    def __init__(self, shares: Sequence[Share], seed: int, shuffle: bool) -> None:
        self._seed, self._shuffle = seed, shuffle
        shares = [share for share in shares if share.quota]
        self.count = sum(share.quota for share in shares)
        self._ids: Ints | None = None
        self._pools = [_Pool(share.bounds, share.quota) for share in shares]
        if any(share.clips is not None for share in shares):
            lists = [
                np.arange(*share.bounds[[0, -1]]) if share.clips is None else share.clips for share in shares
            ]
            self._ids = np.concatenate(lists)
            first = 0
            for number, (share, ids) in enumerate(zip(shares, lists, strict=True)):
                blocks = np.searchsorted(share.bounds, ids, side="right")
                edges = np.concatenate([[0], np.flatnonzero(np.diff(blocks)) + 1, [len(ids)]])
                self._pools[number] = _Pool(first + edges, share.quota)
                first += len(ids)

    @property
    def size(self) -> int:
        return sum(pool.size for pool in self._pools)

    def members(self) -> Iterator[Ints]:
        """Every clip that some epoch may draw, a chunk at a time."""
        for pool in self._pools:
            for at in range(pool.bounds[0], pool.bounds[-1], _CHUNK):
                found = np.arange(at, min(at + _CHUNK, pool.bounds[-1]))
                yield found if self._ids is None else self._ids[found]

    def line(self, epoch: int) -> Line:
        runs = [self._runs(number, epoch) for number in range(len(self._pools))]
        if len(runs) == 1:
            return Line(*runs[0], self._ids)
        starts, counts = (np.concatenate(column) for column in zip(*runs, strict=True))
        if self._shuffle:
            # Each pool is spread evenly, so that every rank and every buffer gets the planned mix.
            jitter = fractions(seed_of(self._seed, epoch, "mix"), np.arange(len(counts)))
            ends = np.concatenate([np.cumsum(sizes) for _, sizes in runs])
            quotas = np.repeat([pool.quota for pool in self._pools], [len(sizes) for _, sizes in runs])
            order = np.argsort((ends - jitter * counts) / quotas, kind="stable")
            starts, counts = starts[order], counts[order]
        return Line(starts, counts, self._ids)

    def most(self, cost: Callable[[Ints], Ints]) -> int:
        """The highest total cost that the clips of any epoch can have."""
        total = 0
        for number, pool in enumerate(self._pools):
            laps, rest = divmod(pool.quota, pool.size)
            starts, counts = self._cycle(number) if rest else (pool.bounds[:1], np.array([pool.size]))
            line = Line(starts, counts, self._ids)
            costs = costs_along(pool.size, lambda places, line=line: cost(line.clips(places)))  # type: ignore[misc]
            total += laps * int(costs.sum(dtype=np.int64))
            if rest:
                sums = np.cumsum(np.concatenate([costs, costs[:rest]]), dtype=np.int64)
                total += int((sums[rest:] - sums[:-rest]).max())
        return total

    def _cycle(self, number: int) -> tuple[Ints, Ints]:
        bounds = self._pools[number].bounds
        order = permutation(seed_of(self._seed, number, "cycle"), len(bounds) - 1)
        return bounds[order], np.diff(bounds)[order]

    def _runs(self, number: int, epoch: int) -> tuple[Ints, Ints]:
        pool = self._pools[number]
        laps, rest = divmod(pool.quota, pool.size)
        blocks = len(pool.bounds) - 1
        starts, counts = np.tile(pool.bounds[:-1], laps), np.tile(np.diff(pool.bounds), laps)
        if rest:
            cycle_starts, cycle_counts = (np.tile(column, 2) for column in self._cycle(number))
            ends = np.cumsum(cycle_counts)
            first = epoch * rest % pool.size
            low, high = np.maximum(ends - cycle_counts, first), np.minimum(ends, first + rest)
            taken = low < high
            starts = np.concatenate([starts, (cycle_starts + low - ends + cycle_counts)[taken]])
            counts = np.concatenate([counts, (high - low)[taken]])
        if not self._shuffle:
            return starts, counts
        order = permutation(seed_of(self._seed, epoch, number, "blocks"), len(starts))
        if laps and len(starts) > blocks:
            order = order[np.argsort(np.minimum(order // blocks, laps), kind="stable")]
        return starts[order], counts[order]


def costs_along(count: int, cost: Callable[[Ints], Ints]) -> np.ndarray[tuple[int], np.dtype[np.int32]]:
    """`cost` of every place up to `count`, a chunk at a time so that temporaries stay small."""
    costs = np.empty(count, np.int32)
    for at in range(0, count, _CHUNK):
        costs[at : at + _CHUNK] = cost(np.arange(at, min(at + _CHUNK, count)))
    return costs


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers in proportion to the weights that add up to `total`, by largest remainder."""
    exact = [Fraction(weight) for weight in weights]
    scale = total / sum(exact, Fraction(0))
    quotas = [int(weight * scale) for weight in exact]
    by_remainder = sorted(range(len(exact)), key=lambda number: quotas[number] - exact[number] * scale)
    for number in by_remainder[: total - sum(quotas)]:
        quotas[number] += 1
    return quotas
