"""`Collate`, and the step that joins each column of a batch as it says."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from operator import attrgetter, countOf
from typing import Any, NamedTuple

import torch

from .._base.arguments import names, refuse_if
from .._base.errors import SettingsError
from .batch import Batch, lengths_key, views_key
from .column import Entry, Join

_VALUES, _JOIN = attrgetter("values"), attrgetter("entry.join")


class Joining(NamedTuple):
    """A `Collate`'s options, and the columns that `Packed` lays end to end."""

    pad_value: float | dict[str, float] = 0
    lists: Sequence[str] = ()
    concatenate: Sequence[str] = ()
    as_tuple: Sequence[str] = ()
    packed: Sequence[str] = ()

    def form(self, name: str, entry: Entry) -> tuple[Join, float]:
        """How a column is joined, and its pad value."""
        pad = self.pad_value.get(name, 0) if isinstance(self.pad_value, dict) else self.pad_value
        if name in self.lists or entry.kind == "object":
            return "list", pad
        return "pack" if name in self.packed else "concatenate" if name in self.concatenate else "pad", pad

    def join(self, batch: Batch) -> Batch:
        """The step. It leaves a column alone that the fill has already laid out in its final form."""
        columns = batch.columns
        if self.lists or self.concatenate or self.packed or self.pad_value:
            self._require_fields(columns)
        elif countOf(map(type, map(_VALUES, columns.values())), list) == countOf(
            map(_JOIN, columns.values()), "list"
        ):
            return batch  # No list is left to join, and no step gives a column another form than the default.
        for name, (entry, values, *_) in columns.items():
            form = self.form(name, entry)
            if form != (entry.join, entry.pad) or (type(values) is list and entry.join != "list"):
                columns[name] = batch.joined(name, *form)
        return batch

    def _require_fields(self, columns: Collection[str]) -> None:
        for name in (*self.lists, *self.concatenate, *_keys(self.pad_value)):
            if name not in columns and not any(name in _further_keys(each) for each in columns):
                raise SettingsError(f"Collate names the field {name!r}, but samples have {list(columns)}.")
        if self.packed and self.packed[0] not in columns:
            raise SettingsError(f"Packed() lays {self.packed[0]!r} end to end, but the samples lack it.")

    def finish(self, batch: dict[str, Any]) -> Any:
        """The very last step, which comes after `batch_transform`."""
        for name in self.lists:
            if name.endswith("lengths") and isinstance(batch.get(name), torch.Tensor):
                batch[name] = batch[name].tolist()
        for name in self.as_tuple:
            refuse_if(
                name not in batch, f"as_tuple names the field {name!r}, but the batch has {list(batch)}."
            )
        return tuple(batch[name] for name in self.as_tuple) if self.as_tuple else batch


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
        refuse_if(
            not all(isinstance(value, Real) for value in values),
            f"pad_value must be a number, or a mapping from field to number; got {pad_value!r}.",
        )
        pads = dict(pad_value) if isinstance(pad_value, Mapping) else pad_value
        self._joining = Joining(pads, names(lists), names(concatenate), names(as_tuple))

    def __call__(self, samples: Sequence[Mapping[str, Any]]) -> Any:
        refuse_if(not samples, "Collate got no samples.")
        batch = Batch.from_samples(samples)
        if label := batch.columns.get("label"):  # Several classes come as one row of a fixed size.
            batch.columns["label"] = label._replace(entry=Entry("fixed"))
        return self._joining.finish(self._joining.join(batch).as_dict())


def joining_of(collate_fn: Any) -> Joining | None:
    """None for a function of the user's. A subclass may change anything, so it counts as one."""
    if collate_fn is None:
        return Joining()
    return collate_fn._joining if type(collate_fn) is Collate else None


def _keys(pad_value: float | dict[str, float]) -> Collection[str]:
    return pad_value if isinstance(pad_value, dict) else ()


def _further_keys(name: str) -> tuple[str, ...]:
    return lengths_key(name), views_key(name), lengths_key(views_key(name))
