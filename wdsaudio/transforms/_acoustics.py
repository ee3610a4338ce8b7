"""Noise and reverberation, from a pool of another packed dataset."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments as check
from ._base import require
from ._clips import FFT_NORM, Array, ArrayTransform, Clips
from ._pool import Pool, Wave

if TYPE_CHECKING:
    from .._dataset.dataset import Dataset


class _Pooled(ArrayTransform):
    _audio_only = True
    _pool: Pool

    def _draw(self, clips: Clips, rng: np.random.Generator) -> Wave:
        seed, rate = (require(clips.sample, name, self._name) for name in ("epoch_seed", "sample_rate"))
        return self._pool.draw(seed, rate, rng)


class AddNoise(_Pooled):
    """Adds a random stretch of a random noise, at a signal-to-noise ratio drawn uniformly from `snr_db`."""

    def __init__(
        self,
        source: "str | os.PathLike[str] | Dataset",
        snr_db: check.Span = (5.0, 20.0),
        *,
        p: float = 1.0,
        pool_clips: int = 256,
        pool_seconds: float = 1800.0,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._snr_db = check.decibels("snr_db", snr_db)
        self._p = check.probability(p)
        self._pool = Pool(source, pool_clips, pool_seconds, storage_options, from_start=False)

    def _apply(self, clips: Clips) -> Array:
        noises = np.zeros((len(clips.rows), 1, clips.values.shape[-1]), np.float32)
        ratios = []
        for noise, length, rng in zip(noises, clips.lengths, self._rngs(clips), strict=True):
            noise[0, :length] = _stretch(self._draw(clips, rng), length, rng)
            ratios.append(10 ** (-rng.uniform(*self._snr_db) / 10))
        power = clips.power(clips.values) * clips.each(ratios)
        return clips.values + clips.at_power(clips.send(noises), power)


def _stretch(wave: Wave, length: int, rng: np.random.Generator) -> Wave:
    if len(wave) < length:
        return np.resize(np.roll(wave, rng.integers(len(wave))), length)
    start = rng.integers(len(wave) - length + 1)
    return wave[start : start + length]


class Reverb(_Pooled):
    """Convolves with a random impulse response. The clip keeps its length, its timing and its power."""

    def __init__(
        self,
        source: "str | os.PathLike[str] | Dataset",
        *,
        p: float = 1.0,
        pool_clips: int = 256,
        pool_seconds: float = 1800.0,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._p = check.probability(p)
        self._pool = Pool(source, pool_clips, pool_seconds, storage_options, from_start=True)

    def _apply(self, clips: Clips) -> Array:
        frames = clips.values.shape[-1]
        responses = [_split_at_peak(self._draw(clips, rng), frames) for rng in self._rngs(clips)]
        size = _fast_size(frames + max(len(part) for response in responses for part in response))
        # The peak goes to index 0 and what precedes it wraps around, so the direct sound is not delayed.
        kernels = np.zeros((len(responses), 1, size), np.float32)
        for kernel, (early, late) in zip(kernels[:, 0], responses, strict=True):
            kernel[: len(late)] = late
            kernel[size - len(early) :] = early
        fft = clips.xp.fft
        dry, room = (fft.rfft(wave, size, norm=FFT_NORM) for wave in (clips.values, clips.send(kernels)))
        # The two transforms have together divided by the size, which "forward" takes as done.
        wet = fft.irfft(dry * room, size, norm="forward")
        return clips.at_power(wet[..., :frames], clips.power(clips.values))


def _split_at_peak(response: Wave, frames: int) -> tuple[Wave, Wave]:
    """What comes before the peak and what comes from it on, as far as either can reach within `frames`."""
    peak = int(np.abs(response).argmax())
    if not response[peak]:
        # A silent response would erase the clip.
        return response[:0], np.ones(1, np.float32)
    return response[max(0, peak - frames) : peak], response[peak : peak + frames]


def _fast_size(least: int) -> int:
    """An FFT size with only small factors. A large prime factor makes an FFT several times slower."""
    return min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
