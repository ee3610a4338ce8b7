"""Where a selection's clips come from. This module has the interface, and the clips that an index stores.

The other sources are `Windows` and `Segments`. A source numbers its clips from 0, in the order of the tars.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .._format import BLOCK_BYTES, Index, Page, Timing, read_column, value_hash
from .._format.kinds import Shape

Mask = NDArray[np.bool_]
Values = Any  # As in `_format.arrow`, which is slow to import.
Lookup = Callable[[Ints], NDArray[Any]]
Summary = tuple[dict[str, list[str]], dict[str, Shape]]  # The kinds of value in each field, and the shapes.
_FEWEST_BLOCKS = 256


class ClipRows(NamedTuple):
    """The keys and fields of some clips, as a page holds them."""

    keys: list[str]
    fields: dict[str, list[Any]]


class ClipSource(ABC):
    """Answers, for any of its clips' numbers, where the audio lies and what the columns hold."""

    is_cut: bool
    """Whether its clips are stretches of the stored audio."""
    inherits = False
    """Whether its clips take columns from their recordings, so that arrays and events have those times."""
    id = ""
    """Names these clips and their order, among the sources of one index."""
    kinds: dict[str, list[str]]
    """The columns that belong to the clips themselves, with the kinds of value in each."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.schema = index.schema._replace(arrays=index.members[len(index.schema.audio) :])
        self._columns: dict[str, NDArray[Any]] = {}

    @property
    def total(self) -> int:
        return self.index.clips

    @property
    def size(self) -> int:
        """About how many bytes of the tars its clips lie in."""
        return self.index.size

    @property
    def timings(self) -> dict[str, Timing]:
        return self.index.timings

    @property
    def renamed(self) -> dict[str, str]:
        """For stored fields that its clips show under another name, that name."""
        return {}

    @property
    def left_out(self) -> Collection[str]:
        """Arrays and lists that run through a whole recording at an unknown rate, and so cannot be cut."""
        return ()

    def summaries(self) -> Iterator[Summary]:
        """One for each section of the index."""
        added = {name: self.index.added_form(name)[1] for name in self.index.added_shards}
        return ((section.fields, section.shapes | added) for section in self.index.sections)

    def stored(self, numbers: Ints) -> Ints:
        """The clip of the index that holds each one's records."""
        return numbers

    @abstractmethod
    def spans(self, numbers: Ints) -> tuple[Ints, Ints, Ints]:
        """Each one's stored clip, its first frame in that audio, and its count of frames."""

    @abstractmethod
    def channels(self, numbers: Ints) -> Ints:
        """The one channel of the stored audio that each clip is, or -1 for all."""

    @abstractmethod
    def is_tail(self, numbers: Ints) -> Mask:
        """Which are the short remainder that the full windows of a recording leave."""

    def blocks(self, stored_bounds: Ints) -> Ints:
        """The bounds of blocks in these numbers, given those of the stored clips."""
        if not self.is_cut:
            return stored_bounds
        # A recording may be far larger than a block, so its excerpts are cut into several.
        most = max(1, min(BLOCK_BYTES * self.total // self.size, self.total // _FEWEST_BLOCKS))
        counts = np.diff(stored_bounds)
        pieces = -(-counts // most)
        firsts = runs(np.zeros_like(pieces), pieces)
        firsts *= np.repeat(-(-counts // np.maximum(pieces, 1)), pieces)
        firsts += np.repeat(stored_bounds[:-1], pieces)
        return np.append(firsts, self.total)

    @abstractmethod
    def lookup(self, name: str) -> Lookup:
        """A function from numbers to their values in one of the index's columns, such as "frames"."""

    def column(self, name: str, numbers: Ints | None) -> NDArray[Any]:
        return self.lookup(name)(np.arange(self.total) if numbers is None else numbers)

    @abstractmethod
    def values(self, fields: Sequence[str | None], numbers: Ints | None) -> list[Values]:
        """Each field's values for these clips, or for all. The field None gives the keys."""

    def labels(self, numbers: Ints) -> tuple[NDArray[Any] | None, NDArray[Any], Ints]:
        """Lists of class ids: their sizes (None if all are 1), their ids end to end, and each clip's list."""
        counts = read_column(self.index, "label_count") if self.schema.label_kind == "classes" else None
        return counts, read_column(self.index, "label"), self.stored(numbers)

    @abstractmethod
    def find(self, keys: Sequence[str]) -> Ints:
        """The number of the clip with each key, or -1."""

    def rows(self, numbers: Ints, places: Sequence[tuple[Page, int]]) -> ClipRows:
        """The keys and fields of these clips, given the page and row of each one's stored clip."""
        names = dict.fromkeys(name for page, _ in places for name in page.fields)
        fields = {
            name: [page.fields[name][row] if name in page.fields else None for page, row in places]
            for name in names
        }
        return ClipRows([page.keys[row] for page, row in places], fields)

    def own_rows(self, numbers: Ints, places: Sequence[tuple[Page, int]]) -> ClipRows:
        """As `rows`, with only what is true of the clips themselves, and with their own times."""
        return self.rows(numbers, places)

    def own_array(self, name: str, number: int, array: NDArray[Any]) -> NDArray[Any]:
        """The part of a stored array that goes with this clip."""
        return array

    @abstractmethod
    def before_append(self, shards: int) -> "ClipSource":
        """The same clips of the index as it was when it had this many shards."""

    def _stored_column(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            self._columns[name] = read_column(self.index, name)
        return self._columns[name]


class IndexedClips(ClipSource):
    """The clips that an index lists: whole files, or the windows and segments that `save` wrote."""

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self.is_cut = index.holds_excerpts
        self.kinds = {name: kinds for section in index.sections for name, kinds in section.fields.items()}
        self.kinds |= {name: [] for name in self.schema.arrays}

    def spans(self, numbers: Ints) -> tuple[Ints, Ints, Ints]:
        return numbers, self._numbers("origin", numbers), self._numbers("frames", numbers)

    def channels(self, numbers: Ints) -> Ints:
        return self._numbers("channel", numbers) - 1

    def is_tail(self, numbers: Ints) -> Mask:
        return self._numbers("tail", numbers) > 0

    def lookup(self, name: str) -> Lookup:
        # Lengths and rates are kept, since `compute` makes a loader for each shard, which asks for them.
        return (
            self._stored_column(name) if name in ("frames", "rate") else read_column(self.index, name)
        ).take

    def column(self, name: str, numbers: Ints | None) -> NDArray[Any]:
        return read_column(self.index, name) if numbers is None else self.lookup(name)(numbers)

    def values(self, fields: Sequence[str | None], numbers: Ints | None) -> list[Values]:
        from .._format.values import read_fields  # Needs pyarrow, which is slow to import.

        return [each if numbers is None else each.take(numbers) for each in read_fields(self.index, fields)]

    def find(self, keys: Sequence[str]) -> Ints:
        return positions_in(self._stored_column("key"), key_hashes(keys))

    def before_append(self, shards: int) -> "IndexedClips":
        return IndexedClips(self.index.before_append(shards))

    def _numbers(self, name: str, numbers: Ints) -> Ints:
        return self._stored_column(name)[numbers].astype(np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_columns": {}}


def key_hashes(keys: Sequence[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(value_hash, keys), np.uint64, len(keys))


def runs(firsts: Ints, counts: Ints) -> Ints:
    """For each first, that many numbers from it on."""
    numbers: Ints = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return numbers


def count_distinct(values: NDArray[Any]) -> int:
    """By sorting. `np.unique` uses a hash table, which is far slower on millions of keys."""
    ordered = np.sort(values)
    return len(ordered) - int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def positions_in(known: NDArray[Any], wanted: NDArray[Any]) -> Ints:
    """A place in `known` of each wanted value, or -1. Where `known` is large, `np.isin` is far slower."""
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
