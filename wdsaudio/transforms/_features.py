"""Log-mel features as torchaudio and as Kaldi compute them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import checked_choice, checked_int
from .._batch.batch import Batch
from . import _arguments as check
from ._mel import Analysis, MelFeatures, centred_windows, hann, triangles, windows
from ._signal import Array, SignalRows

_MOST_SAMPLES = 1 << 20
_PRE_EMPHASIS = 0.97
_KALDI_WINDOWS: dict[str, Callable[[int], NDArray[Any]]] = {
    "povey": lambda size: np.hanning(size) ** 0.85,
    "hamming": np.hamming,
    "hanning": np.hanning,
    "rectangular": np.ones,
}


class LogMel(MelFeatures):
    """The natural log of torchaudio's `MelSpectrogram`: centred Hann windows, mirrored at the clip's ends.

    It reads "audio", or under a mapping any audio field, and averages the channels. A clip's features are
    [frames, bins]. A batch has [clips, frames, bins], padded with zeros, and "features_lengths". For an even
    `n_fft`, `n` samples give `1 + n // hop` frames.

    Args:
        bins: The number of mel filters.
        window_ms: The length of a frame.
        hop_ms: The time from one frame to the next.
        win_length: The length of a frame in samples, in the place of `window_ms`.
        hop_length: The samples from one frame to the next, in the place of `hop_ms`.
        n_fft: The size of the FFT. None is the window, rounded up to a power of two.
        low_hz: Where the lowest filter begins.
        high_hz: Where the highest filter ends. None is half the sample rate.
        mel_scale: "htk", or "slaney" with its normalisation.
        power: 2 filters the spectrum's powers, and 1 its magnitudes, as vocoders take them.
        floor: The least energy, which keeps the log finite.
        output: The column to write.
    """

    def __init__(
        self,
        bins: int = 80,
        *,
        window_ms: float = 25.0,
        hop_ms: float = 10.0,
        win_length: int | None = None,
        hop_length: int | None = None,
        n_fft: int | None = None,
        low_hz: float = 0.0,
        high_hz: float | None = None,
        mel_scale: str = "htk",
        power: int = 2,
        floor: float = 1e-10,
        output: str = "features",
    ) -> None:
        super().__init__(bins, window_ms, hop_ms, low_hz, high_hz, output)
        self._win_length = (
            None if win_length is None else checked_int("win_length", win_length, 2, _MOST_SAMPLES)
        )
        self._hop_length = (
            None if hop_length is None else checked_int("hop_length", hop_length, 1, _MOST_SAMPLES)
        )
        self._style = "centred" if checked_choice("power", power, (1, 2)) == 2 else "magnitudes"
        self._n_fft = None if n_fft is None else checked_int("n_fft", n_fft, 2, _MOST_SAMPLES)
        self._mel_scale = checked_choice("mel_scale", mel_scale, ("htk", "slaney"))
        self._floor = check.number("floor", floor, 1e-30)

    def _window(self, size: int) -> NDArray[Any]:
        return hann(size)

    def _filters(self, rate: int, n_fft: int, high_hz: float) -> NDArray[Any]:
        return triangles(self._bins, rate, n_fft, self._low_hz, high_hz, self._mel_scale)

    def _count(self, length: int, analysis: Analysis) -> int:
        return 1 + (length - analysis.n_fft % 2) // analysis.hop

    def _frames(self, batch: Batch, clips: SignalRows, mono: Array, analysis: Analysis) -> Array:
        return centred_windows(clips, mono, clips.lengths, analysis)


class Fbank(MelFeatures):
    """Kaldi's log filter bank, as `torchaudio.compliance.kaldi.fbank` computes it.

    It reads "audio", or under a mapping any audio field, and averages the channels. A clip's features are
    [frames, bins]. A batch has [clips, frames, bins], padded with zeros, and "features_lengths". `n` samples
    give `1 + (n - window) // hop` frames, or none if they are fewer than a window.

    Args:
        bins: The number of mel filters.
        window_ms: The length of a frame.
        hop_ms: The time from one frame to the next.
        window: The shape of the window: "povey", "hamming", "hanning" or "rectangular".
        low_hz: Where the lowest filter begins.
        high_hz: Where the highest filter ends. None is half the sample rate.
        dither: The standard deviation of the noise that is added to each frame. Kaldi's own default of 1 is
            meant for 16-bit values, so put `Rescale(32768)` first.
        output: The column to write.
    """

    _style = "kaldi"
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
        self._shape = checked_choice("window", window, _KALDI_WINDOWS)
        self._dither = check.number("dither", dither, 0)

    def _window(self, size: int) -> NDArray[Any]:
        return _KALDI_WINDOWS[self._shape](size)

    def _filters(self, rate: int, n_fft: int, high_hz: float) -> NDArray[Any]:
        return triangles(self._bins, rate, n_fft, self._low_hz, high_hz, "kaldi")

    def _count(self, length: int, analysis: Analysis) -> int:
        return max(0, 1 + (length - len(analysis.window)) // analysis.hop)

    def _frames(self, batch: Batch, clips: SignalRows, mono: Array, analysis: Analysis) -> Array:
        frames = windows(mono, len(analysis.window), analysis.hop)
        if self._dither:
            noises = np.zeros(frames.shape, np.float32)
            generators = batch.generators()
            for noise, length, row in zip(noises, clips.lengths, clips.rows, strict=True):
                generators[row].standard_normal(dtype=np.float32, out=noise[: self._count(length, analysis)])
            frames = frames + clips.send(noises) * self._dither
        frames = frames - frames.mean(-1)[..., None]
        return frames - _PRE_EMPHASIS * clips.xp.concatenate([frames[..., :1], frames[..., :-1]], -1)
