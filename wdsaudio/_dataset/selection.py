"""A source of clips with those that are chosen from it, and what is known of them by position."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.hashing import Ints
from .._format import Index, Schema
from .clip_source import ClipSource, IndexedClips, Lookup, Summary, Values, positions_in, runs
from .clip_source import Mask as Mask

Hashes = NDArray[np.uint64]


class BuiltIn(str):
    """Names a fact of the audio that serves as a column, apart from any stored field of the same name."""

    @property
    def stream(self) -> str:
        return "rate" if self == "sample_rate" else str(self)


class Side(NamedTuple):
    """One side of a split: the clips whose group in `column` has a score in a range."""

    column: str
    aliases: Hashes  # Rows of a value's hash and its group's, where the two differ.
    seed: int
    lowest: int
    highest: int


@dataclass(frozen=True, eq=False)
class Selection:
    """The clips of one index that a `Dataset` has. A position counts these, and a number the source's."""

    source: ClipSource
    clips: Ints | None = None  # Ascending numbers; None for all.
    sides: tuple[Side, ...] = ()  # The splits that led here, so that a further split can share out this side.

    @classmethod
    def of(cls, index: Index) -> "Selection":
        """All clips of the index."""
        return cls(IndexedClips(index))

    def __len__(self) -> int:
        return self.total if self.clips is None else len(self.clips)

    @property
    def index(self) -> Index:
        return self.source.index

    @property
    def schema(self) -> Schema:
        """Its arrays include those that were added after the pack."""
        return self.source.schema

    @property
    def total(self) -> int:
        """How many numbers there are, chosen or not."""
        return self.source.total

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def excerpts(self) -> ClipSource | None:
        """The source, if its clips are windows or segments."""
        return self.source if self.source.is_cut else None

    @property
    def unfiltered(self) -> "Selection":
        return Selection(self.source)

    def summaries(self) -> Iterator[Summary]:
        return self.source.summaries()

    def numbers(self) -> Ints:
        return np.arange(len(self)) if self.clips is None else self.clips

    def blocks(self, stored_bounds: Ints) -> Ints:
        return self.source.blocks(stored_bounds)

    def keep(self, mask: Mask) -> "Selection":
        if mask.all():
            return self
        return replace(self, clips=np.flatnonzero(mask) if self.clips is None else self.clips[mask])

    def mask(self) -> Mask:
        """Which of all numbers are chosen."""
        mask = np.full(self.total, self.clips is None)
        if self.clips is not None:
            mask[self.clips] = True
        return mask

    def before_append(self, shards: int) -> "Selection":
        whole = Selection(self.source.before_append(shards))
        clips = None if self.clips is None else self.clips[self.clips < whole.total]
        return whole if clips is None or len(clips) == whole.total else replace(whole, clips=clips)

    @cached_property
    def choice_id(self) -> str:
        chosen = "" if self.clips is None else xxhash.xxh3_64_hexdigest(self.clips.astype("<i8").tobytes())
        return xxhash.xxh3_64_hexdigest((self.source.id + chosen).encode()) if self.source.id else chosen

    def lookup(self, name: str) -> Lookup:
        return self.source.lookup(name)

    def column(self, name: str) -> NDArray[Any]:
        """One of the index's columns, by position."""
        return self.source.column(name, self.clips)

    def durations(self) -> NDArray[np.float64]:
        if not self.schema.audio:
            return np.zeros(len(self))
        durations: NDArray[np.float64] = self.column("frames") / np.maximum(self.column("rate"), 1)
        return durations

    def value_hashes(self, name: str) -> Hashes:
        """A number for each clip that is equal where the column's values are, and 0 where it has none."""
        return self.column(stream_of(name)).astype(np.uint64, copy=False)

    def values(self, fields: Sequence[str | None]) -> list[Values]:
        """Each field's values by position. The field None gives the keys."""
        return self.source.values(fields, self.clips)

    def find(self, keys: Sequence[str]) -> Ints:
        """The position of the clip with each key, or -1."""
        numbers = self.source.find(keys)
        return numbers if self.clips is None else positions_in(self.clips, numbers)

    def label_pairs(self) -> tuple[Ints, Ints]:
        """A (clip number, label id) pair for each label of each chosen clip; id -1 for a clip with none."""
        numbers = self.numbers()
        if self.schema.label_kind == "none":
            return numbers, np.full(len(self), -1)
        counts, labels, rows = self.source.labels(numbers)
        if counts is None:
            return numbers, labels[rows].astype(np.int64)
        firsts = (np.cumsum(counts, dtype=np.int64) - counts)[rows]
        counts = counts[rows].astype(np.int64)
        bare = numbers[counts == 0]
        return (
            np.concatenate([np.repeat(numbers, counts), bare]),
            np.concatenate([labels[runs(firsts, counts)], np.full(len(bare), -1)]),
        )

    def has_label(self, names: Collection[str]) -> Mask:
        owners, labels = self.label_pairs()
        wanted = [number for number, name in enumerate(self.schema.labels) if name in names]
        return np.isin(self.numbers(), owners[np.isin(labels, wanted)])


def stream_of(column: str) -> str:
    """The index's stream that tells this column's values apart."""
    if isinstance(column, BuiltIn):
        return column.stream
    return column if column == "key" else f"field:{column}"
