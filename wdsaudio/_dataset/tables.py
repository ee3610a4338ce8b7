"""A user's table of values by key, as columns. Files, data frames and dicts all end in the same form."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._base.errors import ManifestError, SettingsError
from .._base.wording import option
from .._format import ClipReader, Index, arrow, read_column
from .._format.arrow import Values
from .._format.kinds import kind_of
from .._format.values import read_values
from .._ingest.labels import LabelError, Labels, LabelSurvey
from .._ingest.manifests import RowError, names, read_records
from .._ingest.manifests.files import File
from .._ingest.manifests.formats import TIMED
from .._ingest.manifests.parquet import whole_table
from .._ingest.manifests.spans import time_value
from .._ingest.manifests.timed import recording_of
from .._ingest.manifests.values import json_value
from .._storage import Folder, split
from .clip_source import Mask, positions_in

_KEYS_NAMED = 5
_NUMERAL = re.compile(r"[-+]?[0-9]*\.?[0-9]*")


@dataclass
class Table:
    """A user's values: the keys of its rows, and its other columns. `place` names a row in messages."""

    name: str
    keys: Values
    columns: dict[str, Values]
    place: Callable[[int], str]
    given: dict[str, Mask] = field(default_factory=dict)  # For columns that some rows leave out or empty.
    events: str | None = None  # If its format has timed rows: the column in which `annotate` gathers them.

    def fault(self, row: int, cause: str) -> ManifestError:
        return ManifestError(f"{self.place(int(row))}, key {self._key(row)!r}: {cause}")

    def named(self, rows: Mask) -> str:
        """The first few keys of these rows, with their places."""
        found = np.flatnonzero(rows)
        shown = ", ".join(
            f"{self._key(row)!r:.200} ({self.place(row)})" for row in found[:_KEYS_NAMED].tolist()
        )
        return shown + (f" and {len(found) - _KEYS_NAMED:,} more" if len(found) > _KEYS_NAMED else "")

    def matched(self, indexes: Sequence[Index]) -> "Table":
        """With the clips' own keys in the place of their ids and file names."""
        hashes = arrow.hashes(self.keys)
        unknown = np.all([positions_in(read_column(index, "key"), hashes) < 0 for index in indexes], axis=0)
        if self.keys.type != arrow.TEXT or not unknown.any():
            return self
        found = _clips_called(set(arrow.to_python(pc.unique(self.keys.filter(unknown)))), indexes)
        keys = arrow.to_python(self.keys)
        for row in np.flatnonzero(unknown).tolist():
            if len(clips := found.get(keys[row], ())) > 1:
                some = names.listed(sorted(clips)[:2])
                raise self.fault(row, f"{len(clips):,} clips have that name, such as {some}. Give the key.")
            keys[row] = next(iter(clips), keys[row])
        return replace(self, keys=arrow.from_python(keys))

    def with_plain_times(self) -> "Table":
        """The rows that are stretches. One with nothing but its key says that its recording has none."""
        table = self._plainly_named()
        filled = [table.given.get(name, np.ones(len(self.keys), bool)) for name in table.columns]
        if (kept := np.any(filled, axis=0)).all() or not kept.any():
            return table
        rows = np.flatnonzero(kept)
        columns = {name: values.take(rows) for name, values in table.columns.items()}
        given = {name: mask[rows] for name, mask in table.given.items() if not mask[rows].all()}
        return Table(self.name, self.keys.take(rows), columns, lambda row: self.place(int(rows[row])), given)

    def _plainly_named(self) -> "Table":
        """With the names "start", "end" and "label" for columns such as DCASE's onset and event_label."""
        keys = tuple(self.columns)
        plain = {} if "label" in keys else {"event_label": "label"}
        if times := names.time_columns(keys):
            plain |= {old: new for new, old in times._asdict().items() if old}
        new = dict(zip(keys, names.renamed(keys, tuple(plain.items())), strict=True))
        return replace(
            self,
            columns={new[name]: values for name, values in self.columns.items()},
            given={new[name]: rows for name, rows in self.given.items()},
        )

    def by_recording(self) -> "Table":
        """Timed rows gathered into a list of events for each key. Any other table stays as it is."""
        times = names.time_columns(tuple(self.columns))
        are_events = times and (times.start.lower() == "onset" or len(pc.unique(self.keys)) < len(self.keys))
        if not (self.events or are_events):
            return self
        cells = {name: arrow.to_python(values) for name, values in self._plainly_named().columns.items()}
        name, words = self.events or "events", cells.pop("words", None)
        others = [column for column in cells if column not in ("start", "end", "duration")]
        firsts: dict[Any, int] = {}
        gathered: dict[str, dict[Any, list[Any]]] = {name: {}} | ({"words": {}} if words else {})
        for row, key in enumerate(arrow.to_python(self.keys)):
            firsts.setdefault(key, row)
            events = gathered[name].setdefault(key, [])
            event = {column: values[row] for column, values in cells.items() if values[row] not in (None, "")}
            if words:
                gathered["words"].setdefault(key, []).extend(words[row] or ())
            if not event:  # The recording has no events.
                continue
            start, end, duration = (event.pop(time, None) for time in ("start", "end", "duration"))
            start = self._seconds(row, "start", start)
            if end is None and duration is not None:
                end = round(start + self._seconds(row, "duration", duration), 9)
            end = self._seconds(row, "end", end)
            events.append(
                {"start": start, "end": end} | event if others[1:] else [start, end, *event.values()]
            )
        rows = list(firsts.values())
        columns = {column: arrow.from_python(list(lists.values())) for column, lists in gathered.items()}
        return Table(self.name, self.keys.take(rows), columns, lambda row: self.place(rows[row]))

    def _seconds(self, row: int, name: str, cell: Any) -> float:
        """One stray word makes text of a whole column, so text that is a number counts as one."""
        try:
            return time_value(cell, name)
        except RowError as error:
            raise self.fault(row, f"its {error}") from None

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


