"""Batches of groups, where the rows of a group share a value such as the speaker.

Each value's clips are cut into groups in the order of the line, a little stirred, so a group's clips lie
near each other if they were stored so. The groups then take the place of clips: stretches get equal
numbers of them, and a batch gets different values wherever the data allows.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..._base.arguments import refuse_if
from ..._base.hashing import Ints, hashed, seed_of
from ..clips import Lookup, bounds_of, counted, equal_runs, holding, pieces, stable_order, tabulate, tally
from ..position import StepShape
from .base import Batching, Mask, Rules, Schedule, Work
from .counts import BatchSizes
from .dealing import DealingSchedule, Dealt
from .piles import pile_edges

_STIRRED_GROUPS = 16
_AT_ONCE = 1 << 16


class InGroups(Batching):
    """Batches of groups of `size` rows. `values` numbers the clips' values from 0 up."""

    def __init__(self, rules: Rules, values: Lookup, size: int) -> None:
        super().__init__(rules)
        self.values, self.group_rows = values, size

    def under(self, rules: Rules) -> Batching:
        return InGroups(rules, self.values, self.group_rows)

    def steps(self, shape: StepShape, stretch: int) -> int:
        counts = self.counts(self.planned_groups, shape)
        return counts.steps if self.rules.even else counts.own_steps(stretch)

    def schedule(self, work: Work) -> Schedule:
        return GroupSchedule(self, work)

    def counts(self, groups: int, shape: StepShape) -> BatchSizes:
        return self.rules.counts(groups, shape._replace(batch=shape.batch // self.group_rows))

    @cached_property
    def planned_groups(self) -> int:
        """The most groups that an epoch can have, or under drop_last the fewest. Sampling varies them."""
        mixture, size = self.rules.mixture, self.group_rows
        members = mixture.members()
        fewest, most = mixture.draws_by_value(
            tabulate(members.count, lambda at: self.values(members.clips(at)))
        )
        refuse_if(
            not self.rules.even and (fewest < most).any(),
            "Sampling changes the number of groups from epoch to epoch, so Groups needs even=True with it.",
        )
        if self.rules.drop_last:
            dropped = np.minimum(fewest % size + most - fewest, size - 1)
            return max(0, -((int(dropped.sum()) - mixture.count) // size))
        filler = np.where(most > fewest, np.minimum(-most % size + most - fewest, size - 1), -most % size)
        return min(mixture.count, (mixture.count + int(filler.sum())) // size)


class GroupSchedule(DealingSchedule):
    """Every rank forms the groups of the whole epoch, so this holds only about 5 bytes a clip."""

    def __init__(self, batching: InGroups, work: Work) -> None:
        rules, size, count = batching.rules, batching.group_rows, work.remaining.size
        self._size, self._shuffle = size, rules.shuffle
        clips = tally(batching.values(work.clips(numbers)) for numbers in pieces(count, _AT_ONCE))
        group_bounds = bounds_of(clips // size if rules.drop_last else -(-clips // size))
        groups = int(group_bounds[-1])
        self._counts = batching.counts(batching.planned_groups if work.whole else groups, work.shape)
        super().__init__(rules, work, pile_edges(self._counts.steps, rules.buffer / work.shape.batch))
        found = batching.counts(groups, work.shape)
        self._batch_bounds = bounds_of(self._batch_sizes(found, rules.drop_last)).astype(holding(groups))
        kept, drop_seed = int(self._batch_bounds[-1]), seed_of(work.seed, "drop")
        # What drop_last leaves out is chosen by chance: the groups with the highest hashes.
        first_dropped = _nth_highest_hash(drop_seed, groups, groups - kept) if kept < groups else None

        self._value_bounds = bounds_of(clips)
        self._by_value = np.empty(count, holding(count))  # Each value's clips, in their stirred order.
        # Each group's value and the place of its first clip in `_by_value`, by the time of its middle clip.
        self._values, self._firsts = np.empty(kept, holding(len(clips))), np.empty(kept, holding(count))
        seen, done = np.zeros(len(clips), np.int64), 0
        for numbers, values, times in _stirred(batching, work):
            runs = equal_runs(values)
            ranks = seen[values] + counted(np.diff(runs))
            seen[values[runs[:-1]]] += np.diff(runs)
            self._by_value[self._value_bounds[values] + ranks] = numbers
            firsts, group = ranks - ranks % size, group_bounds[values] + ranks // size
            is_middle = ranks == np.minimum(firsts + size // 2, clips[values] - 1)
            middles = np.flatnonzero(is_middle & (group < group_bounds[values + 1]))
            if first_dropped is not None:
                middles = middles[hashed(drop_seed, group[middles]) < first_dropped]
            middles = middles[stable_order(times[middles])]
            own, done = slice(done, done + len(middles)), done + len(middles)
            self._values[own] = values[middles]
            self._firsts[own] = self._value_bounds[values[middles]] + firsts[middles]
        self._totals = self._groups_by_value(0, kept)
        if kept:
            self._join_unsuited_piles()

    def own_steps(self, stretch: int) -> int:
        return self._counts.own_steps(stretch)

    def _batch_sizes(self, found: BatchSizes, drop_last: bool) -> Ints:
        steps = np.arange(self._counts.steps + 1)
        if drop_last or found.steps == self._counts.steps:
            return self._by_batch(np.diff(found.delivered(np.arange(found.stretches)[:, None], steps)))
        # This epoch has fewer groups than its steps could hold, so all batches are a little smaller.
        return self._by_batch(np.diff(-(-np.diff(found.starts)[:, None] * steps // steps[-1])))

    def _unsuited(self, heaps: Ints) -> Mask:
        batches, sizes = self._pile_batches[heaps], np.diff(self._batch_bounds)
        room = np.add.reduceat(sizes >= max(1, sizes.max() - 1), batches[:-1], dtype=np.int32)
        room, bounds, kinds = np.maximum(room, 1), self._batch_bounds[batches], len(self._totals)
        # A value with more groups than the epoch has batches repeats in them however they are dealt.
        curable = self._totals <= np.count_nonzero(sizes)
        unsuited = np.zeros(len(room), bool)
        large = np.flatnonzero(np.diff(bounds) > _AT_ONCE)
        cuts = np.searchsorted(bounds, np.arange(0, bounds[-1], _AT_ONCE))
        for first, stop in pairwise(np.unique(np.r_[cuts, large, large + 1, len(room)]).tolist()):
            if stop == first + 1:
                groups = self._groups_by_value(bounds[first], bounds[stop])
                unsuited[first] = (groups[curable[: len(groups)]] > room[first]).any()
                continue
            values = self._values[bounds[first] : bounds[stop]]
            homes = np.repeat(np.arange(first, stop), np.diff(bounds[first : stop + 1]))
            pairs, groups = np.unique((homes * kinds + values)[curable[values]], return_counts=True)
            unsuited[(pairs // kinds)[groups > room[pairs // kinds]]] = True
        return unsuited

    def _groups_by_value(self, first: int, stop: int) -> Ints:
        return tally(self._values[first + at] for at in pieces(stop - first, _AT_ONCE))

    def _deal(self, first_pile: int, stop_pile: int) -> Dealt:
        bounds = self._batch_bounds[self._pile_batches[first_pile] : self._pile_batches[stop_pile] + 1]
        groups = np.arange(bounds[0], bounds[-1])
        seed = seed_of(self._work.seed, first_pile) if self._shuffle else 0
        numbers, filler = self._rows(
            groups[_apart(self._values[groups].astype(np.int64), np.diff(bounds), seed)]
        )
        return Dealt(numbers, (bounds - bounds[0]).astype(np.int64) * self._size, filler)

    def _members(self, first_pile: int, stop_pile: int) -> Ints:
        numbers, filler = self._rows(
            np.arange(*self._batch_bounds[self._pile_batches[[first_pile, stop_pile]]])
        )
        return numbers[~filler]

    def _rows(self, groups: Ints) -> tuple[Ints, Mask]:
        """A short group is completed with the clips of its value that come before it, round and round."""
        values, firsts = (each[groups, None].astype(np.int64) for each in (self._values, self._firsts))
        low, high, rows = self._value_bounds[values], self._value_bounds[values + 1], np.arange(self._size)
        filler = firsts + rows >= high
        places = np.where(filler, low + (high - low - 1 - rows) % (high - low), firsts + rows)
        return self._by_value[places.ravel()].astype(np.int64), filler.ravel()


def _stirred(batching: InGroups, work: Work) -> Iterator[tuple[Ints, Ints, Ints]]:
    """The clips' numbers, values and times, for one span of time after another, sorted by value and time.

    A clip's time is its number, delayed by chance.
    """
    rules, count = batching.rules, work.remaining.size
    stir = max(min(rules.buffer, 4 * count), _STIRRED_GROUPS * batching.group_rows) if rules.shuffle else 1
    span = max(_AT_ONCE, stir)
    for start in range(0, count + stir if count else 0, span):
        numbers = np.arange(max(0, start - stir), min(count, start + span))
        times = numbers - start + (hashed(work.seed, numbers) % np.uint64(stir)).view(np.int64)
        own = np.flatnonzero((times >= 0) & (times < span))
        if len(own):
            values = batching.values(work.clips(numbers))[own].astype(np.int64)
            order = stable_order(values * span + times[own])
            yield numbers[own[order]], values[order], times[own[order]]


def _nth_highest_hash(seed: int, count: int, nth: int) -> np.uint64:
    highest = np.zeros(0, np.uint64)
    for numbers in pieces(count, max(_AT_ONCE, nth)):
        highest = np.sort(np.append(highest, hashed(seed, numbers)))[-nth:]
    return np.uint64(highest[0])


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
