"""Which clips each epoch draws from the pools, and the line that they form."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints, fractions, hashed, permutation, seed_of
from .clips import AT_ONCE, bounds_of, counted, pieces, stable_order
from .line import Legs, Line, Runs
from .pools import Pools
from .quotas import Quotas, apportion

_FEW_POOLS = 64
_LEG_RUNS = 1 << 18


class Mixture(ABC):
    """The draws of every epoch, and bounds over all epochs from which schedules count their steps."""

    pools: Pools
    count: int
    # Whether the ranks go through the line side by side. Otherwise each gets one long stretch of it.
    abreast = False

    @abstractmethod
    def line(self, epoch: int) -> Line: ...

    @abstractmethod
    def members(self) -> Line:
        """Once each, the clips that some epoch may draw. The arrays given to the bounds follow this order."""

    @abstractmethod
    def most(self, costs: NDArray[Any]) -> int:
        """The highest total cost that the draws of an epoch can have."""

    @abstractmethod
    def mean_draws(self, places: Ints) -> NDArray[np.float64]:
        """How often these members are drawn in an average epoch."""

    @abstractmethod
    def draws_by_value(self, values: NDArray[Any]) -> tuple[Ints, Ints]:
        """For each value from 0 up, the fewest and the most draws that its clips can get in an epoch."""


class QuotaMixture(Mixture):
    """Each pool gives a quota of draws an epoch, which follow each other on a fixed cycle of its clips."""

    _quotas: Quotas

    def most(self, costs: NDArray[Any]) -> int:
        least, most = self._quotas.least, self._quotas.most
        firsts = bounds_of(self.pools.sizes).tolist()
        low, extra = 0, np.zeros(len(least), np.int64)
        for pool, (fewer, more) in enumerate(zip(least.tolist(), most.tolist(), strict=True)):
            own = costs[firsts[pool] : firsts[pool + 1]]
            low += (cost := _costliest_arc(own, fewer))
            if more > fewer:
                extra[pool] = _costliest_arc(own, more) - cost
        return low + self._quotas.most_extra_cost(extra)

    def draws_by_value(self, values: NDArray[Any]) -> tuple[Ints, Ints]:
        kinds = int(values.max()) + 1
        ends = np.cumsum(self.pools.sizes)
        found = [
            np.unique(np.searchsorted(ends, at, side="right") * kinds + values[at], return_counts=True)
            for at in pieces(len(values), 32 * AT_ONCE)
        ]
        pairs, which = np.unique(np.concatenate([pairs for pairs, _ in found]), return_inverse=True)
        clips = np.bincount(which, np.concatenate([counts for _, counts in found])).astype(np.int64)
        pools, values = np.divmod(pairs, kinds)
        sizes = self.pools.sizes[pools]
        laps, rest = np.divmod(self._quotas.least[pools], sizes)
        fewest = np.bincount(values, laps * clips + np.maximum(0, rest - (sizes - clips)))
        laps, rest = np.divmod(self._quotas.most[pools], sizes)
        most = np.bincount(values, laps * clips + np.minimum(clips, rest))
        return fewest.astype(np.int64), most.astype(np.int64)

    def mean_draws(self, places: Ints) -> NDArray[np.float64]:
        pools = np.searchsorted(np.cumsum(self.pools.sizes), places, side="right")
        draws: NDArray[np.float64] = self._quotas.shares(pools) / self.pools.sizes[pools]
        return draws


class PoolMixture(QuotaMixture):
    """An epoch of each clip once. It also finishes the sampled epoch of a state that has order 1 or 2.

    In such an epoch a pool gives as many whole laps as fit its quota. The rest comes from a fixed cycle
    through its blocks, where each epoch goes on from the last. Order 1 rounds the quotas alike in every
    epoch, never cuts a run, and lays out any line whole.
    """

    def __init__(
        self,
        pools: Pools,
        weights: Sequence[float],
        count: int,
        seed: int,
        shuffle: bool,
        longest_run: int,
        order: int = 2,
    ) -> None:
        self.pools, self.count = pools.only(np.array(weights) > 0), count
        self._seed, self._shuffle = seed, shuffle
        weights = [weight for weight in weights if weight]
        self._longest_run, self._legs = 0, 1
        if order == 1:
            self._quotas = Quotas.fixed(apportion(count, weights))
            return
        self._quotas = quotas = Quotas(count, np.array(weights, float), seed_of(seed, "quotas"))
        runs_a_clip = self.pools.blocks / self.pools.sizes
        if shuffle and len(self.pools) > 1 and self.pools.counts.max() > longest_run:
            self._longest_run, runs_a_clip = longest_run, np.maximum(runs_a_clip, 1 / longest_run)
        runs = int((quotas.least * runs_a_clip).astype(np.int64).sum())
        if runs > 4 * (leg_runs := max(_LEG_RUNS, 2 * len(self.pools.counts))):
            self._legs = runs // leg_runs

    def line(self, epoch: int) -> Line:
        pools = self.pools
        if len(pools) == 1 and self.count == pools.size:  # The usual epoch, at a fraction of the cost.
            if not self._shuffle:
                return pools.line()
            order = permutation(seed_of(self._seed, epoch, 0, "blocks"), len(pools.counts))
            starts, counts = pools.starts[order], pools.counts[order]
            del order
            return Runs(starts, counts, pools.ids)
        quotas = self._quotas.of(epoch).astype(np.int64)
        firsts = (self._quotas.before(epoch) % pools.sizes).astype(np.int64)
        if self._legs == 1:
            return self._laid_out(epoch, firsts, quotas)

        def before(leg: int) -> Ints:
            return leg * quotas // self._legs

        def lay_out(leg: int) -> Line:
            drawn = before(leg)
            return self._laid_out(f"{epoch}.{leg}", (firsts + drawn) % pools.sizes, before(leg + 1) - drawn)

        return Legs(self.count, self._legs, lambda leg: int(before(leg).sum()), lay_out)

    def members(self) -> Line:
        whole_laps = not self._quotas.extras and not (self._quotas.least % self.pools.sizes).any()
        return (self.pools if whole_laps else self._cycles).line()

    @cached_property
    def _cycles(self) -> Pools:
        pools = self.pools
        order = _permutations(
            [seed_of(self._seed, pool, "cycle") for pool in range(len(pools))], pools.blocks
        )
        return Pools(pools.starts[order], pools.counts[order], pools.blocks, pools.ids)

    def _laid_out(self, name: int | str, firsts: Ints, quotas: Ints) -> Line:
        starts, counts, runs = self._runs(name, firsts, quotas)
        if self._shuffle and len(quotas) > 1:
            if self._longest_run:
                # A run of small clips that fills much of the shuffle buffer would crowd the other pools out.
                starts, counts, cuts = cut_runs(starts, counts, self._longest_run)
                runs = np.diff(bounds_of(cuts)[bounds_of(runs)])
            # Each pool is spread evenly, so that every rank and every buffer gets the planned mix.
            times = fractions(seed_of(self._seed, name, "mix"), np.arange(len(counts)))
            times *= -counts
            times += np.cumsum(counts) - np.repeat(bounds_of(quotas)[:-1], runs)
            times /= np.repeat(quotas, runs)
            order = by_time(times, len(quotas))
            starts, counts = starts[order], counts[order]
        return Runs(starts, counts, self.pools.ids)

    def _runs(self, name: int | str, firsts: Ints, quotas: Ints) -> tuple[Ints, Ints, Ints]:
        """Starts and counts of the runs, pool by pool and lap by lap, and how many runs each pool has."""
        pools = self.pools
        laps, rests = np.divmod(quotas, pools.sizes)
        lap_runs = laps * pools.blocks
        starts, counts, rest_runs = pools.starts, pools.counts, np.zeros(len(pools), np.int64)
        if rests.any():
            rest_starts, rest_counts, rest_runs = _arcs(self._cycles, firsts, rests)
            starts, counts = np.concatenate([starts, rest_starts]), np.concatenate([counts, rest_counts])
        runs = lap_runs + rest_runs
        within = counted(runs)
        if self._shuffle:
            seeds = [seed_of(self._seed, name, pool, "blocks") for pool in range(len(pools))]
            within = within[_permutations(seeds, runs)]
            lap_of = np.minimum(within // np.repeat(pools.blocks, runs), np.repeat(laps, runs))
            lap_of += np.repeat(bounds_of(laps + 1)[:-1], runs)
            within = within[np.argsort(lap_of.astype(np.min_scalar_type(lap_of.max())), kind="stable")]
            del lap_of
        in_rest = within >= np.repeat(lap_runs, runs)
        of_rest = within[in_rest] + np.repeat(
            len(pools.starts) + bounds_of(rest_runs)[:-1] - lap_runs, rest_runs
        )
        within %= np.repeat(pools.blocks, runs)
        within += np.repeat(bounds_of(pools.blocks)[:-1], runs)
        within[in_rest] = of_rest
        return starts[within], counts[within], runs


def cut_runs(starts: Ints, counts: Ints, longest: int) -> tuple[Ints, Ints, Ints]:
    """The starts and counts of the runs once none is longer than this, and how many each became."""
    cuts = -(-counts // longest)
    skipped = counted(cuts) * longest
    return np.repeat(starts, cuts) + skipped, np.minimum(np.repeat(counts, cuts) - skipped, longest), cuts


def _arcs(cycles: Pools, firsts: Ints, sizes: Ints) -> tuple[Ints, Ints, Ints]:
    """The runs of so many clips of each pool's cycle from its first, and how many runs each pool has."""
    edges, bases = bounds_of(cycles.counts), bounds_of(cycles.sizes)[:-1]
    ends = np.minimum(firsts + sizes, cycles.sizes)
    # Two arcs a pool: up to the cycle's end, and on from its start.
    lows = np.stack([bases + firsts, bases], axis=1).ravel()
    highs = np.stack([bases + ends, bases + firsts + sizes - ends], axis=1).ravel()
    first_blocks = np.searchsorted(edges, lows, side="right") - 1
    runs = np.where(lows < highs, np.searchsorted(edges, highs) - first_blocks, 0)
    blocks = np.repeat(first_blocks, runs) + counted(runs)
    low = np.maximum(edges[blocks], np.repeat(lows, runs))
    high = np.minimum(edges[blocks + 1], np.repeat(highs, runs))
    return cycles.starts[blocks] + low - edges[blocks], high - low, runs[::2] + runs[1::2]