def _clips_called(wanted: set[str], indexes: Sequence[Index]) -> dict[str, set[str]]:
    """For each name, the keys of the clips that have it as their id or path, or else as their file.

    Files are compared without their extensions, and one path may have more folders in front than the other.
    """

    def endings(path: str) -> list[str]:
        steps = names.without_extension(path.replace("\\", "/")).split("/")
        return ["/".join(steps[at:]) for at in range(len(steps))]

    whole, ending = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name in wanted:
        whole[endings(name)[0]].append(name)
        for end in endings(name):
            ending[end].append(name)
    exact, close, loose = (defaultdict[str, set[str]](set) for _ in range(3))
    for index in indexes:
        fields = tuple({name: None for section in index.sections for name in section.fields})
        stored = filter(None, (names.first_of(names.ID, fields), names.first_of(("path",), fields)))
        for key, *aliases in zip(
            *(arrow.to_python(read_values(index, f)) for f in (None, *stored)), strict=True
        ):
            for alias in {key, *(str(alias) for alias in aliases if alias is not None)}:
                if alias in wanted:
                    exact[alias].add(key)
                own, *shorter = endings(alias)
                for name in whole.get(own, ()):
                    close[name].add(key)
                for name in chain(ending.get(own, ()), *(whole.get(end, ()) for end in shorter)):
                    loose[name].add(key)
    return loose | close | exact


def read_table(
    source: Any, options: Mapping[str, Any] | None, text_columns: Collection[str] = (), **described: Any
) -> Table:
    """`text_columns` stay as they are written in a text file, though their cells may look like numbers.

    `described` are options of `pack` that describe a list, such as `format` and `rename`.
    """
    described = {name: value for name, value in described.items() if value is not None}
    if isinstance(source, str | os.PathLike):
        with Folder(".", options) as storage:
            table = _file_table(os.path.expanduser(source), storage, text_columns, described)
    elif unused := [name for name, value in described.items() if (name, value) != ("format", "segments")]:
        raise SettingsError(f"{option(unused[0])} describes a file, which this table is not. Leave it out.")
    else:
        table = _python_table(source)
    return replace(table, events=table.events or "events") if described.get("format") == "segments" else table


def _file_table(
    location: str, storage: Folder, text_columns: Collection[str], described: dict[str, Any]
) -> Table:
    name = split(location.rstrip("/") or location)[1]
    if name.lower().endswith(".parquet") and not described and storage.is_file(location):
        return _column_table(name, _arrow_columns(whole_table(File(storage, location))))  # By far quicker.
    (first, *_), records = read_records(location, storage, text_columns, **described)
    if first.parser in TIMED and first.sources:  # An empty file says that its recording has no events.
        found = list(records)
        filled = {place.rpartition(", ")[0] for place, _ in found}
        files = (File(storage, source.location) for source in first.sources)
        records = chain(found, ((str(file), recording_of(file)) for file in files if str(file) not in filled))
    table = record_table(name, records, empty_is_given=first.parser.startswith("json"))
    return replace(table, events=TIMED.get(first.parser))


def _python_table(source: Any) -> Table:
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
            if empty_is_given or not (value is None or value == ""):
                rows[column].append(number)
    for values in cells.values():
        values += [None] * (len(places) - len(values))
    table = _column_table(name, cells.items(), places.__getitem__)
    for column, numbers in rows.items():
        if len(numbers) < len(places) and _name(column) in table.columns:
            given = np.bincount(np.array(numbers, np.int64), minlength=len(places)) > 0
            table.given[_name(column)] = given & table.given.get(_name(column), True)
    return table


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
    # Beside times, an id is that of the stretch, and not of its recording.
    files = ("recording", "recording_id", *names.AUDIO)
    usual = (*files, *names.ID) if names.time_columns(tuple(columns)) else (*names.ID, *files)
    if not (key := names.first_of(("key", *usual), tuple(columns))):
        raise ManifestError(
            f"{name} has no column 'key' among {list(columns)[:40]}. Add one with the clips' keys, ids or "
            "file names, or add the header line if the file has none."
        )
    if len(set(map(len, columns.values()))) > 1:
        sizes = {column: len(values) for column, values in columns.items()}
        raise ManifestError(
            f"The columns of {name} differ in length: {sizes}. Give each a value for every key."
        )
    keys, _ = columns.pop(key), given.pop(key, None)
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
