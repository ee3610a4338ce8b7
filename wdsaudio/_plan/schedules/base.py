"""What the ways of batching have in common.

A schedule deals the clips that remain, numbered from 0 in the order of the line, to stretches and
steps. Each stretch (a rank, or a virtual rank) gets neighbouring clips, so it reads only its own bytes.
Usually that is one long part of the line. Under a mix the stretches go abreast: they take a shuffle buffer
or a pile each in turn, so that what has been delivered at any step is about the line's beginning.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.hashing import Ints
from ..lengths import Lengths
from ..line import Line
from ..mixture import Mixture
from ..position import StepShape
from .counts import BatchSizes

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

    def counts(self, clips: int, shape: StepShape) -> BatchSizes:
        return BatchSizes(clips, shape, self.drop_last, self.even, spread=self.mixture.abreast)


class Frontier(NamedTuple):
    """What has not been delivered: the ascending numbers `due`, and all from `reached` on."""

    due: Ints
    reached: int


class Remaining(NamedTuple):
    """The places of the line that are not delivered yet."""

    size: int
    lookups: tuple[Callable[[Ints], Ints], ...] = ()  # Newest first; each gives numbers of the one before.
    scattered: int = 0  # After so many, the places follow each other up to the line's end.

    def places(self, numbers: Ints) -> Ints:
        for lookup in self.lookups:
            numbers = lookup(numbers)
        return numbers

    def at(self, frontier: Frontier) -> "Remaining":
        stop = max(frontier.reached, self.scattered)
        listed = self.places(np.r_[frontier.due, np.arange(frontier.reached, stop)])
        onward = int(self.places(np.array([stop]))[0]) if stop < self.size else 0
        return Remaining(
            len(listed) + self.size - stop, (partial(_listed_then, listed, onward),), len(listed)
        )


def _listed_then(listed: Ints, onward: int, numbers: Ints) -> Ints:
    places = numbers + (onward - len(listed))
    early = np.flatnonzero(numbers < len(listed))
    places[early] = listed[numbers[early]]
    return places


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
    """The clips of each stretch at each step of one phase."""

    steps: int
    neighbour_steps: int  # Neighbouring clips are delivered within about this many steps of each other.

    @abstractmethod
    def stride(self, stretch: int, step: int) -> Stride: ...

    @abstractmethod
    def frontier(self, steps_by_stretch: Ints) -> Frontier: ...

    def remaining_after(self, before: Remaining, steps_by_stretch: Ints) -> Remaining:
        return before.at(self.frontier(steps_by_stretch))

    def own_steps(self, stretch: int) -> int:
        """The steps in which the stretch has clips of its own."""
        return self.steps

    def clips_at(self, step: int) -> int | None:
        """The clips of all stretches at a step, if that is known without dealing them."""
        return None


class Batching(ABC):
    """A way of forming batches, which counts an epoch's steps and makes its schedules."""

    group_rows = 0  # Rows in a group, if batches are made of groups.

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def under(self, rules: Rules) -> "Batching":
        """The same way of forming batches, under other rules."""
        return type(self)(rules)

    def require_plannable(self, shape: StepShape) -> None:
        """Raises what planning would, at the least cost."""
        self.steps(shape, 0)

    def steps(self, shape: StepShape, stretch: int) -> int:
        """The steps of any whole epoch, without planning one."""
        counts = self.rules.counts(self.rules.mixture.count, shape)
        return counts.steps if self.rules.even else counts.own_steps(stretch)

    @abstractmethod
    def schedule(self, work: Work) -> Schedule: ...
