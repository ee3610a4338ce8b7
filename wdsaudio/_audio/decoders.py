"""The table of decoders, and the two ways to use one: by window, or as a stream from the start."""

import struct
from collections.abc import Callable
from functools import partial

import numpy as np

from .._base.errors import DataError
from . import ffmpeg, flac, mp3, ogg, wav
from .layout import FFMPEG, FLAC, MP3, PCM, VORBIS, Layout, Read, damaged
from .samples import Floats, Samples, Stream

_EXTENSIONS = {PCM: "wav", FLAC: "flac", MP3: "mp3"}
_BLOCK_SAMPLES = 1 << 19


def _window_of_stream(
    begin: Callable[[Read, int], Stream], layout: Layout, read: Read, start: int, stop: int
) -> Samples:
    """Where seeking is inexact, decode from the start, keep only the window, and stop at its end."""
    parts = []
    position = 0
    with begin(read, layout.size) as source:
        for block in source.blocks:
            if position + len(block) > start:
                parts.append(block[max(0, start - position) : stop - position])
            position += len(block)
            if position >= stop:
                break
    if position < stop or (source.rate, source.channels) != (layout.rate, layout.channels):
        raise damaged("it no longer decodes to the length and format in the index")
    return np.concatenate(parts)


_WINDOWS: dict[int, Callable[[Layout, Read, int, int], Samples]] = {
    PCM: wav.window,
    FLAC: flac.window,
    MP3: mp3.window,
    VORBIS: partial(_window_of_stream, ogg.vorbis_stream),
    FFMPEG: partial(_window_of_stream, ffmpeg.stream),
}

# These codecs can write a window into contiguous [frames, channels] with no array in between.
WRITERS: dict[int, Callable[[Layout, Read, int, Floats], None]] = {
    PCM: wav.write_window,
    FLAC: flac.write_window,
}


def window(layout: Layout, read: Read, start: int, stop: int, exact: bool = True) -> Samples:
    """Frames start to stop, where 0 <= start < stop <= layout.frames."""
    decoder = _WINDOWS.get(layout.codec)
    if decoder is None:
        raise DataError(f"the index names an unknown codec (number {layout.codec}); upgrade wdsaudio")
    return decoder(layout, read, start, stop)


def stream_of_windows(layout: Layout, read: Read) -> Stream:
    """A stream of a file whose layout is known without decoding it."""
    codec, _, frames, rate, channels, _, _ = layout
    step = _BLOCK_SAMPLES // channels
    blocks = (window(layout, read, start, min(start + step, frames)) for start in range(0, frames, step))
    return Stream(_EXTENSIONS[codec], rate, channels, codec == MP3, frames, blocks)


def open_stream(read: Read, size: int) -> tuple[int, Stream]:
    """A stream of any file, and the number of the codec that decodes it."""
    head = bytes(read(0, min(size, 24)))
    if head.startswith(b"OggS") and ogg.check_pages(read, size):
        return VORBIS, ogg.vorbis_stream(read, size)
    if size < (stated := _stated_size(head, read, size)):
        raise damaged(f"the file is truncated, with {size:,} of its {stated:,} bytes")
    return FFMPEG, ffmpeg.stream(read, size)


def _stated_size(head: bytes, read: Read, size: int) -> int:
    """For Wave64 and CAF, whose length FFmpeg takes from the bytes that are there. -1 means unknown."""
    if head.startswith(b"riff"):
        return int.from_bytes(head[16:24], "little", signed=True)
    end = 8 if head.startswith(b"caff") else size
    while end + 12 <= size:
        name, length = struct.unpack(">4sq", read(end, end + 12))
        end += 12 + max(length, 0)
        if name == b"data":
            break
    return end
