"""The shuffle buffer of encoded bytes: long reads, ahead of the plan, within a memory budget.

When a clip comes near, one job reads its block's page and then every clip of that block which the
rank will want soon. The bytes stay until the last of those clips has gone to a worker.
"""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import DataError
from .._batch.builder import Task
from .._batch.locating import Fetched, Locator
from .._batch.resolve import clips_of
from .._format import BLOCK_BYTES, Held, Page
from .._plan import PlannedBatch
from .._storage import cancelled_by

_READS_AT_ONCE = 32
_LONGEST_READ = 2 * BLOCK_BYTES
_NEXT_EPOCH_SHARE = 0.04  # Of an epoch's bytes: all that is wasted if the next epoch never comes.


class FetchRules(NamedTuple):
    locator: Locator
    members: dict[int, list[int]]  # For each source that is read by blocks, the wanted parts of a clip.
    # For each source, the ascending clips that some rank will fetch, or None for all. A read goes past
    # other clips, but never past one of these: its bytes would be fetched twice.
    claimed: Sequence[NDArray[np.int64] | None]
    budget: int
    bridged_gap: int  # Reading past this many bytes that no one wants is cheaper than another request.
    largest_clip: int  # Larger clips are left to the workers, which read only the crop's window.


@dataclass(slots=True, eq=False)
class Job:
    size: int  # A guess, until the page is read.
    users: int
    future: Future[tuple[Page, dict[int, Held]] | None]


@dataclass(slots=True, eq=False)
class _Want:
    clip: int
    block: tuple[int, int, int, int]  # Epoch, source, shard, page.
    row: int
    job: Job | None = None


class _Span(NamedTuple):
    start: int
    stop: int
    row: int
    turn: int  # Among the claimed clips.


