"""Presents a clip's or a batch's column in one shape, to the kernel or as `Clips`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _kernel
from .._base.errors import SettingsError
from ._base import Transform
from ._clips import Array, Clips, as_tensor
from ._work import Work


def uses_numpy(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and not tensor.requires_grad


def clip_table(shape: Sequence[int], rows: Sequence[int], lengths: Sequence[int]) -> NDArray[np.int64]:
    """The table of column.h, for values whose rows are [channels, width, bins]."""
    table = [*shape]
    for row in rows:
        table += row, lengths[row]
    return np.array(table, np.int64)


class Column:
    """An audio field (time last) or any other array (time first) as float32. To be written, it is a copy."""

    def __init__(self, work: Work, name: str, user: str, *, to_write: bool) -> None:
        value = work.require(name, user)
        time_last = work.has_time_last(name)
        axes = getattr(value, "ndim", 0) - work.is_batch
        if axes < 1 or (time_last and axes != 2):
            wanted = "[channels, frames]" if time_last else "with time first"
            found = f"has shape {list(value.shape)}" if axes > 0 else f"is a {type(value).__name__}"
            raise SettingsError(
                f"{user} needs an array {wanted} for each clip, but {name!r} of {work.subject} {found}."
            )
        self.values: Array
        self._result: Array
        if isinstance(value, torch.Tensor) and not uses_numpy(value):
            self.values = self._result = value.to(
                torch.float32, copy=to_write, memory_format=torch.contiguous_format
            )
        else:
            is_float = isinstance(value, torch.Tensor) and value.dtype == torch.float32
            array = (
                value.numpy()
                if is_float
                else value.float().numpy()
                if isinstance(value, torch.Tensor)
                else value
            )
            if is_float and array.flags.carray and (not to_write or name in work.private):
                self.values, self._result = array, value
            else:
                self.values = self._result = np.array(array, np.float32, order="C")
        count, first, *others = self.values.shape if work.is_batch else (1, *self.values.shape)
        self._time_last = time_last
        self.shape = (first, others[0], 1) if time_last else (1, first, math.prod(others))
        self.lengths = work.real_frames(name, count, self.shape[1])
        self.suits_kernel = (
            isinstance(self.values, np.ndarray) and self.values.size > 0 and _kernel.available()
        )

    def tensor(self) -> torch.Tensor:
        return as_tensor(self._result)

    def run(self, call: str, rows: Sequence[int], *arguments: Any) -> None:
        """Makes one of the kernel's calls in transforms.h."""
        _kernel.run(call, self.values, clip_table(self.shape, rows, self.lengths), *arguments)

    def clips(self, rows: list[int]) -> Iterator[Clips]:
        channels, width, bins = self.shape
        if self._time_last:
            view = self.values.reshape(len(self.lengths), channels, width)
        else:
            view = self.values.reshape(len(self.lengths), width, bins).swapaxes(1, 2)
        for group in [[row] for row in rows] if isinstance(view, np.ndarray) else [rows]:
            if group:
                yield Clips(view, group, [self.lengths[row] for row in group])


class ArrayTransform(Transform):
    """A transform that computes on a `Column`."""

    _audio_only = False

    def _read(self, work: Work, *, to_write: bool) -> Column:
        work.require(self._column, self._name)
        if self._audio_only and not work.is_audio(self._column):
            raise SettingsError(
                f"{self._name} works on audio, and {self._column!r} is not an audio field. "
                "If a transform made it, add its name to sample['audio_fields']."
            )
        return Column(work, self._column, self._name, to_write=to_write)


class Rewrite(ArrayTransform):
    """Replaces a column's real frames. Clips draw first, so the kernel and `_plainly` get the same draws."""

    def _draws(self, work: Work, column: Column, rows: list[int]) -> list[Any]:
        return [None] * len(rows)

    def _in_kernel(self, column: Column, rows: list[int], draws: list[Any]) -> None:
        raise NotImplementedError

    def _plainly(self, clips: Clips, draws: list[Any]) -> Array:
        raise NotImplementedError

    def _run(self, work: Work) -> None:
        column = self._read(work, to_write=True)
        if rows := [row for row in self._chosen(work, len(column.lengths)) if column.lengths[row]]:
            draws = self._draws(work, column, rows)
            if column.suits_kernel:
                self._in_kernel(column, rows, draws)
            else:
                by_row = dict(zip(rows, draws, strict=True))
                for clips in column.clips(rows):
                    clips.store(self._plainly(clips, [by_row[row] for row in clips.rows]))
        work.sample[self._column] = column.tensor()
        work.private.add(self._column)
