"""Lists of timed events, such as speaker turns or aligned words, in the forms in which users store them."""

import json
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_STARTS = ("start", "onset", "begin", "start_time")
_ENDS = ("end", "offset", "stop", "end_time")
_LABELS = ("label", "word", "speaker", "event_label", "symbol", "text")
OVERHANG = 1.0  # Seconds by which an event may pass its recording's ends, as aligners' times do.


class EventError(Exception):
    """Says what is wrong with a value, in words that follow its column's name."""


class Events(NamedTuple):
    """One clip's events: each as it is stored, and their times in seconds."""

    stored: Sequence[Any]
    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    last_end: float
    labels: list[Any]

    def between(self, start: float, end: float) -> list[Any]:
        """Those that are heard in this stretch, cut to it, with times that count from its start."""
        heard = np.flatnonzero((self.starts < end) & ((self.ends > start) | (self.starts >= start)))
        starts, ends = (
            (times[heard].clip(start, end) - start).round(9).tolist() for times in (self.starts, self.ends)
        )
        return list(map(moved_event, map(self.stored.__getitem__, heard.tolist()), starts, ends))


def parse_events(value: Any) -> Events:
    """A word without times, as aligners leave numbers, counts as lying where the word before it ends."""
    if value is None:
        raise EventError("has no value, where a clip without events has []")
    try:
        stored = json.loads(value) if isinstance(value, str) else value
        if isinstance(stored, np.ndarray):
            stored = stored.tolist()
        elif isinstance(stored, Mapping):  # A list for each part, as Hugging Face stores a list of dicts.
            stored = [dict(zip(stored, parts, strict=True)) for parts in zip(*stored.values(), strict=True)]
        parts = list(map(_parts, stored))
    except (TypeError, ValueError):
        raise EventError(f"holds {value!r:.80}, which is not a list of events") from None
    starts, ends = (np.array([part[at] for part in parts], np.float64) for at in (0, 1))
    untimed = np.isnan(starts)
    for at in np.flatnonzero(untimed).tolist():
        if untimed.all():
            raise _no_event(stored[0])
        starts[at] = ends[at] = ends[at - 1] if at else starts[~untimed][0]
    return Events(stored, starts, ends, float(ends.max(initial=0)), [part[2] for part in parts])


def moved_event(event: Any, start: float, end: float) -> Any:
    """The event as it was stored, with other times."""
    if not isinstance(event, dict):
        return [start, end, *map(_copy, event[2:])]
    times = dict.fromkeys(_STARTS, start) | dict.fromkeys(_ENDS, end) | {"duration": round(end - start, 9)}
    return {
        name: cell if cell is None else times.get(name.lower(), _copy(cell)) for name, cell in event.items()
    }


def _parts(event: Any) -> tuple[float, float, Any]:
    try:
        if isinstance(event, dict):
            cells = {name.lower(): cell for name, cell in event.items()}
            start, end, label = (
                next((cells[name] for name in names if name in cells), None)
                for names in (_STARTS, _ENDS, _LABELS)
            )
            if start is None and end is None and label is not None:
                return math.nan, math.nan, label
            end = float(start) + float(cells["duration"]) if end is None else end  # type: ignore[arg-type]
        else:
            start, end, label = (*event, None)[:3] if isinstance(event, list) else ()
        times = float(start), float(end)  # type: ignore[arg-type]
    except (TypeError, ValueError, KeyError):
        raise _no_event(event) from None
    if not -OVERHANG <= times[0] <= times[1] < math.inf:
        raise EventError(f"has the event {event!r:.80}, which does not run from a start to a later end")
    return *times, label


def _no_event(event: Any) -> EventError:
    return EventError(
        f'has the event {event!r:.80}, which is not like [0.5, 1.2, "cat"] or '
        '{"start": 0.5, "end": 1.2, "label": "cat"}'
    )


def _copy(cell: Any) -> Any:
    """A transform may change what it is given, and the page's own values serve the next epoch too."""
    return deepcopy(cell) if isinstance(cell, list | dict) else cell
