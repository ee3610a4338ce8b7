"""Decode some frames of FLAC, reading only the FLAC frames that hold them.

`AudioLayout.detail` is the block size << 8 | bits a sample.
`AudioLayout.seek` has the offset of every FLAC frame.
"""

import io
import struct

import numpy as np
import soundfile

from .. import _kernel
from .layout import AudioLayout, Read, damaged
from .samples import Samples

SOUNDFILE_DEPTHS = (8, 16, 24)
# The marker, then STREAMINFO as the last metadata block, with no frame sizes or MD5.
_HEADER = struct.Struct(">8sHH6xQ16x")
_MARKER = b"fLaC\x80\x00\x00\x22"


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    """A file that soundfile reads straight on."""

    def seekable(self) -> bool:
        return False  # Else every read ends in a seek, which fails in a file that starts at a later frame.


def extent_of_span(layout: AudioLayout, start: int, stop: int) -> tuple[int, int]:
    block, offsets = layout.detail >> 8, layout.seek
    end = -(-stop // block)
    return offsets[start // block], offsets[end] if end < len(offsets) else layout.size


def decode_span(layout: AudioLayout, read: Read, start: int, stop: int) -> Samples | None:
    """None where neither the kernel nor libsndfile can decode it, and the file must go through FFmpeg."""
    block, (low, high) = layout.detail >> 8, extent_of_span(layout, start, stop)
    first, data = start // block, read(low, high)
    if (samples := _kernel.decode_span(layout, data, low, start, stop)) is not None:
        return samples
    if layout.detail & 255 not in SOUNDFILE_DEPTHS:
        return None
    return _by_soundfile(layout, data, stop - first * block)[start - first * block :]


def _by_soundfile(layout: AudioLayout, data: bytes | memoryview, frames: int) -> Samples:
    block, bits = layout.detail >> 8, layout.detail & 255
    facts = layout.rate << 44 | layout.channels - 1 << 41 | bits - 1 << 36 | layout.frames
    try:
        with _Forward(io.BytesIO(_HEADER.pack(_MARKER, block, block, facts) + data)) as file:
            samples: Samples = file.read(frames, "float32", always_2d=True)
    except soundfile.LibsndfileError:
        samples = np.empty(0)
    if len(samples) != frames:
        raise damaged("a FLAC frame is cut short or fails its checksum")
    return samples
