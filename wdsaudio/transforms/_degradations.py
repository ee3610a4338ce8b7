"""What a poor recording or a thin line does to audio: clipping, a narrow band, and lossy codecs."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from .._base.arguments import checked_choice, refuse_if
from .._batch.batch import Batch
from . import _arguments as check
from ._base import sample_rate
from ._convolution import Wave, convolved
from ._levels import amplitude
from ._signal import Array, Measured, Rewrite, Signal, SignalRows

# A Kaiser window of this length and shape stops 80 dB, from 160 Hz above the cut-off on.
_FILTER_SECONDS, _KAISER_BETA = 0.016, 8.0


class _Encoder(NamedTuple):
    """What FFmpeg calls a codec's encoder, and what that takes."""

    name: str
    rates: tuple[int, ...]
    sample_format: str
    usual_kbps: tuple[float, float]
    kbps_limits: tuple[float, float]


_ENCODERS = {
    "mp3": _Encoder(
        "libmp3lame",
        (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000),
        "fltp",
        (16, 64),
        (8, 320),
    ),
    "opus": _Encoder("libopus", (8000, 12000, 16000, 24000, 48000), "flt", (6, 32), (6, 256)),
}
_MP3_DELAY = 1105  # LAME's 576 frames, and the 529 of any decoder.
# LAME turns the audio down at all but its highest bit rates, which it has from 32 kHz on.
_MP3_GAINS = {160: 0.95, 192: 0.97, 224: 0.98, 256: 1.0}
_MU_LAW_BIAS, _MU_LAW_LIMIT = 33, 8158  # In G.711's 14 bits.


class _Setting(NamedTuple):
    """One clip's draw, and the rate at which it applies."""

    value: float
    rate: int


class _Degradation(Rewrite):
    """Draws one number for each clip from a range."""

    _audio_only = True
    _has_kernel = False

    def __init__(self, limits: tuple[float, float], p: float, record: str | None) -> None:
        self._limits = limits
        self._p = check.probability(p)
        self._record = check.record_column(record)

    def _draws(self, batch: Batch, signal: Signal, rows: list[int]) -> list[_Setting]:
        generators, rate = batch.generators(), sample_rate(batch)
        return [_Setting(generators[row].uniform(*self._limits), rate) for row in rows]

    def _record_draws(self, batch: Batch, rows: list[int], draws: list[_Setting]) -> None:
        self._note_draws(batch, rows, [draw.value for draw in draws], np.float32)


class Clipping(_Degradation):
    """Cuts off what passes a limit below the clip's own peak, as an overdriven recorder does.

    It works on "audio", or under a mapping on any audio field.

    Args:
        db: The limit in decibels from the peak: one number, or a pair (lowest, highest) to draw from
            uniformly.
        p: The probability that a clip is changed.
        record: A column to add, with each clip's `db`, or NaN if it was not changed.
    """

    def __init__(self, db: check.Span = (-18.0, -3.0), *, p: float = 1.0, record: str | None = None) -> None:
        super().__init__(check.span("db", db, -check.MAX_DB, 0), p, record)

    def _plainly(self, clips: SignalRows, draws: list[_Setting], measured: Measured) -> Array:
        limit = measured.of(clips, clips.peak) * clips.each([amplitude(draw.value) for draw in draws])
        return clips.values.clip(-limit, limit)


class LowPass(_Degradation):
    """Removes what lies above a cut-off, without any delay, as a lower sample rate would.

    It works on "audio", or under a mapping on any audio field. The filter is 16 ms of a sinc under a Kaiser
    window with beta 8. It takes 6 dB at the cut-off, and 80 dB from 160 Hz above it on.

    Args:
        hz: The cut-off: one number, or a pair (lowest, highest) to draw from uniformly. From half the sample
            rate on, it changes nothing.
        p: The probability that a clip is changed.
        record: A column to add, with each clip's cut-off, or NaN if it was not changed.
    """

    def __init__(self, hz: check.Span, *, p: float = 1.0, record: str | None = None) -> None:
        super().__init__(check.span("hz", hz, 100, 1e6), p, record)

    def _plainly(self, clips: SignalRows, draws: list[_Setting], measured: Measured) -> Array:
        return convolved(clips, [_low_pass(*draw) for draw in draws])


