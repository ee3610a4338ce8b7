"""What the index keeps about a clip's audio, and the limits on it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._base.errors import DataError

# Indexes store these numbers: never reuse or change one.
FFMPEG, PCM, FLAC, MP3, VORBIS, PADDED_PCM, JOINED_MP3 = range(7)
# In FFMPEG and VORBIS clips, the lowest byte of `detail` names a route to a crop. A release that does not
# know the route decodes from the file's start, so routes can be added where a new codec would be refused.
FROM_START, MU_LAW, A_LAW, SIGNED_BYTES, OGG_OPUS, OGG_VORBIS, MP4_AAC, MP4_ALAC = range(8)
AFTER_LEAD_IN, CHAINED_OGG = 8, 9

MIN_RATE = 1_000
MAX_RATE = 768_000
MAX_CHANNELS = 256
MAX_HOURS = 24
MAX_FRAMES = 2**32 - 1
MAX_BYTES = 2**32 - 1
MAX_SAMPLES_IN_MEMORY = 2**30

SPLIT_CURE = "list it as segments in the manifest, or split it"

Read = Callable[[int, int], bytes | memoryview]


class AudioLayout(NamedTuple):
    """All that is needed to decode a span. Each codec's module explains its `detail` and `seek`."""

    codec: int
    size: int
    frames: int
    rate: int
    channels: int
    detail: int
    seek: Sequence[int]

    @property
    def route(self) -> int:
        return self.detail & 255 if self.codec in (FFMPEG, VORBIS) else FROM_START


class Probe(NamedTuple):
    """What one full decode found out."""

    layout: AudioLayout
    extension: str
    peak: float
    digest: int


def may_gain_table(codec: Any, detail: Any, seek_words: Any) -> Any:
    """Whether probing a stored clip again may find a quicker route to its crops. Takes ints or arrays."""
    return ((codec == FFMPEG) | (codec == VORBIS)) & (detail == 0) & (seek_words == 0)


def is_lossless(codec: Any) -> Any:
    """Whether the number alone says so. FFMPEG covers codecs of both kinds. Takes an int or an array."""
    return (codec == PCM) | (codec == FLAC) | (codec == PADDED_PCM)


class DamagedError(DataError):
    """A decoder failed, as opposed to audio that decodes but is past a limit."""


def damaged(cause: str) -> DamagedError:
    return DamagedError(f"the audio is damaged: {cause}; restore the file or re-encode it")


def check_format(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise DataError(
            f"the sample rate is {rate:,} Hz, outside the limits of {MIN_RATE:,} to {MAX_RATE:,} Hz; "
            "correct the rate or resample the audio"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise DataError(
            f"the audio has {channels:,} channels, outside the limits of 1 to {MAX_CHANNELS}; "
            "keep only the channels you need"
        )


def check_length(frames: int, rate: int) -> None:
    if frames == 0:
        raise DataError("the audio is empty (0 frames); remove it or restore the file")
    if frames > min(MAX_FRAMES, MAX_HOURS * 3600 * rate):
        raise DataError(
            f"the audio lasts at least {frames / rate / 3600:,.1f} hours, past the limit of "
            f"{MAX_HOURS} hours or {MAX_FRAMES:,} frames; {SPLIT_CURE}"
        )


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"the audio takes {size:,} bytes, past the limit of 4 GiB; {SPLIT_CURE}")


def check_fits_memory(samples: int) -> None:
    if samples > MAX_SAMPLES_IN_MEMORY:
        raise DataError(
            f"the audio has at least {samples:,} samples, past the limit of {MAX_SAMPLES_IN_MEMORY:,} "
            f"that are held in memory at once; {SPLIT_CURE}"
        )
