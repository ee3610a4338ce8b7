"""Decode any format from its start with the FFmpeg inside PyAV, which is imported on first use.

FFmpeg is built to play on past damage, so what it gives is checked against the file's own clock and length.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import DataError
from .file import CallbackFile
from .flac_frames import is_whole_frame, position_of
from .layout import Read, check_format, check_length, damaged
from .samples import Samples, Stream, signed

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream
    from av.container import InputContainer

# The only demuxers allowed, with their extensions. None is a playlist, so none names other files.
_EXTENSIONS = {
    **{name: name for name in ("aac", "ac3", "aiff", "amr", "ape", "au", "caf", "eac3", "flac", "mp3")},
    **{name: name for name in ("ogg", "tta", "w64", "wav", "wv")},
    "asf": "wma",
    "matroska": "webm",
    "mov": "m4a",
    "nistsphere": "sph",
}
_EXTENSIONS_BY_CODEC = {
    ("ogg", "opus"): "opus",
    ("ogg", "speex"): "spx",
    ("mp3", "mp2float"): "mp2",
    ("mp3", "mp2"): "mp2",
}
_OPTIONS = {"format_whitelist": ",".join(_EXTENSIONS), "protocol_whitelist": "none"}
_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_BLOCK_FRAMES = 1 << 14
_READ_BYTES = 1 << 16

# Demuxers whose duration is read from a header rather than estimated from the bytes that are there.
_STATED_DURATIONS = ("aiff", "ape", "au", "flac", "mov", "nistsphere", "tta", "wv")
_PADDING_SECONDS = 0.1
_MP3_PADDING_FRAMES = 2304  # FFmpeg 7 counts the encoder's delay and padding in the duration.
# How far timestamps may jump, in seconds, in demuxers that skip to the next sound packet.
_MAX_GAPS = {"flac": 1e-6, "matroska": 0.25, "asf": 0.5}


def stream(read: Read, size: int) -> Stream:
    return Stream.begin(_decode(read, size))


def _decode(read: Read, size: int) -> Generator[Stream | Samples, None, None]:
    file = CallbackFile(read, size)
    with _opened(file) as container:
        for item in _head_and_blocks(container):
            file.raise_read_error()
            yield item


def opened(read: Read, size: int) -> AbstractContextManager[InputContainer]:
    return _opened(CallbackFile(read, size))


@contextmanager
def _opened(file: CallbackFile) -> Iterator[InputContainer]:
    import av

    # Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is given this argument.
    tags: Any = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
    with file:
        try:
            with av.open(file, "r", container_options=_OPTIONS, buffer_size=_READ_BYTES, **tags) as container:
                yield container
        except av.FFmpegError as error:
            raise DataError(
                f"the audio cannot be decoded ({error.strerror}): it is damaged or not in a supported "
                "format; restore the file, or convert it to WAV or FLAC"
            ) from None


def lead_in_left(read: Read, size: int) -> int:
    """The frames of an Opus encoder's lead-in that `stream` leaves at the start of a Matroska file.

    Both the container and the codec state the lead-in, and FFmpeg believes the container. But older versions
    of FFmpeg wrote too little there for audio that was not recorded at 48 kHz.
    """
    import av

    with opened(read, size) as container:
        track = container.streams.audio[0]
        if track.codec_context.name != "opus":
            return 0
        bare: Any = av.CodecContext.create("opus", "r")
        bare.extradata = track.codec_context.extradata
        by_container = by_codec = 0
        for packet in container.demux(track):
            if not packet.size or (by_container and by_codec):
                break
            by_container += sum(frame.samples for frame in track.decode(packet))
            by_codec += sum(frame.samples for frame in bare.decode(bare_packet(bytes(packet))))
    return max(0, by_container - by_codec)


def bare_packet(data: bytes | memoryview) -> Any:
    """A packet without the side data in which a container tells the decoder to drop frames.

    FFmpeg allocates it, and so it is followed by the 64 bytes of zeros that decoders may read.
    """
    import av

    packet = av.Packet(len(data))
    packet.update(bytes(data))
    return packet


def _head_and_blocks(container: InputContainer) -> Iterator[Stream | Samples]:
    if not container.streams.audio or container.streams.audio[0].codec_context is None:
        raise DataError("the file has no audio in a supported codec; convert it to WAV or FLAC")
    track = container.streams.audio[0]
    codec = track.codec_context.codec
    demuxer = container.format.name.split(",")[0]
    seconds = _stated_seconds(container, track, demuxer)
    pending: list[AudioFrame] = []
    frames = delivered = rate = 0
    # FLAC that states its length begins at time 0. Anything else may have been cut from a longer stream, as
    # by `ffmpeg -f segment`, whose parts keep their frames' numbers.
    begins = 0 if demuxer == "flac" and track.codec_context.extradata and track.duration else math.inf
    for frame in _checked(_frames(container, track, demuxer), begins, _MAX_GAPS.get(demuxer, math.inf)):
        if not rate:  # The format is certain only once a frame is decoded.
            rate, channels = frame.sample_rate, frame.layout.nb_channels
            check_format(rate, channels)
            extension = _EXTENSIONS_BY_CODEC.get((demuxer, codec.name), _EXTENSIONS[demuxer])
            yield Stream(extension, rate, channels, not codec.lossless, round(seconds * rate))
        pending.append(frame)
        frames += frame.samples
        if frames - delivered >= _BLOCK_FRAMES:
            yield samples_of(pending)
            pending, delivered = [], frames
    if not frames:
        check_length(frames, rate)
    if pending:
        yield samples_of(pending)
    exact = codec.lossless and demuxer not in ("matroska", "mov")
    padding = 0 if exact else max(_PADDING_SECONDS, _MP3_PADDING_FRAMES / rate * (demuxer == "mp3"))
    if frames < round((seconds - padding) * rate):
        raise damaged(f"the file is truncated, with {frames / rate:.3f} of its {seconds:.3f} seconds")


def _stated_seconds(container: InputContainer, track: AudioStream, demuxer: str) -> float:
    """The duration that the file states for this track, or 0."""
    if demuxer == "matroska" and len(container.streams) == 1:
        return max(0, (container.duration or 0) - (container.start_time or 0)) / 1e6
    # An MP3 starts after time 0 only if it has the encoder's header, which also counts its frames.
    stated = demuxer in _STATED_DURATIONS or (demuxer == "mp3" and track.start_time)
    return float(track.duration * track.time_base) if stated and track.duration and track.time_base else 0


def _frames(container: InputContainer, track: AudioStream, demuxer: str) -> Iterator[AudioFrame]:
    import av

    track.codec_context.thread_count = 1
    if track.codec_context.codec.lossless:
        track.codec_context.options = {"err_detect": "crccheck+explode"}
    junk, last = False, None
    for packet in container.demux(track):
        if demuxer == "flac" and packet.size and packet.pts is None:
            raise damaged("a FLAC frame has no valid header")
        # If one of the first frames is lost, FFmpeg shifts the times of those before it to close the gap.
        if demuxer == "flac" and packet.size and not last and packet.pts != position_of(bytes(packet)):
            raise damaged("one of the first FLAC frames is broken")
        last = packet if packet.size else last
        try:
            frames = track.decode(_with_padding(packet, track) if demuxer == "mov" else packet)
        except av.InvalidDataError:
            # Taggers leave all sorts of things after the last frame of an MP3.
            if demuxer != "mp3":
                raise
            junk = True
            continue
        if junk and frames:
            raise damaged("an MP3 frame cannot be decoded")
        yield from frames
    # FFmpeg's parser joins broken frames at the end to the last sound one, and its decoder may ignore them.
    if demuxer == "flac" and not track.duration and last and not is_whole_frame(bytes(last)):
        raise damaged("the FLAC file ends in a broken frame")


def _with_padding(packet: Any, track: AudioStream) -> Any:
    """An MP4's packet that decodes whole, although the track may end inside it.

    Only newer versions of FFmpeg drop that padding, and the length in an index may include it. So it is
    always decoded, and `Stream.length` leaves it out of a new clip.
    """
    if not packet.size or packet.is_discard or (packet.pts or 0) <= 0:
        return packet
    is_near_end = ((track.duration or 0) - packet.pts) * packet.time_base < 1
    return bare_packet(bytes(packet)) if is_near_end else packet


def _checked(frames: Iterator[AudioFrame], due: float, max_gap: float) -> Iterator[AudioFrame]:
    first_kind = None
    for frame in frames:
        if not frame.samples:
            continue
        kind = frame.sample_rate, frame.layout.nb_channels, frame.format.name
        first_kind = first_kind or kind
        if kind != first_kind:
            raise DataError("the sample rate, channels or bit depth change in mid-stream; re-encode the file")
        if (time := frame.time) is None:
            time = due
        if time - due > max_gap:
            raise damaged(f"{time - due:.3f} seconds are missing at {due:.3f} s")
        yield frame
        due = time + frame.samples / frame.sample_rate


def samples_of(frames: list[AudioFrame]) -> Samples:
    """The samples of frames of one format."""
    from av.audio.plane import AudioPlane

    form, channels = frames[0].format, frames[0].layout.nb_channels
    dtype = np.dtype(_TYPES[form.packed.name])
    planes, width = (channels, dtype.itemsize) if form.is_planar else (1, channels * dtype.itemsize)
    parts: list[Any] = []
    for index in range(planes):
        for frame in frames:
            plane, size = AudioPlane(frame, index), frame.samples * width
            parts.append(plane if plane.buffer_size == size else memoryview(plane)[:size])  # Drop padding.
    samples = signed(np.frombuffer(parts[0] if len(parts) == 1 else b"".join(parts), dtype))
    return samples.reshape(channels, -1).T if form.is_planar else samples.reshape(-1, channels)
