"""Transforms that change the level of audio or of any other array."""

from .._base.arguments import one_of
from .._base.errors import SettingsError
from . import _arguments as check
from ._clips import SILENCE, Array, ArrayTransform, Clips

# As wav2vec 2.0's feature extractor adds, so that its checkpoints see the input they were trained on.
_VARIANCE_FLOOR = 1e-7


class Gain(ArrayTransform):
    """Amplifies by a number of decibels drawn uniformly from `db`. Does not clip."""

    def __init__(self, db: check.Span = (-6.0, 6.0), *, p: float = 1.0) -> None:
        self._db = check.decibels("db", db)
        self._p = check.probability(p)

    def _apply(self, clips: Clips) -> Array:
        return clips.values * clips.each([10 ** (rng.uniform(*self._db) / 20) for rng in self._rngs(clips)])


class Rescale(ArrayTransform):
    """Computes `value * scale + offset`."""

    def __init__(self, scale: float, offset: float = 0.0) -> None:
        self._scale = check.number("scale", scale)
        self._offset = check.number("offset", offset)

    def _apply(self, clips: Clips) -> Array:
        return clips.values * self._scale + self._offset


class Normalize(ArrayTransform):
    """Normalises each clip by its own real frames.

    "standard" gives each channel or bin zero mean and unit variance over time, and "mean" only the zero
    mean. "peak" and "rms" scale the whole clip so that this level is `db` decibels of full scale.
    """

    def __init__(self, mode: str = "standard", *, db: float = 0.0) -> None:
        self._mode = one_of("mode", mode, ("standard", "mean", "peak", "rms"))
        self._level = 10 ** (check.number("db", db, -check.MAX_DB, check.MAX_DB) / 20)
        if db and mode not in ("peak", "rms"):
            raise SettingsError(f"db sets the level of the modes 'peak' and 'rms', not of {mode!r}.")

    def _apply(self, clips: Clips) -> Array:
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
