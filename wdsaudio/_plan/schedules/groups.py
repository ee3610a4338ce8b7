"""Batches of groups, where the rows of a group share a value such as the speaker.

Each value's clips are cut into groups in the order of the line, a little stirred, so a group's clips lie
near each other if they were stored so. The groups then take the place of clips: stretches get equal
numbers of them, and a batch gets different values wherever the data allows.
"""

from functools import cached_property

import numpy as np

from ..._base.arguments import refuse
from ..._base.hashing import Ints, hashed, seed_of
from ..clips import Lookup, bounds_of, counted, stable_order, tabulate
from ..position import StepShape
from .base import Batching, Mask, Rules, Schedule, Work
from .counts import Counts
from .dealing import DealingSchedule, Dealt
from .piles import pile_edges

_STIRRED_GROUPS = 16


class InGroups(Batching):
    """`values` numbers the clips' values from 0 up."""

    def __init__(self, rules: Rules, values: Lookup, size: int) -> None:
        super().__init__(rules)
        self.values, self.group_rows = values, size

    def steps(self, shape: StepShape, stretch: int) -> int:
        counts = self.counts(self.planned_groups, shape)
        return counts.steps if self.rules.even else counts.own_steps(stretch)

    def schedule(self, work: Work) -> Schedule:
        return GroupSchedule(self, work)

    def counts(self, groups: int, shape: StepShape) -> Counts:
        return self.rules.counts(groups, shape._replace(batch=shape.batch // self.group_rows))

    @cached_property
    def planned_groups(self) -> int:
        """The most groups that an epoch can have, or under drop_last the fewest. Sampling varies them."""
        mixture, size = self.rules.mixture, self.group_rows
        members = mixture.members()
        fewest, most = mixture.draws_by_value(
            tabulate(members.count, lambda at: self.values(members.clips(at)))
        )
        refuse(
            not self.rules.even and (fewest < most).any(),
            "Sampling changes the number of groups from epoch to epoch, so Groups needs even=True with it.",
        )
        if self.rules.drop_last:
            dropped = np.minimum(fewest % size + most - fewest, size - 1)
            return max(0, -((int(dropped.sum()) - mixture.count) // size))
        filler = np.where(most > fewest, np.minimum(-most % size + most - fewest, size - 1), -most % size)
        return min(mixture.count, (mixture.count + int(filler.sum())) // size)


class GroupSchedule(DealingSchedule):
    def __init__(self, batching: InGroups, work: Work) -> None:
        rules, size = batching.rules, batching.group_rows
        self._size, self._shuffle = size, rules.shuffle
        values = tabulate(work.remaining.size, lambda numbers: batching.values(work.clips(numbers)))
        times = np.arange(len(values))
        if rules.shuffle:
            stir = np.uint64(max(min(rules.buffer, 4 * len(values)), _STIRRED_GROUPS * size))
            times += (hashed(work.seed, times) % stir).view(np.int64)
        self._by_value = stable_order(values.astype(np.int64) * (times.max(initial=0) + 1) + times)
        self._value_bounds = bounds_of(clips := np.bincount(values))
        groups = clips // size if rules.drop_last else -(-clips // size)
        # Each group's value, and the place of its first clip in `_by_value`.
        values = np.repeat(np.arange(len(groups)), groups)
        firsts = self._value_bounds[values] + counted(groups) * size
        middles = np.minimum(firsts + size // 2, self._value_bounds[values + 1] - 1)
        order = stable_order(times[self._by_value[middles]])

        self._counts = batching.counts(batching.planned_groups if work.whole else len(order), work.shape)
        self._batch_bounds = bounds_of(
            self._batch_sizes(batching.counts(len(order), work.shape), rules.drop_last)
        )
        if self._batch_bounds[-1] < len(order):  # What drop_last leaves out is chosen by chance.
            order = order[
                np.sort(np.argsort(hashed(seed_of(work.seed, "drop"), order))[: self._batch_bounds[-1]])
            ]
        self._values, self._firsts = values[order], firsts[order]
        super().__init__(work, pile_edges(self._counts.steps, rules.buffer / work.shape.batch))
        if len(order):
            self._join_unsuited_piles()

    def own_steps(self, stretch: int) -> int:
        return self._counts.own_steps(stretch)

    def _batch_sizes(self, found: Counts, drop_last: bool) -> Ints:
        steps = np.arange(self._counts.steps + 1)
        if drop_last or found.steps == self._counts.steps:
            return np.diff(found.delivered(np.arange(found.stretches)[:, None], steps)).ravel()
        # This epoch has fewer groups than its steps could hold, so all batches are a little smaller.
        sizes: Ints = np.diff(-(-np.diff(found.starts)[:, None] * steps // steps[-1])).ravel()
        return sizes

    def _unsuited(self, heaps: Ints) -> Mask:
        batches, sizes = self._pile_batches[heaps], np.diff(self._batch_bounds)
        room = np.diff(bounds_of(sizes >= max(1, sizes.max() - 1))[batches])
        totals = np.bincount(self._values)
        homes = np.repeat(np.arange(len(room)), np.diff(self._batch_bounds[batches]))
        # A value with more groups than the epoch has batches repeats in them however they are dealt.
        curable = totals[self._values] <= np.count_nonzero(sizes)
        pairs, groups = np.unique((homes * len(totals) + self._values)[curable], return_counts=True)
        homes = pairs // len(totals)
        return np.bincount(homes[groups > np.maximum(room[homes], 1)], minlength=len(room)) > 0

    def _deal(self, first_pile: int, stop_pile: int) -> Dealt:
        bounds = self._batch_bounds[self._pile_batches[first_pile] : self._pile_batches[stop_pile] + 1]
        groups = np.arange(bounds[0], bounds[-1])
        seed = seed_of(self._work.seed, first_pile) if self._shuffle else 0
        numbers, filler = self._rows(groups[_apart(self._values[groups], np.diff(bounds), seed)])
        return Dealt(numbers, (bounds - bounds[0]) * self._size, filler)

    def _members(self, first_pile: int, stop_pile: int) -> Ints:
        numbers, filler = self._rows(
            np.arange(*self._batch_bounds[self._pile_batches[[first_pile, stop_pile]]])
        )
        return numbers[~filler]

    def _rows(self, groups: Ints) -> tuple[Ints, Mask]:
        """A short group is completed with the clips of its value that come before it, round and round."""
        values, firsts = self._values[groups, None], self._firsts[groups, None]
        low, high, rows = self._value_bounds[values], self._value_bounds[values + 1], np.arange(self._size)
        filler = firsts + rows >= high
        places = np.where(filler, low + (high - low - 1 - rows) % (high - low), firsts + rows)
        return self._by_value[places.ravel()], filler.ravel()


def _apart(values: Ints, sizes: Ints, seed: int) -> Ints:
    """An order of the groups in which batches of these sizes repeat a value only where they must.

    The groups are lined up value by value and dealt like cards, one to each batch in a round, the shortest
    rounds first. Where a value's groups go on into the next round, the batches that lack it come first.
    """
    if not len(values):
        return np.arange(0)
    rounds = [np.flatnonzero(sizes > taken) for taken in reversed(range(int(sizes.max())))]
    _, numbers, groups = np.unique(values, return_inverse=True, return_counts=True)
    # Values that need nearly every batch wait for the full rounds.
    late = np.where(groups >= len(rounds[len(rounds) // 2]), groups, 0)[numbers]
    cards = np.lexsort((hashed(seed, values), late))
    value_starts = np.maximum.accumulate(np.arange(len(cards)) * (np.diff(values[cards], prepend=-1) != 0))
    chance = hashed(seed_of(seed, "rounds"), np.arange(len(cards)))
    hands, at = np.empty(len(cards), np.int64), 0
    for batches in rounds:
        held = np.bincount(hands[value_starts[at] : at], minlength=len(sizes))[batches]
        hands[at : at + len(batches)] = batches[np.lexsort((chance[at : at + len(batches)], held))]
        at += len(batches)
    return cards[np.lexsort((hashed(seed_of(seed, "rows"), cards), hands))]
