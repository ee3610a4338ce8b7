"""Open a file of any format as a stream from its start, after the checks that its decoder leaves out."""

import re
import struct
from collections.abc import Generator, Sequence
from functools import partial

from .._base.errors import DataError
from . import ffmpeg, flac_frames, ogg, vorbis
from .id3 import skip_tags
from .layout import AFTER_LEAD_IN, CHAINED_OGG, FFMPEG, VORBIS, AudioLayout, Read, damaged
from .samples import Samples, Stream, as_floats

_FLAC_LENGTH = slice(22, 26)  # The low bytes of the count of frames in its header.
_SPHERE_COMPRESSION = re.compile(rb"sample_coding -s\d+ ([\w-]+),embedded-([a-z]+)")
_SPHERE_CODINGS = {"ulaw": "µ-law", "mu-law": "µ-law", "alaw": "A-law", "pcm": "PCM"}


def open_stream(read: Read, size: int) -> tuple[AudioLayout, Stream]:
    """A stream of any file, and its layout as far as the header tells."""
    head = bytes(read(0, min(size, 1024)))
    if size < (stated := _stated_size(head, read, size)):
        raise damaged(f"the file is truncated, with {size:,} of its {stated:,} bytes")
    if head.startswith(b"NIST_1A"):
        _check_sphere_compression(head)
    if (start := skip_tags(head)) + _FLAC_LENGTH.stop <= size:
        info = bytes(read(start, start + _FLAC_LENGTH.stop))
        if info.startswith(b"fLaC") and not any(info[_FLAC_LENGTH]):
            flac_frames.check_first_frame(read, size, start)
    links = ogg.checked_links(read, size) if head.startswith(b"OggS") else []
    if len(links) > 1:
        codec, source, detail = FFMPEG, chained_stream(read, links), CHAINED_OGG
    elif links and links[0].is_vorbis:
        codec, source, detail = VORBIS, vorbis.stream(read, size), 0
    else:
        codec, source, detail = FFMPEG, ffmpeg.stream(read, size), 0
    if source.extension == "webm" and (lead_in := ffmpeg.lead_in_left(read, size)):
        source, detail = source._replace(blocks=_after(lead_in, source)), lead_in << 8 | AFTER_LEAD_IN
    return AudioLayout(codec, size, source.claimed, source.rate, source.channels, detail, ()), source


def chained_stream(read: Read, links: Sequence[ogg.Link]) -> Stream:
    """Each link is decoded as a file of its own, since it has its own lead-in, gain and padding."""
    return Stream.begin(_decode_links(read, links))


def _decode_links(read: Read, links: Sequence[ogg.Link]) -> Generator[Stream | Samples, None, None]:
    head = None
    for link in links:
        decoder = vorbis if link.is_vorbis else ffmpeg
        with decoder.stream(partial(_read_from, read, link.start), link.stop - link.start) as source:
            if head is None:
                yield (head := source._replace(claimed=0, blocks=()))
            elif (source.rate, source.channels) != (head.rate, head.channels):
                raise DataError("the sample rate or channels change in mid-stream; re-encode the file")
            yield from map(as_floats, source.blocks)


def _read_from(read: Read, base: int, start: int, stop: int) -> bytes | memoryview:
    return read(base + start, base + stop)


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
