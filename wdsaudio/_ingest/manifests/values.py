"""Turn a record's values into what a row holds: JSON values, labels, arrays and audio."""

import datetime
import math
import os
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.wording import option
from . import names
from .rows import RowError, Samples

MAX_DEPTH = 32


def json_value(value: Any, column: str, depth: int = 0) -> Any:
    """A copy made of JSON's types. NaN, which is how pandas spells a missing value, becomes None."""
    if isinstance(value, str):
        if not value.isascii():
            try:
                value.encode()
            except UnicodeEncodeError:
                raise RowError(
                    f"{column!r} holds {value[:80]!r}, which is not Unicode. Correct it."
                ) from None
        return value
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        if math.isinf(value):
            raise RowError(f"{column!r} is infinite. Give a finite number or null.")
        return None if math.isnan(value) else float(value)
    if depth >= MAX_DEPTH:
        raise RowError(f"{column!r} is nested more than {MAX_DEPTH} deep, the limit. Flatten it.")
    if isinstance(value, list | tuple):
        if set(map(type, value)) == {int}:  # Token lists are long.
            return list(value)
        return [json_value(item, column, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {json_value(str(k), column): json_value(v, column, depth + 1) for k, v in value.items()}
    if isinstance(value, os.PathLike):
        return json_value(os.fsdecode(value), column)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return json_value(value.tolist(), column, depth + 1)
    raise RowError(f"{column!r} holds a {type(value).__name__}. Give text, numbers, lists or an array.")


def checked_label(label: Any) -> Any:
    if label and isinstance(label, str):
        return label
    if label is None or label == "":
        raise RowError("the label is empty. Fill it in or remove the row.")
    items = label if isinstance(label, list) else (label,)
    for item in items:
        if not isinstance(item, str | int | float) or item == "":
            raise RowError(f"the label is {reprlib.repr(label)}. Give a name, a number or a list of them.")
    return int(label) if isinstance(label, bool) else label


def is_array(value: Any) -> bool:
    """A NumPy array or a tensor, unless it is one number or holds text or objects."""
    return bool(getattr(value, "ndim", 0)) and getattr(getattr(value, "dtype", None), "kind", "f") not in "OU"


def number_array(value: Any, column: str) -> NDArray[Any]:
    """A copy, because a generator may fill the same buffer for its next row."""
    try:
        array = np.asarray(value).copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise RowError(f"{column!r} is not an array ({error}). Give a NumPy array.") from error
    if array.dtype.kind not in "biufc":
        raise RowError(f"{column!r} is an array of {array.dtype}. Give an array of numbers, or a list.")
    return array


def audio_content(value: Any, column: str, record: Mapping[str, Any]) -> tuple[str | bytes | Samples, Any]:
    """The audio that a value gives, and its path if it has one."""
    if isinstance(value, (str, os.PathLike)):
        if path := json_value(value, column).strip():
            return path, path
        raise RowError(f"the {column!r} cell is empty. Fill it in or remove the row.")
    elif isinstance(value, bytes | bytearray | memoryview):
        return bytes(value), None
    elif isinstance(value, Mapping):  # As Hugging Face stores audio.
        if not value.keys().isdisjoint(("offset", "start", "stop", "end")):
            raise RowError(
                f"{column!r} has times in an unknown unit. For seconds, make start and end columns of the "
                f"row, and use {option('format', 'segments')}."
            )
        for part in ("bytes", "array", "path"):
            if (inner := value.get(part)) is not None and not isinstance(inner, Mapping):
                path = json_value(value.get("path"), column)
                content = audio_content(inner, column, {**record, **value})[0]
                return content, path if isinstance(path, str) else None
    elif isinstance(value, tuple) and len(value) == 2 and hasattr(value[0], "__array__"):
        return _samples(value[0], value[1], column), None
    elif hasattr(value, "__array__") or (isinstance(value, list) and value and isinstance(value[0], float)):
        rate = next((record[name] for name in names.RATE if name in record), None)
        return _samples(value, rate, column), None
    raise RowError(
        f"{column!r} is {reprlib.repr(value)}, which is not audio. "
        "Give a path, a file's bytes, or an array with its sample_rate."
    )


def _samples(value: Any, rate: Any, column: str) -> Samples:
    rate = json_value(rate, "sample_rate")
    if type(rate) not in (int, float) or rate <= 0 or rate != int(rate):
        raise RowError(f"{column!r} is an array, so the row needs a 'sample_rate' in whole Hz, not {rate!r}.")
    return Samples(number_array(value, column), int(rate))
