"""Log-mel features on torchaudio's filter banks.

torchaudio's own front ends do not serve here: they know nothing of each clip's length in a padded batch,
their rounding depends on the thread count, and Kaldi's dither draws from the global generator.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.arguments import one_of, whole
from .._base.errors import SettingsError
from . import _arguments as check
from ._base import Sample, is_batch, require
from ._clips import FFT_NORM, Array, ArrayTransform, Clips, as_tensor, zeros

_PRE_EMPHASIS = 0.97
_KALDI_WINDOWS: dict[str, Callable[[int], NDArray[Any]]] = {
    "povey": lambda size: np.hanning(size) ** 0.85,
    "hamming": np.hamming,
    "hanning": np.hanning,
    "rectangular": np.ones,
}


class _Analysis(NamedTuple):
    """The constants of one sample rate. A filter covers few FFT bins, so only that band is kept."""

    hop: int
    n_fft: int
    window: NDArray[np.float32]
    bands: NDArray[np.int64]  # [bins, widest band]
    weights: NDArray[np.float32]  # [bins, widest band, 1]


class _MelFeatures(ArrayTransform):
    _audio_only = True
    _output: str
    _floor: float
    _n_fft: int | None = None

    def __init__(
        self, bins: int, window_ms: float, hop_ms: float, low_hz: float, high_hz: float | None, output: str
    ) -> None:
        self._bins = whole("bins", bins, 4)
        self._window_ms = check.number("window_ms", window_ms, 0.1, 10_000)
        self._hop_ms = check.number("hop_ms", hop_ms, 0.1, 10_000)
        self._low_hz = check.number("low_hz", low_hz, 0)
        self._high_hz = None if high_hz is None else check.number("high_hz", high_hz, low_hz + 1)
        self._output = check.output_column(output)
        self._analyses: dict[int, _Analysis] = {}

    def _window(self, size: int, n_fft: int) -> NDArray[Any]:
        raise NotImplementedError

    def _filters(self, rate: int, n_fft: int, high_hz: float) -> torch.Tensor:
        """[bins, FFT bins]"""
        raise NotImplementedError

    def _count(self, length: int, analysis: _Analysis) -> int:
        raise NotImplementedError

    def _frames(self, clips: Clips, mono: Array, analysis: _Analysis) -> Array:
        """[clips, frames, window], ready for the window."""
        raise NotImplementedError

    def _changes(self, sample: Mapping[str, Any]) -> Sample:
        column = self._read(sample)
        rate = require(sample, "sample_rate", self._name)
        if rate not in self._analyses:
            self._analyses[rate] = self._analyse(rate)
        analysis = self._analyses[rate]
        counts = [self._count(length, analysis) if length else 0 for length in column.lengths]
        features = zeros(column.values, len(counts), max(counts), self._bins)
        for clips in column.clips([row for row, count in enumerate(counts) if count]):
            target = Clips(features.swapaxes(1, 2), clips.rows, [counts[row] for row in clips.rows], sample)
            target.store(self._log_mel(clips, analysis))
        if not is_batch(sample):
            return {self._output: as_tensor(features[0])}
        result = as_tensor(features)
        return {self._output: result, f"{self._output}_lengths": torch.tensor(counts, device=result.device)}

    def _log_mel(self, clips: Clips, analysis: _Analysis) -> Array:
        power = self._power(clips, analysis).swapaxes(1, 2)
        # No matrix product: BLAS rounds by its thread count, and autocast would make it half precision.
        bands = power[:, clips.send(analysis.bands)]
        bands *= clips.send(analysis.weights)
        return clips.xp.log(bands.sum(2).clip(min=self._floor))

    def _power(self, clips: Clips, analysis: _Analysis) -> Array:
        frames = self._frames(clips, clips.values.mean(1), analysis) * clips.send(analysis.window)
        spectrum = clips.xp.fft.rfft(frames, analysis.n_fft, norm=FFT_NORM)
        return spectrum.real**2 + spectrum.imag**2

    def _analyse(self, rate: int) -> _Analysis:
        # Rounded down as in Kaldi, but 256 frames given as 256 / 22.05 ms must not become 255.
        size, hop = (int(rate * ms / 1000 + 1e-6) for ms in (self._window_ms, self._hop_ms))
        n_fft = self._n_fft or 1 << (size - 1).bit_length()
        high_hz = self._high_hz or rate / 2
        if not self._low_hz < high_hz <= rate / 2:
            raise SettingsError(
                f"{self._name} covers {self._low_hz:g} to {high_hz:g} Hz, but audio at {rate} Hz ends at "
                f"{rate / 2:g} Hz. Lower low_hz and high_hz, or raise the sample rate."
            )
        if hop < 1 or not 2 <= size <= n_fft:
            raise SettingsError(
                f"At {rate} Hz, {self._name} has a hop of {hop} and a window of {size} samples. The hop must "
                f"be at least 1 and the window from 2 to n_fft ({n_fft}). Change hop_ms, window_ms or n_fft."
            )
        filters = self._filters(rate, n_fft, high_hz).numpy()
        used = filters > 0
        width = max(1, used.sum(1).max())
        bands = np.minimum(used.argmax(1), filters.shape[1] - width)[:, None] + np.arange(width)
        # The factor undoes FFT_NORM.
        weights = (np.take_along_axis(filters, bands, 1)[..., None] * n_fft).astype(np.float32)
        return _Analysis(hop, n_fft, self._window(size, n_fft).astype(np.float32), bands, weights)


def _windows(signal: Array, size: int, hop: int) -> Array:
    if isinstance(signal, np.ndarray):
        return np.lib.stride_tricks.sliding_window_view(signal, size, -1)[:, ::hop]
    return signal.unfold(-1, size, hop)


class LogMel(_MelFeatures):
    """The natural log of torchaudio's `MelSpectrogram`: centred Hann windows, mirrored at the clip's ends."""

    def __init__(
        self,
        bins: int = 80,
        *,
        window_ms: float = 25.0,
        hop_ms: float = 10.0,
        n_fft: int | None = None,
        low_hz: float = 0.0,
        high_hz: float | None = None,
        mel_scale: str = "htk",
        floor: float = 1e-10,
        output: str = "features",
    ) -> None:
        super().__init__(bins, window_ms, hop_ms, low_hz, high_hz, output)
        self._n_fft = None if n_fft is None else whole("n_fft", n_fft, 2)
        self._mel_scale = one_of("mel_scale", mel_scale, ("htk", "slaney"))
        self._floor = check.number("floor", floor, 1e-30)

    def _window(self, size: int, n_fft: int) -> NDArray[Any]:
        margin = (n_fft - size) // 2
        return np.pad(np.hanning(size + 1)[:-1], (margin, n_fft - size - margin))

    def _filters(self, rate: int, n_fft: int, high_hz: float) -> torch.Tensor:
        from torchaudio.functional import melscale_fbanks

        norm = "slaney" if self._mel_scale == "slaney" else None
        filters: torch.Tensor = melscale_fbanks(
            n_fft // 2 + 1, self._low_hz, high_hz, self._bins, rate, norm, self._mel_scale
        )
        return filters.T

    def _count(self, length: int, analysis: _Analysis) -> int:
        return 1 + (length - analysis.n_fft % 2) // analysis.hop

    def _frames(self, clips: Clips, mono: Array, analysis: _Analysis) -> Array:
        margin = analysis.n_fft // 2
        signal = zeros(mono, len(mono), mono.shape[1] + 2 * margin)
        signal[:, margin:-margin] = mono
        # Each clip is mirrored at its own end, and back and forth if it is shorter than the margin.
        lengths = np.array(clips.lengths)[:, None]
        outside = np.arange(-margin, margin) + lengths * (np.arange(2 * margin) >= margin)
        period = np.maximum(1, 2 * lengths - 2)
        mirrored = np.minimum(outside % period, -outside % period)
        rows = clips.send(np.arange(len(mono))[:, None])
        signal[rows, clips.send(outside + margin)] = mono[rows, clips.send(mirrored)]
        return _windows(signal, analysis.n_fft, analysis.hop)


class Fbank(_MelFeatures):
    """Kaldi's log filter bank, as `torchaudio.compliance.kaldi.fbank` computes it."""

    _floor = float(np.finfo(np.float32).eps)

    def __init__(
        self,
        bins: int = 80,
        *,
        window_ms: float = 25.0,
        hop_ms: float = 10.0,
        window: str = "povey",
        low_hz: float = 20.0,
        high_hz: float | None = None,
        dither: float = 0.0,
        output: str = "features",
    ) -> None:
        super().__init__(bins, window_ms, hop_ms, low_hz, high_hz, output)
        self._shape = one_of("window", window, _KALDI_WINDOWS)
        self._dither = check.number("dither", dither, 0)

    def _window(self, size: int, n_fft: int) -> NDArray[Any]:
        return _KALDI_WINDOWS[self._shape](size)

    def _filters(self, rate: int, n_fft: int, high_hz: float) -> torch.Tensor:
        from torchaudio.compliance.kaldi import get_mel_banks

        # A warp factor of 1 turns vocal tract normalisation off, and with it the two cut-offs before it.
        filters: torch.Tensor = get_mel_banks(self._bins, n_fft, rate, self._low_hz, high_hz, 0, 0, 1.0)[0]
        return filters

    def _count(self, length: int, analysis: _Analysis) -> int:
        return max(0, 1 + (length - len(analysis.window)) // analysis.hop)

    def _frames(self, clips: Clips, mono: Array, analysis: _Analysis) -> Array:
        frames = _windows(mono, len(analysis.window), analysis.hop)
        if self._dither:
            noises = np.zeros(frames.shape, np.float32)
            for noise, length, rng in zip(noises, clips.lengths, self._rngs(clips), strict=True):
                rng.standard_normal(dtype=np.float32, out=noise[: self._count(length, analysis)])
            frames = frames + clips.send(noises) * self._dither
        frames = frames - frames.mean(-1)[..., None]
        return frames - _PRE_EMPHASIS * clips.xp.concatenate([frames[..., :1], frames[..., :-1]], -1)
