"""A field's values as an Arrow array.

Values that no one Arrow type holds exactly, such as objects or text beside numbers, are JSON, each of them.
The type `JSON` marks such an array: no field holds bytes.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from .kinds import Shape, kind_of, value_hash

Values = Any  # A pyarrow.ChunkedArray of one of the types below.
TEXT, JSON = pa.large_string(), pa.large_binary()
INTS, FLOATS, TEXTS = pa.large_list(pa.int64()), pa.large_list(pa.float64()), pa.large_list(TEXT)
_TYPES = [
    (set(), pa.null()),
    ({"text"}, TEXT),
    ({"bool"}, pa.bool_()),
    ({"int"}, pa.int64()),
    ({"int", "float"}, pa.float64()),
    ({"ints"}, INTS),
    ({"ints", "floats"}, FLOATS),
]
_KINDS = {
    TEXT: "text",
    pa.bool_(): "bool",
    pa.int64(): "int",
    pa.float64(): "float",
    INTS: "ints",
    FLOATS: "floats",
}
_SLICE = 1 << 16  # Values that are Python objects at one time.


def type_of(kinds: set[str]) -> Any:
    return next((type for fits, type in _TYPES if kinds - {"missing"} <= fits), JSON)


def from_python(values: Sequence[Any]) -> Values:
    type = type_of(set(map(kind_of, values)))
    if type == JSON and all(map(_is_texts, values)):
        type = TEXTS
    try:
        return _as_json(values) if type == JSON else pa.chunked_array([pa.array(values, type)])
    except (pa.ArrowInvalid, UnicodeEncodeError):  # An integer that a float would round, or a lone surrogate.
        return _as_json(values)


def from_floats(numbers: NDArray[np.float64]) -> Values:
    return pa.chunked_array([numbers], pa.float64())


def _is_texts(value: Any) -> bool:
    return value is None or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _as_json(values: Sequence[Any]) -> Values:
    return pa.chunked_array([pa.array([None if v is None else json.dumps(v) for v in values], JSON)])


def to_python(values: Values) -> list[Any]:
    found: list[Any] = values.to_pylist()
    return [None if text is None else json.loads(text) for text in found] if values.type == JSON else found


def slices(values: Values) -> Iterator[tuple[slice, Values]]:
    for at in range(0, len(values), _SLICE):
        yield slice(at, at + _SLICE), values.slice(at, _SLICE)


def joined(arrays: Sequence[Values]) -> Values:
    """One array, of the narrowest type that holds all values."""
    types = {array.type for array in arrays if array.null_count < len(array)} or {arrays[0].type}
    if len(types) > 1:
        widest = (
            pa.float64()
            if types == {pa.int64(), pa.float64()}
            else FLOATS
            if types == {INTS, FLOATS}
            else None
        )
    else:
        widest = types.pop()
    if widest is not None:
        try:
            return pa.chunked_array([chunk for a in arrays for chunk in _cast(a, widest).chunks], widest)
        except pa.ArrowInvalid:  # An integer that a float would round.
            pass
    return from_python([value for array in arrays for value in to_python(array)])


def _cast(values: Values, type: Any) -> Values:
    if values.null_count == len(values):
        return pa.chunked_array([pa.nulls(len(values), type)])
    return values.cast(type)


def kinds_in(values: Values) -> set[str]:
    """The kinds of these values, as `kind_of` names them."""
    if values.type in (JSON, TEXTS):
        return {kind_of(value) for _, some in slices(values) for value in to_python(some)}
    kinds = {"missing"} if values.null_count else set()
    return kinds | {_KINDS[values.type]} if values.null_count < len(values) else kinds


def shape_in(values: Values) -> Shape:
    """The shape of a column of number lists, with None for a length that varies."""
    if values.type not in (INTS, FLOATS) or values.null_count:
        return None
    lengths = pc.unique(pc.list_value_length(values)).to_pylist()
    return lengths if len(lengths) == 1 else [None]


def hashes(values: Values) -> NDArray[np.uint64]:
    """`value_hash` of each value."""
    found = np.empty(len(values), np.uint64)
    for where, some in slices(values):
        if some.type == TEXT and not some.null_count:  # Keys come by the million, and this is much quicker.
            each = map(xxhash.xxh3_64_intdigest, some.cast(pa.large_binary()).to_numpy())
        else:
            each = map(value_hash, to_python(some))
        found[where] = np.fromiter(each, np.uint64, len(some))
    return found


def lengths(values: Values) -> NDArray[np.int64]:
    """The length of each list; 0 for any other value."""
    if values.type in (INTS, FLOATS, TEXTS):
        return np.asarray(pc.list_value_length(values).fill_null(0), np.int64)
    each = (value for _, some in slices(values) for value in to_python(some))
    return np.fromiter(
        (len(value) if isinstance(value, list) else 0 for value in each), np.int64, len(values)
    )


def label_ids(labels: Values, names: Sequence[str]) -> NDArray[Any]:
    """The ids of these class names, or of these lists of them end to end."""
    flat = labels if labels.type == TEXT else pc.list_flatten(labels).cast(TEXT)
    return np.asarray(pc.index_in(flat, pa.array(names, TEXT)))


def to_numpy(values: Values) -> NDArray[Any]:
    """Numbers and booleans with gaps become floats with NaN. Other gaps are None.

    Integers that a float would round stay Python's own, in an array of objects.
    """
    if values.type == pa.int64() and values.null_count:
        low, high = (pc.min_max(values)[end].as_py() or 0 for end in ("min", "max"))
        if max(-low, high) > 2**53:
            return np.array([np.nan if value is None else value for value in values.to_pylist()], object)
    if values.type in (pa.int64(), pa.float64(), pa.bool_(), pa.null()):
        if values.null_count or values.type == pa.null():
            values = values.cast(pa.float64(), safe=False)
        return np.array(values.to_numpy())
    # NumPy 2 holds text of any length without Python objects.
    text = getattr(np.dtypes, "StringDType", None) if values.type == TEXT else None
    found = np.empty(
        len(values), object if text is None else text(na_object=None) if values.null_count else text()
    )
    for where, some in slices(values):
        found[where] = (
            some.to_numpy() if some.type == TEXT else np.fromiter(to_python(some), object, len(some))
        )
    return found
