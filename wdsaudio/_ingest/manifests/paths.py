"""Resolve the paths in rows. All relative paths of a manifest start from one folder, never a mix."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..._storage import is_url, redact
from .rows import AudioSource, BadRow, Row, RowError

AUDIO_EXTENSIONS = (
    "3gp aac ac3 afc aif aifc aiff amr ape au caf flac m4a m4b mka mkv mov mp2 mp3 mp4 oga ogg opus rf64 "
    "snd sph spx tta voc w64 wav wave weba webm wma wv"
)
# The end of an audio file's name, anywhere in a line.
AUDIO_NAME = re.compile(rf"\.(?:{AUDIO_EXTENSIONS.replace(' ', '|')})(?![\w.])", re.IGNORECASE)
_ANCHORED = ("/", "~/")
_ROWS_TO_CHOOSE_BY = 64


def resolved(rows: Iterable[Row | BadRow], folders: list[str]) -> Iterator[Row | BadRow]:
    """Make paths absolute, from the first of `folders` that holds any audio of the first rows."""
    rows = iter(rows)
    while len(folders) > 1 and (first := list(islice(rows, _ROWS_TO_CHOOSE_BY))):
        paths = [path for row in first if (path := _relative_path(row))]
        holding = (f for f in folders if any(os.path.isfile(os.path.join(f, path)) for path in paths))
        if folder := next(holding, None):
            folders, rows = [folder], chain(first, rows)
        else:
            yield from _resolved_in(first, folders)
    yield from _resolved_in(rows, folders)


def _relative_path(row: Row | BadRow) -> str | None:
    if isinstance(row, Row):
        for path in chain((source.content for source in row.audio.values()), row.arrays.values()):
            if isinstance(path, str) and not path.startswith(_ANCHORED):
                return path
    return None


def _resolved_in(rows: Iterable[Row | BadRow], folders: list[str]) -> Iterator[Row | BadRow]:
    prefix = os.path.join(folders[0], "")

    def find(path: str) -> str:
        found = os.path.expanduser(path) if path.startswith(_ANCHORED) else prefix + path
        if not os.path.isfile(found):
            raise RowError(_why_missing(path, found, folders))
        return found

    for row in rows:
        if isinstance(row, Row):
            try:
                for name, source in row.audio.items():
                    if isinstance(source.content, str):
                        row.audio[name] = AudioSource(find(source.content), source.span, source.channels)
                for name, array in row.arrays.items():
                    if isinstance(array, str):
                        row.arrays[name] = find(array)
            except RowError as error:
                path = row.fields.get("path", row.name)
                row = BadRow(row.place, redact(path) if "://" in path else path, str(error))
        yield row


def _why_missing(path: str, tried: str, folders: list[str]) -> str:
    if is_url(path):
        return f"{redact(path)!r} is a URL, and audio must be local. Download it and name the copy."
    if path.endswith("|"):
        return (
            f"{path!r} is a command, and commands are never run. Name the audio file itself "
            "(FLAC, MP3 and SPHERE need no conversion), or run the command once and name its output."
        )
    if re.search(r"\.(ark|zip):\d+(:\d+)?$", path):
        return f"{path!r} points into an archive. Extract the audio and name the files."
    if path.startswith('"'):
        return f"no such file: {path!r}. This format has no quoting, so save it without the quotes."
    if os.path.isdir(tried):
        return f"{path!r} is a folder. Name a file."
    if not path.isascii():
        for form in ("NFC", "NFD"):
            if os.path.isfile(os.path.join(folders[0], other := unicodedata.normalize(form, path))):
                return (
                    f"no such file: {path!a}, but {other!a} is there. Its accents are encoded differently, "
                    f"as after a copy to or from macOS. Convert the manifest to Unicode {form}."
                )
    if "\\" in path:
        return f"no such file: {path!r}. If it was written on Windows, replace each backslash with /."
    if path.startswith(_ANCHORED):
        return f"no such file: {path!r}. Correct the path or remove the row."
    return (
        f"no such file: {path!r} in {' or '.join(folders)}. "
        "Correct the path, or give the folder that paths start from with --root."
    )
