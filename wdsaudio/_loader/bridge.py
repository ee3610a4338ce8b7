"""`transform` and `batch_transform` as steps."""

import pickle
from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import SettingsError
from .._batch.batch import Batch, Sample, Step
from .._batch.column import Column, Entry
from .._batch.samples import on_samples, require_dict
from .._dataset.columns import CONTEXT_KEYS
from ..transforms._compose import Compose, name_of, outputs_of
from ..transforms._placement import (
    first_built_in_on,
    run_in_loader,
    split_leading,
    suits_whole_batch,
    time_last_outputs,
)


class Steps(NamedTuple):
    """A loader's transforms, by where they run."""

    on_clips: list[Step]  # Before collation.
    in_worker: list[Step]
    in_training_thread: list[Step]
    runs_users_code: bool


def loader_steps(
    transform: Any,
    batch_transform: Any,
    *,
    on_cpu: bool,
    in_processes: bool,
    packed: Collection[str],
    audio_fields: Collection[str],
) -> Steps:
    first, rest = (Compose([] if given is None else given) for given in (transform, batch_transform))
    if step := first_built_in_on(packed, rest):
        raise SettingsError(
            f"Packed() lays the clips end to end in one row, so {name_of(step)} in batch_transform= "
            "would cross their borders. Move it to transform=, which runs on each clip before packing."
        )
    leading, later = split_leading(rest) if on_cpu else (None, rest)
    if in_processes and not _pickles(leading):
        leading, later = None, rest
    time_last = time_last_outputs(Compose(first, leading or []))
    is_built_in = suits_whole_batch(first, audio_fields)
    return Steps(
        [partial(_on_columns if is_built_in else _on_clips, first)] if first._steps else [],
        [partial(_on_dict, leading, time_last_outputs(first))] if leading else [],
        [partial(_on_dict, later, time_last)] if later and later._steps else [],
        not is_built_in,
    )


def _on_clips(steps: Compose, batch: Batch) -> Batch:
    return on_samples(batch, [partial(_on_clip, steps)])


def _on_clip(steps: Compose, sample: Sample) -> Sample:
    return steps(sample)


def _on_columns(steps: Compose, batch: Batch) -> Batch:
    if not all(step._column in batch for step in steps._steps[:1]):
        return _on_clips(steps, batch)
    audio = {name: batch.padded(name) for name in batch.audio_fields}
    others = {name: batch.columns[name] for name in ("key", "views_start") if name in batch}
    part = Batch(audio | others, batch.draws, batch.sample_rate, batch.epoch_seed, None, batch.allocate)
    part.rngs = batch.generators()
    _on_dict(steps, set(), part, [name for name, column in audio.items() if column.is_private])
    for name, column in audio.items():
        new = part.padded(name)
        pairs = zip(column.views or (), new.views or (), strict=True)
        views = column.views and tuple(old._replace(values=view.values) for old, view in pairs)
        batch.columns[name] = column._replace(values=new.values, views=views)
    for name in outputs_of(steps):
        batch.columns[name] = _added(part.padded(name), name in time_last_outputs(steps))
    return batch


def _added(column: Column, is_time_last: bool) -> Column:
    views = column.views and tuple(_added(view, is_time_last) for view in column.views)
    widths = np.full(len(column.values), column.values.shape[-1]) if is_time_last else None
    return Column(Entry(time_axis=-1 if is_time_last else 0), column.values, column.lengths, widths, views)


def _on_dict(steps: Compose, time_last: set[str], batch: Batch, private: Collection[str] = ()) -> Batch:
    given = require_dict(batch).as_dict()
    sample = given | batch.context() | {"rng": list(batch.generators())}
    changed = run_in_loader(
        steps, sample, lambda *shape: batch.allocate("features", shape), time_last, private
    )
    return batch.hand_over(
        {name: changed[name] for name in changed if name not in CONTEXT_KEYS or name in given}
    )


def _pickles(steps: Compose | None) -> bool:
    try:
        pickle.dumps(steps)
    except Exception:
        return False
    return True
