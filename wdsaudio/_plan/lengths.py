"""How long clips are once resampled, sped up, cropped and rounded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.frames import output_frames
from .._base.hashing import Ints, hashed, seed_of
from .sources import CLIP_MASK, SOURCE_SHIFT


@dataclass(frozen=True)
class Speeds:
    """Each clip goes through the factors in turn, from a random one.

    So there are only as many different epochs as factors, and a budget can be proved for them all.
    """

    factors: tuple[float, ...]
    seed: int

    def of(self, clips: Ints, epoch: int) -> NDArray[np.float64]:
        if len(self.factors) == 1:
            return np.full(len(clips), self.factors[0])
        first = hashed(seed_of(self.seed, "speed"), clips) % np.uint64(len(self.factors))
        return np.array(self.factors)[(first.astype(np.int64) + epoch) % len(self.factors)]


@dataclass(frozen=True)
class Lengths:
    read: Callable[[str], NDArray[Any]]  # A column of all datasets, joined. Called only if lengths matter.
    source_sizes: Sequence[int]
    only_rate: int | None  # If all clips have one rate, that column is not needed.
    sample_rate: int
    speeds: Speeds
    max_frames: int | None
    multiple: int

    @cached_property
    def _frames(self) -> NDArray[Any]:
        return self.read("frames")

    @cached_property
    def _rates(self) -> NDArray[Any]:
        return self.read("rate")

    def real(self, clips: Ints, epoch: int) -> Ints:
        rows = np.cumsum([0, *self.source_sizes])[clips >> SOURCE_SHIFT] + (clips & CLIP_MASK)
        frames: Ints = self._frames[rows].astype(np.int64)
        if self.only_rate != self.sample_rate or self.speeds.factors != (1,):
            rates = np.rint((self.only_rate or self._rates[rows]) * self.speeds.of(clips, epoch))
            frames = output_frames(frames, rates.astype(np.int64), self.sample_rate)
        return frames if self.max_frames is None else np.minimum(frames, self.max_frames)

    def padded(self, clips: Ints, epoch: int) -> Ints:
        frames = self.real(clips, epoch)
        return frames if self.multiple == 1 else -(-frames // self.multiple) * self.multiple
