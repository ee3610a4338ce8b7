"""Choose the reader for a source: by the format that the user names, or by signs that leave no doubt."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._base.errors import ManifestError, SettingsError
from . import csv_tables, folders, pipe_lists
from .fairseq import is_fairseq, read_fairseq
from .files import File
from .json_manifests import is_json, read_json
from .kaldi import read_kaldi
from .lhotse import read_cuts
from .parquet import is_parquet, parquet_parts, read_parquet
from .paths import AUDIO_NAME, resolved
from .records import record_rows
from .request import Request
from .rows import BadRow, Row
from .spans import RULES

Reader = Callable[[Request], Iterator[Row | BadRow]]
Location = str | os.PathLike[str]

_READERS: dict[str, Reader] = {
    **dict.fromkeys(pipe_lists.FORMATS, pipe_lists.read_pipe_list),
    **dict.fromkeys(csv_tables.FORMATS, csv_tables.read_table),
    "jsonl": read_json,
    "lhotse": read_cuts,
    "kaldi": read_kaldi,
    "fairseq": read_fairseq,
    "parquet": read_parquet,
}
# The formats in RULES say what times mean, whichever way the records are stored.
FORMATS = (*_READERS, *RULES, *folders.FORMATS)


def read_manifest(
    source: Location | Iterable[Mapping[str, Any]],
    *,
    format: str | None = None,
    root: Location | None = None,
    audio_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Iterator[Row | BadRow]:
    """Stream the rows of a manifest file, URL, folder or iterable of dicts, with their paths resolved.

    A row that cannot be used comes as a BadRow. A fault of the whole manifest raises ManifestError.
    """
    if format is not None and format not in FORMATS:
        raise SettingsError(f"--format {format!r} is unknown. Choose from: {', '.join(FORMATS)}.")
    top = None if root is None else File.at(root, None)
    if top and not os.path.isdir(top.location):
        raise SettingsError(f"--root {top} is not a local folder. Name the one that paths start from.")
    named = audio_column.split(",") if isinstance(audio_column, str) else audio_column or ()
    audio_columns = tuple(dict.fromkeys(name.strip() for name in named))
    request = Request(
        File("the iterable"), format, top.location if top else None, audio_columns, label_column
    )
    if isinstance(source, str | os.PathLike):
        request = replace(request, file=File.at(source, storage_options))
        read = _read_folder if os.path.isdir(request.file.location) else _read_file
        return _at_least_one(read(request), request.file)
    return _at_least_one(_read_iterable(source, request), request.file)


def _at_least_one(rows: Iterator[Row | BadRow], file: File) -> Iterator[Row | BadRow]:
    first = next(rows, None)
    if first is None:
        raise ManifestError(f"{file} has no rows. List at least one clip.")
    yield first
    yield from rows


def _read_iterable(source: object, request: Request) -> Iterator[Row | BadRow]:
    if not isinstance(source, Iterable) or isinstance(source, Mapping | bytes) or hasattr(source, "iloc"):
        raise SettingsError(
            f"A {type(source).__name__} is not a manifest. Give a path, a URL or an iterable of dicts, "
            "such as frame.to_dict('records')."
        )
    if request.format not in (None, *RULES):
        raise SettingsError(f"An iterable takes no format but {', '.join(RULES)}, not {request.format!r}.")
    records = ((f"item {number}", record) for number, record in enumerate(source))
    return resolved(record_rows(records, request), request.folders())


def _read_folder(request: Request) -> Iterator[Row | BadRow]:
    if request.format in folders.FORMATS:
        return folders.read_folder(request)
    top = request.file.location
    for name in ("wav.scp",) if request.format == "kaldi" else folders.DESCRIPTIONS:
        if os.path.isfile(path := os.path.join(top, name)):
            return _read_file(replace(request, file=File(path)))
    if request.format in (None, "parquet", *RULES) and (parts := parquet_parts(top)):
        return read_parquet(replace(request, file=parts[0]), parts)
    if request.format is not None:
        raise ManifestError(f"{top} is a folder with no {request.format} manifest. Name the manifest's file.")
    return folders.read_folder(request)


def _read_file(request: Request) -> Iterator[Row | BadRow]:
    if request.format in folders.FORMATS:
        raise ManifestError(f"{request.file} is not a local folder, which --format {request.format} needs.")
    return (_READERS.get(request.format or "") or _recognise(request))(request)


def _recognise(request: Request) -> Reader:
    file = request.file
    name = file.name.lower().removesuffix(".gz")
    if is_parquet(file):
        return read_parquet
    if name.endswith((".xlsx", ".xls", ".ods", ".numbers")):
        raise ManifestError(f"{file} is a spreadsheet. Save it as 'CSV UTF-8' and name that file.")
    if name.endswith((".tar", ".tgz", ".zip")) or AUDIO_NAME.fullmatch(os.path.splitext(name)[1]):
        raise ManifestError(
            f"{file} is not a manifest. Name a list or a folder of audio files; for tar shards, "
            "use `wdsaudio index`."
        )
    if name.endswith(".scp"):
        return read_kaldi
    if file.name.endswith(".trans.txt"):
        return folders.read_transcript_list
    head = file.head()
    lines = [line.strip() for line in head.split("\n")[:200] if line.strip()]
    if not lines:
        raise ManifestError(f"{file} has no rows. List at least one clip.")
    if is_json(head):
        return read_json
    table = csv_tables.find_table(request)
    if table and len(table.columns) > 1:
        return csv_tables.read_table
    if any("|" in line for line in lines[:20]):
        return pipe_lists.read_pipe_list
    if is_fairseq(head):
        return read_fairseq
    if table or name.endswith((".csv", ".tsv")):
        return csv_tables.read_table
    if all(AUDIO_NAME.fullmatch(os.path.splitext(line)[1]) for line in lines[: max(1, len(lines) - 1)]):
        return pipe_lists.read_pipe_list
    if lines[0].endswith(".tar"):
        raise ManifestError(f"{file} lists tar shards, not clips. Index them with `wdsaudio index`.")
    raise ManifestError(
        f"{file}: cannot tell the format from {lines[0][:200]!r}. For a table, name its audio column with "
        f"--audio-column or add a header. Otherwise give --format, one of: {', '.join(FORMATS)}."
    )
