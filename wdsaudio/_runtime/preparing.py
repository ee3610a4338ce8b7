"""Resolving local batches ahead of the workers, several at a time, on a thread of its own.

Workers are then left with one call of the kernel a batch, and the training thread with handing batches over.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import numpy as np

from .._base.errors import Error
from .._batch.builder import WorkerTask
from .._batch.resolve import Resolver
from .._format.reader import page_key
from .._plan import PlannedBatch
from .threads import Threads

_MOST_CLIPS = 2048
_MOST_PAGE_BYTES = 32 << 20  # Pages stay in memory with the batches that were resolved from them.
_LEEWAY = 4  # Batches that turn out to need this many times as much are left to the workers, one by one.
_FIRST_SHARE = 8  # The first batches wait for fewer pages.
_PAGE_READERS = 4
_GROUPS_AHEAD = 2


class Preparer:
    """Turns planned batches into tasks that are resolved already. It serves one iteration."""

    def __init__(self, resolver: Resolver, in_background: bool) -> None:
        self._resolver = resolver
        self._pool = ThreadPoolExecutor(_PAGE_READERS, "wdsaudio-pages") if in_background else None
        self._most_pages = _MOST_PAGE_BYTES // resolver.locator.largest_page
        self._most_clips = min(_MOST_CLIPS, self._most_pages)  # Each clip may lie in a page of its own.
        self._thread = Threads(self._prepare, int(in_background), _GROUPS_AHEAD, None)

    def tasks(self, batches: Iterator[PlannedBatch]) -> Iterator[WorkerTask]:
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

    def _prepare(self, batches: list[PlannedBatch]) -> list[WorkerTask]:
        addresses = self._resolver.addresses(batches)
        keys = np.sort(page_key(addresses.shards, addresses.pages))
        pages = 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))
        # The next clips will share their pages about as well as these do.
        clips = sum(len(batch.clips) for batch in batches)
        self._most_clips = min(_MOST_CLIPS, self._most_pages * clips // pages)
        if len(batches) > 1 and pages > _LEEWAY * self._most_pages:
            return list(map(WorkerTask, batches))
        try:
            jobs = self._resolver.resolve(batches, addresses, None, self._pool.map if self._pool else map)
        except Error:
            return list(
                map(WorkerTask, batches)
            )  # The worker whose batch it concerns meets it again, in its turn.
        return [WorkerTask(planned, None, job) for planned, job in zip(batches, jobs, strict=True)]
