"""Stretches of stored recordings that count as clips of their own: windows, and the segments of a table.

Excerpts are numbered recording by recording. So one running total for each stored clip is enough to find
the recording of any number, and a window's place follows from that by arithmetic.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .._format import BLOCK_BYTES, Page, Schema, read_column, value_hash
from .._format.kinds import Shape
from .selection import Selection, label_lists, runs

if TYPE_CHECKING:
    from .._format.arrow import Values

_FEWEST_BLOCKS = 256


class Rows(NamedTuple):
    """The keys and fields of some excerpts, as a page holds those of stored clips."""

    keys: list[str]
    fields: dict[str, list[Any]]


class Excerpts(ABC):
    def __init__(self, recordings: Selection) -> None:
        self.recordings = recordings
        self.schema: Schema = recordings.schema
        # The excerpts' own fields. They hide the recordings' fields of the same names.
        self.kinds: dict[str, list[str]] = {"recording": ["text"], "offset": ["float"]}
        self.shapes: dict[str, Shape] = {}
        self._columns: dict[str, NDArray[Any]] = {}

    @property
    @abstractmethod
    def id(self) -> str:
        """Names these excerpts and their order, among those of one index."""

    @abstractmethod
    def of(self, recordings: Selection) -> "Excerpts":
        """The same excerpts, of fewer recordings."""

    @abstractmethod
    def _counts(self) -> Ints:
        """How many excerpts each stored clip has."""

    @abstractmethod
    def _place(self, numbers: Ints, stored: Ints) -> tuple[Ints, Ints]:
        """The first frame of each excerpt, and its count of frames."""

    @cached_property
    def _firsts(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self._counts())])

    @property
    def total(self) -> int:
        return int(self._firsts[-1])

    @cached_property
    def size(self) -> int:
        index = self.recordings.index
        return max(1, index.size * int(np.count_nonzero(np.diff(self._firsts))) // index.clips)

    def stored(self, numbers: Ints) -> Ints:
        """The stored clip that each excerpt is a part of."""
        return np.searchsorted(self._firsts, numbers, "right") - 1

    def spans(self, numbers: Ints) -> tuple[Ints, Ints, Ints]:
        """Each excerpt's stored clip, its first frame there, and its count of frames."""
        stored = self.stored(numbers)
        return stored, *self._place(numbers, stored)

    def blocks(self, stored_bounds: Ints) -> Ints:
        """A recording may be far larger than a block, so its excerpts are cut into several."""
        bounds = self._firsts[stored_bounds]
        most = max(1, min(BLOCK_BYTES * self.total // self.size, self.total // _FEWEST_BLOCKS))
        counts = np.diff(bounds)
        pieces = -(-counts // most)
        firsts = runs(np.zeros_like(pieces), pieces)
        firsts *= np.repeat(-(-counts // np.maximum(pieces, 1)), pieces)
        firsts += np.repeat(bounds[:-1], pieces)
        return np.append(firsts, self.total)

    def column(self, name: str, numbers: Ints) -> NDArray[Any]:
        """What one of the index's columns would hold for these excerpts."""
        role, _, field = name.partition(":")
        if name == "frames":
            return self.spans(numbers)[2]
        if name == "field:recording":
            name = "key"
        elif name == "key" or field in self.kinds:
            from .._format import arrow  # Needs pyarrow, which is slow to import.

            return (arrow.lengths if role == "length" else arrow.hashes)(self.values(field or None, numbers))
        return self._stored_column(name)[self.stored(numbers)]

    def values(self, field: str | None, numbers: Ints) -> "Values":
        """A field's values for these excerpts, or their keys for None."""
        from .._format import arrow
        from .._format.values import read_values

        if field == "offset":
            return arrow.from_floats(self._offsets(numbers))
        inherited = read_values(self.recordings.index, None if field == "recording" else field)
        inherited = inherited.take(self.stored(numbers))
        if field is not None or not len(numbers):
            return inherited
        keys = (self.keys(numbers[at], arrow.to_python(some)) for at, some in arrow.slices(inherited))
        return arrow.joined(list(map(arrow.from_python, keys)))

    def labels(self, numbers: Ints) -> tuple[NDArray[Any] | None, NDArray[Any], Ints]:
        """Lists of labels, as `label_lists` gives them, and which of the lists each excerpt has."""
        return *label_lists(self.recordings.index), self.stored(numbers)

    def keys(self, numbers: Ints, recordings: Sequence[str]) -> list[str]:
        """The recording's key, with the excerpt's start and end in milliseconds: "meeting@25000-55000"."""
        begins, ends = (times.tolist() for times in self._milliseconds(numbers))
        return [f"{key}@{begin}-{end}" for key, begin, end in zip(recordings, begins, ends, strict=True)]

    def find(self, keys: Sequence[str]) -> Ints:
        """The number of the excerpt with each key, or -1. Only the named recordings' keys are made."""
        names = list({key.rpartition("@")[0] for key in keys})
        positions = self.recordings.find(np.array(list(map(value_hash, names)), np.uint64))
        stored = self.recordings.numbers()[positions[positions >= 0]]
        counts = self._firsts[stored + 1] - self._firsts[stored]
        numbers = runs(self._firsts[stored], counts)
        recordings = [names[at] for at in np.repeat(np.flatnonzero(positions >= 0), counts)]
        known = dict(zip(self.keys(numbers, recordings), numbers.tolist(), strict=True))
        return np.array([known.get(key, -1) for key in keys], np.int64)

    def rows(self, numbers: Ints, places: Sequence[tuple[Page, int]]) -> Rows:
        """The keys and fields of these excerpts, given the page and row of each one's recording."""
        recordings = [page.keys[row] for page, row in places]
        fields: dict[str, list[Any]] = {
            name: [page.fields[name][row] if name in page.fields else None for page, row in places]
            for name in {name for page, _ in places for name in page.fields}
        }
        fields |= {"recording": recordings, "offset": self._offsets(numbers).tolist()}
        return Rows(self.keys(numbers, recordings), fields)

    def _milliseconds(self, numbers: Ints) -> list[Ints]:
        """The excerpts' starts and their ends."""
        stored, starts, frames = self.spans(numbers)
        rates = self._stored_column("rate")[stored].astype(np.int64)
        return [(2000 * at + rates) // (2 * rates) for at in (starts, starts + frames)]

    def _offsets(self, numbers: Ints) -> NDArray[np.float64]:
        stored, starts, _ = self.spans(numbers)
        offsets: NDArray[np.float64] = starts / self._stored_column("rate")[stored]
        return offsets

    def _stored_column(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            self._columns[name] = read_column(self.recordings.index, name)
        return self._columns[name]


class Windows(Excerpts):
    """Windows start every `hop`. The first that reaches a recording's end stops there, and is the last."""

    def __init__(self, recordings: Selection, seconds: float, hop: float) -> None:
        super().__init__(recordings)
        self._seconds, self._hop = seconds, hop

    @property
    def id(self) -> str:
        return f"windows {self._seconds!r} {self._hop!r} of {self.recordings.choice_id}"

    def of(self, recordings: Selection) -> "Windows":
        return Windows(recordings, self._seconds, self._hop)

    def _counts(self) -> Ints:
        frames, width, hop = self._in_frames(slice(None))
        reaching_the_end = -(-np.maximum(frames - width, 0) // hop) + 1
        counts: Ints = np.minimum(reaching_the_end, -(-frames // hop)) * self.recordings.mask()
        return counts

    def _place(self, numbers: Ints, stored: Ints) -> tuple[Ints, Ints]:
        frames, width, hop = self._in_frames(stored)
        starts = (numbers - self._firsts[stored]) * hop
        return starts, np.minimum(width, frames - starts)

    def _in_frames(self, stored: Ints | slice) -> tuple[Ints, Ints, Ints]:
        """The lengths of these recordings, of their windows, and of the hops."""
        rates = self._stored_column("rate")[stored]
        width, hop = (np.rint(rates * seconds).astype(np.int64) for seconds in (self._seconds, self._hop))
        return self._stored_column("frames")[stored].astype(np.int64), width, hop
