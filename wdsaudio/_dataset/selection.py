"""A dataset's index with the clips chosen from it, and what is known of them by position.

Clips are named by numbers. These count the stored clips, or the excerpts if the selection has some.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.hashing import Ints
from .._format import Index, Schema, read_column
from .._format.kinds import Shape

if TYPE_CHECKING:
    from .._format.arrow import Values
    from .excerpts import Excerpts

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Selection:
    index: Index
    clips: Ints | None = None  # Ascending numbers; None for all.
    before_filters: "Selection | None" = None
    excerpts: "Excerpts | None" = None

    @classmethod
    def of(cls, index: Index) -> "Selection":
        """All clips of the index."""
        return cls(index)

    def __len__(self) -> int:
        return self.total if self.clips is None else len(self.clips)

    @property
    def total(self) -> int:
        """How many numbers there are, chosen or not."""
        return self.excerpts.total if self.excerpts else self.index.clips

    @property
    def size(self) -> int:
        """About how many bytes of the tars all `total` clips lie in."""
        return self.excerpts.size if self.excerpts else self.index.size

    @property
    def schema(self) -> Schema:
        return self.excerpts.schema if self.excerpts else self.index.schema

    def summaries(self) -> Iterator[tuple[dict[str, list[str]], dict[str, Shape]]]:
        """For each section, the kinds of value in each field, and the shapes."""
        kinds, shapes = (self.excerpts.kinds, self.excerpts.shapes) if self.excerpts else ({}, {})
        return ((section.fields | kinds, section.shapes | shapes) for section in self.index.sections)

    def numbers(self) -> Ints:
        return np.arange(len(self)) if self.clips is None else self.clips

    def blocks(self, stored_bounds: Ints) -> Ints:
        """The bounds of blocks in this selection's numbers, given those of the stored clips."""
        return self.excerpts.blocks(stored_bounds) if self.excerpts else stored_bounds

    def keep(self, mask: Mask) -> "Selection":
        if mask.all():
            return self
        clips = np.flatnonzero(mask) if self.clips is None else self.clips[mask]
        return replace(self, clips=clips, before_filters=self.unfiltered)

    @property
    def unfiltered(self) -> "Selection":
        return self if self.before_filters is None else self.before_filters

    def mask(self) -> Mask:
        """Which of all numbers are chosen."""
        mask = np.full(self.total, self.clips is None)
        if self.clips is not None:
            mask[self.clips] = True
        return mask

    def among(self, wider: "Selection") -> Mask:
        """Which clips of the wider selection are in this one."""
        return self.mask() if wider.clips is None else self.mask()[wider.clips]

    def before_append(self, shards: int) -> "Selection":
        excerpts = self.excerpts and self.excerpts.of(self.excerpts.recordings.before_append(shards))
        whole = Selection(self.index.before_append(shards), excerpts=excerpts)
        clips = None if self.clips is None else self.clips[self.clips < whole.total]
        return whole if clips is None or len(clips) == whole.total else replace(whole, clips=clips)

    @cached_property
    def choice_id(self) -> str:
        chosen = "" if self.clips is None else xxhash.xxh3_64_hexdigest(self.clips.astype("<i8").tobytes())
        return xxhash.xxh3_64_hexdigest((self.excerpts.id + chosen).encode()) if self.excerpts else chosen

    def lookup(self, name: str) -> Callable[[Ints], NDArray[Any]]:
        """A function from numbers to their values in one of the index's columns, such as "frames"."""
        return partial(self.excerpts.column, name) if self.excerpts else read_column(self.index, name).take

    def column(self, name: str) -> NDArray[Any]:
        """One of the index's columns, by position."""
        if self.clips is None and not self.excerpts:
            return read_column(self.index, name)
        return self.lookup(name)(self.numbers())

    def durations(self) -> NDArray[np.float64]:
        if not self.schema.audio:
            return np.zeros(len(self))
        durations: NDArray[np.float64] = self.column("frames") / self.column("rate")
        return durations

    def value_hashes(self, name: str) -> NDArray[np.uint64]:
        return self.column(name if name == "key" else f"field:{name}")

    def values(self, field: str | None) -> "Values":
        """A field's values by position, or the keys for None."""
        from .._format.values import read_values  # Needs pyarrow, which is slow to import.

        if self.excerpts:
            return self.excerpts.values(field, self.numbers())
        values = read_values(self.index, field)
        return values if self.clips is None else values.take(self.clips)

    @cached_property
    def _key_hashes(self) -> NDArray[np.uint64]:
        return self.value_hashes("key")

    def find(self, key_hashes: NDArray[np.uint64]) -> Ints:
        """The position of the stored clip with each key, or -1."""
        return positions_in(self._key_hashes, key_hashes)

    def label_pairs(self) -> tuple[Ints, Ints]:
        """A (clip number, label id) pair for each label of each chosen clip; id -1 for a clip with none."""
        numbers, kind = self.numbers(), self.schema.label_kind
        if kind == "none":
            return numbers, np.full(len(self), -1)
        counts, labels, rows = (
            self.excerpts.labels(numbers) if self.excerpts else (*label_lists(self.index), numbers)
        )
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


def label_lists(index: Index) -> tuple[NDArray[Any] | None, NDArray[Any]]:
    """How many labels each stored clip has (None if each has one), and their ids end to end."""
    counts = read_column(index, "label_count") if index.schema.label_kind == "classes" else None
    return counts, read_column(index, "label")


def runs(firsts: Ints, counts: Ints) -> Ints:
    """For each first, that many numbers from it on."""
    numbers: Ints = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return numbers


def positions_in(known: NDArray[Any], wanted: NDArray[Any]) -> Ints:
    """A place in `known` of each wanted value, or -1."""
    positions = np.full(len(wanted), -1)
    if len(wanted) == 1:
        hits = np.flatnonzero(known == wanted[0])
        return hits[:1] if len(hits) else positions
    if len(known):
        # Searching in ascending order stays in the CPU's cache, which pays for the second sort.
        order, asked = np.argsort(known), np.argsort(wanted)
        positions[asked] = order.take(np.searchsorted(known[order], wanted[asked]), mode="clip")
        positions[known[positions] != wanted] = -1
    return positions
