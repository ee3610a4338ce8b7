"""A column as float32 for a step to compute on: in the kernel, or plainly as `SignalRows`.

The plain way uses the operations that NumPy and torch spell alike. The kernel is tested against it, and it
serves wherever the kernel cannot. On another device than the CPU, and for gradients, it gets all clips at
once, as tensors. Otherwise it gets NumPy arrays, one clip at a time and cut to its real frames, because
torch's CPU sums, FFTs and matrix products round differently with the number of threads and the batch's shape.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import gt
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from .. import _kernel
from .._base.errors import SettingsError
from .._batch.batch import Batch, lengths_key, send
from .._batch.column import Column
from ._base import Scope, Transform, require_column, subject

Array = Any  # An ndarray or a tensor.

SILENCE = 1e-20  # The least power that is divided by (-200 dB), so that silence stays silence.
# Without a norm, NumPy converts float32 to float64 and back, which more than doubles the time of an FFT.
FFT_NORM = "ortho"

_LEAST_NORMAL = float(np.finfo(np.float32).tiny)


def uses_numpy(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and not tensor.requires_grad


def as_tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values


def zeros(like: Array, *shape: int) -> Array:
    return np.zeros(shape, np.float32) if isinstance(like, np.ndarray) else like.new_zeros(shape)


def clip_table(shape: Sequence[int], rows: Sequence[int], lengths: Sequence[int]) -> NDArray[np.int64]:
    """The table of column.h, for values whose rows are [channels, width, bins]."""
    table = [*shape]
    for row in rows:
        table += row, lengths[row]
    return np.array(table, np.int64)


def real_frames(batch: Batch, name: str, column: Column) -> list[int]:
    """Each row's frames before its padding. Users' code may have set them, so they are checked."""
    shape = column.values.shape
    count, width = shape[0], shape[column.entry.time_axis or 1]
    if column.lengths is None:
        return [width] * count
    lengths: list[int] = column.lengths.ravel().tolist()
    fits = len(lengths) == count and 0 <= min(lengths) <= max(lengths) <= width
    if not fits or (column.widths is not None and any(map(gt, lengths, column.widths.tolist()))):
        raise SettingsError(
            f"{name!r} of {subject(batch)} has at most {width} frames, but its lengths are {lengths}. "
            f"A transform that changes the length must also set {lengths_key(name)!r}."
        )
    return lengths


class Signal:
    """A column whose rows are [channels, width, bins]. To be written, it is a copy unless it is private.

    Audio has one bin, and its axes before time count as channels. An array with time first has one channel.
    """

    def __init__(
        self, batch: Batch, name: str, user: str, *, to_write: bool, audio_only: bool = False
    ) -> None:
        require_column(batch, name, user)
        column = batch.padded(name)
        values, self.is_audio = column.values, column.entry.kind == "audio"
        if audio_only and not self.is_audio:
            raise SettingsError(
                f"{user} works on audio, and {name!r} is not an audio field. "
                "If a transform made it, add its name to sample['audio_fields']."
            )
        self._time_last, row_shape = column.entry.time_axis == -1, list(getattr(values, "shape", ()))[1:]
        if len(row_shape) <= self._time_last:
            wanted = "[channels, frames]" if self._time_last else "with time first"
            first = column.rows()[0] if isinstance(values, list | np.ndarray | torch.Tensor) else values
            found = f"has shape {row_shape}" if row_shape else f"is a {type(first).__name__}"
            raise SettingsError(
                f"{user} needs an array {wanted} for each clip, but {name!r} of {subject(batch)} {found}."
            )
        self.lengths = real_frames(batch, name, column)
        self.values: Array
        if isinstance(values, torch.Tensor) and not uses_numpy(values):
            # Autograd may need the input as it was, even if nothing else refers to it.
            self.values = values = values.to(
                torch.float32, copy=to_write, memory_format=torch.contiguous_format
            )
        else:
            is_float = isinstance(values, torch.Tensor) and values.dtype is torch.float32
            self.values = values if isinstance(values, np.ndarray) else values.float().numpy()
            if not (is_float and self.values.flags.carray and (column.is_private or not to_write)):
                self.values = np.array(
                    self.values, np.float32, order="C"
                )  # torch's copy would wake its threads.
                values = torch.from_numpy(self.values)
        self.column = column._replace(values=values, is_private=to_write)
        self.shape = (
            (math.prod(row_shape[:-1]), row_shape[-1], 1)
            if self._time_last
            else (1, row_shape[0], math.prod(row_shape[1:]))
        )
        self.suits_kernel = (
            isinstance(self.values, np.ndarray) and self.values.size > 0 and _kernel.available()
        )

    def copied(self, batch: Batch, name: str) -> Column:
        if not isinstance(self.values, np.ndarray):
            return self.column._replace(values=self.values.clone(), is_private=True)
        array, tensor = batch.allocate(name, self.values.shape)
        array[...] = self.values
        return self.column._replace(values=tensor, is_private=True)

    def run(self, call: str, rows: Sequence[int], *arguments: Any) -> None:
        """Makes one of the kernel's calls in transforms.h."""
        _kernel.run(call, self.values, clip_table(self.shape, rows, self.lengths), *arguments)

    def clips(self, rows: list[int]) -> Iterator["SignalRows"]:
        channels, width, bins = self.shape
        if self._time_last:
            view = self.values.reshape(len(self.lengths), channels, width)
        else:
            view = self.values.reshape(len(self.lengths), width, bins).swapaxes(1, 2)
        for group in [[row] for row in rows] if isinstance(view, np.ndarray) else [rows]:
            if group:
                yield SignalRows(view, group, [self.lengths[row] for row in group])


