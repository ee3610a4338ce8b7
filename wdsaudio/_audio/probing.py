"""Recognise a file by its content, and check all of it by decoding it."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import xxhash

from .._base.errors import DataError
from . import flac_frames, mp3, seeking, uncompressed, wav
from .layout import AudioLayout, DamagedError, Probe, Read, check_fits_memory, check_length, check_size
from .samples import MAX_MP4_PADDING, Floats, Samples, Stream, as_floats, channels_first, checked_peak
from .spans import stream_of_spans
from .streams import open_stream

T = TypeVar("T")


def decode_bytes(data: bytes) -> tuple[Floats, int]:
    """A whole file as float32 [channels, frames], and its rate."""
    source, samples = decode_whole(data)
    return channels_first(samples), source.rate


def probe(data: bytes) -> Probe:
    """Decode a file once, a block at a time, and refuse it unless all of it is sound."""
    return _consume(data, _measure_and_index)


def agrees_with_index(found: Probe, frames: int, rate: int, channels: int) -> bool:
    """Whether an index describes this file. Its length for an MP4 may include the last packet's padding."""
    layout, padding = found.layout, MAX_MP4_PADDING if found.extension == "m4a" else 0
    return (layout.rate, layout.channels) == (rate, channels) and 0 <= frames - layout.frames <= padding


def describe(data: bytes) -> Stream:
    """A file's format, without decoding all of it."""
    return _consume(data, lambda source, _layout, _read: source)


def decode_whole(data: bytes) -> tuple[Stream, Samples]:
    """A whole file in its own sample type, under the same checks as `probe`."""
    return _consume(data, _collect)


def _measure_and_index(source: Stream, layout: AudioLayout, read: Read) -> Probe:
    """Also find the quickest route to the file's crops that gives the samples which were measured."""
    if draft := seeking.draft(source, read, layout.size):
        blocks = iter(source.blocks)
        first = list(islice(blocks, 1))
        found = _measure(source._replace(blocks=chain(first, blocks)), layout)
        return found._replace(layout=seeking.with_table(found.layout, read, *draft, head=first[0]))
    found = _measure(source, layout)
    if source.extension in uncompressed.EXTENSIONS and (located := uncompressed.locate(found.layout, read)):
        with suppress(DataError):
            if _measure(stream_of_spans(located, read), located).digest == found.digest:
                return found._replace(layout=located)
    return found


def _measure(source: Stream, layout: AudioLayout) -> Probe:
    """The digest covers an MP4's padding too, so that it stays what indexes already hold for the file."""
    digest = xxhash.xxh3_64(seed=source.rate << 16 | source.channels)
    peak = 0.0
    frames = 0
    for block in source.blocks:
        frames += len(block)
        check_length(frames, source.rate)
        peak = max(peak, checked_peak(block))
        digest.update(as_floats(block).data)
    check_length(frames, source.rate)
    return Probe(layout._replace(frames=source.length(frames)), source.extension, peak, digest.intdigest())


def _collect(source: Stream, *_: object) -> tuple[Stream, Samples]:
    check_fits_memory(source.claimed * source.channels)
    blocks = []
    count = 0
    for block in source.blocks:
        checked_peak(block)
        blocks.append(block)
        count += block.size
        check_fits_memory(count)
    check_length(count // source.channels, source.rate)
    samples = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
    return source, samples[: source.length(len(samples))]


def _consume(data: bytes, consumer: Callable[[Stream, AudioLayout, Read], T]) -> T:
    """Give the consumer the file's samples, from the same decoder that will later give its spans."""
    size = len(data)
    if not size:
        raise DataError("the file is empty (0 bytes); remove it or restore it")
    check_size(size)
    data = bytes(data)
    view = memoryview(data)

    def read(start: int, stop: int) -> memoryview:
        return view[start:stop]

    if layout := wav.parse(read, size) or flac_frames.parse(data) or mp3.parse(data):
        check_length(layout.frames, layout.rate)
        # Our decoders refuse a few valid files, so FFmpeg has the last word on what is damaged.
        with suppress(DamagedError):
            return consumer(stream_of_spans(layout, read), layout, read)
    layout, source = open_stream(read, size)
    with source:
        if source.claimed:
            check_length(source.claimed, source.rate)
        return consumer(source, layout, read)
