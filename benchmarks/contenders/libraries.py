"""The libraries that a peer can decode a window of a file with, each used as quickly as it allows."""

import io
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import av
import numpy as np
import soundfile
from miniaudio import ffi, lib
from numpy.typing import NDArray

Samples = NDArray[np.float32]
# Fills [frames] or [frames, channels] from a path or bytes, starting at a frame.
Reader = Callable[[Any, int, Samples], None]

PCM_SCALE = np.float32(2**-15)
WAV_HEADER = 44  # bytes, in every clip of the corpora
PRE_ROLL_SECONDS = 0.08  # What RFC 7845 asks for before a place in Opus. It also covers MP3's reservoir here.


def read_pcm(source: str | bytes, start: int, out: Samples) -> None:
    """Mono 16-bit WAV, for a user who knows the files so well that no header need be parsed."""
    offset = WAV_HEADER + 2 * start
    if isinstance(source, str):
        file = os.open(source, os.O_RDONLY)
        source, offset = os.pread(file, 2 * len(out), offset), 0
        os.close(file)
    np.multiply(np.frombuffer(source, "<i2", len(out), offset), PCM_SCALE, out=out)


def read_soundfile(source: str | bytes, start: int, out: Samples) -> None:
    with soundfile.SoundFile(source if isinstance(source, str) else io.BytesIO(source)) as file:
        if start:
            file.seek(start)
        file.read(out=out, fill_value=0)


def read_dr_flac(source: str | bytes, start: int, out: Samples) -> None:
    """Through miniaudio's C bindings. Of a file, only what the seek and the crop touch is read."""
    if isinstance(source, str):
        flac = lib.ma_dr_flac_open_file(os.fsencode(source), ffi.NULL)
    else:
        flac = lib.ma_dr_flac_open_memory(source, len(source), ffi.NULL)
    lib.ma_dr_flac_seek_to_pcm_frame(flac, start)
    frames = lib.ma_dr_flac_read_pcm_frames_f32(flac, len(out), ffi.from_buffer("float[]", out))
    lib.ma_dr_flac_close(flac)
    if frames != len(out):
        raise ValueError(f"dr_flac gave {frames} of {len(out)} frames")


def read_dr_mp3(source: str | bytes, start: int, out: Samples) -> None:
    mp3 = ffi.new("ma_dr_mp3 *")
    if isinstance(source, str):
        lib.ma_dr_mp3_init_file(mp3, os.fsencode(source), ffi.NULL)
    else:
        lib.ma_dr_mp3_init_memory(mp3, source, len(source), ffi.NULL)
    lib.ma_dr_mp3_seek_to_pcm_frame(mp3, start)
    frames = lib.ma_dr_mp3_read_pcm_frames_f32(mp3, len(out), ffi.from_buffer("float[]", out))
    lib.ma_dr_mp3_uninit(mp3)
    out[frames:] = 0


def read_pyav(source: str | bytes, start: int, out: Samples, container: str, codec: str) -> None:
    """The container and the codec are named, so that FFmpeg need not look for them."""
    file, options = source if isinstance(source, str) else io.BytesIO(source), {"probesize": "32"}
    with av.open(file, "r", container, container_options=options) as opened:
        track: Any = opened.streams.audio[0]
        decoder = track.codec_context
        rate, tick = decoder.sample_rate or 48000, float(track.time_base)
        if codec == "libopus":
            decoder = av.CodecContext.create(
                codec,
                "r",
            )
            decoder.extradata, decoder.layout = track.codec_context.extradata, track.codec_context.layout
            decoder.options = {"request_sample_fmt": "flt"}
        begin = max(track.start_time or 0, 0) + start / rate / tick
        origin, end = begin - PRE_ROLL_SECONDS / tick, begin + len(out) / rate / tick
        if origin > 0:
            opened.seek(int(origin), stream=track)
        joined, skipped = av.AudioFifo(), None
        for packet in opened.demux(track):
            if packet.size and packet.pts + packet.duration < origin:
                continue
            if packet.size and packet.pts > end:
                break
            for frame in decoder.decode(packet):
                if skipped is None:
                    skipped = max(0, round((begin - frame.pts) * tick * rate)) if start else 0
                frame.pts = None
                joined.write(frame)
        _fill(out, joined.read().to_ndarray()[:, skipped:])


def read_torchcodec(source: str | bytes, start: int, out: Samples) -> None:
    from torchcodec.decoders import AudioDecoder, WavDecoder

    decoder = (
        WavDecoder(source) if isinstance(source, str) and source.endswith(".wav") else AudioDecoder(source)
    )
    rate = decoder.metadata.sample_rate
    # An MP3 stream begins after the encoder's delay.
    begin = (decoder.metadata.begin_stream_seconds_from_header or 0) + start / rate
    _fill(out, decoder.get_samples_played_in_range(begin, begin + len(out) / rate).data.numpy())


def _fill(out: Samples, channels: Samples) -> None:
    for column, samples in zip(out.reshape(len(out), -1).T, channels[:, : len(out)], strict=True):
        column[: len(samples)] = samples
    out[channels.shape[1] :] = 0


# By extension. For the lossless codecs, one library is far ahead of the others.
LIBRARIES: dict[str, dict[str, Reader]] = {
    "wav": {"NumPy": read_pcm},
    "flac": {"dr_flac": read_dr_flac},
    "mp3": {
        "soundfile": read_soundfile,
        "dr_mp3": read_dr_mp3,
        "PyAV": partial(read_pyav, container="mp3", codec="mp3float"),
        "torchcodec": read_torchcodec,
    },
    "opus": {
        "soundfile": read_soundfile,
        "PyAV": partial(read_pyav, container="ogg", codec="opus"),
        "PyAV's libopus": partial(read_pyav, container="ogg", codec="libopus"),
        "torchcodec": read_torchcodec,
    },
}
