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
    """A measure of clips, by which batches are sorted and budgets are kept."""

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
    """The audio of whole clips, as a batch holds it. A clip without audio has none."""

    stored_frames: Lookup
    stored_rates: Lookup | int  # A number if all clips have one rate, so that no column is read.
    sample_rate: int
    speeds: Speeds
    max_frames: int | None = None
    multiple: int = 1
    some_lack_audio: bool = False

    @property
    def period(self) -> int:
        return len(self.speeds.factors)

    def real(self, clips: Ints, epoch: int) -> Ints:
        frames: Ints = self.stored_frames(clips)
        if self.stored_rates != self.sample_rate or self.speeds.factors != (1,):
            stored = self.stored_rates if isinstance(self.stored_rates, int) else self.stored_rates(clips)
            rates = sped_rates(stored, self.speeds.of(clips, epoch))
            if self.some_lack_audio:
                frames = output_frames(frames, np.maximum(rates, 1), self.sample_rate) * (frames > 0)
            else:
                frames = output_frames(frames, rates, self.sample_rate)
        return frames if self.max_frames is None else np.minimum(frames, self.max_frames)

    def padded(self, clips: Ints, epoch: int) -> Ints:
        frames = np.maximum(self.real(clips, epoch), 1) if self.some_lack_audio else self.real(clips, epoch)
        return frames if self.multiple == 1 else round_up(frames, self.multiple)

    def over_budget(self, longest: int, budget: int) -> str:
        return (
            f"The longest clip takes {longest / self.sample_rate:.2f} s, "
            f"more than batch_seconds={budget / self.sample_rate:g}. "
            'Raise batch_seconds, or set max_seconds with too_long="crop" or too_long="drop".'
        )


@dataclass(frozen=True)
class Fit:
    """The audio that the model gets of a clip, after crops and repeats and without padding."""

    audio: Frames
    frames: tuple[int, int] | None  # The least and most that a step's clips are fitted to.
    repeat: bool
    is_tail: Lookup | None  # Which clips are padded even under `repeat`.

    @property
    def is_uniform(self) -> bool:
        """Whether all clips of a step get the same length."""
        return self.repeat and not self.is_tail and not self.audio.some_lack_audio

    def at(self, clips: Ints, epoch: int, fitted: Ints) -> Ints:
        """The frames of clips whose steps fit them to these lengths."""
        if self.is_uniform:
            return fitted
        real = self.audio.real(clips, epoch)
        return np.where(self._repeats(clips, real), fitted, np.minimum(real, fitted))

    def mean(self, clips: Ints, epoch: int) -> Ints:
        """Their frames in an average step."""
        if self.frames is None:
            return self.audio.real(clips, epoch)
        low, high = self.frames
        middle = np.full(len(clips), (low + high) // 2)
        if self.is_uniform:
            return middle
        real = np.minimum(self.audio.real(clips, epoch), high)
        cropped_off = np.maximum(real - low, 0) ** 2.0 / (2 * max(1, high - low))
        return np.where(self._repeats(clips, real), middle, real - cropped_off.astype(np.int64))

    def _repeats(self, clips: Ints, real: Ints) -> NDArray[np.bool_]:
        repeats: NDArray[np.bool_] = (real > 0) & self.repeat
        return repeats & (self.is_tail(clips) == 0) if self.is_tail and self.repeat else repeats


@dataclass(frozen=True)
class Tokens:
    """The lengths that a column gives."""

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


@dataclass(frozen=True)
class WeightedSum:
    """Tokens that are a weighted sum of other lengths, rounded up."""

    terms: tuple[tuple[Lengths, float], ...]

    @property
    def period(self) -> int:
        return max(lengths.period for lengths, _ in self.terms)

    def real(self, clips: Ints, epoch: int) -> Ints:
        total = sum(lengths.real(clips, epoch) * weight for lengths, weight in self.terms)
        tokens: Ints = np.ceil(total - 1e-7).astype(np.int64)  # A whole sum must not be rounded up.
        return tokens

    def padded(self, clips: Ints, epoch: int) -> Ints:
        return np.maximum(self.real(clips, epoch), 1)

    def over_budget(self, longest: int, budget: int) -> str:
        return (
            f"The longest clip comes to {longest:,} tokens by length=, more than batch_tokens={budget}. "
            "Raise batch_tokens, or leave such clips out with max_seconds or Dataset.filter."
        )
