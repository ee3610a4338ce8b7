"""Resample some frames with soxr, so that they match the same stretch of the whole clip resampled."""

from math import gcd

import numpy as np
import soxr

from .._base.frames import clocks_agree
from .samples import Floats

_SILENCE_FRAMES = 1 << 16


def resample(samples: Floats, first: int, start: int, stop: int, rate: int, out_rate: int) -> Floats:
    """Output frames start to stop, from source frames that begin at `first` and cover the filter's reach."""
    period, out_period = rate // gcd(rate, out_rate), out_rate // gcd(rate, out_rate)
    periods = first // period if clocks_agree(rate, out_rate) else 0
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
    span: Floats = result[start:stop]
    return span
