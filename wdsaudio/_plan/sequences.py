"""Sequences as planned items.

A sequence is planned as its first stored clip, which takes the summed length of them all. So mixing,
schedules and states work on it as on any clip, and only a finished batch is expanded to all its clips.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .clips import Lookup, bounds_of, counted
from .lengths import Frames, Lengths, Speeds

_CURE = "or filter such sequences out by their shared value, or cut them with a finer column"


@dataclass(frozen=True, eq=False)
class SequenceTable:
    """The clips of every sequence."""

    clips: Ints  # Sequence by sequence, each in its order.
    bounds: Ints  # Of the sequences in `clips`.
    items: Ints  # The clip that each is planned as.
    number_of: Lookup  # Each clip's sequence.

    def members(self, items: Ints) -> tuple[Ints, Ints]:
        """The clips of these sequences end to end, and how many each has."""
        numbers = self.number_of(items)
        counts = self.bounds[numbers + 1] - self.bounds[numbers]
        return self.clips[self.bounds[numbers].repeat(counts) + counted(counts)], counts

    def sums(self, measure: Callable[[Ints, int], Ints], items: Ints, epoch: int) -> Ints:
        clips, counts = self.members(items)
        return np.diff(bounds_of(measure(clips, epoch))[bounds_of(counts)])


@dataclass(frozen=True)
class SharedSpeeds(Speeds):
    """All clips of a sequence take one speed, so that a voice stays the same from turn to turn."""

    table: SequenceTable

    def of(self, clips: Ints, epoch: int) -> NDArray[np.float64]:
        return super().of(self.table.items[self.table.number_of(clips)] if self.factors[1:] else clips, epoch)


@dataclass(frozen=True)
class SequenceFrames(Frames):
    """The audio of whole sequences."""

    table: SequenceTable = field(kw_only=True)

    @cached_property
    def of_clips(self) -> Frames:
        return Frames(*(getattr(self, own.name) for own in fields(Frames)))

    def real(self, clips: Ints, epoch: int) -> Ints:
        return self.table.sums(self.of_clips.real, clips, epoch)

    def padded(self, clips: Ints, epoch: int) -> Ints:
        return self.table.sums(self.of_clips.padded, clips, epoch)

    def over_budget(self, longest: int, budget: int) -> str:
        return (
            f"The longest sequence takes {longest / self.sample_rate:.2f} s, more than batch_seconds="
            f"{budget / self.sample_rate:g}. Raise batch_seconds, {_CURE}."
        )


@dataclass(frozen=True)
class SequenceTokens:
    """The tokens of whole sequences."""

    of_clips: Lengths
    table: SequenceTable

    @property
    def period(self) -> int:
        return self.of_clips.period

    def real(self, clips: Ints, epoch: int) -> Ints:
        return self.table.sums(self.of_clips.real, clips, epoch)

    def padded(self, clips: Ints, epoch: int) -> Ints:
        return np.maximum(self.real(clips, epoch), 1)

    def over_budget(self, longest: int, budget: int) -> str:
        return (
            f"The longest sequence has {longest:,} tokens, more than batch_tokens={budget}. "
            f"Raise batch_tokens, {_CURE}."
        )
