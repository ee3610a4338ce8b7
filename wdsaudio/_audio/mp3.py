"""Decode a span of MP3 from a table of its frames.

`AudioLayout.detail` is the end of the last frame << 16 | samples to drop at the start (the encoder's delay).
`AudioLayout.seek` has the offset of every fourth frame. Only a file that is an unbroken run of like frames
gets a table. Its last frame may be partial. The gapless trimming is that of FFmpeg reading the file from its
start. The kernel decodes it, and FFmpeg decodes what the kernel leaves. Their samples are within 1e-5.

JOINED_MP3 is several such files end to end, with an ID3v2 tag at each joint. Its table counts only frames of
audio. The first part's delay and the last part's padding are dropped. FFmpeg decodes all of it.
"""

import re
from array import array
from functools import cache
from mmap import mmap

import numpy as np

from .. import _kernel
from . import packets
from .id3 import skip_tags
from .layout import JOINED_MP3, MP3, AudioLayout, Read, damaged
from .samples import Floats, Samples

_STRIDE = 4
_MAX_FRAMES_AT_ONCE = 1 << 22
_GRANULE = 576
_DECODER_DELAY = 529
_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_MPEG1_KBPS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_ZEROS = re.compile(rb"\0*")
_TRAILER = re.compile(rb"APETAGEX|LYRICSBEGIN|\0*+(TAG.{125})?\Z", re.DOTALL)


def _frame_length(rate: int) -> int:
    return 2 * _GRANULE if rate >= 32000 else _GRANULE


def _side_info_size(rate: int, channels: int) -> int:
    return (17, 32)[channels - 1] if rate >= 32000 else (9, 17)[channels - 1]


@cache
def _frame_sizes(version: int, rate_code: int) -> dict[bytes, int]:
    """Bytes in a Layer III frame, by the first three bytes of its header."""
    rate = _RATES[version][rate_code]
    return {
        bytes((0xFF, 0xE2 | version << 3 | no_crc, code << 4 | rate_code << 2 | padded << 1 | private)): (
            _frame_length(rate) * 125 * kbps // rate + padded
        )
        for code, kbps in enumerate(_MPEG1_KBPS if version == 3 else _MPEG2_KBPS, 1)
        for no_crc in (0, 1)
        for padded in (0, 1)
        for private in (0, 1)
    }


def parse(data: bytes | mmap) -> AudioLayout | None:
    """The layout of a regular MP3 file, or of several that were joined, else None."""
    offset = _after_tags(data, 0)
    head = data[offset : offset + 4]
    if len(head) < 4 or head[0] != 0xFF:
        return None
    version, rate_code, mono = head[1] >> 3 & 3, head[2] >> 2 & 3, head[3] >= 0xC0
    if version not in _RATES or rate_code == 3:
        return None
    rate, channels = _RATES[version][rate_code], 1 if mono else 2
    sizes = _frame_sizes(version, rate_code)

    offsets, end = _run_of_frames(data, offset, sizes, mono)
    if len(offsets) < 2:
        return None
    claimed, delay, padding = _take_tag_frame(data, offsets, rate, channels)
    codec = MP3
    while True:
        part, part_end = _run_of_frames(data, _after_joint(data, end), sizes, mono)
        if not part:
            break
        _check_count(claimed, len(offsets))
        claimed, _, padding = _take_tag_frame(data, part, rate, channels)
        claimed += len(offsets)
        offsets += part
        codec, end = JOINED_MP3, part_end
    if len(data) - end < max(sizes.values()):
        _check_count(claimed, len(offsets))
    if codec == MP3 and not claimed and _is_partial_frame(data, end, sizes, mono):
        offsets.append(end)
        end = len(data)
    if not _TRAILER.match(data, end) or (codec == MP3 and delay and claimed != len(offsets)):
        return None
    frames = len(offsets) * _frame_length(rate) - delay - padding
    if frames <= 0:
        return None
    return AudioLayout(codec, len(data), frames, rate, channels, end << 16 | delay, offsets[::_STRIDE])


def _after_tags(data: bytes | mmap, offset: int) -> int:
    offset = skip_tags(data, offset)
    zeros = _ZEROS.match(data, offset)
    return max(offset, zeros.end()) if zeros else offset


def _after_joint(data: bytes | mmap, end: int) -> int:
    """Where the next part begins, past this one's ID3v1 tag and its own ID3v2 tag. `end` if there is none."""
    offset = end + 128 * (data[end : end + 3] == b"TAG")
    return _after_tags(data, offset) if data[offset : offset + 3] == b"ID3" else end


def _run_of_frames(
    data: bytes | mmap, offset: int, sizes: dict[bytes, int], mono: bool
) -> tuple["array[int]", int]:
    """The offsets of the like frames that follow one another from here, and the end of the last."""
    offsets = array("Q")
    while (size := sizes.get(data[offset : offset + 3])) is not None:
        if offset + size > len(data) or (data[offset + 3] >= 0xC0) != mono:
            break
        offsets.append(offset)
        offset += size
    return offsets, offset


def _is_partial_frame(data: bytes | mmap, offset: int, sizes: dict[bytes, int], mono: bool) -> bool:
    """Whether the file ends within a frame that begins here, as recordings of a broadcast do."""
    is_short = 4 <= len(data) - offset < sizes.get(data[offset : offset + 3], 0)
    return is_short and (data[offset + 3] >= 0xC0) == mono and data[-128:-125] != b"TAG"


