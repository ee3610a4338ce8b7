"""Carry out one row of a table of reads, from frames that are already decoded: mix, resample, repeat, pad."""

from functools import reduce

import numpy as np

from .. import _kernel
from .layout import PCM
from .resampling import resample
from .samples import Floats, Samples, as_floats

_FLOAT_32 = 16 | 4  # As a PCM layout's detail.


def render(read: np.void, samples: Samples, output: Floats, out_rate: int) -> None:
    """`samples` are the read's source frames, from `source_start` to `source_stop`."""
    floats = as_floats(samples)
    if not (_kernel.available() and _by_kernel(read, floats, output, out_rate)):
        render_plainly(read, floats, output, out_rate)


def _by_kernel(read: np.void, samples: Floats, output: Floats, out_rate: int) -> bool:
    rate, frames, frame_size = int(read["rate"]), int(read["frames"]), 4 * samples.shape[1]
    reads = _kernel.read_from_memory(
        read,
        offset=-int(read["source_start"]) * frame_size,
        size=frames * frame_size,
        codec=PCM,
        detail=_FLOAT_32,
        stored_frames=frames,
        origin=0,
        channels=samples.shape[1],
        filter=_kernel.NO_FILTER if rate == out_rate else 0,
        output=0,
    )
    filters = [] if rate == out_rate else [_kernel.resampling_filter(rate, out_rate) or b""]
    left = bytearray(1)
    _kernel.run("fill", reads, left, [output], [b""], [samples], filters)
    return not left[0]


def render_plainly(read: np.void, samples: Floats, output: Floats, out_rate: int) -> None:
    """What the kernel does, in NumPy and soxr."""
    rate, first, start, count = (int(read[name]) for name in ("rate", "source_start", "start", "count"))
    channels, period, length, width = (
        int(read[name]) for name in ("out_channels", "period", "length", "width")
    )
    if samples.shape[1] > channels:
        samples = _mix_down(samples, channels)
    if rate != out_rate and count:
        samples = resample(np.ascontiguousarray(samples), first, start, start + count, rate, out_rate)
    for channel in range(channels):
        row = output.reshape(-1)[read["out_offset"] + channel * read["out_stride"] :][:width]
        row[:count] = samples[:count, channel % samples.shape[1]]
        row[count:period] = 0
        row[period:length] = np.resize(row[:period], length - period)
        row[length:] = read["pad"]


def _mix_down(samples: Floats, channels: int) -> Floats:
    """Each kept channel takes an equal share of the others, scaled so that the mean of all is unchanged."""
    shared = reduce(np.add, samples.T[channels:]) / channels
    mixed: Floats = (samples[:, :channels] + shared[:, None]) * (channels / samples.shape[1])
    return mixed
