"""One column of a batch: its type, its values, and how they are joined into one array or split into rows."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from fractions import Fraction
from functools import reduce
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from .._base.hashing import Ints
from .._dataset.columns import narrowed

Join = Literal["pad", "concatenate", "pack", "list"]

_PROMOTABLE = {torch.uint16: torch.int32, torch.uint32: torch.int64}  # torch promotes neither by itself.


class Entry(NamedTuple):
    """The type of a column, which is the same in all batches of a loader.

    | kind       | A row holds                                                             |
    |------------|-------------------------------------------------------------------------|
    | "audio"    | a tensor [channels, frames], or under Stems [stems, channels, frames]   |
    | "sequence" | an array that may differ in length, or whatever users' code made        |
    | "fixed"    | an array of one shape in the whole dataset, which needs no lengths      |
    | "number"   | a Python number, or a list of so many. Floats are narrowed to float32   |
    | "time"     | a number of seconds, which stays float64                                |
    | "object"   | text or anything else that stays in a list                              |

    `join` says how the rows make one array: padded to [rows, ...], concatenated in time, packed (concatenated
    as a batch of one row), or left as a list.
    """

    kind: Literal["audio", "sequence", "fixed", "number", "time", "object"] = "sequence"
    time_axis: Literal[0, -1] = 0  # Within a row.
    join: Join = "pad"
    pad: float = 0
    hop: Fraction | None = None  # Frames of audio for each step in time, if the column follows the audio.
    shows_lengths: bool = True  # False where another key holds them, as "lengths" does for further audio.
    frames: int | None = None  # The length of the crop that it follows, if that is not the batch's own.


AUDIO, NUMBER, OBJECT = Entry("audio", -1), Entry("number"), Entry("object", join="list")


class Column(NamedTuple):
    """A column's values: a list with one for each row, or one array that is joined as `entry` says.

    Lengths are always NumPy arrays, so that no step has to read them back from a GPU.
    """

    entry: Entry
    values: Any
    lengths: Ints | None = None  # Each row's real frames. None in a list whose shapes tell them.
    widths: Ints | None = None  # Where a row has padding of its own, as in a padded crop: its frames with it.
    views: "tuple[Column, ...] | None" = None  # Under Views, the further views. The column is the first.
    is_private: bool = False  # Nothing else refers to the values, so a step may write into them.

    @property
    def is_joined(self) -> bool:
        return not isinstance(self.values, list)

    def rows(self) -> list[Any]:
        """Each row's value, without the padding that only its neighbours call for."""
        entry, values = self.entry, self.values
        if isinstance(values, list):
            return values
        sizes = self.lengths if self.widths is None else self.widths
        if sizes is None:
            rows: list[Any] = values.tolist() if entry.kind in ("number", "time") else list(values)
            return rows
        before, counts = (...,) if entry.time_axis else (), sizes.tolist()
        if entry.join == "pad":
            return [values[(row, *before, slice(count))] for row, count in enumerate(counts)]
        line = values[0] if entry.join == "pack" else values
        ends = zip(accumulate(counts), counts, strict=True)
        return [line[(*before, slice(end - count, end))] for end, count in ends]

    def split(self) -> "Column":
        """The same column as a list."""
        lengths = None if self.is_joined and self.widths is None else self.lengths
        views = self.views and tuple(view.split() for view in self.views)
        return Column(self.entry, self.rows(), lengths, None, views)

    def take(self, rows: Sequence[int]) -> "Column":
        whole = self.split()
        lengths = None if whole.lengths is None else whole.lengths[list(rows)]
        views = self.views and tuple(view.take(rows) for view in self.views)
        return Column(self.entry, picked(whole.values, rows), lengths, None, views)

    def joined(self, join: Join, pad: float, least_width: int = 0) -> "Column":
        """The column as one array. Values that are not numbers stay a list."""
        entry = self.entry
        if self.is_joined and entry.join == join and entry.pad == pad:
            return self
        whole = self.split()
        views = self.views and tuple(view.joined(join, pad) for view in self.views)
        entry = entry._replace(join=join, pad=pad)
        values, widths = (whole.values, None) if join == "list" else _joined(whole.values, entry, least_width)
        if whole.lengths is None or not (widths is not None or isinstance(values, list)):
            return Column(entry, values, widths, None, views, not isinstance(values, list))
        return Column(entry, values, whole.lengths, widths, views, not isinstance(values, list))


def picked(values: Sequence[Any], rows: Sequence[int]) -> list[Any]:
    """A row that is named again gets a copy, since a step may change a value in place."""
    found, seen = [], set()
    for row in rows:
        value = values[row]
        if row in seen:
            value = value.clone() if isinstance(value, torch.Tensor) else deepcopy(value)
        found.append(value)
        seen.add(row)
    return found


