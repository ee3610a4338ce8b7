"""A folder of audio files: a folder a class, with transcripts beside the audio or in *.trans.txt."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from ..._base.errors import ManifestError
from ..._base.wording import option
from .files import File
from .names import SPLITS, is_audio_name
from .recordings import recording
from .request import Request, Source
from .rows import BadRow, Entry
from .trees import entries, is_visible

logger = logging.getLogger("wdsaudio")
FORMATS = ("classes", "files")
# Files that describe the folder they are in.
DESCRIPTIONS = ("wav.scp", "metadata.csv", "metadata.jsonl", "metadata.parquet")
# These are not read unasked: a folder that holds one has always been packed by its layout.
_UNREAD_DESCRIPTION = re.compile(r"(?i)metadata\.(tsv|txt|json|(tsv|txt|json|csv|jsonl)\.gz)")
_LIST_NAME = re.compile(r"(?i)(?!readme|licen[cs]e).*\.(txt|csv|tsv|jsonl?|list|scp)")
_TIMIT_TEXT = re.compile(r"0 ([0-9]{1,12}) (\S.*)")


def open_folder(request: Request) -> Source:
    top = request.file
    if request.audio_path and request.format is None:
        return Source("a folder of transcripts", _transcripts(top))
    labelled = request.format == "classes" if request.format else _is_by_class(top.location)
    form = "a folder a class" if labelled else "a folder of audio files"
    return Source(form, _records(top, labelled), folders=[os.path.realpath(top.location)])


def open_transcript_list(request: Request) -> Source:
    """One *.trans.txt: the audio beside it that it names."""
    folder = replace(request.file, location=os.path.dirname(request.file.location) or ".")
    stems = {line.split()[0] for _, line in request.file.filled_lines()}
    records = (
        record
        for record in _records(folder, labelled=False)
        if (record.text if isinstance(record, BadRow) else os.path.splitext(record[1]["path"])[0]) in stems
    )
    return Source("LibriSpeech's transcripts", records, folders=[os.path.realpath(folder.location)])


def _is_audio(name: str) -> bool:
    return is_audio_name(name) and not name.startswith("._")  # macOS keeps attributes in ._*


def _walk(
    top: str, below: tuple[str, ...] = (), above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each folder's place below `top` and the names of its files, sorted."""
    folder = os.path.join(top, *below)
    real = os.path.realpath(folder)
    if real in above:
        return
    is_folder = dict(entries(folder))
    names = sorted(is_folder)
    yield below, [name for name in names if not is_folder[name]]
    for name in names:
        if is_folder[name] and is_visible(name):
            yield from _walk(top, (*below, name), (*above, real))


def _is_by_class(top: str) -> bool:
    choices = (
        f"Use {option('format', 'classes')} to label clips by their top folder, or "
        f"{option('format', 'files')} for no labels."
    )
    classes: set[str] = set()
    depths, transcribed, lists = set(), False, list[str]()
    unread: list[str] = []
    for below, names in _walk(top):
        unread += [os.path.join(top, *below, name) for name in filter(_UNREAD_DESCRIPTION.fullmatch, names)]
        if description := next((name for name in names if name.lower() in DESCRIPTIONS), None):
            raise ManifestError(
                f"{top} holds the manifest {os.path.join(top, *below, description)}. Pack that, "
                f"or pass over it. {choices}"
            )
        if audio := list(filter(_is_audio, names)):
            depths.add(len(below))
            classes.update(name.lower() for name in below[:1])
            transcribed = transcribed or bool(_transcript_files(audio, names) or _lists(names))
        elif not lists:
            lists = [os.path.join(top, *below, name) for name in names if _LIST_NAME.fullmatch(name)]
    if not depths:
        raise ManifestError(f"{top} holds no audio files. Name a folder of audio, or a manifest file.")
    if unread:
        logger.warning(
            f"{unread[0]} is not read, so the clips get none of its columns. To use it, pack that file in "
            f"place of the folder. To pass over it: {choices}"
        )
    if depths == {1} and not classes <= SPLITS:
        return True
    if depths == {0} or (transcribed and depths != {1}):
        return False
    listed = f"If {lists[0]} lists the clips, pack that. " if lists else ""
    raise ManifestError(
        f"{top} is not plainly a folder a class: its audio lies deeper, at several depths or in splits. "
        f"{listed}Name the folder that holds the classes. Or: {choices}"
    )


def _transcript_files(audio: list[str], names: list[str]) -> dict[str, str]:
    present = set(names)
    return {
        name: text
        for name in audio
        for extension in (".TXT", ".txt", ".normalized.txt", ".lab")  # The last one found wins.
        if (text := os.path.splitext(name)[0] + extension) in present
    }


def _lists(names: list[str]) -> list[str]:
    return [name for name in names if name.endswith(".trans.txt") and not name.startswith("._")]


def _text(file: File) -> str:
    return " ".join(line for _, line in file.filled_lines())


def _place(file: File) -> str:
    return file.location.encode(errors="backslashreplace").decode()


def _transcripts(top: File) -> Iterator[Entry]:
    """A row for each text file, for corpora that keep their audio in a tree of its own."""
    for below, names in _walk(top.location):
        for name in names:
            stem, extension = os.path.splitext(name)
            if extension.lower() in (".txt", ".lab") and not name.startswith("._"):
                file = top.below(*below, name)
                yield _place(file), {"id": stem, "folder": "/".join(below), "text": _text(file)}


def _records(top: File, labelled: bool) -> Iterator[Entry]:
    for below, names in _walk(top.location):
        folder = top.below(*below)
        audio = list(filter(_is_audio, names))
        beside = _transcript_files(audio, names)
        listed = {}
        for name in _lists(names):
            for place, line in folder.below(name).filled_lines():
                stem, *words = line.split(maxsplit=1)
                listed[stem] = place, "".join(words)
        for stem in sorted(listed.keys() - {os.path.splitext(name)[0] for name in audio}):
            yield BadRow(listed[stem][0], stem, f"no audio file for {stem!r}. Add it or remove the line.")
        for name in audio:
            file, path, stem = folder.below(name), "/".join((*below, name)), os.path.splitext(name)[0]
            record = {"path": f"./{path}" if path.startswith("~/") else path}
            if labelled and not below:
                yield BadRow(_place(file), repr(path), "the file is in no class's folder. Move it into one.")
                continue
            if labelled:
                record["label"] = below[0]
            if stem in listed:
                record["text"] = listed[stem][1]
                if numbers := re.fullmatch(r"([0-9]+)-[0-9]+-[0-9]+", stem):  # Speaker, chapter, utterance.
                    record["speaker"] = numbers[1]
            elif name in beside:
                record |= _described(file.location, _text(folder.below(beside[name])))
            yield _place(file), record


def _described(audio: str, text: str) -> dict[str, str]:
    """TIMIT puts the first and last sample before a sentence, and a speaker's clips in one folder."""
    timed = _TIMIT_TEXT.fullmatch(text)
    if timed and (found := recording(audio)) and abs(int(timed[1]) - found.frames) <= found.frames / 4:
        return {"text": timed[2], "speaker": os.path.basename(os.path.dirname(os.path.abspath(audio)))}
    return {"text": text}
