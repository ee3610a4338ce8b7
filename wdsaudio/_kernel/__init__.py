"""The C kernel: hot loops that run without the GIL. Each has a plain Python twin, which serves without it."""

from .binding import available, describe, run
from .convolution import convolution_plan
from .fft import fft_plan
from .filters import resampling_filter
from .mel import mel_plan
from .opus import MAX_OPUS_CHANNELS, OPUS, decodes_opus
from .tables import BY_PATH, COPY, IN_MEMORY, NO_FILTER, READ, UNCHECKED, decode_span, read_from_memory

__all__ = [
    "BY_PATH",
    "COPY",
    "IN_MEMORY",
    "MAX_OPUS_CHANNELS",
    "NO_FILTER",
    "OPUS",
    "READ",
    "UNCHECKED",
    "available",
    "convolution_plan",
    "decode_span",
    "decodes_opus",
    "describe",
    "fft_plan",
    "mel_plan",
    "read_from_memory",
    "resampling_filter",
    "run",
]
