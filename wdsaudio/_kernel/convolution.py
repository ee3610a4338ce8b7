"""Plans for reverb.c."""

from bisect import bisect_left
from functools import cache, lru_cache

import numpy as np

from .fft import fft_plan

_PHASES = 8
# There are so few sizes that the plans of all of them take about 4 MB.
_SIZES = sorted(size for odd in (1, 3, 5) for shift in range(6, 19) if (size := odd << shift) <= 1 << 18)
_SHORT_RESPONSE = 2048


@lru_cache(maxsize=1024)
def convolution_plan(frames: int, taps: int) -> bytes:
    """The plan that suits a clip and a response of these lengths."""
    taps = min(taps, 2 * frames) + _PHASES
    # Blocks go in pairs. Beyond a few times the response, a larger block saves less than it costs.
    pairs = -(-frames // (8 * max(taps, _SHORT_RESPONSE)))
    least = taps + max(-(-frames // (2 * pairs)), taps // 3)
    return _plan(_SIZES[min(bisect_left(_SIZES, least), len(_SIZES) - 1)])


@cache
def _plan(size: int) -> bytes:
    rows = size // _PHASES
    plan = fft_plan(rows)
    assert plan
    turns = np.exp(-2j * np.pi / size * np.arange(rows))
    return plan + bytes(turns.astype(np.complex64))
