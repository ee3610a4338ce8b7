"""Finding planned clips in the index, many at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import DataError
from .._base.hashing import Ints
from .._dataset.selection import Selection
from .._format import RECORD, ClipReader, Held, Page
from .._format.kernel_files import descriptor_of, source_of
from .._format.pages import records_of
from .._format.reader import page_key
from .._kernel import IN_MEMORY
from .._plan import CLIP_MASK, SOURCE_SHIFT

Objects = NDArray[np.object_]
Fetched = tuple[Page, Mapping[int, Held]] | None  # What was read ahead for a clip: bytes by their member.
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # Like `map`, perhaps on threads.
_LOCAL_PAGE_READS = 4  # Several at once, because a disk on the network answers each read late.


class Addresses(NamedTuple):
    """Where clips stand in the index. It takes no page to know this."""

    clips: Ints  # As the plan numbers them.
    shards: Ints  # Counted through all datasets.
    pages: Ints
    rows: Ints
    origins: Ints  # An excerpt's first frame in its recording.
    frames: Ints  # An excerpt's frames; -1 for a whole clip.


class LocatedClips(NamedTuple):
    """Located clips. Every array has an entry a clip."""

    numbers: Ints  # As the plan numbers them.
    shards: Ints
    pages: Objects
    rows: Ints
    origins: Ints
    excerpt_frames: Ints
    records: NDArray[np.void]  # [clips, members], as raw bytes. All zeros where a clip lacks the member.
    tables: Objects  # Of each one's page.
    seeks_at: Ints  # Where the seek tables begin in those.
    held: Objects  # The bytes that were read ahead, by their member, or None.

    def take(self, positions: Ints | slice) -> "LocatedClips":
        return LocatedClips._make(column[positions] for column in self)

    @property
    def datasets(self) -> Ints:
        return self.numbers >> SOURCE_SHIFT

    def record(self, member: int) -> NDArray[np.void]:
        return self.records[:, member].view(RECORD)


class Locator:
    """Finds clips in a loader's datasets. `members` names the audio and arrays that are wanted of each.

    The main audio is always member 0, since its length places windows and crops even if it is not read.
    """

    def __init__(
        self, selections: Sequence[Selection], readers: Sequence[ClipReader], members: Sequence[str]
    ) -> None:
        self.readers, self.members = readers, list(dict.fromkeys(["audio", *members]))
        self.excerpts = {at: each.excerpts for at, each in enumerate(selections) if each.excerpts}
        indexes = [reader.index for reader in readers]
        self.is_remote = any(index.remote for index in indexes)
        stored = [each.schema.members for each in selections]
        places = [{each.schema.main_audio: 0} if each.schema.audio else {} for each in selections]
        for own, names in zip(places, stored, strict=True):
            own |= {name: place for place, name in enumerate(names)}
        # [datasets, members]: a member's place among those that the dataset stores, or -1.
        self.places = np.array([[own.get(name, -1) for name in self.members] for own in places])
        # Likewise, which of a shard's tars holds it.
        self.files = np.array(
            [
                list(map(reader.file_of, own))
                for reader, own in zip(readers, self.places.tolist(), strict=True)
            ]
        )
        self._widths = np.array(list(map(len, stored)))
        counts = [len(index.shards) for index in indexes]
        self._datasets = np.repeat(np.arange(len(indexes)), counts)
        self._own_numbers = np.concatenate([np.arange(count) for count in counts])
        starts = [index.starts[: len(index.shards)] for index in indexes]
        self._first_clips = np.concatenate(starts).astype(np.int64) | self._datasets << SOURCE_SHIFT
        self._page_clips = np.concatenate([index.of_shards("page_clips") for index in indexes])
        self.largest_page = max(int(index.of_shards("page_size").max()) for index in indexes)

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

    def locate(
        self, addresses: Addresses, fetched: Sequence[Fetched] | None, each: Map
    ) -> tuple[LocatedClips | None, dict[int, DataError]]:
        """The clips, and by position the errors of those whose page is damaged.

        Another clip takes the place of each of those, so that no later step needs a case for them. If no
        page is sound there are no clips.
        """
        keys = page_key(addresses.shards, addresses.pages)
        _, firsts, page_of = np.unique(keys, return_index=True, return_inverse=True)
        ahead = [fetched[first] for first in firsts.tolist()] if fetched else None
        pages = self._pages(addresses.shards[firsts], addresses.pages[firsts], ahead, each)
        held = _objects(own and own[1] for own in fetched) if fetched else np.empty(len(keys), object)
        damage = {}
        if not set(map(type, pages)) <= {Page}:
            is_sound = np.array([isinstance(page, Page) for page in pages])
            damage = {at: pages[page_of[at]] for at in np.flatnonzero(~is_sound[page_of]).tolist()}
            if not is_sound.any():
                return None, damage
            sound = np.where(is_sound[page_of], np.arange(len(keys)), is_sound[page_of].argmax())
            addresses, held = Addresses._make(column[sound] for column in addresses), held[sound]
            pages = [page if isinstance(page, Page) else pages[is_sound.argmax()] for page in pages]
            page_of = page_of[sound]
        numbers, shards, _, rows, origins, frames = addresses
        places = self.places[datasets := numbers >> SOURCE_SHIFT]
        wanted = np.where(places < 0, 0, (rows * self._widths[datasets])[:, None] + places)
        records, seeks_at = records_of(pages, page_of, wanted)
        records[places < 0] = bytes(RECORD.itemsize)
        own, tables = _objects(pages)[page_of], _objects(map(attrgetter("tables"), pages))[page_of]
        return LocatedClips(
            numbers, shards, own, rows, origins, frames, records, tables, seeks_at, held
        ), damage

    def place(self, table: NDArray[np.void], clips: LocatedClips, member: int) -> tuple[Objects, list[Any]]:
        """Tell the kernel where a member's bytes are. Where it cannot get them, it leaves them to Python.

        Returns each row's source, and the open files, which stay open for as long as something holds them.
        """
        record, files = clips.record(member), self.files[:, member].tolist()
        shards = np.unique(clips.shards)
        kernel_files = [
            self.readers[dataset].kernel_file(shard, files[dataset])
            for dataset, shard in self.own_shards(shards)
        ]
        each = shards.searchsorted(clips.shards)
        descriptors, sources = (
            np.array(list(map(descriptor_of, kernel_files)))[each],
            _objects(map(source_of, kernel_files))[each],
        )
        offsets = record["offset"].astype(np.int64)
        if clips.held.any():
            for at, ahead in enumerate(clips.held.tolist()):
                if ahead and (held := ahead.get(member)):
                    descriptors[at], sources[at] = IN_MEMORY, held.data
                    offsets[at] -= held.offset
        table["descriptor"], table["offset"], table["size"] = descriptors, offsets, record["size"]
        table["hashes_at"] = 8 * record["first_hash"].astype(np.int64)
        return sources, kernel_files

    def tails(self, clips: LocatedClips) -> NDArray[np.bool_]:
        """Which clips are a recording's last window, and shorter than the others."""
        found = np.zeros(len(clips.numbers), bool)
        for dataset, excerpts in self.excerpts.items():
            own = clips.datasets == dataset
            found[own] = excerpts.is_tail(clips.numbers[own] & CLIP_MASK)
        return found

    def channels(self, clips: LocatedClips) -> Ints:
        """The one channel of its recording that each segment is, or -1 for all of them."""
        found = np.full(len(clips.numbers), -1)
        for dataset, excerpts in self.excerpts.items():
            own = clips.datasets == dataset
            found[own] = excerpts.channels(clips.numbers[own] & CLIP_MASK)
        return found

    def inherit(self, clips: LocatedClips) -> NDArray[np.bool_]:
        """Which clips have their recording's columns, in its time."""
        return np.isin(clips.datasets, [dataset for dataset, each in self.excerpts.items() if each.inherits])

    def field_rows(self, clips: LocatedClips) -> tuple[list[Any], list[int]]:
        """Where each clip's key and fields are: in a page, or in a table of excerpts, and in which row."""
        pages, rows = clips.pages.tolist(), clips.rows.tolist()
        for dataset, excerpts in self.excerpts.items():
            own = np.flatnonzero(clips.datasets == dataset).tolist()
            table = excerpts.rows(clips.numbers[own] & CLIP_MASK, [(pages[at], rows[at]) for at in own])
            for row, at in enumerate(own):
                pages[at], rows[at] = table, row
        return pages, rows

    def reader(self, clips: LocatedClips, at: int) -> ClipReader:
        return self.readers[int(clips.numbers[at]) >> SOURCE_SHIFT]

    def member(self, clips: LocatedClips, at: int, member: int) -> tuple[Page, int, int, Held | None]:
        """The arguments with which a `ClipReader` reads a member."""
        dataset, ahead = clips.numbers[at] >> SOURCE_SHIFT, clips.held[at] or {}
        held = ahead.get(member)
        return clips.pages[at], int(clips.rows[at]), int(self.places[dataset, member]), held

    def encoded(self, clips: LocatedClips, at: int, member: int) -> bytes | memoryview:
        return self.reader(clips, at).encoded(*self.member(clips, at, member))

    def _pages(self, shards: Ints, numbers: Ints, ahead: list[Fetched] | None, each: Map) -> list[Any]:
        """Each page, or the DataError that says why it is not to be had."""
        datasets, own = self._datasets[shards], self._own_numbers[shards]
        keys = page_key(own, numbers).tolist()
        ends = [0, *(np.flatnonzero(datasets[1:] != datasets[:-1]) + 1).tolist(), len(keys)]
        parts = (
            self.readers[datasets[first]].pages_in_memory(keys[first:end]) for first, end in pairwise(ends)
        )
        pages: list[Any] = list(chain.from_iterable(parts))
        if ahead:
            pages = [fetched[0] if fetched else page for fetched, page in zip(ahead, pages, strict=True)]
        if None in pages:
            unread = [at for at, page in enumerate(pages) if page is None]
            count = len(unread) if self.is_remote else min(_LOCAL_PAGE_READS, len(unread))
            shares = [unread[at::count] for at in range(count)]
            places = np.stack([datasets, own, numbers], axis=1)
            for share, found in zip(shares, each(partial(self._read_pages, places), shares), strict=True):
                for at, page in zip(share, found, strict=True):
                    pages[at] = page
        return pages

    def _read_pages(self, places: Ints, some: list[int]) -> list[Page | DataError]:
        try:
            return [
                page
                for dataset, own in groupby(places[some].tolist(), lambda place: place[0])
                for page in self.readers[dataset].pages([(shard, number) for _, shard, number in own])
            ]
        except DataError as error:
            return [error] if len(some) == 1 else [self._read_pages(places, [at])[0] for at in some]


def _objects(items: Iterable[Any]) -> Objects:
    return np.fromiter(items, object)
