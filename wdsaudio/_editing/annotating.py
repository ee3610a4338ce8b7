"""`annotate`: add or correct columns, without touching the tars."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._base.errors import ManifestError
from .._base.escaping import printable
from .._base.hashing import Ints
from .._dataset.clip_source import positions_in
from .._dataset.columns import EXACT_IN_FLOAT32, Columns
from .._dataset.dataset import Dataset
from .._dataset.selection import Selection
from .._dataset.splitting import with_sides_kept
from .._dataset.tables import Table, read_table
from .._format import Index, arrow, read_column
from .._format.arrow import Values
from .._format.values import read_values, with_annotation
from .._ingest.manifests import RowError
from .._ingest.manifests.values import json_value
from .._storage.locations import Location
from .array_columns import ArrayCells
from .committing import commit, editable_index, labels_in

_FAMILIES = {
    "text": "text",
    "int": "numbers",
    "float": "numbers",
    "bool": "booleans",
    "ints": "lists of numbers",
    "floats": "lists of numbers",
}
_ROUNDED_SECONDS = 0.0051  # A spreadsheet may save no more than two decimals.


@dataclass(frozen=True)
class AnnotationSummary:
    """What `annotate` did: it named `clips` clips, and `columns` are those in which a value changed."""

    location: str
    clips: int
    columns: tuple[str, ...]

    def __str__(self) -> str:
        changed = ", ".join(self.columns) or "none, since all values were there already"
        lines = [f"Annotated {self.location}", f"  clips    {self.clips:,}", f"  columns  {changed}"]
        return "\n".join(map(printable, lines))


def annotate(
    dataset: Location | Dataset,
    rows: Any,
    *,
    storage_options: Mapping[str, Any] | None = None,
    **described: Any,
) -> AnnotationSummary:
    """Add columns to a dataset, or correct their values, by key. The tars do not change.

    Clips that `rows` does not name keep their values. So does an empty cell, NaN, or a column that a dict
    leaves out. None in Python, or null in JSON, removes a value. A corrected label may be a new class, and
    existing classes keep their ids. The change is atomic, and is seen by each `Dataset` or `Loader` opened
    after it. NumPy arrays and tensors are stored as arrays, and load as packed ones do.

    Args:
        dataset: The dataset's folder, `index.json` or URL, or a `Dataset` opened from there.
        rows: A table with the column "key": a CSV, TSV, JSON or Parquet file; a data frame or Arrow table;
            an iterable of dicts; a dict of columns; or a dict from each key to a dict of its values.
            A clip's id or file name serves as its key. Or a file or folder of timed annotations, which gives
            each recording a list of events for `Field(kind="spans")`: "turns" from RTTM, "words" from CTM,
            "segments" from STM, subtitles and Whisper's JSON, and "events" from any other.
        storage_options: Settings for remote storage.
        **described: `format`, `header`, `separator`, `records`, `rename`, `join` or `encoding`, as for
            `pack`.

    Returns:
        A summary with the dataset's `location`, the count of `clips` named, and the `columns` that changed.

    Raises:
        ManifestError: A key is unknown or repeated, or a value does not fit its column. Nothing is changed.
    """
    index = editable_index(dataset, storage_options)
    columns = Columns([Selection.of(index)])
    cells = ArrayCells(columns.by_name(columns.kinds))
    texts = [name for name, kinds in columns.kinds.items() if kinds - {"missing"} == {"text"}]
    texts += [columns.output_name(name) for name in texts]
    table = read_table(cells.taken_from(rows), storage_options, texts, **described)
    table = table.matched([index]).by_recording()
    if not table.columns:
        raise ManifestError(f"{table.name} has no column beside 'key'. Add the values to store.")
    changed: list[str] = []

    def change(current: Index) -> Index:
        changed.clear()
        return _annotated(
            current, _with_stored_names(table, current, isinstance(rows, str | os.PathLike)), cells, changed
        )

    commit(index, change)
    return AnnotationSummary(index.location, len(table.keys), tuple(changed))


def _with_stored_names(table: Table, index: Index, in_any_case: bool) -> Table:
    """A column is known by its name in batches too. A text file's header was read in lower case."""
    known = Columns([Selection.of(index)]).by_name(Selection.of(index).source.kinds)
    known = {name.lower(): field for name, field in known.items() if in_any_case} | known
    stored = {name: known.get(name, name) for name in table.columns}
    for name, field in stored.items():
        if field in ("audio", *index.schema.members):
            raise ManifestError(
                f"{table.name}: {name!r} is audio or an array, which lies in the tars. Rename the column, or "
                "leave it out."
            )
        if list(stored.values()).count(field) > 1:
            raise ManifestError(f"{table.name} has two columns for {field!r}. Rename one.")
    return replace(
        table,
        columns={stored[name]: values for name, values in table.columns.items()},
        given={stored[name]: rows for name, rows in table.given.items() if name in stored},
    )


