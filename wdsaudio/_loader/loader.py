"""`Loader`: exact, resumable batches."""

import logging
import math
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal, NoReturn, Self

import torch
from webdataset.utils import PipelineStage

from .._base.arguments import one_of, refuse, whole
from .._base.errors import SettingsError, StateError
from .._base.threads import MAX_WORKERS
from .._batch.buffers import Buffers
from .._batch.collate import Collate
from .._batch.fields import Field, Fields
from .._batch.fitting import Fitting
from .._batch.locating import Locator
from .._batch.tracks import view_seconds
from .._batch.transforming import Transforming
from .._dataset.dataset import Dataset, Source
from .._plan.cursor import Cursor
from .._plan.rows import RowKind, Rows
from .._plan.state import ClassIds, State
from .._runtime.device import checked_device
from .._runtime.pipeline import Pipeline
from .._runtime.processes import pickled
from .._runtime.ranks import Ranks
from .._runtime.reading import fetch_rules, open_readers
from .._runtime.stats import Stats, Totals
from . import resuming
from .arguments import (
    batch_limit,
    checked_speeds,
    output_rate,
    own_seconds,
    warn_of_scattered_values,
    without_outliers,
)
from .building import batch_builder
from .class_ids import Numbering
from .columns import source_rates
from .mixing import Mixing
from .ordering import Ordering

_log = logging.getLogger("wdsaudio")


class _NotADataset(SettingsError, TypeError):
    pass


