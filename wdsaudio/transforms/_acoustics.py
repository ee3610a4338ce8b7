"""Noise and reverberation, from another packed dataset."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._kernel import convolution_plan
from . import _arguments as check
from ._clips import FFT_NORM, Array, Clips
from ._column import Column, Rewrite
from ._pool import Pool, Wave
from ._work import Work

if TYPE_CHECKING:
    from .._dataset.dataset import Dataset


class _Noise(NamedTuple):
    wave: Wave
    start: int
    ratio: float  # Of its power to the clip's.


class AddNoise(Rewrite):
    """Adds a random stretch of a random noise. A noise that is shorter than the clip is repeated.

    It works on "audio", or under a mapping on any audio field. A silent clip stays silent, and a stretch of
    digital silence in the noise is drawn again.

    Args:
        source: A packed dataset of noises: a path, a URL or a `Dataset`. Their first channel is resampled to
            the clip's rate, and added to all of its channels.
        snr_db: The signal-to-noise ratio in decibels: one number, or a pair (lowest, highest) to draw from
            uniformly.
        p: The probability that a clip is changed.
        pool_clips: The most clips of `source` that are kept in memory; by default as many as fit.
        pool_seconds: The most audio that is kept in memory. Neither limit changes a result: all of `source`
            is drawn from, and what is not kept is read again.
        storage_options: For a URL, as in `Dataset`.
    """

    _audio_only = True

    def __init__(
        self,
        source: "str | os.PathLike[str] | Dataset",
        snr_db: check.Span = (5.0, 20.0),
        *,
        p: float = 1.0,
        pool_clips: int | None = None,
        pool_seconds: float = 1800.0,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._snr_db = check.decibels("snr_db", snr_db)
        self._p = check.probability(p)
        self._pool = Pool(source, pool_clips, pool_seconds, storage_options)

    def _draws(self, work: Work, column: Column, rows: list[int]) -> list[_Noise]:
        generators, rate = work.generators(self._name), work.require("sample_rate", self._name)
        rngs = [generators[row] for row in rows]
        drawn = self._pool.draw(rngs, rate, [column.lengths[row] for row in rows])
        ratios = [10 ** (-rng.uniform(*self._snr_db) / 10) for rng in rngs]
        return [_Noise(*noise, ratio) for noise, ratio in zip(drawn, ratios, strict=True)]

    def _in_kernel(self, column: Column, rows: list[int], draws: list[_Noise]) -> None:
        waves, starts, ratios = zip(*draws, strict=True)
        column.run("add_noise", rows, list(waves), np.array(starts, np.int64), np.array(ratios, np.float32))

    def _plainly(self, clips: Clips, draws: list[_Noise]) -> Array:
        noises = np.zeros((len(draws), 1, clips.values.shape[-1]), np.float32)
        for noise, length, (wave, start, _) in zip(noises, clips.lengths, draws, strict=True):
            rest = wave[start : start + length]
            noise[0, :length] = np.concatenate([rest, np.resize(wave[:length], length - len(rest))])
        power = clips.power(clips.values) * clips.each([noise.ratio for noise in draws])
        return clips.values + clips.at_power(clips.send(noises), power)


class Reverb(Rewrite):
    """Convolves with a random impulse response, aligned at its peak. Length, timing and power are kept.

    It works on "audio", or under a mapping on any audio field. A silent response is drawn again.

    Args:
        source: A packed dataset of impulse responses: a path, a URL or a `Dataset`. Their first channel is
            resampled to the clip's rate, and used for all of its channels.
        p: The probability that a clip is changed.
        pool_clips: The most clips of `source` that are kept in memory; by default as many as fit.
        pool_seconds: The most audio that is kept in memory. Neither limit changes a result: all of `source`
            is drawn from, and what is not kept is read again.
        storage_options: For a URL, as in `Dataset`.
    """

    _audio_only = True

    def __init__(
        self,
        source: "str | os.PathLike[str] | Dataset",
        *,
        p: float = 1.0,
        pool_clips: int | None = None,
        pool_seconds: float = 1800.0,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._p = check.probability(p)
        self._pool = Pool(source, pool_clips, pool_seconds, storage_options)

    def _draws(self, work: Work, column: Column, rows: list[int]) -> list[Wave]:
        generators, rate = work.generators(self._name), work.require("sample_rate", self._name)
        return [wave for wave, _ in self._pool.draw([generators[row] for row in rows], rate)]

    def _in_kernel(self, column: Column, rows: list[int], draws: list[Wave]) -> None:
        plans = [
            convolution_plan(column.lengths[row], len(wave)) for row, wave in zip(rows, draws, strict=True)
        ]
        column.run("reverberate", rows, draws, plans, np.empty(column.shape, np.float32))

    def _plainly(self, clips: Clips, draws: list[Wave]) -> Array:
        frames = clips.values.shape[-1]
        responses = [_split_at_peak(wave, frames) for wave in draws]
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
    return response[max(0, peak - frames) : peak], response[peak : peak + frames]


def _fast_size(least: int) -> int:
    """An FFT size with only small factors. A large prime factor makes an FFT several times slower."""
    return min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
