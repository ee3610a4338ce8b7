"""How many clips each stretch gets at each step, for a fixed batch size."""

from functools import cached_property

import numpy as np

from ..._base.frames import round_up
from ..._base.hashing import Ints
from ..position import StepShape


class BatchSizes:
    """If the clips do not fill all steps, the last batches shrink. With `spread`, many lose a clip each."""

    def __init__(self, clips: int, shape: StepShape, drop_last: bool, even: bool, spread: bool) -> None:
        self._spread = spread
        self.batch, self.stretches = shape.batch, shape.stretches
        self._shrink = even and not drop_last
        self._each, self._extra = each, extra = divmod(clips, self.stretches)
        if drop_last:
            self.steps = each // self.batch // shape.step_multiple * shape.step_multiple
        else:
            self.steps = round_up(-(-(each + bool(extra)) // self.batch), shape.step_multiple)

    @cached_property
    def starts(self) -> Ints:
        numbers = np.arange(self.stretches + 1)
        return numbers * self._each + np.minimum(numbers, self._extra)

    def size(self, stretch: int) -> int:
        return self._each + (stretch < self._extra)

    def delivered(self, stretch: Ints | int, steps: Ints | int) -> Ints:
        """The clips that stretches have delivered after so many steps. The arguments broadcast."""
        size = self._each + np.less(stretch, self._extra).astype(np.int64)
        if not self._shrink or self.batch == 1 or not self.steps:
            return np.asarray(np.minimum(steps * self.batch, size))
        if self._spread:
            return np.asarray(steps * (size // self.steps) + np.minimum(steps, size % self.steps))
        # As many full batches as leave a clip for every later step; the later steps share the rest.
        full = np.minimum(self.steps - 1, np.maximum(size - self.steps, 0) // (self.batch - 1))
        shared = -(-np.maximum(steps - full, 0) * (size - full * self.batch) // (self.steps - full))
        return np.where(
            size <= self.steps, np.minimum(steps, size), np.minimum(steps, full) * self.batch + shared
        )

    def own_steps(self, stretch: int) -> int:
        return min(self.steps, self.size(stretch) if self._shrink else -(-self.size(stretch) // self.batch))
