"""Choosing the schedule for a position."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .._base.errors import SettingsError, StateError
from .._base.hashing import Ints, seed_of
from .counts import Counts
from .duration import Budget, DurationSchedule
from .lengths import Lengths
from .mixture import Line, Mixture, costs_along
from .position import Hardware, Position
from .schedule import Left, Schedule
from .sliding import SlidingSchedule
from .windows import BucketSchedule, Measure

_SHORT_QUANTILE = 0.02
_DEFAULT_WINDOW_BATCHES = 64  # With fewer, padding passes 3% on read speech.


@dataclass(frozen=True)
class Planner:
    mixture: Mixture
    lengths: Lengths
    batching: Literal["count", "bucket", "duration"]
    frames: tuple[int, int] | None  # The least and most that a step's clips are fitted to.
    repeat: bool
    seed: int
    shuffle: bool
    buffer: int
    buffer_is_default: bool
    drop_last: bool
    even: bool
    _budgets: dict[int, tuple[Budget, int]] = field(default_factory=dict)

    def order_epoch(self, epoch: int) -> int:
        return epoch if self.shuffle else 0

    def steps(self, hardware: Hardware, stretch: int) -> int:
        """The steps of a whole epoch, without planning one."""
        count = self.mixture.count
        if self.batching == "duration":
            edges = self._edges(hardware, count, self._budget(hardware.batch)[1])
            if edges[-1] * hardware.stretches <= count:
                return int(edges[-1])
            hardware = hardware._replace(batch=1)
        counts = Counts(count, hardware, self.drop_last, self.even)
        return counts.steps if self.even else counts.own_steps(stretch)

    def resume(self, position: Position) -> tuple[Line, Left, Schedule]:
        """The epoch's line, what the last phase found left of it, and that phase's schedule."""
        epoch = self.order_epoch(position.epoch)
        line = self.mixture.line(epoch)
        left = Left(line.count)
        for number, phase in enumerate(position.phases):
            schedule = self._schedule(line, left, phase.hardware, epoch, number)
            most = schedule.steps * phase.hardware.turns
            if phase.steps > most:
                raise StateError(
                    f"The state is at step {phase.steps} of {most}, so it was changed after saving."
                )
            if number + 1 < len(position.phases):
                # After a last step nothing is left, not even what drop_last dropped.
                left = Left(0) if phase.steps == most else schedule.left_after(phase.steps_by_stretch())
        return line, left, schedule

    def _schedule(self, line: Line, left: Left, hardware: Hardware, epoch: int, phase: int) -> Schedule:
        seed = seed_of(self.seed, epoch, phase, "order")

        def measure(numbers: Ints) -> Ints:
            return self.lengths.padded(line.clips(left.places(numbers)), epoch)

        if self.batching == "duration":
            schedule = self._by_duration(left, hardware, measure, seed, phase == 0) if left.size else None
            if schedule:
                return schedule
            hardware = hardware._replace(batch=1)  # Too few clips to fill the steps in any other way.
        counts = Counts(left.size, hardware, self.drop_last, self.even)
        if self.batching == "bucket":
            return BucketSchedule(left, counts, measure, self.buffer, seed, self.shuffle)
        return SlidingSchedule(left, counts, self.buffer if self.shuffle else 0, seed)

    def _by_duration(
        self, left: Left, hardware: Hardware, measure: Measure, seed: int, whole: bool
    ) -> Schedule | None:
        budget, most = self._budget(hardware.batch)
        costs = costs_along(left.size, lambda numbers: budget.cost(measure(numbers)))
        edges = self._edges(hardware, left.size, most if whole else int(costs.sum(dtype=np.int64)))
        if edges[-1] * hardware.stretches > left.size:
            return None
        return DurationSchedule(
            left, costs, edges, hardware.stretches, budget.frames, measure, seed, self.shuffle
        )

    def _edges(self, hardware: Hardware, clips: int, cost: int) -> Ints:
        least = _DEFAULT_WINDOW_BATCHES if self.buffer_is_default else 0
        budget = self._budget(hardware.batch)[0]
        return budget.edges(cost, clips, hardware.stretches, self.buffer, least, hardware.step_multiple)

    def _budget(self, frames: int) -> tuple[Budget, int]:
        """The budget, and the most that an epoch can cost under it."""
        if frames not in self._budgets:
            epochs = range(len(self.lengths.speeds.factors))
            longest, sample = 0, []
            for clips in self.mixture.members():
                for epoch in epochs:
                    lengths = self.lengths.padded(clips, epoch)
                    longest = max(longest, int(lengths.max()))
                    sample.append(lengths[:: 1 + self.mixture.size // 100_000].copy())
            if longest > frames:
                rate = self.lengths.sample_rate
                raise SettingsError(
                    f"The longest clip takes {longest / rate:.2f} s, "
                    f"more than batch_seconds={frames / rate:g}. "
                    'Raise batch_seconds, or set max_seconds with too_long="crop" or too_long="drop".'
                )
            ordered = np.sort(np.concatenate(sample))
            budget = Budget(frames, longest, int(ordered[int(len(ordered) * _SHORT_QUANTILE)]))
            most = max(self._most(budget, epoch) for epoch in epochs)
            self._budgets[frames] = budget, most
        return self._budgets[frames]

    def _most(self, budget: Budget, epoch: int) -> int:
        return self.mixture.most(lambda clips: budget.cost(self.lengths.padded(clips, epoch)))
