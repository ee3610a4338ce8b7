"""Finding planned clips in the index, many at a time."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .._dataset.selection import Selection
from .._format import RECORD, ClipReader, Held, Page
from .._format.lent_files import descriptor_of, source_of
from .._format.pages import records_of
from .._format.reader import page_key
from .._kernel import IN_MEMORY
from .._plan import CLIP_MASK, SOURCE_SHIFT
from .fields import Fields

Objects = NDArray[np.object_]
Fetched = tuple[Page, Held | None] | None  # What was read ahead for a clip.


class Addresses(NamedTuple):
    """Where clips stand in the index. It takes no page to know this."""

    clips: Ints  # As the plan numbers them.
    shards: Ints  # Counted through all datasets.
    pages: Ints
    rows: Ints
    origins: Ints  # An excerpt's first frame in its recording.
    frames: Ints  # An excerpt's frames; -1 for a whole clip.


class Clips(NamedTuple):
    """Located clips. Every array has an entry a clip."""

    numbers: Ints  # As the plan numbers them.
    pages: Objects
    rows: Ints
    records: NDArray[np.void]  # [clips, the members that are wanted], as raw bytes.
    origins: Ints
    excerpt_frames: Ints
    tables: Objects  # Of each one's page.
    seeks_at: Ints  # Where the seek tables begin in those.
    descriptors: Ints  # An open file, or how `sources` gives the bytes.
    sources: Objects
    source_offsets: Ints  # Of the source's first byte, in the shard.
    loans: Objects  # The Held bytes or the open file, which stays open as long as this refers to it.

    def take(self, positions: Ints | slice) -> "Clips":
        return Clips._make(column[positions] for column in self)

    @property
    def datasets(self) -> Ints:
        return self.numbers >> SOURCE_SHIFT

    def member(self, number: int) -> NDArray[np.void]:
        return self.records[:, number].view(RECORD)

    def held(self, at: int) -> Held | None:
        loan = self.loans[at]
        return loan if isinstance(loan, Held) else None


class Member(NamedTuple):
    """The arguments with which a `ClipReader` reads a member."""

    page: Page
    row: int
    number: int
    held: Held | None


class Locator:
    def __init__(
        self, selections: Sequence[Selection], readers: Sequence[ClipReader], fields: Fields
    ) -> None:
        self.readers = readers
        self.excerpts = {
            at: selection.excerpts for at, selection in enumerate(selections) if selection.excerpts
        }
        self.members = np.array([list(members.values()) for members in fields.members], np.int64)
        indexes = [reader.index for reader in readers]
        counts = [len(index.shards) for index in indexes]
        self._datasets = np.repeat(np.arange(len(indexes)), counts)
        self._own_numbers = np.concatenate([np.arange(count) for count in counts])
        starts = [index.starts[: len(index.shards)] for index in indexes]
        self._first_clips = np.concatenate(starts).astype(np.int64) | self._datasets << SOURCE_SHIFT
        self._widths = np.array([len(index.schema.members) for index in indexes])
        self._page_clips = np.concatenate([index.of_shards("page_clips") for index in indexes])
        self.largest_page = max(int(index.of_shards("page_size").max()) for index in indexes)

    def reader(self, clips: Clips, at: int) -> ClipReader:
        return self.readers[int(clips.numbers[at]) >> SOURCE_SHIFT]

    def member(self, clips: Clips, at: int, member: int) -> Member:
        number = self.members[clips.numbers[at] >> SOURCE_SHIFT, member]
        return Member(clips.pages[at], int(clips.rows[at]), int(number), clips.held(at))

    def encoded(self, clips: Clips, at: int, member: int) -> bytes | memoryview:
        return self.reader(clips, at).encoded(*self.member(clips, at, member))

    def addresses(self, clips: Ints) -> Addresses:
        stored, origins, frames = clips.copy(), np.zeros(len(clips), np.int64), np.full(len(clips), -1)
        for dataset, excerpts in self.excerpts.items():
            own = clips >> SOURCE_SHIFT == dataset
            recordings, origins[own], frames[own] = excerpts.spans(clips[own] & CLIP_MASK)
            stored[own] = recordings | dataset << SOURCE_SHIFT
        shards = self._first_clips.searchsorted(stored, "right") - 1
        pages, rows = np.divmod(stored - self._first_clips[shards], self._page_clips[shards])
        return Addresses(clips, shards, pages, rows, origins, frames)

    def own_shards(self, shards: Ints) -> list[tuple[int, int]]:
        """For each, its dataset and its number there."""
        return list(zip(self._datasets[shards].tolist(), self._own_numbers[shards].tolist(), strict=True))

    def pages_of(self, addresses: Addresses) -> "PageList":
        keys = page_key(addresses.shards, addresses.pages)
        _, firsts, page_of_clip = np.unique(keys, return_index=True, return_inverse=True)
        return PageList(addresses, addresses.shards[firsts], addresses.pages[firsts], firsts, page_of_clip)

    def in_memory(self, wanted: "PageList") -> list[Page | None]:
        datasets = self._datasets[wanted.shards]
        keys = page_key(self._own_numbers[wanted.shards], wanted.numbers).tolist()
        ends = [0, *(np.flatnonzero(datasets[1:] != datasets[:-1]) + 1).tolist(), len(keys)]
        parts = (
            self.readers[datasets[start]].pages_in_memory(keys[start:stop]) for start, stop in pairwise(ends)
        )
        return list(chain.from_iterable(parts))

    def read_pages(self, wanted: "PageList", some: list[int]) -> list[Page]:
        places = zip(self.own_shards(wanted.shards[some]), wanted.numbers[some].tolist(), strict=True)
        return [
            page
            for dataset, own in groupby(places, lambda place: place[0][0])
            for page in self.readers[dataset].pages([(shard, number) for (_, shard), number in own])
        ]

    def clips(
        self, wanted: "PageList", pages: Sequence[Page], fetched: Sequence[Fetched] | None = None
    ) -> Clips:
        addresses, each = wanted.addresses, wanted.page_of_clip
        datasets = addresses.clips >> SOURCE_SHIFT
        numbers = (addresses.rows * self._widths[datasets])[:, None] + self.members[datasets]
        records, seeks_at = records_of(pages, each, numbers)
        return Clips(
            addresses.clips,
            _objects(pages)[each],
            addresses.rows,
            records,
            addresses.origins,
            addresses.frames,
            _objects(map(attrgetter("tables"), pages))[each],
            seeks_at,
            *self._sources(wanted, fetched),
        )

    def _sources(
        self, wanted: "PageList", fetched: Sequence[Fetched] | None
    ) -> tuple[Ints, Objects, Ints, Objects]:
        """How the kernel gets each clip's bytes. Given none, it leaves the clip to Python."""
        shards = np.array(list(dict.fromkeys(wanted.shards.tolist())))
        files = [self.readers[dataset].lend(shard) for dataset, shard in self.own_shards(shards)]
        each = shards.searchsorted(wanted.addresses.shards)
        descriptors, loans = np.array(list(map(descriptor_of, files)))[each], _objects(files)[each]
        sources = _objects(map(source_of, files))[each]
        offsets = np.zeros(len(each), np.int64)
        for at, ahead in enumerate(fetched or ()):
            if ahead and (held := ahead[1]):
                descriptors[at], sources[at], offsets[at], loans[at] = IN_MEMORY, held.data, held.offset, held
        return descriptors, sources, offsets, loans


class PageList(NamedTuple):
    """The distinct pages of some clips, in the order of the index."""

    addresses: Addresses
    shards: Ints
    numbers: Ints
    first_clips: Ints
    page_of_clip: Ints


def _objects(items: Iterable[Any]) -> Objects:
    return np.fromiter(items, object)
