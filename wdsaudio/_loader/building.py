"""Putting together what builds a loader's batches."""

import logging
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from .._base.arguments import refuse
from .._batch.assemble import Assembler
from .._batch.buffers import Buffers
from .._batch.builder import BatchBuilder
from .._batch.collate import Collate, joiner_of
from .._batch.fields import Fields
from .._batch.fitting import Fitting
from .._batch.locating import Locator
from .._batch.resolve import Resolver
from .._batch.stages import checked_stages
from .._batch.tracks import Tracks
from .._batch.transforming import Transforming
from .._dataset.selection import Selection
from .._runtime.device import checked_device
from .._runtime.pipeline import Pipeline
from .._runtime.processes import pickled
from .._runtime.reading import fetch_rules, open_readers

_log = logging.getLogger("wdsaudio")


def build_pipeline(
    selections: Sequence[Selection],
    fields: Fields,
    fitting: Fitting,
    settings: Any,
    *,
    buffered_clips: int,
    scattered: bool,
) -> Pipeline:
    """`buffered_clips` are those in this rank's shuffle buffers."""
    processing, workers, reading = settings.processing, settings.workers, settings.reading
    device, pin = checked_device(workers.device, workers.pin_memory)
    readers = open_readers(selections, fields, buffered_clips, reading.cache_dir, reading.cache_size)
    locator, pinned = Locator(selections, readers, fields), pin and not workers.in_processes
    transforming = Transforming(
        processing.transform,
        processing.batch_transform,
        Buffers(workers.depth + 2, pinned),
        on_cpu=device is None or device.type == "cpu",
        in_processes=workers.in_processes,
    )
    steps = settings.steps
    ordering: Any = SimpleNamespace(fitting=fitting, rows=steps.rows, lengths_column=steps.length)
    builder = batch_builder(
        locator,
        fields,
        ordering,
        sort=processing.sort,
        stages=processing.stages,
        transforming=transforming,
        collate=processing.collate_fn or Collate(),
        batches_at_once=workers.depth + 2,
        pinned=pinned,
        exact_crops=processing.exact_crops,
        skip=processing.on_error == "skip",
    )
    if workers.in_processes:
        pickled(builder)
    crops = bool(fitting.frames or fitting.max_frames)
    rules = fetch_rules(selections, locator, fields, reading.fetch, reading.memory_budget, crops, scattered)
    return Pipeline(
        builder,
        rules,
        workers.num_workers,
        workers.in_processes,
        workers.depth,
        pin,
        device,
        transforming,
        processing.max_skips,
        guards_text=False,
    )


def batch_builder(
    locator: Locator,
    fields: Fields,
    ordering: Any,
    *,
    sort: str | None,
    stages: Sequence[Any],
    transforming: Transforming,
    collate: Callable[[list[dict[str, Any]]], Any],
    batches_at_once: int,
    pinned: bool,
    exact_crops: bool,
    skip: bool,
) -> BatchBuilder:
    fitting, rows = ordering.fitting, ordering.rows
    refuse(
        rows.groups and (sort or stages),
        "sort and stages would break up the runs of rows that Groups makes. Leave them out.",
    )
    refuse(
        sort and not fields.audio,
        "sort orders a batch by the length of its audio, and this loader reads none.",
    )
    packed = _packed_column(ordering, fields) if rows.packed else None
    refuse(
        packed and isinstance(collate, Collate) and packed in joiner_of(collate).lists,
        f"Packed() lays {packed!r} end to end, so Collate cannot keep it as a list. Leave it out of lists=.",
    )
    _warn_of_whole_texts(locator, fields)
    pad_of = joiner_of(collate).padding if isinstance(collate, Collate) else lambda _: 0
    tracks = Tracks.of(fields, fitting, rows, packed == "audio", pad_of)
    buffers = Buffers(batches_at_once * (len(tracks.tracks) + rows.packed), pinned)
    assembler = Assembler(
        fields, fitting, tracks, checked_stages(stages), transforming, collate, packed, buffers
    )
    resolver = Resolver(fitting, tracks, fields.crop_step, sort)
    return BatchBuilder(locator, resolver, fields, assembler, buffers, exact_crops=exact_crops, skip=skip)


def _warn_of_whole_texts(locator: Locator, fields: Fields) -> None:
    if whole := [
        name for each in locator.excerpts.values() for name in fields.texts if name not in each.kinds
    ]:
        _log.warning(
            "Each window or segment gets the %r of its whole recording, which does not match its audio. "
            'Leave it out of columns=, or store timed words and declare them with Field(kind="spans").',
            whole[0],
        )


def _packed_column(ordering: Any, fields: Fields) -> str:
    if ordering.lengths_column is None:
        return "audio"
    sequence = fields.sequence_named(ordering.lengths_column)
    refuse(
        sequence is None,
        f"Packed() lays the column in length= end to end, so {ordering.lengths_column!r} must be an array or "
        "a list of numbers, and among columns=.",
    )
    return str(sequence)
