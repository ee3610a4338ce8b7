"""What all log-mel features share: frames, a window, an FFT and a bank of filters.

torchaudio's own front ends do not serve here. They know nothing of each clip's length in a padded batch,
their rounding depends on the thread count, their filters follow torch's default type and device, and Kaldi's
dither draws from the global generator.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _kernel
from .._base.arguments import checked_int, refuse_if
from .._base.errors import SettingsError
from .._batch.batch import Batch
from .._batch.column import Column, Entry
from . import _arguments as check
from ._base import Scope, Transform, sample_rate
from ._signal import FFT_NORM, Array, Signal, SignalRows, as_tensor, clip_table, zeros

_SLANEY_GROWTH = 15 / 27 * np.log(6.4)  # 15 of its mels reach 1 kHz, and each 27 more multiply by 6.4.


class Analysis(NamedTuple):
    """The constants of one sample rate. A filter covers few FFT bins, so only that band is kept."""

    hop: int
    n_fft: int
    window: NDArray[np.float32]
    bands: NDArray[np.int64]  # [bins, widest band]
    weights: NDArray[np.float32]  # [bins, widest band, 1]
    plan: bytes | None  # For the kernel, if it has these sizes.


class MelFeatures(Transform):
    """The steps from audio to log-mel features. A subclass gives the frames, the window and the filters."""

    _output: str
    _style: str  # One of those of the kernel's mel_plan.
    _floor: float
    _dither = 0.0
    _n_fft: int | None = None
    _win_length: int | None = None  # In samples, in the place of `_window_ms`.
    _hop_length: int | None = None

    def __init__(
        self, bins: int, window_ms: float, hop_ms: float, low_hz: float, high_hz: float | None, output: str
    ) -> None:
        self._bins = checked_int("bins", bins, 4)
        self._window_ms = check.number("window_ms", window_ms, 0.1, 10_000)
        self._hop_ms = check.number("hop_ms", hop_ms, 0.1, 10_000)
        self._low_hz = check.number("low_hz", low_hz, 0)
        self._high_hz = None if high_hz is None else check.number("high_hz", high_hz, low_hz + 1)
        self._output = check.new_column("output", output)
        self._analyses: dict[int, Analysis] = {}

    def _window(self, size: int) -> NDArray[Any]:
        raise NotImplementedError

    def _filters(self, rate: int, n_fft: int, high_hz: float) -> NDArray[Any]:
        """[bins, FFT bins]"""
        raise NotImplementedError

    def _count(self, length: int, analysis: Analysis) -> int:
        raise NotImplementedError

    def _frames(self, batch: Batch, clips: SignalRows, mono: Array, analysis: Analysis) -> Array:
        """[clips, frames, window], ready for the window."""
        raise NotImplementedError

    def _apply(self, batch: Batch, scope: Scope) -> Batch:
        signal, analysis = self._audio(batch), self._analysis(batch)
        counts = [self._count(length, analysis) if length else 0 for length in signal.lengths]
        shape = len(counts), max(counts), self._bins
        features: Array
        if signal.suits_kernel and analysis.plan and max(counts):
            array, features = batch.allocate(self._output, shape)
            self._in_kernel(batch, signal, analysis, array, counts)
        else:
            features = zeros(signal.values, *shape)
            for clips in signal.clips([row for row, count in enumerate(counts) if count]):
                target = SignalRows(features.swapaxes(1, 2), clips.rows, [counts[row] for row in clips.rows])
                target.store(self._log_mel(batch, clips, analysis))
        batch.columns[self._output] = Column(Entry(), as_tensor(features), np.array(counts), is_private=True)
        return batch

    def _audio(self, batch: Batch) -> Signal:
        (name,) = self._columns
        signal = Signal(batch, name, self._name, to_write=False, audio_only=True)
        refuse_if(
            signal.values.ndim > 3, f"{self._name} needs [channels, frames], and {name!r} has more axes."
        )
        return signal

    def _in_kernel(
        self,
        batch: Batch,
        signal: Signal,
        analysis: Analysis,
        features: NDArray[np.float32],
        counts: list[int],
    ) -> None:
        shape, rows = (1, *features.shape[1:]), range(len(counts))
        if not self._dither:
            signal.run("log_mel", rows, features, clip_table(shape, rows, counts), analysis.plan, [])
            return
        # The noise is larger than the audio, so only one clip has it at a time.
        for row, rng in enumerate(batch.generators()):
            noise = rng.standard_normal((counts[row], len(analysis.window)), np.float32)
            signal.run("log_mel", [row], features, clip_table(shape, [row], counts), analysis.plan, [noise])

    def _log_mel(self, batch: Batch, clips: SignalRows, analysis: Analysis) -> Array:
        """[clips, bins, frames]"""
        frames = self._frames(batch, clips, clips.values.mean(1), analysis) * clips.send(analysis.window)
        spectrum = clips.xp.fft.rfft(frames, analysis.n_fft, norm=FFT_NORM)
        power = (spectrum.real**2 + spectrum.imag**2).swapaxes(1, 2)
        if self._style == "magnitudes":
            power = clips.xp.sqrt(power.clip(min=1e-30))  # The root of zero itself would have no gradient.
        # No matrix product: BLAS rounds by its thread count, and autocast would make it half precision.
        bands = power[:, clips.send(analysis.bands)]
        bands *= clips.send(analysis.weights)
        return clips.xp.log(bands.sum(2).clip(min=self._floor))

    def _analysis(self, batch: Batch) -> Analysis:
        rate = sample_rate(batch)
        if rate not in self._analyses:
            self._analyses[rate] = self._analyse(rate)
        return self._analyses[rate]

    def _analyse(self, rate: int) -> Analysis:
        # Rounded down as in Kaldi, but 256 frames given as 256 / 22.05 ms must not become 255.
        size, hop = (int(rate * ms / 1000 + 1e-6) for ms in (self._window_ms, self._hop_ms))
        size, hop = self._win_length or size, self._hop_length or hop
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
                f"be at least 1 and the window from 2 to n_fft ({n_fft}). Change one of the three."
            )
        filters = self._filters(rate, n_fft, high_hz)
        used = filters > 0
        width = max(1, used.sum(1).max())
        bands = np.minimum(used.argmax(1), filters.shape[1] - width)[:, None] + np.arange(width)
        unscaled = n_fft**0.5 if self._style == "magnitudes" else n_fft  # Undoes FFT_NORM.
        weights = (np.take_along_axis(filters, bands, 1)[..., None] * unscaled).astype(np.float32)
        window = self._window(size).astype(np.float32)
        plan = _kernel.mel_plan(self._style, window, hop, n_fft, filters, self._floor, self._dither)
        return Analysis(hop, n_fft, window, bands, weights, plan)


def windows(signal: Array, size: int, hop: int) -> Array:
    if isinstance(signal, np.ndarray):
        return np.lib.stride_tricks.sliding_window_view(signal, size, -1)[:, ::hop]
    return signal.unfold(-1, size, hop)


def centred_windows(clips: SignalRows, mono: Array, lengths: list[int], analysis: Analysis) -> Array:
    """Each clip is mirrored at its own end, and back and forth if it is shorter than half an FFT."""
    margin, size = analysis.n_fft // 2, len(analysis.window)
    signal = zeros(mono, len(mono), max(lengths) + 2 * margin)
    signal[:, margin : margin + mono.shape[1]] = mono
    ends = np.array(lengths)[:, None]
    outside = np.arange(-margin, margin) + ends * (np.arange(2 * margin) >= margin)
    period = np.maximum(1, 2 * ends - 2)
    mirrored = np.minimum(outside % period, -outside % period)
    rows = clips.send(np.arange(len(mono))[:, None])
    signal[rows, clips.send(outside + margin)] = signal[rows, clips.send(mirrored + margin)]
    # The window stands in the middle of the FFT. Moving it to the front turns only the spectrum's phases.
    unused = (analysis.n_fft - size) // 2
    return windows(signal, analysis.n_fft, analysis.hop)[..., unused : unused + size]


def hann(size: int) -> NDArray[Any]:
    return np.hanning(size + 1)[:-1]


def triangles(bins: int, rate: int, n_fft: int, low_hz: float, high_hz: float, scale: str) -> NDArray[Any]:
    """Filters [bins, FFT bins] with evenly spaced corners on the scale "htk", "slaney" or "kaldi"."""
    # torchaudio puts the last bin at half the rate, rounded down, even for an odd n_fft.
    hertz = np.linspace(0, rate / 2 if scale == "kaldi" else rate // 2, n_fft // 2 + 1)
    lowest, highest = _to_mels(np.array([low_hz, high_hz]), scale)
    corners = np.linspace(lowest, highest, bins + 2)
    if scale == "kaldi":  # Its sides are straight on the mel scale, and the others' in hertz.
        places = _to_mels(hertz, scale)
    else:
        places, corners = hertz, _to_hertz(corners, scale)
    low, centre, high = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    filters = np.minimum((places - low) / (centre - low), (high - places) / (high - centre)).clip(min=0)
    scaled: NDArray[Any] = filters * 2 / (high - low) if scale == "slaney" else filters
    return scaled


def _to_mels(hertz: NDArray[Any], scale: str) -> Any:
    """Up to a factor, which changes no filter. Slaney's is linear below 1 kHz, and logarithmic above."""
    if scale != "slaney":
        return np.log1p(hertz / 700)
    return np.minimum(hertz / 1000, 1) + np.log(np.maximum(hertz / 1000, 1)) / _SLANEY_GROWTH


def _to_hertz(mels: NDArray[Any], scale: str) -> Any:
    if scale != "slaney":
        return 700 * np.expm1(mels)
    return 1000 * np.where(mels < 1, mels, np.exp((mels - 1) * _SLANEY_GROWTH))
