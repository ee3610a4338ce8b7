"""`Collate`: a list of samples to a batch."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch

from .._base.arguments import names, refuse
from .._base.errors import SettingsError
from .._dataset.columns import CONTEXT_KEYS

_PROMOTABLE = {torch.uint16: torch.int32, torch.uint32: torch.int64}  # torch promotes neither by itself.


class Known(NamedTuple):
    """What a loader knows of the columns beyond this batch, so that all its batches look alike."""

    audio: Collection[str]
    regular: Collection[str]
    plain: frozenset[str]
    widths: Mapping[str, int]


class Collate:
    """Makes a batch of samples: stacks numbers, pads arrays and number lists, and leaves the rest as lists.

    A padded field gets `<name>_lengths`. Audio is padded along its last axis, and other arrays along their
    first.

    Args:
        pad_value: A number, or a mapping from field to number, in which other fields get 0. An integer field
            whose type cannot hold its value gets a wider type.
        lists: Fields that stay lists.
        concatenate: Fields that are joined along their time axis instead of padded.
        as_tuple: The fields to return as a tuple, in place of the dict.
    """

    def __init__(
        self,
        pad_value: float | Mapping[str, float] = 0,
        *,
        lists: Collection[str] = (),
        concatenate: Collection[str] = (),
        as_tuple: Sequence[str] = (),
    ) -> None:
        values = pad_value.values() if isinstance(pad_value, Mapping) else [pad_value]
        refuse(
            not all(isinstance(value, Real) for value in values),
            f"pad_value must be a number, or a mapping from field to number; got {pad_value!r}.",
        )
        pads = dict(pad_value) if isinstance(pad_value, Mapping) else pad_value
        self._joiner = Joiner(pads, names(lists), names(concatenate), names(as_tuple))

    def __call__(self, samples: Sequence[Mapping[str, Any]]) -> Any:
        refuse(not samples, "Collate got no samples.")
        known = Known(samples[0].get("audio_fields", ("audio",)), ("label",), frozenset(), {})
        columns = columns_of(samples)
        self._joiner.require_fields(columns)
        return self._joiner.finish(self._joiner.join(columns, known))


def joiner_of(collate: Collate) -> "Joiner":
    return collate._joiner


class Joiner(NamedTuple):
    """A Collate's rules, in the steps that a loader takes apart."""

    pad_value: float | dict[str, float]
    lists: Sequence[str]
    concatenate: Sequence[str]
    as_tuple: Sequence[str]

    def padding(self, name: str) -> float:
        return self.pad_value.get(name, 0) if isinstance(self.pad_value, dict) else self.pad_value

    def padding_bytes(self, name: str, dtype: np.dtype[Any]) -> bytes | None:
        """The pad value in an array of this type. None if it takes a wider type, or none holds it."""
        with suppress(RuntimeError, TypeError, OverflowError):
            empty = torch.from_numpy(np.empty(0, dtype))
            if _holding(empty.dtype, self.padding(name)) == empty.dtype:
                return empty.new_full((1,), self.padding(name) or 0).numpy().tobytes()
        return None

    def stacks(self, fields: Collection[str]) -> bool:
        apart = (*self.lists, *self.concatenate)
        return not (apart and any(name in apart for name in fields))

    def join(
        self, columns: Mapping[str, Any], known: Known, end_to_end: Collection[str] = ()
    ) -> dict[str, Any]:
        """A column is a list with a value for each sample, or a tensor that is already a batch."""
        batch: dict[str, Any] = {}
        for name, values in columns.items():
            if isinstance(values, torch.Tensor) or name in self.lists or name in known.plain:
                batch[name] = values
                continue
            try:
                joined = self._join_field(name, values, known, name in self.concatenate or name in end_to_end)
            except (RuntimeError, TypeError, ValueError, OverflowError) as error:
                raise SettingsError(
                    f"The field {name!r} of the clips {columns.get('key', '')} cannot be batched: {error}. "
                    f"Keep it as a list with Collate(lists=[{name!r}]), or give it a fitting pad_value."
                ) from None
            if (
                name in known.audio
                and name not in (*self.concatenate, *end_to_end)
                and _is_like_main(name, columns)
            ):
                joined.pop(f"{name}_lengths", None)
            batch |= {key: value for key, value in joined.items() if key == name or key not in columns}
        return batch

    def require_fields(self, fields: Collection[str]) -> None:
        padded = self.pad_value if isinstance(self.pad_value, dict) else ()
        for name in (*self.lists, *self.concatenate, *padded):
            if name not in fields:
                raise SettingsError(f"Collate names the field {name!r}, but samples have {list(fields)}.")

    def finish(self, batch: Mapping[str, Any]) -> Any:
        for name in self.as_tuple:
            refuse(name not in batch, f"as_tuple names the field {name!r}, but the batch has {list(batch)}.")
        return tuple(batch[name] for name in self.as_tuple) if self.as_tuple else batch

    def _join_field(self, name: str, values: list[Any], known: Known, end_to_end: bool) -> dict[str, Any]:
        if all(issubclass(kind, int | float) for kind in set(map(type, values))):
            return {name: torch.from_numpy(_numbers(values))}
        arrays = values if _are_alike_arrays(values) else _tensors(values)
        if arrays is None:
            return {name: values}
        shapes = [array.shape for array in arrays]
        if len(set(map(len, shapes))) > 1:
            raise TypeError(f"it has shapes {sorted(set(map(tuple, shapes)))}")
        if not shapes[0]:
            return {name: torch.stack(arrays)}
        time = -1 if name in known.audio else 0
        lengths = {f"{name}_lengths": torch.from_numpy(np.array([shape[time] for shape in shapes]))}
        if end_to_end:
            return {name: _concatenated(arrays, time), **lengths}
        shape = list(map(max, zip(*shapes, strict=True)))
        shape[0] = max(shape[0], known.widths.get(name, 0))
        is_alike = set(shapes) == {tuple(shape)}
        if is_alike and name in known.regular:
            return {name: _padded(arrays, shape, None)}
        pad = self.padding(name)
        batch = _padded(arrays, shape, pad if not is_alike or float(pad).is_integer() else None)
        return {name: batch, **lengths}


def _is_like_main(name: str, columns: Mapping[str, Any]) -> bool:
    """Whether an audio field is as long as the main audio throughout, so that "lengths" serves for it."""
    pairs = zip(columns[name], columns.get("audio", columns[name]), strict=True)
    return all(np.shape(own)[-1:] == np.shape(main)[-1:] for own, main in pairs)


def columns_of(samples: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    fields = dict.fromkeys(name for sample in samples for name in sample if name not in CONTEXT_KEYS)
    return {name: [sample.get(name) for sample in samples] for name in fields}


def _numbers(values: Sequence[Any]) -> np.ndarray[Any, Any]:
    array = np.array(values)
    return array.astype(np.float32) if array.dtype.kind == "f" else array


def _tensors(values: list[Any]) -> list[torch.Tensor] | None:
    """The values as tensors of one dtype, or None if some are not numbers."""
    tensors = []
    for value in values:
        if isinstance(value, list | tuple) and all(
            isinstance(item, int | float | np.number) for item in value
        ):
            value = _numbers(value) if value else np.zeros(0, np.int64)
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
