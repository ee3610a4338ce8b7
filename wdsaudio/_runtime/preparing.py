"""Resolving local batches ahead of the workers, several at a time, on a thread of its own.

Workers are then left with one call of the kernel a batch, and the training thread with handing batches over.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

from .._base.errors import Error
from .._batch.builder import BatchBuilder, Task
from .._batch.locating import PageList
from .._format import Page
from .._plan import PlannedBatch
from .threads import Threads

_MOST_CLIPS = 2048
_MOST_PAGE_BYTES = 32 << 20  # Pages stay in memory with the batches that were resolved from them.
_LEEWAY = 4  # Batches that turn out to need this many times as much are left to the workers, one by one.
_FIRST_SHARE = 8  # The first batches wait for fewer pages.
_PAGE_READERS = 4
_GROUPS_AHEAD = 2


class Preparer:
    def __init__(self, builder: BatchBuilder, in_background: bool) -> None:
        self._builder = builder
        self._pool = ThreadPoolExecutor(_PAGE_READERS, "wdsaudio-pages") if in_background else None
        self._most_pages = _MOST_PAGE_BYTES // builder.locator.largest_page
        self._most_clips = min(_MOST_CLIPS, self._most_pages)  # Each clip may lie in a page of its own.
        self._thread = Threads(self._prepare, int(in_background), _GROUPS_AHEAD, None)

    def tasks(self, batches: Iterator[PlannedBatch]) -> Iterator[Task]:
        groups = self._together(batches)
        # The caller prepares the first: it would only wait, and then vie for the GIL to start the workers.
        for tasks in chain(map(self._prepare, islice(groups, 1)), self._thread.run(groups)):
            yield from tasks

    def close(self) -> None:
        self._thread.close()
        if self._pool:
            self._pool.shutdown()

    def _together(self, batches: Iterator[PlannedBatch]) -> Iterator[list[PlannedBatch]]:
        some: list[PlannedBatch] = []
        missing = self._most_clips // _FIRST_SHARE
        for batch in batches:
            some.append(batch)
            missing -= len(batch.clips)
            if missing <= 0:
                yield some
                some, missing = [], self._most_clips
        if some:
            yield some

    def _prepare(self, batches: list[PlannedBatch]) -> list[Task]:
        wanted = self._builder.pages_for(batches)
        # The next clips will share their pages about as well as these do.
        clips = sum(len(batch.clips) for batch in batches)
        self._most_clips = min(_MOST_CLIPS, self._most_pages * clips // len(wanted.shards))
        if len(batches) > 1 and len(wanted.shards) > _LEEWAY * self._most_pages:
            return list(map(Task, batches))
        try:
            prepared = self._builder.prepare(batches, wanted, self._pages(wanted))
        except Error:
            return list(map(Task, batches))  # The worker whose batch it concerns meets it again, in its turn.
        return [Task(planned, None, own) for planned, own in zip(batches, prepared, strict=True)]

    def _pages(self, wanted: PageList) -> list[Page]:
        pages: list[Any] = self._builder.locator.in_memory(wanted)
        unread = [at for at, page in enumerate(pages) if page is None]

        def read(share: list[int]) -> None:
            for at, page in zip(share, self._builder.locator.read_pages(wanted, share), strict=True):
                pages[at] = page

        # Several threads, because a disk on the network answers each read late.
        readers = min(_PAGE_READERS if self._pool else 1, len(unread))
        list((self._pool.map if self._pool else map)(read, [unread[at::readers] for at in range(readers)]))
        return pages
