"""SpecAugment's frequency and time masks."""

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import whole
from . import _arguments as check
from ._clips import Array, ArrayTransform, Clips


class SpecAugment(ArrayTransform):
    """Masks bands of bins and runs of frames in "features", with `fill` or else the clip's mean.

    Each width is drawn from 0 to its limit. A time mask also covers at most `time_fraction` of the clip.
    """

    _column = "features"

    def __init__(
        self,
        *,
        freq_masks: int = 2,
        freq_width: int = 27,
        time_masks: int = 2,
        time_width: int = 100,
        time_fraction: float = 0.2,
        fill: float | None = None,
        p: float = 1.0,
    ) -> None:
        self._freq_masks = whole("freq_masks", freq_masks, 0)
        self._freq_width = whole("freq_width", freq_width, 0)
        self._time_masks = whole("time_masks", time_masks, 0)
        self._time_width = whole("time_width", time_width, 0)
        self._time_fraction = check.number("time_fraction", time_fraction, 0, 1)
        self._fill = None if fill is None else check.number("fill", fill)
        self._p = check.probability(p)

    def _apply(self, clips: Clips) -> Array:
        count, bins, frames = clips.values.shape
        bands, runs = np.zeros((count, bins), bool), np.zeros((count, frames), bool)
        for row, (rng, length) in enumerate(zip(self._rngs(clips), clips.lengths, strict=True)):
            longest = min(self._time_width, int(length * self._time_fraction))
            _mark(bands[row], self._freq_masks, min(self._freq_width, bins), rng)
            _mark(runs[row, :length], self._time_masks, longest, rng)
        fill = clips.mean(clips.values) if self._fill is None else clips.each([self._fill])
        return clips.xp.where(clips.send(bands[:, :, None]) | clips.send(runs[:, None]), fill, clips.values)


def _mark(masked: NDArray[np.bool_], masks: int, widest: int, rng: np.random.Generator) -> None:
    for _ in range(masks):
        width = rng.integers(widest + 1)
        start = rng.integers(len(masked) - width + 1)
        masked[start : start + width] = True