class Loader(PipelineStage):  # type: ignore[misc]
    """Batches of audio for one rank.

    Over all ranks each clip comes once an epoch, and every rank takes `len(loader)` steps. Iterate it
    directly: it needs no sampler and no DataLoader. It subclasses neither DataLoader nor IterableDataset,
    because frameworks would split those over the ranks again. It has one position, so starting a second
    iteration ends the first.

    A batch is a dict. `"audio"` is float32 `[B, C, T]` with full scale at 1.0, and `"key"` a list of str.
    `"lengths"` (frames before padding; `T` for a repeated clip), `"start"` (the frame where the crop began)
    and `"source_lengths"` (frames before fitting) are int64 `[B]`, counted at `sample_rate`. `"filler"` is
    bool `[B]`, and marks rows that only keep the ranks in step or complete a group: leave them out of losses
    and metrics. With several datasets, `"source_index"` is the place of each clip's in the list. The
    dataset's columns follow under their own names.

    A sample, as `transform` and `collate_fn` get it, has the same keys for one clip, with `"audio"` as a
    tensor `[C, T]`. It also has `"rng"` (the clip's `numpy.random.Generator`), `"sample_rate"`,
    `"epoch_seed"` and `"audio_fields"`, which `Collate` leaves out of the batch.

    Args:
        source: A folder, an `index.json`, a URL, a brace pattern, a `Dataset`, or a list of these.
        batch_size: Clips in a batch, on each rank.
        batch_seconds: In place of `batch_size`: the most audio in a batch, padding included. Clips of like
            length then come together.
        batch_tokens: In place of `batch_size`: the most tokens in a batch, padding included.
        length: What `batch_tokens` or `bucket` measures: a column of whole numbers, or an array or list
            column, whose first axis counts.
        rows: `Views`, `Groups`, `Partner`, `Packed` or a list of them, for rows that are more than one crop.
        bucket: With `batch_size` and whole clips, puts clips of like length together.
        sort: `"ascending"` or `"descending"` orders a batch's rows by length.
        seconds: The length that clips are fitted to; or a range `(shortest, longest)`, from which each step
            draws one length for all ranks; or None for whole clips, padded to the batch's longest.
        sample_rate: Resamples to this rate. By default the data's, if it has only one.
        channels: Mixes to this many channels.
        crop: Where a longer clip is cut: `"random"`, `"center"` or `"start"`.
        short: How a clip shorter than `seconds` is fitted: `"repeat"`, or `"pad"` with zeros.
        max_seconds: A cap on the length of clips.
        too_long: What happens past `max_seconds`: `"crop"` or `"drop"`. Data with text must say which.
        pad_to_multiple: A batch's frames are a multiple of this.
        speed: Up to 64 factors from 0.25 to 4 that change tempo and pitch. Each clip takes them in turn,
            epoch by epoch.
        exact_crops: Whether a crop of Opus or AAC must equal that slice of the whole decode bit for bit.
            False allows a quicker crop at the same position, with a small error.
        audio: False delivers the other columns alone, and reads no audio.
        columns: The columns to deliver; by default all. Others are not decoded. Naming `"speed"` adds each
            clip's factor, unless the dataset has a column of that name.
        fields: A `Field` for each column whose shape, dtype or rate you declare.
        labels: The class names by id, or a mapping from name to id, such as a trained model's. Classes of
            the dataset that no chosen clip has may be left out, and then get the next ids.
        stages: WebDataset filters, or generator functions, that run over each batch's decoded samples before
            `transform`. They may change or drop samples, and keep nothing from one batch to the next.
        transform: Runs on each sample after fitting: a function, a list of them, or a dict of them by field.
        collate_fn: Turns a list of samples into a batch. By default `Collate()`.
        batch_transform: Runs on each batch, after the move to `device`.
        shuffle: False gives the stored order, and the same crops in every epoch.
        shuffle_buffer: The clips in the shuffle buffer. By default those of about 256 MB of shards.
        seed: Decides the order and the crops. It must be the same on all ranks.
        num_samples: The clips in an epoch, over all ranks. By default as many as there are.
        weights: A number for each dataset, which sets its share of an epoch. Or `"seconds"` or a numeric
            column, which sets each clip's share.
        temperature: Gives datasets, or with `balance` classes, shares of their size to the power
            `1 / temperature`.
        balance: True gives every class an equal share, and a column's name does so for each of its values.
        drop_last: Delivers full batches only, and drops other clips in each epoch.
        even: False never adds filler batches, and lets ranks take different numbers of steps.
        step_multiple: An epoch's steps are a multiple of this, so that it can end on an optimizer step.
        virtual_ranks: Plans for this many ranks, a multiple of the world size, so that the global batches
            are the same on any hardware. Each rank yields the batches of its virtual ranks in turn.
        rank: This process's rank. By default from `torch.distributed`, else from the variable `RANK`, else 0.
        world_size: The number of ranks, found like `rank`. Give 1 to load everything in this process.
        group: In place of `rank` and `world_size`: the data-parallel process group.
        num_workers: Threads or processes that build batches. With 0, the calling thread does.
        worker_type: `"thread"`, or `"process"` for transforms that are mostly Python.
        prefetch: Batches under way beyond one a worker.
        pin_memory: Pins batches. By default on for a CUDA `device`, and ignored without CUDA.
        device: Moves batches there. The copy to a GPU runs ahead on a side stream.
        on_error: `"raise"`, or `"skip"` to leave damaged clips out of their batches and log them.
        max_skips: The most clips that a rank may skip in an epoch.
        storage_options: Credentials and settings for remote storage.
        fetch: `"blocks"` reads ahead in long runs, and `"windows"` reads each crop. `"auto"` is blocks for
            remote or cached data.
        memory_budget: The most encoded audio that is read ahead, in bytes or as a text such as `"1GB"`.
        cache_dir: A local folder that keeps what was fetched from remote storage.
        cache_size: The most that `cache_dir` may hold, such as `"100GB"`.

    Attributes:
        dataset: The `Dataset` that is loaded. Its `labels` are the class names by id.
    """

    # A script that ends mid-epoch closes its generators after the threads, when modules are half gone.
    _is_python_ending = staticmethod(sys.is_finalizing)

    def __init__(
        self,
        source: Source,
        batch_size: int | None = None,
        *,
        batch_seconds: float | None = None,
        batch_tokens: int | None = None,
        length: str | None = None,
        rows: RowKind | Sequence[RowKind] | None = None,
        bucket: bool = False,
        sort: Literal["ascending", "descending"] | None = None,
        seconds: float | tuple[float, float] | None = None,
        sample_rate: int | None = None,
        channels: int = 1,
        crop: Literal["random", "center", "start"] = "random",
        short: Literal["repeat", "pad"] = "repeat",
        max_seconds: float | None = None,
        too_long: Literal["crop", "drop"] | None = None,
        pad_to_multiple: int = 1,
        speed: Sequence[float] = (1.0,),
        exact_crops: bool = True,
        audio: bool = True,
        columns: Collection[str] | None = None,
        fields: Mapping[str, Field] | None = None,
        labels: Sequence[str] | Mapping[str, int] | None = None,
        stages: Sequence[Any] = (),
        transform: Any = None,
        collate_fn: Callable[[list[dict[str, Any]]], Any] | None = None,
        batch_transform: Any = None,
        shuffle: bool = True,
        shuffle_buffer: int | None = None,
        seed: int = 0,
        num_samples: int | None = None,
        weights: Sequence[float] | str | None = None,
        temperature: float | None = None,
        balance: bool | str = False,
        drop_last: bool = False,
        even: bool = True,
        step_multiple: int = 1,
        virtual_ranks: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        num_workers: int = 4,
        worker_type: Literal["thread", "process"] = "thread",
        prefetch: int = 2,
        pin_memory: bool | None = None,
        device: torch.device | str | int | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        max_skips: int = 100,
        storage_options: Mapping[str, Any] | None = None,
        fetch: Literal["auto", "blocks", "windows"] = "auto",
        memory_budget: int | str = "1GB",
        cache_dir: str | os.PathLike[str] | None = None,
        cache_size: int | str | None = None,
    ) -> None:
        refuse(
            [batch_size, batch_seconds, batch_tokens].count(None) != 2,
            "Give either batch_size or batch_seconds or batch_tokens.",
        )
        row_kinds = Rows.checked(rows)
        refuse(
            not (collate_fn is None or callable(collate_fn)),
            f"collate_fn must be callable; got {collate_fn!r}.",
        )
        refuse(
            collate_fn is torch.utils.data.default_collate,
            "default_collate cannot batch a sample's generator. Leave collate_fn out: Collate stacks too.",
        )
        dataset = Dataset(source, storage_options)
        indexes = [selection.index for selection in dataset._selections]
        audio = bool(audio) and bool(dataset._columns.audio)
        refuse(
            not audio and (seconds, max_seconds, batch_seconds) != (None, None, None),
            "seconds, max_seconds and batch_seconds measure audio, and this loader reads none. Use "
            "batch_size or batch_tokens, and choose clips with Dataset.filter.",
        )
        rate = output_rate(sample_rate, source_rates(dataset._selections), audio)
        seconds = own_seconds(seconds, view_seconds(row_kinds))
        fitting = Fitting.checked(seconds, rate, channels, crop, short, max_seconds, pad_to_multiple)
        self._columns = dataset._columns
        wanted = Fields(dataset._columns, indexes, columns, fields or {}, fitting.sample_rate, audio)
        speeds = checked_speeds(speed, wanted)
        self.dataset = without_outliers(dataset, max_seconds, too_long, speeds, wanted, fitting)
        selections = self.dataset._selections
        refuse(
            length is not None and wanted.aligned and (fitting.frames or fitting.max_frames),
            "length measures whole columns, and seconds or max_seconds would cut those that declare a rate.",
        )
        self._numbering = Numbering(selections, dataset._numbered or None if labels is None else labels)
        self._number_classes(self._numbering.names, self._numbering.ids)

        self._ordering = ordering = Ordering(
            **batch_limit(batch_size, batch_seconds, batch_tokens, rate),
            bucket=bool(bucket),
            lengths_column=length,
            rows=row_kinds,
            virtual_ranks=None if virtual_ranks is None else whole("virtual_ranks", virtual_ranks),
            step_multiple=whole("step_multiple", step_multiple),
            seed=whole("seed", seed, -(2**64), 2**64),
            shuffle=bool(shuffle),
            shuffle_buffer=None if shuffle_buffer is None else whole("shuffle_buffer", shuffle_buffer, 0),
            drop_last=bool(drop_last),
            even=bool(even),
            speed=speeds,
            mixing=Mixing.checked(self.dataset, num_samples, weights, temperature, balance),
            fitting=fitting,
        )
        self._ranks = Ranks(rank, world_size, group)
        self._fresh_planner = ordering.planner(selections)
        self._cursor = Cursor(self._fresh_planner, partial(ordering.locate, self._ranks))
        self._cursor.epoch_steps()  # Refuses now what cannot be planned.

        workers = whole("num_workers", num_workers, 0, MAX_WORKERS)
        in_processes = one_of("worker_type", worker_type, ("thread", "process")) == "process" and workers > 0
        depth = workers + whole("prefetch", prefetch, 0, 1024) if workers else 0
        target, pin = checked_device(device, pin_memory)
        stretches = ordering.locate(self._ranks)[1].stretches_per_rank
        readers = open_readers(
            selections, wanted, ordering.buffer(selections) * stretches, cache_dir, cache_size
        )
        locator = Locator(selections, readers, wanted)
        transforming = Transforming(
            transform,
            batch_transform,
            Buffers(depth + 2, pin and not in_processes),
            on_cpu=target is None or target.type == "cpu",
            in_processes=in_processes,
        )
        builder = batch_builder(
            locator,
            wanted,
            ordering,
            sort=one_of("sort", sort, (None, "ascending", "descending")),
            stages=stages,
            transforming=transforming,
            collate=Collate() if collate_fn is None else collate_fn,
            batches_at_once=depth + 2,
            pinned=pin and not in_processes,
            exact_crops=bool(exact_crops),
            skip=one_of("on_error", on_error, ("raise", "skip")) == "skip",
        )
        if in_processes:
            pickled(builder)
        warn_of_scattered_values(self.dataset, row_kinds)
        crops = bool(fitting.frames or fitting.max_frames)
        self._pipeline = Pipeline(
            builder=builder,
            fetch_rules=fetch_rules(
                selections, locator, wanted, fetch, memory_budget, crops, ordering.scattered
            ),
            workers=workers,
            in_processes=in_processes,
            depth=depth,
            pin_memory=pin,
            device=target,
            transforming=transforming,
            max_skips=whole("max_skips", max_skips, 0),
            guards_text=wanted.has_text and bool(fitting.frames),
        )
        for index in indexes:
            index.store.close()
        self._running: ExitStack | None = None
        self._resume_waiting = False
        self._resumed_epoch: int | None = None
        self._ranks_agreed = False
        self._restarts: int | None = 0  # None once the user was told of them.

    def __len__(self) -> int:
        """The steps of a full epoch, also after a resume."""
        self._ranks.warn_if_unsplit()
        return self._cursor.epoch_steps()

    def __getitem__(self, index: Any) -> NoReturn:
        """Only a DataLoader that was given the loader as its dataset should get here."""
        raise _NotADataset(
            "A Loader takes the place of a DataLoader, and cannot go inside one. Iterate the Loader itself, "
            "and give it batch_size=, num_workers= and collate_fn=. For one clip, index loader.dataset."
        )

    def __iter__(self) -> Iterator[Any]:
        return self._iterate(endless=False)

    def endless(self) -> Iterator[Any]:
        """Batches from the current position on, through epoch after epoch."""
        return self._iterate(endless=True)

    def run(self) -> Iterator[Any]:
        """The same as `iter(loader)`. A `webdataset.DataPipeline` calls it on its source."""
        return iter(self)

    @property
    def epoch(self) -> int:
        """The current epoch, from 0. It moves on when an iteration ends."""
        return self._cursor.epoch

    @property
    def step(self) -> int:
        """The batches of this epoch that were delivered."""
        return self._cursor.step

    @property
    def steps_left(self) -> int:
        """The batches of this epoch that are still to come."""
        return self._cursor.steps_left()

    @property
    def sample_rate(self) -> int:
        """The rate of the batches' audio."""
        return self._pipeline.builder.sample_rate

    @property
    def stats(self) -> Stats:
        """A snapshot of this rank's counters.

        They are `clips`, `fillers`, `skips`, `audio_seconds`, `padding_seconds`, `bytes_read`, `retries`, and
        `wait_seconds`, the time that the loop has waited for data.
        """
        return self._pipeline.stats()

    @property
    def sampler(self) -> Self:
        """For frameworks that call `loader.sampler.set_epoch`."""
        return self

    @property
    def batch_sampler(self) -> None:
        """Lightning reads this on any loader that has a `sampler`."""
        return None

    def totals(self, step: int | None = None) -> Totals:
        """The planned `clips` and `frames` of all ranks at one step, without filler or padding.

        It needs no communication. With `length=`, `frames` counts tokens.

        Args:
            step: A step of this epoch, from 0. By default the latest.
        """
        refuse(
            step is None and not self.step,
            "No batch of this epoch was delivered yet, so there is no latest step. Name one, as in "
            "totals(0).",
        )
        return Totals(*self._cursor.totals(self.step - 1 if step is None else step))

    def set_epoch(self, epoch: int) -> None:
        """Go to the top of an epoch. Naming the current epoch keeps a loaded position.

        Args:
            epoch: The epoch, from 0.
        """
        if whole("epoch", epoch, 0) == self.epoch:
            if self._resume_waiting or (self._running and not self._cursor.finished()):
                return
        elif self._resume_waiting and self.step and self.steps_left:
            _log.warning(
                "set_epoch(%d) drops the loaded position in epoch %d. To resume, loop from loader.epoch.",
                epoch,
                self.epoch,
            )
        self._stop()
        self._go_to_top(epoch)
        self._resume_waiting = False

    def seek(self, epoch: int, step: int = 0) -> None:
        """Move to a place in an epoch that ran with these settings and this world size.

        Args:
            epoch: The epoch, from 0.
            step: How many of its batches count as delivered.
        """
        self._cursor.move_to(epoch, step)
        self._await_resume()

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches delivered so far, as JSON data that is equal on all ranks."""
        cursor = self._cursor
        return State(cursor.position, class_ids=self._class_ids, **cursor.planner.origin).as_data()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved position, on any world size and batch size. Classes keep their saved ids.

        Args:
            state: What `state_dict` returned.

        Raises:
            StateError: The data or the settings have changed so that the state would mean other clips.
        """
        saved, now = State.checked(state), self.dataset._selections
        saved.require_settings(self._ordering.in_order(saved.order).settings())
        then = resuming.saved_data(saved, now)
        names, ids = self._numbering.resumed(saved, then)
        self._cursor.load(
            saved.position, *resuming.planners(saved, then, now, self._ordering, self._fresh_planner)
        )
        self._await_resume()
        if names != self.dataset.labels:
            self._pipeline.close()  # Worker processes hold the old ids.
        self._number_classes(names, ids)

    def close(self) -> None:
        """End all threads and worker processes and free the buffers. The loader can be used again."""
        if not self._is_python_ending():
            self._stop()
            self._pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_running": None}

    def _number_classes(self, names: list[str], ids: ClassIds) -> None:
        self._class_ids = ids
        self.dataset._number_classes(names)
        self._columns.number_classes(names)

    def _facts(self) -> dict[str, Any]:
        """All that ranks must agree on."""
        state, shape = self.state_dict(), self._ordering.locate(self._ranks)[1]
        return {
            **state.pop("settings"),
            **state,
            "the batch size": shape.batch,
            "virtual ranks a rank": shape.stretches_per_rank,
            "step_multiple": shape.step_multiple,
            "seconds, in frames": self._ordering.fitting.frames,
        }

    def _await_resume(self) -> None:
        self._stop()
        self._resume_waiting = True
        self._resumed_epoch = self.epoch if self.step else None

    def _go_to_top(self, epoch: int) -> None:
        if epoch == self.epoch == self._resumed_epoch:
            _log.warning(
                "Epoch %d starts again from its top, because an earlier iteration used up the loaded "
                "position. To look at a batch first, do so before load_state_dict.",
                epoch,
            )
        self._resumed_epoch = None
        self._cursor.move_to(epoch)

    def _begin(self, endless: bool) -> None:
        """Settles where an iteration starts."""
        self._ranks.require_own_process()
        self._ranks.warn_if_unsplit()
        if not self._resume_waiting and not endless:
            if not (finished := self._cursor.finished()):
                self._note_restart()
            self._go_to_top(self.epoch + finished)
        if not self._ranks_agreed:
            self._ranks.require_agreement(self._facts())
            self._ranks_agreed = True
        self._resume_waiting = False

    def _note_restart(self) -> None:
        if (
            self._restarts is None
            or not self.step
            or not self._ordering.shuffle
            or self.epoch == self._resumed_epoch
        ):
            return
        self._restarts += 1
        if self.step > 1 or self._restarts > 1:  # One look at a first batch is no mistake.
            self._restarts = None
            _log.warning(
                "The last loop left epoch %d after %d steps, so this one repeats its clips and crops. For "
                "new ones, call loader.set_epoch(epoch) before each loop, or use loader.endless().",
                self.epoch,
                self.step,
            )

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running.close()

    def _iterate(self, endless: bool) -> Iterator[Any]:
        asked = time.perf_counter()
        cursor, pipeline = self._cursor, self._pipeline
        self._stop()
        self._begin(endless)
        epoch = cursor.epoch
        planned = cursor.batches(more_epochs=endless or pipeline.fetch_rules is not None)
        self._running = resources = ExitStack()
        try:
            pipeline.forget_skips()
            last_epoch = math.inf if endless else epoch
            for built in pipeline.run(
                planned, last_epoch, cursor.plan().neighbour_steps, cursor.stand_ins, resources
            ):
                pipeline.counts.wait_seconds += time.perf_counter() - asked
                if built.planned.epoch != cursor.epoch:
                    pipeline.forget_skips()
                batch = pipeline.deliver(built)
                cursor.passed(built.planned)
                if not built.is_empty:
                    yield batch
                asked = time.perf_counter()
                if self._running is not resources:
                    if cursor.epoch > built.planned.epoch and not endless:
                        return  # set_epoch has moved on to a later epoch.
                    raise StateError(
                        "This iterator has ended, because the loader was since closed, moved or iterated "
                        "again. A loader has one position: for a second iteration, make a second loader."
                    )
            cursor.move_to(epoch + 1)
        finally:
            if self._running is resources and not self._is_python_ending():
                self._stop()
