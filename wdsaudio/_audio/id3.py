"""The ID3v2 tags that may precede an MP3 or FLAC stream."""

from mmap import mmap

_HAS_FOOTER = 0x10


def skip_tags(data: bytes | mmap, offset: int = 0) -> int:
    """The offset of the first byte after any tags that begin at `offset`."""
    while data[offset : offset + 3] == b"ID3" and offset + 10 <= len(data):
        flags, a, b, c, d = data[offset + 5 : offset + 10]
        offset += (20 if flags & _HAS_FOOTER else 10) + (a << 21 | b << 14 | c << 7 | d)
    return offset
