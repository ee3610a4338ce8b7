"""Resolve the paths in rows. All relative paths of a manifest start from one folder, never a mix."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain

from ..._base.wording import option
from ..._storage import is_url, redact
from . import names
from .request import Request
from .rows import AudioSource, BadRow, Row, RowError, some
from .trees import Tree

USUAL_FOLDERS = ("audio", "audios", "clips", "flac", "mp3", "recordings", "wav", "wavs")
_ANCHORED = ("/", "~/")
_ROWS_TO_CHOOSE_BY = 64
Find = Callable[[str], tuple[str, str]]  # From a path as written to the file, and the path to store.


def resolved(rows: Iterable[Row | BadRow], folders: list[str], request: Request) -> Iterator[Row | BadRow]:
    """Make paths absolute, from the first of `folders` that holds any audio of the first rows.

    If none does, the audio is searched for beside the list, unless the user has said where it is.
    """
    rows, top, paths = iter(rows), request.folders()[0], list[str]()
    stem = request.file.name.partition(".")[0].lower()
    usual = (*USUAL_FOLDERS, stem, f"{stem}_audio")
    # Paths with folders of their own may lack only their extension, so then every folder is walked.
    with closing(Tree(top, lambda name: name.lower() in usual or "/" in "".join(paths))) as tree:
        while first := some(rows, _ROWS_TO_CHOOSE_BY):
            paths = [path for row in first if (path := _relative_path(row))]
            if folder := next((f for f in folders if any(_spelling_in(f, p) for p in paths)), None):
                yield from _found(chain(first, rows), partial(_from_folder, [folder]))
            elif not request.audio_path and any(_fitting(tree, usual, path) for path in paths):
                yield from _found(chain(first, rows), partial(_by_search, tree, usual, top))
            else:
                yield from _found(first, partial(_from_folder, folders))


def _found(rows: Iterable[Row | BadRow], find: Find) -> Iterator[Row | BadRow]:
    return (_with_files(row, find) if isinstance(row, Row) else row for row in rows)


def _relative_path(row: Row | BadRow) -> str | None:
    if isinstance(row, Row):
        for path in chain((source.content for source in row.audio.values()), row.arrays.values()):
            if isinstance(path, str) and not path.startswith(_ANCHORED):
                return path
    return None


def _with_files(row: Row, find: Find) -> Row | BadRow:
    try:
        for name, source in row.audio.items():
            if isinstance(written := source.content, str):
                file, path = find(written)
                row.audio[name] = AudioSource(file, source.span, source.channels, source.rate, source.mono)
                if name == "audio" and path != written:
                    row.fields["path"] = path
                    row.name = row.name if names.first_of(names.ID, tuple(row.fields)) else path
        for name, array in row.arrays.items():
            if isinstance(array, str):
                row.arrays[name] = find(array)[0]
    except RowError as error:
        path = row.fields.get("path", row.name)
        return BadRow(row.place, redact(path) if "://" in path else path, str(error))
    return row


def _file(folder: str, path: str) -> str:
    return os.path.expanduser(path) if path.startswith(_ANCHORED) else f"{folder.rstrip('/')}/{path}"


def _spelling_in(folder: str, path: str) -> str | None:
    """The path, or the path with Windows' backslashes turned, if that is a file."""
    if os.path.isfile(_file(folder, path)):
        return path
    return _spelling_in(folder, path.replace("\\", "/")) if "\\" in path else None


def _from_folder(folders: list[str], path: str) -> tuple[str, str]:
    if spelling := _spelling_in(folders[0], path):
        return _file(folders[0], spelling), spelling
    raise RowError(_why_missing(path, folders))


def _fitting(tree: Tree, usual: tuple[str, ...], path: str) -> list[str]:
    path = path.replace("\\", "/").removeprefix("./")
    found = tree.fitting("", path)
    return [p for p in found if p.count("/") == path.count("/") or p.partition("/")[0].lower() in usual]


def _by_search(tree: Tree, usual: tuple[str, ...], top: str, path: str) -> tuple[str, str]:
    if found := _fitting(tree, usual, path):
        file = the_only(found, path)
        return _file(top, file), "/".join(
            file.split("/")[-len(re.split(r"[/\\]", path.removeprefix("./"))) :]
        )
    return _from_folder([top], path)


def the_only(files: list[str], wanted: str) -> str:
    if len(files) > 1:
        raise RowError(
            f"{len(files)} files fit {wanted!r}, such as {files[0]!r} and {files[1]!r}. "
            f"Say which is meant, by its folder and extension, with {option('audio_path')}."
        )
    return files[0]


def _why_missing(path: str, folders: list[str]) -> str:
    if is_url(path):
        return f"{redact(path)!r} is a URL, and audio must be local. Download it and name the copy."
    if re.search(r"\.(ark|zip):\d+(:\d+)?$", path):
        return f"{path!r} points into an archive. Extract the audio and name the files."
    if path.startswith('"'):
        return f"no such file: {path!r}. This format has no quoting, so save it without the quotes."
    if os.path.isdir(_file(folders[0], path)):
        return f"{path!r} is a folder. Name a file."
    if not path.isascii():
        for form in ("NFC", "NFD"):
            if os.path.isfile(os.path.join(folders[0], other := unicodedata.normalize(form, path))):
                return (
                    f"no such file: {path!a}, but {other!a} is there. Its accents are encoded differently, "
                    f"as after a copy to or from macOS. Convert the manifest to Unicode {form}."
                )
    stem, extension = os.path.splitext(path)
    for other in (path.lower(), path.upper(), stem.upper() + extension, stem + extension.swapcase()):
        if _spelling_in(folders[0], other):
            return f"no such file: {path!r}, but {other!r} is there. Correct the letter case."
    if path.startswith(_ANCHORED) or re.match(r"[A-Za-z]:\\", path):
        return f"no such file: {path!r}. Correct the path or remove the row."
    if not extension[1:].isalnum():
        return (
            f"no such file: {path!r} in {' or '.join(folders)}, with any audio extension. Say how a row "
            f"names its audio, as in {option('audio_path', '**/{id}.wav')}, or that it has none, with "
            f"{option('audio_column', 'none')}."
        )
    return (
        f"no such file: {path!r} in {' or '.join(folders)}. "
        f"Correct the path, or give the folder that paths start from with {option('root')}."
    )
