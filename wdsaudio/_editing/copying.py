"""Packing the clips of a `Dataset`: their stored bytes, transcoded if asked, with their current columns."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._base.hashing import Ints
from .._base.progress import Show, progress_bar
from .._base.threads import worker_count
from .._base.wording import option
from .._dataset.dataset import Dataset
from .._dataset.splitting import heritage_of
from .._format import Index, Schema, read_column
from .._ingest.packing.assembly import Assembler
from .._ingest.packing.destination import Destination
from .._ingest.packing.journal import job_of
from .._ingest.packing.publishing import exclusive
from .._ingest.packing.settings import checked_settings
from .._ingest.packing.sharding import write_shards
from .._ingest.packing.summary import Summary
from .._ingest.packing.tars import Clip
from .._storage import open_store
from .._storage.locations import Location
from .stored_clips import StoredClip, StoredClips, require_alike


def copy_dataset(
    dataset: Dataset,
    out: Location,
    *,
    shard_size: int | str | None = None,
    shard_clips: int | None = None,
    codec: str = "keep",
    sample_rate: int | None = None,
    group_by: str | None = None,
    overwrite: bool = False,
    append: bool = False,
    num_workers: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Summary:
    """Clips keep their order, unless `group_by` names a column whose equal values shall lie together."""
    settings = checked_settings(shard_size, shard_clips, codec, sample_rate, 0, False, "raise")
    workers = worker_count(num_workers)
    refuse_if(
        overwrite and append, f"Give {option('overwrite', True)} or {option('append', True)}, not both."
    )
    refuse_if(
        any(selection.excerpts for selection in dataset._selections),
        "Windows and segments have no stored bytes of their own to copy. Load them as they are, or write "
        "them out with wdsaudio.export() and pack that folder.",
    )
    order = np.arange(len(dataset)) if group_by is None else _grouped(dataset, group_by)
    store = open_store(out, storage_options)
    with exclusive(store) as is_locked, progress_bar() as show:
        destination = Destination(
            store, "append" if append else "overwrite" if overwrite else "create", is_locked
        )
        earlier = destination.earlier
        clips = StoredClips(dataset, read_column(earlier, "key") if earlier else None, codec, sample_rate)
        job = job_of(settings, group_by, append, clips.fingerprint())
        if summary := destination.published(job, ""):
            return summary
        if destination.overwritten and not _is_source(destination.overwritten, dataset):
            destination.require_no_added_columns()
        if earlier:
            clips.schema = _grown(earlier, clips.schema)
        journal = destination.begin(job, "", clips.schema)
        with closing(clips.read(order[journal.position :], workers)) as stored:
            assembled = _assembled(stored, clips.schema, journal.position, len(order), show)
            write_shards(destination, journal, settings, assembled, len(order))
        journal.finish(store, len(order))
        destination.publish(journal, heritage_of(dataset._selections, appended=append))
        return journal.summary(store)


def _is_source(overwritten: Index, dataset: Dataset) -> bool:
    """Whether the copy is of the dataset that it replaces, whose current columns it then holds."""
    place = os.path.realpath(overwritten.location)
    opened = [each.index for each in dataset._selections if os.path.realpath(each.index.location) == place]
    # A Dataset keeps what it opened, so a copy over its own folder would erase all that came since.
    if any(index.sections != overwritten.sections for index in opened):
        raise SettingsError(
            f"{overwritten.location} has changed since it was opened, and overwriting it would lose its new "
            "values or clips. Open it again, and choose the clips from that."
        )
    return bool(opened)


def _grouped(dataset: Dataset, column: str) -> Ints:
    name = dataset._stored_name(column)
    return np.argsort(
        np.concatenate([each.value_hashes(name) for each in dataset._selections]), kind="stable"
    )


def _grown(earlier: Index, schema: Schema) -> Schema:
    require_alike(earlier.schema, schema, earlier.location, "what is added")
    refuse_if(
        (earlier.schema.label_kind, schema.label_kind) == ("class", "classes"),
        f"The clips of {earlier.location} have one class each, and the added ones several. Keep them apart.",
    )
    return earlier.schema._replace(labels=tuple(dict.fromkeys(earlier.schema.labels + schema.labels)))


def _assembled(
    clips: Iterator[StoredClip], schema: Schema, first: int, total: int, show: Show
) -> Iterator[tuple[int, Clip]]:
    assembler = Assembler(schema)
    for position, clip in enumerate(clips, first):
        yield position, assembler.clip(*clip)
        show("Copying", position + 1, total)
