"""Delimited text becomes records. A whole column has one type, and only one that loses nothing."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from ..._base.errors import ManifestError
from . import names
from .description import BLANKS, Description
from .files import MAX_LINE, File
from .rows import BadRow, Entry

_MISSING = frozenset(("", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"))
_KIND = re.compile(
    r"(?P<int>0|-?[1-9][0-9]{0,14})"
    r"|(?P<long>-?[1-9][0-9]{15,17}|-?[1-8][0-9]{18})"  # Fits int64, but not a float.
    r"|(?P<float>-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,2})?)"
    r"|(?P<comma>-?(?:0|[1-9][0-9]{0,5}),[0-9]{1,15})"
    r"|(?P<bool>(?i:true|false))"
    r"|(?P<list>\[.*\])"
)
_ROWS_TO_JUDGE_BY = 50
_MOST_SPELLINGS = 50_000


def delimited_records(file: File, description: Description) -> Iterator[Entry]:
    header = description.header or description.header_cells
    keys = tuple(name or f"column_{number}" for number, name in enumerate(header, 1))
    if len(set(keys)) < len(keys):
        twice = next(key for key in keys if keys.count(key) > 1)
        raise ManifestError(f"{file}, line {description.header_line}: two columns {twice!r}. Rename one.")
    rows = islice(_rows(file, description, keys), file.most_rows)
    whole = (cells for _, cells in rows if len(cells) == len(keys))
    convert, empty = _types(file, whole, keys, description)
    unused, name, separator = [keys[at] for at in empty if not header[at]], str(file), description.separator
    for number, cells in islice(_rows(file, description, keys), file.most_rows):
        place = f"{name}, line {number}"
        if len(cells) != len(keys):
            cure = "Put quotes around" if description.quoted else "Remove the separator from"
            cure = f"{cure} any cell that holds {separator!r}." if cells[len(keys) :] else "Complete it."
            fault = f"the row has {len(cells)} of {len(keys)} columns ({str(separator).join(header)!r})."
            yield BadRow(place, str(separator).join(cells), f"{fault} {cure}")
            continue
        record: dict[str, Any] = dict(zip(keys, cells))  # noqa: B905 (strict is slow)
        for at, converter in convert.items():
            try:
                record[keys[at]] = None if cells[at] in _MISSING else converter(cells[at])
            except ValueError:
                raise ManifestError(f"{name} changed while it was being read. Try again.") from None
        for key in unused:
            del record[key]
        yield place, record


def _rows(file: File, description: Description, keys: tuple[str, ...]) -> Iterator[tuple[int, list[str]]]:
    """Stripped cells, without empty rows, empty cells past the last column, or a repeated header."""
    separator, width, header = str(description.separator), len(keys), None
    ends_in_a_list = width > 1 and names.is_plural(keys[-1])
    for number, line in (lines := file.lines()):
        if not line or number < description.header_line:
            continue
        if separator == BLANKS:  # The last column takes the rest of the line, as in Kaldi.
            cells = line.split(None, width - 1)
        elif description.quoted and '"' in line:
            try:
                text = _quoted_lines(line, lines, separator, width)
                cells = next(csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise ManifestError(
                    f"{file}, line {number}: broken quoting ({error}). Put a cell that holds a quote in "
                    'quotes, and write the quote twice: "say ""hi""".'
                ) from None
        else:
            cells = line.split(separator)
        cells = list(map(str.strip, cells))
        if len(cells) > width and (ends_in_a_list or not any(cells[width:])):
            cells[width - 1 :] = [",".join(filter(None, cells[width - 1 :]))]
        if number == description.header_line:
            header = cells
        elif any(cells) and cells != header:
            yield number, cells


