"""How long clips are: in frames once resampled, sped up, cropped and rounded, or in tokens."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .._base.frames import output_frames, round_up, sped_rates
from .._base.hashing import Ints, hashed, seed_of
from .clips import Lookup


@dataclass(frozen=True)
class Speeds:
    """Each clip goes through the factors in turn, from a random one.

    So there are only as many different epochs as factors, and a budget can be proved for them all.
    """

    factors: tuple[float, ...]
    seed: int

    def of(self, clips: Ints, epoch: int) -> NDArray[np.float64]:
        if len(self.factors) == 1:
            return np.full(len(clips), float(self.factors[0]))
        first = hashed(seed_of(self.seed, "speed"), clips) % np.uint64(len(self.factors))
        return np.array(self.factors, float)[(first.astype(np.int64) + epoch) % len(self.factors)]


class Lengths(Protocol):
    @property
    def period(self) -> int:
        """After so many epochs, every clip has the same length again."""

    def real(self, clips: Ints, epoch: int) -> Ints: ...

    def padded(self, clips: Ints, epoch: int) -> Ints:
        """What each clip takes of a budget: at least 1."""

    def over_budget(self, longest: int, budget: int) -> str:
        """The message for a clip that fits no batch."""


@dataclass(frozen=True)
class Frames:
    stored_frames: Lookup
    stored_rates: Lookup | int  # A number if all clips have one rate, so that no column is read.
    sample_rate: int
    speeds: Speeds
    max_frames: int | None = None
    multiple: int = 1

    @property
    def period(self) -> int:
        return len(self.speeds.factors)

    def real(self, clips: Ints, epoch: int) -> Ints:
        frames: Ints = self.stored_frames(clips)
        if self.stored_rates != self.sample_rate or self.speeds.factors != (1,):
            stored = self.stored_rates if isinstance(self.stored_rates, int) else self.stored_rates(clips)
            frames = output_frames(frames, sped_rates(stored, self.speeds.of(clips, epoch)), self.sample_rate)
        return frames if self.max_frames is None else np.minimum(frames, self.max_frames)

    def padded(self, clips: Ints, epoch: int) -> Ints:
        frames = self.real(clips, epoch)
        return frames if self.multiple == 1 else round_up(frames, self.multiple)

    def over_budget(self, longest: int, budget: int) -> str:
        return (
            f"The longest clip takes {longest / self.sample_rate:.2f} s, "
            f"more than batch_seconds={budget / self.sample_rate:g}. "
            'Raise batch_seconds, or set max_seconds with too_long="crop" or too_long="drop".'
        )


@dataclass(frozen=True)
class Tokens:
    counts: Lookup
    column: str
    period = 1

    def real(self, clips: Ints, epoch: int) -> Ints:
        return self.counts(clips)

    def padded(self, clips: Ints, epoch: int) -> Ints:
        return np.maximum(self.counts(clips), 1)

    def over_budget(self, longest: int, budget: int) -> str:
        return (
            f"The longest {self.column!r} has {longest:,} tokens, more than batch_tokens={budget}. "
            "Raise batch_tokens, or leave such clips out with Dataset.filter or Dataset.select."
        )
