"""Test signals, and files of them from real encoders."""

import io
import re
import subprocess

import av
import numpy as np
import soundfile

SIGNALS = ("tones", "noise", "square", "opposed", "silence", "steps", "bursts", "coarse")


def signal(name, depth, channels, frames, random):
    """Integers [channels, frames] of `depth` bits."""
    top, time = 1 << depth - 1, np.arange(frames)
    noise = random.uniform(-1, 1, (channels, frames))
    tones = 0.7 * np.sin(time * random.uniform(0.01, 0.3) + random.random((channels, 1))) + 0.01 * noise
    square = np.where(time // random.integers(1, 90) % 2, 1, -1) * np.ones((channels, 1))
    wave = {
        "tones": tones,
        "noise": noise,
        "square": square,
        "opposed": square * (-1) ** np.arange(channels)[:, None],  # Needs every bit of the side channel.
        "silence": 0 * noise,
        "steps": noise[:, time // 700],
        "bursts": noise * np.where(random.random(frames) < 0.01, 1, 0.001),
        "coarse": np.round(tones * 8) / 8,  # Has wasted bits.
    }[name]
    return np.clip(np.round(wave * top), -top, top - 1).astype(np.int32)


def by_libsndfile(samples, depth, format="FLAC", subtype=None, rate=16000, **settings):
    file = io.BytesIO()
    subtype = subtype or {8: "PCM_S8", 16: "PCM_16", 24: "PCM_24"}[depth]
    wide = samples.T << 32 - depth
    data = wide / 2**31 if subtype in ("FLOAT", "DOUBLE") else wide
    soundfile.write(file, data, rate, subtype, format=format, **settings)
    # A file of floats is stamped with the time of day.
    return re.sub(rb"(?s)(?<=PEAK.{8}).{4}", bytes(4), file.getvalue(), count=1)


def by_ffmpeg(samples, depth, **options):
    file = io.BytesIO()
    layout, format = ("mono", "stereo")[len(samples) - 1], "s16" if depth == 16 else "s32"
    interleaved = samples.T.reshape(1, -1)
    data = interleaved.astype(np.int16) if depth == 16 else interleaved << 32 - depth
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(data), format, layout)
    frame.sample_rate = 16000
    with av.open(file, "w", "flac") as container:
        options = {name: str(value) for name, value in options.items()}
        stream = container.add_stream("flac", 16000, options, layout=layout, format=format)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def by_flac_program(samples, depth, folder, *flags):
    (folder / "in.wav").write_bytes(by_libsndfile(samples, depth, "WAVEX"))
    command = ["flac", "--silent", "--force", "--lax", "--channel-map=none", *flags, "in.wav"]
    subprocess.run(command, cwd=folder, check=True)
    return (folder / "in.flac").read_bytes()


def decoded(data):
    """Floats [channels, frames], as soundfile reads them."""
    return soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0].T


def by_lame(samples, rate, **options):
    """An MP3 file of 16-bit samples."""
    file, layout = io.BytesIO(), ("mono", "stereo")[len(samples) - 1]
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.int16), "s16p", layout)
    frame.sample_rate = rate
    with av.open(file, "w", "mp3") as container:
        options = {name: str(value) for name, value in options.items()}
        stream = container.add_stream("libmp3lame", rate, options, layout=layout, format="s16p")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def decoded_by_ffmpeg(data):
    """Floats [channels, frames] of an MP3 file."""
    with av.open(io.BytesIO(data), format="mp3") as container:
        return np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])
