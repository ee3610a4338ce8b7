"""The shuffle buffer of encoded bytes: long reads, ahead of the plan, within a memory budget.

When a clip comes near, one fetch reads its block's page and then every clip of that block which the
rank will want soon. The bytes stay until the last of those clips has gone to a worker. Of a long
recording, the fetch reads the stretches that hold the wanted windows or segments.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._audio import extent_of_span, is_lossless
from .._base.errors import DataError
from .._base.frames import round_up
from .._batch.builder import WorkerTask
from .._batch.locate import Fetched, Locator
from .._batch.resolve import clips_of
from .._format import BLOCK_BYTES, Held, Page
from .._format.pages import CHUNK
from .._plan import PlannedBatch
from .._storage import cancelled_by

_READS_AT_ONCE = 64
_TAR_HEADER = 1024  # With the padding before it: what lies between two members of a clip.
_DEEPENING = 4  # Batches that are added to the read-ahead when one is late. One on time takes one off.
_ARRAY_GAP = 1 << 12  # A tar of added arrays holds no audio, and only headers lie between neighbours.
_LONGEST_READ = 2 * BLOCK_BYTES
_FETCH_FRAMES = 1 << 22  # Of a long recording: some minutes, so that several fetches can read it at once.
_NEXT_EPOCH_SHARE = 0.04  # Of an epoch's bytes: all that is wasted if the next epoch never comes.


class FetchRules(NamedTuple):
    """What a loader reads ahead, and how much of it."""

    locator: Locator
    # For each source that is read by blocks, and each role of a clip, the wanted members.
    members: dict[int, list[tuple[int, ...]]]
    # For each source, the ascending clips that some rank will fetch, or None for all. A read goes past
    # other clips, but never past one of these: its bytes would be fetched twice.
    claimed: Sequence[NDArray[np.int64] | None]
    budget: int
    bridged_gap: int  # Reading past this many bytes that no one wants is cheaper than another request.
    largest_clip: int  # Larger clips are left to the workers, which read only the crop.
    exact_crops: bool  # A stretch of lossy audio may then need all the bytes before it.


# A row of a page; an excerpt's first frame and frames, or else 0 and -1; and the members that are wanted.
_Part = tuple[int, int, int, tuple[int, ...]]
_Bytes = dict[_Part, dict[int, Held]]  # For each part, by member.
Carried = dict[tuple[int, _Part], "Fetch"]  # By clip.
_Block = tuple[int, int, int, int, int]  # Epoch, source, shard, page, and which stretch of a long recording.


@dataclass(slots=True, eq=False)
class Fetch:
    """The reads for some clips of one block."""

    size: int  # A guess, until the page is read.
    users: int
    future: Future[tuple[Page, _Bytes] | None]


@dataclass(slots=True, eq=False)
class _WantedClip:
    """A clip that a coming batch needs."""

    clip: int
    block: _Block
    part: _Part
    fetch: Fetch | None = None


class _ByteRange(NamedTuple):
    """The bytes that one part needs of one member."""

    start: int
    stop: int
    part: _Part
    member: int
    turn: int  # Among the claimed clips.


class ReadAhead:
    """Serves one iteration. `carried` holds what the one before it had read for this one."""

    def __init__(self, rules: FetchRules, carried: Carried, stop: threading.Event) -> None:
        self._rules, self._carried, self._stop = rules, carried, stop
        self._pool = ThreadPoolExecutor(_READS_AT_ONCE, "wdsaudio-fetch")
        self._queue: deque[tuple[PlannedBatch, list[_WantedClip | None]]] = deque()
        self._unrequested: dict[tuple[int, ...], list[_WantedClip]] = {}
        self._lock = threading.Lock()
        self._held = 0
        self._allowance = 0.0  # Bytes that may be read for an epoch that was not asked for yet.
        self._requested = 0
        self._started = bool(carried)

    def tasks(
        self, batches: Iterator[PlannedBatch], last_epoch: float, reach: int, near: int
    ) -> Iterator[WorkerTask]:
        """Tasks up to the end of `last_epoch`. What `batches` has beyond it is only read ahead.

        Neighbouring clips come within `reach` steps of each other. The `near` next batches are read
        whatever the budget. More are read ahead while the reads come late, as on a slow link.
        """
        ahead = least = max(near, reach // 3)
        while True:
            for batch in islice(batches, max(0, ahead + reach - len(self._queue))):
                self._queue.append((batch, self._wants(batch)))
                if len(self._queue) > near and batch.epoch > self._queue[0][0].epoch + 1:
                    break  # A shuffle buffer that outgrows the data would reach over many epochs.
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
            is_late = not all(want.fetch.future.done() for want in wants if want and want.fetch)
            ahead = max(least, min(reach, ahead + (_DEEPENING if is_late else -1)))
            self._hand_over(wants)
            yield WorkerTask(batch, partial(_wait_for, wants))

    def close(self) -> Carried:
        """Call once `stop` is set. Returns what has arrived for the batches that were not reached."""
        self._pool.shutdown(cancel_futures=True)
        fetches = {
            (want.clip, want.part): want.fetch
            for _, wants in self._queue
            for want in wants
            if want and want.fetch
        }
        return {
            clip: fetch
            for clip, fetch in fetches.items()
            if not fetch.future.cancelled() and not fetch.future.exception()
        }

    def _wants(self, batch: PlannedBatch) -> list[_WantedClip | None]:
        locator = self._rules.locator
        clips, shards, pages, *parts = locator.addresses(clips_of([batch]))
        places = (
            clips.tolist(),
            locator.own_shards(shards),
            pages.tolist(),
            *(each.tolist() for each in parts),
        )
        wants: list[_WantedClip | None] = []
        for at, (clip, (source, shard), page, row, origin, frames) in enumerate(zip(*places, strict=True)):
            by_role = self._rules.members.get(source)
            part = row, origin, frames, by_role[at // len(batch.clips)] if by_role else ()
            block = batch.epoch, source, shard, page, self._stretch(source, shard, part)
            wants.append(self._expect(clip, block, part) if by_role else None)
        return wants

    def _stretch(self, source: int, shard_number: int, part: _Part) -> int:
        if part[1] < _FETCH_FRAMES:
            return 0
        shard = self._rules.locator.readers[source].index.shards[shard_number]
        return part[1] // _FETCH_FRAMES if shard.size // shard.clips > self._rules.largest_clip else 0

    def _expect(self, clip: int, block: _Block, part: _Part) -> _WantedClip:
        want = _WantedClip(clip, block, part)
        if carried := self._carried.get((clip, part)):
            want.fetch = Fetch(0, 1, carried.future)
        else:
            self._unrequested.setdefault(want.block, []).append(want)
        return want

    def _request(self, wants: list[_WantedClip | None], later: bool, urgent: bool) -> bool:
        for want in wants:
            if want is None or want.fetch:
                continue
            _, source, shard_number, *_ = want.block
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
            fetch = Fetch(size, len(group), Future())
            with self._lock:
                self._held += size
            fetch.future = self._pool.submit(self._read, fetch, want.block, {member.part for member in group})
            for member in group:
                member.fetch = fetch
        return True

    def _hand_over(self, wants: list[_WantedClip | None]) -> None:
        with self._lock:
            for fetch in (want.fetch for want in wants if want and want.fetch):
                fetch.users -= 1
                if not fetch.users:
                    self._held -= fetch.size

    def _read(self, fetch: Fetch, block: _Block, parts: set[_Part]) -> tuple[Page, _Bytes] | None:
        _, source, shard, number, _ = block
        reader = self._rules.locator.readers[source]
        with cancelled_by(self._stop):
            try:
                page = reader.page(shard, number)
            except DataError:
                return None  # The worker meets the same error, and knows whether to skip.
            runs = [
                (file, *run)
                for file, spans in self._spans(source, shard, page, list(parts)).items()
                for run in _runs(spans, _ARRAY_GAP if file else self._rules.bridged_gap)
            ]
            if not self._resize(fetch, sum(stop - start for _, start, stop, _ in runs)):
                return page, {}
            held: _Bytes = defaultdict(dict)
            for file, start, stop, spans in runs:
                data = memoryview(reader.fetch(page, start, stop, file=file))
                for low, high, part, member, _ in spans:
                    held[part][member] = Held(low, data[low - start : high - start])
            return page, held

    def _spans(self, source: int, shard: int, page: Page, parts: list[_Part]) -> dict[int, list[_ByteRange]]:
        """By file, the bytes that the parts need: an excerpt's stretch of the audio, and whole arrays."""
        locator, claimed = self._rules.locator, self._rules.claimed[source]
        reader, rows = locator.readers[source], [row for row, *_ in parts]
        first = reader.index.starts[shard] + page.number * page.shard.page_clips
        turns = rows if claimed is None else np.searchsorted(claimed, np.add(rows, first)).tolist()
        layout_of = cache(lambda row, place: reader.audio(page, row, place)[0])
        places, files = locator.places[source].tolist(), locator.files[source].tolist()
        spans = defaultdict(list)
        for part, turn in zip(parts, turns, strict=True):
            row, origin, frames, members = part
            own = []
            for member in members:
                start, size, _, _, rate, *_ = page.record(row, places[member])
                low, high = 0, size
                if frames >= 0 and rate and rate == layout_of(row, 0).rate:
                    layout = layout_of(row, places[member])
                    start_at = 0 if self._rules.exact_crops and not is_lossless(layout.codec) else origin
                    low, high = extent_of_span(
                        layout, *(min(at, layout.frames) for at in (start_at, origin + frames))
                    )
                if size:
                    own.append(
                        _ByteRange(
                            start + low - low % CHUNK,
                            start + min(size, round_up(high, CHUNK)),
                            part,
                            member,
                            turn,
                        )
                    )
            if sum(span.stop - span.start for span in own) <= self._rules.largest_clip:
                for span in own:
                    spans[files[span.member]].append(span)
        return {file: sorted(own) for file, own in spans.items()}

    def _resize(self, fetch: Fetch, size: int) -> bool:
        """Replace the guess by the true size, unless that breaks the budget."""
        with self._lock:
            fits = size <= fetch.size or self._held + size - fetch.size <= self._rules.budget
            if fetch.users:
                self._held += size * fits - fetch.size
            fetch.size = size * fits
        return fits


def _runs(spans: list[_ByteRange], bridged_gap: int) -> list[tuple[int, int, list[_ByteRange]]]:
    runs: list[tuple[int, int, list[_ByteRange]]] = []
    for at, span in enumerate(spans):
        follows = at > 0 and abs(span.turn - spans[at - 1].turn) <= 1
        gap = max(bridged_gap, _TAR_HEADER) if follows and span.turn == spans[at - 1].turn else bridged_gap
        if follows and span.start - runs[-1][1] <= gap and span.stop - runs[-1][0] <= _LONGEST_READ:
            first, end, members = runs[-1]
            members.append(span)
            runs[-1] = first, max(end, span.stop), members
        else:
            runs.append((span.start, span.stop, [span]))
    return runs


def _wait_for(wants: list[_WantedClip | None]) -> list[Fetched]:
    outcomes = [want.fetch.future.result() if want and want.fetch else None for want in wants]
    return [
        (outcome[0], outcome[1].get(want.part, {})) if want and outcome else None
        for want, outcome in zip(wants, outcomes, strict=True)
    ]
