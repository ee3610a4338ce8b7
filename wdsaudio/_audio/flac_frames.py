"""Find where each frame of a FLAC file starts, without decoding it.

Frames carry no length, and the bytes of a header can also occur inside compressed audio. But every true
frame has a valid header, and frames are numbered. The scan takes each valid header that bears the next
number. Had it taken a false one, a true one would follow that bears the number last taken. When that is
seen there is no table, and the file is decoded as a stream.
"""

from array import array
from collections.abc import Iterator

import numpy as np

from .id3 import skip_tags
from .layout import FLAC, AudioLayout, Read, check_format, check_length, damaged

_SCAN_BYTES = 1 << 20
_MAX_FRAME_BYTES = 1 << 21
_MAX_BITS = 24  # Wider samples would not survive the kernel's 32-bit arithmetic.
_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << shift for shift in range(8)))
_RATES = (0, 88200, 176400, 192000, 8000, 16000, 22050, 24000, 32000, 44100, 48000, 96000)
_RATE_FIELDS = {12: (1, 1000), 13: (2, 1), 14: (2, 10)}  # Code: bytes that follow, and their unit in Hz.
_BITS = (0, 8, 12, -1, 16, 20, 24, 32)
_CHANNELS = (1, 2, 3, 4, 5, 6, 7, 8, 2, 2, 2, 0, 0, 0, 0, 0)


def _crc_table(polynomial: int) -> list[int]:
    """The remainder of each byte. The polynomial includes its top bit."""
    top = 1 << polynomial.bit_length() - 2
    table = [byte * (top >> 7) for byte in range(256)]
    for _ in range(8):
        table = [crc << 1 ^ (polynomial if crc & top else 0) for crc in table]
    return table


_CRC8, _CRC16 = _crc_table(0x107), _crc_table(0x18005)


def parse(data: bytes) -> AudioLayout | None:
    """The layout of a FLAC file with blocks of one size and a certain table, else None."""
    start = skip_tags(data)
    if not data.startswith(b"fLaC", start) or len(data) < start + 42:
        return None
    block = int.from_bytes(data[start + 10 : start + 12])
    info = int.from_bytes(data[start + 18 : start + 26])
    rate, channels, bits, claimed = info >> 44, (info >> 41 & 7) + 1, (info >> 36 & 31) + 1, info % 2**36
    check_format(rate, channels)
    if claimed:
        check_length(claimed, rate)
    if bits > _MAX_BITS:
        return None

    first = _skip_metadata(lambda low, high: data[low:high], len(data), start + 4)
    offsets = array("I")
    frames = 0
    stray = -1
    for offset in _sync_codes(data, first):
        header = _header(data[offset : offset + 16])
        if header is None:
            continue
        number, length, its_rate, its_channels, its_bits = header
        alike = its_rate in (0, rate) and its_channels == channels and its_bits in (0, bits)
        if alike and number == len(offsets) - 1:
            return None
        if alike and number == len(offsets) and frames == number * block and length <= block:
            offsets.append(offset)
            frames += length
        else:
            stray = offset
    # A stray header is chance if it lies among the frames, but may be more audio if it lies after them.
    if not offsets or offsets[0] != first or stray > offsets[-1] or claimed not in (0, frames):
        return None
    # With no stated length and a full last block, only this tells that no damaged frame follows.
    if not claimed and frames % block == 0 and not is_whole_frame(data[offsets[-1] :]):
        raise damaged("the FLAC file ends in a broken frame")
    return AudioLayout(FLAC, len(data), frames, rate, channels, block << 8 | bits, offsets)


def is_whole_frame(tail: bytes) -> bool:
    if len(tail) > _MAX_FRAME_BYTES:
        return False
    crc = 0
    for byte in tail[:-128] if tail[-128:].startswith(b"TAG") else tail:  # Without any ID3v1 tag.
        crc = (crc & 0xFF) << 8 ^ _CRC16[crc >> 8 ^ byte]
    return crc == 0


def check_first_frame(read: Read, size: int, start: int) -> None:
    """FFmpeg passes over a broken first frame, and where no length is stated nothing else shows the loss."""
    offset = _skip_metadata(read, size, start + 4)
    if offset < size and _header(bytes(read(offset, min(offset + 16, size)))) is None:
        raise damaged("the first FLAC frame has no valid header")


def position_of(frame: bytes) -> int | None:
    """Where in its stream a FLAC frame says that it begins. Blocks of varying size state that outright."""
    header = _header(frame[:16])
    return header and header[0] * (1 if frame[1] & 1 else header[1])


def _skip_metadata(read: Read, size: int, offset: int) -> int:
    last = False
    while not last and offset + 4 <= size:
        head = read(offset, offset + 4)
        last = head[0] >= 0x80
        offset += 4 + int.from_bytes(head[1:])
    return offset


def _sync_codes(data: bytes, start: int) -> Iterator[int]:
    everything = np.frombuffer(data, np.uint8)
    for base in range(start, len(data), _SCAN_BYTES):
        part = everything[base : base + _SCAN_BYTES + 1]
        found = np.flatnonzero(part[:-1] == 0xFF)
        yield from (found[part[found + 1] == 0xF8] + base).tolist()


def _header(head: bytes) -> tuple[int, int, int, int, int] | None:
    """Frame number, block size, rate, channels and bits. A rate or bits of 0 means as in STREAMINFO."""
    if len(head) < 6:
        return None
    block_code, rate_code = head[2] >> 4, head[2] & 15
    channels, bits = _CHANNELS[head[3] >> 4], _BITS[head[3] >> 1 & 7]
    number, end = head[4], 5
    if number >= 0x80:  # Coded as UTF-8 codes a character.
        width = 8 - (number ^ 0xFF).bit_length()
        number &= 0x7F >> width
        end = 4 + width
        for byte in head[5:end]:
            number = number << 6 | byte & 0x3F
    block = _BLOCK_SIZES[block_code]
    if block_code in (6, 7):
        block = int.from_bytes(head[end : end + block_code - 5]) + 1
        end += block_code - 5
    if rate_code in _RATE_FIELDS:
        width, unit = _RATE_FIELDS[rate_code]
        rate = int.from_bytes(head[end : end + width]) * unit
        end += width
    elif rate_code < len(_RATES):
        rate = _RATES[rate_code]
    else:
        return None
    crc = 0
    for byte in head[: end + 1]:
        crc = _CRC8[crc ^ byte]
    if crc or not block or not channels or bits < 0 or head[3] & 1:
        return None
    return number, block, rate, channels, bits
