"""Transforms that change the level of audio or of any other array."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._base.arguments import checked_choice, refuse_if
from .._batch.batch import Batch
from . import _arguments as check
from ._base import sample_rate
from ._loudness import gated_power
from ._signal import SILENCE, Array, Measured, Rewrite, Signal, SignalRows

# As wav2vec 2.0's feature extractor adds, so that its checkpoints see the input they were trained on.
_VARIANCE_FLOOR = 1e-7
_USUAL_LEVELS = {"peak": 0.0, "rms": 0.0, "lufs": -23.0}  # The last is that of EBU R 128.


class Gain(Rewrite):
    """Makes each clip louder or softer by a random amount. Does not clip.

    It works on "audio", or under a mapping on any audio field or any array with time first.

    Args:
        db: The gain in decibels: one number, or a pair (lowest, highest) to draw from uniformly.
        p: The probability that a clip is changed.
        record: A column to add, with each clip's gain in decibels, or NaN if it was not changed.
    """

    _is_gain = True

    def __init__(self, db: check.Span = (-6.0, 6.0), *, p: float = 1.0, record: str | None = None) -> None:
        self._db = check.decibels("db", db)
        self._p = check.probability(p)
        self._record = check.record_column(record)

    def _draws(self, batch: Batch, signal: Signal, rows: list[int]) -> list[float]:
        generators = batch.generators()
        return [generators[row].uniform(*self._db) for row in rows]

    def _in_kernel(self, signal: Signal, rows: list[int], draws: list[float], measured: Measured) -> None:
        signal.run("rescale", rows, np.array([(amplitude(db), 0) for db in draws], np.float32))

    def _plainly(self, clips: SignalRows, draws: list[float], measured: Measured) -> Array:
        return clips.values * clips.each(list(map(amplitude, draws)))


class Rescale(Rewrite):
    """Computes `value * scale + offset`. `Rescale(32768)` gives the 16-bit values that Kaldi computes on.

    It works on "audio", or under a mapping on any audio field or any array with time first.

    Args:
        scale: What each value is multiplied by.
        offset: What is added after that.
    """

    def __init__(self, scale: float, offset: float = 0.0) -> None:
        self._scale = check.number("scale", scale)
        self._offset = check.number("offset", offset)

    def _in_kernel(self, signal: Signal, rows: list[int], draws: list[Any], measured: Measured) -> None:
        signal.run("rescale", rows, np.array([self._scale, self._offset] * len(rows), np.float32))

    def _plainly(self, clips: SignalRows, draws: list[Any], measured: Measured) -> Array:
        return clips.values * self._scale + self._offset


class _Target(NamedTuple):
    """The level that one clip is brought to."""

    db: float
    silence: float  # A clip with a lower peak stays as it is.
    rate: int
    other_peaks: tuple[Array, ...]  # Under a tuple and a limit on peaks, those of the further columns.


class Normalize(Rewrite):
    """Normalises each clip by its own real frames.

    It works on "audio", or under a mapping on any audio field or any array with time first, as in
    `{"features": Normalize("mean")}`. Under a tuple, all columns get the gain that the first one needs.

    Args:
        mode: "standard" gives each channel or bin zero mean and unit variance over time, adding 1e-7 to the
            variance. "mean" gives only the zero mean. "peak", "rms" and "lufs" scale the whole clip to a
            level, which for "lufs" is the loudness of ITU-R BS.1770.
        db: That level in decibels of full scale: one number, or a pair (lowest, highest) to draw from
            uniformly. By default 0, and -23 for "lufs".
        max_peak_db: A clip whose peak would pass this, in any column, gets less gain, and so stays below
            its level.
        silence_db: Audio whose peak is below this holds nothing but the noise of its recording, and stays as
            it is. None scales all but digital silence.
        record: A column to add, with the level that was drawn for each clip, reached or not.
    """

    def __init__(
        self,
        mode: str = "standard",
        *,
        db: check.Span | None = None,
        max_peak_db: float | None = None,
        silence_db: float | None = -60.0,
        record: str | None = None,
    ) -> None:
        self._mode = checked_choice("mode", mode, ("standard", "mean", *_USUAL_LEVELS))
        self._is_gain = mode in _USUAL_LEVELS
        self._has_kernel, self._audio_only = not self._is_gain, mode == "lufs"
        refuse_if(
            not self._is_gain and (db or max_peak_db is not None or record),
            f"db, max_peak_db and record go with the modes 'peak', 'rms' and 'lufs', not with {mode!r}.",
        )
        self._db = check.decibels("db", _USUAL_LEVELS.get(mode, 0) if db is None else db)
        self._max_peak = None if max_peak_db is None else amplitude(check.level("max_peak_db", max_peak_db))
        self._silence = 0.0 if silence_db is None else amplitude(check.level("silence_db", silence_db))
        self._record = check.record_column(record)

    def _on(self, columns: tuple[str, ...]) -> Self:
        refuse_if(
            len(columns) > 1 and not self._is_gain,
            f"Normalize({self._mode!r}) has no one gain for {columns} to share. Put it under each of them.",
        )
        return super()._on(columns)

    def _draws(self, batch: Batch, signal: Signal, rows: list[int]) -> list[_Target]:
        low, high = self._db
        silence, rate = self._silence * signal.is_audio, sample_rate(batch) if self._mode == "lufs" else 0
        levels = [low if low == high else batch.generators()[row].uniform(low, high) for row in rows]
        others = [self._peaks(batch, name, rows) for name in self._columns[1:] if self._max_peak]
        return [_Target(db, silence, rate, tuple(peaks)) for db, *peaks in zip(levels, *others, strict=True)]

    def _peaks(self, batch: Batch, name: str, rows: list[int]) -> list[Array]:
        signal = Signal(batch, name, self._name, to_write=False)
        return [peak for clips in signal.clips(rows) for peak in clips.peak()]

    def _record_draws(self, batch: Batch, rows: list[int], draws: list[_Target]) -> None:
        self._note_draws(batch, rows, [draw.db for draw in draws], np.float32)

    def _in_kernel(self, signal: Signal, rows: list[int], draws: list[_Target], measured: Measured) -> None:
        scales = np.array([self._mode == "standard"], np.int32)
        signal.run("normalize", rows, scales, np.array([_VARIANCE_FLOOR], np.float32))

    def _plainly(self, clips: SignalRows, draws: list[_Target], measured: Measured) -> Array:
        if self._is_gain:
            # A division brings a peak to exactly 1, which a product with its inverse may pass.
            return clips.values / measured.of(clips, lambda: self._excess(clips, draws))
        # Measured from the first frame, a constant row is exactly zero, with no rounding error to amplify.
        values = clips.values - clips.values[..., :1]
        values = values - clips.mean_over_time(values)
        if self._mode == "mean":
            return values
        return values / clips.xp.sqrt(clips.mean_over_time(values * values) + _VARIANCE_FLOOR)

    def _excess(self, clips: SignalRows, draws: list[_Target]) -> Array:
        """How many times too loud each clip is."""
        xp, peak, (_, silence, rate, _) = clips.xp, clips.peak(), draws[0]
        level, is_heard = peak, peak > max(silence, SILENCE**0.5)
        if self._mode != "peak":
            power = gated_power(clips, rate) if self._mode == "lufs" else clips.power(clips.values)
            level, is_heard = xp.sqrt(power.clip(min=SILENCE)), is_heard & (power > 0)
        excess = level / clips.each([amplitude(draw.db) for draw in draws])
        if self._max_peak:
            for each in peak, *map(xp.stack, zip(*(draw.other_peaks for draw in draws), strict=True)):
                excess = xp.maximum(excess, each / self._max_peak)
        return xp.where(is_heard, excess, xp.ones_like(excess))


def amplitude(db: float) -> float:
    return float(10 ** (db / 20))
