"""Putting together the parts that turn a loader's planned batches into tensors."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from .._base.arguments import names, refuse_if
from .._base.errors import SettingsError
from .._batch.batch import Batch, Step
from .._batch.buffers import Buffers
from .._batch.builder import Builder
from .._batch.collate import Joining, joining_of
from .._batch.fields import Fields
from .._batch.fill import Filler
from .._batch.fitting import Fitting
from .._batch.layout import Layout
from .._batch.locate import Locator
from .._batch.resolve import Resolver
from .._batch.samples import checked_stages, collated_by
from .._dataset.dataset import Dataset
from .._dataset.events import EventError, parse_events
from .._dataset.selection import Selection
from .._runtime.device import checked_device
from .._runtime.pipeline import Pipeline
from .._runtime.processes import pickled
from .._runtime.reading import fetch_rules, open_readers
from ..transforms._compose import loader_steps
from .settings import Settings


def build_pipeline(
    selections: Sequence[Selection],
    fields: Fields,
    fitting: Fitting,
    settings: Settings,
    *,
    buffered_clips: int,
    scattered: bool,
    constants: Mapping[str, Sequence[Any]] | None = None,
) -> Pipeline:
    """`buffered_clips` are those in this rank's shuffle buffers. `constants` is as `Layout` takes it."""
    processing, workers, reading = settings.processing, settings.workers, settings.reading
    rows, joining = settings.steps.rows, joining_of(processing.collate_fn)
    packed = _packed_column(settings.steps.packed_length, fields, joining) if rows.packed else None
    layout = Layout(
        fields,
        fitting,
        rows,
        joining or Joining(),
        named=names(processing.columns or ()),
        main_names=[each.schema.main_audio for each in selections],
        packed=packed,
        datasets=1 if constants else len(selections),  # A Mix names its sources instead.
        constants=constants or {},
    )
    refuse_if(
        settings.audio.speed != (1,) and any(each.aligned for each in layout.role_fields),
        "speed would shift a partner's audio against its columns that have a rate.",
    )
    if column := layout.crops[0].within:
        _require_events(selections, column)
    readers = open_readers(selections, layout, buffered_clips, reading.cache_dir, reading.cache_size)
    locator = Locator(selections, readers, layout.members())

    device, pin = checked_device(workers.device, workers.pin_memory)
    stages = checked_stages(processing.stages)
    steps = loader_steps(
        processing.transform,
        processing.batch_transform,
        on_cpu=device is None or device.type == "cpu",
        in_processes=workers.in_processes,
        packed=layout.packed if joining else (),
        has_stems=bool(settings.steps.rows.stems),
    )
    join = layout.joining._replace(packed=steps.packed).join
    collate: Step = join if joining else partial(collated_by, processing.collate_fn)
    runs_users_code = bool(stages) or steps.runs_users_code or joining is None
    builder = Builder(
        Resolver(layout, locator, processing.sort, processing.exact_crops, as_lists=runs_users_code),
        Filler(layout, locator, processing.exact_crops),
        Buffers(workers.depth + 2, pin and not workers.in_processes),
        stages,
        [
            *steps.on_clips,
            collate,
            *[_with_new_draws] * (processing.batch_transform is not None),
            *steps.in_worker,
        ],
        has_later_steps=bool(steps.in_training_thread),
        runs_users_code=runs_users_code,
        skips_damage=processing.on_error == "skip",
        group_rows=rows.groups.size if rows.groups else 0,
        full_size=(settings.steps.batch_size or 0) * settings.steps.drop_last,
    )
    if workers.in_processes:
        pickled(builder)
    return Pipeline(
        builder,
        fetch_rules(
            selections,
            locator,
            layout,
            reading.fetch,
            reading.memory_budget,
            scattered,
            processing.exact_crops,
        ),
        workers=workers.num_workers,
        in_processes=workers.in_processes,
        depth=workers.depth,
        pin_memory=pin,
        device=device,
        later_steps=steps.in_training_thread,
        joining=joining,
        max_skips=processing.max_skips,
    )


def _with_new_draws(batch: Batch) -> Batch:
    """So that `batch_transform` does not repeat the draws of `transform`."""
    batch.stream, batch.rngs = 1, None
    return batch


def _require_events(selections: Sequence[Selection], column: str) -> None:
    def is_empty(value: Any) -> bool:
        try:
            return value is None or not parse_events(value).stored
        except EventError as error:
            raise SettingsError(f"Within needs a column of timed events, and {column!r} {error}.") from None

    count = 0
    for each in selections:
        if not any(column in fields for fields, _ in each.summaries()):
            count += len(each)
            continue
        # The index knows which lists are empty. Events that are cut to windows, or are JSON text, need more.
        unsure = each if each.source.inherits else each.keep(each.column(f"length:{column}") == 0)
        count += sum(map(is_empty, Dataset._of([unsure]).column(column))) if len(unsure) else 0
    refuse_if(
        count,
        f"Within cannot place the crops of clips without an event in {column!r}: {count:,}. Leave them out "
        f"with dataset.filter(where={{{column!r}: lambda lists: [bool(events) for events in lists]}}).",
    )


def _packed_column(length: str | None, fields: Fields, joining: Joining | None) -> str:
    packed = "audio" if length is None else fields.sequence_named(length)
    refuse_if(
        packed is None,
        f"Packed() lays the column in length= end to end, so {length!r} must be an array or a list of "
        "numbers, and among columns=.",
    )
    refuse_if(
        joining and packed in joining.lists,
        f"Packed() lays {packed!r} end to end, so Collate cannot keep it as a list. Leave it out of lists=.",
    )
    return str(packed)
