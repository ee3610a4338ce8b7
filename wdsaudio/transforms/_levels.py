"""Transforms that change the level of audio or of any other array."""

from typing import Any

import numpy as np

from .._base.arguments import one_of
from .._base.errors import SettingsError
from . import _arguments as check
from ._clips import SILENCE, Array, Clips
from ._column import Column, Rewrite
from ._work import Work

# As wav2vec 2.0's feature extractor adds, so that its checkpoints see the input they were trained on.
_VARIANCE_FLOOR = 1e-7
_MODES = ("standard", "mean", "peak", "rms")  # In the order of levels.c.


class Gain(Rewrite):
    """Makes each clip louder or softer by a random amount. Does not clip.

    It works on "audio", or under a mapping on any audio field or any array with time first.

    Args:
        db: The gain in decibels: one number, or a pair (lowest, highest) to draw from uniformly.
        p: The probability that a clip is changed.
    """

    def __init__(self, db: check.Span = (-6.0, 6.0), *, p: float = 1.0) -> None:
        self._db = check.decibels("db", db)
        self._p = check.probability(p)

    def _draws(self, work: Work, column: Column, rows: list[int]) -> list[float]:
        generators = work.generators(self._name)
        return [10 ** (generators[row].uniform(*self._db) / 20) for row in rows]

    def _in_kernel(self, column: Column, rows: list[int], draws: list[float]) -> None:
        column.run("rescale", rows, np.array([(gain, 0) for gain in draws], np.float32))

    def _plainly(self, clips: Clips, draws: list[float]) -> Array:
        return clips.values * clips.each(draws)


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

    def _in_kernel(self, column: Column, rows: list[int], draws: list[Any]) -> None:
        column.run("rescale", rows, np.array([self._scale, self._offset] * len(rows), np.float32))

    def _plainly(self, clips: Clips, draws: list[Any]) -> Array:
        return clips.values * self._scale + self._offset


class Normalize(Rewrite):
    """Normalises each clip by its own real frames.

    It works on "audio", or under a mapping on any audio field or any array with time first, as in
    `{"features": Normalize("mean")}`.

    Args:
        mode: "standard" gives each channel or bin zero mean and unit variance over time, adding 1e-7 to the
            variance. "mean" gives only the zero mean. "peak" and "rms" scale the whole clip to a level.
        db: The level for "peak" and "rms", in decibels of full scale.
    """

    def __init__(self, mode: str = "standard", *, db: float = 0.0) -> None:
        self._mode = one_of("mode", mode, _MODES)
        self._level = 10 ** (check.number("db", db, -check.MAX_DB, check.MAX_DB) / 20)
        if db and mode not in ("peak", "rms"):
            raise SettingsError(f"db sets the level of the modes 'peak' and 'rms', not of {mode!r}.")

    def _in_kernel(self, column: Column, rows: list[int], draws: list[Any]) -> None:
        level = _VARIANCE_FLOOR if self._mode == "standard" else self._level
        mode = np.array([_MODES.index(self._mode)], np.int32)
        column.run("normalize", rows, mode, np.array([level], np.float32))

    def _plainly(self, clips: Clips, draws: list[Any]) -> Array:
        values, xp = clips.values, clips.xp
        if self._mode == "peak":
            peak = xp.amax(abs(values), (1, 2))[:, None, None]
            return values / peak.clip(min=SILENCE**0.5) * self._level
        if self._mode == "rms":
            return clips.at_power(values, clips.each([self._level**2]))
        # Measured from the first frame, a constant row is exactly zero, with no rounding error to amplify.
        values = values - values[..., :1]
        values = values - clips.mean_over_time(values)
        if self._mode == "mean":
            return values
        return values / xp.sqrt(clips.mean_over_time(values * values) + _VARIANCE_FLOOR)
