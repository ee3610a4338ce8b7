"""Noise and reverberation, from another packed dataset."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base.arguments import refuse_if
from .._batch.batch import Batch
from .._dataset.dataset import Dataset
from . import _arguments as check
from ._base import sample_rate
from ._convolution import Wave, convolve_in_kernel, convolved, for_channels, peak_of
from ._pool import Drawn, Pool
from ._signal import Array, Measured, Rewrite, Signal, SignalRows


class _Noise(NamedTuple):
    """One clip's draw."""

    wave: Wave
    start: int
    snr_db: float


class AddNoise(Rewrite):
    """Adds a random stretch of a random noise. A noise that is shorter than the clip is repeated.

    It works on "audio", or under a mapping on any audio field. A silent clip stays silent, and a stretch of
    digital silence in the noise is drawn again.

    Args:
        source: A packed dataset of noises: a path, a URL or a `Dataset`. They are resampled to the clip's
            rate. One with as many channels as the clip is added channel by channel, and of any other the
            first channel is added to all.
        snr_db: The signal-to-noise ratio in decibels: one number, or a pair (lowest, highest) to draw from
            uniformly.
        p: The probability that a clip is changed.
        record: A column to add, with each clip's signal-to-noise ratio, or NaN if it was not changed.
        pool_clips: The most clips of `source` that are kept in memory; by default as many as fit.
        pool_seconds: The most audio that is kept in memory. Neither limit changes a result: all of `source`
            is drawn from, and what is not kept is read again.
        storage_options: For a URL, as in `Dataset`.
    """

    _audio_only = True

    def __init__(
        self,
        source: str | os.PathLike[str] | Dataset,
        snr_db: check.Span = (5.0, 20.0),
        *,
        p: float = 1.0,
        record: str | None = None,
        pool_clips: int | None = None,
        pool_seconds: float = 1800.0,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._snr_db = check.decibels("snr_db", snr_db)
        self._p = check.probability(p)
        self._record = check.record_column(record)
        self._pool = Pool(source, pool_clips, pool_seconds, storage_options)

    def _draws(self, batch: Batch, signal: Signal, rows: list[int]) -> list[_Noise]:
        generators = batch.generators()
        rngs, lengths = [generators[row] for row in rows], [signal.lengths[row] for row in rows]
        drawn = self._pool.draw(rngs, sample_rate(batch), signal.shape[0], lengths)
        pairs = zip(drawn, rngs, strict=True)
        return [_Noise(noise.wave, noise.start, rng.uniform(*self._snr_db)) for noise, rng in pairs]

    def _record_draws(self, batch: Batch, rows: list[int], draws: list[_Noise]) -> None:
        self._note_draws(batch, rows, [noise.snr_db for noise in draws], np.float32)

    def _in_kernel(self, signal: Signal, rows: list[int], draws: list[_Noise], measured: Measured) -> None:
        waves = [for_channels(noise.wave, signal.shape[0]) for noise in draws]
        channels, starts = np.array([list(map(len, waves)), [noise.start for noise in draws]], np.int64)
        signal.run("add_noise", rows, waves, channels, measured.on_host, starts, _power_ratios(draws))

    def _plainly(self, clips: SignalRows, draws: list[_Noise], measured: Measured) -> Array:
        channels, frames = clips.values.shape[1:]
        noises = np.zeros((len(draws), channels, frames), np.float32)
        for noise, length, (wave, start, _) in zip(noises, clips.lengths, draws, strict=True):
            stretch = for_channels(wave, channels).take(np.arange(start, start + length), 1, mode="wrap")
            noise.reshape(-1, len(stretch), frames)[..., :length] = stretch
        added, ratios = clips.send(noises), clips.each(_power_ratios(draws))
        gain = measured.of(clips, lambda: clips.gain_to(added, clips.power(clips.values) * ratios))
        return clips.values + added * gain


class Reverb(Rewrite):
    """Convolves with a random impulse response, aligned at its peak. Length, timing and power are kept.

    It works on "audio", or under a mapping on any audio field. A silent response is drawn again.

    Args:
        source: A packed dataset of impulse responses: a path, a URL or a `Dataset`. They are resampled to the
            clip's rate. One with as many channels as the clip is used channel by channel, and of any other
            the first channel is used for all.
        p: The probability that a clip is changed.
        early: Maps other audio fields, such as a dry copy from `Keep`, to seconds. Each is convolved with the
            same response up to so long after its peak, and gets the same gain, so that it is the part of the
            reverberant clip that a model should keep. 0 gives the direct sound alone.
        record: A column to add, with the position in `source` of each clip's response, or -1 for none.
        pool_clips: The most clips of `source` that are kept in memory; by default as many as fit.
        pool_seconds: The most audio that is kept in memory. Neither limit changes a result: all of `source`
            is drawn from, and what is not kept is read again.
        storage_options: For a URL, as in `Dataset`.
    """

    _audio_only = True

    def __init__(
        self,
        source: str | os.PathLike[str] | Dataset,
        *,
        p: float = 1.0,
        early: Mapping[str, float] | None = None,
        record: str | None = None,
        pool_clips: int | None = None,
        pool_seconds: float = 1800.0,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        refuse_if(
            not isinstance(early, Mapping | None),
            f"early maps an audio field to seconds, as in early={{'clean': 0.05}}; got {early!r}.",
        )
        self._early = {
            name: check.number(f"early[{name!r}]", time, 0) for name, time in (early or {}).items()
        }
        self._p = check.probability(p)
        self._record = check.record_column(record)
        self._pool = Pool(source, pool_clips, pool_seconds, storage_options)

    def _reads(self) -> list[str]:
        both = self._early.keys() & self._columns
        refuse_if(
            both, f"Reverb gives {both} the whole room, so early cannot name it too. Name a copy from Keep."
        )
        return [*self._columns, *self._early]

    def _draws(self, batch: Batch, signal: Signal, rows: list[int]) -> list[Drawn]:
        generators = batch.generators()
        return self._pool.draw([generators[row] for row in rows], sample_rate(batch), signal.shape[0])

    def _record_draws(self, batch: Batch, rows: list[int], draws: list[Drawn]) -> None:
        self._note_draws(batch, rows, [room.position for room in draws], np.int64)

    def _for_column(self, batch: Batch, name: str, draws: list[Drawn]) -> list[Wave]:
        if name not in self._early:
            return [room.wave for room in draws]
        taps = 1 + round(self._early[name] * sample_rate(batch))
        return [room.wave[:, : peak_of(room.wave) + taps].copy() for room in draws]

    def _in_kernel(self, signal: Signal, rows: list[int], draws: list[Wave], measured: Measured) -> None:
        convolve_in_kernel(signal.values, signal.shape, rows, signal.lengths, draws, measured)

    def _plainly(self, clips: SignalRows, draws: list[Wave], measured: Measured) -> Array:
        wet = convolved(clips, draws)
        return wet * measured.of(clips, lambda: clips.gain_to(wet, clips.power(clips.values)))


def _power_ratios(draws: list[_Noise]) -> Wave:
    return np.array([10 ** (-noise.snr_db / 10) for noise in draws], np.float32)
