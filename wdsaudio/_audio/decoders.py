"""The table of decoders, and the two ways to use one: by window, or as a stream from the start."""

import re
import struct
from collections.abc import Callable, Generator

import numpy as np

from .._base.errors import DataError
from . import ffmpeg, flac, mp3, ogg, seeking, uncompressed, vorbis, wav
from .layout import (
    AFTER_LEAD_IN,
    FFMPEG,
    FLAC,
    JOINED_MP3,
    MP3,
    PADDED_PCM,
    PCM,
    VORBIS,
    Layout,
    Read,
    damaged,
)
from .samples import Samples, Stream

_EXTENSIONS = {PCM: "wav", PADDED_PCM: "wav", FFMPEG: "wav", FLAC: "flac", MP3: "mp3", JOINED_MP3: "mp3"}
_BLOCK_SAMPLES = 1 << 19
_SPHERE_COMPRESSION = re.compile(rb"sample_coding -s\d+ ([\w-]+),embedded-([a-z]+)")
_SPHERE_CODINGS = {"ulaw": "µ-law", "mu-law": "µ-law", "alaw": "A-law", "pcm": "PCM"}


def _window_of_stream(layout: Layout, read: Read, start: int, stop: int) -> Samples:
    """Decode from the start, keep only the window, and stop at its end."""
    if layout.route == AFTER_LEAD_IN:
        start, stop = start + (layout.detail >> 8), stop + (layout.detail >> 8)
    parts = []
    position = 0
    with (vorbis if layout.codec == VORBIS else ffmpeg).stream(read, layout.size) as source:
        for block in source.blocks:
            if position + len(block) > start:
                parts.append(block[max(0, start - position) : stop - position])
            position += len(block)
            if position >= stop:
                break
    if position < stop or (source.rate, source.channels) != (layout.rate, layout.channels):
        raise damaged("it no longer decodes to the length and format in the index")
    return np.concatenate(parts)


def _window_of_flac(layout: Layout, read: Read, start: int, stop: int) -> Samples:
    samples = flac.window(layout, read, start, stop)
    return _window_of_stream(layout, read, start, stop) if samples is None else samples


_WINDOWS: dict[int, Callable[[Layout, Read, int, int], Samples]] = {
    PCM: wav.window,
    FLAC: _window_of_flac,
    MP3: mp3.window,
    VORBIS: _window_of_stream,
    FFMPEG: _window_of_stream,
    PADDED_PCM: wav.padded_window,
    JOINED_MP3: mp3.window,
}


def window(layout: Layout, read: Read, start: int, stop: int, exact: bool = True) -> Samples:
    """Frames start to stop, where 0 <= start <= stop <= layout.frames.

    They are that slice of the whole decode, bit for bit. Unless `exact`, Opus and AAC may differ from it
    slightly, though in the same way at every call.
    """
    if start == stop:
        return np.empty((0, layout.channels), np.float32)
    route = layout.route
    if route in uncompressed.EXPANSIONS:
        return uncompressed.window(layout, read, start, stop)
    if route in seeking.ROUTES and (samples := seeking.window(layout, read, start, stop, exact)) is not None:
        return samples
    decoder = _WINDOWS.get(layout.codec)
    if decoder is None:
        raise DataError(f"the index names an unknown codec (number {layout.codec}); upgrade wdsaudio")
    return decoder(layout, read, start, stop)


def stream_of_windows(layout: Layout, read: Read) -> Stream:
    """A stream of a file whose layout is known without decoding it."""
    codec, _, frames, rate, channels, _, _ = layout
    step = _BLOCK_SAMPLES // channels
    blocks = (window(layout, read, start, min(start + step, frames)) for start in range(0, frames, step))
    return Stream(_EXTENSIONS[codec], rate, channels, codec in (MP3, JOINED_MP3, FFMPEG), frames, blocks)


def open_stream(read: Read, size: int) -> tuple[Layout, Stream]:
    """A stream of any file, and its layout as far as the header tells."""
    head = bytes(read(0, min(size, 1024)))
    if size < (stated := _stated_size(head, read, size)):
        raise damaged(f"the file is truncated, with {size:,} of its {stated:,} bytes")
    if head.startswith(b"NIST_1A"):
        _check_sphere_compression(head)
    codec = VORBIS if head.startswith(b"OggS") and ogg.check_pages(read, size) else FFMPEG
    source, detail = (vorbis if codec == VORBIS else ffmpeg).stream(read, size), 0
    if source.extension == "webm" and (lead_in := ffmpeg.lead_in_left(read, size)):
        source, detail = source._replace(blocks=_after(lead_in, source)), lead_in << 8 | AFTER_LEAD_IN
    return Layout(codec, size, source.claimed, source.rate, source.channels, detail, ()), source


def _after(frames: int, source: Stream) -> Generator[Samples, None, None]:
    with source:
        for block in source.blocks:
            if len(block) > frames:
                yield block[frames:]
            frames = max(0, frames - len(block))


def _check_sphere_compression(head: bytes) -> None:
    found = _SPHERE_COMPRESSION.search(head)
    if found and found.groups() != (b"pcm", b"shorten"):
        coding, compression = (part.decode() for part in found.groups())
        raise DataError(
            f"the SPHERE file holds {_SPHERE_CODINGS.get(coding, coding)} {compression} audio, which FFmpeg "
            "cannot decode; convert it with the LDC's sph2pipe, as in `sph2pipe -f wav in.sph out.wav`"
        )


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
