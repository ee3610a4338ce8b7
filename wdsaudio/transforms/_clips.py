"""The plain way to compute a transform: on `Clips`, with the operations that NumPy and torch spell alike.

The kernel is tested against it, and it serves wherever the kernel cannot. On another device than the CPU,
and for gradients, transforms get all clips at once, as tensors. Otherwise they get NumPy arrays, one clip at
a time and cut to its real frames, because torch's CPU sums, FFTs and matrix products round differently with
the number of threads and the shape of the batch.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ._work import send

Array = Any  # An ndarray or a tensor.

# The least power that is divided by (-200 dB), so that silence stays silence.
SILENCE = 1e-20

# Without a norm, NumPy converts float32 to float64 and back, which more than doubles the time of an FFT.
FFT_NORM = "ortho"

_LEAST_NORMAL = float(np.finfo(np.float32).tiny)


def as_tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values


def zeros(like: Array, *shape: int) -> Array:
    return np.zeros(shape, np.float32) if isinstance(like, np.ndarray) else like.new_zeros(shape)


class Clips:
    """Some rows of a column. `values` is [clips, channels or bins, frames], with zeros as padding."""

    def __init__(self, source: Array, rows: list[int], lengths: list[int]) -> None:
        self.xp: Any = np if isinstance(source, np.ndarray) else torch
        self.rows = rows
        self.lengths = lengths
        self._source = source
        frames = max(lengths)
        self._place = slice(rows[0], rows[0] + 1) if self.xp is np else self.send(rows)
        self._stored = source[self._place, :, :frames]
        self._real = None
        if min(lengths) < frames:
            self._real = torch.arange(frames, device=source.device) < self.each(lengths, np.int64)
        self.values = self._masked(self._stored, 0)

    def send(self, values: ArrayLike) -> Array:
        """Host data as the kind of array that `values` is."""
        array = np.asarray(values)
        return array if self.xp is np else send(array, self._source.device)

    def each(self, numbers: ArrayLike, dtype: type = np.float32) -> Array:
        """One number a clip, shaped to broadcast."""
        return self.send(np.asarray(numbers, dtype)[:, None, None])

    def mean_over_time(self, values: Array) -> Array:
        return self._masked(values, 0).sum(-1)[..., None] / self.each(self.lengths)

    def mean(self, values: Array) -> Array:
        return self.mean_over_time(values).mean(1)[:, None]

    def power(self, values: Array) -> Array:
        return self.mean(values * values)

    def at_power(self, values: Array, power: Array) -> Array:
        """`values`, each clip scaled to the given mean square."""
        # The root of zero itself would have no gradient.
        level = self.xp.sqrt(power.clip(min=_LEAST_NORMAL)) * (power > 0)
        return values * (level / self.xp.sqrt(self.power(values).clip(min=SILENCE)))

    def store(self, values: Array) -> None:
        """Replaces the real frames in the column. The padding keeps its value."""
        self._source[self._place, :, : values.shape[-1]] = self._masked(values, self._stored)

    def _masked(self, values: Array, padding: Array) -> Array:
        return values if self._real is None else self.xp.where(self._real, values, padding)