class ReadAhead:
    """Serves one iteration. `carried` holds what the one before it had read for this one."""

    def __init__(self, rules: FetchRules, carried: dict[int, Job], stop: threading.Event) -> None:
        self._rules, self._carried, self._stop = rules, carried, stop
        self._pool = ThreadPoolExecutor(_READS_AT_ONCE, "wdsaudio-fetch")
        self._queue: deque[tuple[PlannedBatch, list[_Want | None]]] = deque()
        self._unrequested: dict[tuple[int, ...], list[_Want]] = {}
        self._lock = threading.Lock()
        self._held = 0
        self._allowance = 0.0  # Bytes that may be read for an epoch that was not asked for yet.
        self._requested = 0
        self._started = False

    def tasks(
        self, batches: Iterator[PlannedBatch], last_epoch: float, reach: int, near: int
    ) -> Iterator[Task]:
        """Tasks up to the end of `last_epoch`. What `batches` has beyond it is only read ahead.

        Neighbouring clips come within `reach` steps of each other. The `near` next batches are read
        whatever the budget.
        """
        ahead = max(near, reach // 3)
        while True:
            for batch in islice(batches, ahead + reach - len(self._queue)):
                self._queue.append((batch, self._wants(batch)))
            self._carried = {}
            if not self._queue or self._queue[0][0].epoch > last_epoch:
                return
            # Until the first batch has arrived, nothing else competes for the network.
            while self._requested < min(len(self._queue), ahead if self._started else 1):
                batch, wants = self._queue[self._requested]
                if not self._request(wants, later=batch.epoch > last_epoch, urgent=self._requested < near):
                    break
                self._requested += 1
            batch, wants = self._queue.popleft()
            self._requested -= 1
            if not self._started:
                _wait_for(wants)
                self._started = True
            self._hand_over(wants)
            yield Task(batch, partial(_wait_for, wants))

    def close(self) -> dict[int, Job]:
        """Call once `stop` is set. Returns what has arrived for the batches that were not reached."""
        self._pool.shutdown(cancel_futures=True)
        jobs = {want.clip: want.job for _, wants in self._queue for want in wants if want and want.job}
        return {
            clip: job
            for clip, job in jobs.items()
            if not job.future.cancelled() and not job.future.exception()
        }

    def _wants(self, batch: PlannedBatch) -> list[_Want | None]:
        locator = self._rules.locator
        clips, shards, pages, rows, _, _ = locator.addresses(clips_of([batch]))
        places = zip(clips.tolist(), locator.own_shards(shards), pages.tolist(), rows.tolist(), strict=True)
        return [
            self._expect(clip, (batch.epoch, source, shard, page), row)
            if source in self._rules.members
            else None
            for clip, (source, shard), page, row in places
        ]

    def _expect(self, clip: int, block: tuple[int, int, int, int], row: int) -> _Want:
        want = _Want(clip, block, row)
        if carried := self._carried.get(clip):
            want.job = Job(0, 1, carried.future)
        else:
            self._unrequested.setdefault(want.block, []).append(want)
        return want

    def _request(self, wants: list[_Want | None], later: bool, urgent: bool) -> bool:
        for want in wants:
            if want is None or want.job:
                continue
            _, source, shard_number, _ = want.block
            shard = self._rules.locator.readers[source].index.shards[shard_number]
            each = min(shard.size // shard.clips, self._rules.largest_clip)
            group = self._unrequested[want.block]
            size = each * min(len(group), shard.page_clips)
            fits = self._held + size <= self._rules.budget
            if (later and size > self._allowance) or not (fits or (urgent and not later)):
                return False
            if fits or len(group) == 1:
                del self._unrequested[want.block]
            else:
                group.remove(want)
                group, size = [want], each
            self._allowance += -size if later else size * _NEXT_EPOCH_SHARE
            job = Job(size, len(group), Future())
            with self._lock:
                self._held += size
            job.future = self._pool.submit(self._read, job, want.block, {member.row for member in group})
            for member in group:
                member.job = job
        return True

    def _hand_over(self, wants: list[_Want | None]) -> None:
        with self._lock:
            for job in (want.job for want in wants if want and want.job):
                job.users -= 1
                if not job.users:
                    self._held -= job.size

    def _read(self, job: Job, block: tuple[int, ...], rows: set[int]) -> tuple[Page, dict[int, Held]] | None:
        _, source, shard, number = block
        reader = self._rules.locator.readers[source]
        with cancelled_by(self._stop):
            try:
                page = reader.page(shard, number)
            except DataError:
                return None  # The worker meets the same error, and knows whether to skip.
            spans = self._spans(source, shard, page, list(rows))
            small = [span for span in spans if span.stop - span.start <= self._rules.largest_clip]
            runs = _runs(small, self._rules.bridged_gap)
            if not self._resize(job, sum(stop - start for start, stop, _ in runs)):
                return page, {}
            held: dict[int, Held] = {}
            for start, stop, members in runs:
                held |= dict.fromkeys(members, Held(start, reader.fetch(page, start, stop)))
            return page, held

    def _spans(self, source: int, shard: int, page: Page, rows: list[int]) -> list[_Span]:
        members, claimed = self._rules.members[source], self._rules.claimed[source]
        first = self._rules.locator.readers[source].index.starts[shard] + page.number * page.shard.page_clips
        turns = rows if claimed is None else np.searchsorted(claimed, np.add(rows, first)).tolist()
        return sorted(
            _Span(*page.extent(row, members), row, turn) for row, turn in zip(rows, turns, strict=True)
        )

    def _resize(self, job: Job, size: int) -> bool:
        """Replace the guess by the true size, unless that breaks the budget."""
        with self._lock:
            fits = size <= job.size or self._held + size - job.size <= self._rules.budget
            if job.users:
                self._held += size * fits - job.size
            job.size = size * fits
        return fits


def _runs(spans: list[_Span], bridged_gap: int) -> list[tuple[int, int, list[int]]]:
    runs: list[tuple[int, int, list[int]]] = []
    for at, (start, stop, row, turn) in enumerate(spans):
        follows = at > 0 and abs(turn - spans[at - 1].turn) <= 1
        if follows and start - runs[-1][1] <= bridged_gap and stop - runs[-1][0] <= _LONGEST_READ:
            first, end, rows = runs[-1]
            rows.append(row)
            runs[-1] = first, max(end, stop), rows
        else:
            runs.append((start, stop, [row]))
    return runs


def _wait_for(wants: list[_Want | None]) -> list[Fetched]:
    outcomes = [(want.job.future.result(), want.row) if want and want.job else (None, 0) for want in wants]
    return [outcome and (outcome[0], outcome[1].get(row)) for outcome, row in outcomes]