def _annotated(index: Index, table: Table, cells: ArrayCells, changed: list[str]) -> Index:
    """Write the annotations, and return the index that uses them. `changed` gets the changed columns."""
    clips, columns = _clips_named(table, index), Columns([Selection.of(index)])
    if _repeats_durations(table, index, clips, columns):
        del table.columns["seconds"]
    rows = {name: np.flatnonzero(table.given.get(name, np.ones(len(clips), bool))) for name in table.columns}
    if "label" in table.columns:
        index = _with_labels(index, table, len(rows["label"]))
    for name in table.columns.keys() & columns.kinds.keys() - {"label"}:
        whole = len(rows[name]) == index.clips
        table.columns[name] = _fitted(table, name, index, columns.kinds[name] - {"missing"}, whole)
        types = arrow.type_of(columns.kinds[name]), table.columns[name].type
        if not whole and types in ((pa.int64(), pa.float64()), (arrow.INTS, arrow.FLOATS)):
            _require_small_integers(index, name)
    for name, values in table.columns.items():
        if name in cells.names or name in index.added_shards:
            annotated = cells.store(index, table, name, clips)
        else:
            annotated = with_values(index, name, clips[rows[name]], values.take(rows[name]))
        changed += [columns.output_name(name)] if annotated is not index else []
        index = annotated
    return index


def with_values(index: Index, name: str, clips: Ints, values: Values) -> Index:
    """The index in which these clips have these values in the field. The same object if none is new."""
    sections, first = [], 0
    for part in index.parts:
        section, here = part.sections[0], np.flatnonzero((clips >= first) & (clips < first + part.clips))
        if len(here):
            old = read_values(part, name)
            merged = _merged(old, clips[here] - first, values.take(here))
            if name not in section.fields or not merged.equals(old):
                section = with_annotation(part, name, merged)
        sections.append(section)
        first += part.clips
    if tuple(sections) == index.sections:
        return index
    annotated = replace(index, sections=tuple(sections))
    if not any(name in section.fields for section in index.sections):
        return annotated
    return with_sides_kept(index, annotated, name, np.bincount(clips, minlength=index.clips) > 0)


def _clips_named(table: Table, index: Index) -> Ints:
    clips = positions_in(read_column(index, "key"), arrow.hashes(table.keys))
    table.require_known(clips >= 0, index)
    repeated = (np.bincount(clips) > 1)[clips]
    if repeated.any():
        raise ManifestError(
            f"Some keys come more than once: {table.named(repeated)}. Give each clip one row."
        )
    return clips


def _repeats_durations(table: Table, index: Index, clips: Ints, columns: Columns) -> bool:
    """A table that began as `Dataset.table()` has the built-in "seconds", which a stored copy would hide."""
    if "seconds" not in table.columns or "seconds" in columns.kinds:
        return False
    given, durations = arrow.to_numpy(table.columns["seconds"]), Selection.of(index).durations()[clips]
    if given.dtype.kind in "if" and np.allclose(given, durations, rtol=0, atol=_ROUNDED_SECONDS):
        return True
    if index.schema.audio and len(clips) < index.clips:
        raise ManifestError(
            f"{table.name}: 'seconds' differs from the clips' lengths. Stored, it would hide them, and the "
            "other clips would have none. Leave the column out, or rename it."
        )
    return False


