"""How the index sums up a field's values: their kinds, their hashes, and the shape that they share."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import xxhash

Shape = list[int | None] | None
_PLAIN_KINDS = {str: "text", float: "float", bool: "bool", type(None): "missing"}


def kind_of(value: Any) -> str:
    """One of text, int, float, bool, missing, ints or floats (lists of them), and other."""
    if isinstance(value, list):
        kinds = set(map(kind_of, value))
        return "ints" if kinds <= {"int"} else "floats" if kinds <= {"int", "float"} else "other"
    if type(value) is int:
        return "int" if -(2**63) <= value < 2**63 else "other"
    return _PLAIN_KINDS.get(type(value), "other")


def value_hash(value: object) -> int:
    """Hashes the value's text, so that the speaker 7 equals the speaker "7". A missing value is 0."""
    return 0 if value is None else xxhash.xxh3_64_intdigest(str(value).encode(errors="surrogatepass"))


def first_axes(shapes: Iterable[Sequence[int]]) -> Sequence[int]:
    return array("Q", [shape[0] if shape else 1 for shape in shapes])


def common_shape(shapes: Iterable[Sequence[int | None] | None]) -> Shape:
    """The shape that all have, with None for an axis that varies; None if their axis counts differ."""
    distinct = {None if shape is None else tuple(shape) for shape in shapes}
    known = [shape for shape in distinct if shape is not None]
    if None in distinct or len({len(shape) for shape in known}) != 1:
        return None
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known, strict=True)]
