"""What every manifest reader produces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._base.errors import ManifestError


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of a longer recording. `stop` is exclusive; None means to the end."""

    start: float
    stop: float | None
    in_frames: bool = False
    # Keys and the shuffle hash a span's repr, so these two stay out of it.
    rate: float | None = field(default=None, repr=False)  # Of the frames. None: the rate that is decoded.
    overshoot: float = field(default=0.1, repr=False, compare=False)  # Seconds allowed past the end.


@dataclass(frozen=True, slots=True)
class Samples:
    """Audio given as an array: [frames] or [channels, frames], floats at full scale 1.0 or integer PCM."""

    array: NDArray[Any]
    rate: int


@dataclass(frozen=True)  # Packing pickles one a row, which slots would make several times slower.
class AudioSource:
    """One audio field of a row. A `str` is a resolved local path; `bytes` are an encoded file."""

    content: str | bytes | Samples
    span: Span | None = None
    channels: tuple[int, ...] | None = None
    rate: int | None = None  # Resample to this.
    mono: bool = False  # Mix the channels.


@dataclass(slots=True)
class Row:
    """One clip. `audio["audio"]` is its main audio, if any; `fields` holds JSON values, such as "label"."""

    place: str  # For messages, such as "train.txt, line 12".
    name: str  # The row's id, else its path as the manifest spells it. The key comes from this.
    audio: dict[str, AudioSource]
    fields: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, str | NDArray[np.generic]] = field(default_factory=dict)  # Resolved .npy path or data.
    channel: int | None = None  # What a column asks for, should the file have several.
    is_key: bool = False  # `name` is a key already, so it keeps its suffix.


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that cannot be used. Readers yield it and go on, so that all faults are listed at once."""

    place: str
    text: str
    cause: str


class RowError(ManifestError):
    """The cause and cure of one row's fault. Whoever catches it knows the place."""


def some(rows: Iterator[Row | BadRow], most: int) -> list[Row | BadRow]:
    """The next rows to judge a list by. Fewer are taken if they hold much audio themselves."""
    taken, size = [], 0
    for row in rows:
        taken.append(row)
        if isinstance(row, Row):
            for data in (*(source.content for source in row.audio.values()), *row.arrays.values()):
                data = data.array if isinstance(data, Samples) else data
                size += data.nbytes if isinstance(data, np.ndarray) else len(data)
        if len(taken) == most or size > 2**24:
            break
    return taken


Entry = tuple[str, Any] | BadRow  # A record with its place.
Records = Iterable[Entry]


def peeked(records: Records) -> tuple[Mapping[str, Any], Iterator[Entry]]:
    """The first record, or an empty one if the list starts with many bad rows; and all the entries."""
    entries, taken = iter(records), []
    for entry in entries:
        taken.append(entry)
        if not isinstance(entry, BadRow) and isinstance(entry[1], Mapping):
            return entry[1], chain(taken, entries)
        if len(taken) == 10_000:
            break
    return {}, chain(taken, entries)
