"""Convolution that keeps a clip's timing: each response is aligned at its peak.

A response is [channels, taps]. With one channel it serves all of the clip's.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .. import _kernel
from ._signal import FFT_NORM, Array, Measured, SignalRows, clip_table

Wave = NDArray[np.float32]


def peak_of(response: Wave) -> int:
    """The first frame at which any channel is highest. All channels align there, and keep their delays."""
    return int(np.abs(response).max(0).argmax())


def for_channels(wave: Wave, channels: int) -> Wave:
    """Another column of a tuple may have channels that those of the wave do not divide."""
    return wave[:1] if channels % len(wave) else wave


def convolve_in_kernel(
    values: Wave,
    shape: Sequence[int],
    rows: Sequence[int],
    lengths: Sequence[int],
    responses: Sequence[Wave],
    gains: Measured,
) -> None:
    """In place. A gain that is still to be measured is the one that keeps the clip's power."""
    waves = [for_channels(wave, shape[0]) for wave in responses]
    plans = [
        _kernel.convolution_plan(lengths[row], wave.shape[1]) for row, wave in zip(rows, waves, strict=True)
    ]
    table, channels = clip_table(shape, rows, lengths), np.array(list(map(len, waves)), np.int64)
    _kernel.run("convolve", values, table, waves, channels, gains.on_host, plans, np.empty(shape, np.float32))


def convolved(clips: SignalRows, responses: Sequence[Wave]) -> Array:
    _, channels, frames = clips.values.shape
    if clips.xp is np and _kernel.available():
        values = clips.values.copy()
        convolve_in_kernel(values, (channels, frames, 1), [0], [frames], responses, Measured(1, 1))
        return values
    parts = [_split_at_peak(for_channels(wave, channels), frames) for wave in responses]
    size = _fast_size(frames + max(part.shape[1] for pair in parts for part in pair))
    # The peak goes to index 0 and what precedes it wraps around, so the direct sound is not delayed.
    taps = np.zeros(
        (len(parts), 1 if all(len(wave) == 1 for wave in responses) else channels, size), np.float32
    )
    for own, (before, after) in zip(taps, parts, strict=True):
        groups = own.reshape(-1, len(after), size)
        groups[..., : after.shape[1]] = after
        groups[..., size - before.shape[1] :] = before
    fft = clips.xp.fft
    dry, room = (fft.rfft(wave, size, norm=FFT_NORM) for wave in (clips.values, clips.send(taps)))
    # The two transforms have together divided by the size, which "forward" takes as done.
    wet = fft.irfft(dry * room, size, norm="forward")[..., :frames]
    return wet.astype(np.float32, copy=False) if clips.xp is np else wet


def _split_at_peak(response: Wave, frames: int) -> tuple[Wave, Wave]:
    """What comes before the peak and what comes from it on, as far as either can reach within `frames`."""
    peak = peak_of(response)
    return response[:, max(0, peak - frames) : peak], response[:, peak : peak + frames]


def _fast_size(least: int) -> int:
    """An FFT size with only small factors. A large prime factor makes an FFT several times slower."""
    return min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
