"""Batches of a fixed size, through a shuffle buffer that can be entered at any step.

A clip leaves the buffer at a time that is its number plus a random delay of up to the buffer's size.
Order is that of the times, so any part of it follows from the clips nearby, with nothing to replay.
"""

import numpy as np

from .._base.hashing import Ints, hashed
from .counts import Counts
from .schedule import Left, Stride

_TIME_BITS = 20  # Fractions of a place, so that equal times are rare.
_STRIDE_CLIPS = 4096


class SlidingSchedule:
    def __init__(self, left: Left, counts: Counts, buffer: int, seed: int) -> None:
        self._left, self._counts, self._seed = left, counts, seed
        self._buffer = min(buffer, left.size)
        # The buffer is a quarter full before the first clip leaves, and as full when the last enters.
        self._fill = self._buffer // 4
        self._margin = self._buffer + 2 * self._fill  # No two clips further apart than this change order.
        self._stride_steps = max(1, max(self._margin, _STRIDE_CLIPS) // counts.batch)
        self.steps = counts.steps
        self.reach = self._margin // counts.batch + 1
        self.own_steps = counts.own_steps

    def stride(self, stretch: int, step: int) -> Stride:
        first = step - step % self._stride_steps
        bounds = self._counts.delivered(
            stretch, np.arange(first, min(first + self._stride_steps, self.steps) + 1)
        )
        start, stop = int(bounds[0]), int(bounds[-1])
        return Stride(first, self._order_from(stretch, start, stop)[: stop - start], bounds - start)

    def left_after(self, steps_by_stretch: Ints) -> Left:
        starts = self._counts.starts
        done = np.array(
            [self._counts.delivered(number, steps) for number, steps in enumerate(steps_by_stretch)]
        )
        firsts = starts - np.concatenate([[0], np.cumsum(done)])

        def lookup(numbers: Ints) -> Ints:
            stretches = np.searchsorted(firsts, numbers, side="right") - 1
            within = numbers - firsts[stretches]
            found: Ints = starts[stretches] + done[stretches] + within
            near = within < self._margin
            for stretch in np.unique(stretches[near]).tolist():
                buffered = np.sort(self._order_from(stretch, int(done[stretch]), int(done[stretch])))
                chosen = (stretches == stretch) & (within < len(buffered))
                found[chosen] = buffered[within[chosen]]
            return found

        return Left(int(firsts[-1]), (lookup, *self._left.lookups))

    def _order_from(self, stretch: int, start: int, stop: int) -> Ints:
        """The stretch's clips in order of delivery from `start`: exact up to `stop`, then those buffered."""
        size, first = self._counts.size(stretch), int(self._counts.starts[stretch])
        low = max(0, start - self._margin)
        within = np.arange(low, min(size, stop + self._margin))
        if self._buffer > 1:
            times = hashed(self._seed, first + within)
            if size > self._buffer:
                entries = np.clip(within, self._fill, size - self._fill).astype(np.uint64)
                times = (entries << np.uint64(_TIME_BITS)) + times % np.uint64(self._buffer << _TIME_BITS)
            within = within[np.argsort(times, kind="stable")]
        return first + within[start - low :]
