"""Crops through a seek table.

A lossy decoder remembers what it has decoded, so one that begins in mid-stream gives other samples at first.
It is therefore begun a little before the crop (the pre-roll). That is enough for Vorbis. Opus forgets
gradually, and reaches the same bits after half a second to several seconds. AAC may fill bands with noise
from a generator that runs through the whole file, and then it never does. No rule tells these cases apart,
so an exact crop is compared with the table's checksums, and is decoded from further back if it differs.
"""

from collections.abc import Callable
from typing import NamedTuple

from . import mp4, opus, vorbis
from .layout import MP4_AAC, MP4_ALAC, OGG_OPUS, OGG_VORBIS, Layout, Read
from .packets import MAX_SAMPLES
from .samples import Samples, Stream
from .seek_table import SeekTable

# A pre-roll is held in memory with its crop. A longer one is left to a decoder that streams.
_MAX_PRE_ROLL_SAMPLES = 1 << 23
# Where seeks may fail, one is tried only if decoding from the start costs this many times as much.
_WORTH_A_TRY = 3
_TRIAL_SECONDS = 2


class _Route(NamedTuple):
    # Gives frames start to stop, from a decoder that begins at frame `origin` or before. None if it fails.
    decode: Callable[[Layout, SeekTable, Read, int, int, int], Samples | None]
    exact_pre_rolls: tuple[int, ...]  # In frames, in the order in which they are tried.
    quick_pre_roll: int | None  # For a crop that need not be exact. None where an exact one is as quick.
    remembers: bool = True  # Whether a packet's samples depend on earlier packets at all.


ROUTES = {
    OGG_OPUS: _Route(opus.decode, tuple(33_600 * 4**tries for tries in range(4)), 11_520),
    OGG_VORBIS: _Route(vorbis.decode, (4096,), None),
    MP4_AAC: _Route(mp4.decode_aac, (1024,), 1024),
    MP4_ALAC: _Route(mp4.decode_alac, (0,), 0, remembers=False),
}


def decode_span(layout: Layout, read: Read, start: int, stop: int, exact: bool) -> Samples | None:
    """None if the crop must be streamed from the file's start."""
    if (stop - start) * layout.channels > MAX_SAMPLES:
        return None
    route, table = ROUTES[layout.route], SeekTable.of(layout)
    if route.quick_pre_roll is not None and not (exact and route.remembers):
        return route.decode(layout, table, read, start - route.quick_pre_roll, start, stop)
    if (samples := _checked_seek(layout, table, read, start, stop)) is not None:
        return samples
    if start * layout.channels > _MAX_PRE_ROLL_SAMPLES:
        return None
    return route.decode(layout, table, read, -table.lead_in, start, stop)


def _checked_seek(layout: Layout, table: SeekTable, read: Read, start: int, stop: int) -> Samples | None:
    """The crop, if a pre-roll that is worth a try gives the whole decode's bits."""
    route = ROUTES[layout.route]
    entries, borders = table.checked_span(start, stop, layout.frames)
    low, high = borders[0], borders[-1]
    for tries, pre_roll in enumerate(route.exact_pre_rolls):
        cost = (high - low + pre_roll) * (1 if table.settles and not tries else _WORTH_A_TRY)
        if cost >= stop or pre_roll * layout.channels > _MAX_PRE_ROLL_SAMPLES:
            break
        samples = route.decode(layout, table, read, low - pre_roll, low, high)
        if samples is not None and table.matches(samples, entries, borders):
            return samples[start - low : stop - low]
    return None


def draft(source: Stream, read: Read, size: int) -> tuple[int, SeekTable] | None:
    """A file's route and its table without checksums, if it can have them."""
    if source.extension == "m4a":
        return mp4.draft(read, size, source.rate)
    if source.extension == "opus" and (table := opus.draft(read, size)):
        return OGG_OPUS, table
    if source.extension == "ogg" and (table := vorbis.draft(read, size, source)):
        return OGG_VORBIS, table
    return None


def with_table(layout: Layout, read: Read, route: int, table: SeekTable) -> Layout:
    """The layout with the table, if the table agrees with the whole decode in its length and in a trial."""
    # The last packet, or in Ogg some of the last page, may be padding.
    padding = table.frame(-1) - layout.frames
    if not (table.fits() and 0 <= padding <= layout.rate):
        return layout

    def agrees(start: int, pre_roll: int) -> bool:
        entries, borders = table.checked_span(start, start + _TRIAL_SECONDS * layout.rate, layout.frames)
        samples = ROUTES[route].decode(layout, table, read, borders[0] - pre_roll, borders[0], borders[-1])
        return samples is not None and table.matches(samples, entries, borders)

    settles = agrees(layout.frames // 2, ROUTES[route].exact_pre_rolls[0])
    if settles or agrees(0, table.lead_in):
        return table._replace(settles=settles).stored_in(layout, route)
    return layout
