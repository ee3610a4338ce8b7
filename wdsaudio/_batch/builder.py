"""A batch's one road: resolve, fill, leave out what is damaged, and run the steps."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from .._base.threads import map_reads
from .._plan import PlannedBatch
from .._storage import cancelled_by
from .batch import Batch, BatchCounts, Step, fresh_memory, main_audio
from .buffers import Buffers
from .column import Column
from .fill import Filler
from .locate import Fetched, Map
from .resolve import BatchJob, JobGroup, Resolver
from .samples import Stage, through_stages

_REMOTE_READS_AT_ONCE = 16


class WorkerTask(NamedTuple):
    """What a worker is given."""

    planned: PlannedBatch
    fetched: Callable[[], Sequence[Fetched]] | None = None  # Waits for what is read ahead for `clips_of` it.
    job: BatchJob | None = None  # If it was resolved ahead.
    is_last_resort: bool = False  # A stand-in that must give a batch, whatever the stages make of it.


class Built(NamedTuple):
    """What a worker gives back."""

    planned: PlannedBatch
    skipped: list[str]  # Why each damaged clip was left out.
    output: Any = None
    counts: BatchCounts = BatchCounts()
    batch: Batch | None = None  # Without its columns, if steps are left for the training thread.

    @property
    def is_empty(self) -> bool:
        return not (self.counts.clips or self.counts.fillers)


@dataclass
class Builder:
    """Does a worker's whole part for one batch. Worker processes get a copy of it."""

    resolver: Resolver
    filler: Filler
    buffers: Buffers
    stages: Sequence[Stage]
    steps: Sequence[Step]
    has_later_steps: bool
    runs_users_code: bool
    skips_damage: bool
    group_rows: int  # Under Groups, the rows of a group; else 0.
    full_size: int  # Under drop_last, the rows or sequences of a full batch; else 0.

    def build(self, task: WorkerTask, stop: threading.Event) -> Built:
        if task.job:
            return self._built(task, task.job, map)
        each: Map = partial(_on_threads, stop) if self.resolver.locator.is_remote else map
        with cancelled_by(stop):
            fetched, batches = task.fetched() if task.fetched else None, [task.planned]
            (job,) = self.resolver.resolve(batches, self.resolver.addresses(batches), fetched, each)
            return self._built(task, job, each)

    def _built(self, task: WorkerTask, job: BatchJob, each: Map) -> Built:
        planned, group = task.planned, job.group
        columns, damage = self.filler.fill(job, self.buffers.take, each)
        skipped: list[str] = []
        rows: Sequence[int] = range(len(planned.clips))  # For each row, the planned row that it is from.
        if damage:
            if not self.skips_damage:
                raise damage[min(damage)]
            skipped, rows = [str(damage[row]) for row in sorted(damage)], _sound_rows(planned, damage)
        if group is None or not rows:
            return Built(planned, skipped)
        rate, draws = self.resolver.layout.fitting.sample_rate, group.draws[job.rows]
        batch = Batch(
            columns, draws, rate, planned.epoch_seed, planned.frames, self.buffers.take, planned.sequences
        )
        if damage:
            batch = batch.take(rows)
        if self.stages:
            urls = self._shards(group, [job.rows.start + row for row in rows])
            batch, kept = through_stages(batch, self.stages, urls, task.is_last_resort)
            if not (rows := [rows[row] for row in kept]):
                return Built(planned, skipped)
        counts = job.counts
        if damage or self.stages or planned.filler:
            batch = self._in_shape(batch, rows, len(planned.clips))
            audio = batch.columns.get(main_audio(batch.audio_fields) or "")
            counts = BatchCounts.of(batch.columns, audio)
        for step in self.steps:
            batch = step(batch)
        output = batch.as_dict()
        if not self.has_later_steps:
            return Built(planned, skipped, output, counts)
        batch.allocate = fresh_memory
        return Built(planned, skipped, output, counts, batch.hand_over(None, is_untouched=True))

    def _in_shape(self, batch: Batch, origins: Sequence[int], planned_rows: int) -> Batch:
        """Whole groups, sequences in order, and a full batch, after rows were lost, added or moved."""
        if self.group_rows:
            batch = _with_filler(batch, _whole_groups(origins, planned_rows, self.group_rows))
        elif batch.sequences is not None and list(origins) != sorted(origins):
            batch = batch.take(sorted(range(len(batch)), key=origins.__getitem__))
        ids = range(len(batch)) if batch.sequences is None else batch.sequences.tolist()
        items = [list(rows) for _, rows in groupby(range(len(batch)), ids.__getitem__)]
        if len(items) >= self.full_size:
            return batch
        full = list(islice(cycle(items), self.full_size))
        batch = _with_filler(batch, [(row, at >= len(items)) for at, rows in enumerate(full) for row in rows])
        if batch.sequences is not None:
            batch.sequences = np.repeat(np.arange(len(full)), list(map(len, full)))
        return batch

    def _shards(self, group: JobGroup, rows: list[int]) -> list[str]:
        clips, locator = group.clips[0], self.resolver.locator
        return [locator.reader(clips, at).index.store.locate(clips.pages[at].shard.name) for at in rows]


def _on_threads(stop: threading.Event, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
    """What was not read ahead from remote storage is read now, and not one request after another."""
    if len(items) < 2:
        return map(work, items)

    def cancellable(item: Any) -> Any:
        with cancelled_by(stop):
            return work(item)

    return list(map_reads(cancellable, items, _REMOTE_READS_AT_ONCE))


def _sound_rows(planned: PlannedBatch, damaged: Collection[int]) -> Sequence[int]:
    """A sequence with a gap would pass for a whole one, so it is left out with its damaged clip."""
    ids = np.arange(len(planned.clips)) if planned.sequences is None else planned.sequences
    rows: list[int] = np.flatnonzero(~np.isin(ids, ids[list(damaged)])).tolist()
    return rows


def _whole_groups(origins: Sequence[int], planned_rows: int, size: int) -> list[tuple[int, bool]]:
    """Rows that make whole groups again, each with whether it is filler.

    A lost row's place goes to another row of its group, or to the batch's first if the whole group is lost.
    """
    rows_from = defaultdict(list)
    for row, origin in enumerate(origins):
        rows_from[origin].append((row, False))
    picks: list[tuple[int, bool]] = []
    for first in range(0, planned_rows, size):
        group = [rows_from[origin] for origin in range(first, first + size)]
        spare = next((rows[-1][0] for rows in reversed(group) if rows), 0), True
        picks += [pick for rows in group for pick in rows or [spare]]
        picks += [spare] * (-len(picks) % size)
    return picks


def _with_filler(batch: Batch, picks: list[tuple[int, bool]]) -> Batch:
    rows, marks = zip(*picks, strict=True)
    batch = batch.take(rows)
    entry, fillers, *_ = batch.columns["filler"]
    batch.columns["filler"] = Column(entry, [own or mark for own, mark in zip(fillers, marks, strict=True)])
    return batch
