"""Seek in M4A and MP4 files of AAC-LC or ALAC. FFmpeg reads the file's own tables once, at packing."""

import math
from array import array

import numpy as np

from . import ffmpeg, packets
from .layout import MP4_AAC, MP4_ALAC, AudioLayout, Read
from .samples import Samples
from .seek_table import ENTRY_SECONDS, SeekTable

_ALAC_BOX = b"\0\0\0\x24alac\0\0\0\0"  # What precedes the setup: its size, name and version.
# Audio that is finely interleaved with video would need an entry for every packet.
_MAX_GAPS_A_SECOND = 2


def draft(read: Read, size: int, rate: int) -> tuple[int, SeekTable] | None:
    with ffmpeg.opened(read, size) as container:
        track = container.streams.audio[0]
        context = track.codec_context
        setup = context.extradata or b""
        # HE-AAC is left out: after a seek it lacks its upper bands until the stream repeats their header.
        if (context.name, context.profile) == ("aac", "LC"):
            route, packet_frames = MP4_AAC, context.frame_size
        elif context.name == "alac":
            setup = setup[len(_ALAC_BOX) :]
            route, packet_frames = MP4_ALAC, int.from_bytes(setup[:4])
        else:
            return None
        starts, stops, lead_in = array("q"), array("q"), 0
        for packet in container.demux(track):
            if not packet.size:
                continue
            if packet.pos is None or packet.pts is None:
                return None
            if packet.is_discard and 0 < packet.pts < (track.duration or 0):
                return None  # An edit list cuts something out of the middle.
            # No AAC frame ends in a zero byte. This is padding, which would be taken for the next frame.
            if route == MP4_AAC and not read(packet.pos + packet.size - 1, packet.pos + packet.size)[0]:
                return None
            if not starts:
                lead_in = max(0, round(-packet.pts * packet.time_base * rate))
            elif packet.pos < stops[-1]:
                return None
            starts.append(packet.pos)
            stops.append(packet.pos + packet.size)
    if not packet_frames:
        return None
    after_gaps = set((np.flatnonzero(np.array(starts[1:]) != stops[:-1]) + 1).tolist())
    if len(after_gaps) > 1 + _MAX_GAPS_A_SECOND * len(starts) * packet_frames / rate:
        return None
    # ALAC's packets do not tell where they end, so each needs an entry.
    step = math.ceil(ENTRY_SECONDS * rate / packet_frames) if route == MP4_AAC else 1
    entries = [(starts[number], number) for number in after_gaps.union(range(0, len(starts), step))]
    entries += [(stops[number - 1], number) for number in (*after_gaps, len(starts))]
    offsets, numbers = zip(*sorted(entries), strict=True)
    return route, SeekTable(offsets, [number * packet_frames for number in numbers], lead_in, setup)


def _audio_between(table: SeekTable, read: Read, first: int, end: int) -> list[memoryview]:
    offsets, base = table.offsets, table.offsets[first]
    data = memoryview(read(base, offsets[end]))
    return [
        data[offsets[entry] - base : offsets[entry + 1] - base]
        for entry in range(first, end)
        if table.positions[entry] < table.positions[entry + 1]
    ]


def decode_aac(
    layout: AudioLayout, table: SeekTable, read: Read, origin: int, start: int, stop: int
) -> Samples | None:
    first, end = table.entries(origin, stop)
    run = b"".join(_audio_between(table, read, first, end))
    track = packets.Track("aac", table.setup, layout.rate, layout.channels)
    return _last(packets.decode(track, [run], stop - table.frame(first)), stop - start)


def decode_alac(
    layout: AudioLayout, table: SeekTable, read: Read, origin: int, start: int, stop: int
) -> Samples | None:
    first, end = table.entries(origin, stop)
    track = packets.Track("alac", _ALAC_BOX + table.setup, layout.rate, layout.channels)
    return _last(
        packets.decode(track, _audio_between(table, read, first, end), stop - table.frame(first)),
        stop - start,
    )


def _last(samples: Samples | None, frames: int) -> Samples | None:
    return None if samples is None else samples[len(samples) - frames :]
