"""Counting frames, for one clip or for an array of them."""

from typing import Any, overload

from .hashing import Ints


@overload
def output_frames(frames: int, rate: int, out_rate: int) -> int: ...
@overload
def output_frames(frames: Ints, rate: Ints | int, out_rate: Ints | int) -> Ints: ...
def output_frames(frames: Any, rate: Any, out_rate: Any) -> Any:
    """The length of a whole clip after resampling: to the nearest frame, and at least one."""
    rounded = (2 * frames * out_rate + rate) // (2 * rate)
    return rounded + (rounded == 0)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
