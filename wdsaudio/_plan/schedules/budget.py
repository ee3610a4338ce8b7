"""Batches under a budget of padded frames or tokens, in a number of steps that is known beforehand.

Under a budget of 60 s, four clips of 15 s fit a batch, so each costs a quarter of one. Filled longest
first, a pile needs as many batches as its clips cost, plus a little for the batches that span several
lengths: 1/(fewest+1) + ... + 1/most, where `fewest` of the longest clips fit and `most` of the shortest.
So piles of equal cost, given that many steps, fit in every epoch. Steps to spare go to splitting the
batches that pad most.
"""

import heapq
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.arguments import refuse_if
from ..._base.frames import round_up
from ..._base.hashing import Ints, seed_of
from ..clips import AT_ONCE, bounds_of, counted, pieces, tabulate
from ..position import StepShape
from .base import Batching, Rules, Schedule, Work
from .piles import FEWEST_PILE_STEPS, SortingSchedule, in_line_order, pile_numbers, roughly_sorted
from .sliding import SlidingSchedule

_BATCH = 1 << 24  # The cost of a full batch. Costs are whole numbers, so their sums are exact.
_LISTED_LENGTHS = 1 << 20
_SHORT_QUANTILE = 0.02
_SAMPLED_CLIPS = 100_000
_SAMPLE_RESTART = 1 << 20
_DEFAULT_PILE_STEPS = 64  # With fewer, padding passes 3% on read speech.


