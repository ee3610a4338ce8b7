"""What a user's function returns for a batch, checked and taken apart into one value for each clip."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._base.frames import EDGE_FRAMES
from .._batch.fields import Field
from .._dataset.events import EventError, parse_events
from .._editing.array_columns import as_numpy
from .._ingest.manifests import RowError
from .._ingest.manifests.values import is_array, json_value


class _BadValue(Exception):
    """Says what is wrong with a value, in words that follow its column's name."""


class Outputs:
    """Checks each batch's result against the declared fields, and against the results before it."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._fields = fields
        self._names: list[str] | None = None
        self._forms: dict[str, str] = {}
        self._widths: dict[str, set[int]] = {}
        self._met_unequal_clips = False
        self.padded: list[str] = []
        """The columns that come with their lengths."""

    def values(self, result: Any, keys: Sequence[str], seconds: Sequence[float]) -> dict[str, list[Any]]:
        """For each column, each clip's array, JSON value or None."""
        if not isinstance(result, Mapping) or not all(isinstance(name, str) and name for name in result):
            raise SettingsError(
                f'The function must return a dict of columns, like {{"score": scores}}; got {result!r:.80}.'
            )
        refuse_if(
            list(result.get("key", keys)) != list(keys),
            'The function returned other keys than its batch has. Keep the order of batch["key"].',
        )
        columns = {name: _rows(name, values, keys) for name, values in result.items() if name != "key"}
        padded = [name for name in columns if f"{name}_lengths" in columns]
        self.padded = sorted(padded)
        self._met_unequal_clips |= len(set(seconds)) > 1
        for name in columns.keys() - padded:
            self._require_no_padding(name, result[name], keys[0])
        lengths = {name: columns.pop(f"{name}_lengths") for name in padded}
        self._names = self._names or sorted(columns)
        refuse_if(
            not columns or sorted(columns) != self._names,
            f"The function returned the columns {sorted(columns)} for the batch of {keys[0]!r}. Return at "
            f"least one, and the same for every batch: the first had {self._names}.",
        )
        for name, values in columns.items():
            for at, key in enumerate(keys):
                try:
                    value = _unpadded(name, values[at], lengths[name][at]) if name in lengths else values[at]
                    values[at] = None if value is None else self._checked(name, value, seconds[at])
                except _BadValue as problem:
                    raise SettingsError(f"The function's {name!r} for the clip {key!r} {problem}.") from None
        return columns

    def _require_no_padding(self, name: str, values: Any, key: str) -> None:
        """Rows of one length in a batch of unequal clips, and of another in the next batch, are padded."""
        if getattr(values, "ndim", 0) > 1:
            widths = self._widths.setdefault(name, set())
            widths.add(int(values.shape[1]))
            refuse_if(
                len(widths) > 1 and self._met_unequal_clips,
                f"The function's {name!r} is {values.shape[1]} long for all clips in the batch of {key!r}, "
                "and had another length before, so it holds padding. Return its true lengths too, as "
                f"'{name}_lengths'.",
            )

    def _checked(self, name: str, value: Any, seconds: float) -> Any:
        field = self._fields.get(name)
        if field and field.kind == "spans":
            value = _plain(name, value)
            try:
                parse_events(value)
            except EventError as error:
                raise _BadValue(error) from None
            return value
        if is_array(value) or (field and isinstance(value, list | tuple)):
            value = _array(value, field, seconds)
            form = f"an array of {value.dtype} with the shape {('n', *value.shape[1:])}".replace("'", "")
        else:
            value = _plain(name, value if field is None or field.dtype is None else _array(value, field, 0))
            form = _form_of(value)
        if form != self._forms.setdefault(name, form):
            raise _BadValue(
                f"is {form}, and an earlier clip's is {self._forms[name]}. Give all clips the same. In "
                "arrays only the first axis may vary, so put time first"
            )
        return value


def _form_of(value: Any) -> str:
    if isinstance(value, bool | str):
        return "text" if isinstance(value, str) else "a boolean"
    return "a number" if isinstance(value, int | float) else "a list or dict"


def _rows(name: str, values: Any, keys: Sequence[str]) -> list[Any]:
    if hasattr(values, "__array__"):
        values = as_numpy(values)
        values = list(values) if values.ndim > 1 else values.tolist()
    count = len(values) if isinstance(values, list | tuple) else None
    refuse_if(
        count != len(keys),
        f"The function's {name!r} has {'no' if count is None else count} rows for the {len(keys)} clips of "
        f"the batch that starts with {keys[0]!r}. Return a tensor, array or list with one row for each clip.",
    )
    return list(values)


def _unpadded(name: str, value: Any, length: Any) -> Any:
    if value is None:
        return None
    length = length.item() if hasattr(length, "item") and not is_array(length) else length
    is_sequence = is_array(value) or isinstance(value, list | tuple)
    if not (is_sequence and isinstance(length, int) and 0 <= length <= len(value)):
        raise _BadValue(
            f"cannot be cut along its first axis to the {length!r:.40} of '{name}_lengths'. Put time first, "
            "and count the lengths in whole steps of that axis"
        )
    return value[:length]


def _plain(name: str, value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if _has_nan(value):
        raise _BadValue("is or holds NaN. For a clip that shall have no value, return None in a list")
    try:
        return json_value(value, name)
    except RowError as error:
        raise _BadValue(f"cannot be stored: {str(error).rstrip('.')}") from None


def _has_nan(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_has_nan, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float | np.floating) and math.isnan(value)


def _array(value: Any, field: Field | None, seconds: float) -> NDArray[Any]:
    try:
        given = as_numpy(value)
    except (ValueError, TypeError):
        raise _BadValue("is not an array of numbers") from None
    if given.dtype.kind not in "biufc":
        raise _BadValue(f"is an array of {given.dtype}. Return numbers")
    if given.dtype.kind in "fc" and np.isnan(given).any():
        raise _BadValue("holds NaN. If that is padding, return the true lengths too, as NAME_lengths")
    # Always a copy: the function may return a part of the batch, whose memory the loader uses again.
    with np.errstate(all="ignore"):
        array = given.astype(given.dtype if field is None or field.dtype is None else field.dtype, order="C")
    if array.dtype != given.dtype:
        fits = np.isinf(array) == np.isinf(given) if array.dtype.kind in "fc" else array == given
        if not fits.all():
            raise _BadValue(f"holds {given[~fits].flat[0]}, which does not fit the declared {array.dtype}")
    if field and field.shape is not None:
        pairs = zip(field.shape, array.shape, strict=False)
        if len(field.shape) != array.ndim or any(size not in (None, found) for size, found in pairs):
            raise _BadValue(f"has the shape {array.shape}, not the declared {field.shape}")
    if field and field.rate and seconds and abs(len(array) - seconds * field.rate) > EDGE_FRAMES:
        raise _BadValue(
            f"has the shape {array.shape}, but at rate={field.rate:g} its audio has "
            f"{round(seconds * field.rate)} frames. Put time first, and cut off padding with NAME_lengths"
        )
    return array