def _permutations(seeds: Sequence[int], counts: Ints) -> Ints:
    """An order for runs of these sizes, laid end to end, that permutes each within itself by its own seed."""
    if len(seeds) <= _FEW_POOLS:
        each = zip(seeds, counts.tolist(), bounds_of(counts).tolist(), strict=False)
        return np.concatenate([first + permutation(seed, count) for seed, count, first in each])
    seed_of_each: Any = np.repeat(np.array(seeds, np.uint64), counts)
    order = np.argsort(hashed(seed_of_each, counted(counts)))
    return order[stable_order(np.repeat(np.arange(len(counts)), counts)[order])]


def by_time(times: NDArray[np.float64], pools: int) -> Ints:
    """A stable argsort. With many pools the default sort is quicker, and the same if no times are equal."""
    if pools > _FEW_POOLS and np.diff(times[order := np.argsort(times)]).all():
        return order
    return np.argsort(times, kind="stable")


def _costliest_arc(costs: NDArray[Any], draws: int) -> int:
    """The most that so many draws in a row, from any place of this cycle, can cost."""
    laps, rest = divmod(draws, len(costs))
    total = laps * int(costs.sum(dtype=np.int64)) if laps else 0
    if rest:
        sums = np.concatenate([costs, costs[:rest]]).cumsum(dtype=np.int64)
        total += int((sums[rest:] - sums[:-rest]).max())
    return total
