"""Epochs in which each clip has a weight of its own."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints, permutation, seed_of
from .clips import bounds_of, counted, equal_runs, holding, stable_order
from .line import Line
from .mixture import Mixture
from .pools import Pools
from .quotas import Quotas

_AT_ONCE = 1 << 16


class _DrawsByBlock:
    """A line of runs that each lie in one block, so that a draw is held as its offset there."""

    def __init__(
        self, pools: Pools, offsets: NDArray[Any], blocks: NDArray[Any], starts: NDArray[Any], counts: Ints
    ) -> None:
        self._pools, self._offsets, self._blocks, self._starts = pools, offsets, blocks, starts
        self._bounds, self.count = bounds_of(counts), len(offsets)

    def clips(self, places: Ints) -> Ints:
        runs = np.searchsorted(self._bounds, places, side="right") - 1
        offsets = self._offsets[self._starts[runs] + (places - self._bounds[runs])]
        found: Ints = self._pools.starts[self._blocks[runs]] + offsets
        return found if self._pools.ids is None else self._pools.ids[found]


class ClipMixture(Mixture):
    """Draws each clip the floor or the ceiling of its share. `weights` follow the pools' clips, above 0."""

    def __init__(
        self, pools: Pools, weights: NDArray[np.float64], count: int, seed: int, shuffle: bool
    ) -> None:
        self.pools, self.count, self._seed, self._shuffle = pools, count, seed, shuffle
        self._quotas = Quotas(count, weights, seed_of(seed, "quotas"))

    def line(self, epoch: int) -> Line:
        """A run is the first draws of a block's clips, or their second draws, and so on."""
        draws, bounds = self._quotas.of(epoch), bounds_of(self.pools.counts)
        offsets = np.empty(self.count, holding(int(self.pools.counts.max())))  # Of each draw, in its block.
        cuts = np.unique(np.searchsorted(bounds, [*range(0, len(draws), _AT_ONCE), len(draws)])).tolist()
        found, done = [], 0
        for first, stop in pairwise(cuts):
            own = draws[bounds[first] : bounds[stop]].astype(np.int64)
            if not own.any():
                continue
            order = stable_order(laps := counted(own))
            members = np.repeat(np.arange(bounds[first], bounds[stop]), own)[order]
            laps, blocks = laps[order], np.searchsorted(bounds, members, side="right") - 1
            offsets[done : done + len(members)] = members - bounds[blocks]
            runs = equal_runs(laps, blocks)
            fields = laps[runs[:-1]], blocks[runs[:-1]], done + runs[:-1], np.diff(runs)
            found.append([field.astype(holding(field.max())) for field in fields])
            done += len(members)
        laps, blocks, starts, counts = map(np.concatenate, zip(*found, strict=True))
        del found, draws
        order = np.argsort(laps, kind="stable").astype(holding(len(laps)))
        if self._shuffle:
            order = order[permutation(seed_of(self._seed, epoch, "blocks"), len(order))]
        return _DrawsByBlock(self.pools, offsets, blocks[order], starts[order], counts[order])

    def members(self) -> Line:
        return self.pools.line()

    def most(self, costs: NDArray[Any]) -> int:
        return int(self._quotas.least.astype(np.int64) @ costs) + self._quotas.most_extra_cost(costs)

    def mean_draws(self, places: Ints) -> NDArray[np.float64]:
        return self._quotas.shares(places)

    def draws_by_value(self, values: NDArray[Any]) -> tuple[Ints, Ints]:
        fewest, most = np.bincount(values, self._quotas.least), np.bincount(values, self._quotas.most)
        return fewest.astype(np.int64), most.astype(np.int64)