class Codec(_Degradation):
    """Encodes the clip and decodes it again. Length, level and timing are kept.

    It works on "audio", or under a mapping on any audio field, and only on the CPU. A rate that the codec
    lacks is resampled on the way. Beyond two channels, each is encoded alone. The codec's delay is taken
    out to the sample, but Opus at low bit rates also turns the phase, by about 0.06 ms.

    Args:
        codec: "mp3", "opus", or "mulaw" for the 8 bits of G.711 at the clip's own rate, which clip at 1.
        kbps: Kilobits a second: one number, or a pair (lowest, highest) to draw from uniformly. By default
            (16, 64) for MP3, which takes the nearest rate that it has, and (6, 32) for Opus.
        p: The probability that a clip is changed.
        record: A column to add, with the `kbps` that was drawn for each clip, or NaN if it was not changed.
    """

    def __init__(
        self, codec: str, kbps: check.Span | None = None, *, p: float = 1.0, record: str | None = None
    ) -> None:
        self._encoder = encoder = _ENCODERS.get(checked_choice("codec", codec, (*_ENCODERS, "mulaw")))
        refuse_if(
            not encoder and (kbps or record), "mulaw has no bit rate to draw. Leave kbps and record out."
        )
        limits = encoder and check.span("kbps", kbps or encoder.usual_kbps, *encoder.kbps_limits)
        super().__init__(limits or (0, 0), p, record)

    def _plainly(self, clips: SignalRows, draws: list[_Setting], measured: Measured) -> Array:
        refuse_if(
            clips.xp is not np,
            "Codec runs on the CPU, and has no gradient. Move it from batch_transform= to transform=.",
        )
        if self._encoder is None:
            return _mu_law(clips.values)
        (wave,), (draw,) = clips.values, draws
        parts = [wave] if len(wave) <= 2 else wave[:, None]
        return np.concatenate([_round_trip(self._encoder, part, *draw) for part in parts])[None]


def _low_pass(hz: float, rate: int) -> Wave:
    window = _kaiser(rate)
    taps = window * np.sinc(min(1, 2 * hz / rate) * (np.arange(len(window)) - len(window) // 2))
    response: Wave = (taps / taps.sum()).astype(np.float32)[None]
    return response


@lru_cache(maxsize=16)
def _kaiser(rate: int) -> NDArray[Any]:
    return np.kaiser(2 * round(rate * _FILTER_SECONDS / 2) + 1, _KAISER_BETA)


def _mu_law(values: Wave) -> Wave:
    """G.711 parts each octave of the biased magnitude into 16 steps, and gives back a step's middle."""
    fractions, octaves = np.frexp(np.minimum(abs(values) * 8192, _MU_LAW_LIMIT) + _MU_LAW_BIAS)
    magnitudes = np.ldexp((np.floor(fractions * 32) + 0.5) / 32, octaves) - _MU_LAW_BIAS
    decoded: Wave = np.copysign(magnitudes / 8192, values)
    return decoded


def _round_trip(codec: _Encoder, wave: Wave, kbps: float, rate: int) -> Wave:
    import av

    own_rate = next((own for own in codec.rates if own >= rate), codec.rates[-1])
    # A tenth of a second of silence lets the resamplers and the codec give the clip's last frames.
    frames = np.concatenate([wave.T, np.zeros((rate // 10, len(wave)), np.float32)])
    frames = frames if own_rate == rate else soxr.resample(frames, rate, own_rate)
    layout, is_opus = "mono" if len(wave) == 1 else "stereo", codec.name == "libopus"
    encoder: Any = av.CodecContext.create(codec.name, "w")
    encoder.sample_rate, encoder.layout, encoder.format = own_rate, layout, codec.sample_format
    encoder.options = {"b": str(round(kbps * 1000))}
    planes = np.ascontiguousarray(frames.reshape(1, -1) if is_opus else frames.T)
    frame = av.AudioFrame.from_ndarray(planes, codec.sample_format, layout)
    frame.sample_rate, frame.pts = own_rate, 0
    packets = [*encoder.encode(frame), *encoder.encode(None)]

    # Without the encoder's header and its packets' side data, no version of FFmpeg trims anything itself.
    decoder: Any = av.CodecContext.create("libopus" if is_opus else "mp3float", "r")
    decoder.layout, decoder.options = layout, {"request_sample_fmt": codec.sample_format}
    decoded = [part for packet in packets for part in decoder.decode(av.Packet(bytes(packet)))]
    arrays = [part.to_ndarray() for part in decoded]
    frames = np.concatenate([part.reshape(-1, len(wave)) if is_opus else part.T for part in arrays])
    frames = frames[int.from_bytes(encoder.extradata[10:12], "little") if is_opus else _MP3_DELAY :]
    frames = frames if decoded[0].sample_rate == rate else soxr.resample(frames, decoded[0].sample_rate, rate)
    nearest = min(_MP3_GAINS, key=lambda own: abs(own - kbps * (own_rate >= 32000)))
    return np.asarray(frames[: wave.shape[1]].T / np.float32(1 if is_opus else _MP3_GAINS[nearest]))
