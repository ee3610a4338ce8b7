"""`annotate`: add or correct columns, without touching the tars."""

import logging
from collections import Counter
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
from .._dataset.columns import EXACT_IN_FLOAT32, Columns
from .._dataset.dataset import Dataset
from .._dataset.rttm import is_rttm, rttm_turns
from .._dataset.selection import Mask, Selection
from .._dataset.tables import Table, read_table, record_table
from .._format import Index, Section, arrow
from .._format.annotations import write_annotation
from .._format.arrow import Values
from .._format.values import read_values
from .._ingest.manifests import RowError
from .._ingest.manifests.values import json_value
from .._storage.locations import Location
from .committing import commit, editable_index
from .labels import labels_in

logger = logging.getLogger("wdsaudio")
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
    dataset: Location | Dataset, rows: Any, *, storage_options: Mapping[str, Any] | None = None
) -> AnnotationSummary:
    """Add columns to a dataset, or correct their values, by key. The tars do not change.

    Clips that `rows` does not name keep their values, and so does a column that a dict leaves out. None,
    NaN or an empty cell removes a value, with a warning. A corrected label may be a new class, and existing
    classes keep their ids. The change is atomic, and is seen by each `Dataset` or `Loader` opened after it.

    Args:
        dataset: The dataset's folder, `index.json` or URL, or a `Dataset` opened from there.
        rows: A table with the column "key": a CSV, TSV, JSON or Parquet file; a data frame or Arrow table;
            an iterable of dicts; a dict of columns; or a dict from each key to a dict of its values.
            Or an `.rttm` file, which gives each recording the column "turns": a list of
            `[start, end, speaker]`, for `Field(kind="spans")`.
        storage_options: Settings for remote storage.

    Returns:
        A summary with the dataset's `location`, the count of `clips` named, and the `columns` that changed.

    Raises:
        ManifestError: A key is unknown or repeated, or a value does not fit its column. Nothing is changed.
    """
    index = editable_index(dataset, storage_options)
    columns = Columns([Selection(index)])
    texts = [name for name, kinds in columns.kinds.items() if kinds - {"missing"} == {"text"}]
    if is_rttm(rows):
        table = record_table("the RTTM file", rttm_turns(rows, storage_options))
    else:
        table = read_table(rows, storage_options, [*texts, *map(columns.output_name, texts)])
    if not table.columns:
        raise ManifestError(f"{table.name} has no column beside 'key'. Add the values to store.")
    changed = Counter[str]()

    def change(current: Index) -> Index:
        changed.clear()
        return _annotated(current, _with_stored_names(table, current), changed)

    commit(index, change)
    if emptied := dict(+changed):  # Empty cells are easily left in a sheet that corrects several columns.
        logger.warning(
            f"Empty cells removed values from these columns: {emptied}. To keep a value, give it again."
        )
    return AnnotationSummary(index.location, len(table.keys), tuple(changed))


def _with_stored_names(table: Table, index: Index) -> Table:
    """A column is known by its name in batches too, and in any letter case."""
    columns = Columns([Selection(index)])
    known = columns.by_name([*index.schema.members, *columns.kinds])
    known = {name.lower(): stored for name, stored in known.items()} | known
    stored = {name: known.get(name) or known.get(name.lower(), name) for name in table.columns}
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


def _annotated(index: Index, table: Table, changed: Counter[str]) -> Index:
    """Write the annotations, and return the index that uses them.

    `changed` gets each changed column, with the count of its values that were removed.
    """
    clips, columns = _clips_named(table, index), Columns([Selection(index)])
    if _repeats_durations(table, index, clips, columns):
        del table.columns["seconds"]
    rows = {name: np.flatnonzero(table.given.get(name, np.ones(len(clips), bool))) for name in table.columns}
    if "label" in table.columns:
        index = _with_labels(index, table, len(rows["label"]))
    for name in table.columns.keys() & columns.kinds.keys() - {"label"}:
        whole = len(rows[name]) == index.clips
        table.columns[name] = _fitted(table, name, columns.kinds[name] - {"missing"}, whole)
        types = arrow.type_of(columns.kinds[name]), table.columns[name].type
        if not whole and types in ((pa.int64(), pa.float64()), (arrow.INTS, arrow.FLOATS)):
            _require_small_integers(index, name)
    sections, first = [], 0
    for part in index.parts:
        section, keys = part.sections[0], None
        for name, values in table.columns.items():
            here = rows[name][(clips[rows[name]] >= first) & (clips[rows[name]] < first + part.clips)]
            if not len(here):
                continue
            old = read_values(part, name)
            merged = _merged(old, clips[here] - first, values.take(here))
            if name not in section.fields or not merged.equals(old):
                keys = read_values(part, None) if keys is None else keys
                section = _with_annotation(part, section, name, keys, merged)
                changed[columns.output_name(name)] += int((_empty(merged) & ~_empty(old)).sum())
        sections.append(section)
        first += part.clips
    return replace(index, sections=tuple(sections))


def _clips_named(table: Table, index: Index) -> Ints:
    clips = Selection(index).find(arrow.hashes(table.keys))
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
    given, durations = arrow.to_numpy(table.columns["seconds"]), Selection(index).durations()[clips]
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


def _fitted(table: Table, name: str, kinds: set[str], whole: bool) -> Values:
    """New values take the column's type where that loses nothing: files and data frames blur types."""
    values = table.columns[name]
    if values.type == arrow.TEXT and (arrow.type_of(kinds) == arrow.JSON or kinds == {"int", "float"}):
        with suppress(ValueError, RecursionError, RowError):  # `Dataset.table` may give these as JSON text.
            values = arrow.from_python(
                [json_value(v, name) for v in arrow.to_python(values.cast(arrow.JSON))]
            )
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


def _empty(values: Values) -> Mask:
    empty = pc.equal(values, "").fill_null(True) if values.type == arrow.TEXT else values.is_null()
    return np.asarray(empty, bool)


def _merged(old: Values, positions: Ints, new: Values) -> Values:
    sources = np.arange(len(old))
    sources[positions] = len(old) + np.arange(len(new))
    whole = len(new) == len(old)
    return new.take(sources - len(old)) if whole else arrow.joined([old, new]).take(sources)


def _with_annotation(part: Index, section: Section, name: str, keys: Values, values: Values) -> Section:
    shapes = {other: shape for other, shape in section.shapes.items() if other != name}
    if shape := arrow.shape_in(values):
        shapes[name] = shape
    return section._replace(
        fields=section.fields | {name: sorted(arrow.kinds_in(values))},
        shapes=shapes,
        annotations=section.annotations | {name: write_annotation(part.store, name, keys, values)},
    )
