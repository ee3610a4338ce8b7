"""Laying annotated values over a page, so that whoever reads its fields sees the current ones."""

import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Collection
from itertools import accumulate
from typing import Any

from .entries import Annotation
from .index import Index
from .pages import Page

# Takes a key for the disk cache, then the file's name, the range's start and stop, and the file's size.
Fetch = Callable[[str, str, int, int, int], bytes | memoryview]
_CACHE_BYTES = 64 << 20
_ENTRY_BYTES = 1 << 10


class Overlay:
    """Reads only the row groups that a page needs. Safe to share between threads."""

    def __init__(self, index: Index, fields: Collection[str] | None) -> None:
        self.fields = fields
        self._index = index
        self._first_shards = list(accumulate((section.shards for section in index.sections), initial=0))
        self._cache: OrderedDict[tuple[str, int | None], Any] = OrderedDict()
        self._cached_bytes = 0
        self._lock = threading.Lock()

    def apply(self, shard: int, page: Page, fetch: Fetch) -> None:
        index = self._index
        section = bisect_right(self._first_shards, shard) - 1
        first = index.starts[shard] - index.starts[self._first_shards[section]]
        first += page.number * page.shard.page_clips
        stop = first + min(page.shard.page_clips, page.shard.clips - page.number * page.shard.page_clips)
        for name, annotation in index.sections[section].annotations.items():
            if self.fields is None or name in self.fields:
                page.amend({name: self._rows(annotation, first, stop, fetch)})

    def _rows(self, annotation: Annotation, first: int, stop: int, fetch: Fetch) -> list[Any]:
        from .annotations import Footer  # These need pyarrow, which is slow to import.
        from .arrow import to_python

        name = annotation.name

        def read(start: int, stop: int) -> bytes | memoryview:
            return fetch(f"{name} at {start}", name, start, stop, annotation.size)

        footer = self._kept((name, None), Footer, self._index.store, annotation, read)
        values: list[Any] = []
        while first + len(values) < stop:
            number, row = divmod(first + len(values), footer.group_rows)
            group = self._kept((name, number), footer.group, number, read)
            values += to_python(group.slice(row, stop - first - len(values)))
        return values

    def _kept(self, key: tuple[str, int | None], load: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
        loaded = load(*arguments)
        with self._lock:
            if key not in self._cache:
                self._cache[key] = loaded
                self._cached_bytes += loaded.nbytes + _ENTRY_BYTES
            while self._cached_bytes > _CACHE_BYTES and len(self._cache) > 1:
                self._cached_bytes -= self._cache.popitem(last=False)[1].nbytes + _ENTRY_BYTES
        return loaded
