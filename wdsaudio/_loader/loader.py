"""`Loader`: exact, resumable batches."""

import inspect
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NoReturn, Self

import torch
from webdataset.utils import PipelineStage

from .._base.arguments import checked_int, refuse_if
from .._base.errors import SettingsError
from .._base.hashing import seed_of
from .._batch.fields import Field
from .._batch.fitting import Within
from .._dataset.dataset import Dataset, Source
from .._plan.cursor import Cursor
from .._plan.forecast import forecast
from .._plan.rows import RowKind
from .._plan.state import ClassIds, State
from .._runtime.ranks import Ranks
from .._runtime.stats import Stats, Totals
from .arguments import clips_to_load, fields_of, fitting_of, warn_of_scattered_values
from .building import build_pipeline
from .class_ids import Numbering
from .mix import Mix
from .ordering import Ordering
from .resuming import resumed
from .runner import Runner
from .settings import Settings
from .sources import opened


class _NotADataset(SettingsError, TypeError):
    """A TypeError too, which is what code that probes for a sequence expects."""


class _Fixed(SettingsError, AttributeError):
    """An AttributeError too, as for any attribute that cannot be set."""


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
    and metrics. With several datasets, `"source_index"` is the place of each clip's in the list. With a
    `Mix`, `"source_name"` names its source instead. The dataset's columns follow under their own names.

    A sample, as `transform` and `collate_fn` get it, has the same keys for one clip, with `"audio"` as a
    tensor `[C, T]`. It also has `"rng"` (the clip's `numpy.random.Generator`), `"sample_rate"`,
    `"epoch_seed"` and `"audio_fields"`, which `Collate` leaves out of the batch.

    Args:
        source: A folder, an `index.json`, a URL, a brace pattern, a `Dataset`, a list of these, or a `Mix`.
        batch_size: Clips in a batch, on each rank. With a budget, the most.
        batch_seconds: The most audio in a batch, padding included. Clips of like length then come together.
        batch_tokens: The most tokens in a batch, padding included. Give any of these three, and all hold.
        length: What `batch_tokens` or `bucket` measures: a column of whole numbers, or an array or list
            column, whose first axis counts. Or a weighted sum of such and of the audio's seconds, as in
            `{"seconds": 50, "text_tokens": 1}`.
        rows: `Views`, `Groups`, `Partner`, `Packed`, `Sequences`, `Stems` or a list of them, for rows that
            are more than one crop.
        bucket: With `batch_size` and whole clips, puts clips of like length together.
        sort: `"ascending"` or `"descending"` orders a batch's rows by length.
        seconds: The length that clips are fitted to; or a range `(shortest, longest)`, from which each step
            draws one length for all ranks; or None for whole clips, padded to the batch's longest.
        sample_rate: Resamples to this rate. By default the data's, if it has only one.
        channels: Mixes to this many channels.
        crop: Where a longer clip is cut: `"random"`, `"center"`, `"start"`, or `Within(column)`.
        short: How a clip shorter than `seconds` is fitted: `"repeat"`, or `"pad"` with zeros.
        max_seconds: A cap on the length of clips.
        too_long: What happens past `max_seconds`: `"crop"` or `"drop"`. Data with text must say which.
        pad_to_multiple: A batch's frames are a multiple of this.
        speed: Up to 64 factors from 0.25 to 4 that change tempo and pitch. Each clip takes them in turn,
            epoch by epoch.
        exact_crops: Whether a crop of Opus or AAC must equal that slice of the whole clip bit for bit.
            Such a crop is decoded from the start of its file. By default a crop seeks, and differs far less
            than the codec's own error.
        audio: False delivers the other columns alone, and reads no audio.
        columns: The columns to deliver; by default all that match the audio as it is cut.
            Others are not decoded. Naming `"speed"` adds each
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
    """

    def __init__(
        self,
        source: Source | Mix,
        batch_size: int | None = None,
        *,
        batch_seconds: float | None = None,
        batch_tokens: int | None = None,
        length: str | Mapping[str, float] | None = None,
        rows: RowKind | Sequence[RowKind] | None = None,
        bucket: bool = False,
        sort: Literal["ascending", "descending"] | None = None,
        seconds: float | tuple[float, float] | None = None,
        sample_rate: int | None = None,
        channels: int = 1,
        crop: Literal["random", "center", "start"] | Within = "random",
        short: Literal["repeat", "pad"] = "repeat",
        max_seconds: float | None = None,
        too_long: Literal["crop", "drop"] | None = None,
        pad_to_multiple: int = 1,
        speed: Sequence[float] = (1.0,),
        exact_crops: bool = False,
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
        settings = Settings.of(locals())
        settings.require_no_clash()
        self._ranks = Ranks(rank, world_size, group)
        dataset, tree = opened(source, storage_options)
        settings = replace(settings, reads_audio=settings.audio.audio and bool(dataset._columns.audio))
        settings.require_no_clash()

        fitting = fitting_of(settings, dataset)
        self._columns, self._dataset = dataset._columns, clips_to_load(settings, dataset)
        selections = self._dataset._selections
        self._ordering = ordering = Ordering.of(dataset, settings, tree, fitting)
        self._fresh_planner, self._sources = ordering.planner(selections)
        added = self._sources.columns
        wanted = fields_of(settings, self._dataset, self._columns, fitting, columns, fields or {}, added)
        self._numbering = Numbering(selections, dataset._numbered or None if labels is None else labels)
        self._number_classes(self._numbering.names, self._numbering.ids)
        self._cursor = Cursor(self._fresh_planner, partial(ordering.locate, self._ranks))
        shape = ordering.locate(self._ranks)[1]
        self._fresh_planner.batching.require_plannable(shape)

        pipeline = build_pipeline(
            selections,
            wanted,
            fitting,
            settings,
            buffered_clips=ordering.buffer(selections) * shape.stretches_per_rank,
            scattered=ordering.scattered,
            constants=added,
        )
        self._runner = Runner(self._cursor, pipeline, self._ranks, self._numbering)
        warn_of_scattered_values(self._dataset, settings.steps.rows)
        for selection in selections:
            selection.index.store.close()
        if wanted.has_classes:
            self._numbering.open()

    def __setattr__(self, name: str, value: Any) -> None:
        # A subclass may keep attributes of its own under the arguments' names.
        if type(self) is Loader and name in _ARGUMENTS:
            raise _Fixed(
                f"A Loader's {name} is fixed when it is made. Make another Loader, and give it this one's "
                "state_dict() to go on from here."
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        cursor, (rank, world_size), count = self._cursor, self._ranks.resolve(), len(self._sources.names)
        steps = self._ordering.steps
        limits = ", ".join(f"{name}={getattr(steps, name):g}" for name in steps.limits)
        data = f"{count:,} sources" if count > 1 else self._dataset._selections[0].index.location
        return (
            f"<wdsaudio.Loader of {len(self._dataset):,} clips from {data}, {limits}, rank {rank} of "
            f"{world_size}, at step {cursor.step:,} of {cursor.epoch_steps():,} in epoch {cursor.epoch}>"
        )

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
        return self._runner.iterate(False, self._facts)

    def endless(self) -> Iterator[Any]:
        """Batches from the current position on, through epoch after epoch."""
        return self._runner.iterate(True, self._facts)

    def run(self) -> Iterator[Any]:
        """The same as `iter(loader)`. A `webdataset.DataPipeline` calls it on its source."""
        return iter(self)

    @property
    def dataset(self) -> Dataset:
        """The `Dataset` that is loaded. Its `labels` are the class names by id."""
        return self._dataset

    @property
    def epoch(self) -> int:
        """The current epoch, from 0. It moves on when an iteration ends."""
        return self._cursor.epoch

    @property
    def step(self) -> int:
        """The batches of this epoch that were delivered."""
        return self._cursor.step

    @property
    def global_step(self) -> int:
        """The batches that were delivered over all epochs. A state keeps it, also under a new mix."""
        return self._cursor.steps_before + self._cursor.step

    @property
    def steps_left(self) -> int:
        """The batches of this epoch that are still to come."""
        return self._cursor.steps_left()

    @property
    def sample_rate(self) -> int:
        """The rate of the batches' audio."""
        return self._ordering.fitting.sample_rate

    @property
    def stats(self) -> Stats:
        """A snapshot of this rank's counters.

        They are `clips`, `fillers`, `skips`, `audio_seconds`, `padding_seconds`, `bytes_read`, `retries`,
        `wait_seconds`, which is the time that the loop has waited for data, and `sources`, which has the
        `clips` and `seconds` of each source.
        """
        return self._runner.pipeline.stats()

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
        refuse_if(
            step is None and not self.step,
            "No batch of this epoch was delivered yet, so there is no latest step. Name one, as in "
            "totals(0).",
        )
        return Totals(*self._cursor.totals(self.step - 1 if step is None else step))

    def plan(self, steps: int | None = None) -> Any:
        """What each source will give to all ranks in the coming steps. No audio is read.

        The result is exact for up to 5 million clips in up to 1,000 epochs. For a longer run it has the
        figures of as many average epochs.

        Args:
            steps: The steps from the next batch on. By default the rest of its epoch.

        Returns:
            A `pyarrow.Table` with a row for each source of the `Mix`, or each place in the list: its
            `source`, `clips`, `seconds` after cropping, `share` in the top level's unit, and `passes`, which
            is how often each of its clips comes.
        """
        sources = self._sources
        with self._runner.at_next_batch():
            steps = self.steps_left if steps is None else checked_int("steps", steps, 0)
            found = forecast(self._cursor, steps, len(sources.names), sources.lengths)
        return sources.table(found, self.sample_rate)

    def peek(self, which: Literal["next", "largest"] = "next") -> Any:
        """A batch of this rank, without moving the position or asking the other ranks.

        Args:
            which: `"next"` is the batch that comes next. `"largest"` is the one of this epoch, or of its
                first 100,000 steps, with the most padded tokens if there is a `length`, and otherwise the
                most padded audio. A training step on it tests the GPU's memory.
        """
        return self._runner.peek(which, copy(self._runner.pipeline), self._ordering.steps.rows.packed)

    def show(self, path: str | os.PathLike[str] | None = None) -> None:
        """Show the next batch as the model gets it, with players and spectrograms. The position stays.

        Args:
            path: An HTML file to write. By default the batch appears in the notebook, or outside one goes to
                a temporary file whose name is printed.
        """
        from .._inspection.preview import show_batch  # Training needs none of what this imports.

        pipeline = copy(self._runner.pipeline)
        seen = pipeline.keep_batches()
        self._runner.peek("next", pipeline, packed=False)
        show_batch(seen[0], self.dataset.labels, path)

    def set_epoch(self, epoch: int) -> None:
        """Go to the top of an epoch. Naming the current epoch keeps a loaded position.

        Args:
            epoch: The epoch, from 0.

        Raises:
            StateError: A position was just loaded, and lies in a later epoch. `seek` goes back on purpose.
        """
        self._runner.set_epoch(checked_int("epoch", epoch, 0))

    def seek(self, epoch: int, step: int = 0) -> None:
        """Move to a place in an epoch that ran with these settings and this world size.

        Args:
            epoch: The epoch, from 0.
            step: How many of its batches count as delivered.
        """
        self._runner.seek(epoch, step)

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches delivered so far, as JSON data that is equal on all ranks."""
        return self._state_later()()

    def load_state_dict(self, state: Mapping[str, Any], *, new_mix: bool = False) -> None:
        """Go on from a saved position, on any world size and batch size. Classes keep their saved ids.

        Args:
            state: What `state_dict` returned.
            new_mix: Lets the state have other weights or sources. Each source then goes on where it stood,
                and a new epoch begins. If nothing has changed, this is an ordinary resume.

        Raises:
            StateError: The data or the settings have changed so that the state would mean other clips.
        """
        now = self.dataset._selections
        found = resumed(State.checked(state), now, self._ordering, self._fresh_planner, new_mix)
        names, ids = self._numbering.resumed(found.state, found.data)
        self._cursor.load(found.state.position, found.planner, found.later, found.state.steps_before)
        self._runner.resume()
        if names != self.dataset.labels:
            self._runner.pipeline.close()  # Worker processes hold the old ids.
        self._number_classes(names, ids)

    def close(self) -> None:
        """End all threads and worker processes and free the buffers. The loader can be used again."""
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _state_later(self) -> Callable[[], dict[str, Any]]:
        """A function that gives the state of this moment. Under a mix, that takes some time for each rank."""
        state, progress = self._state(), self._cursor.progress_later()
        return lambda: state._replace(sources=progress()).as_data()

    def _state(self) -> State:
        cursor = self._cursor
        return State(
            cursor.position,
            **cursor.planner.origin,
            class_ids=self._class_ids,
            steps_before=cursor.steps_before,
            start=cursor.planner.start,
            sources=None,
        )

    def _number_classes(self, names: list[str], ids: ClassIds) -> None:
        self._class_ids = ids
        self.dataset._number_classes(names)
        self._columns.number_classes(names)

    def _facts(self) -> dict[str, Any]:
        """All that ranks must agree on."""
        state, shape = self._state().as_data(), self._ordering.locate(self._ranks)[1]
        return {
            **state.pop("settings"),
            **state,
            "steps_before": None,  # It changes no batch.
            "start": seed_of(json.dumps(state["start"], sort_keys=True)),
            "the batch size": shape.limits or shape.batch,
            "virtual ranks a rank": shape.stretches_per_rank,
            "step_multiple": shape.step_multiple,
            "seconds, in frames": self._ordering.fitting.frames,
        }


_ARGUMENTS = {*inspect.signature(Loader).parameters, "dataset"}
