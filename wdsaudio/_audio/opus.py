"""Seek in Ogg Opus (RFC 7845). Positions are summed from the packets, since some files' clocks jitter."""

from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from . import ogg, packets
from .layout import Layout, Read
from .samples import Samples
from .seek_table import HELD_BACK, SeekTable

_RATE = 48000
_HEADER_PACKETS = 2
# The length of a packet's parts, by the top five bits of its first byte (RFC 6716, section 3.1).
_PART_FRAMES = np.array([480, 960, 1920, 2880] * 3 + [480, 960] * 2 + [120, 240, 480, 960] * 4)
# Their count, by the lowest two bits. 0 says that the second byte has it.
_PARTS = np.array([1, 2, 2, 0])


def _packets(pages: bytes | memoryview) -> tuple[bytes, NDArray[np.int64], NDArray[np.int64]]:
    """The packets end to end, and their borders in bytes and in frames."""
    lacing, body = ogg.unpaged(pages)
    values = np.frombuffer(b"\0" + lacing, np.uint8)
    borders = values.cumsum(dtype=np.int64)[values < 255]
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


def decode(
    layout: Layout, table: SeekTable, read: Read, origin: int, start: int, stop: int
) -> Samples | None:
    first, end = table.entries(origin, stop)
    body, borders, positions = _packets(read(table.offsets[first], table.offsets[end]))
    positions += table.frame(first)
    skipped = max(0, int(positions.searchsorted(origin, "right")) - 1)
    begins = int(positions[skipped])
    borders = borders[: positions.searchsorted(stop + HELD_BACK) + 1]
    # In speech mode FFmpeg gives the frames that it held back after it has dropped the padding. So the clip's
    # last frames are the whole decode's only if it is told of the padding too.
    unpadded = int(positions.searchsorted(layout.frames, "right"))
    blocks = packets.blocks(body, borders[skipped:unpadded])
    for number in range(unpadded, len(borders)):
        padding = positions[number] - max(layout.frames, positions[number - 1])
        blocks += packets.padded_block(body[borders[number - 1] : borders[number]], padding / _RATE)
    track = packets.Track(b"A_OPUS", table.setup, _RATE, layout.channels)
    samples = packets.decode(track, blocks, stop - begins)
    return None if samples is None else samples[start - begins :]
