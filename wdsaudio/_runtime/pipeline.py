"""The WebDataset pipeline that turns planned batches into tensors, and the resources that it holds."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
import webdataset

from .._base.errors import DataError, SettingsError
from .._batch.builder import BatchBuilder, Built, Task
from .._dataset.columns import CONTEXT_KEYS
from .._plan import PlannedBatch
from .device import moved, pinned
from .fetch import FetchRules, Job, ReadAhead
from .processes import Processes
from .stats import Stats, Traffic, traffic
from .threads import Threads

_log = logging.getLogger("wdsaudio")
StandIns = Callable[[PlannedBatch], list[PlannedBatch]]


@dataclass
class Pipeline:
    builder: BatchBuilder
    fetch_rules: FetchRules | None
    workers: int
    in_processes: bool
    depth: int
    pin_memory: bool
    device: torch.device | None
    batch_transform: Callable[[Any], Any] | None
    max_skips: int
    guards_text: bool
    counts: Stats = field(default_factory=Stats)
    _processes: Processes | None = None
    _carried: dict[int, Job] = field(default_factory=dict)
    _skips: int = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_processes": None, "_carried": {}}

    def stats(self) -> Stats:
        own = traffic(self.builder.decoder.readers)
        counts = self.counts
        return replace(
            counts, bytes_read=counts.bytes_read + own.bytes_read, retries=counts.retries + own.retries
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
        stop = threading.Event()
        for reader in self.builder.decoder.readers:
            resources.callback(reader.index.store.close)
        workers = self._start_workers(stop, resources)
        fetch: Callable[[Iterator[PlannedBatch]], Iterator[Task]] = partial(map, Task)
        if self.fetch_rules:
            read_ahead = ReadAhead(self.fetch_rules, self._carried, stop)
            self._carried = {}
            resources.callback(self._keep_next_epoch, read_ahead)
            fetch = partial(read_ahead.tasks, last_epoch=last_epoch, reach=reach, near=self.depth + 1)
        resources.callback(stop.set)
        stages = [
            lambda: batches,
            fetch,
            workers.run,
            partial(self._refilled, stand_ins=stand_ins, stop=stop),
        ]
        if self.pin_memory:
            stages.append(pinned)
        if self.device:
            stages.append(partial(moved, device=self.device))
        pipeline: Iterable[Built] = webdataset.DataPipeline(*stages)
        return iter(pipeline)

    def deliver(self, built: Built) -> Any:
        """The last steps, which are taken only for a batch that the user gets."""
        for message in built.skipped:
            _log.warning("Skipped a clip. %s", message)
        self._skips += len(built.skipped)
        self.counts.skips += len(built.skipped)
        if self._skips > self.max_skips:
            raise DataError(
                f"{self._skips} clips were skipped in this epoch on this rank, more than max_skips="
                f"{self.max_skips}. Repair the data or raise max_skips. The last: {built.skipped[-1]}"
            )
        if not built.draws:
            return None
        if self.guards_text and built.refitted:
            self.guards_text = False
            _log.warning(
                "seconds= cropped or repeated %s, whose text no longer matches its audio. For transcripts, "
                'use short="pad" and max_seconds with too_long="drop"; else leave the text out of columns=.',
                built.refitted,
            )
        batch = self._transformed(built) if self.batch_transform else built.batch
        if built.planned.filler:
            self.counts.fillers += len(built.draws)
        else:
            rate = self.builder.decoder.fitting.sample_rate
            self.counts.clips += len(built.draws)
            self.counts.audio_seconds += built.frames / rate
            self.counts.padding_seconds += built.padding / rate
        return self.builder.own_collate._finish(batch) if self.builder.own_collate else batch

    def forget_skips(self) -> None:
        self._skips = 0

    def close(self) -> None:
        self._end_processes()
        self._carried = {}
        self.builder.decoder.buffers.release()

    def _start_workers(self, stop: threading.Event, resources: ExitStack) -> Threads | Processes:
        if not self.in_processes:
            threads = Threads(self.builder, self.workers, self.depth, stop)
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
        """A step whose clips were all skipped still needs a batch, or the other ranks would hang."""
        for built in batches:
            candidates = [] if built.draws else stand_ins(built.planned)
            for planned in candidates:
                filler = self.builder.build(Task(planned), stop)
                if filler.draws:
                    built = filler._replace(skipped=built.skipped)
                    break
            if candidates and not built.draws:
                raise DataError(
                    f"No sound clip was found to stand in for a skipped batch. {built.skipped[0]}"
                )
            yield built

    def _transformed(self, built: Built) -> Any:
        assert self.batch_transform
        if not isinstance(built.batch, dict):
            raise SettingsError(
                f"batch_transform needs a dict, and collate_fn returned a {type(built.batch).__name__}. "
                "Return a dict, or use Collate(as_tuple=...), which makes its tuple afterwards."
            )
        # A second stream for each clip, so that it does not repeat the draws of `transform`.
        generators = [np.random.default_rng([draw, 1]) for draw in built.draws]
        batch = self.batch_transform(built.batch | self.builder.context(built.planned) | {"rng": generators})
        return {
            name: value for name, value in batch.items() if name not in CONTEXT_KEYS or name in built.batch
        }


def _add(counts: Stats, moved: Traffic) -> None:
    counts.bytes_read += moved.bytes_read
    counts.retries += moved.retries