class SignalRows:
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
        self.values = self.masked(self._stored)

    def send(self, values: ArrayLike) -> Array:
        """Host data as the kind of array that `values` is."""
        array = np.asarray(values)
        return array if self.xp is np else send(array, self._source.device)

    def each(self, numbers: ArrayLike, dtype: type = np.float32) -> Array:
        """One number a clip, shaped to broadcast."""
        return self.send(np.asarray(numbers, dtype)[:, None, None])

    def masked(self, values: Array, padding: Array = 0) -> Array:
        return values if self._real is None else self.xp.where(self._real, values, padding)

    def mean_over_time(self, values: Array) -> Array:
        return self.masked(values).sum(-1)[..., None] / self.each(self.lengths)

    def mean(self, values: Array) -> Array:
        return self.mean_over_time(values).mean(1)[:, None]

    def power(self, values: Array) -> Array:
        return self.mean(values * values)

    def peak(self) -> Array:
        return self.xp.amax(abs(self.values), (1, 2))[:, None, None]

    def gain_to(self, values: Array, power: Array) -> Array:
        """What gives each clip of `values` that mean square."""
        # The root of zero itself would have no gradient.
        level = self.xp.sqrt(power.clip(min=_LEAST_NORMAL)) * (power > 0)
        return level / self.xp.sqrt(self.power(values).clip(min=SILENCE))

    def store(self, values: Array) -> None:
        """Replaces the real frames in the column. The padding keeps its value."""
        self._source[self._place, :, : values.shape[-1]] = self.masked(values, self._stored)


class Measured:
    """A number for each row, such as a gain, that a step takes from its first column and uses for all.

    The kernel reads and writes `on_host`, in which a negative number is one that is still to be measured.
    """

    def __init__(self, count: int, value: float = -1) -> None:
        self.on_host = np.full(count, value, np.float32)
        self._on_device: Array = None

    def of(self, clips: SignalRows, measure: Callable[[], Array]) -> Array:
        if clips.xp is not np:
            self._on_device = measure() if self._on_device is None else self._on_device
            return self._on_device
        if self.on_host[clips.rows[0]] < 0:
            self.on_host[clips.rows[0]] = measure().item()
        return self.on_host[clips.rows[0]]


class Rewrite(Transform):
    """Replaces a column's real frames. Clips draw first, so the kernel and `_plainly` get the same draws."""

    _audio_only = False
    _has_kernel = True

    def _draws(self, batch: Batch, signal: Signal, rows: list[int]) -> list[Any]:
        return [None] * len(rows)

    def _record_draws(self, batch: Batch, rows: list[int], draws: list[Any]) -> None:
        self._note_draws(batch, rows, draws, np.float32)

    def _in_kernel(self, signal: Signal, rows: list[int], draws: list[Any], measured: Measured) -> None:
        raise NotImplementedError

    def _plainly(self, clips: SignalRows, draws: list[Any], measured: Measured) -> Array:
        raise NotImplementedError

    def _for_column(self, batch: Batch, name: str, draws: list[Any]) -> list[Any]:
        return draws

    def _apply(self, batch: Batch, scope: Scope) -> Batch:
        signals = {
            name: Signal(batch, name, self._name, to_write=True, audio_only=self._audio_only)
            for name in self._reads()
        }
        first = signals[self._columns[0]]
        rows = [row for row in self._chosen(batch, scope) if first.lengths[row]]
        draws, measured = self._draws(batch, first, rows) if rows else [], Measured(len(first.lengths))
        for name, signal in signals.items():
            if signal is not first and (empty := [row for row in rows if not signal.lengths[row]]):
                raise SettingsError(
                    f"{self._name} finds no frames in {name!r} of {subject(batch, empty[0])}."
                )
            own = self._for_column(batch, name, draws)
            if rows and self._has_kernel and signal.suits_kernel:
                self._in_kernel(signal, rows, own, measured)
            else:
                by_row = dict(zip(rows, own, strict=True))
                for clips in signal.clips(rows):
                    clips.store(self._plainly(clips, [by_row[row] for row in clips.rows], measured))
            batch.columns[name] = signal.column
        if self._record:
            self._record_draws(batch, rows, draws)
        return batch
