"""Excerpts that a table lists: timed annotations, or any table with a key, a start and an end."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from .._base.errors import ManifestError
from .._base.hashing import Ints
from .._format import Page, Schema, Timing, arrow, read_column
from .._format.arrow import Values
from .._ingest.labels import Labels
from .._ingest.manifests.roles import CHANNELS
from .clip_source import ClipRows, Mask, positions_in
from .excerpts import Excerpts
from .selection import Selection
from .tables import Table, read_table

_OVERHANG = 0.1  # Seconds by which a segment may pass its recording's end, as rounded times do.
_TIME_BITS = 31  # Milliseconds: 24 days.


class Segments(Excerpts):
    """Stretches of recordings with given times, and with the columns in `fields`.

    `spans` has a row for each, in order: its stored clip, first frame, count of frames, and channel or -1.
    """

    def __init__(
        self,
        recordings: Selection,
        spans: Ints,
        fields: dict[str, Values],
        schema: Schema,
        timings: Mapping[str, Timing] | None = None,
    ) -> None:
        super().__init__(recordings)
        self._spans, self.fields, self.schema = spans, fields, schema
        self._timings = dict(timings or {})
        self.id = f"segments {xxhash.xxh3_64_hexdigest(spans[:, :3].astype('<i8').tobytes())}"
        self.kinds |= {name: sorted(arrow.kinds_in(values)) for name, values in fields.items()}
        self.shapes |= {name: arrow.shape_in(values) for name, values in fields.items()}
        # Two speakers may talk at once, and times that differ may round to the same milliseconds.
        times = np.column_stack([spans[:, 0], *self._milliseconds(np.arange(len(spans)))])
        order = np.lexsort(times.T)
        starts_run = np.diff(times[order], axis=0, prepend=-1).any(axis=1)
        self._starts = times[:, 0] << _TIME_BITS | times[:, 1]  # Ascending, to find a key's segment.
        self._copies = np.empty(len(spans), np.int64)
        self._copies[order] = np.arange(len(spans)) - np.flatnonzero(starts_run)[np.cumsum(starts_run) - 1]

    @property
    def timings(self) -> dict[str, Timing]:
        inherited = {name: timing for name, timing in super().timings.items() if name not in self.fields}
        return inherited | self._timings

    def of(self, recordings: Selection) -> "Segments":
        kept = np.flatnonzero(np.isin(self._spans[:, 0], recordings.numbers()))
        fields = {name: values.take(kept) for name, values in self.fields.items()}
        return Segments(recordings, self._spans[kept], fields, self.schema, self._timings)

    def _counts(self) -> Ints:
        return np.bincount(self._spans[:, 0], minlength=self.recordings.index.clips)

    def _place(self, numbers: Ints, stored: Ints) -> tuple[Ints, Ints]:
        return self._spans[numbers, 1], self._spans[numbers, 2]

    def _starting_at(self, stored: Ints, milliseconds: Ints) -> tuple[Ints, Ints]:
        wanted = stored << _TIME_BITS | np.minimum(milliseconds, (1 << _TIME_BITS) - 1)
        firsts = self._starts.searchsorted(wanted)
        return firsts, self._starts.searchsorted(wanted, "right") - firsts

    def _own_values(self, field: str, numbers: Ints) -> Values:
        return (
            self.fields[field].take(numbers) if field in self.fields else super()._own_values(field, numbers)
        )

    def channels(self, numbers: Ints) -> Ints:
        return np.asarray(self._spans[numbers, 3])

    def labels(self, numbers: Ints) -> tuple[NDArray[Any] | None, NDArray[Any], Ints]:
        if "label" not in self.fields:
            return super().labels(numbers)
        names = self.fields["label"]
        counts = arrow.lengths(names) if self.schema.label_kind == "classes" else None
        return counts, arrow.label_ids(names, self.schema.labels), numbers

    def keys(self, numbers: Ints, recordings: Sequence[str]) -> list[str]:
        pairs = zip(super().keys(numbers, recordings), self._copies[numbers].tolist(), strict=True)
        return [f"{key}~{copy + 1}" if copy else key for key, copy in pairs]

    def rows(self, numbers: Ints, places: Sequence[tuple[Page, int]]) -> ClipRows:
        keys, fields = super().rows(numbers, places)
        return ClipRows(
            keys, fields | {name: arrow.to_python(self._own_values(name, numbers)) for name in self.fields}
        )


def with_segments(
    selections: Sequence[Selection], source: Any, options: Mapping[str, Any] | None, **described: Any
) -> list[Selection]:
    """Rows of recordings that a filter or split left out are passed over."""
    table = read_table(source, options, **described).with_plain_times()
    table = table.matched([selection.index for selection in selections])
    starts, ends = _times(table)
    hashes = arrow.hashes(table.keys)
    stored = [positions_in(read_column(selection.index, "key"), hashes) for selection in selections]
    table.require_known(np.max(stored, axis=0) >= 0, selections[0].index)
    if (shared := np.greater_equal(stored, 0).sum(axis=0) > 1).any():
        _require_one_owner(table, selections, stored, shared)
    if "label" in table.given:
        raise table.fault(int(np.argmin(table.given["label"])), "its label is empty. Fill it in.")
    labels = table.settle_labels() if "label" in table.columns else None
    fields = {name: values for name, values in table.columns.items() if name not in ("recording", "offset")}
    for name in fields.keys() & {name for selection in selections for name in selection.schema.members}:
        raise ManifestError(f"{table.name}: the dataset's {name!r} is audio or an array. Rename that column.")
    return [
        Selection(_segments(selection, clips, starts, ends, table, fields, labels))
        for selection, clips in zip(selections, stored, strict=True)
    ]


def _require_one_owner(
    table: Table, selections: Sequence[Selection], stored: list[Ints], shared: Mask
) -> None:
    """Several choices from one dataset may have the same recording. Other datasets mean other audio."""
    for row in np.flatnonzero(shared).tolist():
        owners = {
            each.index.content_id for each, clips in zip(selections, stored, strict=True) if clips[row] >= 0
        }
        if len(owners) > 1:
            raise table.fault(
                row, "several of these datasets have that key. Call segments on each by itself."
            )


def _channels(table: Table, rows: Ints, counts: NDArray[Any]) -> Ints:
    """The channel that each of these rows picks of its recording, which has `counts` of them; -1 for all."""
    name = next((name for name in table.columns if name.strip().lower() == "channel"), None)
    channels = np.full(len(rows), -1)
    several = np.flatnonzero(counts > 1)  # A mono recording is used as it is, whatever the column says.
    values = arrow.to_python(table.columns[name].take(rows[several])) if name else []
    for at, value in zip(several.tolist(), values, strict=False):
        if value is not None:
            channels[at] = CHANNELS.get(str(value).strip().lower().removesuffix(".0"), counts[at])
            if channels[at] >= counts[at]:
                raise table.fault(
                    rows[at],
                    f"its channel is {value!r:.80}, and the recording has {counts[at]}. Give a number from "
                    "0, A or B, or left or right. For all channels, rename the column.",
                )
    return channels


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
    channels = _channels(table, rows, read_column(recordings.index, "channels")[stored])
    spans = np.column_stack([stored, firsts, stops - firsts, channels]).astype(np.int64)[order]
    schema = recordings.schema
    if labels:
        schema = schema._replace(label_kind=labels.kind, labels=labels.names)
    return Segments(
        recordings, spans, {name: values.take(rows[order]) for name, values in fields.items()}, schema
    )
