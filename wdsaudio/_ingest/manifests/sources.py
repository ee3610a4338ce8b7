"""Choose how a file or folder becomes records: as the user says, or by signs that leave no doubt."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..._base.errors import ManifestError, SettingsError
from ..._base.wording import command, option
from ..._storage.locations import Location
from . import folders
from .delimited import open_delimited
from .fairseq import is_fairseq, open_fairseq
from .files import File, without_options
from .json_manifests import is_json, open_json
from .kaldi import open_kaldi
from .names import AUDIO_NAME, is_audio_name
from .parquet import is_parquet, open_parquet, parquet_parts
from .request import Request, Source
from .rows import BadRow

Opener = Callable[[Request], Source]


def _open_parquet_file(request: Request) -> Source:
    return open_parquet([request.file])


_OPENERS: dict[str | None, Opener] = {
    "jsonl": open_json,
    "lhotse": open_json,
    "kaldi": open_kaldi,
    "fairseq": open_fairseq,
    "parquet": _open_parquet_file,
}


def plain_records(
    location: Location, storage_options: Mapping[str, Any] | None = None, text_columns: Iterable[str] = ()
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a table, with its place for messages. No audio is looked for; a malformed row raises.

    In delimited text, the cells of `text_columns` stay as written, as ids, labels and transcripts do.
    """
    request = Request(File.at(location, storage_options), text_columns=tuple(text_columns))
    with without_options():
        for entry in open_source(request).records:
            if isinstance(entry, BadRow):
                raise ManifestError(f"{entry.place}: {entry.cause}")
            if not isinstance(entry[1], dict):
                raise ManifestError(f"{entry[0]}: not a JSON object. Write each row as one.")
            yield entry


def open_iterable(items: object, request: Request) -> Source:
    if not isinstance(items, Iterable) or isinstance(items, Mapping | bytes) or hasattr(items, "iloc"):
        raise SettingsError(
            f"A {type(items).__name__} is not a manifest. Give a path, a URL or an iterable of dicts, "
            "such as frame.to_dict('records')."
        )
    if request.format and (not request.preset.times or request.format in _OPENERS):
        raise SettingsError(
            f"An iterable takes no format but segments, wenet, speechbrain or nemo, not {request.format!r}."
        )
    _refuse_unused(request, None)
    records = ((f"item {number}", record) for number, record in enumerate(items))
    return Source("dicts", records, has_offsets=lambda: True)  # It cannot be read twice to find out.


def open_source(request: Request) -> Source:
    top = request.file
    if not os.path.isdir(top.location):
        if request.format in folders.FORMATS:
            raise ManifestError(
                f"{top} is not a local folder, which {option('format', request.format)} needs."
            )
        opener = _OPENERS.get(request.format) or _recognise(request)
        _refuse_unused(request, opener)
        return opener(request)
    if request.format not in folders.FORMATS and (description := _description(request)):
        return replace(open_source(replace(request, file=description)), file=description)
    _refuse_unused(request, None)
    if request.format in folders.FORMATS:
        return folders.open_folder(request)
    if (request.format in (None, "parquet") or request.preset.times) and (
        parts := parquet_parts(top.location)
    ):
        return replace(open_parquet(parts), file=parts[0])
    if request.format is not None:
        raise ManifestError(f"{top} is a folder with no {request.format} manifest. Name the manifest's file.")
    return folders.open_folder(request)


def _description(request: Request) -> File | None:
    """The file that lists a folder's clips."""
    top = request.file
    names: tuple[str, ...] = ("wav.scp",) if request.format == "kaldi" else folders.DESCRIPTIONS
    if os.path.isdir(top.below("audio").location):
        names += ("transcripts.txt",)  # Multilingual LibriSpeech.
    present = {name.lower(): name for name in sorted(os.listdir(top.location))}
    files = (top.below(present[name]) for name in names if name in present)
    return next((file for file in files if os.path.isfile(file.location)), None)


def _refuse_unused(request: Request, opener: Opener | None) -> None:
    for name, needs, what in (
        ("header", open_delimited, "delimited text"),
        ("separator", open_delimited, "delimited text"),
        ("records", open_json, "JSON"),
    ):
        if getattr(request, name) and opener is not needs:
            raise SettingsError(
                f"{option(name)} describes {what}, which {request.file} is not. Leave it out."
            )


def _recognise(request: Request) -> Opener:
    file = request.file
    name = file.name.lower().removesuffix(".gz")
    if request.preset.separators:
        return open_delimited
    if is_parquet(file):
        return _open_parquet_file
    if name.endswith((".xlsx", ".xls", ".ods", ".numbers")):
        raise ManifestError(f"{file} is a spreadsheet. Save it as 'CSV UTF-8' and name that file.")
    if name.endswith((".tar", ".tgz", ".zip")) or is_audio_name(name):
        raise ManifestError(
            f"{file} is not a manifest. Name a list or a folder of audio files; for tar shards, "
            f"use {command('index')}."
        )
    head = file.head()
    if not head.strip():
        raise ManifestError(f"{file} has no rows. List at least one clip.")
    if is_json(head):
        return open_json
    if request.header or request.separator:
        return open_delimited
    if name.endswith(".scp"):
        return open_kaldi
    if file.name.endswith(".trans.txt"):
        return folders.open_transcript_list
    if head.strip().partition("\n")[0].strip().endswith(".tar") and not AUDIO_NAME.search(head):
        raise ManifestError(f"{file} lists tar shards, not clips. Index them with {command('index')}.")
    return open_fairseq if is_fairseq(head) else open_delimited
