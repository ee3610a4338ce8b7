"""Cut many segments from one recording in a single pass over it."""

import math
import os
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from mmap import ACCESS_READ, mmap
from typing import BinaryIO

import numpy as np

from .._base.errors import DataError
from . import mp3, wav
from .encoding import encode
from .layout import JOINED_MP3, AudioLayout, check_fits_memory
from .samples import Samples, Stream
from .spans import stream_of_spans
from .streams import open_stream

# Start, stop (None: the recording's end), whether they are frames rather than seconds, and channels to keep.
Cut = tuple[float, float | None, bool, Sequence[int] | None]

_SPOOL_BYTES = 32 << 20


def cut(
    path: str | os.PathLike[str],
    cuts: Sequence[Cut],
    codec: str,
    sample_rate: int | None,
    overshoot: float = 0.1,
) -> Iterator[bytes | DataError]:
    """Each segment encoded, or the reason why it cannot be, in the order given.

    One may end up to `overshoot` seconds past the recording: manifests round their times, and decoders differ
    over the padding at the end of lossy files.
    """
    with ExitStack() as stack:
        try:
            source = stack.enter_context(_open(stack.enter_context(open(path, "rb"))))
        except (OSError, DataError) as error:
            yield from [_unreadable(error) if isinstance(error, OSError) else error] * len(cuts)
            return
        # Segments are cut in order of time. Those that are ready before their turn wait in the spool.
        spool = stack.enter_context(tempfile.SpooledTemporaryFile(_SPOOL_BYTES))
        waiting: dict[int, tuple[int, int] | DataError] = {}
        ready = _in_order_of_time(source, cuts, codec, sample_rate, overshoot)
        for turn in range(len(cuts)):
            if turn in waiting:
                place = waiting.pop(turn)
                if isinstance(place, DataError):
                    yield place
                else:
                    spool.seek(place[0])
                    yield spool.read(place[1])
                continue
            for index, result in ready:
                if index == turn:
                    yield result
                    break
                if isinstance(result, DataError):
                    waiting[index] = result
                else:
                    waiting[index] = spool.seek(0, os.SEEK_END), spool.write(result)


def _open(file: BinaryIO) -> Stream:
    def read(start: int, stop: int) -> bytes:
        try:
            file.seek(start)
            return file.read(stop - start)
        except OSError as error:
            raise _unreadable(error) from None

    size = file.seek(0, os.SEEK_END)
    layout = wav.parse(read, size) or _joined_mp3(file)
    return stream_of_spans(layout, read) if layout else open_stream(read, size)[1]


def _joined_mp3(file: BinaryIO) -> AudioLayout | None:
    """FFmpeg, which streams every other MP3 file, fails at the tag between joined ones."""
    with suppress(DataError, OSError, ValueError), mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        if (layout := mp3.parse(data)) and layout.codec == JOINED_MP3:
            return layout
    return None


def _unreadable(error: OSError) -> DataError:
    return DataError(f"the file cannot be read ({error.strerror}); check its path and permissions")


def _in_order_of_time(
    source: Stream, cuts: Sequence[Cut], codec: str, sample_rate: int | None, overshoot: float
) -> Iterator[tuple[int, bytes | DataError]]:
    spans = {}
    for index, (start, stop, in_frames, _) in enumerate(cuts):
        scale = 1 if in_frames else source.rate
        if 0 <= start * scale < math.inf and (stop is None or start * scale < stop * scale < math.inf):
            spans[index] = round(start * scale), None if stop is None else round(stop * scale)
        else:
            yield index, DataError(f"the segment runs from {start} to {stop}; give 0 <= start < end")
    tape = _Tape(source, overshoot)
    for index in sorted(spans, key=lambda index: spans[index][0]):
        try:
            samples = _select(tape.take(*spans[index]), cuts[index][3])
            yield index, encode(samples, source.rate, codec, sample_rate, lossy=source.lossy)
        except DataError as error:
            yield index, error.with_traceback(None)  # The traceback would keep the samples alive.


def _select(samples: Samples, channels: Sequence[int] | None) -> Samples:
    if channels is None:
        return samples
    if not all(0 <= channel < samples.shape[1] for channel in channels):
        raise DataError(
            f"the segment asks for channels {list(channels)} (counted from 0), but the recording has "
            f"{samples.shape[1]}; correct the manifest"
        )
    return samples[:, list(channels)]


class _Tape:
    """Gives spans whose starts never go back, keeping only the blocks that a later span may need."""

    def __init__(self, source: Stream, overshoot: float) -> None:
        self._overshoot = overshoot
        self._source = source
        self._unread = iter(source.blocks)
        self._blocks: deque[tuple[int, Samples]] = deque()
        self._decoded = 0
        self._error: DataError | None = None

    def take(self, start: int, stop: int | None) -> Samples:
        self._advance(start, math.inf if stop is None else stop)
        end, rate = self._source.length(self._decoded), self._source.rate
        if self._error and (stop is None or stop > end):
            raise self._error
        if start >= end or (stop or 0) > end + self._overshoot * rate:
            raise DataError(
                f"the segment reaches {(stop or start) / rate:.3f} s, past the end of the recording at "
                f"{end / rate:.3f} s; correct its times"
            )
        stop = end if stop is None else min(stop, end)
        parts = [block[max(0, start - at) : max(0, stop - at)] for at, block in self._blocks]
        return np.concatenate(parts)

    def _advance(self, start: int, stop: float) -> None:
        while True:
            while self._blocks and self._blocks[0][0] + len(self._blocks[0][1]) <= start:
                self._blocks.popleft()
            if self._decoded >= max(stop, start + 1):
                return
            check_fits_memory((self._decoded - start) * self._source.channels)
            try:
                block = next(self._unread)
            except StopIteration:
                return
            except DataError as error:
                self._error = error
                return
            self._blocks.append((self._decoded, block))
            self._decoded += len(block)
