"""Loudness as ITU-R BS.1770 defines it: K-weighted power, over the blocks of 400 ms that pass two gates."""

from functools import lru_cache

import numpy as np

from ._convolution import Wave, convolved
from ._signal import Array, SignalRows, zeros

_STEPS_A_SECOND = 10  # A block is four steps long, and one starts at every step.
_FILTER_SECONDS = 0.05  # How far the K-weighting reaches to each side. What lies beyond is negligible.

# The standard's two filters at 48 kHz, as numerators and denominators: a high shelf and a high pass.
_STAGES = (
    ((1.53512485958697, -2.69169618940638, 1.19839281085285), (1.0, -1.69065929318241, 0.73248077421585)),
    ((1.0, -2.0, 1.0), (1.0, -1.99004745483398, 0.99007225036621)),
)
_CALIBRATION = 10 ** (-0.691 / 10)  # Takes back the filters' gain at 997 Hz.
ABSOLUTE_GATE, _RELATIVE_GATE = 10 ** (-70 / 10), 10 ** (-10 / 10)
# In WAV's order, 5.0 and 5.1: the surround channels count more, and the low-frequency one not at all.
_CHANNEL_WEIGHTS = {5: (1, 1, 1, 1.41, 1.41), 6: (1, 1, 1, 0, 1.41, 1.41)}


@lru_cache(maxsize=16)
def k_weighting(rate: int) -> Wave:
    """The impulse response that has, at any rate, the frequency response of the standard's filters."""
    reach, size = round(rate * _FILTER_SECONDS), 1 << rate.bit_length()
    z = np.exp(2j * np.pi / 48_000 * np.fft.rfftfreq(size, 1 / rate).clip(max=24_000))
    gains = np.prod([np.polyval(above, z) / np.polyval(below, z) for above, below in _STAGES], axis=0)
    return np.roll(np.fft.irfft(gains), reach)[None, : 2 * reach + 1].astype(np.float32)


def step_frames(rate: int) -> int:
    return round(rate / _STEPS_A_SECOND)


def gated_power(clips: SignalRows, rate: int) -> Array:
    """[clips, 1, 1], of which 10 log10 is LUFS. It is 0 for a clip that has no block above -70 LUFS."""
    weighted = clips.masked(convolved(clips, [k_weighting(rate)] * len(clips.rows)))
    return gated(clips, step_energies(clips, weighted, rate), clips.lengths, rate)[:, None, None]


def step_energies(clips: SignalRows, weighted: Array, rate: int) -> Array:
    """[clips, steps]: sums of squares over the channels. The last step may be short."""
    (count, channels, frames), step = weighted.shape, step_frames(rate)
    squares = zeros(weighted, count, channels, -(-frames // step) * step)
    squares[..., :frames] = weighted * weighted
    weights = np.array(_CHANNEL_WEIGHTS.get(channels, [1] * channels), np.float32)[:, None] * _CALIBRATION
    return (squares.reshape(count, channels, -1, step).sum(-1) * clips.send(weights)).sum(1)


def gated(clips: SignalRows, energies: Array, lengths: list[int], rate: int) -> Array:
    """[clips]. The standard says nothing of a clip that is shorter than a block, which here is one block."""
    step, (count, steps) = step_frames(rate), energies.shape
    padded = zeros(energies, count, steps + 3)
    padded[:, :steps] = energies
    frames = np.array(lengths)[:, None]
    powers = sum(padded[:, at : at + steps] for at in range(4))
    powers = powers / clips.send(frames.clip(max=4 * step).astype(np.float32))

    def mean(passes: Array) -> Array:
        return (powers * passes).sum(1) / (clips.xp.ones_like(powers) * passes).sum(1).clip(min=1)

    is_whole = np.arange(steps) <= (frames // step - 4).clip(min=0)
    passes = clips.send(is_whole) & (powers > ABSOLUTE_GATE)
    return mean(passes & (powers > mean(passes)[:, None] * _RELATIVE_GATE))
