"""PCM in WAV files (RIFF, big-endian RIFX, RF64), read as a NumPy view of only the span's bytes.

`AudioLayout.detail` is the offset of the first sample << 8 | big-endian << 5 | float << 4 | bytes a sample.
PADDED_PCM has the same `detail`, and 24-bit samples in the lower three bytes of four.
"""

import struct

import numpy as np

from .layout import (
    A_LAW,
    FFMPEG,
    MU_LAW,
    PADDED_PCM,
    PCM,
    AudioLayout,
    Read,
    check_format,
    check_size,
    damaged,
)
from .samples import Samples, signed

_INTEGER, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_IS_FLOAT, _IS_BIG_ENDIAN = 16, 32
_WIDTHS = {_INTEGER: (1, 2, 3, 4, 8), _FLOAT: (4, 8)}
_TELEPHONE_ROUTES = {6: A_LAW, 7: MU_LAW}
_MAX_CHUNKS = 1000
_SCAN_FRAMES = 1 << 16
_AUDIBLE_EXPONENTS = np.arange(127 - 48, 127 + 25)  # Of float32.


def parse(read: Read, size: int) -> AudioLayout | None:
    """The layout of an uncompressed WAV file, or None for anything else. Refuses any truncated WAV file."""
    head = bytes(read(0, min(size, 12)))
    if head[:4] not in (b"RIFF", b"RIFX", b"RF64", b"BW64") or head[8:] != b"WAVE":
        return None
    order = ">" if head[:4] == b"RIFX" else "<"
    chunks = _chunks_up_to_data(read, size, order)
    if b"data" not in chunks:
        raise damaged("the WAV file has no data chunk")

    def body(name: bytes) -> bytes:
        offset, length = chunks.get(name, (0, 0))
        return bytes(read(offset, min(offset + min(length, 40), size))) if length else b""

    offset, claimed = chunks[b"data"]
    if claimed == 0xFFFFFFFF and len(sizes := body(b"ds64")) >= 16:
        claimed = int.from_bytes(sizes[8:16], "little")
    finished = struct.unpack_from(order + "I", head, 4)[0] + 8 == size
    length = _data_length(claimed, size - offset, finished)

    fmt = body(b"fmt ")
    if len(fmt) < 16:
        return None
    tag, channels, rate, _, frame_size, bits = struct.unpack_from(order + "HHIIHH", fmt)
    check_format(rate, channels)
    if tag == _EXTENSIBLE and len(fmt) >= 28:
        (tag,) = struct.unpack_from(order + "I", fmt, 24)
    width = (bits + 7) // 8
    if tag in _TELEPHONE_ROUTES and (bits, frame_size) == (8, channels):
        detail = offset << 8 | _TELEPHONE_ROUTES[tag]
        return AudioLayout(FFMPEG, size, length // frame_size, rate, channels, detail, ())
    padded = (tag, bits, frame_size) == (_INTEGER, 24, 4 * channels)
    width += padded
    if tag in _WIDTHS and frame_size > width * channels:
        raise damaged(f"the WAV header gives {frame_size} bytes a frame for {channels} x {bits} bits")
    if width not in _WIDTHS.get(tag, ()) or frame_size != width * channels:
        return None
    detail = pcm_detail(offset, width, is_float=tag == _FLOAT, is_big_endian=order == ">")
    layout = AudioLayout(PCM, size, length // frame_size, rate, channels, detail, ())
    return layout._replace(codec=_codec_of_24_in_32_bits(layout, read)) if padded else layout


def pcm_detail(offset: int, width: int, *, is_float: bool, is_big_endian: bool) -> int:
    return offset << 8 | _IS_BIG_ENDIAN * is_big_endian | _IS_FLOAT * is_float | width


def _codec_of_24_in_32_bits(layout: AudioLayout, read: Read) -> int:
    """The format wants the upper three bytes used, but ALSA uses the lower three. Only the samples tell."""
    upper = zero_above = sign_above = like_floats = True
    below_zero = False
    for start in range(0, layout.frames, _SCAN_FRAMES):
        words = decode_span(layout, read, start, min(start + _SCAN_FRAMES, layout.frames))
        upper &= not (words & 255).any()
        zero_above &= not (words >> 24).any()
        sign_above &= np.array_equal(words << 8 >> 8, words)
        exponents = words[words != 0] >> 23 & 255
        like_floats &= bool(np.isin(exponents, _AUDIBLE_EXPONENTS).all())
        below_zero |= bool((words & 1 << 23).any())
    if zero_above and below_zero:
        return PADDED_PCM
    if upper and (zero_above or not like_floats):  # Cool Edit wrote floats under such a header.
        return PCM
    if zero_above or sign_above:
        return PADDED_PCM
    raise damaged("the WAV header says 24 bits in 4 bytes, but the samples are of another kind")


def _chunks_up_to_data(read: Read, size: int, order: str) -> dict[bytes, tuple[int, int]]:
    chunks: dict[bytes, tuple[int, int]] = {}
    offset = 12
    for _ in range(_MAX_CHUNKS):
        if b"data" in chunks or offset + 8 > size:
            break
        name, length = struct.unpack(order + "4sI", read(offset, offset + 8))
        chunks[name] = offset + 8, length
        offset += 8 + length
        if length % 2 and offset < size:
            offset += _is_padded(bytes(read(offset, min(offset + 5, size))))
    return chunks


def _is_padded(following: bytes) -> bool:
    """A zero byte should follow an odd chunk. Some writers leave it out, and some put any byte there."""
    return following[1:] in (b"data", b"fmt ", b"fact", b"LIST") or not following[:1].isalnum()


def _data_length(claimed: int, present: int, finished: bool) -> int:
    # A program that writes to a pipe cannot go back. It leaves 0, or about a whole number of GB or GiB.
    if claimed == 0 and not finished:
        return present
    if claimed <= present:
        return claimed
    if -claimed % 2**30 <= 2**16 or -claimed % 10**9 <= 128:
        return present
    raise damaged(f"the WAV file is truncated, with {present:,} of its {claimed:,} bytes of audio")


def extent_of_span(layout: AudioLayout, start: int, stop: int) -> tuple[int, int]:
    offset, frame_size = layout.detail >> 8, (layout.detail & 15) * layout.channels
    return offset + start * frame_size, offset + stop * frame_size


def _bytes_of(layout: AudioLayout, read: Read, start: int, stop: int) -> bytes | memoryview:
    low, high = extent_of_span(layout, start, stop)
    data = read(low, high)
    if len(data) != high - low:
        raise damaged("the WAV file ends early")
    return data


def decode_span(layout: AudioLayout, read: Read, start: int, stop: int) -> Samples:
    detail, channels = layout.detail, layout.channels
    data, width = _bytes_of(layout, read, start, stop), detail & 15
    if detail & 255 == 2:
        return np.ndarray((stop - start, channels), "<i2", data)
    order = ">" if detail & _IS_BIG_ENDIAN else "<"
    if width == 3:
        return _widen_24_bits(data, order).reshape(-1, channels)
    kind = "f" if detail & _IS_FLOAT else "u" if width == 1 else "i"
    return signed(np.ndarray((stop - start, channels), f"{order}{kind}{width}", data))


def decode_padded_span(layout: AudioLayout, read: Read, start: int, stop: int) -> Samples:
    return decode_span(layout, read, start, stop) << 8


def _widen_24_bits(data: bytes | memoryview, order: str) -> Samples:
    # Overlapping 32-bit words, each a sample with its neighbour's byte as the lowest, which is masked off.
    padded = b"".join((b"\0", data) if order == "<" else (data, b"\0"))
    samples: Samples = np.ndarray(len(data) // 3, order + "i4", padded, strides=(3,)) & -256
    return samples


def encode(samples: Samples, rate: int, bits: int) -> bytes:
    """Written here because libsndfile stamps the time of day on float files."""
    frames, channels = samples.shape
    frame_size = channels * bits // 8
    length = frames * frame_size
    check_size(length + 45)
    data = np.ascontiguousarray(samples, samples.dtype.newbyteorder("<")).view(np.uint8)
    if bits == 24:
        data = np.ascontiguousarray(data.reshape(-1, 4)[:, 1:])
    tag = _FLOAT if samples.dtype.kind == "f" else _INTEGER
    pad = bytes(length % 2)
    riff = struct.pack("<4sI4s", b"RIFF", 36 + length + len(pad), b"WAVE")
    fmt = struct.pack("<4sIHHIIHH", b"fmt ", 16, tag, channels, rate, rate * frame_size, frame_size, bits)
    return b"".join((riff, fmt, struct.pack("<4sI", b"data", length), data.data, pad))
