"""The columns of resolved batches, which need no audio."""

from collections.abc import Mapping, Sequence
from operator import attrgetter, getitem
from typing import Any, NamedTuple

import numpy as np

from .._plan import CLIP_MASK, PlannedBatch
from .fields import Fields
from .locating import Clips, Locator
from .resolve import Resolved
from .tracks import Tracks


class LookedUp(NamedTuple):
    """Arrays and lists with an entry a row."""

    columns: dict[str, Any]  # By their keys in the batch.
    pages: list[Any]  # Where the other fields' values are: a page or the like, and a row of it.
    rows: list[int]


class ColumnLookup:
    def __init__(self, locator: Locator, fields: Fields, tracks: Tracks) -> None:
        self._locator, self._fields, self._tracks = locator, fields, tracks

    def look_up(
        self, batches: Sequence[PlannedBatch], resolved: Resolved, stored: Mapping[str, bool]
    ) -> LookedUp:
        """`stored` has the fields to look up, and for each whether numbers may come as an array."""
        own, tracks = resolved.clips[0], self._tracks
        pages, rows = self._places(own)
        columns: dict[str, Any] = {}
        if resolved.crops:
            totals, starts, lengths = resolved.crops[0]
            columns = {"lengths": lengths, "start": starts, "source_lengths": totals}
        columns["key"] = _keys(pages, rows)
        columns["filler"] = np.repeat([batch.filler for batch in batches], np.diff(resolved.bounds))
        for batch, first in zip(batches, resolved.bounds, strict=False):
            if batch.filler_rows is not None:  # Such rows are never sorted.
                columns["filler"][first : first + len(batch.clips)] |= batch.filler_rows
        if len(self._locator.readers) > 1:
            columns["source_index"] = own.datasets
        if self._fields.gives_speed:
            columns["speed"] = resolved.speeds.astype(np.float32)
        if tracks.views:
            crops = [resolved.crops[tracks.tracks[view].crop] for view in tracks.views]
            columns["views_start"] = np.stack([crop.starts for crop in crops], axis=1)
            columns["views_lengths"] = np.stack([crop.lengths for crop in crops], axis=1)
        for track, clips in zip(
            (tracks.tracks[at] for at in tracks.partners), resolved.clips[1:], strict=True
        ):
            columns[f"{track.name}_lengths"] = resolved.crops[track.crop].lengths
            places = self._places(clips)
            columns[f"{track.name}_key"] = _keys(*places)
            if self._fields.has_classes:
                columns[f"{track.name}_label"] = self._fields.column("label", *places)
        for name, as_array in stored.items():
            values = self._fields.column(name, pages, rows)
            columns[self._fields.names[name]] = self._fields.numbers(name, values) if as_array else values
        return LookedUp(columns, pages, rows)

    def _places(self, clips: Clips) -> tuple[list[Any], list[int]]:
        pages, rows = clips.pages.tolist(), clips.rows.tolist()
        for dataset, excerpts in self._locator.excerpts.items():
            own = np.flatnonzero(clips.datasets == dataset).tolist()
            table = excerpts.rows(clips.numbers[own] & CLIP_MASK, [(pages[at], rows[at]) for at in own])
            for row, at in enumerate(own):
                pages[at], rows[at] = table, row
        return pages, rows


def _keys(pages: list[Any], rows: list[int]) -> list[str]:
    return list(map(getitem, map(attrgetter("keys"), pages), rows))
