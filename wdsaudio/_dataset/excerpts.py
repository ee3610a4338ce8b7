"""Stretches of stored recordings that count as clips of their own: windows, and the base of segments.

Excerpts are numbered recording by recording. So one running total for each stored clip is enough to find
the recording of any number, and a window's place follows from that by arithmetic.
"""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import DataError
from .._base.hashing import Ints, hashed
from .._format import Page
from .._format.kinds import Shape
from .clip_source import ClipRows, ClipSource, Lookup, Mask, Summary, Values, runs
from .events import EventError, parse_events
from .selection import Selection
from .transcripts import follows_duration, holds_events, is_transcript

EXCERPT_KEY = re.compile(r"(.*)@([0-9]{1,12})-([0-9]{1,12})(?:~([0-9]{1,12}))?", re.DOTALL)
_DURATIONS = ("duration", "seconds", "duration_seconds", "duration_sec", "dur")
_EXTENTS = ("start", "end", "stop", "duration_ms", "num_samples", "n_samples", "num_frames", "n_frames")
_MEASURES = ("loudness", "peak", "bandwidth")  # `measure` stores these for each audio field.


class Excerpts(ClipSource):
    """Parts of recordings. Each has columns of its own, and inherits those of its recording."""

    is_cut = inherits = True

    def __init__(self, recordings: Selection) -> None:
        super().__init__(recordings.index)
        self.recordings = recordings
        self._inherited: dict[str, set[str]] = {}
        for fields, _ in recordings.summaries():
            for name, kinds in fields.items():
                self._inherited.setdefault(name, set()).update(set(kinds) - {"missing"})
        self._durations = [
            name
            for name, kinds in self._inherited.items()
            if name.lower() in _DURATIONS and kinds <= {"int", "float"}
        ]
        self.kinds = {"recording": ["text"], "offset": ["float"]} | {
            name: ["float"] for name in self._durations
        }
        self.shapes: dict[str, Shape] = {}

    @abstractmethod
    def of(self, recordings: Selection) -> "Excerpts":
        """The same excerpts, of fewer recordings."""

    @abstractmethod
    def _counts(self) -> Ints:
        """How many excerpts each stored clip has."""

    @abstractmethod
    def _place(self, numbers: Ints, stored: Ints) -> tuple[Ints, Ints]:
        """The first frame of each excerpt, and its count of frames."""

    @abstractmethod
    def _starting_at(self, stored: Ints, milliseconds: Ints) -> tuple[Ints, Ints]:
        """For each recording and time, the first number and the count of excerpts that may start then."""

    @cached_property
    def _firsts(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self._counts())])

    @property
    def total(self) -> int:
        return int(self._firsts[-1])

    @cached_property
    def size(self) -> int:
        return max(1, self.index.size * int(np.count_nonzero(np.diff(self._firsts))) // self.index.clips)

    @cached_property
    def _events(self) -> set[str]:
        """The columns that list timed events, in seconds from the recording's start."""
        found = {name for name, timing in self.timings.items() if timing.kind == "spans"}
        lists = [
            name for name, kinds in self._inherited.items() if "other" in kinds and name not in self.kinds
        ]
        return found | {name for name in lists if name not in found and holds_events(self.recordings, name)}

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The new name of each inherited column that under its own would pass for the excerpt's."""
        measures = {
            f"{audio}_{name}".removeprefix("audio_") for audio in self.schema.audio for name in _MEASURES
        }
        return {
            name: f"recording_{name}"
            for name, kinds in self._inherited.items()
            if name not in self.kinds
            and (
                name.lower() in (*_EXTENTS, *measures)
                or (is_transcript(name) and kinds & {"text", "other"} and name not in self._events)
            )
        }

    @cached_property
    def left_out(self) -> set[str]:
        lists = [name for name, kinds in self._inherited.items() if kinds and kinds <= {"ints", "floats"}]
        return {
            name
            for name in [*self.schema.arrays, *lists]
            if name not in (*self.kinds, *self.timings, "label")
            and (is_transcript(name) or follows_duration(self.recordings, name))
        }

    def summaries(self) -> Iterator[Summary]:
        for fields, shapes in self.recordings.summaries():
            yield self._shown(fields) | self.kinds, self._shown(shapes) | self.shapes

    def stored(self, numbers: Ints) -> Ints:
        return np.searchsorted(self._firsts, numbers, "right") - 1

    def spans(self, numbers: Ints) -> tuple[Ints, Ints, Ints]:
        stored = self.stored(numbers)
        return stored, *self._place(numbers, stored)

    def channels(self, numbers: Ints) -> Ints:
        return np.full(len(numbers), -1)

    def is_tail(self, numbers: Ints) -> Mask:
        return np.zeros(len(numbers), bool)

    def blocks(self, stored_bounds: Ints) -> Ints:
        return super().blocks(self._firsts[stored_bounds])

    def before_append(self, shards: int) -> "Excerpts":
        return self.of(self.recordings.before_append(shards))

    def lookup(self, name: str) -> Lookup:
        return partial(self._column, name)

    def values(self, fields: Sequence[str | None], numbers: Ints | None) -> list[Values]:
        from .._format import arrow  # Needs pyarrow, which is slow to import.

        numbers = np.arange(self.total) if numbers is None else numbers
        stored = self.stored(numbers)
        sources = {f: self.inherited_from(f) for f in fields if f == "recording" or f not in self.kinds}
        read = self.recordings.source.values(list(sources.values()), None) if sources else []
        inherited = dict(zip(sources, read, strict=True))

        def one(field: str | None) -> Values:
            values = inherited[field] if field in inherited else self._own_values(str(field), numbers)
            if not len(numbers):
                return values.slice(0, 0)
            if field is not None and field in self._events:
                # Each recording's events become Python's objects once, however many excerpts share them.
                rows = stored if field in inherited else np.arange(len(numbers))
                distinct, places = np.unique(rows, return_inverse=True)
                lists = arrow.to_python(values.take(distinct))
                return arrow.from_python(self._cut_events(field, numbers, [lists[at] for at in places]))
            values = values.take(stored) if field in inherited else values
            if field is not None:
                return values
            keys = (self.keys(numbers[at], arrow.to_python(some)) for at, some in arrow.slices(values))
            return arrow.joined(list(map(arrow.from_python, keys)))

        return list(map(one, fields))

    def keys(self, numbers: Ints, recordings: Sequence[str]) -> list[str]:
        """The recording's key, with the excerpt's start and end in milliseconds: "meeting@25000-55000"."""
        begins, ends = (times.tolist() for times in self._milliseconds(numbers))
        return [f"{key}@{begin}-{end}" for key, begin, end in zip(recordings, begins, ends, strict=True)]

    def find(self, keys: Sequence[str]) -> Ints:
        matches = [match for match in map(EXCERPT_KEY.fullmatch, keys) if match]
        stored = self.recordings.source.find([match[1] for match in matches])
        known = np.flatnonzero(stored >= 0)
        starts = np.array([int(matches[at][2]) for at in known], np.int64)
        firsts, counts = self._starting_at(stored[known], starts)
        numbers = runs(firsts, counts)
        near = self.keys(numbers, [matches[at][1] for at in np.repeat(known, counts)])
        found = dict(zip(near, numbers.tolist(), strict=True))
        return np.array([found.get(key, -1) for key in keys], np.int64)

    def rows(self, numbers: Ints, places: Sequence[tuple[Page, int]]) -> ClipRows:
        recordings, fields = super().rows(numbers, places)
        offsets, durations = (seconds.tolist() for seconds in self._seconds(numbers))
        own = {"recording": recordings, "offset": offsets} | dict.fromkeys(self._durations, durations)
        return ClipRows(self.keys(numbers, recordings), self._shown(fields) | own)

    def own_rows(self, numbers: Ints, places: Sequence[tuple[Page, int]]) -> ClipRows:
        keys, fields = self.rows(numbers, places)
        cut = {name: self._cut_events(name, numbers, fields[name]) for name in self._events & fields.keys()}
        return ClipRows(
            keys, {name: each for name, each in (fields | cut).items() if name not in self.left_out}
        )

    def own_array(self, name: str, number: int, array: NDArray[Any]) -> NDArray[Any]:
        timing = self.timings.get(name)
        if not (timing and timing.rate):
            return array
        (offset,), (duration,) = self._seconds(np.array([number]))
        return array[round(offset * timing.rate) :][: math.ceil(round(duration * timing.rate, 6))]

    def _column(self, name: str, numbers: Ints) -> NDArray[Any]:
        role, _, field = name.partition(":")
        if name == "frames":
            return self.spans(numbers)[2]
        if name == "key" or (field in self.kinds and field != "recording"):
            from .._format import arrow

            return (arrow.lengths if role == "length" else arrow.hashes)(
                *self.values([field or None], numbers)
            )
        if field:
            name = "key" if field == "recording" else f"{role}:{self.inherited_from(field)}"
        inherited = self._stored_column(name)[self.stored(numbers)]
        if name == "channels":
            return np.where(self.channels(numbers) < 0, inherited, 1)
        if name == "digest":  # Equal where the same stretch is cut from the same audio.
            for part in (*self.spans(numbers)[1:], self.channels(numbers) + 1):
                inherited = hashed(0, inherited) ^ part.astype(np.uint64)
        return inherited

    def _own_values(self, field: str, numbers: Ints) -> Values:
        from .._format.arrow import from_floats

        return from_floats(self._seconds(numbers)[field != "offset"])

    def inherited_from(self, field: str | None) -> str | None:
        """The recordings' field behind one of the excerpts', or None for their key."""
        if field in (None, "recording"):
            return None
        return next((name for name, shown in self.renamed.items() if shown == field), field)

    def _shown(self, by_name: dict[str, Any]) -> dict[str, Any]:
        return {self.renamed.get(name, name): value for name, value in by_name.items()}

    def _cut_events(self, name: str, numbers: Ints, lists: Sequence[Any]) -> list[Any]:
        try:
            distinct = {id(value): value for value in lists if value is not None}
            parsed = {identity: parse_events(value) for identity, value in distinct.items()}
        except EventError as error:
            raise DataError(f"The column {name!r} {error}. Correct it with annotate.") from None
        offsets, durations = (seconds.tolist() for seconds in self._seconds(numbers))
        return [
            None if value is None else parsed[id(value)].between(offset, round(offset + duration, 9))
            for value, offset, duration in zip(lists, offsets, durations, strict=True)
        ]

    def _milliseconds(self, numbers: Ints) -> list[Ints]:
        """The excerpts' starts and their ends."""
        stored, starts, frames = self.spans(numbers)
        rates = self._stored_column("rate")[stored].astype(np.int64)
        return [(2000 * at + rates) // (2 * rates) for at in (starts, starts + frames)]

    def _seconds(self, numbers: Ints) -> list[NDArray[np.float64]]:
        """The excerpts' starts and their lengths."""
        stored, starts, frames = self.spans(numbers)
        rates = self._stored_column("rate")[stored]
        return [starts / rates, frames / rates]


class Windows(Excerpts):
    """Windows start every `hop`. The first that reaches a recording's end stops there, and is the last."""

    def __init__(self, recordings: Selection, seconds: float, hop: float) -> None:
        super().__init__(recordings)
        self._width, self._hop = seconds, hop
        self.id = f"windows {seconds!r} {hop!r} of {recordings.choice_id}"

    def of(self, recordings: Selection) -> "Windows":
        return Windows(recordings, self._width, self._hop)

    def is_tail(self, numbers: Ints) -> Mask:
        stored, starts, frames = self.spans(numbers)
        return (starts > 0) & (frames < self._in_frames(stored)[1])

    def _counts(self) -> Ints:
        frames, width, hop = self._in_frames(slice(None))
        reaching_the_end = -(-np.maximum(frames - width, 0) // hop) + 1
        counts: Ints = np.minimum(reaching_the_end, -(-frames // hop)) * self.recordings.mask()
        return counts

    def _place(self, numbers: Ints, stored: Ints) -> tuple[Ints, Ints]:
        frames, width, hop = self._in_frames(stored)
        starts = (numbers - self._firsts[stored]) * hop
        return starts, np.minimum(width, frames - starts)

    def _starting_at(self, stored: Ints, milliseconds: Ints) -> tuple[Ints, Ints]:
        hops = milliseconds / 1000 * self._stored_column("rate")[stored] / self._in_frames(stored)[2]
        numbers = self._firsts[stored] + np.rint(hops).astype(np.int64)
        return numbers, (numbers < self._firsts[stored + 1]).astype(np.int64)

    def _in_frames(self, stored: Ints | slice) -> tuple[Ints, Ints, Ints]:
        """The lengths of these recordings, of their windows, and of the hops."""
        rates = self._stored_column("rate")[stored]
        # A clip that lacks its audio has the rate 0, and no windows.
        width, hop = (
            np.rint(rates * seconds).astype(np.int64).clip(1) for seconds in (self._width, self._hop)
        )
        return self._stored_column("frames")[stored].astype(np.int64), width, hop
