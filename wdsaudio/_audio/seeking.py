"""Crops through a seek table.

A lossy decoder remembers what it has decoded, so one that begins in mid-stream gives other samples at first.
It is therefore begun a little before the crop (the pre-roll). Vorbis then gives the whole decode's bits.
Opus only comes ever closer to them, and AAC may fill bands with noise from a generator that runs through the
whole file. So an exact crop of those two is decoded from the file's start.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import mp4, opus, vorbis
from .layout import MP4_AAC, MP4_ALAC, OGG_OPUS, OGG_VORBIS, AudioLayout, Read
from .packets import MAX_SAMPLES
from .samples import Samples, Stream, as_floats
from .seek_table import HELD_BACK, SeekTable


class _Route(NamedTuple):
    """How one codec is decoded from an entry of its table."""

    # Gives frames start to stop, from a decoder that begins at frame `origin` or before. None if it fails.
    decode: Callable[[AudioLayout, SeekTable, Read, int, int, int], Samples | None]
    pre_roll: int  # In frames.
    is_exact: bool  # Whether that pre-roll always gives the whole decode's bits.


ROUTES = {
    OGG_OPUS: _Route(opus.decode_by_ffmpeg, opus.MAX_PRE_ROLL, is_exact=False),
    OGG_VORBIS: _Route(vorbis.decode, 4096, is_exact=True),
    MP4_AAC: _Route(mp4.decode_aac, 1024, is_exact=False),
    MP4_ALAC: _Route(mp4.decode_alac, 0, is_exact=True),
}


def decode_span(layout: AudioLayout, read: Read, start: int, stop: int, exact: bool) -> Samples | None:
    """None if the crop must be streamed from the file's start."""
    if opus.is_for_kernel(layout):
        return opus.decode_by_kernel(layout, read, start, stop, exact)
    route, table = ROUTES[layout.route], SeekTable.of(layout)
    # FFmpeg's last few frames of Opus depend on whether it is told of the padding, as a stream's decoder is.
    is_whole_opus = layout.route == OGG_OPUS and stop - start == layout.frames
    if (exact and not route.is_exact) or is_whole_opus or (stop - start) * layout.channels > MAX_SAMPLES:
        return None
    return route.decode(layout, table, read, start - route.pre_roll, start, stop)


def extent_of_span(layout: AudioLayout, start: int, stop: int) -> tuple[int, int]:
    """The bytes that a seek reads."""
    table = SeekTable.of(layout)
    first, end = table.entries(start - ROUTES[layout.route].pre_roll, stop)
    return 0 if layout.route == OGG_VORBIS else table.offsets[first], table.offsets[
        end
    ]  # It needs its headers.


def draft(source: Stream, read: Read, size: int) -> tuple[int, SeekTable] | None:
    """A file's route and its table, if it can have them."""
    if source.extension == "m4a":
        return mp4.draft(read, size, source.rate)
    if source.extension == "opus" and (table := opus.draft(read, size)):
        return OGG_OPUS, table
    if source.extension == "ogg" and (table := vorbis.draft(read, size, source)):
        return OGG_VORBIS, table
    return None


def with_table(layout: AudioLayout, read: Read, route: int, table: SeekTable, head: Samples) -> AudioLayout:
    """The layout with the table, if that agrees with the whole decode in its length and its first frames."""
    # The last packet, or in Ogg some of the last page, may be padding.
    padding = table.frame(-1) - layout.frames
    if not (table.fits() and 0 <= padding <= layout.rate):
        return layout
    if (stop := min(len(head), layout.frames - HELD_BACK)) > 0:
        trial = ROUTES[route].decode(layout, table, read, -table.lead_in, 0, stop)
        if trial is None or not np.array_equal(as_floats(trial), as_floats(head[:stop])):
            return layout
    return table.stored_in(layout, route)
