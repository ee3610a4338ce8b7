"""What the ways of batching have in common.

A schedule deals the clips that are left, numbered from 0 in the order of the line, to stretches and
steps. Each stretch (a rank, or a virtual rank) gets neighbouring clips, so it reads only its own bytes.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from .._base.hashing import Ints


class Left(NamedTuple):
    """The places of the line that are not delivered yet."""

    size: int
    lookups: tuple[Callable[[Ints], Ints], ...] = ()  # Newest first; each gives numbers of the one before.

    def places(self, numbers: Ints) -> Ints:
        for lookup in self.lookups:
            numbers = lookup(numbers)
        return numbers


class Stride(NamedTuple):
    """Some consecutive steps of one stretch. All stretches have strides of the same steps."""

    first_step: int
    numbers: Ints
    bounds: Ints  # Step `first_step + i` is numbers[bounds[i] : bounds[i + 1]], which may be empty.


class Schedule(Protocol):
    steps: int
    reach: int  # Neighbouring clips are delivered within about this many steps of each other.

    def stride(self, stretch: int, step: int) -> Stride: ...

    def own_steps(self, stretch: int) -> int:
        """The steps in which the stretch has clips of its own."""

    def left_after(self, steps_by_stretch: Ints) -> Left: ...
