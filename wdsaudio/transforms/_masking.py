"""SpecAugment's frequency and time masks."""

from typing import NamedTuple

import numpy as np

from .._base.arguments import checked_int
from .._batch.batch import Batch
from . import _arguments as check
from ._signal import Array, Measured, Rewrite, Signal, SignalRows


class _Masks(NamedTuple):
    """One clip's masks, each as a start and a stop."""

    bands: list[tuple[int, int]]
    runs: list[tuple[int, int]]


class SpecAugment(Rewrite):
    """Masks random bands of bins and runs of frames in "features". It does no time warping.

    Each mask's width is drawn uniformly from 0 to its limit, and then its place.

    Args:
        freq_masks: The number of bands.
        freq_width: The most bins in a band.
        time_masks: The number of runs.
        time_width: The most frames in a run.
        time_fraction: The largest share of the clip in one run.
        fill: The value of masked cells. None is the clip's mean.
        p: The probability that a clip is changed.
    """

    _columns = ("features",)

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
        self._freq_masks = checked_int("freq_masks", freq_masks, 0)
        self._freq_width = checked_int("freq_width", freq_width, 0)
        self._time_masks = checked_int("time_masks", time_masks, 0)
        self._time_width = checked_int("time_width", time_width, 0)
        self._time_fraction = check.number("time_fraction", time_fraction, 0, 1)
        self._fill = None if fill is None else check.number("fill", fill)
        self._p = check.probability(p)

    def _draws(self, batch: Batch, signal: Signal, rows: list[int]) -> list[_Masks]:
        generators, bins, draws = batch.generators(), signal.shape[0] * signal.shape[2], []
        for row in rows:
            rng, length = generators[row], signal.lengths[row]
            bands = _spans(self._freq_masks, min(self._freq_width, bins), bins, rng)
            longest = min(self._time_width, int(length * self._time_fraction))
            draws.append(_Masks(bands, _spans(self._time_masks, longest, length, rng)))
        return draws

    def _in_kernel(self, signal: Signal, rows: list[int], draws: list[_Masks], measured: Measured) -> None:
        bands, runs = (np.array(spans, np.int64) for spans in zip(*draws, strict=True))
        signal.run(
            "mask", rows, bands, runs, np.array([] if self._fill is None else [self._fill], np.float32)
        )

    def _plainly(self, clips: SignalRows, draws: list[_Masks], measured: Measured) -> Array:
        count, bins, frames = clips.values.shape
        bands, runs = np.zeros((count, bins), bool), np.zeros((count, frames), bool)
        for row, masks in enumerate(draws):
            for masked, spans in (bands[row], masks.bands), (runs[row], masks.runs):
                for start, stop in spans:
                    masked[start:stop] = True
        fill = clips.mean(clips.values) if self._fill is None else clips.each([self._fill])
        return clips.xp.where(clips.send(bands[:, :, None]) | clips.send(runs[:, None]), fill, clips.values)


def _spans(count: int, widest: int, size: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    spans = []
    for _ in range(count):
        width = int(rng.integers(widest + 1))
        start = int(rng.integers(size - width + 1))
        spans.append((start, start + width))
    return spans
