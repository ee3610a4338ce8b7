"""Cells of text tables become values. A whole column has one type, and only one that loses nothing."""

import json
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from .rows import RowError

Convert = Callable[[str], Any]

_MISSING = frozenset(("NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"))
_KIND = re.compile(
    r"(?P<int>0|-?[1-9][0-9]{0,14})"
    r"|(?P<long>-?[1-9][0-9]{15,17})"  # Fits int64, but not a float.
    r"|(?P<float>-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,2})?)"
    r"|(?P<comma>-?(?:0|[1-9][0-9]{0,5}),[0-9]{1,15})"
    r"|(?P<bool>(?i:true|false))"
    r"|(?P<list>\[.*\])"
)


def comma_list(cell: str) -> list[str]:
    return [name for part in cell.split(",") if (name := part.strip())]


def _comma_float(cell: str) -> float:
    return float(cell.replace(",", "."))


def _bracket_list(cell: str) -> list[Any]:
    """A JSON list, or a list of plain names as Python and pandas print it."""
    if '"' not in cell and "\\" not in cell:
        cell = cell.replace("'", '"')
    return list(json.loads(cell))


def _kind(cell: str) -> str:
    match = _KIND.fullmatch(cell)
    kind = match.lastgroup if match else None
    if kind in ("float", "comma"):
        cell = cell.replace(",", ".")
        exact = len(cell) < 16 or Decimal(repr(float(cell))) == Decimal(cell)
        return kind if exact and not cell.lstrip("-").isdigit() else "text"
    if kind == "list":
        try:
            _bracket_list(cell)
        except (ValueError, RecursionError):
            return "text"
    return kind or "text"


_CONVERTERS: list[tuple[set[str], Convert]] = [
    ({"int", "long"}, int),
    ({"int", "float"}, float),
    ({"int", "comma"}, _comma_float),
    ({"bool"}, lambda cell: cell.lower() == "true"),
    ({"list"}, _bracket_list),
]


def converters(rows: Iterable[list[str]], columns: Iterable[int], decimal_comma: bool) -> dict[int, Convert]:
    """How to convert each of `columns` that is not text. Stops reading once all of them are."""
    kinds: dict[int, set[str]] = {column: set() for column in columns}
    examples = {}
    spellings: dict[tuple[int, float], str] = {}
    for cells in rows if kinds else ():
        for column, seen in list(kinds.items()):
            if (cell := cells[column]) and cell not in _MISSING:
                seen.add(kind := _kind(cell))
                examples[kind] = cell
                if kind == "float" and len(spellings) < 50_000:
                    kind = kind if spellings.setdefault((column, float(cell)), cell) == cell else "text"
                if kind == "text" or (kind == "comma" and not decimal_comma):
                    del kinds[column]
        if not kinds:
            break
    if decimal_comma and "comma" in examples and "float" in examples:
        raise RowError(
            f"it has both {examples['comma']} and {examples['float']}, so the point may mark thousands. "
            "Write all numbers like 1234.5."
        )
    found = {}
    for column, seen in kinds.items():
        if convert := next((convert for fits, convert in _CONVERTERS if seen and seen <= fits), None):
            found[column] = _or_none(convert)
    return found


def spoiler(cells: Iterable[str], decimal_comma: bool) -> str | None:
    """The cell that keeps a column of fractions from being read as numbers, if it starts as one."""
    filled = (cell for cell in cells if cell and cell not in _MISSING)
    first, numbers = list(islice(filled, 50)), {"int", "float", "comma" if decimal_comma else "float"}
    kinds = [kind for kind in map(_kind, first) if kind in numbers]
    if 2 * len(kinds) <= len(first) or set(kinds) == {"int"}:
        return None
    return next((cell for cell in chain(first, filled) if _kind(cell) not in numbers), None)


def _or_none(convert: Convert) -> Convert:
    return lambda cell: convert(cell) if cell and cell not in _MISSING else None


def label_converter(cells: Iterable[str], plural: bool) -> Convert | None:
    """A label stays as written, unless its column holds lists: in brackets or, if `plural`, with commas."""
    bracketed = False
    filled = filter(None, cells)
    for cell in filled:
        bracketed = _kind(cell) == "list"
        if not bracketed:
            several = plural and ("," in cell or any("," in other for other in filled))
            return comma_list if several else None
    return _or_none(_bracket_list) if bracketed else None


def score_converter(cells: Iterable[str]) -> Convert | None:
    """For labels that are all numbers, some with a decimal comma, and so would pass for class names."""
    seen = set()
    for cell in cells:
        if cell and cell not in _MISSING:
            seen.add(_kind(cell))
            if not seen <= {"int", "comma"}:
                return None
    return _or_none(_comma_float) if "comma" in seen else None
