"""Columns of timed events, such as speaker turns or aligned words, which follow their audio's crop."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dataset.events import OVERHANG, EventError, Events, moved_event, parse_events
from .cropping import Cut, Heard, cut_spans, in_frames, marked_rows, row_count

_WORTH_KEEPING = 16  # Events in a clip. Each window of a long recording needs the same ones again.
_MOST_KEPT = 500_000


class EventColumn:
    """One such column. With `hop`, the frames of audio in a row, it gives targets in place of events."""

    def __init__(
        self, hop: Fraction | None, classes: Sequence[Any] | int | None, dtype: Any, sample_rate: int
    ) -> None:
        self.hop, self._dtype, self._sample_rate = hop, dtype or np.float32, sample_rate
        self._ids = {name: at for at, name in enumerate(classes)} if isinstance(classes, Sequence) else None
        self._width = len(classes) if isinstance(classes, Sequence) else classes
        self._kept: dict[int, tuple[Any, Events]] = {}
        self._kept_events = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_kept_events": 0}

    def fit(self, value: Any, cut: Cut | None) -> list[Any] | NDArray[Any]:
        events, rate = self._parsed(value), self._sample_rate
        last = events.last_end
        if cut is None:  # No audio is stored, so the clip lasts as long as its events.
            frames = math.floor(last * rate) + 1
            cut = Cut(0, frames, frames, 0, frames, True, 1, rate)
        elif last > (seconds := cut.recording * cut.speed / rate) + OVERHANG:
            raise EventError(f"has an event that ends at {last:g}, but the audio lasts {seconds:g} seconds")
        heard = cut_spans(events.starts, events.ends, cut)
        if self.hop is None:
            return [
                moved_event(events.stored[event], start / rate, end / rate) for event, start, end in heard
            ]
        return self._targets(events, heard, self.hop, cut.length)

    def heard(self, value: Any, cut: Cut) -> list[Heard]:
        """The events in a cut that has no repeats. A few plain lists of times take far less than parsing."""
        if type(value) is list and len(value) < _WORTH_KEEPING:
            with suppress(TypeError, KeyError, IndexError, ValueError, OverflowError):
                return in_frames(((at, event[0], event[1]) for at, event in enumerate(value)), cut)
        events = self._parsed([] if value is None else value)
        return cut_spans(events.starts, events.ends, cut)

    def _parsed(self, value: Any) -> Events:
        if kept := self._kept.get(id(value)):
            return kept[1]
        events = parse_events(value)
        if len(events.labels) >= _WORTH_KEEPING and not isinstance(value, np.ndarray):
            if self._kept_events > _MOST_KEPT:
                self._kept, self._kept_events = {}, 0
            self._kept[id(value)] = value, events  # As long as it is held here, no other value has its id.
            self._kept_events += len(events.labels)
        return events

    def _targets(self, events: Events, heard: list[Heard], hop: Fraction, length: int) -> NDArray[Any]:
        heard = sorted(heard, key=itemgetter(1))
        labels = [events.labels[event] for event, _, _ in heard]
        for label in labels:
            if isinstance(label, list | dict) or (self._ids is not None and label not in self._ids):
                raise EventError(f"has the label {label!r:.80}, which is not among its classes")
        ids = self._ids
        if ids is None:
            ids = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        width = self._width or max(1, len(ids))
        if len(ids) > width:
            raise EventError(f"has {len(ids)} different labels in one row, more than classes={width}")
        targets = np.zeros((row_count(length, hop), width), self._dtype)
        for label, rows in zip(labels, marked_rows(heard, hop, length), strict=True):
            targets[rows, ids[label]] = 1
        return targets
