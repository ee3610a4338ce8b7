"""`export`: a dataset as loose files and a manifest, and reading such a folder back for `pack`.

Beside the manifest lies a description, which says what part each column plays. Without it `pack` would guess,
and take a column named "start" for a request to cut the audio once more.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.arguments import refuse_if
from .._base.errors import Error, ManifestError, NotFoundError
from .._base.escaping import printable
from .._base.progress import progress_bar
from .._base.threads import map_in_order, worker_count
from .._dataset.dataset import Dataset, Source
from .._dataset.splitting import heritage_of
from .._format import Heritage, Timing, value_hash
from .._ingest.manifests import AudioSource, BadRow, Row, RowError, plain_records
from .._ingest.manifests.values import json_value
from .._ingest.packing.assembly import Assembler
from .._ingest.packing.publishing import exclusive
from .._ingest.packing.rejections import json_bytes
from .._storage import Store, open_store
from .._storage.folders import Folder
from .._storage.locations import Location
from .committing import labels_in
from .stored_clips import StoredClip, StoredClips

MANIFEST_NAME = "manifest.jsonl"
DESCRIPTION_NAME = "wdsaudio-export.json"
SPLIT_NAME = "wdsaudio-split.bin"  # What keeps the clips on their sides of a split, as a copy stores it.
_DRAFTS = ".wdsaudio-*.tmp"
_UNSAFE = re.compile(r"[^\w@~+=,-]")
_STEM_BYTES = 180
_FEWEST_WRITERS = 8  # They wait for storage.


@dataclass(frozen=True)
class ExportSummary:
    """What `export` wrote: `manifest` is the manifest's path or URL."""

    manifest: str
    clips: int

    def __str__(self) -> str:
        return f"Exported {self.clips:,} clips, listed in {printable(self.manifest)}"


