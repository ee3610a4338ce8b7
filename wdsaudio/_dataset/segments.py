"""Excerpts that a table lists: an RTTM file, or any table with a key, a start and an end."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from .._base.errors import ManifestError
from .._base.hashing import Ints
from .._format import Page, Schema, arrow, read_column
from .._format.arrow import Values
from .._ingest.labels import Labels
from .excerpts import Excerpts, Rows
from .rttm import is_rttm, rttm_records
from .selection import Selection, positions_in
from .tables import Table, read_table, record_table

_OVERHANG = 0.1  # Seconds by which a segment may pass its recording's end, as rounded times do.


class Segments(Excerpts):
    """`spans` has a row for each segment, in order: its stored clip, first frame and count of frames."""

    def __init__(self, recordings: Selection, spans: Ints, fields: dict[str, Values], schema: Schema) -> None:
        super().__init__(recordings)
        self._spans, self._fields, self.schema = spans, fields, schema
        self.kinds |= {name: sorted(arrow.kinds_in(values)) for name, values in fields.items()}
        self.shapes |= {name: arrow.shape_in(values) for name, values in fields.items()}
        # Two speakers may talk at once, and times that differ may round to the same milliseconds.
        times = np.column_stack([spans[:, 0], *self._milliseconds(np.arange(len(spans)))])
        order = np.lexsort(times.T)
        starts_run = np.diff(times[order], axis=0, prepend=-1).any(axis=1)
        self._copies = np.empty(len(spans), np.int64)
        self._copies[order] = np.arange(len(spans)) - np.flatnonzero(starts_run)[np.cumsum(starts_run) - 1]

    @property
    def id(self) -> str:
        return f"segments {xxhash.xxh3_64_hexdigest(self._spans.astype('<i8').tobytes())}"

    def of(self, recordings: Selection) -> "Segments":
        kept = np.flatnonzero(np.isin(self._spans[:, 0], recordings.numbers()))
        fields = {name: values.take(kept) for name, values in self._fields.items()}
        return Segments(recordings, self._spans[kept], fields, self.schema)

    def _counts(self) -> Ints:
        return np.bincount(self._spans[:, 0], minlength=self.recordings.index.clips)

    def _place(self, numbers: Ints, stored: Ints) -> tuple[Ints, Ints]:
        return self._spans[numbers, 1], self._spans[numbers, 2]

    def values(self, field: str | None, numbers: Ints) -> Values:
        return self._fields[field].take(numbers) if field in self._fields else super().values(field, numbers)

    def labels(self, numbers: Ints) -> tuple[NDArray[Any] | None, NDArray[Any], Ints]:
        if "label" not in self._fields:
            return super().labels(numbers)
        names = self._fields["label"]
        counts = arrow.lengths(names) if self.schema.label_kind == "classes" else None
        return counts, arrow.label_ids(names, self.schema.labels), numbers

    def keys(self, numbers: Ints, recordings: Sequence[str]) -> list[str]:
        pairs = zip(super().keys(numbers, recordings), self._copies[numbers].tolist(), strict=True)
        return [f"{key}~{copy + 1}" if copy else key for key, copy in pairs]

    def rows(self, numbers: Ints, places: Sequence[tuple[Page, int]]) -> Rows:
        keys, fields = super().rows(numbers, places)
        return Rows(
            keys, fields | {name: arrow.to_python(self.values(name, numbers)) for name in self._fields}
        )


def with_segments(
    selections: Sequence[Selection], source: Any, options: Mapping[str, Any] | None
) -> list[Selection]:
    """Rows of recordings that a filter or split left out are passed over."""
    table = (
        record_table("the RTTM file", rttm_records(source, options))
        if is_rttm(source)
        else read_table(source, options)
    )
    starts, ends = _times(table)
    hashes = arrow.hashes(table.keys)
    stored = [positions_in(read_column(selection.index, "key"), hashes) for selection in selections]
    table.require_known(np.max(stored, axis=0) >= 0, selections[0].index)
    labels = table.settle_labels() if "label" in table.columns else None
    fields = {name: values for name, values in table.columns.items() if name not in ("recording", "offset")}
    for name in fields.keys() & {name for selection in selections for name in selection.schema.members}:
        raise ManifestError(f"{table.name}: the dataset's {name!r} is audio or an array. Rename that column.")
    return [
        Selection(selection.index, excerpts=_segments(selection, clips, starts, ends, table, fields, labels))
        for selection, clips in zip(selections, stored, strict=True)
    ]


def _times(table: Table) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Takes the times out of the table's columns."""

    def seconds(name: str) -> NDArray[np.float64]:
        if name not in table.columns:
            raise ManifestError(
                f"{table.name} has no column {name!r}. Segments need a key, a start and an end (or a "
                "duration), in seconds."
            )
        values = table.columns.pop(name)
        if values.null_count:
            raise table.fault(int(np.argmax(values.is_null())), f"its {name} is empty. Fill it in.")
        if values.type not in (pa.int64(), pa.float64()):
            row, value = table.first_misfit(values, {"float"})
            raise table.fault(row, f"its {name} is {value!r:.80}. Give a number of seconds.")
        return arrow.to_numpy(values).astype(np.float64)

    starts = seconds("start")
    by_duration = "duration" in table.columns and "end" not in table.columns
    return starts, starts + seconds("duration") if by_duration else seconds("end")


def _segments(
    recordings: Selection,
    stored: Ints,
    starts: NDArray[np.float64],
    ends: NDArray[np.float64],
    table: Table,
    fields: dict[str, Values],
    labels: Labels | None,
) -> Segments:
    rows = np.flatnonzero((stored >= 0) & recordings.mask()[stored])
    stored, starts, ends = stored[rows], starts[rows], ends[rows]
    frames, rates = (read_column(recordings.index, name)[stored] for name in ("frames", "rate"))
    firsts, stops = np.rint(starts * rates), np.minimum(np.rint(ends * rates), frames)
    for at in np.flatnonzero((starts < 0) | (stops <= firsts) | (ends > frames / rates + _OVERHANG))[:1]:
        raise table.fault(
            rows[at],
            f"{starts[at]:g} s to {ends[at]:g} s is not a stretch of the recording, which lasts "
            f"{frames[at] / rates[at]:g} s. Correct the times, which are in seconds, or remove the row.",
        )
    order = np.lexsort((stops, firsts, stored))
    spans = np.column_stack([stored, firsts, stops - firsts]).astype(np.int64)[order]
    schema = recordings.schema
    if labels:
        schema = schema._replace(label_kind=labels.kind, labels=labels.names)
    return Segments(
        recordings, spans, {name: values.take(rows[order]) for name, values in fields.items()}, schema
    )
