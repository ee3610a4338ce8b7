"""The WebDataset pipeline that turns planned batches into tensors, and the resources that it holds."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
import webdataset

from .._base.errors import DataError
from .._batch.batch import Batch, Step
from .._batch.buffers import Buffers
from .._batch.builder import Builder, Built, WorkerTask
from .._batch.collate import Joining
from .._plan import PlannedBatch
from .._storage import Cancellation
from .device import bind_thread, moved, pinned, pinning_device, side_stream
from .fetch import Carried, FetchRules, ReadAhead
from .preparing import Preparer
from .processes import Processes
from .stats import SourceStats, Stats, Traffic, traffic
from .threads import Threads

_log = logging.getLogger("wdsaudio")
StandIns = Callable[[PlannedBatch], list[PlannedBatch]]


@dataclass
class Pipeline:
    """Runs a `Builder` on workers, feeds it, and takes its batches to the device and to the user."""

    builder: Builder
    fetch_rules: FetchRules | None
    workers: int
    in_processes: bool
    depth: int
    pin_memory: bool
    device: torch.device | None
    later_steps: Sequence[Step]  # Those that run in the training thread, after the move to the device.
    joining: Joining | None  # None under a collate_fn of the user's.
    max_skips: int
    counts: Stats = field(default_factory=Stats)
    _processes: Processes | None = None
    _carried: Carried = field(default_factory=dict)
    _skips: int = 0
    _side_stream: Any = None
    _buffers: Buffers = field(default_factory=partial(Buffers, 2, False))  # For what the later steps make.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_processes": None, "_carried": {}, "_side_stream": None}

    @property
    def sample_rate(self) -> int:
        return self.builder.resolver.layout.fitting.sample_rate

    def stats(self) -> Stats:
        own = traffic(self.builder.resolver.locator.readers)
        counts = self.counts
        return replace(
            counts,
            sources=deepcopy(counts.sources),
            bytes_read=counts.bytes_read + own.bytes_read,
            retries=counts.retries + own.retries,
        )

    def run(
        self,
        batches: Iterator[PlannedBatch],
        last_epoch: float,
        reach: int,
        stand_ins: StandIns,
        resources: ExitStack,
    ) -> Iterator[Built]:
        """Batches up to the end of `last_epoch`. Closing `resources` ends all work on them."""
        stop = Cancellation()
        for reader in self.builder.resolver.locator.readers:
            resources.callback(reader.index.store.close)
        bind = partial(bind_thread, pinning_device(self.device)) if self.pin_memory else None
        workers = self._start_workers(stop, bind, resources)
        fetch: Callable[[Iterator[PlannedBatch]], Iterator[WorkerTask]] = partial(map, WorkerTask)
        if self.fetch_rules:
            read_ahead = ReadAhead(self.fetch_rules, self._carried, stop)
            self._carried = {}
            resources.callback(self._keep_next_epoch, read_ahead)
            fetch = partial(read_ahead.tasks, last_epoch=last_epoch, reach=reach, near=self.depth + 1)
        elif not self.in_processes and not self.builder.resolver.locator.is_remote:
            preparer = Preparer(self.builder.resolver, in_background=self.workers > 0)
            resources.callback(preparer.close)
            fetch = preparer.tasks
        resources.callback(stop.set)
        stages: list[Callable[..., Iterator[Any]]] = [
            lambda: batches,
            fetch,
            workers.run,
            partial(self._refilled, stand_ins=stand_ins, stop=stop),
        ]
        if self.pin_memory:
            pinning = Threads(pinned, min(1, self.workers), 1, bind)
            resources.callback(pinning.close)
            stages.append(pinning.run)
        if self.device:
            self._side_stream = self._side_stream or side_stream(self.device)
            stages.append(partial(moved, device=self.device, side=self._side_stream))
        pipeline: Iterable[Built] = webdataset.DataPipeline(*stages)
        return iter(pipeline)

    def deliver(self, built: Built) -> Any:
        """The last steps, which are taken only for a batch that the user gets."""
        if built.skipped:
            self._count_skips(built.skipped)
        if built.is_empty:
            return None
        output, batch = built.output, built.batch
        if batch is not None:
            batch.collated, batch.allocate = output, self._buffers.take
            for step in self.later_steps:
                batch = step(batch)
            output = batch.as_dict()
        counts, rate, (clips, fillers, frames, padding, sources) = self.counts, self.sample_rate, built.counts
        counts.clips += clips
        counts.fillers += fillers
        counts.audio_seconds += frames / rate
        counts.padding_seconds += padding / rate
        for source, frames in sources:
            own = counts.sources.get(source) or counts.sources.setdefault(source, SourceStats())
            own.clips += 1
            own.seconds += frames / rate
        return self.joining.finish(output) if self.joining else output

    def _count_skips(self, skipped: list[str]) -> None:
        for message in skipped:
            _log.warning("Skipped a clip. %s", message)
        self._skips += len(skipped)
        self.counts.skips += len(skipped)
        if self._skips > self.max_skips:
            raise DataError(
                f"{self._skips} clips were skipped in this epoch on this rank, more than max_skips="
                f"{self.max_skips}. Repair the data or raise max_skips. The last: {skipped[-1]}"
            )

    def keep_batches(self) -> list[Batch]:
        """The list that is returned gets each delivered batch, with the types of its columns."""
        kept: list[Batch] = []

        def keep(batch: Batch) -> Batch:
            kept.append(batch.hand_over(batch.as_dict()))
            return batch

        self.builder = replace(self.builder, has_later_steps=True)
        self.later_steps = [*self.later_steps, keep]
        return kept

    def forget_skips(self) -> None:
        self._skips = 0

    def close(self) -> None:
        self._end_processes()
        self._carried = {}
        self.builder.buffers.release()
        self._buffers.release()

    def _start_workers(
        self, stop: threading.Event, bind: Callable[[], None] | None, resources: ExitStack
    ) -> Threads[WorkerTask, Built] | Processes:
        if not self.in_processes:
            threads = Threads(partial(self.builder.build, stop=stop), self.workers, self.depth, bind)
            resources.callback(threads.close)
            return threads
        if self._processes is None:
            self._processes = Processes(self.builder, self.workers, self.depth, partial(_add, self.counts))
        resources.callback(self._end_processes, only_if_busy=True)
        return self._processes

    def _end_processes(self, only_if_busy: bool = False) -> None:
        if self._processes and (self._processes.under_way or not only_if_busy):
            self._processes.close()
            self._processes = None

    def _keep_next_epoch(self, read_ahead: ReadAhead) -> None:
        self._carried = read_ahead.close()

    def _refilled(
        self, batches: Iterator[Built], stand_ins: StandIns, stop: threading.Event
    ) -> Iterator[Built]:
        """A step whose clips were all skipped or dropped still needs a batch, or other ranks would hang."""
        for built in batches:
            candidates = stand_ins(built.planned) if built.is_empty else ()
            if candidates:
                # Stages may drop every stand-in too. Then one is taken through them all the same.
                tasks = (WorkerTask(one, is_last_resort=last) for last in (False, True) for one in candidates)
                fillers = (self.builder.build(task, stop) for task in tasks)
                filler = next((filler for filler in fillers if not filler.is_empty), None)
                if filler is None:
                    raise DataError(
                        "No undamaged clip was found to stand in for an empty batch. "
                        + "".join(built.skipped[:1])
                    )
                built = filler._replace(skipped=built.skipped)
            yield built


def _add(counts: Stats, moved: Traffic) -> None:
    counts.bytes_read += moved.bytes_read
    counts.retries += moved.retries
