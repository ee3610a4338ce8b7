"""Whisper's input features."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.errors import SettingsError
from .._dataset.transcripts import is_transcript
from ._clips import Array, Clips, zeros
from ._column import clip_table
from ._mel import Analysis, MelFeatures, centred_windows, hann, triangles
from ._work import Work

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

    def _frames(self, work: Work, clips: Clips, mono: Array, analysis: Analysis) -> Array:
        length = min(mono.shape[1] + _N_FFT, _SAMPLES)
        frames = centred_windows(clips, mono[:, :length], [length] * len(mono), analysis)
        return frames[:, : self._count(mono.shape[1], analysis)]

    def _run(self, work: Work) -> None:
        column, analysis = self._read(work, to_write=False), self._analysis(work)
        _refuse_to_cut_text(work, max(column.lengths))
        column.lengths = lengths = [min(length, _SAMPLES) for length in column.lengths]
        rows, shape = range(len(lengths)), (len(lengths), self._bins, _FRAMES)
        features: Array
        if column.suits_kernel and analysis.plan:
            array, features = work.allocate(*shape)
            table = clip_table((*shape[1:], 1), rows, [self._count(length, analysis) for length in lengths])
            column.run("log_mel", rows, array, table, analysis.plan, [])
        else:
            features = zeros(column.values, *shape) + math.log(self._floor)
            for clips in column.clips([row for row in rows if lengths[row]]):
                heard = self._log_mel(work, clips, analysis)
                features[clips.send(clips.rows), :, : heard.shape[-1]] = heard
            features = _scaled(features)
        counts = [-(-length // _HOP) for length in lengths]
        self._deliver(work, features, counts)
        if not work.is_batch:
            work.sample[f"{self._output}_lengths"] = counts[0]
        work.time_last.add(self._output)


def _refuse_to_cut_text(work: Work, longest: int) -> None:
    """A loader finds this out before it starts. Outside one, only the clip itself tells."""
    if longest > _SAMPLES and (text := next(filter(is_transcript, work.sample), None)):
        raise SettingsError(
            f"WhisperFeatures keeps the first {WHISPER_SECONDS} s of a clip, and {work.subject} has "
            f"{longest / _RATE:.1f} s, so its {text!r} would no longer match. Drop such clips, or the text."
        )


def _scaled(logs: Array) -> Array:
    xp: Any = np if isinstance(logs, np.ndarray) else torch
    logs = logs / math.log(10)
    return (xp.maximum(logs, xp.amax(logs, (1, 2))[:, None, None] - _RANGE) + 4) / 4
