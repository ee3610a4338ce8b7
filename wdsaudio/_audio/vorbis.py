"""Decode Ogg Vorbis with libsndfile.

libsndfile decodes Vorbis faster than PyAV does, and FFmpeg drops the last 128 frames of many short files.
libsndfile's own seek is inexact, so a crop is decoded from a file made of the headers and the crop's pages.
"""

from collections.abc import Generator
from itertools import pairwise
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from . import ogg
from .file import CallbackFile
from .layout import AudioLayout, DamagedError, Read, check_format, damaged
from .samples import Samples, Stream
from .seek_table import SeekTable

_HEADER_PACKETS = 3
_BLOCK_SIZES_AT = 56  # The byte of the first page that holds the short and the long one, as powers of two.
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
    stated = np.array(granules[1:-1]) - granules[-1] + source.claimed
    # Some files' clocks jitter, so the packets are counted, and the clock only says where the count begins.
    is_long = _long_blocks(read, offsets)
    if is_long is None:
        return None
    blocks = np.where(np.concatenate(is_long), *_block_sizes(read(0, offsets[0]))[::-1])
    frames = np.cumsum([0, *(blocks[:-1] + blocks[1:]) // 4])  # After each packet. The first gives none.
    counted = frames[np.cumsum(list(map(len, is_long)))[:-1] - 1]
    positions = [0, *(counted + median_low((stated - counted).tolist())).tolist(), source.claimed]
    return SeekTable(offsets, positions) if positions == sorted(positions) else None


def _block_sizes(headers: bytes | memoryview) -> tuple[int, int]:
    """The short and the long one. A packet lasts a quarter of its own block and of the one before."""
    return 1 << (headers[_BLOCK_SIZES_AT] & 15), 1 << (headers[_BLOCK_SIZES_AT] >> 4)


def _long_blocks(read: Read, offsets: list[int]) -> list[NDArray[np.bool_]] | None:
    """For the packets between each two offsets, whether the mode that they name has a long block."""
    # The headers end in a count of modes (6 bits), the modes (41 bits each) and a 1. What precedes has no
    # stated length, so they are read backwards. A mode is the flag for a long block, 32 zeros, and a byte.
    bits = int.from_bytes(ogg.packets_in(read(0, offsets[0]))[0][-400:], "little")
    flags, modes = list[bool](), None
    for at in range(bits.bit_length() - 42, 5, -41):
        if bits >> at + 1 & 0xFFFFFFFF:
            break
        flags.insert(0, bool(bits >> at & 1))
        if bits >> at - 6 & 63 == len(flags) - 1:
            modes = np.array(flags)
    if modes is None:
        return None
    mask, found = (1 << (len(modes) - 1).bit_length()) - 1, []
    for low, high in pairwise(offsets):
        body, borders = ogg.packets_in(read(low, high))
        firsts = np.frombuffer(body, np.uint8)[borders[:-1][np.diff(borders) > 0]]
        found.append(modes.take(firsts >> 1 & mask, mode="clip"))
    return found


def decode(
    layout: AudioLayout, table: SeekTable, read: Read, origin: int, start: int, stop: int
) -> Samples | None:
    first, end = table.entries(origin, stop)
    first = min(first, len(table.offsets) - 3)  # Padding is dropped only if a page precedes the last one.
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
    # A gap that is not the length of a packet shows a table that follows a jittering clock.
    short, long = _block_sizes(headers)
    if first and 4 * (begins - table.frame(first)) not in (2 * short, short + long, 2 * long):
        return None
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

    with CallbackFile(read, size) as file:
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
