"""The epochs of a mix, in which every source gives all its clips before any comes again.

Each epoch takes a source's next draws from its cycle. Say that a source has 100 clips and gives 250 an epoch.
Epoch 0 takes two passes and the first half of the cycle, and epoch 1 the second half and two passes. Whole
passes are shuffled anew, and so are the part passes of a small source. That changes only the order within an
epoch, so what an epoch can cost is still known from the cycle.

The sources' draws are spread evenly over the line, which the ranks go through side by side.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints, fractions, hashed, seed_of
from .clips import bounds_of, counted, holding
from .cycles import Cycles, Progress, arc
from .line import Legs, Line, Runs
from .mixture import QuotaMixture, by_time, cut_runs
from .pools import Pools
from .quotas import Quotas

_LEG_RUNS = 1 << 18
_LONGEST_RUN = 128  # Longer runs would let a source's share stray over a few thousand draws.


class _Arcs(NamedTuple):
    """The part of each pool's cycle that an epoch draws."""

    epoch: int
    firsts: Ints
    draws: Ints


class _Leg(Runs):
    """Runs that also know their pool, and which of that pool's draws in the epoch they begin with."""

    def __init__(self, starts: Ints, counts: Ints, ids: Ints | None, pools: Ints, draws: Ints) -> None:
        super().__init__(starts, counts, ids)
        self._pools, self._draws = pools, draws

    def draws_at(self, places: Ints) -> tuple[Ints, Ints]:
        runs = np.searchsorted(self.ends, places, side="right")
        return self._pools[runs], self._draws[runs] + places - np.where(runs, self.ends[runs - 1], 0)

    def drawn_before(self, place: int, pools: int) -> Ints:
        runs = int(np.searchsorted(self.ends, place)) + 1
        counts = np.diff(np.minimum(self.ends[:runs], place), prepend=0)
        return np.bincount(self._pools[:runs], counts, pools).astype(np.int64)


