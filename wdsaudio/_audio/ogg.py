"""The pages of Ogg files (RFC 3533).

A page is a header, lacing values and a body. A packet's size is the sum of a run of lacing values, which ends
with the first that is below 255, on that page or a later one.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .layout import Read, damaged
from .seek_table import ENTRY_SECONDS

_HEADER_SIZE = 27
_CONTINUES_PACKET, _BEGINS_STREAM, _ENDS_STREAM = 1, 2, 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Link(NamedTuple):
    """The bytes of one complete Ogg file. A chained file, such as a recording of a radio, has several."""

    start: int
    stop: int
    is_vorbis: bool  # It holds one stream, and that is Vorbis.


class OggPage(NamedTuple):
    """Where a page lies, and what its header says."""

    offset: int
    body: int  # The offset of its body.
    end: int
    flags: int
    granule: int  # The stream's clock after the last packet that ends here.
    lacing: bytes


def pages(read: Read, size: int) -> Iterator[OggPage]:
    offset = flags = 0
    while offset < size:
        head = bytes(read(offset, min(offset + _HEADER_SIZE + 255, size)))
        if not head.startswith(b"OggS") and flags & _ENDS_STREAM and size - offset <= 128:
            return  # An ID3v1 tag.
        if len(head) < _HEADER_SIZE:
            raise damaged("the Ogg file is truncated")
        flags, granule = struct.unpack_from("<Bq", head, 5)
        lacing = head[_HEADER_SIZE : _HEADER_SIZE + head[26]]
        body = offset + _HEADER_SIZE + head[26]
        end = body + sum(lacing)
        if end > size:
            raise damaged("the Ogg file is truncated")
        yield OggPage(offset, body, end, flags, granule, lacing)
        offset = end


def _pages_in(data: bytes | memoryview) -> Iterator[OggPage]:
    return pages(lambda start, stop: data[start:stop], len(data))


def checked_links(read: Read, size: int) -> list[Link]:
    """The file's links. Refuses a cut or damaged page, which decoders would skip in silence."""
    links: list[Link] = []
    in_headers = False
    for page in pages(read, size):
        data = bytes(read(page.offset, page.end))
        if _checksum(data[:22] + bytes(4) + data[26:]) != data[22:26]:
            raise damaged(f"the Ogg page at byte {page.offset:,} fails its checksum")
        begins = bool(page.flags & _BEGINS_STREAM)
        if not links or (begins and not in_headers):
            links.append(Link(page.offset, page.end, data.startswith(b"\x01vorbis", page.body - page.offset)))
        else:  # Streams that play together all begin before any has a second page.
            links[-1] = Link(links[-1].start, page.end, links[-1].is_vorbis and not begins)
        in_headers = begins
    return links


def _checksum(page: bytes) -> bytes:
    # Ogg's CRC is zlib's with the bits in the other order, and with no inversion before or after.
    crc = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return crc.to_bytes(4, "big").translate(_MIRRORED)


def entries(read: Read, size: int, header_packets: int, rate: int) -> tuple[list[int], list[int]]:
    """Offsets of pages at which a decoder can begin, then of the end, and the clock at each.

    There are none unless the file is one stream whose audio begins on a page of its own.
    """
    offsets: list[int] = []
    granules: list[int] = []
    granule = end = 0
    for page in pages(read, size):
        if (page.flags & _BEGINS_STREAM and page.offset) or header_packets < 0:
            return [], []
        if header_packets:
            header_packets -= len(page.lacing) - page.lacing.count(255)
        elif page.flags & _CONTINUES_PACKET:
            if not offsets:
                return [], []
        elif not offsets or granule - granules[-1] >= ENTRY_SECONDS * rate:
            offsets.append(page.offset)
            granules.append(granule)
        granule, end = max(granule, page.granule), page.end
    return ([*offsets, end], [*granules, granule]) if offsets else ([], [])


def packets_in(data: bytes | memoryview) -> tuple[bytes, NDArray[np.int64]]:
    """The packets of a run of pages end to end, and their borders."""
    found = list(_pages_in(data))
    lacing = np.frombuffer(b"".join([b"\0", *(page.lacing for page in found)]), np.uint8)
    return b"".join(data[page.body : page.end] for page in found), lacing.cumsum(dtype=np.int64)[lacing < 255]


def spliced(headers: bytes, data: bytes) -> bytes:
    """A stream of the header pages and later ones, which are renumbered so that no page seems lost."""
    parts = [headers]
    for number, page in enumerate(_pages_in(data), sum(1 for _ in _pages_in(headers))):
        before = data[page.offset : page.offset + 18] + number.to_bytes(4, "little")
        after = data[page.offset + 26 : page.end]
        parts += before, _checksum(before + bytes(4) + after), after
    return b"".join(parts)