def _quoted_lines(line: str, rest: Iterator[tuple[int, str]], separator: str, width: int) -> Iterator[str]:
    """The lines of one row, for a reader that takes more of them while a quote is open."""
    yield line.rstrip(" ") + "\n" if line.count('"') % 2 == 0 else line + "\n"
    size = 0
    for _, more in rest:
        size += len(more) + 1
        is_a_row = more.count(separator) >= width - 1 and names.AUDIO_NAME.search(more.partition('"')[0])
        if size > MAX_LINE or is_a_row:
            raise csv.Error("a quote is left open, and would swallow the next row")
        yield more + "\n"


def _bracket_list(cell: str) -> list[Any]:
    """A JSON list, or a list of plain names as Python and pandas print it."""
    return list(json.loads(cell if '"' in cell or "\\" in cell else cell.replace("'", '"')))


_CONVERTERS: list[tuple[set[str], Callable[[str], Any]]] = [
    ({"int", "long"}, int),
    ({"int", "float"}, float),
    ({"int", "comma"}, lambda cell: float(cell.replace(",", "."))),
    ({"bool"}, lambda cell: cell.lower() == "true"),
    ({"list"}, _bracket_list),
]


def _kind(cell: str, decimal_comma: bool, spellings: dict[float, str]) -> str:
    match = _KIND.fullmatch(cell)
    kind = match.lastgroup if match else None
    if kind == "float" or (kind == "comma" and decimal_comma):
        number = float(cell := cell.replace(",", "."))
        exact = len(cell) < 16 or (Decimal(repr(number)) == Decimal(cell) and not cell.lstrip("-").isdigit())
        # Version "1.10" beside version "1.1" would become one number.
        first = spellings.setdefault(number, cell) if len(spellings) < _MOST_SPELLINGS else cell
        return kind if exact and first == cell else "text"
    if kind == "list":
        try:
            _bracket_list(cell)
        except (ValueError, RecursionError):
            return "text"
    return "text" if kind is None or kind == "comma" else kind


def _types(
    file: File, rows: Iterable[list[str]], keys: tuple[str, ...], description: Description
) -> tuple[dict[int, Callable[[str], Any]], list[int]]:
    """How to convert each column that is not text, and which are empty. Stops once all of them are text."""
    decimal_comma = description.separator == ";"  # A spreadsheet separates with these because it writes 1,5.
    kinds = {at: Counter[str]() for at, key in enumerate(keys) if key not in description.text_columns}
    spellings: dict[int, dict[float, str]] = {at: {} for at in kinds}
    undecided, examples = dict(kinds), dict[tuple[int, str], str]()
    for number, cells in enumerate(rows if kinds else ()):
        for at, seen in undecided.items():
            if (cell := cells[at]) not in _MISSING:
                seen[kind := _kind(cell, decimal_comma, spellings[at])] += 1
                examples[at, kind] = cell
        if number % _ROWS_TO_JUDGE_BY == _ROWS_TO_JUDGE_BY - 1:
            undecided = {at: seen for at, seen in undecided.items() if "text" not in seen}
        if not undecided:
            break
    shown = {kind: cell for (at, kind), cell in examples.items() if keys[at] != description.name_column}
    if "comma" in shown and "float" in shown:
        raise ManifestError(
            f"{file}: it has both {shown['comma']} and {shown['float']}, so the point may mark thousands. "
            "Write all numbers like 1234.5."
        )
    found = {}
    for at, seen in kinds.items():
        if keys[at] == description.name_column and not (seen["list"] or seen["comma"]):
            continue
        if convert := next((convert for fits, convert in _CONVERTERS if seen and set(seen) <= fits), None):
            found[at] = convert
        elif seen["float"] + seen["comma"] and 0 < 2 * seen["text"] < seen.total():
            file.warn(
                f"{file}: the column {keys[at]!r} is kept as text, because {examples[at, 'text']!r:.80} is "
                "not a plain number, or is spelt in two ways. If it holds numbers, write all like 1234.5."
            )
    return found, [at for at, seen in kinds.items() if not seen]
