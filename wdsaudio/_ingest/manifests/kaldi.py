"""A Kaldi data folder: wav.scp, and beside it text, utt2spk, utt2lang and segments."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..._base.errors import ManifestError
from .files import File
from .paths import resolved
from .records import record_rows
from .request import Request
from .rows import BadRow, Row
from .spans import SECONDS

_FIELDS = {"text": "text", "utt2spk": "speaker", "utt2lang": "language"}
Entry = tuple[str, dict[str, Any]] | BadRow


def read_kaldi(request: Request) -> Iterator[Row | BadRow]:
    rows = record_rows(_records(request.file), replace(request, format=None), lambda _: SECONDS)
    return resolved(rows, request.folders())


def _records(scp: File) -> Iterator[Entry]:
    # The files beside a list of another name, such as noise.scp, describe wav.scp and not that list.
    wanted = (*_FIELDS, "segments") if scp.name.removesuffix(".gz") == "wav.scp" else ()
    files = {name: file for name in wanted if (file := scp.sibling(name))}
    segments = files.pop("segments", None)
    tables = {name: {key: rest for _, key, rest in _entries(file)} for name, file in files.items()}
    if segments:
        utterances = _segments(segments, {key: path for _, key, path in _entries(scp)})
    else:
        utterances = ((key, (place, {"id": key, "path": path})) for place, key, path in _entries(scp))
    for key, entry in utterances:
        values = {name: table.pop(key, None) for name, table in tables.items()}
        if isinstance(entry, BadRow):
            yield entry
        elif missing := [name for name, value in values.items() if value is None]:
            yield BadRow(entry[0], key, f"{key!r} is not in {files[missing[0]]}. Add it or remove the row.")
        else:
            yield entry[0], entry[1] | {_FIELDS[name]: value for name, value in values.items()}
    for key, name in {key: name for name, table in tables.items() for key in table}.items():
        yield BadRow(str(files[name]), key, f"{key!r} is not in {segments or scp}. Add it or remove the row.")


def _entries(file: File) -> Iterator[tuple[str, str, str]]:
    seen = set()
    for place, line in file.filled_lines():
        key, *rest = line.split(maxsplit=1)
        if key in seen:
            raise ManifestError(f"{place}: the id {key!r} comes twice. Make the ids unique.")
        seen.add(key)
        yield place, key, "".join(rest)


def _segments(file: File, paths: dict[str, str]) -> Iterator[tuple[str, Entry]]:
    for place, key, rest in _entries(file):
        parts = rest.split()
        if len(parts) != 3:
            yield key, BadRow(place, f"{key} {rest}", "not a segment. Write: utterance recording start end.")
        elif parts[0] not in paths:
            yield (
                key,
                BadRow(place, f"{key} {rest}", f"the recording {parts[0]!r} is not in wav.scp. Add it."),
            )
        else:
            recording, start, end = parts
            times = {"start": _number(start), "end": _number(end)}
            yield key, (place, {"id": key, "path": paths[recording], "recording": recording, **times})


def _number(text: str) -> float | str:
    """Text that is no finite number is left for the span's rule to refuse."""
    return float(text) if text.isascii() and text.removeprefix("-").replace(".", "", 1).isdigit() else text