class Budgeted(Batching):
    """A batching whose batches have no fixed size. With fewer clips than batches, each is one clip."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._longest_clip = 0  # Not known yet.

    def under(self, rules: Rules) -> Batching:
        batching = type(self)(rules)
        if rules.lengths is self.rules.lengths and rules.mixture.pools is self.rules.mixture.pools:
            batching._longest_clip = self._longest_clip
        return batching

    def require_plannable(self, shape: StepShape) -> None:
        self._longest(shape.batch)

    def steps(self, shape: StepShape, stretch: int) -> int:
        steps = self._whole_steps(shape)
        if steps * shape.stretches <= self.rules.mixture.count:
            return steps
        return super().steps(shape._replace(batch=1), stretch)

    def schedule(self, work: Work) -> Schedule:
        schedule = self._schedule(work) if work.remaining.size else None
        return schedule or SlidingSchedule(self.rules, work._replace(shape=work.shape._replace(batch=1)))

    @abstractmethod
    def _whole_steps(self, shape: StepShape) -> int: ...

    @abstractmethod
    def _schedule(self, work: Work) -> Schedule | None:
        """None if there are fewer clips than batches."""

    def _longest(self, budget: int) -> int:
        lengths = self.rules.lengths
        if not self._longest_clip:
            members = self.rules.mixture.pools.line()
            self._longest_clip = max(
                int(lengths.padded(clips, epoch).max())
                for clips in map(members.clips, pieces(members.count))
                for epoch in range(lengths.period)
            )
        refuse_if(self._longest_clip > budget, lengths.over_budget(self._longest_clip, budget))
        return self._longest_clip


@dataclass(frozen=True)
class _Prices:
    """What part of a batch a clip of each length costs."""

    budget: int
    longest: int
    shortest: int  # Shorter clips are priced at this length: a few tiny ones must not add steps.

    def cost(self, lengths: Ints) -> NDArray[Any]:
        return self._cost(lengths) if self._listed is None else self._listed.take(lengths)

    @cached_property
    def _listed(self) -> NDArray[np.int32] | None:
        """The cost of every length, since looking it up is several times quicker than dividing."""
        return tabulate(self.longest + 1, self._cost) if self.longest < _LISTED_LENGTHS else None

    def _cost(self, lengths: Ints) -> Ints:
        # Floats divide faster than integers, and round to the same results while under 2**53.
        fitting = np.floor(self.budget / np.maximum(lengths, self.shortest))
        costs: Ints = np.ceil(_BATCH / fitting).astype(np.int64)
        return costs

    def edges(self, cost: int, clips: int, shape: StepShape, rules: Rules) -> Ints:
        """The piles' edges, in steps, for clips that cost at most `cost` in all."""
        least = _DEFAULT_PILE_STEPS if rules.buffer_is_default else FEWEST_PILE_STEPS
        batches = max(least, rules.buffer * cost // (clips * _BATCH))
        piles = max(1, round(cost / (shape.stretches * batches * _BATCH)))
        fewest, most = self.budget // self.longest, self.budget // self.shortest
        underuse = int((-(-_BATCH // np.arange(fewest + 1, most + 1))).sum())
        uneven_cut = -(-_BATCH // fewest) if shape.stretches * piles > 1 else 0
        each = -(-(-(-cost // (shape.stretches * piles)) + underuse + uneven_cut) // _BATCH)
        return np.arange(piles + 1) * round_up(each * piles, shape.step_multiple) // piles


class ByBudget(Budgeted):
    """Padded batches of clips of like length."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._priced: dict[int, tuple[_Prices, int]] = {}
        self._edges: dict[StepShape, Ints] = {}

    def _whole_steps(self, shape: StepShape) -> int:
        return int(self._whole_edges(shape)[-1])

    def _schedule(self, work: Work) -> Schedule | None:
        prices, size, lengths = self._prices(work.shape.batch)[0], work.remaining.size, self.rules.lengths
        if work.whole and len(edges := self._whole_edges(work.shape)) == 2 and work.shape.stretches == 1:
            cuts = np.array([0, size])  # One pile needs no costs.
        else:
            costs = tabulate(
                size, lambda numbers: prices.cost(lengths.padded(work.clips(numbers), work.epoch))
            )
            if not work.whole:
                edges = prices.edges(int(costs.sum(dtype=np.int64)), size, work.shape, self.rules)
            cuts = cuts_by_cost(costs, np.arange(work.shape.stretches * (len(edges) - 1) + 1))
        return (
            BudgetSchedule(self.rules, work, cuts, edges)
            if edges[-1] * work.shape.stretches <= size
            else None
        )

    def _whole_edges(self, shape: StepShape) -> Ints:
        if shape not in self._edges:
            prices, most = self._prices(shape.batch)
            self._edges[shape] = prices.edges(most, self.rules.mixture.count, shape, self.rules)
        return self._edges[shape]

    def _prices(self, budget: int) -> tuple[_Prices, int]:
        """The prices under a budget, and the most that an epoch can cost."""
        if budget not in self._priced:
            mixture, lengths = self.rules.mixture, self.rules.lengths
            prices, members = _Prices(budget, self._longest(budget), self._short_length()), mixture.members()

            def most(epoch: int) -> int:
                return mixture.most(
                    tabulate(members.count, lambda at: prices.cost(lengths.padded(members.clips(at), epoch)))
                )

            self._priced[budget] = prices, max(map(most, range(lengths.period)))
        return self._priced[budget]

    def _short_length(self) -> int:
        """A low quantile of a sample of the lengths. Which clips it samples is part of the order."""
        pools, lengths = self.rules.mixture.pools, self.rules.lengths
        step, parts = 1 + pools.size // _SAMPLED_CLIPS, -(-pools.sizes // _SAMPLE_RESTART)
        firsts = np.repeat(bounds_of(pools.sizes)[:-1], parts) + counted(parts) * _SAMPLE_RESTART
        sampled = -(-np.diff(firsts, append=pools.size) // step)
        clips = pools.line().clips(np.repeat(firsts, sampled) + counted(sampled) * step)
        ordered = np.sort(np.concatenate([lengths.padded(clips, epoch) for epoch in range(lengths.period)]))
        return int(ordered[int(len(ordered) * _SHORT_QUANTILE)])


class BudgetSchedule(SortingSchedule):
    """Fills each pile's batches longest first. Needs at least one clip for every step of every stretch."""

    def __init__(self, rules: Rules, work: Work, cuts: Ints, edges: Ints) -> None:
        piles = pile_numbers(work.shape.stretches, len(edges) - 1, rules.mixture.abreast)
        # Move the cuts so that each pile has a clip for every step. A pile that this changes ends up
        # smaller than it was, or with exactly one clip a step, so it still fits.
        needed = bounds_of(in_line_order(piles, np.diff(edges)))
        cuts = needed + np.minimum(np.maximum.accumulate(cuts - needed), work.remaining.size - needed[-1])
        super().__init__(rules, work, cuts, edges)

    def _sorted(self, stretch: int, first_step: int, numbers: Ints, picks: Ints) -> tuple[Ints, Ints]:
        work, shuffle, steps = self._work, self._rules.shuffle, len(picks)
        lengths = self._rules.lengths.padded(work.clips(numbers), work.epoch)
        fitting = work.shape.batch // lengths
        spread = np.minimum(fitting, len(numbers) // steps) // 2 + 2
        order = roughly_sorted(numbers, lengths, spread, work.seed, shuffle)
        order = order[np.argsort(fitting[order], kind="stable")]
        fitting = fitting[order]
        # A first batch of random size moves all later cuts, where the steps allow it.
        bounds = _fill(fitting, 1 + seed_of(work.seed, first_step, "cut") % int(fitting[0]))
        if not shuffle or len(bounds) > steps + 1:
            bounds = _fill(fitting, int(fitting[0]))
        return numbers[order], _split_until(steps, bounds, lengths[order])


def cuts_by_cost(costs: NDArray[Any], marks: Ints) -> Ints:
    """Cuts that divide the costs' sum as the ascending `marks` divide their last."""
    total = int(costs.sum(dtype=np.int64))
    targets = (marks.astype(object) * total // int(marks[-1])).astype(np.int64)
    cuts = np.zeros(len(marks), np.int64)
    before = 0
    for at in range(0, len(costs), AT_ONCE):
        sums = before + np.cumsum(costs[at : at + AT_ONCE], dtype=np.int64)
        cuts += np.searchsorted(sums, targets, side="right")
        before = int(sums[-1])
    return cuts


def _fill(fitting: Ints, first: int) -> list[int]:
    bounds = [0]
    end = first
    while end < len(fitting):
        bounds.append(end)
        end += fitting.item(end)
    return [*bounds, len(fitting)]


def _split_until(count: int, bounds: list[int], lengths: Ints) -> Ints:
    """Halves the batch that pads most, again and again."""
    each = lengths.tolist()

    def entry(low: int, high: int) -> tuple[int, int, int, int]:
        own = each[low:high]
        return sum(own) - max(own) * len(own), low - high, low, high

    heap = [entry(low, high) for low, high in pairwise(bounds)]
    heapq.heapify(heap)
    while len(heap) < count:
        _, _, low, high = heapq.heappop(heap)
        heapq.heappush(heap, entry(low, (low + high) // 2))
        heapq.heappush(heap, entry((low + high) // 2, high))
    return np.array([*sorted(low for _, _, low, _ in heap), bounds[-1]])
