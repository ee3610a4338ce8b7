"""Batches of a fixed size, through a shuffle buffer that can be entered at any step.

Each clip waits in the buffer for a random time: with a buffer of 1,000, clip 5,000 leaves at some time
from 5,000 to 6,000. Clips are delivered in the order of those times, so any part of the order follows
from the clips nearby, with nothing to replay.
"""

import numpy as np

from ..._base.frames import round_up
from ..._base.hashing import Ints, hashed
from ..clips import bounds_of, stable_order
from .base import Batching, Frontier, Remaining, Rules, Schedule, Stride, Work

_TIME_BITS = 20  # Fractions of a place, so that equal times are rare.
_STRIDE_CLIPS = 4096


class ByCount(Batching):
    """Batches of a fixed size, whatever the clips' lengths."""

    def schedule(self, work: Work) -> Schedule:
        return SlidingSchedule(self.rules, work)


class SlidingSchedule(Schedule):
    """Each stretch passes its clips through a shuffle buffer of its own."""

    def __init__(self, rules: Rules, work: Work) -> None:
        self._seed = work.seed
        self._counts = counts = rules.counts(work.remaining.size, work.shape)
        self._buffer = min(rules.buffer, work.remaining.size) if rules.shuffle else 0
        # The buffer is a quarter full before the first clip leaves, and as full when the last enters.
        self._fill = self._buffer // 4
        self._margin = self._buffer + 2 * self._fill  # No two clips further apart than this change order.
        self._stride_steps = max(1, max(self._margin, _STRIDE_CLIPS) // counts.batch)
        # Stretches that go abreast take `_turn` clips each in turn, until each has `_in_turns` of them.
        self._turn = max(1, self._buffer)
        self._abreast, least = rules.mixture.abreast, counts.size(counts.stretches - 1)
        self._in_turns = least - least % self._turn if self._abreast else 0
        self.steps = counts.steps
        # A mix shuffles its small sources itself, and their neighbours come further apart than the margin.
        self.neighbour_steps = max(self._margin, _STRIDE_CLIPS * self._abreast) // counts.batch + 1

    def own_steps(self, stretch: int) -> int:
        return self._counts.own_steps(stretch)

    def clips_at(self, step: int) -> int:
        stretches = np.arange(self._counts.stretches)[:, None]
        before, after = self._counts.delivered(stretches, np.array([step, step + 1])).sum(axis=0).tolist()
        return int(after - before)

    def stride(self, stretch: int, step: int) -> Stride:
        first = step - step % self._stride_steps
        bounds = self._counts.delivered(
            stretch, np.arange(first, min(first + self._stride_steps, self.steps) + 1)
        )
        start, stop = int(bounds[0]), int(bounds[-1])
        return Stride(first, self._order_from(stretch, start, stop)[: stop - start], bounds - start)

    def frontier(self, steps_by_stretch: Ints) -> Frontier:
        counts = self._counts
        done = counts.delivered(np.arange(counts.stretches), steps_by_stretch).tolist()
        top = round_up(max(done) + self._margin, self._turn)  # No stretch has touched its clips from here on.
        due = []
        for stretch, own in enumerate(done):
            stop = top if top <= self._in_turns else counts.size(stretch)
            untouched = self._numbers(stretch, np.arange(own + self._margin, stop))
            due += [self._order_from(stretch, own, own), untouched]
        reached = top * counts.stretches if top <= self._in_turns else int(counts.starts[-1])
        return Frontier(np.sort(np.concatenate(due)), reached)

    def remaining_after(self, before: Remaining, steps_by_stretch: Ints) -> Remaining:
        if self._abreast:
            return super().remaining_after(before, steps_by_stretch)
        # Most of the line would be due, so the places are looked up when asked for, and not listed.
        starts = self._counts.starts
        done = self._counts.delivered(np.arange(len(steps_by_stretch)), steps_by_stretch)
        firsts = starts - bounds_of(done)

        def lookup(numbers: Ints) -> Ints:
            stretches = np.searchsorted(firsts, numbers, side="right") - 1
            within = numbers - firsts[stretches]
            found: Ints = starts[stretches] + done[stretches] + within
            near = within < self._margin
            for stretch in np.flatnonzero(np.bincount(stretches[near])).tolist():
                buffered = np.sort(self._order_from(stretch, int(done[stretch]), int(done[stretch])))
                chosen = (stretches == stretch) & (within < len(buffered))
                found[chosen] = buffered[within[chosen]]
            return found

        return Remaining(int(firsts[-1]), (lookup, *before.lookups), int(firsts[-1]))

    def _order_from(self, stretch: int, start: int, stop: int) -> Ints:
        """The stretch's clips in order of delivery from `start`: exact up to `stop`, then those buffered."""
        size, first = self._counts.size(stretch), int(self._counts.starts[stretch])
        low = max(0, start - self._margin)
        within = np.arange(low, min(size, stop + self._margin))
        if self._buffer > 1 and size <= self._buffer:
            within = low + np.argsort(hashed(self._seed, first + within))
        elif self._buffer > 1:
            entries = np.clip(within, self._fill, size - self._fill) - min(low, size - self._fill)
            delays = hashed(self._seed, first + within) % np.uint64(self._buffer << _TIME_BITS)
            within = low + stable_order((entries.view(np.uint64) << np.uint64(_TIME_BITS)) + delays)
        return self._numbers(stretch, within[start - low :])

    def _numbers(self, stretch: int, within: Ints) -> Ints:
        """The numbers of a stretch's clips, given their places in the stretch."""
        stretches, numbers = self._counts.stretches, int(self._counts.starts[stretch]) + within
        if not self._in_turns:
            return numbers
        turns, rest = np.divmod(within, self._turn)
        after_turns = numbers + self._in_turns * (stretches - stretch - 1)
        return np.where(
            within < self._in_turns, (turns * stretches + stretch) * self._turn + rest, after_turns
        )
