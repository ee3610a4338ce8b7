"""Decode packets that were taken from the middle of a file, with a bare FFmpeg decoder."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from .ffmpeg import bare_packet, samples_of
from .samples import Samples

MAX_SAMPLES = 1 << 27  # FFmpeg counts a frame's bytes in a C int.


class Track(NamedTuple):
    """What a container would tell the decoder."""

    decoder: str  # FFmpeg's name for it.
    setup: bytes  # What it needs before the first packet.
    rate: int
    channels: int


def decode(track: Track, packets: Iterable[bytes | memoryview], frames: int) -> Samples | None:
    """The first `frames` frames that a new decoder gives, or None if it fails or gives fewer.

    Packets of MP3 and AAC tell where they end, so a run of them may be given as one, which is quicker.
    """
    import av

    decoder: Any = av.CodecContext.create(track.decoder, "r")
    decoder.thread_count, decoder.extradata = 1, track.setup or None
    joined = av.AudioFifo()
    try:
        for packet in [*map(bare_packet, packets), None]:  # None asks for the frames that it still holds.
            for frame in decoder.decode(packet):
                joined.write(frame)
    except (av.FFmpegError, ValueError):  # The second is for a frame of another format.
        return None
    whole = joined.read(frames)
    if whole is None or (whole.sample_rate, whole.layout.nb_channels) != (track.rate, track.channels):
        return None
    return samples_of([whole])
