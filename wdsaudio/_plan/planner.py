"""All that decides a loader's batches, and the schedule that follows from it for a position."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._base.errors import StateError
from .._base.hashing import seed_of
from .lengths import Frames
from .line import Line
from .partners import Pairing
from .position import Position
from .schedules.base import Batching, Remaining, Schedule, Work


@dataclass(frozen=True, eq=False)
class Planner:
    batching: Batching
    audio: Frames
    seed: int
    frames: tuple[int, int] | None = None  # The least and most that a step's clips are fitted to.
    repeat: bool = False
    pairings: tuple[Pairing, ...] = ()
    origin: Mapping[str, Any] = field(default_factory=dict)  # What it was made from, as a state records it.

    def order_epoch(self, epoch: int) -> int:
        return epoch if self.batching.rules.shuffle else 0

    def resume(self, position: Position) -> tuple[Line, Remaining, Schedule]:
        """The epoch's line, what remained of it when the last phase began, and that phase's schedule."""
        epoch = self.order_epoch(position.epoch)
        line = self.batching.rules.mixture.line(epoch)
        remaining = Remaining(line.count)
        for number, phase in enumerate(position.phases):
            seed = seed_of(self.seed, epoch, number, "order")
            schedule = self.batching.schedule(Work(line, remaining, phase.shape, epoch, seed, number == 0))
            most = schedule.steps * phase.shape.stretches_per_rank
            if phase.steps > most:
                raise StateError(
                    f"The state is at step {phase.steps} of {most}, so it was changed after saving."
                )
            if number + 1 < len(position.phases):
                # After a last step nothing remains, not even what drop_last dropped.
                ended = phase.steps == most
                remaining = Remaining(0) if ended else schedule.remaining_after(phase.steps_by_stretch())
        return line, remaining, schedule
