"""What reading a list gives: records with their places, and then rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._base.errors import ManifestError
from ..._storage.parquet_cells import ParquetCell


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
    """One audio field of a row. A `str` is a file's address, `bytes` are a file, and None is absent audio."""

    content: str | bytes | Samples | ParquetCell | None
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
    arrays: dict[str, str | NDArray[np.generic]] = field(default_factory=dict)  # A .npy's address, or data.
    is_key: bool = False  # `name` is a key already, so it keeps its suffix.


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that cannot be used. Readers yield it and go on, so that all faults are listed at once."""

    place: str
    text: str
    cause: str


class RowError(ManifestError):
    """The cause and cure of one row's fault. Whoever catches it knows the place."""


Entry = tuple[str, Any] | BadRow  # A record, which should be a dict, after its place.
T = TypeVar("T", Entry, Row | BadRow)
_HEAD_BYTES = 2**24


def first(items: Iterator[T], most: int) -> list[T]:
    """The next records or rows, to judge a list by. Fewer are taken if they hold much audio themselves."""
    taken, size = [], 0
    for item in items:
        taken.append(item)
        size += _size(item)
        if len(taken) == most or size > _HEAD_BYTES:
            break
    return taken


def _size(value: Any, depth: int = 5) -> int:
    if isinstance(value, str | bytes | bytearray | list):
        return len(value) * (32 if isinstance(value, list) else 1)
    if isinstance(value, Row | AudioSource | Samples):
        value = tuple(getattr(value, name) for name in value.__dataclass_fields__)
    if depth and isinstance(value, tuple | Mapping):
        return sum(_size(item, depth - 1) for item in (value if isinstance(value, tuple) else value.values()))
    return int(getattr(value, "nbytes", 0))