def _take_tag_frame(
    data: bytes | mmap, offsets: "array[int]", rate: int, channels: int
) -> tuple[int, int, int]:
    """Remove the first frame if it holds the encoder's tag, and return what `_gapless` finds in that."""
    first = data[offsets[0] : offsets[1] if len(offsets) > 1 else offsets[0] + 40]
    tag = first[4 + _side_info_size(rate, channels) :]
    if tag.startswith((b"Xing", b"Info")):
        del offsets[0]
        return _gapless(tag)
    if first.startswith(b"VBRI", 36):
        del offsets[0]
    return 0, 0, 0


def _check_count(claimed: int, present: int) -> None:
    # Some encoders count the tag's own frame.
    if claimed > present + 1:
        raise damaged(f"the MP3 file is truncated, with {present:,} of its {claimed:,} frames")


def _gapless(tag: bytes) -> tuple[int, int, int]:
    """From a Xing tag: the count of MP3 frames, and the samples to drop at the start and at the end."""
    flags = int.from_bytes(tag[4:8])
    claimed = int.from_bytes(tag[8:12]) if flags & 1 else 0
    lame = tag[8 + sum(size for bit, size in enumerate((4, 4, 100, 4)) if flags >> bit & 1) :]
    if not lame.startswith((b"LAME", b"Lavf", b"Lavc")):
        return claimed, 0, 0
    delay, padding = divmod(int.from_bytes(lame[21:24]), 4096)
    return claimed, delay + _DECODER_DELAY, max(0, padding - _DECODER_DELAY)


def decode_span(layout: AudioLayout, read: Read, start: int, stop: int) -> Samples:
    if stop - start > _MAX_FRAMES_AT_ONCE:
        starts = range(start, stop, _MAX_FRAMES_AT_ONCE)
        return np.concatenate(
            [decode_span(layout, read, at, min(at + _MAX_FRAMES_AT_ONCE, stop)) for at in starts]
        )
    low, high = extent_of_span(layout, start, stop)
    data = read(low, high)
    if (samples := _kernel.decode_span(layout, data, low, start, stop)) is not None:
        return samples
    samples = _by_ffmpeg(layout, data, start, stop)
    # The kernel takes no partial last frame. It gives all before that, so crops there equal the whole.
    last = layout.frames - _frame_length(layout.rate)
    if start < last < stop and (head := _kernel.decode_span(layout, data, low, start, last)) is not None:
        return np.concatenate([head, samples[last - start :]])
    return samples


def fill_row(row: np.void, layout: AudioLayout, read: Read, output: Floats, out_rate: int) -> bool:
    """Have the kernel carry out a row of a table of reads whose bytes it lacked. False if it leaves it.

    The kernel mixes and resamples MP3 as it decodes, which rounds differently from doing one after the other.
    This gives the row the same bits wherever its bytes came from.
    """
    start, stop = (int(row["origin"] + row[name]) for name in ("source_start", "source_stop"))
    if layout.codec != MP3 or start == stop or not _kernel.available():
        return False
    rate, (low, high) = int(row["rate"]), extent_of_span(layout, start, stop)
    filters = [] if rate == out_rate else [_kernel.resampling_filter(rate, out_rate) or b""]
    reads = _kernel.read_from_memory(
        row, offset=-low, seek_at=0, output=0, filter=0 if filters else _kernel.NO_FILTER
    )
    left, seek = bytearray(1), np.asarray(layout.seek, np.uint32)
    _kernel.run("fill", reads, left, [output], [seek], [read(low, high)], filters)
    return not left[0]


def extent_of_span(layout: AudioLayout, start: int, stop: int) -> tuple[int, int]:
    """The bytes that these frames are decoded from."""
    first, end = _entries(layout, start, stop)
    return int(layout.seek[first]), int(layout.seek[end]) if end < len(layout.seek) else layout.detail >> 16


def _entries(layout: AudioLayout, start: int, stop: int) -> tuple[int, int]:
    """The entries of the seek table between which those bytes lie. `seek` in mp3.c finds the same."""
    _, _, _, rate, channels, detail, offsets = layout
    delay, step = detail & 0xFFFF, _STRIDE * _frame_length(rate)
    # A sample depends on the two granules before its own, through the overlap and the filter bank. Their
    # bits may in turn lie in up to 511 bytes of earlier frames' payload (the bit reservoir).
    first = max(0, start + delay - 2 * _GRANULE) // step
    overhead = _STRIDE * (6 + _side_info_size(rate, channels))
    reservoir = 511 if rate >= 32000 else 255
    while first and reservoir > 0:
        first -= 1
        reservoir -= int(offsets[first + 1]) - int(offsets[first]) - overhead
    return first, -(-(stop + delay) // step)


def _by_ffmpeg(layout: AudioLayout, data: bytes | memoryview, start: int, stop: int) -> Samples:
    codec, _, frames, rate, channels, detail, _ = layout
    if codec == JOINED_MP3:
        data = _without_joints(bytes(data), rate, channels)
    step = _STRIDE * _frame_length(rate)
    origin, end = (entry * step - (detail & 0xFFFF) for entry in _entries(layout, start, stop))
    # All that was read is asked for, since FFmpeg leaves out a frame that it cannot decode.
    samples = packets.decode(
        packets.Track("mp3float", b"", rate, channels), [data], min(end, frames) - origin
    )
    if samples is None:
        raise damaged("an MP3 frame cannot be decoded")
    return samples[start - origin : stop - origin]


def _without_joints(data: bytes, rate: int, channels: int) -> bytes:
    sizes = _frame_sizes(data[1] >> 3 & 3, data[2] >> 2 & 3)
    _, end = _run_of_frames(data, 0, sizes, channels == 1)
    parts = [data[:end]]
    while True:
        offsets, end = _run_of_frames(data, _after_joint(data, end), sizes, channels == 1)
        if not offsets:
            return b"".join(parts)
        _take_tag_frame(data, offsets, rate, channels)
        parts.append(data[offsets[0] if offsets else end : end])
