"""Decode a run of a codec's packets in one call into FFmpeg.

PyAV's decoders make a Python object of every frame and take the GIL back after each, about 140 times in a
3 s crop, so threads wait on one another. FFmpeg's `amovie` filter runs the same decoders in a loop of its
own. It reads only files, so the packets are wrapped in the smallest Matroska file, and named by a `data:`
URL, which holds the file itself. That costs up to a third more than PyAV's own decoder, so a process's main
thread, which shares the GIL with no other worker, uses the decoder where it can.
"""

import base64
import gc
import struct
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .ffmpeg import samples_of
from .samples import Samples

# FFmpeg counts a frame's bytes, and a URL's, in a C int.
MAX_SAMPLES = 1 << 27

_EBML, _DOC_TYPE, _SEGMENT, _INFO, _TIMESTAMP_SCALE = 0x1A45DFA3, 0x4282, 0x18538067, 0x1549A966, 0x2AD7B1
_TRACKS, _TRACK, _NUMBER, _TYPE, _CODEC, _CODEC_PRIVATE = 0x1654AE6B, 0xAE, 0xD7, 0x83, 0x86, 0x63A2
_AUDIO, _RATE, _CHANNELS, _CLUSTER, _TIMESTAMP, _BLOCK = 0xE1, 0xB5, 0x9F, 0x1F43B675, 0xE7, 0xA3
_BLOCK_GROUP, _GROUPED_BLOCK, _DISCARD_PADDING = 0xA0, 0xA1, 0x75A2
_OF_TRACK_1, _KEYFRAME_OF_TRACK_1 = b"\x81\0\0\0", b"\x81\0\0\x80"  # Both at time 0.
_BLOCK_HEAD = np.dtype([("name", "u1"), ("size", ">u8"), ("rest", "S4")])
_DECODERS = {b"A_MPEG/L3": "mp3float", b"A_AAC": "aac"}


class Track(NamedTuple):
    codec: bytes  # Matroska's name for it.
    setup: bytes  # What its decoder needs before the first packet.
    rate: int
    channels: int


def block(packet: bytes | memoryview) -> bytes:
    return _element(_BLOCK, _KEYFRAME_OF_TRACK_1, packet)


def padded_block(packet: bytes, padding_seconds: float) -> bytes:
    """A packet whose last part is padding, which the decoder drops."""
    nanoseconds = round(padding_seconds * 1e9).to_bytes(8)
    return _element(
        _BLOCK_GROUP, _element(_GROUPED_BLOCK, _OF_TRACK_1, packet), _element(_DISCARD_PADDING, nanoseconds)
    )


def blocks(data: bytes, borders: NDArray[np.int64]) -> bytes:
    """A block for each packet that lies between two borders.

    Matroska's lacing would be less work, but FFmpeg's Opus decoder reads past the end of a packet, and gives
    other samples unless it finds the zeros that follow a block.
    """
    heads = np.empty(len(borders) - 1, _BLOCK_HEAD)
    heads["name"], heads["rest"] = _BLOCK, _KEYFRAME_OF_TRACK_1
    heads["size"] = borders[1:] - borders[:-1] + (1 << 56 | len(_KEYFRAME_OF_TRACK_1))
    head_bytes = np.arange(heads.nbytes) + (borders[:-1] - borders[0]).repeat(heads.itemsize)
    result = np.empty(heads.nbytes + borders[-1] - borders[0], np.uint8)
    is_packet = np.ones(len(result), bool)
    is_packet[head_bytes] = False
    result[head_bytes] = heads.view(np.uint8)
    result[is_packet] = np.frombuffer(data, np.uint8)[borders[0] : borders[-1]]
    return result.tobytes()


def decode_run(track: Track, run: bytes | memoryview, frames: int) -> Samples | None:
    """As `decode`, for MP3 and AAC. Their packets tell where they end, so a run of them passes as one."""
    if threading.current_thread() is not threading.main_thread():
        # It must be the only block: some versions of `amovie` take one frame a packet until the last.
        return decode(track, block(run), frames)
    import av

    decoder: Any = av.CodecContext.create(_DECODERS[track.codec], "r")
    decoder.thread_count, decoder.extradata = 1, track.setup or None
    # Decoders read up to 64 bytes past a packet's end. Only one that FFmpeg allocates has room for that.
    packet, joined = av.Packet(len(run)), av.AudioFifo()
    packet.update(bytes(run))
    try:
        for frame in decoder.decode(packet):
            joined.write(frame)
    except (av.FFmpegError, ValueError):  # The second is for a frame of another format.
        return None
    return _if_expected(joined.read(frames), track, frames)


def decode(track: Track, blocks: bytes, frames: int) -> Samples | None:
    """The first `frames` frames that a new decoder gives, or None if it fails or gives fewer."""
    import av
    import av.filter

    url = "data:audio/x-matroska;base64," + base64.b64encode(_matroska(track, blocks)).decode()
    graph: Any = av.filter.Graph()
    if hasattr(graph, "threads"):  # Older versions of PyAV cannot keep a graph from starting idle threads.
        graph.threads = 1
    try:
        source = graph.add(
            "amovie", filename=url, format_name="matroska", format_opts="probesize=32", dec_threads="1"
        )
        sink = graph.add("abuffersink")
        source.link_to(sink)
        graph.configure()
        graph.set_audio_frame_size(frames)
        frame = sink.pull()
    except av.FFmpegError:
        return None
    finally:
        _forget_filters(graph)
    return _if_expected(frame, track, frames)


def _if_expected(frame: Any, track: Track, frames: int) -> Samples | None:
    if frame is None:
        return None
    found = frame.samples, frame.sample_rate, frame.layout.nb_channels
    return samples_of([frame]) if found == (frames, track.rate, track.channels) else None


def _forget_filters(graph: object) -> None:
    """Let a graph be freed when it is dropped.

    PyAV's graph and filters refer to each other, so their megabytes would wait for the garbage collector,
    which doubles the cost of a crop, and which some training loops turn off.
    """
    for registry in gc.get_referents(graph):
        if type(registry) in (dict, list):
            registry.clear()


def _matroska(track: Track, blocks: bytes) -> bytes:
    audio = _element(_RATE, struct.pack(">d", track.rate)), _element(_CHANNELS, track.channels.to_bytes(2))
    entry = _element(
        _TRACK,
        _element(_NUMBER, b"\1"),
        _element(_TYPE, b"\2"),
        _element(_CODEC, track.codec),
        _element(_CODEC_PRIVATE, track.setup),
        _element(_AUDIO, *audio),
    )
    return _element(_EBML, _element(_DOC_TYPE, b"matroska")) + _element(
        _SEGMENT,
        _element(_INFO, _element(_TIMESTAMP_SCALE, (1_000_000).to_bytes(3))),
        _element(_TRACKS, entry),
        _element(_CLUSTER, _element(_TIMESTAMP, b"\0"), blocks),
    )


def _element(name: int, *parts: bytes | memoryview) -> bytes:
    """Its name, its size in eight bytes of which the first is 1, and its content."""
    head = name << 64 | 1 << 56 | sum(map(len, parts))
    return b"".join((head.to_bytes((head.bit_length() + 7) // 8), *parts))
