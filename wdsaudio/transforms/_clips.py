"""Presents a clip's or a batch's column in one shape, so that each transform is written once.

Transforms compute on `Clips`, with the operations that NumPy and torch spell alike. On the CPU they
get NumPy arrays, one clip at a time and cut to its real frames. That is what makes results bit-identical
everywhere: torch's CPU sums, FFTs and matrix products round differently with the number of threads and
the shape of the batch. On any other device they get all clips at once, as tensors.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._base.errors import SettingsError
from ._base import Sample, Transform, is_audio, is_batch, subject

Array = Any  # An ndarray on the CPU, a tensor elsewhere.

# The least power that is divided by (-200 dB), so that silence stays silence.
SILENCE = 1e-20

# Without a norm, NumPy converts float32 to float64 and back, which more than doubles the time of an FFT.
FFT_NORM = "ortho"


def uses_numpy(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "cpu"


def as_tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values


def zeros(like: Array, *shape: int) -> Array:
    return np.zeros(shape, np.float32) if isinstance(like, np.ndarray) else like.new_zeros(shape)


def real_frames(sample: Mapping[str, Any], column: str, count: int, frames: int) -> list[int]:
    """For each of `count` clips, how many of the column's `frames` come before the padding."""
    name = "lengths" if is_audio(sample, column) else f"{column}_lengths"
    if name not in sample:
        return [frames] * count
    lengths: list[int] = torch.as_tensor(sample[name]).reshape(-1).tolist()
    if len(lengths) != count or max(lengths) > frames:
        raise SettingsError(
            f"{column!r} of {subject(sample)} has {frames} frames, but {name!r} is {lengths}. "
            f"A transform that changes the length must also set {name!r}."
        )
    return lengths


class Clips:
    """Some rows of a column. `values` is [clips, channels or bins, frames], with zeros as padding."""

    def __init__(self, source: Array, rows: list[int], lengths: list[int], sample: Mapping[str, Any]) -> None:
        self.xp: Any = np if isinstance(source, np.ndarray) else torch
        self.rows = rows
        self.lengths = lengths
        self.sample = sample
        self._source = source
        frames = max(lengths)
        self._place = slice(rows[0], rows[0] + 1) if len(rows) == 1 else self.send(rows)
        self._stored = source[self._place, :, :frames]
        self._real = None
        if min(lengths) < frames:
            self._real = torch.arange(frames, device=source.device) < self.each(lengths, np.int64)
        self.values = self._masked(self._stored, 0)

    def send(self, values: ArrayLike) -> Array:
        """Host data as the kind of array that `values` is."""
        array = np.asarray(values)
        return array if self.xp is np else torch.from_numpy(array).to(self._source.device)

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
        return values * (self.xp.sqrt(power) / self.xp.sqrt(self.power(values).clip(min=SILENCE)))

    def store(self, values: Array) -> None:
        """Replaces the real frames in the column. The padding keeps its value."""
        self._source[self._place, :, : values.shape[-1]] = self._masked(values, self._stored)

    def _masked(self, values: Array, padding: Array) -> Array:
        return values if self._real is None else self.xp.where(self._real, values, padding)


class Column:
    """A float32 copy of an audio field (time last) or of any other array (time first)."""

    def __init__(self, sample: Mapping[str, Any], name: str, user: str) -> None:
        value = sample[name]
        audio, batch = is_audio(sample, name), is_batch(sample)
        axes = getattr(value, "ndim", 0) - batch
        if axes < 1 or (audio and axes != 2):
            wanted = "[channels, frames]" if audio else "with time first"
            found = f"has shape {list(value.shape)}" if axes > 0 else f"is a {type(value).__name__}"
            raise SettingsError(
                f"{user} needs an array {wanted} for each clip, but {name!r} of {subject(sample)} {found}."
            )
        self.values: Array
        if not isinstance(value, torch.Tensor):
            self.values = np.array(value, np.float32, order="C")
        elif uses_numpy(value):
            self.values = np.array(value.float().numpy(), order="C")
        else:
            self.values = value.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        view = self.values if batch else self.values[None]
        if not audio:
            view = view.reshape(*view.shape[:2], math.prod(view.shape[2:])).swapaxes(1, 2)
        self._view = view
        self._sample = sample
        self.lengths = real_frames(sample, name, len(view), view.shape[-1])

    def clips(self, rows: list[int]) -> Iterator[Clips]:
        rows = [row for row in rows if self.lengths[row]]
        for group in [[row] for row in rows] if isinstance(self._view, np.ndarray) else [rows]:
            if group:
                yield Clips(self._view, group, [self.lengths[row] for row in group], self._sample)


class ArrayTransform(Transform):
    """A transform that computes on `Clips`. By default its result replaces the column's real frames."""

    _audio_only = False

    def _apply(self, clips: Clips) -> Array:
        raise NotImplementedError

    def _changes(self, sample: Mapping[str, Any]) -> Sample:
        column = self._read(sample)
        for clips in column.clips(self._chosen(sample, len(column.lengths))):
            clips.store(self._apply(clips))
        return {self._column: as_tensor(column.values)}

    def _read(self, sample: Mapping[str, Any]) -> Column:
        if self._audio_only and not is_audio(sample, self._column):
            raise SettingsError(
                f"{self._name} works on audio, and {self._column!r} is not an audio field. "
                "If a transform made it, add its name to sample['audio_fields']."
            )
        return Column(sample, self._column, self._name)

    def _rngs(self, clips: Clips) -> list[np.random.Generator]:
        generators = self._generators(clips.sample)
        return [generators[row] for row in clips.rows]
