"""Epochs in which each clip has a weight of its own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints, permutation, seed_of
from .clips import counted, equal_runs, stable_order, tabulate
from .line import Line, Runs
from .mixture import Mixture
from .pools import Pools
from .quotas import Quotas


class ClipMixture(Mixture):
    """Draws each clip the floor or the ceiling of its share. `weights` follow the pools' clips, above 0."""

    def __init__(
        self, pools: Pools, weights: NDArray[np.float64], count: int, seed: int, shuffle: bool
    ) -> None:
        self.pools, self.count, self._seed, self._shuffle = pools, count, seed, shuffle
        self._quotas = Quotas(count, weights, seed_of(seed, "quotas"))

    def line(self, epoch: int) -> Line:
        # A run is the first draws of a block's clips, or their second draws, and so on.
        draws = self._quotas.of(epoch)
        members, laps = np.repeat(np.arange(len(draws)), draws), counted(draws)
        order = stable_order(laps)
        members = members[order]
        cuts = equal_runs(laps[order], np.searchsorted(np.cumsum(self.pools.counts), members, side="right"))
        runs = len(cuts) - 1
        order = permutation(seed_of(self._seed, epoch, "blocks"), runs) if self._shuffle else np.arange(runs)
        clips = self.members().clips
        ids = tabulate(self.count, lambda places: clips(members[places]), np.int64)
        return Runs(cuts[order], np.diff(cuts)[order], ids)

    def members(self) -> Line:
        return self.pools.line()

    def most(self, costs: NDArray[Any]) -> int:
        return int(self._quotas.least @ costs) + self._quotas.dearest_extras(costs)

    def draws_by_value(self, values: NDArray[Any]) -> tuple[Ints, Ints]:
        fewest, most = np.bincount(values, self._quotas.least), np.bincount(values, self._quotas.most)
        return fewest.astype(np.int64), most.astype(np.int64)
