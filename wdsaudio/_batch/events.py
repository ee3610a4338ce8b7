"""Columns of timed events, such as speaker turns or aligned words, which follow their audio's crop."""

import json
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from fractions import Fraction
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cropping import Cut, Heard, cut_spans, marked_rows, row_count

_STARTS = ("start", "onset", "begin", "start_time")
_ENDS = ("end", "offset", "stop", "end_time")
_LABELS = ("label", "word", "speaker", "event_label", "symbol", "text")
_OVERHANG = 1.0  # Seconds by which an event may pass its recording's ends, as aligners' times do.
_WORTH_KEEPING = 16  # Events in a clip. Each window of a long recording needs the same ones again.
_MOST_KEPT = 500_000


class Misfit(Exception):
    """Says what is wrong with a value, in words that follow its column's name."""


class _Parsed(NamedTuple):
    stored: Sequence[Any]
    starts: NDArray[np.float64]  # In seconds.
    ends: NDArray[np.float64]
    last_end: float
    labels: list[Any]


class Events:
    """One such column. With `hop`, the frames of audio in a row, it gives targets in place of events."""

    def __init__(
        self, hop: Fraction | None, classes: Sequence[Any] | int | None, dtype: Any, sample_rate: int
    ) -> None:
        self.hop, self._dtype, self._sample_rate = hop, dtype or np.float32, sample_rate
        self._ids = {name: at for at, name in enumerate(classes)} if isinstance(classes, Sequence) else None
        self._width = len(classes) if isinstance(classes, Sequence) else classes
        self._kept: dict[int, tuple[Any, _Parsed]] = {}
        self._kept_events = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_kept_events": 0}

    def fit(self, value: Any, cut: Cut | None) -> list[Any] | NDArray[Any]:
        events, rate = self._events(value), self._sample_rate
        last = events.last_end
        if cut is None:  # No audio is stored, so the clip lasts as long as its events.
            frames = math.floor(last * rate) + 1
            cut = Cut(0, frames, frames, 0, frames, True, 1, rate)
        elif last > (seconds := cut.recording * cut.speed / rate) + _OVERHANG:
            raise Misfit(f"has an event that ends at {last:g}, but the audio lasts {seconds:g} seconds")
        heard = cut_spans(events.starts, events.ends, cut)
        if self.hop is None:
            return [_moved(events.stored[event], start / rate, end / rate) for event, start, end in heard]
        return self._targets(events, heard, self.hop, cut.length)

    def _events(self, value: Any) -> _Parsed:
        if kept := self._kept.get(id(value)):
            return kept[1]
        events = _parsed(value)
        if len(events.labels) >= _WORTH_KEEPING and not isinstance(value, np.ndarray):
            if self._kept_events > _MOST_KEPT:
                self._kept, self._kept_events = {}, 0
            self._kept[id(value)] = value, events  # As long as it is held here, no other value has its id.
            self._kept_events += len(events.labels)
        return events

    def _targets(self, events: _Parsed, heard: list[Heard], hop: Fraction, length: int) -> NDArray[Any]:
        heard = sorted(heard, key=itemgetter(1))
        labels = [events.labels[event] for event, _, _ in heard]
        for label in labels:
            if isinstance(label, list | dict) or (self._ids is not None and label not in self._ids):
                raise Misfit(f"has the label {label!r:.80}, which is not among its classes")
        ids = self._ids
        if ids is None:
            ids = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        width = self._width or max(1, len(ids))
        if len(ids) > width:
            raise Misfit(f"has {len(ids)} different labels in one row, more than classes={width}")
        targets = np.zeros((row_count(length, hop), width), self._dtype)
        for label, rows in zip(labels, marked_rows(heard, hop, length), strict=True):
            targets[rows, ids[label]] = 1
        return targets


def _parsed(value: Any) -> _Parsed:
    if value is None:
        raise Misfit("has no value, where a clip without events has []")
    try:
        stored = json.loads(value) if isinstance(value, str) else value
        if isinstance(stored, np.ndarray):
            stored = stored.tolist()
        elif isinstance(stored, Mapping):  # A list for each part, as Hugging Face stores a list of dicts.
            stored = [dict(zip(stored, parts, strict=True)) for parts in zip(*stored.values(), strict=True)]
        parts = list(map(_parts, stored))
    except (TypeError, ValueError):
        raise Misfit(f"holds {value!r:.80}, which is not a list of events") from None
    starts, ends = (np.array([part[at] for part in parts], np.float64) for at in (0, 1))
    return _Parsed(stored, starts, ends, float(ends.max(initial=0)), [part[2] for part in parts])


def _parts(event: Any) -> tuple[float, float, Any]:
    try:
        if isinstance(event, dict):
            cells = {name.lower(): cell for name, cell in event.items()}
            start, end, label = (
                next((cells[name] for name in names if name in cells), None)
                for names in (_STARTS, _ENDS, _LABELS)
            )
            end = float(start) + float(cells["duration"]) if end is None else end  # type: ignore[arg-type]
        else:
            start, end, label = (*event, None)[:3] if isinstance(event, list) else ()
        times = float(start), float(end)  # type: ignore[arg-type]
    except (TypeError, ValueError, KeyError):
        raise Misfit(
            f'has the event {event!r:.80}, which is not like [0.5, 1.2, "cat"] or '
            '{"start": 0.5, "end": 1.2, "label": "cat"}'
        ) from None
    if not -_OVERHANG <= times[0] <= times[1] < math.inf:
        raise Misfit(f"has the event {event!r:.80}, which does not run from a start to a later end")
    return *times, label


def _moved(event: Any, start: float, end: float) -> Any:
    """The event as it was stored, with other times."""
    if not isinstance(event, dict):
        return [start, end, *map(_copy, event[2:])]
    times = dict.fromkeys(_STARTS, start) | dict.fromkeys(_ENDS, end) | {"duration": round(end - start, 9)}
    return {name: times.get(name.lower(), _copy(cell)) for name, cell in event.items()}


def _copy(cell: Any) -> Any:
    """A transform may change what it is given, and the page's own values serve the next epoch too."""
    return deepcopy(cell) if isinstance(cell, list | dict) else cell
