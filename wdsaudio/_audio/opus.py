"""Ogg Opus (RFC 7845): by libopus in the kernel, at any of its rates, or else by FFmpeg at 48 kHz.

A seek table's positions are summed from the packets, since some files' clocks jitter.
"""

from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from .. import _kernel
from . import ogg, packets
from .layout import FFMPEG, OGG_OPUS, AudioLayout, Read, damaged
from .samples import Samples
from .seek_table import HELD_BACK, SeekTable

MAX_PRE_ROLL = 38_400  # As in opus.c, which takes less where the packets allow it. FFmpeg always gets this.
_RATE = 48000
_STEPS = (2, 3, 4, 6)  # libopus also decodes at 48 kHz divided by these.
_FROM_START = 1 << 8
_SETUP_BYTES = 0xFFFF << 16
_HEADER_PACKETS = 2
# The length of a packet's parts, by the top five bits of its first byte (RFC 6716, section 3.1).
_PART_FRAMES = np.array([480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4)
# Their count, by the lowest two bits. 0 says that the second byte has it.
_PARTS = np.array([1, 2, 2, 0])


def _packets(pages: bytes | memoryview) -> tuple[bytes, NDArray[np.int64], NDArray[np.int64]]:
    """The packets end to end, and their borders in bytes and in frames."""
    body, borders = ogg.packets_in(pages)
    data, starts = np.frombuffer(body + bytes(2), np.uint8), borders[:-1]
    parts = _PARTS[data[starts] & 3]
    frames = _PART_FRAMES[data[starts] >> 3] * np.where(parts, parts, data[starts + 1] & 63)
    positions = np.zeros(len(borders), np.int64)
    frames.cumsum(out=positions[1:])
    return body, borders, positions


def draft(read: Read, size: int) -> SeekTable | None:
    offsets, _ = ogg.entries(read, size, _HEADER_PACKETS, _RATE)
    lengths = []
    for low, high in pairwise(offsets):
        _, borders, positions = _packets(read(low, high))
        if not np.diff(borders).all():
            return None  # A packet of no bytes does not say how long it lasts.
        lengths.append(int(positions[-1]))
    if not lengths:
        return None
    first = next(ogg.pages(read, size))
    head = bytes(read(first.body, first.end))
    # The decoder is told of no lead-in, for it would drop that much wherever it began.
    lead_in, setup = int.from_bytes(head[10:12], "little"), head[:10] + bytes(2) + head[12:]
    return SeekTable(offsets, [0, *accumulate(lengths)], lead_in, setup)


def choose_decoders(reads: NDArray[np.void], out_rate: int, exact: bool) -> None:
    """Give the kernel the reads of Opus, in a table whose frames are already aimed.

    Each is decoded at the lowest rate that loses nothing of `out_rate`, and so at that very rate if libopus
    offers it. Its source frames and its `rate` then count at the decoder's rate. opus.h explains the row.
    """
    chosen = (reads["codec"] == FFMPEG) & (reads["detail"] & 255 == OGG_OPUS)
    if not chosen.any() or not _kernel.decodes_opus():
        return
    chosen &= reads["channels"] <= _kernel.MAX_OPUS_CHANNELS
    rows = reads[chosen]
    steps = np.ones(len(rows), np.int64)
    for step in _STEPS:  # A row's rate includes its speed.
        steps[(rows["rate"] % step == 0) & (rows["rate"] >= step * out_rate)] = step
    _count_in_steps(rows, steps, exact)
    # These need no resampling now, and so no frames for a filter's reach.
    direct = rows["rate"] == out_rate
    start = np.minimum(rows["start"], rows["frames"])
    rows["source_start"] = np.where(direct, start, rows["source_start"])
    rows["source_stop"] = np.where(direct, start + rows["count"], rows["source_stop"])
    reads[chosen] = rows


def _count_in_steps(rows: NDArray[np.void], steps: NDArray[np.int64] | int, exact: bool) -> None:
    """Turn rows as the index gives them into rows for opus.c."""
    from_start = exact | (rows["origin"] + rows["source_start"] == 0)
    rows["origin"] = (rows["origin"] + (rows["detail"] >> 32) + steps // 2) // steps
    rows["codec"], rows["detail"] = (
        _kernel.OPUS,
        rows["detail"] & _SETUP_BYTES | _FROM_START * from_start | steps,
    )
    rows["frames"], rows["source_stop"] = -(-rows["frames"] // steps), -(-rows["source_stop"] // steps)
    rows["source_start"] //= steps
    rows["rate"] //= steps
    rows["stored_frames"] = rows["origin"] + rows["frames"]


def is_for_kernel(layout: AudioLayout) -> bool:
    return (
        layout.route == OGG_OPUS and layout.channels <= _kernel.MAX_OPUS_CHANNELS and _kernel.decodes_opus()
    )


def decode_by_kernel(layout: AudioLayout, read: Read, start: int, stop: int, exact: bool) -> Samples:
    """A span at 48 kHz."""
    rows = _kernel.read_from_memory(
        detail=layout.detail, frames=layout.frames, source_start=start, source_stop=stop
    )
    _count_in_steps(rows, 1, exact)
    return decode_row(rows[0], layout, read)


def decode_row(row: np.void, layout: AudioLayout, read: Read) -> Samples:
    """The source frames of a row for opus.c, with the bits that the kernel gives when it fetches them."""
    table, step = SeekTable.of(layout), int(row["detail"] & 255)
    start, stop = (int(row["origin"] + row[name]) for name in ("source_start", "source_stop"))
    planes = np.empty((layout.channels, stop - start), np.float32)
    if start == stop:
        return planes.T
    first, end = table.entries(start * step - table.lead_in - MAX_PRE_ROLL, stop * step - table.lead_in)
    low = table.offsets[0 if row["detail"] & _FROM_START else first]
    reads = _kernel.read_from_memory(
        row,
        offset=-low,
        size=layout.size,
        codec=_kernel.OPUS,
        seek_at=0,
        seek_words=len(layout.seek),
        **dict.fromkeys(("channels", "out_channels"), layout.channels),
        **dict.fromkeys(("output", "out_offset"), 0),
        **dict.fromkeys(("count", "period", "length", "width", "out_stride"), stop - start),
    )
    data, left = read(low, table.offsets[end]), bytearray(b"\1")
    if _kernel.decodes_opus():  # This also binds libopus in a worker process that has not resolved the row.
        _kernel.run("fill", reads, left, [planes], [np.asarray(layout.seek, np.uint32)], [data], [])
    if left[0]:
        raise damaged("an Opus packet cannot be decoded")
    return planes.T


def decode_by_ffmpeg(
    layout: AudioLayout, table: SeekTable, read: Read, origin: int, start: int, stop: int
) -> Samples | None:
    first, end = table.entries(origin, stop)
    body, borders, positions = _packets(read(table.offsets[first], table.offsets[end]))
    positions += table.frame(first)
    skipped = max(0, int(positions.searchsorted(origin, "right")) - 1)
    begins = int(positions[skipped])
    wanted = borders[skipped : positions.searchsorted(stop + HELD_BACK) + 1].tolist()
    track = packets.Track("opus", table.setup, _RATE, layout.channels)
    samples = packets.decode(track, (body[low:high] for low, high in pairwise(wanted)), stop - begins)
    return None if samples is None else samples[start - begins :]
