"""How many clips each stretch gets at each step, for a fixed batch size."""

import numpy as np

from .._base.frames import round_up
from .._base.hashing import Ints
from .position import Hardware


class Counts:
    def __init__(self, clips: int, hardware: Hardware, drop_last: bool, even: bool) -> None:
        stretches = hardware.stretches
        self.batch = hardware.batch
        self._shrink = even and not drop_last
        each, extra = divmod(clips, stretches)
        numbers = np.arange(stretches + 1)
        self.starts = numbers * each + np.minimum(numbers, extra)
        if drop_last:
            self.steps = each // self.batch // hardware.step_multiple * hardware.step_multiple
        else:
            self.steps = round_up(-(-(each + bool(extra)) // self.batch), hardware.step_multiple)

    def size(self, stretch: int) -> int:
        return int(self.starts[stretch + 1] - self.starts[stretch])

    def delivered(self, stretch: int, steps: Ints) -> Ints:
        """The clips that the stretch has delivered after each of these step counts."""
        size = self.size(stretch)
        if not self._shrink or self.batch == 1 or not self.steps:
            return np.minimum(steps * self.batch, size)
        if size <= self.steps:
            return np.minimum(steps, size)
        # As many full batches as leave a clip for every later step; the later steps share the rest.
        full = min(self.steps - 1, (size - self.steps) // (self.batch - 1))
        shared = -(-np.maximum(steps - full, 0) * (size - full * self.batch) // (self.steps - full))
        total: Ints = np.minimum(steps, full) * self.batch + shared
        return total

    def own_steps(self, stretch: int) -> int:
        return min(self.steps, self.size(stretch) if self._shrink else -(-self.size(stretch) // self.batch))
