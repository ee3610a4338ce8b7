"""Resolving local batches ahead of the workers, several at a time.

This runs in the training thread. It needs the GIL throughout, so another thread would take as much of the
trainer's time, and would wait for the GIL after every pause. Workers are left with one call of the kernel a
batch.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from .._base.errors import Error
from .._batch.builder import BatchBuilder, Task
from .._batch.locating import PageList
from .._plan import PlannedBatch
from .threads import in_order

_MOST_CLIPS = 2048
_MOST_PAGE_BYTES = 32 << 20  # Each clip may lie in a page of its own, which stays in memory with it.
_FIRST_SHARE = 16  # The first batches wait for fewer pages.
_PAGE_READERS = 4


class Preparer:
    def __init__(self, builder: BatchBuilder, in_background: bool) -> None:
        self._builder = builder
        self._pool = ThreadPoolExecutor(_PAGE_READERS, "wdsaudio-pages") if in_background else None
        self._most_clips = min(_MOST_CLIPS, _MOST_PAGE_BYTES // builder.locator.largest_page)

    def tasks(self, batches: Iterator[PlannedBatch]) -> Iterator[Task]:
        for tasks in in_order(self._together(batches), self._read_pages, 1):
            yield from tasks

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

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

    def _read_pages(self, batches: list[PlannedBatch]) -> Callable[[], list[Task]]:
        wanted = self._builder.pages_for(batches)
        pages = self._builder.locator.in_memory(wanted)
        missing = [at for at, page in enumerate(pages) if page is None] if None in pages else []

        def read(numbers: list[int]) -> None:
            for at in numbers:
                pages[at] = self._builder.locator.read_page(wanted, at)

        waits: list[Callable[[], None]] = [partial(read, missing)]
        if self._pool and missing:
            shares = range(min(_PAGE_READERS, len(missing)))
            waits = [self._pool.submit(read, missing[share::_PAGE_READERS]).result for share in shares]
        return partial(self._prepare, batches, wanted, pages, waits)

    def _prepare(
        self, batches: list[PlannedBatch], wanted: PageList, pages: list[Any], waits: list[Callable[[], None]]
    ) -> list[Task]:
        try:
            for wait in waits:
                wait()
            prepared = self._builder.prepare(batches, wanted, pages)
        except Error:
            return list(map(Task, batches))  # The worker whose batch it concerns meets it again, in its turn.
        return [Task(planned, None, own) for planned, own in zip(batches, prepared, strict=True)]