def export(
    dataset: Source,
    out: Location,
    *,
    num_workers: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> ExportSummary:
    """Write each clip's audio and arrays as files, and its current columns to `manifest.jsonl`.

    The files have the stored bytes; windows and segments are cut out without loss. Packing the folder gives
    the same clips, keys, columns and class ids. The manifest is written last, and if an export is
    interrupted, the same call finishes it.

    Args:
        dataset: A `Dataset`, or anything that opens as one.
        out: A new or empty folder, or a URL.
        num_workers: Threads that read. All cores by default.
        storage_options: Settings for remote storage.

    Returns:
        A summary with the location of the `manifest` and the count of `clips`.
    """
    dataset, workers = Dataset(dataset, storage_options), worker_count(num_workers)
    clips = StoredClips(dataset)
    schema, assembler, store = clips.schema, Assembler(clips.schema), open_store(out, storage_options)
    names = _manifest_names([*schema.members, *dataset._columns.kinds], len(schema.members))
    streams, timings = heritage_of(dataset._selections)
    description = {
        "audio": schema.audio,
        "arrays": schema.arrays,
        "label_type": schema.label_kind if schema.labels else labels_in(dataset._selections[0].index).type,
        "labels": schema.labels,
        "renamed": {shown: name for name, shown in names.items() if shown != name},
        "main_audio": schema.main_audio,
        "timings": timings,
        "split": {name: len(hashes) for name, hashes in streams.items()},
        "source": clips.fingerprint(),
    }

    def write(task: tuple[str, StoredClip]) -> bytes:
        stem, clip = task
        line: dict[str, Any] = {"key": clip.key}
        for name, file in clip.files.items():
            line[name] = assembler.file_name(f"clips/{stem}", name, file.extension) if file.data else False
            if file.data:  # Audio that a clip lacks has no file.
                store.write(line[name], file.data)
        return json_bytes(line | {names[name]: value for name, value in clip.fields.items()}) + b"\n"

    with exclusive(store), progress_bar() as show:
        _claim(store, json_bytes(description) + b"\n")
        store.write(SPLIT_NAME, np.concatenate(list(streams.values())).astype("<u8").tobytes())
        with (
            closing(clips.read(np.arange(len(dataset)), workers)) as stored,
            store.writer(MANIFEST_NAME) as manifest,
            closing(map_in_order(write, _with_stems(stored), max(workers, _FEWEST_WRITERS))) as lines,
        ):
            for done, line in enumerate(lines, 1):
                manifest.write(line)
                show("Exporting", done, len(dataset))
    return ExportSummary(store.locate(MANIFEST_NAME), len(dataset))


def _manifest_names(columns: list[str], members: int) -> dict[str, str]:
    """Each field's name in the manifest, where "key" and the names of the files are taken."""
    names = {}
    for name in columns[members:]:
        shown = name
        while shown in ("key", *columns[:members]) or (shown != name and shown in columns):
            shown = f"meta_{shown}"
        names[name] = shown
    return names


def _claim(store: Store, description: bytes) -> None:
    """Only an empty folder is written to, or one that holds this very export, unfinished."""
    names, begun = [], False
    with suppress(NotFoundError):
        names = [name for name in store.names() if not Path(name).match(_DRAFTS)]
        begun = bytes(store.read(DESCRIPTION_NAME)) == description
    refuse_if(
        names and (MANIFEST_NAME in names or not begun),
        f"{store.locate('')} is not empty. Export to a new folder, or empty this one.",
    )
    for draft in Path(store.locate("")).rglob(_DRAFTS) if store.local else ():
        draft.unlink()
    store.write(DESCRIPTION_NAME, description)


def _with_stems(clips: Iterator[StoredClip]) -> Iterator[tuple[tuple[str, StoredClip], int]]:
    """A file is named after its key, with no dot or other mark that could lead out of the folder."""
    used = set()
    for position, clip in enumerate(clips):
        stem = "/".join(_UNSAFE.sub("_", part) for part in clip.key.split("/") if part)
        stem = stem.encode()[-_STEM_BYTES:].decode(errors="ignore").lstrip("/") or "clip"
        while value_hash(stem.casefold()) in used:  # Some file systems do not tell the cases apart.
            stem += f"~{position}"
        used.add(value_hash(stem.casefold()))
        yield (stem, clip), sum(len(file.data) for file in clip.files.values())


class Export(NamedTuple):
    """An exported folder, as `pack` needs it."""

    rows: Iterator[Row | BadRow]
    label_type: str | None
    labels: list[str] | None
    main_audio: str
    heritage: Heritage


def open_export(manifest: object, files: Folder, options: Mapping[str, Any] | None) -> Export | None:
    """None unless `manifest` names a folder that `export` wrote, its manifest, or an archive of it."""
    folder = _export_folder(files / manifest) if isinstance(manifest, str | os.PathLike) else None
    if folder is None:
        return None
    if not folder.is_file(MANIFEST_NAME):
        raise ManifestError(f"{folder} holds an export that did not finish. Run the export again.")
    try:
        found = {"main_audio": "audio", "timings": {}, "split": {}} | json.loads(
            folder.read(DESCRIPTION_NAME)
        )
        records = plain_records(folder.address(MANIFEST_NAME), options)
        rows = _rows(folder, records, list(found["audio"]), list(found["arrays"]), dict(found["renamed"]))
        streams = {}
        if folder.is_file(SPLIT_NAME):
            hashes, ends = (
                np.frombuffer(folder.read(SPLIT_NAME), "<u8"),
                np.cumsum(list(found["split"].values())),
            )
            streams = dict(zip(found["split"], np.split(hashes, ends[:-1]), strict=True))
        heritage = Heritage(streams, {name: Timing(*timing) for name, timing in found["timings"].items()})
        return Export(rows, found["label_type"], found["labels"] or None, found["main_audio"], heritage)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ManifestError(
            f"{folder.locate(DESCRIPTION_NAME)} is damaged ({error!r}). Export again."
        ) from None


def _export_folder(named: Folder) -> Folder | None:
    with suppress(Error):  # Whoever reads it as a list says what is wrong with it.
        folder = named.parent if named.name == MANIFEST_NAME else named
        if folder is named and not folder.is_folder():
            return None
        if folder.is_file(DESCRIPTION_NAME):
            return folder
        # An archive is usually made of the folder, and not of what is in it.
        entries = list(islice(folder.entries(), 2)) if folder is named and folder.can_list else []
        if len(entries) == 1 and entries[0][1] and (folder / entries[0][0]).is_file(DESCRIPTION_NAME):
            return folder / entries[0][0]
    return None


def _rows(
    folder: Folder,
    records: Iterator[tuple[str, dict[str, Any]]],
    audio: list[str],
    arrays: list[str],
    renamed: dict[str, str],
) -> Iterator[Row | BadRow]:
    for place, record in records:
        try:
            cells = [record.pop(name, None) for name in ("key", *audio, *arrays)]
            absent = {name for name, cell in zip(audio, cells[1:], strict=False) if cell is False}
            if sum(not (cell and isinstance(cell, str)) for cell in cells) > len(absent):
                raise RowError(f"it needs text in each of {['key', *audio, *arrays]}. Fill them in.")
            paths = [folder.address(cell or "") for cell in cells[1:]]
            yield Row(
                place,
                cells[0],
                {
                    name: AudioSource(None if name in absent else path)
                    for name, path in zip(audio, paths, strict=False)
                },
                {renamed.get(name, name): json_value(value, name) for name, value in record.items()},
                dict(zip(arrays, paths[len(audio) :], strict=True)),
                is_key=True,
            )
        except RowError as error:
            yield BadRow(place, str(cells[0]), str(error))
