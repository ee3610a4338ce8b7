"""The columns of one or several datasets, as samples show them."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from operator import attrgetter, getitem, itemgetter
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._base.errors import SettingsError
from .._format import Timing, common_shape
from .selection import Selection
from .transcripts import holds_events

CONTEXT_KEYS = ("rng", "sample_rate", "epoch_seed", "audio_fields")
OWN_KEYS = frozenset({"lengths", "start", "source_lengths", "key", "filler", "source_index", *CONTEXT_KEYS})
_TYPES: list[tuple[set[str], type]] = [
    ({"text"}, str),
    ({"bool"}, bool),
    ({"int"}, int),
    ({"int", "float"}, float),
    ({"ints", "floats"}, list),
]
EXACT_IN_FLOAT32 = 2**24
_FLOAT32_LIMIT = 2**17  # From here on float32 cannot hold hundredths, and a Unix time loses minutes.


class Fielded(Protocol):
    """A page, or the rows of some excerpts."""

    @property
    def keys(self) -> Sequence[str]: ...
    @property
    def fields(self) -> Mapping[str, Sequence[Any]]: ...


class Columns:
    """Merges label maps by name, and settles one type for each field over all clips."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        self._sources = [selection.source for selection in selections]
        schemas = [selection.schema for selection in selections]
        summaries = [summary for selection in selections for summary in selection.summaries()]
        self.audio = list(dict.fromkeys(name for schema in schemas for name in schema.audio))
        self.arrays = list(dict.fromkeys(name for schema in schemas for name in schema.arrays))
        names = dict.fromkeys(name for schema in schemas for name in schema.labels)
        self.label_ids = {name: number for number, name in enumerate(names)}
        self.kinds = {
            name: {kind for fields, _ in summaries for kind in fields.get(name, ["missing"])}
            for name in dict.fromkeys(name for fields, _ in summaries for name in fields)
        }
        self.shapes = {
            name: common_shape(shapes.get(name) for _, shapes in summaries)
            for name in [*self.arrays, *self.kinds]
        }
        for name in self.arrays:
            own = [each for each in selections if name in each.schema.arrays]
            shape = common_shape(shapes.get(name) for each in own for _, shapes in each.summaries())
            if shape and len(own) < len(selections):  # The other datasets' clips have length 0.
                self.shapes[name] = [None, *shape[1:]]
        self._label_kinds = {schema.label_kind for schema in schemas}
        self._has_other_labels = any(
            "label" in fields
            for selection in selections
            if selection.schema.label_kind == "none"
            for fields, _ in selection.summaries()
        )
        if self.multi_hot:
            self.shapes["label"] = [len(self.label_ids)]

    @property
    def multi_hot(self) -> bool:
        return "classes" in self._label_kinds

    @cached_property
    def left_out(self) -> set[str]:
        """The arrays and lists that windows or segments lack, since they run through a whole recording."""
        return {name for source in self._sources for name in source.left_out}

    def timing(self, name: str) -> Timing | None:
        """How the column follows its audio, if the datasets store that or its values show it."""
        stored = {source.timings.get(name) for source in self._sources} - {None}
        if len(stored) > 1:
            raise SettingsError(f"These datasets store {name!r} at different rates. Load them apart.")
        if stored:
            return stored.pop()
        is_events = "other" in self.kinds.get(name, ()) and any(
            holds_events(Selection(source), name) for source in self._sources
        )
        return Timing("spans") if is_events else None

    def number_classes(self, names: Sequence[str]) -> None:
        self.label_ids.clear()
        self.label_ids.update(zip(names, range(len(names)), strict=True))
        if self.multi_hot:
            self.shapes["label"] = [len(names)]

    def output_name(self, name: str) -> str:
        """A column named like one of the batch's own keys gets a prefix."""
        stem = name.removesuffix("_lengths")
        taken = name in OWN_KEYS or (stem != name and (stem in self.arrays or self.is_number_list(stem)))
        if not taken and not (name == "audio" and name in self.kinds):
            return name
        name = f"meta_{name}"
        while name in self.kinds:
            name = f"meta_{name}"
        return name

    def by_name(self, stored: Collection[str]) -> dict[str, str]:
        """These columns under each name that a user may give: as stored, or as a batch shows it."""
        return {self.output_name(name): name for name in stored} | {name: name for name in stored}

    def python_type(self, name: str) -> type:
        if self.is_class(name):
            return list if self.multi_hot else int
        kinds = self.kinds[name] - {"missing"}
        return next((type for fits, type in _TYPES if kinds and kinds <= fits), object)

    def is_number_list(self, name: str) -> bool:
        return name in self.kinds and self.kinds[name] <= {"ints", "floats"} and not self.is_class(name)

    def is_plain_list(self, name: str) -> bool:
        """Whether some value of the field cannot go in a tensor, so that no batch should try."""
        kinds = self.kinds[name]
        numeric = kinds <= {"int", "float"} or kinds == {"bool"}
        return not (numeric or self.is_number_list(name) or self.is_class(name))

    def is_class(self, name: str) -> bool:
        return name == "label" and self._label_kinds != {"none"}

    def is_number(self, name: str) -> bool:
        """Whether every clip has one number in the field."""
        listed = (
            self.multi_hot if self.is_class(name) else self.is_plain_list(name) or self.is_number_list(name)
        )
        return not listed

    def stored_values(self, name: str, pages: Sequence[Fielded], rows: Sequence[int]) -> list[Any]:
        try:
            return list(map(getitem, map(itemgetter(name), map(attrgetter("fields"), pages)), rows))
        except KeyError:  # No clip of some page has the field.
            pairs = zip(pages, rows, strict=True)
            return [page.fields[name][row] if name in page.fields else None for page, row in pairs]

    def values(self, name: str, pages: Sequence[Fielded], rows: Sequence[int]) -> list[Any]:
        """The field's value for a row of each page, as objects that the caller may change."""
        values = self.stored_values(name, pages, rows)
        if self.kinds[name] == {"int", "float"}:
            _require_exact(name, values)
        return self._converted(name, values)

    def value(self, name: str, place: tuple[Fielded, int]) -> Any:
        return self._converted(name, self.stored_values(name, [place[0]], [place[1]]))[0]

    def _converted(self, name: str, values: list[Any]) -> list[Any]:
        kinds = self.kinds[name]
        if self.is_class(name):
            return self._labels(values)
        if self.is_number_list(name):
            return [
                narrowed(np.array(value, np.int64 if kinds == {"ints"} else np.float64)) for value in values
            ]
        if kinds == {"int", "float"}:
            return [float(value) for value in values]
        return deepcopy(values) if kinds & {"other", "ints", "floats"} else values

    def _labels(self, values: list[Any]) -> list[Any]:
        """A clip of a dataset without classes gets -1, or a row of zeros."""
        if self._has_other_labels:
            raise SettingsError(
                'Some of these datasets have class labels and some do not, but other values in "label". '
                'Leave "label" out of columns=, or load them apart.'
            )
        if not self.multi_hot:
            if "none" in self._label_kinds:
                return [-1 if name is None else self.label_ids[name] for name in values]
            return list(map(self.label_ids.__getitem__, values))
        rows = np.zeros((len(values), len(self.label_ids)), np.float32)
        for row, names in zip(rows, values, strict=True):
            row[[self.label_ids[name] for name in ([names] if isinstance(names, str) else names or ())]] = 1
        return list(rows)


def narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    """Floats as float32, unless they are so large that it would lose digits that matter."""
    if numbers.dtype.kind != "f" or ((abs(numbers) >= _FLOAT32_LIMIT) & np.isfinite(numbers)).any():
        return numbers
    return numbers.astype(np.float32)


def _require_exact(name: str, values: list[Any]) -> None:
    for value in values:
        if type(value) is int and abs(value) > EXACT_IN_FLOAT32 and float(np.float32(value)) != value:
            raise SettingsError(
                f"The column {name!r} mixes integers with floats, so batches hold it as float32, which would "
                f'round {value}. Say fields={{{name!r}: wdsaudio.Field(dtype="float64")}}.'
            )
