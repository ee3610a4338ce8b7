"""Where a job stands: the epoch, and how many steps of which shape it has taken there."""

from typing import NamedTuple

import numpy as np

from .._base.hashing import Ints

# A plan holds arrays with an entry for each rank and step, so these bound its memory.
MAX_RANKS = 1 << 20
MAX_STEP_MULTIPLE = 1 << 16
MAX_RANK_STEPS = 1 << 24  # The ranks times step_multiple.


class StepShape(NamedTuple):
    """The settings that may change in the middle of an epoch.

    A stretch is the part of the epoch's line that one rank, or one virtual rank, delivers. A rank with
    several takes a batch from each in turn, and one batch from every stretch is a round.
    """

    world_size: int
    stretches_per_rank: int
    batch: int  # Clips, or a budget in frames or tokens.
    step_multiple: int
    # Where several limits hold together: the most clips, frames and tokens, each 0 if there is no such limit.
    limits: tuple[int, ...] = ()

    @property
    def stretches(self) -> int:
        return self.world_size * self.stretches_per_rank


class Phase(NamedTuple):
    """The part of an epoch that ran with one shape of steps."""

    shape: StepShape
    steps: int  # Batches that each rank has delivered.

    def steps_by_stretch(self) -> Ints:
        per_rank = self.shape.stretches_per_rank
        rounds, rest = divmod(self.steps, per_rank)
        return rounds + (np.arange(self.shape.stretches) % per_rank < rest)


class Position(NamedTuple):
    """An epoch, and the phases of it that have run."""

    epoch: int
    phases: tuple[Phase, ...] = ()

    def on(self, shape: StepShape) -> "Position":
        """The same position, with a last phase of this shape."""
        phases = tuple(phase for phase in self.phases if phase.steps)
        if phases:
            old, steps = phases[-1]
            if old == shape:
                return Position(self.epoch, phases)
            rounds, rest = divmod(steps, old.stretches_per_rank)
            if old.stretches == shape.stretches and old[2:] == shape[2:] and not rest:
                return Position(self.epoch, (*phases[:-1], Phase(shape, rounds * shape.stretches_per_rank)))
        return Position(self.epoch, (*phases, Phase(shape, 0)))
