"""The C kernel: hot loops that run without the GIL. Each has a plain Python twin, which serves without it."""

from .binding import available, describe, run
from .fft import fft_plan
from .filters import resampling_filter
from .tables import BY_PATH, IN_MEMORY, NO_FILTER, PLACE, READ, UNCHECKED, read_from_memory

__all__ = [
    "BY_PATH",
    "IN_MEMORY",
    "NO_FILTER",
    "PLACE",
    "READ",
    "UNCHECKED",
    "available",
    "describe",
    "fft_plan",
    "read_from_memory",
    "resampling_filter",
    "run",
]
