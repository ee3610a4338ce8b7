"""Where a job stands: the epoch, and how far each hardware has carried it."""

from typing import NamedTuple

import numpy as np

from .._base.hashing import Ints


class Hardware(NamedTuple):
    """The settings that may change in the middle of an epoch."""

    world_size: int
    turns: int  # Virtual ranks on each rank, which it serves in turn.
    batch: int  # Clips, or padded frames when batching by duration.
    step_multiple: int

    @property
    def stretches(self) -> int:
        return self.world_size * self.turns


class Phase(NamedTuple):
    hardware: Hardware
    steps: int  # Batches that each rank has delivered.

    def steps_by_stretch(self) -> Ints:
        rounds, rest = divmod(self.steps, self.hardware.turns)
        return rounds + (np.arange(self.hardware.stretches) % self.hardware.turns < rest)


class Position(NamedTuple):
    epoch: int
    phases: tuple[Phase, ...] = ()

    def on(self, hardware: Hardware) -> "Position":
        """The same position, with a last phase that runs on this hardware."""
        phases = tuple(phase for phase in self.phases if phase.steps)
        if phases:
            old, steps = phases[-1]
            if old == hardware:
                return Position(self.epoch, phases)
            same_batches = old.stretches == hardware.stretches and old[2:] == hardware[2:]
            if same_batches and steps % old.turns == 0:
                return Position(
                    self.epoch, (*phases[:-1], Phase(hardware, steps // old.turns * hardware.turns))
                )
        return Position(self.epoch, (*phases, Phase(hardware, 0)))
