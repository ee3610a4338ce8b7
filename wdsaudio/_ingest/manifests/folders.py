"""A folder of audio files: a folder a class, with transcripts beside the audio or in *.trans.txt."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..._base.errors import ManifestError
from .files import File
from .names import SPLITS
from .paths import AUDIO_EXTENSIONS, resolved
from .records import record_rows
from .request import Request
from .rows import BadRow, Row

FORMATS = ("classes", "files")
# Files that describe the folder they are in.
DESCRIPTIONS = ("wav.scp", "metadata.csv", "metadata.jsonl", "metadata.parquet")
_EXTENSIONS = tuple(f".{extension}" for extension in AUDIO_EXTENSIONS.split())
_CHOICES = "Use --format classes to label clips by their top folder, or --format files for no labels."


def read_folder(request: Request) -> Iterator[Row | BadRow]:
    top = request.file.location
    labelled = request.format == "classes" if request.format else _is_by_class(top)
    rows = record_rows(_records(top, labelled), replace(request, format=None))
    return resolved(rows, [os.path.realpath(top)])


def read_transcript_list(request: Request) -> Iterator[Row | BadRow]:
    """One *.trans.txt: the audio beside it that it names."""
    folder = os.path.dirname(request.file.location)
    stems = {line.split()[0] for _, line in request.file.filled_lines()}
    records = (
        record
        for record in _records(folder, labelled=False)
        if (record.text if isinstance(record, BadRow) else os.path.splitext(record[1]["path"])[0]) in stems
    )
    return resolved(record_rows(records, request), [os.path.realpath(folder)])


def _is_audio(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS) and not name.startswith("._")  # macOS keeps attributes in ._*


def _walk(
    top: str, below: tuple[str, ...] = (), above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each folder's place below `top` and the names of its files, sorted. Links are followed."""
    folder = os.path.join(top, *below)
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        with os.scandir(folder) as entries:
            is_folder = {entry.name: entry.is_dir() for entry in entries}
    except OSError as error:
        raise ManifestError(f"{folder}: cannot list the folder ({error.strerror}). Check it.") from error
    names = sorted(is_folder)
    yield below, [name for name in names if not is_folder[name]]
    for name in names:
        if is_folder[name] and not name.startswith(".") and name != "__MACOSX":
            yield from _walk(top, (*below, name), (*above, real))


def _is_by_class(top: str) -> bool:
    classes: set[str] = set()
    depths, transcribed = set(), False
    for below, names in _walk(top):
        if description := next((name for name in DESCRIPTIONS if name in names), None):
            raise ManifestError(
                f"{top} holds the manifest {os.path.join(top, *below, description)}. Pack that, "
                f"or pass over it. {_CHOICES}"
            )
        if audio := list(filter(_is_audio, names)):
            depths.add(len(below))
            classes.update(name.lower() for name in below[:1])
            transcribed = transcribed or bool(_transcript_files(audio, names) or _lists(names))
    if not depths:
        raise ManifestError(f"{top} holds no audio files. Name a folder of audio, or a manifest file.")
    if depths == {1} and not classes <= SPLITS:
        return True
    if depths == {0} or (transcribed and depths != {1}):
        return False
    raise ManifestError(
        f"{top} is not plainly a folder a class: its audio lies deeper, at several depths or in splits. "
        f"Name the folder that holds the classes. Or: {_CHOICES}"
    )


def _transcript_files(audio: list[str], names: list[str]) -> dict[str, str]:
    present = set(names)
    return {
        name: text
        for name in audio
        for extension in (".txt", ".normalized.txt", ".lab")  # The last one found wins.
        if (text := os.path.splitext(name)[0] + extension) in present
    }


def _lists(names: list[str]) -> list[str]:
    return [name for name in names if name.endswith(".trans.txt") and not name.startswith("._")]


def _records(top: str, labelled: bool) -> Iterator[tuple[str, dict[str, Any]] | BadRow]:
    for below, names in _walk(top):
        folder = os.path.join(top, *below)
        audio = list(filter(_is_audio, names))
        beside = _transcript_files(audio, names)
        listed = {}
        for name in _lists(names):
            for place, line in File(os.path.join(folder, name)).filled_lines():
                stem, *words = line.split(maxsplit=1)
                listed[stem] = place, "".join(words)
        for stem in sorted(listed.keys() - {os.path.splitext(name)[0] for name in audio}):
            yield BadRow(listed[stem][0], stem, f"no audio file for {stem!r}. Add it or remove the line.")
        for name in audio:
            place = os.path.join(folder, name).encode(errors="backslashreplace").decode()
            path, stem = "/".join((*below, name)), os.path.splitext(name)[0]
            record = {"path": f"./{path}" if path.startswith("~/") else path}
            if labelled and not below:
                yield BadRow(place, repr(path), "the file is in no class's folder. Move it into one.")
                continue
            if labelled:
                record["label"] = below[0]
            if stem in listed:
                record["text"] = listed[stem][1]
            elif name in beside:
                lines = File(os.path.join(folder, beside[name])).filled_lines()
                record["text"] = " ".join(line for _, line in lines)
            yield place, record
