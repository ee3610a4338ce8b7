"""Finding planned clips in the index, many at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import DataError
from .._base.hashing import Ints
from .._dataset.selection import Selection
from .._format import RECORD, ClipReader, Held, Page
from .._kernel import BY_PATH, IN_MEMORY
from .._plan import CLIP_MASK, SOURCE_SHIFT
from .fields import Fields

Objects = NDArray[np.object_]
Fetched = tuple[Page, Held | None] | None  # What was read ahead for a clip.
_PAGE_BITS = 32
_RAW_RECORD = np.dtype((np.void, RECORD.itemsize))  # NumPy gathers these far faster than records with fields.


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
    page_bytes: Objects
    tables_at: Ints  # [clips, 2]: where the page's checksums and its seek tables begin.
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
        self._first_shards = np.cumsum([0, *(len(index.shards) for index in indexes)]).tolist()
        self._datasets = np.repeat(np.arange(len(indexes)), np.diff(self._first_shards))
        starts = [index.starts[: len(index.shards)] for index in indexes]
        self._first_clips = np.concatenate(starts).astype(np.int64) | self._datasets << SOURCE_SHIFT
        self._page_clips = np.array([shard.page_clips for index in indexes for shard in index.shards])
        self.largest_page = max(shard.page_size for index in indexes for shard in index.shards)

    def addresses(self, clips: Ints) -> Addresses:
        stored, origins, frames = clips.copy(), np.zeros_like(clips), np.full_like(clips, -1)
        for dataset, excerpts in self.excerpts.items():
            own = clips >> SOURCE_SHIFT == dataset
            recordings, origins[own], frames[own] = excerpts.spans(clips[own] & CLIP_MASK)
            stored[own] = recordings | dataset << SOURCE_SHIFT
        shards = self._first_clips.searchsorted(stored, "right") - 1
        pages, rows = np.divmod(stored - self._first_clips[shards], self._page_clips[shards])
        return Addresses(clips, shards, pages, rows, origins, frames)

    def own_shards(self, shards: Ints) -> list[tuple[int, int]]:
        """For each, its dataset and its number there."""
        pairs = zip(self._datasets[shards].tolist(), shards.tolist(), strict=True)
        return [(dataset, shard - self._first_shards[dataset]) for dataset, shard in pairs]

    def pages_of(self, addresses: Addresses) -> "PageList":
        keys = addresses.shards << _PAGE_BITS | addresses.pages
        _, firsts, page_of_clip = np.unique(keys, return_index=True, return_inverse=True)
        shards, numbers = self.own_shards(addresses.shards[firsts]), addresses.pages[firsts].tolist()
        places = [(self.readers[at], shard, page) for (at, shard), page in zip(shards, numbers, strict=True)]
        return PageList(addresses, places, firsts, page_of_clip)

    def clips(
        self, wanted: "PageList", pages: Sequence[Page], fetched: Sequence[Fetched] | None = None
    ) -> Clips:
        addresses, each = wanted.addresses, wanted.page_of_clip
        tables = [page.table_bytes for page in pages]
        sizes = [(page.width, page.hashes_at, page.seeks_at, len(page.keys)) for page in pages]
        facts = np.array(sizes, np.int64)
        counts = facts[:, 0] * facts[:, 3]
        first_records = (counts.cumsum() - counts)[each] + addresses.rows * facts[each, 0]
        members = self.members[addresses.clips >> SOURCE_SHIFT]
        records = np.frombuffer(b"".join(tables), _RAW_RECORD)[first_records[:, None] + members]
        return Clips(
            addresses.clips,
            _objects(pages)[each],
            addresses.rows,
            records,
            addresses.origins,
            addresses.frames,
            _objects([page.data for page in pages])[each],
            facts[each, 1:3],
            *_sources(wanted, fetched),
        )


class PageList(NamedTuple):
    """The distinct pages of some clips."""

    addresses: Addresses
    places: list[tuple[ClipReader, int, int]]  # With the shard's number in its dataset, and the page's.
    first_clips: Ints
    page_of_clip: Ints

    def is_in_memory(self) -> bool:
        return all(reader.has_page(shard, number) for reader, shard, number in self.places)

    def load(self, part: slice = slice(None)) -> list[Page]:
        return [reader.page(shard, number) for reader, shard, number in self.places[part]]

    def try_to_load(self, at: int, fetched: Sequence[Fetched] | None) -> Page | DataError:
        reader, shard, number = self.places[at]
        ahead = fetched[self.first_clips[at]] if fetched else None
        try:
            return ahead[0] if ahead else reader.page(shard, number)
        except DataError as error:
            return error


def _sources(wanted: PageList, fetched: Sequence[Fetched] | None) -> tuple[Ints, Objects, Ints, Objects]:
    """How the kernel gets each clip's bytes. Given none, it leaves the clip to Python."""
    shards = dict.fromkeys((reader, shard) for reader, shard, _ in wanted.places)
    lent = {(reader, shard): reader.lend(shard) for reader, shard in shards}
    files = [lent[reader, shard] for reader, shard, _ in wanted.places]
    numbers = [
        IN_MEMORY if file is None else BY_PATH if isinstance(file, bytes) else file.number for file in files
    ]
    each = wanted.page_of_clip
    descriptors, loans = np.array(numbers)[each], _objects(files)[each]
    sources = _objects([file if isinstance(file, bytes) else b"" for file in files])[each]
    offsets = np.zeros_like(each)
    for at, ahead in enumerate(fetched or ()):
        if ahead and (held := ahead[1]):
            descriptors[at], sources[at], offsets[at], loans[at] = IN_MEMORY, held.data, held.offset, held
    return descriptors, sources, offsets, loans


def _objects(items: Iterable[Any]) -> Objects:
    return np.fromiter(items, object)
