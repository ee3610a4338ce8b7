"""`pack`: from a manifest to a dataset."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from importlib.metadata import version
from typing import Any

import xxhash

from .._base.errors import ManifestError, SettingsError
from .._base.progress import Show, progress_bar
from .._base.threads import worker_count
from .._dataset.sources import open_indexes
from .._format import Index
from .._ingest.labels import Labels, LabelSurvey
from .._ingest.manifests import read_manifest
from .._ingest.manifests.rows import BadRow
from .._ingest.packing.destination import Destination, exclusive
from .._ingest.packing.journal import JOURNAL_NAME, Journal
from .._ingest.packing.parts import Location, open_part, require_no_dataset
from .._ingest.packing.rejections import SKIP_HINT, rejection_error, rejection_lines, spelling
from .._ingest.packing.settings import Part, Settings, checked_settings, parse_part
from .._ingest.packing.sharding import Sharder
from .._ingest.packing.spool import Spool
from .._ingest.packing.summary import Summary
from .._ingest.packing.survey import Survey
from .._storage import open_store

logger = logging.getLogger("wdsaudio")
_NOTHING_LEFT = "No clip is left to pack."


def pack(
    manifest: Location | Iterable[Mapping[str, Any]],
    out: Location,
    *,
    root: Location | None = None,
    format: str | None = None,
    audio_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    label_type: str | None = None,
    labels: str | Sequence[str | int] | None = None,
    labels_from: Location | None = None,
    shard_size: int | str | None = None,
    shard_clips: int | None = None,
    codec: str = "keep",
    sample_rate: int | None = None,
    seed: int = 0,
    shuffle: bool = True,
    on_error: str = "raise",
    overwrite: bool = False,
    append: bool = False,
    part: str | tuple[int, int] | None = None,
    num_workers: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Summary:
    """Check every clip of a manifest and write WebDataset shards, with their index, to a folder or URL.

    `manifest` is a file, a URL, a folder or an iterable of dicts. The options are those of `wdsaudio pack`.
    If a pack is interrupted, the same call goes on from its finished shards.
    """
    settings = checked_settings(shard_size, shard_clips, codec, sample_rate, seed, shuffle, on_error)
    workers = worker_count(num_workers)
    if overwrite and append:
        raise SettingsError("Give --overwrite or --append, not both.")
    if part is not None and (overwrite or append):
        raise SettingsError("--part cannot overwrite or append. Pack the parts to a new folder.")
    if labels_from is not None:
        if labels is not None:
            raise SettingsError("Give --labels or --labels-from, not both.")
        label_type, labels = _classes_of(labels_from, label_type, storage_options)
    share = Part(0, 1) if part is None else parse_part(part)
    store = open_store(out, storage_options)
    if part is not None:
        require_no_dataset(store)
        store = open_part(out, share, storage_options)

    with exclusive(store), progress_bar() as show:
        destination = Destination(store, "append" if append else "overwrite" if overwrite else "create")
        earlier = destination.earlier
        label_survey = LabelSurvey(label_type, labels, _labels_in(earlier) if earlier else None)
        with closing(Survey(settings, share, label_survey, earlier)) as survey:
            rows = read_manifest(
                manifest,
                format=format,
                root=root,
                audio_column=audio_column,
                label_column=label_column,
                storage_options=storage_options,
            )
            survey.read(rows, show)
            survey.settle()
            _require_usable(survey, settings, earlier)
            recipe = (version("wdsaudio"), settings, append, share.total, survey.labels.type)
            job = xxhash.xxh3_128_hexdigest(ascii(recipe).encode() + survey.content.digest())
            stamps = survey.stamps.hexdigest()
            if journal := destination.published(job, stamps):
                store.delete(JOURNAL_NAME)
                return journal.summary(store)
            journal = destination.begin(job, stamps, survey.schema)
            survey.warn_of_repeats()
            _fill(destination, journal, survey, settings, None if part is None else share, workers, show)
        if part is None:
            destination.publish(journal)
        return journal.summary(store)


def _fill(
    destination: Destination,
    journal: Journal,
    survey: Survey,
    settings: Settings,
    part: Part | None,
    workers: int,
    show: Show,
) -> None:
    """Write the shards and the list of rejected rows."""
    store = destination.store
    with closing(Spool[BadRow]()) as none_yet:
        # Every part sees the manifest's own faults, and the first reports them.
        rejected = none_yet if part and part.number else survey.rejected
        try:
            Sharder(survey, settings, journal, workers, show).write(store)
            for number, cause in sorted((survey.order[at], cause) for at, cause in journal.rejected):
                row = survey.row(number)
                rejected.append(BadRow(row.place, spelling(row), cause))
            if not journal.finished and part is None:
                raise rejection_error(rejected, _NOTHING_LEFT)
        except (ManifestError, SettingsError):  # The input has to change, so no run can use these shards.
            destination.abandon(journal)
            raise
        if journal.rejected or len(rejected):
            journal.skipped, journal.rejected_name = len(rejected), destination.rejected_name(journal)
            with store.writer(journal.rejected_name) as file:
                for line in rejection_lines(rejected):
                    file.write(line)
            logger.warning(
                f"Skipped {len(rejected):,} of the rows: see {store.locate(journal.rejected_name)}."
            )
    journal.complete = True
    journal.save(store)


def _require_usable(survey: Survey, settings: Settings, earlier: Index | None) -> None:
    if len(survey.rejected) and not survey.usable:
        raise rejection_error(survey.rejected, _NOTHING_LEFT)
    if not survey.usable:
        raise ManifestError("The manifest lists no clips. Check that it is the right file or folder.")
    if earlier and earlier.schema.label_kind != survey.schema.label_kind:
        raise ManifestError(
            f"The clips in {earlier.location} have labels of the kind {earlier.schema.label_kind!r}, and the "
            f"new ones {survey.schema.label_kind!r}. Check --label-column and --label-type, or pack apart."
        )
    if len(survey.rejected) and settings.on_error == "raise":
        raise rejection_error(survey.rejected, SKIP_HINT)


def _labels_in(index: Index) -> Labels:
    if index.schema.label_kind != "none":
        return Labels(index.schema.label_kind, index.schema.labels)
    kinds = {kind for segment in index.segments for kind in segment.fields.get("label", ())}
    return Labels("text" if "text" in kinds else "number" if kinds & {"float", "floats"} else None)


def _classes_of(
    location: Location, label_type: str | None, options: Mapping[str, Any] | None
) -> tuple[str, list[str]]:
    schemas = [index.schema for index in open_indexes([location], options)]
    names = list(dict.fromkeys(name for schema in schemas for name in schema.labels))
    if not names:
        raise SettingsError("The dataset named by --labels-from has no class labels. Leave the option out.")
    return label_type or schemas[0].label_kind, names
