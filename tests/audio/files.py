"""Audio files made by real encoders, and ways to read them."""

import io
import struct
from functools import cache

import av
import numpy as np
import soundfile

from wdsaudio._audio import ogg, probe

# Name: container, encoder, rate.
BY_FFMPEG = {
    "aac": ("adts", "aac", 16000),
    "m4a": ("mp4", "aac", 16000),
    "alac": ("mp4", "alac", 16000),
    "webm": ("webm", "libopus", 48000),
    "opus": ("ogg", "libopus", 48000),
    "wma": ("asf", "wmav2", 16000),
    "mp3": ("mp3", "libmp3lame", 48000),
    "mp2": ("mp2", "mp2", 48000),
    "wv": ("wv", "wavpack", 16000),
    "oga": ("ogg", "flac", 16000),
}
# Name: container, subtype.
BY_LIBSNDFILE = {
    "wav": ("WAV", "PCM_16"),
    "wav24": ("WAVEX", "PCM_24"),
    "float": ("WAV", "FLOAT"),
    "ulaw": ("WAV", "ULAW"),
    "adpcm": ("WAV", "IMA_ADPCM"),
    "flac": ("FLAC", "PCM_16"),
    "flac24": ("FLAC", "PCM_24"),
    "ogg": ("OGG", "VORBIS"),
    "aiff": ("AIFF", "PCM_16"),
    "au": ("AU", "PCM_16"),
    "caf": ("CAF", "PCM_16"),
    "w64": ("W64", "PCM_16"),
    "sph": ("NIST", "PCM_16"),
}
KINDS = [*BY_FFMPEG, *BY_LIBSNDFILE]


def sound(frames, channels=1, seed=0):
    """A tone with bursts of noise, float32 [channels, frames], on the steps of 16-bit PCM."""
    time = np.arange(frames)
    noise = np.random.default_rng(seed).uniform(-0.4, 0.4, (channels, frames)) * (time // 3000 % 2)
    return (np.rint((0.3 * np.sin(time / 9) + noise) * 32768) / 32768).astype(np.float32)


def by_libsndfile(audio, rate=16000, container="WAV", subtype="PCM_16", **options):
    file = io.BytesIO()
    soundfile.write(file, audio.T, rate, subtype, format=container, **options)
    return file.getvalue()


def by_ffmpeg(audio, rate, container, encoder, bit_rate=64000, encoding=None, **options):
    file = io.BytesIO()
    layout = {1: "mono", 2: "stereo", 6: "5.1"}.get(len(audio), f"{len(audio)}c")
    with av.open(file, "w", format=container, options=options) as output:
        track = output.add_stream(encoder, rate=rate, layout=layout, options=encoding or {})
        track.codec_context.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(audio.T.reshape(1, -1).copy(), format="flt", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        output.mux(track.encode(frame))
        output.mux(track.encode(None))
    return file.getvalue()


def opus_with(data, gain_db=None, pre_skip=None):
    """An Ogg Opus file with other values in its header."""
    changed, head = bytearray(data), data.index(b"OpusHead")
    if gain_db is not None:
        struct.pack_into("<h", changed, head + 16, round(256 * gain_db))
    if pre_skip is not None:
        struct.pack_into("<H", changed, head + 10, pre_skip)
    return ogg.spliced(b"", bytes(changed))


@cache
def example(kind, channels=1, seconds=3):
    if kind in BY_LIBSNDFILE:
        return by_libsndfile(sound(16000 * seconds, channels), 16000, *BY_LIBSNDFILE[kind])
    container, encoder, rate = BY_FFMPEG[kind]
    return by_ffmpeg(sound(rate * seconds, channels), rate, container, encoder)


def reference(data):
    """What libsndfile decodes, as [channels, frames]."""
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0].T


class Clip:
    """A probed file as the loader sees it, counting the bytes that are read."""

    def __init__(self, data):
        self.data = data
        self.bytes_read = 0
        layout = probe(data).layout
        self.layout = layout._replace(seek=np.array(layout.seek, np.uint32).data)

    def read(self, start, stop):
        assert 0 <= start < stop <= len(self.data)
        self.bytes_read += stop - start
        return memoryview(self.data)[start:stop]
