"""Write a window of a clip into a batch: decode, mix, resample, and fit to length.

This runs once a clip on several threads. NumPy drops the GIL to copy more than 500 items, and taking it back
costs more than the copy, so single copies go through memoryviews, which keep it.
"""

from functools import reduce

import numpy as np

from .._base.frames import output_frames
from .decoders import WRITERS, window
from .layout import Layout, Read
from .resampling import resample, source_span
from .samples import Floats, Samples, as_floats, write_floats


def crop_start(crop: str, spare: int, draw: int, step: int = 1) -> int:
    """Where a crop begins: a multiple of `step` in 0..spare. `draw` is a random uint64."""
    if crop == "start" or spare <= 0:
        return 0
    steps = spare // step
    return step * (steps // 2 if crop == "center" else int(draw) % (steps + 1))


def render(
    layout: Layout, read: Read, out: Floats, start: int, source_rate: int, out_rate: int, repeat: bool
) -> int:
    """Fill `out` [channels, frames] from output frame `start`, and return the frames before any padding.

    After its end a clip starts over from its beginning if `repeat`, and is followed by zeros if not.
    """
    total = layout.frames if source_rate == out_rate else output_frames(layout.frames, source_rate, out_rate)
    length: int = out.shape[1]
    if start + length <= total:
        _fill(layout, read, out, start, source_rate, out_rate)
        return length
    if repeat:
        start %= total
    filled = max(0, min(length, total - start))
    _fill(layout, read, out[:, :filled], start, source_rate, out_rate)
    if not repeat:
        out[:, filled:] = 0
        return filled
    if start:
        _fill(layout, read, out[:, filled:total], 0, source_rate, out_rate)
    for row in out:
        tile(row[:total], row[total:])
    return length


def tile(clip: Floats, out: Floats) -> None:
    """Fill a contiguous row with copies of a clip."""
    whole = len(out) - len(out) % len(clip)
    out.data[whole:] = clip.data[: len(out) - whole]
    out[:whole].reshape(-1, len(clip))[:] = clip


def _fill(layout: Layout, read: Read, out: Floats, start: int, rate: int, out_rate: int) -> None:
    channels, length = out.shape
    if not length:
        return
    if rate == out_rate and channels == 1 == layout.channels and (write := WRITERS.get(layout.codec)):
        return write(layout, read, start, out[0])
    stop = start + length
    first, end = (
        (start, stop) if rate == out_rate else source_span(start, stop, layout.frames, rate, out_rate)
    )
    samples = window(layout, read, first, end)
    if layout.channels > channels:
        samples = _mix_down(samples, channels)
    if rate != out_rate:
        samples = resample(as_floats(samples), first, start, stop, rate, out_rate)
    for channel in range(channels):
        column = samples[:, channel % layout.channels]
        if column.dtype.char == "f" and (source := column.data).format == "f" and source.contiguous:
            out[channel].data[:] = source
        else:
            write_floats(column, out[channel])


def _mix_down(samples: Samples, channels: int) -> Floats:
    """Each kept channel takes an equal share of the others, scaled so that the mean of all is unchanged."""
    rows = (samples if samples.dtype == np.float32 else as_floats(samples)).T
    shared = reduce(np.add, rows[channels:])
    mixed: Floats = np.add(rows[:channels], shared / channels if channels > 1 else shared, order="C")
    mixed *= channels / len(rows)
    return mixed.T
