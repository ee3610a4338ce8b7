"""Counting frames, for one clip or for an array of them."""

from math import gcd
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .hashing import Ints

_MAX_EXACT_PHASES = 2048
EDGE_FRAMES = 3  # Feature extractors add or drop this many frames at a clip's ends.


@overload
def output_frames(frames: int, rate: int, out_rate: int) -> int: ...
@overload
def output_frames(frames: Ints, rate: Ints | int, out_rate: Ints | int) -> Ints: ...
def output_frames(frames: Any, rate: Any, out_rate: Any) -> Any:
    """The length of a whole clip after resampling: to the nearest frame, and at least one."""
    rounded = (2 * frames * out_rate + rate) // (2 * rate)
    return rounded + (rounded == 0)


def sped_rates(rates: NDArray[Any] | int, speeds: NDArray[np.float64]) -> Ints:
    """A clip is sped up by resampling it as if it had this rate."""
    sped: Ints = np.rint(rates * speeds).astype(np.int64)
    return sped


@overload
def round_up(value: int, multiple: int) -> int: ...
@overload
def round_up(value: NDArray[Any], multiple: int) -> Ints: ...
def round_up(value: Any, multiple: int) -> Any:
    return -(-value // multiple) * multiple


def clocks_agree(rate: int, out_rate: int) -> bool:
    """Whether soxr keeps exact time between these rates, so that a crop can be resampled on its own.

    soxr first halves the rate as often as it can. If the ratio that is left has too many phases, it steps by
    a rounded fraction and drifts: only a run from the clip's start then lands on the same times.
    """
    halving = 2 if rate < 2 * out_rate else rate // (2 * out_rate)
    return out_rate // gcd(rate, out_rate) * halving <= _MAX_EXACT_PHASES
