"""Filters for resample.c, measured from soxr so that both give the same audio.

Away from a clip's start, soxr is a fixed filter, which its answer to one impulse describes. At the start its
later stages lose what the first would have rung before time zero, so those few outputs get a correction.
"""

from functools import lru_cache
from math import gcd

import numpy as np
import soxr
from numpy.typing import NDArray

from .._base.frames import clocks_agree, round_up
from .fft import fft_plan

_REACH = 104  # In frames of the lower rate. The filter is below 2e-7 beyond it.
_IMPULSES = 32  # Measured at a time.
_NEGLIGIBLE = 4e-7
_MAX_BLOCK_FRAMES = 16_384
_MAX_RATIO = 12
_HALVED_RATIO = 0.48  # Up to this ratio of the rates, only the lower half of MP3's subbands matters.
_USEFUL_SHARE = 0.78  # Of a block. Larger blocks would overlap less, but leave more unused on short clips.
_LEAST_SHARE = 0.4


@lru_cache(maxsize=128)
def resampling_filter(rate: int, out_rate: int) -> bytes | None:
    """The filter, followed by its halved form where that serves MP3. None for rates that are left to soxr."""
    if not clocks_agree(rate, out_rate) or max(rate, out_rate) > _MAX_RATIO * min(rate, out_rate):
        return None
    full = _filter(rate, out_rate, 1)
    halved = _filter(rate, out_rate, 2) if full and out_rate <= _HALVED_RATIO * rate else None
    return full and full + (halved or b"")


def _filter(rate: int, out_rate: int, step: int) -> bytes | None:
    """With a step of 2 it takes every second frame of audio that is silent above a quarter of its rate."""
    common = gcd(rate, step * out_rate)
    period, out_period = rate // common, step * out_rate // common
    reach = -(-_REACH * out_rate // min(rate, out_rate))
    periods, hop = _block(period, out_period, reach)
    size, out_size = periods * period, periods * out_period
    if hop <= _LEAST_SHARE * out_size or not (plan := fft_plan(size)) or not (out_plan := fft_plan(out_size)):
        return None
    # The kernel takes every frame near a clip's start.
    head = _head(rate, out_rate, period, out_period) if step == 1 else np.zeros((0, 0), np.float32)
    header = np.array([rate, out_rate, period, out_period, reach, hop, *head.shape], np.int32)
    gains = step * _gains(rate, out_rate, step * size, out_size)
    return b"".join([header.data, plan, out_plan, gains.data, head.tobytes()])


def _block(period: int, out_period: int, reach: int) -> tuple[int, int]:
    """A block's length in periods, and the output frames from one block to the next."""
    chosen = 0, 0
    for periods in sorted(odd << shift for odd in (1, 3, 5) for shift in range(15)):
        out_size = periods * out_period
        if periods * period % 4 == 0 and max(periods * period, out_size) <= _MAX_BLOCK_FRAMES:
            chosen = periods, (out_size - 2 * reach) // out_period * out_period
            if chosen[1] >= _USEFUL_SHARE * out_size:
                break
    return chosen


def _gains(rate: int, out_rate: int, size: int, out_size: int) -> NDArray[np.float32]:
    impulse = np.zeros(2 * size, np.float32)
    impulse[size] = 1
    answer = soxr.resample(impulse, rate, out_rate)[out_size - out_size // 2 :][:out_size]
    # The filter is symmetric, so its gains are real.
    gains = np.fft.rfft(np.fft.ifftshift(answer.astype(np.float64))).real / out_size
    return gains[: min(size, out_size) // 2].astype(np.float32)


def _head(rate: int, out_rate: int, period: int, out_period: int) -> NDArray[np.float32]:
    """[outputs, inputs]: what to add to the fixed filter's weights at a clip's start, where it matters."""
    outputs, inputs = (_REACH * each // min(rate, out_rate) for each in (out_rate, rate))
    later = round_up(2 * inputs + _IMPULSES, period)
    parts = []
    for first in range(0, inputs, _IMPULSES):
        # Each channel has one impulse, and the same again whole periods later, where the start is forgotten.
        channels = np.arange(_IMPULSES)
        impulses = np.zeros((later + inputs + _IMPULSES, _IMPULSES), np.float32, order="F")
        impulses[first + channels, channels] = impulses[later + first + channels, channels] = 1
        answers = soxr.resample(impulses, rate, out_rate)
        parts.append(answers[:outputs] - answers[later // period * out_period :][:outputs])
        if np.abs(parts[-1]).max() <= _NEGLIGIBLE:
            break
    head: NDArray[np.float32] = np.hstack(parts)
    rows, columns = np.nonzero(np.abs(head) > _NEGLIGIBLE)
    return head[: rows.max(initial=-1) + 1, : columns.max(initial=-1) + 1]
