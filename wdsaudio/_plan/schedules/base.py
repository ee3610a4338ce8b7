"""What the ways of batching have in common.

A schedule deals the clips that remain, numbered from 0 in the order of the line, to stretches and
steps. Each stretch (a rank, or a virtual rank) gets neighbouring clips, so it reads only its own bytes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.hashing import Ints
from ..lengths import Lengths
from ..line import Line
from ..mixture import Mixture
from ..position import StepShape
from .counts import Counts

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rules:
    """What holds in every epoch, on any hardware."""

    mixture: Mixture
    lengths: Lengths
    shuffle: bool
    buffer: int
    buffer_is_default: bool = False
    drop_last: bool = False
    even: bool = True

    def counts(self, clips: int, shape: StepShape) -> Counts:
        return Counts(clips, shape, self.drop_last, self.even)


class Remaining(NamedTuple):
    """The places of the line that are not delivered yet."""

    size: int
    lookups: tuple[Callable[[Ints], Ints], ...] = ()  # Newest first; each gives numbers of the one before.

    def places(self, numbers: Ints) -> Ints:
        for lookup in self.lookups:
            numbers = lookup(numbers)
        return numbers

    def only(self, waiting: Mask) -> "Remaining":
        places = self.places(np.flatnonzero(waiting))
        return Remaining(len(places), (places.__getitem__,))


class Work(NamedTuple):
    """What one phase of an epoch has to deal."""

    line: Line
    remaining: Remaining
    shape: StepShape
    epoch: int
    seed: int
    whole: bool  # It is the first phase, so it must take the steps that were counted beforehand.

    def clips(self, numbers: Ints) -> Ints:
        return self.line.clips(self.remaining.places(numbers))


class Stride(NamedTuple):
    """Some consecutive steps of one stretch. All stretches have strides of the same steps."""

    first_step: int
    numbers: Ints
    bounds: Ints  # Step `first_step + i` is numbers[bounds[i] : bounds[i + 1]], which may be empty.
    filler: Mask | None = None


class Schedule(ABC):
    steps: int
    neighbour_steps: int  # Neighbouring clips are delivered within about this many steps of each other.

    @abstractmethod
    def stride(self, stretch: int, step: int) -> Stride: ...

    @abstractmethod
    def remaining_after(self, steps_by_stretch: Ints) -> Remaining: ...

    def own_steps(self, stretch: int) -> int:
        """The steps in which the stretch has clips of its own."""
        return self.steps

    def clips_at(self, step: int) -> int | None:
        """The clips of all stretches at a step, if that is known without dealing them."""
        return None


class Batching(ABC):
    group_rows = 0  # Rows in a group, if batches are made of groups.

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def steps(self, shape: StepShape, stretch: int) -> int:
        """The steps of any whole epoch, without planning one."""
        counts = self.rules.counts(self.rules.mixture.count, shape)
        return counts.steps if self.rules.even else counts.own_steps(stretch)

    @abstractmethod
    def schedule(self, work: Work) -> Schedule: ...
