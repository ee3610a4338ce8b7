"""`Collate`: a list of samples to a batch."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch

from .._base.arguments import names, refuse
from .._base.errors import SettingsError
from .._dataset.columns import CONTEXT_KEYS


class Known(NamedTuple):
    """What a loader knows of the columns beyond this batch, so that all its batches look alike."""

    audio: Collection[str]
    regular: Collection[str]
    plain: Collection[str]
    widths: Mapping[str, int]


class Collate:
    """Stacks numbers, pads arrays and number lists (adding `<name>_lengths`), and leaves the rest as lists.

    `pad_value` is a number, or a mapping from field to number (others get 0). Fields in `lists` stay lists.
    Fields in `concatenate` are joined along their time axis instead of padded. `as_tuple` names the fields
    to return as a tuple in place of the dict.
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
        self._pad_value = dict(pad_value) if isinstance(pad_value, Mapping) else pad_value
        self._lists = names(lists)
        self._concatenate = names(concatenate)
        self._as_tuple = names(as_tuple)

    def __call__(self, samples: Sequence[Mapping[str, Any]]) -> Any:
        refuse(not samples, "Collate got no samples.")
        known = Known(samples[0].get("audio_fields", ("audio",)), ("label",), (), {})
        return self._finish(self._join(columns_of(samples), known))

    def _padding(self, name: str) -> float:
        return self._pad_value.get(name, 0) if isinstance(self._pad_value, dict) else self._pad_value

    def _stacks(self, fields: Collection[str]) -> bool:
        return not any(name in self._lists or name in self._concatenate for name in fields)

    def _join(self, columns: Mapping[str, Any], known: Known) -> dict[str, Any]:
        """A column is a list with a value for each sample, or a tensor that is already a batch."""
        padded = self._pad_value if isinstance(self._pad_value, dict) else ()
        for name in (*self._lists, *self._concatenate, *padded):
            refuse(
                name not in columns, f"Collate names the field {name!r}, but samples have {list(columns)}."
            )
        batch: dict[str, Any] = {}
        for name, values in columns.items():
            if isinstance(values, torch.Tensor) or name in self._lists or name in known.plain:
                batch[name] = values
            else:
                try:
                    joined = self._join_field(name, values, known)
                except (RuntimeError, TypeError, OverflowError) as error:
                    raise SettingsError(
                        f"The field {name!r} of the clips {columns.get('key', '')} cannot be batched: "
                        f"{error}. "
                        f"Keep it as a list with Collate(lists=[{name!r}]), or give it a fitting pad_value."
                    ) from None
                batch |= {key: value for key, value in joined.items() if key == name or key not in columns}
        return batch

    def _join_field(self, name: str, values: list[Any], known: Known) -> dict[str, Any]:
        if all(issubclass(kind, int | float) for kind in set(map(type, values))):
            return {name: torch.from_numpy(_numbers(values))}
        tensors = _tensors(values)
        if tensors is None:
            return {name: values}
        if any(tensor.ndim != tensors[0].ndim for tensor in tensors):
            raise TypeError(f"it has shapes {sorted({tuple(tensor.shape) for tensor in tensors})}")
        if not tensors[0].ndim:
            return {name: torch.stack(tensors)}
        time = -1 if name in known.audio else 0
        lengths = {f"{name}_lengths": torch.tensor([tensor.shape[time] for tensor in tensors])}
        if name in self._concatenate:
            return {name: torch.cat(tensors, time), **lengths}
        shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True)]
        shape[0] = max(shape[0], known.widths.get(name, 0))
        alike = all(list(tensor.shape) == shape for tensor in tensors)
        stacked = torch.stack(tensors) if alike else _padded(tensors, shape, self._padding(name))
        return (
            {name: stacked}
            if name in known.audio or (alike and name in known.regular)
            else {name: stacked, **lengths}
        )

    def _finish(self, batch: Mapping[str, Any]) -> Any:
        for name in self._as_tuple:
            refuse(name not in batch, f"as_tuple names the field {name!r}, but the batch has {list(batch)}.")
        return tuple(batch[name] for name in self._as_tuple) if self._as_tuple else batch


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
    dtype = tensors[0].dtype
    for other in {tensor.dtype for tensor in tensors}:
        dtype = torch.promote_types(dtype, other)
    return [tensor.to(dtype) for tensor in tensors]


def _padded(tensors: list[torch.Tensor], shape: list[int], value: float) -> torch.Tensor:
    batch = tensors[0].new_full((len(tensors), *shape), value)
    for row, tensor in zip(batch, tensors, strict=True):
        row[tuple(map(slice, tensor.shape))] = tensor
    return batch
