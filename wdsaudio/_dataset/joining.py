"""Neighbouring segments of a recording, joined into longer clips for long-form training."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._base.arguments import refuse_if
from .._format import Timing, arrow, read_column
from .segments import Segments
from .selection import Selection


class _Run(NamedTuple):
    """Segments that follow each other, by their places in a sorted list, and the frames that they cover."""

    first: int
    stop: int
    start: int
    end: int


def joined(selection: Selection, max_seconds: float, max_gap: float) -> Selection:
    source = selection.source
    refuse_if(
        not isinstance(source, Segments), "joined works on what segments() returns, before it is saved."
    )
    assert isinstance(source, Segments)
    # Each channel is a stream of its own, in which a segment that a filter removed still breaks a run.
    every = np.arange(source.total)
    order = np.lexsort((every, source.channels(every), source.stored(every)))
    places = np.flatnonzero(selection.mask()[order])
    numbers = order[places]
    (stored, starts, frames), channels = source.spans(numbers), source.channels(numbers)
    breaks = (np.diff(places) > 1) | (np.diff(stored) != 0) | (np.diff(channels) != 0)
    rates, ends = read_column(source.index, "rate")[stored], starts + frames
    own = {name: arrow.to_python(values.take(numbers)) for name, values in source.fields.items()}
    events = [
        {"start": start, "end": end}
        | {name: values[at] for name, values in own.items() if name != "duration"}
        for at, (start, end) in enumerate(
            zip((starts / rates).tolist(), (ends / rates).tolist(), strict=True)
        )
    ]
    spans: list[tuple[int, int, int, int]] = []
    fields: dict[str, list[Any]] = {"segments": []} | (
        {"text": [], "previous_text": []} if "text" in own else {}
    )
    times = starts.tolist(), ends.tolist()
    for first, stop in pairwise(
        [0, *(np.flatnonzero(breaks) + 1).tolist(), len(numbers)] if len(numbers) else []
    ):
        text, rate = "", int(rates[first])
        for run in _filled(_overlapping(first, stop, *times), round(max_seconds * rate), max_gap * rate):
            spans.append((stored[first], run.start, run.end - run.start, channels[first]))
            fields["segments"].append(events[run.first : run.stop])
            if "text" in own:
                fields["previous_text"].append(text)
                pieces = (
                    str(piece).strip() for piece in own["text"][run.first : run.stop] if piece is not None
                )
                fields["text"].append(text := " ".join(filter(None, pieces)))
    table = np.array(spans, np.int64).reshape(-1, 4)
    by_time = np.lexsort(table[:, 2::-1].T)
    columns = {name: arrow.from_python([values[at] for at in by_time]) for name, values in fields.items()}
    recordings = source.recordings
    return Selection(
        Segments(recordings, table[by_time], columns, recordings.schema, {"segments": Timing("spans")})
    )


def _overlapping(first: int, stop: int, starts: list[int], ends: list[int]) -> Iterator[_Run]:
    """Segments that overlap must stay together, since a clip that ended among them would cut one."""
    run = _Run(first, first + 1, starts[first], ends[first])
    for at in range(first + 1, stop):
        if starts[at] < run.end:
            run = run._replace(stop=at + 1, end=max(run.end, ends[at]))
        else:
            yield run
            run = _Run(at, at + 1, starts[at], ends[at])
    yield run


def _filled(runs: Iterator[_Run], most_frames: int, widest_gap: float) -> Iterator[_Run]:
    clip = next(runs)
    for run in runs:
        if run.start - clip.end <= widest_gap + 0.5 and run.end - clip.start <= most_frames:
            clip = clip._replace(stop=run.stop, end=run.end)
        else:
            yield clip
            clip = run
    yield clip
