"""Decode a span of a clip, its frames from `start` to `stop`, by the quickest route that its layout has."""

from collections.abc import Callable

import numpy as np

from .._base.errors import DataError
from . import ffmpeg, flac, mp3, ogg, seeking, uncompressed, vorbis, wav
from .layout import (
    AFTER_LEAD_IN,
    CHAINED_OGG,
    FFMPEG,
    FLAC,
    JOINED_MP3,
    MP3,
    PADDED_PCM,
    PCM,
    VORBIS,
    AudioLayout,
    Read,
    damaged,
)
from .samples import Floats, Samples, Stream, channels_first
from .streams import chained_stream

_EXTENSIONS = {PCM: "wav", PADDED_PCM: "wav", FFMPEG: "wav", FLAC: "flac", MP3: "mp3", JOINED_MP3: "mp3"}
_BLOCK_SAMPLES = 1 << 19


def _span_of_stream(layout: AudioLayout, read: Read, start: int, stop: int) -> Samples:
    """Decode from the start, keep only the span, and stop at its end."""
    if layout.route == AFTER_LEAD_IN:
        start, stop = start + (layout.detail >> 8), stop + (layout.detail >> 8)
    parts = []
    position = 0
    if layout.route == CHAINED_OGG:
        source = chained_stream(read, ogg.checked_links(read, layout.size))
    else:
        source = (vorbis if layout.codec == VORBIS else ffmpeg).stream(read, layout.size)
    with source:
        for block in source.blocks:
            if position + len(block) > start:
                parts.append(block[max(0, start - position) : stop - position])
            position += len(block)
            if position >= stop:
                break
    if position < stop or (source.rate, source.channels) != (layout.rate, layout.channels):
        raise damaged("it no longer decodes to the length and format in the index")
    return np.concatenate(parts)


def _span_of_flac(layout: AudioLayout, read: Read, start: int, stop: int) -> Samples:
    samples = flac.decode_span(layout, read, start, stop)
    return _span_of_stream(layout, read, start, stop) if samples is None else samples


_DECODERS: dict[int, Callable[[AudioLayout, Read, int, int], Samples]] = {
    PCM: wav.decode_span,
    FLAC: _span_of_flac,
    MP3: mp3.decode_span,
    VORBIS: _span_of_stream,
    FFMPEG: _span_of_stream,
    PADDED_PCM: wav.decode_padded_span,
    JOINED_MP3: mp3.decode_span,
}
_EXTENTS = {
    PCM: wav.extent_of_span,
    PADDED_PCM: wav.extent_of_span,
    FLAC: flac.extent_of_span,
    MP3: mp3.extent_of_span,
    JOINED_MP3: mp3.extent_of_span,
}


def decode_span(layout: AudioLayout, read: Read, start: int, stop: int, exact: bool = False) -> Samples:
    """Frames start to stop, where 0 <= start <= stop <= layout.frames.

    They are that slice of the whole decode, bit for bit. Only Opus and AAC may differ from it slightly,
    though in the same way at every call. With `exact` they do not, and are decoded from the file's start.
    """
    if start == stop:
        return np.empty((0, layout.channels), np.float32)
    route = layout.route
    if route in uncompressed.EXPANSIONS:
        return uncompressed.decode_span(layout, read, start, stop)
    if (
        route in seeking.ROUTES
        and (samples := seeking.decode_span(layout, read, start, stop, exact)) is not None
    ):
        return samples
    decoder = _DECODERS.get(layout.codec)
    if decoder is None:
        raise DataError(f"the index names an unknown codec (number {layout.codec}); upgrade wdsaudio")
    return decoder(layout, read, start, stop)


def decode(layout: AudioLayout, read: Read, start: int = 0, stop: int | None = None) -> Floats:
    """The slice [:, start:stop] of the whole clip, as float32 [channels, frames] at its own rate."""
    start, stop, _ = slice(start, stop).indices(layout.frames)
    return channels_first(decode_span(layout, read, start, max(start, stop)))


def extent_of_span(layout: AudioLayout, start: int, stop: int) -> tuple[int, int]:
    """Which bytes of the file a span needs, for fetching them before they are decoded.

    That is the whole file, for a codec whose decoder finds out only as it goes.
    """
    if layout.route in seeking.ROUTES:
        return seeking.extent_of_span(layout, start, stop)
    extent = _EXTENTS.get(layout.codec)
    return extent(layout, start, stop) if extent else (0, layout.size)


def stream_of_spans(layout: AudioLayout, read: Read) -> Stream:
    """A stream of a file whose layout is known without decoding it."""
    codec, _, frames, rate, channels, _, _ = layout
    step = _BLOCK_SAMPLES // channels
    blocks = (decode_span(layout, read, start, min(start + step, frames)) for start in range(0, frames, step))
    return Stream(_EXTENSIONS[codec], rate, channels, codec in (MP3, JOINED_MP3, FFMPEG), frames, blocks)