def padding_bytes(pad: float, dtype: np.dtype[Any]) -> bytes | None:
    """The pad value in an array of this type. None if it takes a wider type, or none holds it."""
    with suppress(RuntimeError, TypeError, OverflowError):
        empty = torch.from_numpy(np.empty(0, dtype))
        if _holding(empty.dtype, pad) == empty.dtype:
            return empty.new_full((1,), pad or 0).numpy().tobytes()
    return None


def _joined(values: list[Any], entry: Entry, least_width: int) -> tuple[Any, Ints | None]:
    """The array, and each row's size in time if a batch needs to tell it."""
    if all(issubclass(kind, int | float) for kind in set(map(type, values))):
        numbers = np.array(values)
        return torch.from_numpy(numbers if entry.kind == "time" else narrowed(numbers)), None
    arrays = values if _are_alike_arrays(values) else _tensors(values)
    if arrays is None:
        return values, None
    shapes = [array.shape for array in arrays]
    if len(set(map(len, shapes))) > 1:
        raise TypeError(f"it has shapes {sorted(set(map(tuple, shapes)))}")
    if not shapes[0]:
        return torch.stack(arrays), None
    widths = np.array([shape[entry.time_axis] for shape in shapes])
    if entry.join != "pad":
        line = _concatenated(arrays, entry.time_axis)
        return line[None] if entry.join == "pack" else line, widths
    shape = list(map(max, zip(*shapes, strict=True)))
    shape[0] = max(shape[0], least_width)
    is_alike = set(shapes) == {tuple(shape)}
    if is_alike and entry.kind in ("fixed", "number"):
        return _padded(arrays, shape, None), None
    needs_pad = not is_alike or float(entry.pad).is_integer()  # The type must not depend on the lengths.
    return _padded(arrays, shape, entry.pad if needs_pad else None), widths


def _tensors(values: list[Any]) -> list[torch.Tensor] | None:
    """The values as tensors of one dtype, or None if some are not numbers."""
    tensors = []
    for value in values:
        if isinstance(value, list | tuple) and all(
            isinstance(item, int | float | np.number) for item in value
        ):
            value = narrowed(np.array(value)) if value else np.zeros(0, np.int64)
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
            value = torch.from_numpy(np.array(value, order="C"))
        if not isinstance(value, torch.Tensor):
            return None
        tensors.append(value)
    dtypes = {tensor.dtype for tensor in tensors}
    if len(dtypes) > 1:
        dtypes = {_PROMOTABLE.get(dtype, dtype) for dtype in dtypes}
    dtype = reduce(torch.promote_types, dtypes)
    return [tensor.to(dtype) for tensor in tensors]


def _are_alike_arrays(values: list[Any]) -> bool:
    """Stored arrays are joined in NumPy, whose calls cost a fraction of torch's."""
    if set(map(type, values)) != {np.ndarray} or len({value.dtype for value in values}) > 1:
        return False
    return bool(values[0].ndim and values[0].dtype.kind in "biuf" and values[0].dtype.isnative)


def _concatenated(arrays: list[Any], axis: int) -> torch.Tensor:
    if isinstance(arrays[0], torch.Tensor):
        return torch.cat(arrays, axis)
    return torch.from_numpy(np.concatenate(arrays, axis))


def _padded(arrays: list[Any], shape: list[int], value: float | None) -> torch.Tensor:
    """`value` is None where no array is smaller than `shape`."""
    first = (
        arrays[0] if isinstance(arrays[0], torch.Tensor) else torch.from_numpy(np.empty(0, arrays[0].dtype))
    )
    dtype = first.dtype if value is None else _holding(first.dtype, value)
    if first is arrays[0] and all(list(array.shape) == shape for array in arrays):
        return torch.stack(arrays).to(dtype)
    batch = first.new_empty((len(arrays), *shape), dtype=dtype)
    # NumPy fills where it can, since torch would wake its threads, which then spin on the other cores.
    rows: Any = batch if first is arrays[0] else batch.numpy()
    if value is not None:
        pad = batch.new_full((), value or 0)
        rows[...] = pad if rows is batch else pad.numpy()
    if all(array.shape[1:] == tuple(shape[1:]) for array in arrays):
        for at, array in enumerate(arrays):
            rows[at, : len(array)] = array
    else:
        for at, array in enumerate(arrays):
            rows[(at, *map(slice, array.shape))] = array
    return batch


def _holding(dtype: torch.dtype, value: float) -> torch.dtype:
    """The type, or the narrowest wider one, that holds a pad value exactly."""
    if dtype.is_floating_point or dtype.is_complex:
        if torch.finfo(dtype).max < abs(value) < math.inf:
            raise TypeError(f"the pad value {value} is beyond the range of {dtype}")
        return dtype
    if dtype == torch.bool and value in (0, 1):
        return dtype
    least, most = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    if float(value).is_integer():
        for wider in (dtype, torch.int8, torch.int16, torch.int32, torch.int64)[dtype == torch.bool :]:
            if torch.iinfo(wider).min <= min(least, value) and max(most, value) <= torch.iinfo(wider).max:
                return wider
    raise TypeError(f"no integer type holds both {dtype} and the pad value {value}")
