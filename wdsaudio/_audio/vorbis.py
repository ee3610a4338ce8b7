"""Decode Ogg Vorbis with libsndfile.

libsndfile decodes Vorbis faster than PyAV does, and FFmpeg drops the last 128 frames of many short files.
libsndfile's own seek is inexact, so a crop is decoded from a file made of the headers and the crop's pages.
"""

from collections.abc import Generator

import numpy as np

from . import ogg
from .file import File
from .layout import DamagedError, Layout, Read, check_format, damaged
from .samples import Samples, Stream
from .seek_table import SeekTable

_HEADER_PACKETS = 3
_BLOCK_FRAMES = 1 << 13
_READ_BYTES = 1 << 16
# Vorbis puts the centre between left and right, and the subwoofer last. These give WAV's order.
_WAV_ORDERS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 5, 3, 4],
    7: [0, 2, 1, 6, 5, 3, 4],
    8: [0, 2, 1, 7, 5, 6, 3, 4],
}


def draft(read: Read, size: int, source: Stream) -> SeekTable | None:
    if not bytes(read(0, min(size, 35))).endswith(b"\x01vorbis"):
        return None
    offsets, granules = ogg.entries(read, size, _HEADER_PACKETS, source.rate)
    if len(offsets) < 3:
        return None
    # A stream that was cut from a longer one keeps its clock.
    positions = [0, *(granule - granules[-1] + source.claimed for granule in granules[1:])]
    return SeekTable(offsets, positions) if positions == sorted(positions) else None


def decode(
    layout: Layout, table: SeekTable, read: Read, origin: int, start: int, stop: int
) -> Samples | None:
    first, end = table.entries(origin, stop)
    headers = bytes(read(0, table.offsets[0]))
    data = ogg.spliced(headers, bytes(read(table.offsets[first], table.offsets[end])))
    try:
        with Stream.begin(_decode(lambda low, high: data[low:high], len(data))) as source:
            blocks = list(source.blocks)
    except DamagedError:
        return None
    frames = sum(map(len, blocks))
    # The first packet only primes the decoder, so in mid-stream frames are counted back from the end.
    begins = table.frame(end) - frames if first else 0
    if not begins <= start < stop <= begins + frames:
        return None
    return np.concatenate(blocks)[start - begins : stop - begins]


def stream(read: Read, size: int) -> Stream:
    return Stream.begin(_decode(_in_long_reads(read, size), size))


def _in_long_reads(read: Read, size: int) -> Read:
    """libsndfile asks for 2 kB at a time, and each `read` may be a request to storage."""
    base, held = 0, memoryview(b"")

    def buffered(start: int, stop: int) -> memoryview:
        nonlocal base, held
        if start < base or stop > base + len(held):
            base, held = start, memoryview(read(start, min(size, max(stop, start + _READ_BYTES))))
        return held[start - base : stop - base]

    return buffered


def _decode(read: Read, size: int) -> Generator[Stream | Samples, None, None]:
    import soundfile

    class Unseekable(soundfile.SoundFile):  # type: ignore[misc]
        """soundfile otherwise seeks after every read, and seeking in Vorbis is inexact."""

        def seekable(self) -> bool:
            return False

    with File(read, size) as file:
        try:
            with Unseekable(file) as sound:
                check_format(sound.samplerate, sound.channels)
                yield Stream("ogg", sound.samplerate, sound.channels, lossy=True, claimed=sound.frames)
                frames = 0
                while len(block := sound.read(_BLOCK_FRAMES, "float32", always_2d=True)):
                    file.raise_read_error()
                    frames += len(block)
                    yield block[:, _WAV_ORDERS.get(sound.channels, slice(None))]
                if frames < sound.frames:
                    raise damaged(f"the Ogg file holds {frames:,} of its {sound.frames:,} frames")
        except soundfile.LibsndfileError as error:
            raise damaged(f"the Vorbis stream cannot be decoded ({error.error_string})") from None
