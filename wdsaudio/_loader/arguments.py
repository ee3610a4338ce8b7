"""What a Loader's arguments come to, given its dataset: the audio's shape, the clips and the columns."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from .._base.arguments import names, refuse_if
from .._batch.fields import Field, Fields
from .._batch.fitting import Fitting
from .._batch.views import view_seconds
from .._dataset.columns import OWN_KEYS, Columns
from .._dataset.dataset import Dataset
from .._dataset.selection import Mask
from .._plan.rows import Partner, Rows
from .._runtime.reading import warn_if_ungrouped
from .columns import PlanColumns, source_rates
from .sequences import whole_sequences
from .settings import Settings
from .withholding import delivery

_log = logging.getLogger("wdsaudio")


def fitting_of(settings: Settings, dataset: Dataset) -> Fitting:
    audio, rates, views = settings.audio, source_rates(dataset._selections), view_seconds(settings.steps.rows)
    refuse_if(
        audio.sample_rate is None and settings.reads_audio and len(rates) > 1,
        f"The clips have several sample rates ({rates}). Choose one with sample_rate=.",
    )
    stored_rate = rates[0] if rates else 16_000  # Without audio, any rate will do.
    return Fitting.checked(
        views[0] if views else audio.seconds,
        stored_rate if audio.sample_rate is None else audio.sample_rate,
        audio.channels,
        audio.crop,
        audio.short,
        audio.max_seconds,
        audio.pad_to_multiple,
    )


def clips_to_load(settings: Settings, dataset: Dataset) -> Dataset:
    """The dataset without the clips that `too_long="drop"` and `Partner(alone="drop")` leave out."""
    audio, partners, sequences = settings.audio, settings.steps.rows.partners, settings.steps.rows.sequences
    if audio.max_seconds is not None and audio.too_long == "drop":
        slowest = min(audio.speed)
        seconds = np.concatenate([each.durations() for each in dataset._selections])
        kept = dataset._keep(whole_sequences(dataset, seconds <= audio.max_seconds * slowest, sequences))
        at_speed = "" if slowest == 1 else f" at speed {slowest:g}"
        dataset = _logged(dataset, kept, f"as longer than {audio.max_seconds:g} s{at_speed}")
    refuse_if(not len(dataset), "No clip is left to load. Loosen the filter or max_seconds.")
    # Dropping a clip for one partner can leave another clip alone for a second.
    before = None
    while before != (before := len(dataset)):
        for partner in (each for each in partners if each.alone == "drop"):
            kept = dataset._keep(whole_sequences(dataset, ~_alone(dataset, partner), sequences))
            refuse_if(not len(kept), f"No clip has another that could be its {partner.name!r}.")
            dataset = _logged(dataset, kept, f"that have no {partner.name!r}")
    for partner in (each for each in partners if each.alone is None):
        refuse_if(
            count := int(_alone(dataset, partner).sum()),
            f"{count:,} clips share their {partner.column or 'dataset'!r} with no other, so each would be "
            f'its own {partner.name!r}. Say Partner(alone="drop") to leave them out, or alone="self".',
        )
    return dataset


def fields_of(
    settings: Settings,
    dataset: Dataset,
    known: Columns,
    fitting: Fitting,
    columns: Collection[str] | None,
    fields: Mapping[str, Field],
    added: Collection[str],
) -> Fields:
    """The stored columns that are delivered. `added` are those that a `Mix` adds to every batch."""
    stored = {*map(known.output_name, (*known.audio, *known.arrays, *known.kinds)), *OWN_KEYS}
    for name in added:
        is_left_out = name == "source_name" and columns is not None and name not in columns
        refuse_if(
            name in stored and not is_left_out,
            f"The Mix would add the column {name!r}, which the clips already have. "
            + ("Name the others in columns=." if name == "source_name" else "Give the tag another name."),
        )
    if columns is not None and added:
        columns = [name for name in names(columns) if name not in added]
    audio, processing = settings.audio, settings.processing
    columns, fields = delivery(
        dataset,
        columns,
        fields,
        audio=settings.reads_audio,
        fitting=fitting,
        speeds=audio.speed,
        too_long=audio.too_long,
        transforms=[processing.transform, processing.batch_transform],
    )
    wanted = Fields(known, columns, fields, fitting.sample_rate, settings.reads_audio)
    replace(settings, has_timed_fields=bool(wanted.aligned)).require_no_clash()
    return wanted


def warn_of_scattered_values(dataset: Dataset, rows: Rows) -> None:
    kinds = {
        kind.column: type(kind).__name__
        for kind in (*rows.partners, rows.groups, rows.sequences)
        if kind and kind.column
    }
    for column, kind in kinds.items():
        for selection in dataset._selections:
            warn_if_ungrouped(selection, column, dataset._stored_name(column), kind)


def _alone(dataset: Dataset, partner: Partner) -> Mask:
    if partner.column is None:
        return np.full(len(dataset), len(dataset) == 1)
    values = PlanColumns(dataset._selections).kinds(partner.column, needed_by="Partner")
    alone: Mask = (np.bincount(values) == 1)[values]
    return alone


def _logged(dataset: Dataset, kept: Dataset, reason: str) -> Dataset:
    if len(kept) < len(dataset):
        _log.warning("Dropped %d of %d clips %s.", len(dataset) - len(kept), len(dataset), reason)
    return kept
