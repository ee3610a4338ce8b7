"""Checked reads of one dataset's clips."""

import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .._audio import AudioLayout, Read
from .._base.errors import DataError, NotFoundError
from .._storage import Cache
from .arrays import array_bytes, empty_array, load_array
from .checks import read_checked, reread
from .entries import Shard
from .index import Index, check_not_replaced
from .kernel_files import KernelFile, read_ranges
from .overlay import Overlay
from .pages import BLOCK_BYTES, CHUNK, Page, chunk_hashes, missing_sidecar, parse_page

Bytes = bytes | memoryview
_Found = dict[tuple[str, int], memoryview | None]  # By sidecar and page number.
# A page's bytes are one cache entry, whichever of its clips a rank wants; a large page is several.
_CACHE_PIECE = 2 * BLOCK_BYTES


def page_key(shard: Any, number: Any) -> Any:
    """One number for a page, or an array of them."""
    return shard << 32 | number


class Held(NamedTuple):
    """Bytes of a shard that were fetched ahead and are not checked yet."""

    offset: int
    data: Bytes


class ClipReader:
    """Reads a dataset's pages, with their current values, and its clips' bytes. Threads may share it."""

    def __init__(
        self,
        index: Index,
        cache: Cache | None = None,
        page_bytes: int = 16 << 20,
        fields: Collection[str] | None = None,
        caches_blocks: bool = True,
        arrays: Collection[str] | None = None,
    ) -> None:
        """`fields` and `arrays` are those that will be used; other annotated or added ones are not read.

        Pages are kept until they weigh `page_bytes` together. The cache gets whole blocks of the tar, or
        just the bytes that were asked for.
        """
        self._overlay = Overlay(index, fields)
        self.index = index
        self._arrays = arrays
        self._empty = {name: empty_array(*index.added_form(name)) for name in index.added_shards}
        self.cached = cache is not None
        self.bytes_read = 0
        self.rereads = 0
        self._store = index.store
        self._cache, self._caches_blocks = cache, caches_blocks
        self._page_bytes, self._cached_bytes = page_bytes, 0
        self._pages: OrderedDict[int, Page] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ClipReader, (
            self.index,
            self._cache,
            self._page_bytes,
            self._overlay.fields,
            self._caches_blocks,
            self._arrays,
        )

    def place(self, clip: int) -> tuple[int, int, int]:
        """The clip's shard, page and row."""
        starts = self.index.starts
        shard = bisect_right(starts, clip) - 1
        page, row = divmod(clip - starts[shard], self.index.shards[shard].page_clips)
        return shard, page, row

    def pages_in_memory(self, keys: Iterable[int]) -> Iterator[Page | None]:
        """For keys that `page_key` has made."""
        return map(self._pages.get, keys)

    def pages(self, places: Sequence[tuple[int, int]]) -> list[Page]:
        """For shards and page numbers. One call reads them, as each would end in a wait for the GIL."""
        wanted = [(sidecar, number) for shard, number in places for sidecar in self._tars(shard) if sidecar]
        files = {name: self._kernel_file(name) for name in {shard.sidecar for shard, _ in wanted}}
        read = read_ranges(
            [(files[shard.sidecar], number * shard.page_size, shard.page_size) for shard, number in wanted]
        )
        count = sum(map(len, filter(None, read)))
        self.bytes_read += count
        found = {(shard.sidecar, number): data for (shard, number), data in zip(wanted, read, strict=True)}
        return [self.page(*place, found) for place in places]

    def page(self, shard: int, number: int, found: _Found | None = None) -> Page:
        """`found` has bytes of sidecars that were read already."""
        page = self._pages.get(page_key(shard, number))
        if page is None:
            with self._unless_replaced():
                page = read_checked(
                    lambda again: self._read_page(shard, number, again, {} if again else found or {})
                )
            with self._lock:
                if self._pages.setdefault(page_key(shard, number), page) is page:
                    self._cached_bytes += page.weight
                while self._cached_bytes > self._page_bytes and len(self._pages) > 1:
                    # The oldest: the plan passes over each page once.
                    self._cached_bytes -= self._pages.popitem(last=False)[1].weight
        return page

    def file_of(self, member: int) -> int:
        """Which of a shard's tars holds one of `index.members`: 0 is its own, then one an added array."""
        return max(0, member + 1 - len(self.index.schema.members))

    def kernel_file(self, shard: int, file: int = 0) -> KernelFile:
        """One of the shard's tars, for the kernel to read. None if its bytes must come through `fetch`."""
        tar = self._tars(shard)[file] if file else self.index.shards[shard]
        return self._kernel_file(tar.name) if tar else None

    def audio(self, page: Page, row: int, member: int, held: Held | None = None) -> tuple[AudioLayout, Read]:
        """A member's layout, and a function that reads a range of its bytes. `held` must be of its file."""
        file = page.file_of(member)
        record = page.record(row, member)
        offset, size, codec, frames, rate, channels, detail, first_hash, first_seek, words, _, _ = record
        seek = page.seek_table(first_seek, words) if words else ()
        layout = AudioLayout(codec, size, frames, rate, channels, detail, seek)

        def read(start: int, stop: int) -> Bytes:
            chunk = start // CHUNK
            low = offset + chunk * CHUNK
            high = offset + min(size, -(-stop // CHUNK) * CHUNK)
            # An exact crop of a segment needs more of its recording than was fetched ahead.
            if held is None or low < held.offset:
                data = self.fetch(page, low, high, file=file)
            else:
                data = memoryview(held.data)[low - held.offset : high - held.offset]
            check = partial(_checked, high - low, page, file, first_hash + chunk)
            try:
                view = check(data)
            except DataError as error:
                view = reread(lambda _: check(self.fetch(page, low, high, True, file)), error)
            return view[offset + start - low : offset + stop - low]

        return layout, read

    def encoded(self, page: Page, row: int, member: int, held: Held | None = None) -> Bytes:
        layout, read = self.audio(page, row, member, held)
        if not layout.size and page.file_of(member):
            return array_bytes(self._empty[self.index.members[member]])
        return read(0, layout.size)

    def array(self, page: Page, row: int, member: int, held: Held | None = None) -> NDArray[Any]:
        return load_array(self.encoded(page, row, member, held))

    def blame(self, page: Page, row: int, error: DataError) -> DataError:
        """The error, with the shard and key that it concerns."""
        check_not_replaced(self.index)
        return DataError(f"{self._store.locate(page.shard.name)}, clip {page.keys[row]!r}: {error}")

    def fetch(self, page: Page, start: int, stop: int, again: bool = False, file: int = 0) -> Bytes:
        """Unchecked bytes of one of the page's tars, within the page's span there."""
        shard = page.files[file]
        if shard is None or start == stop:
            return b""
        self.rereads += again
        if self._cache is None or not (self._caches_blocks or file):
            return self._cached(
                f"{shard.id} bytes {start} to {stop}", shard.name, start, stop, shard.size, again
            )
        first, last = page.span(file)
        pieces = []
        for low in range(start - (start - first) % _CACHE_PIECE, stop, _CACHE_PIECE):
            high = min(low + _CACHE_PIECE, last)
            data = self._cached(f"{shard.id}{low:x}0", shard.name, low, high, shard.size, again)
            pieces.append(memoryview(data)[max(start - low, 0) : stop - low])
        whole = len(pieces) == 1 and 2 * len(pieces[0]) > len(data)
        return pieces[0] if whole else b"".join(pieces)  # A small view would keep the whole piece alive.

    def _tars(self, shard: int) -> list[Shard | None]:
        """The shard, and then the tar of each added array that it has and that will be used."""
        added = self.index.added_shards.items()
        return [
            self.index.shards[shard],
            *(tars[shard] if self._arrays is None or name in self._arrays else None for name, tars in added),
        ]

    def _kernel_file(self, name: str) -> KernelFile:
        try:
            return None if self.cached else self._store.kernel_file(name)
        except NotFoundError:
            check_not_replaced(self.index)
            raise

    @contextmanager
    def _unless_replaced(self) -> Iterator[None]:
        try:
            yield
        except (DataError, NotFoundError):
            check_not_replaced(self.index)
            raise

    def _read_page(self, shard: int, number: int, again: bool, found: _Found) -> Page:
        self.rereads += again
        page = self._parsed(self.index.shards[shard], number, again, found)
        if self._empty:
            for (name, empty), tar in zip(self._empty.items(), self._tars(shard)[1:], strict=True):
                page.attach(name, self._parsed(tar, number, again, found) if tar else None, list(empty.shape))
        page.keep_only(self._overlay.fields)
        self._overlay.apply(shard, page, partial(self._cached, again=again))
        return page

    def _parsed(self, shard: Shard, number: int, again: bool, found: _Found) -> Page:
        data: Bytes | None = found.get((shard.sidecar, number))
        if not data:
            start, total = number * shard.page_size, shard.pages * shard.page_size
            key = f"{shard.id} page {number} of {shard.page_size}"  # Added seek tables change the size alone.
            try:
                data = self._cached(key, shard.sidecar, start, start + shard.page_size, total, again)
            except NotFoundError:
                raise missing_sidecar(self._store, shard) from None
        return parse_page(self._store, shard, number, data)

    def _cached(self, key: str, name: str, start: int, stop: int, size: int, again: bool) -> Bytes:
        if self._cache is None:
            return self._read(name, start, stop, size)
        if again:
            self._cache.discard(key)
        return self._cache.fetch(key, lambda: self._read(name, start, stop, size))

    def _read(self, name: str, start: int, stop: int, size: int) -> Bytes:
        with self._unless_replaced():
            data = self._store.read(name, start, stop, size=size)
        count = len(data)
        self.bytes_read += count
        return data


def _checked(size: int, page: Page, file: int, hash_number: int, data: Bytes) -> memoryview:
    view = memoryview(data)
    if len(view) == size and chunk_hashes(view) == page.hashes(hash_number, -(-size // CHUNK)):
        return view
    if file and (tar := page.files[file]):
        raise DataError(
            f"its array in {tar.name} is damaged. Restore that file, or compute the column again."
        )
    if len(view) != size:
        raise DataError("the shard ends before this clip does. Copy the shard again, or pack again.")
    raise DataError(
        "its bytes do not match their checksum: the shard is damaged or was replaced. "
        "Restore the shard or pack again; `wdsaudio verify` lists all damage."
    )
