"""Whisper's input features."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.errors import SettingsError
from .._batch.batch import Batch
from .._batch.column import Column, Entry
from .._dataset.transcripts import is_transcript
from ._base import Scope, subject
from ._mel import Analysis, MelFeatures, centred_windows, hann, triangles
from ._signal import Array, SignalRows, as_tensor, clip_table, zeros

_RATE, _N_FFT, _HOP, _FRAMES = 16_000, 400, 160, 3000
_SAMPLES = _FRAMES * _HOP
WHISPER_SECONDS = _SAMPLES // _RATE
_RANGE = 8  # In powers of ten, below the clip's loudest cell.


class WhisperFeatures(MelFeatures):
    """Whisper's input, as `transformers.WhisperFeatureExtractor` computes it from audio at 16 kHz.

    It reads "audio", or under a mapping any audio field, and averages the channels. A clip's features are
    [bins, 3000], with time last: 30 s, of which what the clip lacks is silence. "input_features_lengths"
    counts the frames inside the clip, like the extractor's attention mask. A longer clip loses its end. That
    is a `SettingsError` if the clip comes with a transcript, which would no longer match.

    Args:
        bins: The number of mel filters: 128 from Whisper large-v3 on, and 80 before it.
        output: The column to write.
    """

    _style = "whisper"
    _floor = 1e-10
    _n_fft = _N_FFT

    def __init__(self, bins: int = 80, *, output: str = "input_features") -> None:
        super().__init__(bins, 1000 * _N_FFT / _RATE, 1000 * _HOP / _RATE, 0, None, output)

    def _window(self, size: int) -> NDArray[Any]:
        return hann(size)

    def _filters(self, rate: int, n_fft: int, high_hz: float) -> NDArray[Any]:
        if rate != _RATE:
            raise SettingsError(
                f"Whisper takes audio at {_RATE} Hz, and this is at {rate} Hz. "
                f"Give the Loader sample_rate={_RATE}."
            )
        return triangles(self._bins, rate, n_fft, 0, high_hz, "slaney")

    def _count(self, length: int, analysis: Analysis) -> int:
        """The frames that hear any of the clip. The others need no FFT."""
        return min(_FRAMES, -(-(length + _N_FFT // 2) // _HOP))

    def _frames(self, batch: Batch, clips: SignalRows, mono: Array, analysis: Analysis) -> Array:
        length = min(mono.shape[1] + _N_FFT, _SAMPLES)
        frames = centred_windows(clips, mono[:, :length], [length] * len(mono), analysis)
        return frames[:, : self._count(mono.shape[1], analysis)]

    def _apply(self, batch: Batch, scope: Scope) -> Batch:
        signal, analysis = self._audio(batch), self._analysis(batch)
        _refuse_to_cut_text(batch, signal.lengths)
        signal.lengths = lengths = [min(length, _SAMPLES) for length in signal.lengths]
        rows, shape = range(len(lengths)), (len(lengths), self._bins, _FRAMES)
        features: Array
        if signal.suits_kernel and analysis.plan:
            array, features = batch.allocate(self._output, shape)
            table = clip_table((*shape[1:], 1), rows, [self._count(length, analysis) for length in lengths])
            signal.run("log_mel", rows, array, table, analysis.plan, [])
        else:
            features = zeros(signal.values, *shape) + math.log(self._floor)
            for clips in signal.clips([row for row in rows if lengths[row]]):
                heard = self._log_mel(batch, clips, analysis)
                features[clips.send(clips.rows), :, : heard.shape[-1]] = heard
            features = as_tensor(_scaled(features))
        counts, widths = -(-np.array(lengths) // _HOP), np.full(len(lengths), _FRAMES)
        batch.columns[self._output] = Column(Entry(time_axis=-1), features, counts, widths, is_private=True)
        return batch


def _refuse_to_cut_text(batch: Batch, lengths: list[int]) -> None:
    """A loader finds this out before it starts. Outside one, only the clip itself tells."""
    names = (*batch.columns, *(batch.collated or ()))
    if (longest := max(lengths)) > _SAMPLES and (text := next(filter(is_transcript, names), None)):
        raise SettingsError(
            f"WhisperFeatures keeps the first {WHISPER_SECONDS} s of a clip, and "
            f"{subject(batch, lengths.index(longest))} has {longest / _RATE:.1f} s, so its {text!r} would no "
            "longer match. Drop such clips, or the text."
        )


def _scaled(logs: Array) -> Array:
    xp: Any = np if isinstance(logs, np.ndarray) else torch
    logs = logs / math.log(10)
    return (xp.maximum(logs, xp.amax(logs, (1, 2))[:, None, None] - _RANGE) + 4) / 4