def _with_labels(index: Index, table: Table, count: int) -> Index:
    earlier = labels_in(index)
    if earlier.kind == "class" and table.columns["label"].type == pa.float64():
        with suppress(pa.ArrowInvalid):  # A data frame makes floats of integers.
            table.columns["label"] = table.columns["label"].cast(pa.int64())
    labels = table.settle_labels(earlier)
    _refuse_ids_as_names(table, earlier.names, labels.names[len(earlier.names) :])
    if earlier.type is None and labels.type is not None and count < index.clips:
        raise ManifestError(
            f"{index.location} has no labels yet, and {table.name} gives one to {count:,} of its "
            f"{index.clips:,} clips. Label all of them, or give the column another name than 'label'."
        )
    return replace(index, schema=index.schema._replace(label_kind=labels.kind, labels=labels.names))


def _refuse_ids_as_names(table: Table, known: Sequence[str], added: Sequence[str]) -> None:
    """Models and `Dataset.column` give ids or rows of booleans, which would each become a new class."""
    ids = {*map(str, range(len(known))), "True", "False"} if known else set()
    if ids.isdisjoint(known) and (mistaken := [name for name in added if name in ids]):
        raise ManifestError(
            f"{table.name}: the labels {mistaken[:5]} look like class ids, but the classes have names, such "
            f"as {known[0]!r}. Give the names: the one of id i is Dataset.labels[i]."
        )


def _fitted(table: Table, name: str, index: Index, kinds: set[str], whole: bool) -> Values:
    """New values take the column's type where that loses nothing: files and data frames blur types."""
    values = table.columns[name]
    may_be_json = values.type == arrow.TEXT and (
        arrow.type_of(kinds) == arrow.JSON or kinds == {"int", "float"}
    )
    if may_be_json and read_values(index, name).type in (arrow.JSON, arrow.TEXTS):
        with suppress(ValueError, RecursionError, RowError):  # `Dataset.table` gives these as JSON text.
            texts, decoded = arrow.to_python(values), arrow.to_python(values.cast(arrow.JSON))
            numerals = [pair for pair in zip(texts, decoded, strict=True) if isinstance(pair[1], int | float)]
            if all(text == json.dumps(number) for text, number in numerals):  # It never writes "1.10".
                values = arrow.from_python([json_value(value, name) for value in decoded])
    if values.type == pa.int64() and kinds == {"text"} and not whole:
        return values.cast(arrow.TEXT)
    types = {values.type, arrow.type_of(kinds)}
    if types <= {pa.int64(), pa.float64()} or types <= {arrow.INTS, arrow.FLOATS}:
        try:
            return values.cast(arrow.type_of(kinds))
        except pa.ArrowInvalid:
            return values
    families = {_FAMILIES.get(kind) for kind in kinds}
    if whole or len(families) != 1 or None in families:
        return values
    if {_FAMILIES.get(kind) for kind in arrow.kinds_in(values) - {"missing"}} <= families:
        return values
    row, value = table.first_misfit(values, kinds)
    raise table.fault(
        row,
        f"{value!r:.80} does not fit the column {name!r}, which holds {families.pop()}. Correct the value. "
        "To change the column's type, give every clip a new value.",
    )


def _require_small_integers(index: Index, name: str) -> None:
    values = read_values(index, name)
    numbers = pc.list_flatten(values) if values.type == arrow.INTS else values.cast(pa.int64())
    largest = pc.max(pc.abs(numbers)).as_py() or 0
    if largest > EXACT_IN_FLOAT32:
        raise ManifestError(
            f"The column {name!r} holds integers up to {largest:,}, and with fractions among them a batch "
            "would round those. Give whole numbers, or put the fractions in a new column."
        )


def _merged(old: Values, positions: Ints, new: Values) -> Values:
    sources = np.arange(len(old))
    sources[positions] = len(old) + np.arange(len(new))
    whole = len(new) == len(old)
    return new.take(sources - len(old)) if whole else arrow.joined([old, new]).take(sources)
