"""`pack` and `merge`: from a manifest to a dataset."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, cast

from .._base.errors import DataError, Error, ManifestError, SettingsError
from .._base.progress import Show, progress_bar
from .._base.scratch import Spool
from .._base.threads import worker_count
from .._base.wording import command, option
from .._dataset.dataset import Dataset
from .._dataset.sources import open_indexes
from .._format import INDEX_NAME, Index, open_index
from .._ingest.foreign import merge_index
from .._ingest.labels import LabelSurvey
from .._ingest.manifests import Row, read_manifest
from .._ingest.manifests.rows import BadRow
from .._ingest.packing.destination import Destination, nothing_to_append_to
from .._ingest.packing.journal import Journal, job_of
from .._ingest.packing.parts import merge_packs, open_part, require_no_dataset
from .._ingest.packing.preview import show_reading, survey_first_rows
from .._ingest.packing.publishing import exclusive
from .._ingest.packing.rejections import NOTHING_LEFT, rejection_error, rejection_lines, skip_hint, spelling
from .._ingest.packing.settings import PackSettings, Part, checked_settings, parse_part
from .._ingest.packing.sharding import made_clips, write_shards
from .._ingest.packing.summary import Summary
from .._ingest.packing.survey import Survey
from .._storage import Folder, is_url, open_store, split
from .._storage.locations import Location
from .._storage.options import require_scoped
from .committing import labels_in
from .copying import copy_dataset
from .exporting import open_export

logger = logging.getLogger("wdsaudio")


def pack(
    manifest: Location | Iterable[Mapping[str, Any] | Location] | Dataset,
    out: Location | None = None,
    *,
    root: Location | None = None,
    format: str | None = None,
    header: str | Sequence[str] | None = None,
    separator: str | None = None,
    audio_path: str | None = None,
    records: str | None = None,
    rename: str | Mapping[str, str] | None = None,
    join: Location | Sequence[Location] | None = None,
    encoding: str | None = None,
    audio_column: str | Sequence[str] | None = None,
    allow_missing: bool = False,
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
    group_by: str | None = None,
    on_error: str = "raise",
    dry_run: bool = False,
    overwrite: bool = False,
    append: bool = False,
    part: str | tuple[int, int] | None = None,
    scratch_size: int | str = "1GB",
    num_workers: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Summary:
    """Check every clip of a manifest and write WebDataset shards, with their index, to a folder or URL.

    Every clip is decoded once, so a bad file is found before training. If a pack is interrupted, the same
    call goes on from its finished shards; if it has finished, the same call finds its work done. Equal input,
    options and seed give equal bytes.

    Args:
        manifest: What lists the clips: a file, a folder, an archive, a pattern of paths, a URL of any of
            these, or an iterable of dicts or paths. A `Dataset`, or the place of a packed one, is copied in
            its order with its current columns, and with its stored bytes unless `codec` or `sample_rate` is
            given.
        out: The folder or URL to write to. A dry run needs none.
        root: The folder that relative paths start from. By default it is the manifest's folder, or else
            the working directory.
        format: The name of the manifest's format, such as "kaldi" or "segments", if it is not recognised.
        header: The columns of a list that has no header, such as "path,speaker,text".
        separator: The character between columns, or "tab", or "blanks" for runs of spaces and tabs.
        audio_path: The audio's path, made from a row's columns, such as "wavs/{id}.wav". A folder `**`
            stands for any depth, and exactly one file must fit.
        records: Where a JSON document keeps its rows, such as "data" or "audios.segments". A row inherits
            the columns of the objects that hold it.
        rename: New names for columns, such as {"caption": "text"} or "caption=text". A column's name
            decides its part: "id", "label", "text", "start" and so on.
        join: A table, or several, whose columns are added to the rows with the same id.
        encoding: The text's encoding, such as "gbk" or "utf-16". The default is UTF-8.
        audio_column: The column that holds the audio, or several, of which the first becomes "audio".
            For a pattern with {field}, the main field. "none" packs rows without audio.
        allow_missing: Store a further audio field that a clip lacks as absent. It then loads as silence.
        label_column: The column that holds the label.
        label_type: "class", "classes" (several a clip), "number" or "text", if not as inferred.
        labels: Class names in the order of their ids. Any other label is then an error.
        labels_from: A packed dataset whose class ids to take.
        shard_size: The most that a tar holds, in bytes or as in "256MB", which is the default.
        shard_clips: Clips a tar, in place of a size.
        codec: "keep" stores each file's own bytes; "flac", "wav" and "opus" encode the audio again.
        sample_rate: The rate to resample the audio to before it is stored.
        seed: Chooses the order of the clips.
        shuffle: False keeps the manifest's order.
        group_by: A column, such as "speaker". Clips with the same value are stored next to each other.
        on_error: "raise" stops at bad rows; "skip" packs the others and lists these in rejected.jsonl.
        dry_run: Print how the manifest is read, check its first 1,000 rows, and write nothing. No audio is
            decoded.
        overwrite: Replace the dataset in `out`, once the new one is complete. If that would delete annotated
            columns, it is an error.
        append: Add to the dataset in `out`. Its classes keep their ids, and clips that it has already are
            passed over.
        part: `(i, n)` or "i/n" packs part `i`, from 0, of `n`. `merge` then joins the parts.
        scratch_size: The most audio that waits in the temporary folder, for sources that are read in their
            own order: compressed archives, Parquet files, and recordings that are cut. More shuffles them
            better.
        num_workers: Threads that decode. The default is one a core.
        storage_options: Settings for remote storage, such as {"endpoint": "http://localhost:8333"}.

    Returns:
        What this call added: `location`, `clips`, `seconds`, `shards`, `size` in bytes, `labels`, `skipped`
        and `rejected_file`; and as `present`, the clips that an append passed over. After a dry run, the
        counts are 0. It can be given to `Loader` or `Dataset` in place of `out`.

    Raises:
        SettingsError: An argument cannot work, or `out` already holds another dataset.
        ManifestError: The manifest, or a file that it names, cannot be packed. `out` is left as it was.
        StorageError: Storage refused a request, or stayed unreachable.
    """
    settings = checked_settings(
        shard_size, shard_clips, codec, sample_rate, seed, shuffle, on_error, group_by, scratch_size
    )
    workers = worker_count(num_workers)
    if overwrite and append:
        raise SettingsError(f"Give {option('overwrite', True)} or {option('append', True)}, not both.")
    if part is not None and (overwrite or append):
        raise SettingsError(f"{option('part')} cannot overwrite or append. Pack the parts to a new folder.")
    description: dict[str, Any] = {
        "format": format,
        "root": root,
        "header": header,
        "separator": separator,
        "audio_path": audio_path,
        "records": records,
        "rename": rename,
        "join": join,
        "encoding": encoding,
        "audio_column": audio_column,
        "allow_missing": allow_missing or None,
        "label_column": label_column,
    }
    described = [name for name, value in description.items() if value is not None]
    if out is None and not dry_run:
        raise SettingsError(
            f"Name the folder or URL to write to, or look first with {option('dry_run', True)}."
        )
    require_scoped(storage_options, [manifest, root, out])
    if isinstance(manifest, Dataset) or (not described and _is_packed(manifest, storage_options)):
        changes: dict[str, object] = {
            "label_type": label_type,
            "labels": labels,
            "labels_from": labels_from,
            "part": part,
        }
        changes |= {"seed": seed, "dry_run": dry_run}
        unusable = (
            described
            + [name for name, value in changes.items() if value]
            + ["on_error"] * (on_error != "raise")
        )
        if unusable or out is None:
            raise SettingsError(
                f"A dataset is copied as it is, so leave out {option(unusable[0])}. To change "
                f"its classes, write it out with {command('export')} and pack that folder."
            )
        return copy_dataset(
            manifest if isinstance(manifest, Dataset) else Dataset(cast(str, manifest), storage_options),
            out,
            shard_size=shard_size,
            shard_clips=shard_clips,
            codec=codec,
            sample_rate=sample_rate,
            group_by=group_by,
            overwrite=overwrite,
            append=append,
            num_workers=num_workers,
            storage_options=storage_options,
        )
    files = Folder(".", storage_options)
    exported = None if described else open_export(manifest, files, storage_options)
    if exported and labels is None and label_type is None and labels_from is None and not append:
        label_type, labels = exported.label_type, exported.labels
    if labels_from is not None:
        if labels is not None:
            raise SettingsError(f"Give {option('labels')} or {option('labels_from')}, not both.")
        label_type, labels = _classes_of(labels_from, label_type, storage_options)
    share = Part(0, 1) if part is None else parse_part(part)

    def read(earlier: Index | None) -> tuple[Iterable[Row | BadRow], PackSettings, LabelSurvey]:
        """The rows, the settings with `group_by` as the rows call it, and the survey for their labels."""
        label_survey = LabelSurvey(label_type, labels, labels_in(earlier) if earlier else None)
        if exported:
            return exported.rows, replace(settings, main_audio=exported.main_audio), label_survey
        reading = read_manifest(
            manifest,
            several_labels=label_survey.takes_lists,
            class_names=label_survey.takes_names,
            label_is_described=bool(label_type or labels),
            files=files,
            **description,
        )
        show_reading(reading, printed=dry_run)
        label_survey.suggest(reading.classes or ())
        named = replace(settings, main_audio=next(iter(reading.description.audio_column or ()), "audio"))
        if reading.group_by and not settings.group_by:  # The turns of a dialogue.
            return reading, replace(named, group_by=reading.group_by, keeps_group_order=True), label_survey
        group_by = settings.group_by and reading.field_of(settings.group_by)
        return reading, replace(named, group_by=group_by), label_survey

    if dry_run or out is None:
        earlier = _index_to_grow(out, storage_options) if append and out is not None else None
        with files:
            _rehearse(*read(earlier), earlier, files, labelled=bool(label_type or labels))
        return Summary("", 0, 0.0, 0, 0, (), 0, None)
    store = open_store(out, storage_options)
    if part is not None:
        require_no_dataset(store)
        store = open_part(out, share, storage_options)

    with files, exclusive(store) as is_locked, progress_bar() as show:
        destination = Destination(
            store, "append" if append else "overwrite" if overwrite else "create", is_locked
        )
        destination.require_no_added_columns()
        earlier = destination.earlier
        rows, settings, label_survey = read(earlier)
        with closing(Survey(settings, share, label_survey, earlier, files)) as survey:
            survey.read(rows, show)
            survey.settle()
            _require_usable(survey, settings, earlier)
            job = job_of(
                settings, append, share.total, survey.labels.type, survey.schema, survey.content.digest()
            )
            stamps = survey.stamps.hexdigest()
            destination.gives_receipt = survey.sees_changes
            if summary := destination.published(job, stamps):
                return summary
            journal = destination.begin(job, stamps, survey.schema)
            if not earlier:
                survey.warn_of_repeats()
            _fill(
                destination, journal, survey, files, settings, None if part is None else share, workers, show
            )
            if earlier and journal.finished:  # Only now is it known whether the append adds anything.
                survey.warn_of_repeats()
        del survey  # It holds about 100 bytes a row, and writing the columns needs that room.
        if part is None:
            destination.publish(journal, exported.heritage if exported else None)
        return journal.summary(store)


def merge(out: Location, *, storage_options: Mapping[str, Any] | None = None) -> Summary:
    """Join the parts that `pack` or `index` wrote with `part=(i, n)` into one dataset. No audio is copied.

    Call it once, after every part has finished. If it is interrupted, call it again.

    Args:
        out: The folder or URL that all parts were packed to. It becomes the dataset, and the shards stay
            in their parts' folders.
        storage_options: The endpoint, credentials and other settings for a URL.

    Returns:
        The counts of the whole dataset. Rows that the parts skipped are listed in one `rejected.jsonl`.

    Raises:
        NotFoundError: A part is missing or unfinished. The message says which.
        DataError: The parts were packed from different manifests, files or options.
        SettingsError: `out` already holds a dataset.
    """
    return merge_index(out, storage_options) or merge_packs(out, storage_options)


def _is_packed(manifest: object, options: Mapping[str, Any] | None) -> bool:
    if not isinstance(manifest, str | os.PathLike):
        return False
    place = os.path.expanduser(manifest)
    name = split(place)[1]
    is_folder = "." not in name if is_url(place) else os.path.isfile(os.path.join(place, INDEX_NAME))
    try:
        return (is_folder or name == INDEX_NAME) and bool(open_indexes([place], options))
    except Error:  # A manifest may have such a name too.
        return False


def _index_to_grow(out: Location, options: Mapping[str, Any] | None) -> Index:
    with closing(open_store(out, options)) as store:
        if store.revision(INDEX_NAME) is None:
            raise nothing_to_append_to(store)
        return open_index(store)


def _rehearse(
    rows: Iterable[Row | BadRow],
    settings: PackSettings,
    label_survey: LabelSurvey,
    earlier: Index | None,
    files: Folder,
    labelled: bool,
) -> None:
    """Raises as a pack would, as far as the first rows can tell."""
    needed = filter(None, [settings.group_by, "label" if labelled else None])
    with closing(Survey(settings, Part(0, 1), label_survey, earlier, files)) as survey:
        ended = survey_first_rows(survey, rows, needed)
        # A list that is sorted by label may start with a whole class that is meant to be skipped.
        may_get_better = not ended and settings.on_error == "skip" and len(survey.rows) > 0
        if survey.usable or not may_get_better:
            _require_usable(survey, settings, earlier)


def _fill(
    destination: Destination,
    journal: Journal,
    survey: Survey,
    files: Folder,
    settings: PackSettings,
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
            with closing(made_clips(survey, files, settings, journal, workers, show)) as clips:
                write_shards(destination, journal, settings, clips, len(survey.order))
            for number, cause in sorted((number, cause) for _, number, cause in journal.rejected):
                row = survey.row(number)
                rejected.append(BadRow(row.place, spelling(row), cause))
            if len(journal.rejected) == len(survey.order) and part is None:
                raise rejection_error(rejected, NOTHING_LEFT)
        except (DataError, ManifestError, SettingsError):  # The input must change, so no run can use these.
            destination.abandon(journal)
            raise
        if len(rejected) and not journal.finished and part is None:
            journal.skipped = len(rejected)
            logger.warning(rejection_error(rejected, "The dataset has all the others already."))
        elif journal.rejected or len(rejected):
            journal.skipped, journal.rejected_name = len(rejected), destination.rejected_name(journal)
            with store.writer(journal.rejected_name) as file:
                for line in rejection_lines(rejected):
                    file.write(line)
            logger.warning(
                f"Skipped {len(rejected):,} of the rows: see {store.locate(journal.rejected_name)}."
            )
    journal.finish(store, len(survey.order))


def _require_usable(survey: Survey, settings: PackSettings, earlier: Index | None) -> None:
    if len(survey.rejected) and not survey.usable:
        raise rejection_error(survey.rejected, NOTHING_LEFT)
    if not survey.usable:
        raise ManifestError("The manifest lists no clips. Check that it is the right file or folder.")
    if earlier and earlier.schema.label_kind != survey.schema.label_kind:
        raise ManifestError(
            f"The clips in {earlier.location} have labels of the kind {earlier.schema.label_kind!r}, and the "
            f"new ones {survey.schema.label_kind!r}. Check {option('label_column')} and "
            f"{option('label_type')}, or pack apart."
        )
    if earlier and (clashes := sorted(survey.columns & earlier.added_shards.keys())):
        raise ManifestError(
            f"{earlier.location} has computed arrays named {clashes}, and the new rows have such columns. "
            f"Give them other names with {option('rename')}, and compute the arrays after the append."
        )
    if len(survey.rejected) and settings.on_error == "raise":
        raise rejection_error(survey.rejected, skip_hint())


def _classes_of(
    location: Location, label_type: str | None, options: Mapping[str, Any] | None
) -> tuple[str, list[str]]:
    schemas = [index.schema for index in open_indexes([location], options)]
    names = list(dict.fromkeys(name for schema in schemas for name in schema.labels))
    if not names:
        raise SettingsError(
            f"The dataset named by {option('labels_from')} has no class labels. Leave that out."
        )
    return label_type or schemas[0].label_kind, names
