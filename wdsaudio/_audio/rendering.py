"""Carry out rows of a table of reads: decode each in Python, then mix, resample, repeat and pad them all."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from .. import _kernel
from . import opus
from .layout import PCM, AudioLayout, Read
from .resampling import resample
from .samples import Floats, Samples, as_floats
from .spans import decode_span

_FLOAT_32 = 16 | 4  # As a PCM layout's detail.


def decode_read(row: np.void, layout: AudioLayout, read: Read, exact: bool) -> Samples:
    """The source frames of a row of the table, from `source_start` to `source_stop`."""
    if row["codec"] == _kernel.OPUS:
        return opus.decode_row(row, layout, read)
    start, stop = int(row["origin"] + row["source_start"]), int(row["origin"] + row["source_stop"])
    return decode_span(layout, read, start, stop, exact)


def render_reads(
    reads: NDArray[np.void], decoded: Sequence[Samples], outputs: Sequence[Floats], out_rate: int
) -> None:
    """Write what `decode_read` gave. The kernel takes all reads in one call, so they share its lanes."""
    floats = [as_floats(samples) for samples in decoded]
    left = (
        _by_kernel(reads, floats, outputs, out_rate)
        if floats and _kernel.available()
        else b"\1" * len(floats)
    )
    for read, samples, is_left in zip(reads, floats, left, strict=True):
        if is_left:
            render_plainly(read, samples, outputs[read["output"]], out_rate)


def _by_kernel(
    reads: NDArray[np.void], floats: list[Floats], outputs: Sequence[Floats], out_rate: int
) -> bytes:
    """Gives the kernel the decoded frames as PCM. Returns a byte for each read, which is 0 if it is done."""
    table, channels = reads.copy(), np.array([samples.shape[1] for samples in floats])
    rates = sorted(set(table["rate"].tolist()) - {out_rate})
    table["descriptor"], table["hashes_at"] = _kernel.IN_MEMORY, _kernel.UNCHECKED
    table["offset"], table["size"] = -4 * channels * table["source_start"], 4 * channels * table["frames"]
    table["codec"], table["detail"], table["channels"] = PCM, _FLOAT_32, channels
    table["origin"], table["stored_frames"] = 0, table["frames"]
    table["filter"] = np.where(
        table["rate"] == out_rate, _kernel.NO_FILTER, np.searchsorted(rates, table["rate"])
    )
    filters = [_kernel.resampling_filter(rate, out_rate) or b"" for rate in rates]
    left = bytearray(len(table))
    _kernel.run("fill", table, left, list(outputs), [b""] * len(table), floats, filters)
    return bytes(left)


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
