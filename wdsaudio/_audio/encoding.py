"""Encode audio as FLAC, WAV or Opus, without clipping it or dropping bits."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base.errors import DataError, SettingsError
from .._base.frames import output_frames
from . import wav
from .layout import MAX_CHANNELS, check_fits_memory, check_format, check_length
from .probing import decode_whole, describe
from .resampling import resample
from .samples import Samples, as_floats, checked_peak, signed

_CODECS = ("keep", "flac", "wav", "opus")
_FLAC_CHANNELS = 8
_OPUS_RATE = 48000
_OPUS_BITS_A_SECOND = 64000
_CHUNK_FRAMES = 1 << 16


def transcode(data: bytes, codec: str, sample_rate: int | None) -> bytes:
    """A file in another codec or at another rate. One that is already as asked is returned as it is."""
    if codec == "keep" and sample_rate is None:
        return data
    source = describe(data)
    same_codec = codec == source.extension and source.lossy == (codec == "opus")
    if (codec == "keep" or same_codec) and sample_rate in (None, source.rate):
        return data
    source, samples = decode_whole(data)
    return encode(samples, source.rate, codec, sample_rate, lossy=source.lossy)


def encode_array(array: ArrayLike, rate: int, codec: str, sample_rate: int | None) -> bytes:
    """Encode [frames] or [channels, frames] of floats at full scale 1.0, or of integer PCM."""
    try:
        samples = np.asarray(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"the audio is not an array of numbers ({error}); give a NumPy array") from None
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and len(samples) > MAX_CHANNELS):
        raise DataError(
            f"the audio array has shape {samples.shape}; give [frames] or [channels, frames] with at most "
            f"{MAX_CHANNELS} channels (transpose an array of [frames, channels])"
        )
    # int64 is what a list of Python ints becomes, and says nothing of their full scale.
    if samples.dtype.itemsize > {"f": 8, "i": 4, "u": 4}.get(samples.dtype.kind, -1):
        raise DataError(
            f"the audio array has type {samples.dtype}; give floats, or integers of the type that their "
            "full scale fills, such as int16"
        )
    samples = np.atleast_2d(samples).T
    check_format(rate, samples.shape[1])
    return encode(signed(samples), rate, codec, sample_rate, lossy=False)


def encode(samples: Samples, rate: int, codec: str, sample_rate: int | None, *, lossy: bool) -> bytes:
    """`lossy` says that the samples came from a lossy codec, and so have no bit depth of their own."""
    if codec not in _CODECS:
        raise SettingsError(f"codec must be one of {', '.join(_CODECS)}, not {codec!r}")
    sample_rate = sample_rate or rate
    check_format(sample_rate, samples.shape[1])
    check_length(len(samples), rate)
    checked_peak(samples)
    if codec == "opus":
        return _opus(_resampled(_resampled(samples, rate, sample_rate), sample_rate, _OPUS_RATE))

    bits = _integer_bits(samples) or (24 if lossy else None)
    samples = _resampled(samples, rate, sample_rate)
    integers = _quantized(samples, bits) if bits else None
    if codec != "wav":
        obstacle = _flac_obstacle(samples, sample_rate, bits, clips=integers is None)
        if not obstacle and integers is not None:
            return _flac(integers, sample_rate)
        if codec == "flac":
            raise DataError(
                f"FLAC cannot hold {obstacle}; use codec 'wav', or 'keep', which stores such clips as WAV"
            )
    if bits and integers is not None:
        return wav.encode(integers, sample_rate, bits)
    floats = as_floats(samples)
    exact = floats if np.array_equal(floats, samples) else _doubles(samples)
    return wav.encode(exact, sample_rate, 8 * exact.itemsize)


def _resampled(samples: Samples, rate: int, out_rate: int) -> Samples:
    if rate == out_rate:
        return samples
    frames = output_frames(len(samples), rate, out_rate)
    check_fits_memory(frames * samples.shape[1])
    return resample(as_floats(samples), 0, 0, frames, rate, out_rate)


def _doubles(samples: Samples, scale: float = 1.0) -> Samples:
    if samples.dtype.kind == "i":
        scale /= 2 ** (8 * samples.itemsize - 1)
    doubles: Samples = np.multiply(samples, scale, dtype=np.float64)
    return doubles


def _in_steps(samples: Samples, bits: int) -> Iterator[Samples]:
    """The samples counted in steps of `bits`-bit PCM, a chunk at a time, as doubles take much memory."""
    for start in range(0, len(samples), _CHUNK_FRAMES):
        yield _doubles(samples[start : start + _CHUNK_FRAMES], 2.0 ** (bits - 1))


def _integer_bits(samples: Samples) -> int | None:
    """The fewest bits whose steps the samples lie on exactly, or None for true floats."""
    if samples.dtype.kind == "i" and samples.itemsize <= 2:
        return 16
    for bits in (16, 24, 32) if samples.dtype.kind == "i" else (16, 24):
        if all(np.array_equal(steps, np.rint(steps)) for steps in _in_steps(samples, bits)):
            return bits
    return None


def _quantized(samples: Samples, bits: int) -> Samples | None:
    """The samples rounded to `bits`, as int16 or int32, or None if that would clip them."""
    if samples.dtype == np.int16:
        return samples
    integers = np.empty(samples.shape, np.int16 if bits == 16 else np.int32)
    for index, steps in enumerate(map(np.rint, _in_steps(samples, bits))):
        if steps.min() < -(2 ** (bits - 1)) or steps.max() >= 2 ** (bits - 1):
            return None
        integers[index * _CHUNK_FRAMES :][: len(steps)] = steps
    integers <<= 8 * integers.itemsize - bits
    return integers


def _flac_obstacle(samples: Samples, rate: int, bits: int | None, *, clips: bool) -> str | None:
    if bits is None or bits > 24:
        return "these samples without dropping bits (they are 32-bit or floating point)"
    if clips:
        return f"a peak of {checked_peak(samples):.4f} without clipping it"
    if samples.shape[1] > _FLAC_CHANNELS:
        return f"{samples.shape[1]} channels"
    if rate > 65535 and (rate % 10 or rate > 655350):
        return f"a rate of {rate:,} Hz"
    return None


def _flac(integers: Samples, rate: int) -> bytes:
    import soundfile

    file = io.BytesIO()
    soundfile.write(file, integers, rate, "PCM_16" if integers.itemsize == 2 else "PCM_24", format="FLAC")
    return file.getvalue()


def _opus(samples: Samples) -> bytes:
    import av

    channels = samples.shape[1]
    if channels > 2:
        raise DataError(
            f"Opus is written in mono or stereo only, not in {channels} channels; use codec 'flac' or 'wav'"
        )
    layout = "mono" if channels == 1 else "stereo"
    file = io.BytesIO()
    # Without bitexact, each Ogg stream gets a random serial number.
    with av.open(file, "w", format="ogg", options={"fflags": "+bitexact"}) as container:
        track: Any = container.add_stream("libopus", rate=_OPUS_RATE, layout=layout)
        track.codec_context.format = "flt"
        track.codec_context.bit_rate = _OPUS_BITS_A_SECOND * channels
        for start in range(0, len(samples), _CHUNK_FRAMES):
            chunk = as_floats(samples[start : start + _CHUNK_FRAMES]).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(chunk, format="flt", layout=layout)
            frame.sample_rate, frame.pts = _OPUS_RATE, start
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
    return file.getvalue()