class PassMixture(QuotaMixture):
    """Draws from each pool in proportion to its weight. `names` tell the pools apart from mix to mix."""

    abreast = True

    def __init__(
        self,
        pools: Pools,
        names: Sequence[str],
        weights: NDArray[np.float64],
        count: int,
        seed: int,
        shuffle: bool,
        longest_run: int,
    ) -> None:
        self.pools, self.count = pools.only(weights > 0), count
        self.names = [name for name, weight in zip(names, weights, strict=True) if weight]
        self._quotas = Quotas(count, weights[weights > 0], seed_of(seed, "quotas"))
        self._seed, self._shuffle, self._longest_run = seed, shuffle, min(longest_run, _LONGEST_RUN)
        self._start(0, [Progress()] * len(self.names))
        small, pools = self._cycles.small, self.pools
        runs_a_clip = np.where(small, 1, np.maximum(pools.blocks / pools.sizes, 1 / self._longest_run))
        leg_runs = max(_LEG_RUNS, 4 * len(pools), 4 * int((runs_a_clip * pools.sizes)[~small].sum()))
        self._legs = 1 + int((self._quotas.least * runs_a_clip).astype(np.int64).sum()) // leg_runs

    def starting(self, epoch: int, starts: Sequence[Progress]) -> "PassMixture":
        """The same mix, where each pool had come so far at the top of this epoch."""
        mixture = copy(self)
        mixture._start(epoch, starts)
        return mixture

    @property
    def shuffles_clips(self) -> bool:
        """Whether the line is shuffled clip by clip already, as all pools are small."""
        return bool(self._cycles.small.all())

    def shortest_pass(self) -> int | None:
        """The draws of the mix in one pass of the most repeated pool, if some pool repeats in an epoch.

        Among large pools the small ones do not count, or one of them would undo the shuffling of all.
        """
        counts = np.ones(len(self.pools), bool) if self.shuffles_clips else ~self._cycles.small
        passes = float((self._quotas.most / self.pools.sizes)[counts].max())
        return int(self.count / passes) if passes > 1 else None

    def members(self) -> Line:
        return self._cycles.runs.line()

    def line(self, epoch: int) -> "Legs[_Leg]":
        arcs = self._arcs(epoch)
        return Legs(self.count, self._legs, partial(self._leg_start, arcs), partial(self._leg, arcs))

    def progress(self, epoch: int, line: "Legs[_Leg] | None", due: Ints, reached: int) -> list[Progress]:
        """How far each pool has come, once the line's places before `reached`, but for `due`, have come.

        A pool's present pass is the first that has a clip due. Clips of later passes that came early are not
        remembered. At the top of an epoch no line is needed.
        """
        arcs, pools = self._arcs(epoch), len(self.pools)
        owners, draws, tops = np.empty_like(due), np.empty_like(due), np.zeros(pools, np.int64)
        if line:
            for _, leg, own, places in line.split(due):
                owners[own], draws[own] = leg.draws_at(places)
            ((number, leg, _, places),) = line.split(np.array([reached]))
            tops = self._before_leg(arcs, number) + leg.drawn_before(int(places[0]), pools)
        by_pool = np.split(draws[np.lexsort((draws, owners))], np.cumsum(np.bincount(owners, None, pools)))
        return [self._pool_progress(arcs, pool, by_pool[pool], top) for pool, top in enumerate(tops.tolist())]

    def _start(self, epoch: int, starts: Sequence[Progress]) -> None:
        self._first_epoch, self._starts = epoch, starts
        self._cycles = Cycles(self.pools, self.names, starts, self._seed, self._shuffle)

    def _arcs(self, epoch: int) -> _Arcs:
        since = epoch - self._first_epoch if self._shuffle else 0
        before = self._quotas.before(since) + np.array([start.drawn for start in self._starts], object)
        firsts, draws = before % self.pools.sizes, self._quotas.of(since)
        return _Arcs(epoch, firsts.astype(np.int64), draws.astype(np.int64))

    def _before_leg(self, arcs: _Arcs, leg: int) -> Ints:
        return leg * arcs.draws // self._legs

    def _leg_start(self, arcs: _Arcs, leg: int) -> int:
        return int(self._before_leg(arcs, leg).sum())

    def _leg(self, arcs: _Arcs, leg: int) -> _Leg:
        cycles, lows = self._cycles, self._before_leg(arcs, leg)
        sizes = self._before_leg(arcs, leg + 1) - lows
        small, large = np.flatnonzero(cycles.small), np.flatnonzero(~cycles.small & (sizes > 0))
        owners = np.repeat(small, sizes[small])
        places = self._small_places(arcs, owners, lows[owners] + counted(sizes[small]))
        parts = [(cycles.runs.starts[cycles.first_runs[owners] + places], np.ones_like(owners))]
        parts += [self._large_runs(arcs, pool, int(lows[pool]), int(sizes[pool])) for pool in large.tolist()]
        pools, runs = np.r_[small, large], np.r_[sizes[small], [len(counts) for _, counts in parts[1:]]]
        starts, counts = map(np.concatenate, zip(*parts, strict=True))
        del parts
        owners = np.repeat(pools.astype(holding(len(sizes))), runs.astype(np.int64))
        draws = bounds_of(counts)[:-1] - np.repeat(bounds_of(sizes[pools])[:-1], runs.astype(np.int64))
        # Each run comes at a random time within its own part of the leg, so a pool's runs stay in order.
        times = fractions(seed_of(self._seed, arcs.epoch, leg, "mix"), np.arange(len(counts)))
        times *= counts
        times += draws
        times /= sizes[owners]
        order = by_time(times, len(pools))
        del times
        draws += lows[owners]
        return _Leg(starts[order], counts[order], self.pools.ids, owners[order], draws[order])

    def _small_places(self, arcs: _Arcs, pools: Ints, draws: Ints) -> Ints:
        """The places in their cycles of these draws. The epoch's part of each pass is shuffled in itself."""
        sizes, firsts = self.pools.sizes[pools], arcs.firsts[pools]
        passes, places = np.divmod(firsts + draws, sizes)
        lows, highs = firsts * (passes == 0), np.minimum(sizes, firsts + arcs.draws[pools] - passes * sizes)
        keys = hashed(seed_of(self._seed, arcs.epoch), self._cycles.seeds[pools] + passes.view(np.uint64))
        shuffled: Ints = lows + self._cycles.scrambled(keys, highs - lows, places - lows)
        return shuffled

    def _large_runs(self, arcs: _Arcs, pool: int, first_draw: int, draws: int) -> tuple[Ints, Ints]:
        size, low = int(self.pools.sizes[pool]), int(arcs.firsts[pool]) + first_draw
        parts = []
        for number in range(low // size, (low + draws - 1) // size + 1):
            order = self._new_order(arcs, pool, number)
            runs = self._cycles.shuffled(pool, order) if order else self._cycles.of(pool)
            parts.append(arc(*runs, low - number * size, low + draws - number * size))
        starts, counts = map(np.concatenate, zip(*parts, strict=True))
        return cut_runs(starts, counts, self._longest_run)[:2]

    def _new_order(self, arcs: _Arcs, pool: int, number: int) -> int:
        """The order of a large pool's pass if that lies within the epoch, or else 0."""
        size, first = int(self.pools.sizes[pool]), int(arcs.firsts[pool])
        is_whole = first <= number * size <= first + int(arcs.draws[pool]) - size
        return 1 + seed_of(arcs.epoch, number) % 999_999 if is_whole and self._shuffle else 0

    def _pool_progress(self, arcs: _Arcs, pool: int, due: Ints, reached: int) -> Progress:
        """`due` and `reached` count the pool's draws in this epoch."""
        size, first = int(self.pools.sizes[pool]), int(arcs.firsts[pool])
        number = (first + (int(due[0]) if len(due) else reached)) // size
        zero = number * size - first  # The draw with which the pass begins, or would have begun.
        end = min(zero + size, int(arcs.draws[pool]))
        reached, due = min(reached, end), due[due < end]
        if self._cycles.small[pool]:
            due = np.r_[due, np.arange(reached, end)]
            places = self._small_places(arcs, np.full(len(due), pool), due)
            return self._starts[pool].then(size, np.r_[places, np.arange(end - zero, size)])
        order = self._new_order(arcs, pool, number)
        return (Progress(order) if order else self._starts[pool]).then(reached - zero, due - zero)
