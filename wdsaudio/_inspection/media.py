"""What pages are made of: the templates, and sounds and pictures as data URLs, small enough to embed."""

import base64
import io
import struct
import zlib

import jinja2
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "page"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PLAYER_RATE = 32_000
_WIDTH, _HEIGHT = 320, 128
_DYNAMIC_RANGE_DB = 70
_FLOOR_DB = -60  # Silence must not be stretched until it looks loud.
_COLOURS = [(13, 15, 36), (52, 27, 101), (143, 42, 123), (229, 82, 92), (252, 163, 92), (253, 243, 190)]
_SHADES = 40


def sound(mono: NDArray[np.float32], rate: int) -> str:
    """MP3, the one compressed format that every browser plays."""
    samples = soxr.resample(mono, rate, _PLAYER_RATE).clip(-1, 1)
    samples = np.pad(samples, (0, max(0, _PLAYER_RATE // 10 - len(samples))))
    file = io.BytesIO()
    soundfile.write(file, samples, _PLAYER_RATE, format="MP3", compression_level=0.6)
    return _data_url("audio/mpeg", file.getvalue())


def spectrogram(mono: NDArray[np.float32], rate: int) -> str:
    """Frequency rises to half the rate on a mel scale."""
    window = np.hanning(round(0.025 * rate))
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(mono, len(window) // 2 + 1), len(window))
    frames = frames[np.linspace(0, len(frames) - 1, 2 * _WIDTH).astype(int)]
    points = 1 << (4 * len(window)).bit_length()
    power = np.abs(np.fft.rfft(frames * (window / window.sum()), points)) ** 2
    power = power.reshape(_WIDTH, 2, -1).mean(axis=1)
    hertz = 700 * ((1 + rate / 1400) ** (np.arange(_HEIGHT) / _HEIGHT) - 1)
    bands = np.maximum.reduceat(power, (hertz / rate * points).astype(int), axis=1)
    decibels = 10 * np.log10(bands.T[::-1] + 1e-20)
    return _picture(1 + (decibels - max(decibels.max(), _FLOOR_DB)) / _DYNAMIC_RANGE_DB)


def heat_map(features: NDArray[np.float32]) -> str:
    """Features [frames, bins], from their least to their largest value."""
    frames = np.linspace(0, len(features), _WIDTH, endpoint=False).astype(int)
    bins = np.linspace(0, features.shape[1], _HEIGHT, endpoint=False).astype(int)[::-1]
    shown = features[frames][:, bins].T
    return _picture((shown - shown.min()) / (np.ptp(shown) or 1))


def _picture(level: NDArray[np.floating]) -> str:
    return _data_url("image/png", _png((level.clip(0, 1) * (_SHADES - 1)).astype(np.uint8)))


def _png(shades: NDArray[np.uint8]) -> bytes:
    """A palette image takes four chunks, which is too little to depend on an imaging library for."""
    stops = np.linspace(0, _SHADES - 1, len(_COLOURS))
    palette = np.stack([np.interp(range(_SHADES), stops, tones) for tones in zip(*_COLOURS, strict=True)], 1)
    chunks = [
        b"IHDR" + struct.pack(">2I5B", _WIDTH, _HEIGHT, 8, 3, 0, 0, 0),
        b"PLTE" + palette.astype(np.uint8).tobytes(),
        b"IDAT" + zlib.compress(np.pad(shades, ((0, 0), (1, 0))).tobytes()),  # A row starts with its filter.
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
