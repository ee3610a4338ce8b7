"""Turn a record's values into what a row holds: JSON values, labels, arrays and audio."""

import datetime
import math
import os
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.wording import option
from ..._storage.parquet_cells import ParquetCell
from . import names
from .rows import RowError, Samples

MAX_DEPTH = 32
_AUDIO_START = re.compile(
    rb"RIFF|RF64|fLaC|OggS|FORM|NIST|ID3[\2-\4]\0|\xff[\xfb\xf3].{10}|....ftyp", re.DOTALL
)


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


def audio_content(value: Any, column: str, record: Mapping[str, Any]) -> tuple[Any, str | None]:
    """The content for an `AudioSource` that a value gives, and its path if it has one."""
    if isinstance(value, (str, os.PathLike)):
        if (path := json_value(value, column)).strip():
            return path, path
        raise RowError(f"the {column!r} cell is empty. Fill it in or remove the row.")
    elif isinstance(value, bytes | bytearray | memoryview):
        return bytes(value), None
    elif isinstance(value, ParquetCell):
        return value, None
    elif isinstance(value, Mapping):  # As Hugging Face stores audio.
        if times := [name for name in (*names.START, *names.END) if value.get(name) is not None]:
            raise RowError(
                f"{column!r} holds {names.listed(times)}, which the first rows do not. To cut by them, in "
                f"seconds, use {option('format', 'segments')}."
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
    elif is_file_as_numbers(value):
        with suppress(TypeError):
            return bytes(number & 255 for number in value), None
    elif isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list):
        return audio_content(value[0], column, record)
    elif (
        isinstance(value, list)
        and value
        and isinstance(value[0], str | os.PathLike | bytes | tuple | Mapping)
    ):
        raise RowError(
            f"{column!r} lists several files. For a clip each, use {option('format', 'dialogues')}."
        )
    raise RowError(
        f"{column!r} is {reprlib.repr(value)}, which is not audio. "
        "Give a path, a file's bytes, or an array with its sample_rate."
    )


def is_file_as_numbers(value: Any) -> bool:
    """Whether this is a list of 8-bit integers that starts as an audio file does."""
    start = value[:12] if isinstance(value, list) else []
    fits = all(type(number) is int and -128 <= number < 256 for number in start)
    return fits and bool(_AUDIO_START.match(bytes(number & 255 for number in start)))


def _samples(value: Any, rate: Any, column: str) -> Samples:
    rate = json_value(rate, "sample_rate")
    if type(rate) not in (int, float) or rate <= 0 or rate != int(rate):
        raise RowError(f"{column!r} is an array, so the row needs a 'sample_rate' in whole Hz, not {rate!r}.")
    return Samples(number_array(value, column), int(rate))
