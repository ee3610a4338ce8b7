"""Resample a window so that it matches the same stretch of the whole clip resampled by soxr."""

from functools import lru_cache
from math import gcd

import numpy as np
import soxr

from .samples import Floats

# soxr's HQ filter falls below 1e-7 within this many samples of the lower of the two rates.
_FILTER_REACH = 128
_MAX_EXACT_PHASES = 2048
_SHORT_PERIOD = 441
_NEVER = 2**62
_SILENCE_FRAMES = 1 << 16


@lru_cache(maxsize=256)
def _geometry(rate: int, out_rate: int) -> tuple[int, int, int]:
    """The margin in source frames, and the period of the two clocks in source and in output frames."""
    margin = _FILTER_REACH * rate // min(rate, out_rate)
    common = gcd(rate, out_rate)
    # soxr first halves the rate as often as it can. If the ratio that is left has too many phases, it steps
    # by a rounded fraction, and its clock drifts: only a run from the clip's start lands on the same times.
    halving = 2 if rate < 2 * out_rate else rate // (2 * out_rate)
    if out_rate // common * halving > _MAX_EXACT_PHASES:
        return margin, _NEVER, _NEVER
    return margin, rate // common, out_rate // common


def source_span(start: int, stop: int, frames: int, rate: int, out_rate: int) -> tuple[int, int]:
    """The source frames that output frames start to stop depend on."""
    margin, period, _ = _geometry(rate, out_rate)
    first = max(0, start * rate // out_rate - margin)
    if period <= _SHORT_PERIOD:  # A few more frames cost less than a copy that puts silence before them.
        first -= first % period
    return first, min(frames, stop * rate // out_rate + margin)


def resample(samples: Floats, first: int, start: int, stop: int, rate: int, out_rate: int) -> Floats:
    """Output frames start to stop, given their `source_span`, which begins at source frame `first`."""
    _, period, out_period = _geometry(rate, out_rate)
    periods = first // period
    start, stop = start - periods * out_period, stop - periods * out_period
    # The resampler must begin where both clocks tick together. Before the span, silence serves.
    silence = first - periods * period
    channels = samples.shape[1]
    if silence > _SILENCE_FRAMES:
        stream = soxr.ResampleStream(rate, out_rate, channels)
        zeros = np.zeros((_SILENCE_FRAMES, channels), np.float32)
        for done in range(0, silence, _SILENCE_FRAMES):
            dropped = len(stream.resample_chunk(zeros[: silence - done]))
            start, stop = start - dropped, stop - dropped
        result = stream.resample_chunk(samples, last=True)
    else:
        if silence:
            samples = np.concatenate((np.zeros((silence, channels), np.float32), samples))
        result = soxr.resample(samples, rate, out_rate)
    if len(result) < stop:  # soxr rounds the length in floating point, and may round it to nothing.
        result = np.concatenate((result, np.zeros((stop - len(result), channels), np.float32)))
    window: Floats = result[start:stop]
    return window
