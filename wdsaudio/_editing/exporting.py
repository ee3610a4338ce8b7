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
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.arguments import refuse
from .._base.errors import ManifestError, NotFoundError
from .._base.escaping import printable
from .._base.progress import progress_bar
from .._base.threads import map_in_order, worker_count
from .._dataset.dataset import Dataset, Source
from .._format import value_hash
from .._ingest.manifests import AudioSource, BadRow, Row, RowError, plain_records
from .._ingest.manifests.values import json_value
from .._ingest.packing.assembly import Assembler
from .._ingest.packing.publishing import exclusive
from .._ingest.packing.rejections import json_bytes
from .._storage import Store, is_url, open_store
from .._storage.locations import Location
from .committing import labels_in
from .stored_clips import StoredClip, StoredClips

MANIFEST_NAME = "manifest.jsonl"
DESCRIPTION_NAME = "wdsaudio-export.json"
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
    description = {
        "audio": schema.audio,
        "arrays": schema.arrays,
        "label_type": schema.label_kind if schema.labels else labels_in(dataset._selections[0].index).type,
        "labels": schema.labels,
        "renamed": {shown: name for name, shown in names.items() if shown != name},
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
    refuse(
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


def open_export(manifest: object) -> Export | None:
    """None unless `manifest` names a local folder that `export` wrote, or the manifest in it."""
    if not isinstance(manifest, str | os.PathLike) or is_url(manifest):
        return None
    path = Path(manifest).expanduser()
    folder = path.parent if path.name == MANIFEST_NAME else path
    if not os.path.isfile(folder / DESCRIPTION_NAME):
        return None
    if not (folder / MANIFEST_NAME).exists():
        raise ManifestError(f"{folder} holds an export that did not finish. Run the export again.")
    try:
        found = json.loads((folder / DESCRIPTION_NAME).read_bytes())
        rows = _rows(folder, list(found["audio"]), list(found["arrays"]), dict(found["renamed"]))
        return Export(rows, found["label_type"], found["labels"] or None)
    except (ValueError, KeyError, TypeError) as error:
        raise ManifestError(f"{folder / DESCRIPTION_NAME} is damaged ({error!r}). Export again.") from None


def _rows(
    folder: Path, audio: list[str], arrays: list[str], renamed: dict[str, str]
) -> Iterator[Row | BadRow]:
    for place, record in plain_records(folder / MANIFEST_NAME):
        try:
            cells = [record.pop(name, None) for name in ("key", *audio, *arrays)]
            absent = {name for name, cell in zip(audio, cells[1:], strict=False) if cell is False}
            if sum(not (cell and isinstance(cell, str)) for cell in cells) > len(absent):
                raise RowError(f"it needs text in each of {['key', *audio, *arrays]}. Fill them in.")
            paths = [os.path.abspath(folder / (cell or "")) for cell in cells[1:]]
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
