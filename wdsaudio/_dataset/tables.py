"""A user's table of values by key, as columns. Files, data frames and dicts all end in the same form."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .._base.errors import ManifestError, SettingsError
from .._format import ClipReader, Index, arrow
from .._format.arrow import Values
from .._format.kinds import kind_of
from .._ingest.labels import LabelError, Labels, LabelSurvey
from .._ingest.manifests import RowError, plain_records
from .._ingest.manifests.files import File, without_options
from .._ingest.manifests.json_manifests import is_json
from .._ingest.manifests.values import json_value
from .._storage import open_store, split
from .selection import Mask

_KEYS_NAMED = 5
_NUMERAL = re.compile(r"[-+]?[0-9]*\.?[0-9]*")


@dataclass
class Table:
    name: str
    keys: Values
    columns: dict[str, Values]
    place: Callable[[int], str]
    given: dict[str, Mask] = field(default_factory=dict)  # For columns that some rows leave out or empty.

    def fault(self, row: int, cause: str) -> ManifestError:
        return ManifestError(f"{self.place(int(row))}, key {self._key(row)!r}: {cause}")

    def named(self, rows: Mask) -> str:
        """The first few keys of these rows, with their places."""
        found = np.flatnonzero(rows)
        shown = ", ".join(
            f"{self._key(row)!r:.200} ({self.place(row)})" for row in found[:_KEYS_NAMED].tolist()
        )
        return shown + (f" and {len(found) - _KEYS_NAMED:,} more" if len(found) > _KEYS_NAMED else "")

    def require_known(self, known: Mask, index: Index) -> None:
        if not known.all():
            raise ManifestError(
                f"No clip of {index.location} has the key {self.named(~known)}. Its keys look like "
                f"{ClipReader(index, fields=()).page(0, 0).keys[0]!r}. Correct these rows, or remove them."
            )

    @staticmethod
    def first_misfit(values: Values, kinds: set[str]) -> tuple[int, Any]:
        """The first row whose value is of none of these kinds, with that value."""
        for alike in {"int", "float"}, {"ints", "floats"}:
            kinds = kinds | alike if kinds & alike else kinds
        misfits = [
            pair for pair in enumerate(arrow.to_python(values)) if kind_of(pair[1]) not in {*kinds, "missing"}
        ]
        # One stray word makes text of all cells of a column, so the word is the cell to name.
        return next((pair for pair in misfits if not _NUMERAL.fullmatch(str(pair[1]))), misfits[0])

    def settle_labels(self, earlier: Labels | None = None) -> Labels:
        """Decide what the column "label" means, and give it the values that a pack would store."""
        values, survey = self.columns["label"], LabelSurvey(earlier=earlier, has_options=False)
        if values.type in (arrow.TEXT, pa.int64()):  # Classes repeat, so each is looked at once.
            distinct = pa.chunked_array([pc.unique(values)])
            rows = np.asarray(pc.index_in(values, distinct.chunk(0)))
        else:
            distinct, rows = values, np.arange(len(values))
        needed = np.zeros(len(distinct), bool)
        needed[rows[self.given.get("label", slice(None))]] = True
        found, at = arrow.to_python(distinct), -1
        try:
            for at in np.flatnonzero(needed).tolist():
                survey.add(found[at])
            at = -1  # A fault here is the whole column's.
            labels = survey.settle()
            for at in np.flatnonzero(needed).tolist():
                found[at] = labels.stored(found[at])
        except LabelError as error:
            cure = " Correct it, or give the column another name than 'label'." if error.advice else ""
            if at < 0:
                raise ManifestError(f"{self.name}: {error.fault}{cure}") from None
            raise self.fault(int(np.argmax(rows == at)), error.fault + cure) from None
        self.columns["label"] = arrow.from_python(found).take(rows)
        return labels

    def _key(self, row: int) -> Any:
        return arrow.to_python(self.keys.slice(row, 1))[0]


def read_table(source: Any, options: Mapping[str, Any] | None, text_columns: Collection[str] = ()) -> Table:
    """`text_columns` stay as they are written in a text file, though their cells may look like numbers."""
    if isinstance(source, str | os.PathLike):
        folder, name = split(os.fspath(source))
        if not name.lower().endswith(".parquet"):
            records = plain_records(source, options, text_columns)
            with without_options():
                has_nulls = is_json(File.at(source, options).head())
            return record_table(name, records, empty_is_given=has_nulls)
        return _column_table(name, _parquet_columns(folder, name, options))
    if hasattr(source, "reset_index") and hasattr(source, "columns"):  # pandas
        frame = (
            source.reset_index() if "key" in source.index.names and "key" not in source.columns else source
        )
        return _column_table("the data frame", frame.items())
    if hasattr(source, "__arrow_c_stream__"):
        return _column_table("the table", _arrow_columns(pa.table(source)))
    if isinstance(source, Mapping):
        if not all(isinstance(row, Mapping) for row in source.values()):
            return _column_table("the table", source.items())
        source = ({**row, "key": key} for key, row in source.items())
    if not isinstance(source, Iterable):
        raise SettingsError(f"A table is a file, a data frame or dicts; got {source!r:.80}.")
    return record_table("the table", ((f"row {number}", row) for number, row in enumerate(source, 1)))


def record_table(name: str, records: Iterable[tuple[str, Any]], empty_is_given: bool = True) -> Table:
    places: list[str] = []
    cells: dict[str, list[Any]] = {}
    rows: dict[str, list[int]] = {}
    for number, (place, record) in enumerate(records):
        if not isinstance(record, Mapping):
            raise ManifestError(f"{place}: the row is a {type(record).__name__}. Give a dict with a 'key'.")
        places.append(place)
        for column, value in record.items():
            if column not in cells:
                cells[column], rows[column] = [], []
            cells[column] += [None] * (number - len(cells[column])) + [value]
            if empty_is_given or value not in (None, ""):
                rows[column].append(number)
    for values in cells.values():
        values += [None] * (len(places) - len(values))
    table = _column_table(name, cells.items(), places.__getitem__)
    for column, numbers in rows.items():
        if len(numbers) < len(places):
            given = np.bincount(np.array(numbers, np.int64), minlength=len(places)) > 0
            table.given[_name(column)] = given & table.given.get(_name(column), True)
    return table


def _parquet_columns(folder: str, name: str, options: Mapping[str, Any] | None) -> Iterable[tuple[str, Any]]:
    with closing(open_store(folder, options)) as store, store.reader(name) as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise ManifestError(
                f"{store.locate(name)} is not a whole Parquet file ({error}). Copy it again."
            ) from None
    return _arrow_columns(table)


def _arrow_columns(table: Any) -> Iterable[tuple[str, Any]]:
    pairs = zip(table.column_names, table.columns, strict=True)
    return [pair for pair in pairs if not pair[0].startswith("__index_level_")]  # pandas saves its index so.


def _name(column: Any) -> str:
    """The columns with a part to play are known in any letter case."""
    if not isinstance(column, str) or not column.strip():
        raise ManifestError(f"A column's name is {column!r}. Name each column with text.")
    folded = column.strip().lower()
    return folded if folded in ("key", "label", "start", "end", "duration") else column


def _column_table(
    name: str, pairs: Iterable[tuple[Any, Any]], place: Callable[[int], str] | None = None
) -> Table:
    place = place or (lambda row: f"{name}, row {row + 1}")
    columns: dict[str, Values] = {}
    given: dict[str, Mask] = {}
    for column, cells in pairs:
        if _name(column) in columns:
            raise ManifestError(f"{name} has two columns named {column!r}. Rename one.")
        columns[_name(column)] = values = _values(column, cells, place)
        if (empty := _empty_cells(cells, values)).any():
            given[_name(column)] = ~empty
    if not any(map(len, columns.values())):
        raise ManifestError(f"{name} has no rows. Check that it is the right one.")
    if "key" not in columns:
        raise ManifestError(
            f"{name} has no column 'key' among {list(columns)[:40]}. Add one with the clips' keys, or add "
            "the header line if the file has none."
        )
    if len(set(map(len, columns.values()))) > 1:
        sizes = {column: len(values) for column, values in columns.items()}
        raise ManifestError(
            f"The columns of {name} differ in length: {sizes}. Give each a value for every key."
        )
    keys = columns.pop("key")
    if keys.null_count:
        raise ManifestError(f"{place(pc.index(keys.is_null(), True).as_py())}: the key is empty. Fill it in.")
    return Table(name, keys.cast(arrow.TEXT) if keys.type == pa.int64() else keys, columns, place, given)


def _empty_cells(cells: Any, values: Values) -> Mask:
    """The cells that say nothing. None in a Python list is not one of them: it asks to remove a value."""
    empty = np.asarray(values.is_null(), bool)
    if isinstance(cells, list | tuple):
        return empty & np.array([cell is not None for cell in cells], bool) if empty.any() else empty
    return empty | np.asarray(pc.equal(values, "").fill_null(False)) if values.type == arrow.TEXT else empty


def _values(column: str, cells: Any, place: Callable[[int], str]) -> Values:
    """Arrays of plain values are converted whole. All else goes value by value, as a pack takes it."""
    if isinstance(cells, str) or not hasattr(cells, "__len__"):
        raise ManifestError(
            f"The column {column!r} is {cells!r:.80}. Give a list or array, or a list of rows."
        )
    if hasattr(cells, "detach"):
        cells = cells.detach().cpu()
        cells = (cells.double() if cells.is_floating_point() else cells).numpy()  # NumPy has no bfloat16.
    if not isinstance(cells, list | tuple | range):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            cells = (
                cells if isinstance(cells, pa.Array | pa.ChunkedArray) else pa.array(cells, from_pandas=True)
            )
            cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
            if (values := _widened(cells)) is not None:
                return values
    found = cells.to_pylist() if hasattr(cells, "to_pylist") else list(cells)
    for row, cell in enumerate(found):
        try:
            cell = None if type(cell).__name__ in ("NAType", "NaTType") else cell  # pandas' missing values.
            found[row] = json_value(cell, column)
        except RowError as error:
            raise ManifestError(f"{place(row)}: {error}") from None
    return arrow.from_python(found)


def _widened(cells: Values) -> Values | None:
    types = pa.types
    if types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if types.is_floating(cells.type):
        cells = cells.cast(pa.float64())
        return None if pc.any(pc.is_inf(cells)).as_py() else pc.if_else(pc.is_nan(cells), None, cells)
    if types.is_integer(cells.type):
        return cells.cast(pa.int64())
    if types.is_string(cells.type) or types.is_large_string(cells.type) or types.is_string_view(cells.type):
        return cells.cast(arrow.TEXT)
    return cells if types.is_boolean(cells.type) else None
