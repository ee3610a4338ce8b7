"""The table of reads, laid out as the kernel takes it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .binding import available, run

_Layout = tuple[int, int, int, int, int, int, Sequence[int]]  # That of _audio/layout.py.

IN_MEMORY, BY_PATH = -1, -2
UNCHECKED = -1
NO_FILTER = -1

# Where a member's bytes are. Each row comes with two buffers: its page of the index, and its source.
_PLACE = [
    "descriptor",  # An open file. Else the source holds the bytes (IN_MEMORY) or the file's path (BY_PATH).
    "offset",  # Of the member's first byte, in the file or the source.
    "size",
    "hashes_at",  # The offset of its chunks' checksums in the page, or UNCHECKED.
]
_STORED = [
    "codec",
    "detail",
    "stored_frames",
    "stored_rate",
    "channels",
    "seek_at",  # The offset of its seek table in the page.
    "seek_words",
]
_SOURCE = [
    "origin",  # The stored frame at which the clip begins. Other source frames count from here.
    "frames",  # The clip's length, in source frames.
    "rate",  # The source's rate times the speed.
    "filter",  # Which of the call's filters resamples it, or NO_FILTER.
    "source_start",  # Only these source frames are needed.
    "source_stop",
]
_OUTPUT = [
    "start",  # The read takes `count` frames of the resampled clip, from this one.
    "count",
    "period",  # Zeros follow them up to here,
    "length",  # then all that is repeated up to here,
    "width",  # and `pad` fills the rest up to here.
    "output",  # Which of the call's arrays is written.
    "out_offset",  # In floats, like the stride from one channel to the next.
    "out_stride",
    "out_channels",
]
_OWNER = ["clip", "member"]  # For Python alone: whose read it is, and the member's place in the schema.


def _integers(*names: str) -> list[tuple[str, type]]:
    return [(name, np.int64) for name in names]


# A member's bytes after the first `skip` go to `out_offset`, and padding fills them up to `width` bytes.
COPY = np.dtype(_integers(*_PLACE, "skip", "out_offset", "width"))
READ = np.dtype([*_integers(*_PLACE, *_STORED, *_SOURCE, *_OUTPUT), ("pad", np.float64), *_integers(*_OWNER)])


def read_from_memory(like: np.void | None = None, **fields: int) -> NDArray[np.void]:
    """A table of one read, of bytes that are not compared with checksums."""
    reads = np.zeros(1, READ) if like is None else np.array([like], READ)
    for name, value in {
        "descriptor": IN_MEMORY,
        "hashes_at": UNCHECKED,
        "filter": NO_FILTER,
        **fields,
    }.items():
        reads[name] = value
    return reads


def decode_span(
    layout: _Layout, data: bytes | memoryview, offset: int, start: int, stop: int
) -> NDArray[np.float32] | None:
    """Frames `start` to `stop` of a file, as [frames, channels], from its bytes that begin at `offset`.

    None if there is no kernel, or it leaves them to Python.
    """
    if not available():
        return None
    codec, size, frames, rate, channels, detail, seek = layout
    planes = np.empty((channels, stop - start), np.float32)
    reads = read_from_memory(
        None,
        offset=-offset,
        size=size,
        codec=codec,
        detail=detail,
        stored_frames=frames,
        stored_rate=rate,
        channels=channels,
        seek_words=len(seek),
        frames=frames,
        source_start=start,
        source_stop=stop,
        out_channels=channels,
        **dict.fromkeys(("count", "period", "length", "width", "out_stride"), stop - start),
    )
    left = bytearray(1)
    run("fill", reads, left, [planes], [np.asarray(seek, np.uint32)], [data], [])
    return None if left[0] else planes.T
