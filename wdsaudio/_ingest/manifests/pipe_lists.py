"""Lists with | between columns and no quoting: path|label, path|speaker|text and LJSpeech."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..._base.errors import ManifestError
from . import names
from .paths import AUDIO_NAME, resolved
from .records import record_rows
from .request import Request
from .rows import BadRow, Row
from .tables import Table, header_names

# The columns of a list without a header, by format. The list's width picks one.
_LAYOUTS = {
    "pipe": (("path",), ("path", "label"), ("path", "speaker", "text")),
    "pipe-text": (("path", "text"),),
    "pipe-labels": (("path", "labels"),),
    "ljspeech": (("id", "text"), ("id", "text", "normalized_text")),
}
FORMATS = tuple(_LAYOUTS)
_LJSPEECH_FOLDERS = ("wavs", "")


def read_pipe_list(request: Request) -> Iterator[Row | BadRow]:
    lines = request.file.head().split("\n")[:200]
    number, first = next(((n, line) for n, line in enumerate(lines, 1) if "|" in line), (0, ""))
    name = request.format if request.format in _LAYOUTS else "pipe"
    table = Table(request.file, "|", quoted=False, columns=(), several_labels=name == "pipe-labels")
    titles_only = not any(AUDIO_NAME.search(line) for line in lines[:number])
    if titles_only and (header := header_names(first, "|", request)):
        columns = (
            header if request.label_column or request.audio_columns[1:] else _with_second_column(header, name)
        )
        # Only a header in quotes proves that the list's writer quotes.
        table = replace(table, columns=columns, header_line=number, quoted=first.lstrip().startswith('"'))
    else:
        if request.format is None and _is_ljspeech(lines, request):
            name = "ljspeech"
        table = replace(table, columns=_layout(lines, name, request))
    if request.format is None and table.columns[1:2] in [("label",), ("speaker",)] and not table.header_line:
        _check_second_column(lines, table)
    if name != "ljspeech":
        return resolved(record_rows(table.records(request), request, lambda _: None), request.folders())
    records = map(_with_wav_path, table.records(replace(request, audio_columns=table.columns[:1])))
    return resolved(record_rows(records, request, lambda _: None), request.folders(*_LJSPEECH_FOLDERS))


def _with_second_column(header: tuple[str, ...], name: str) -> tuple[str, ...]:
    """A header does not change what the second of two columns is, unless it names a known part."""
    if len(header) != 2 or header[0] not in names.AUDIO:
        return header
    if name in ("pipe-text", "pipe-labels"):
        return header[0], name.removeprefix("pipe-")
    return header if header[1] in (*names.LABEL, *names.TEXT, *names.ID) else (header[0], "label")


def _layout(lines: list[str], name: str, request: Request) -> tuple[str, ...]:
    """The layout as wide as most rows, so that a bad first row is blamed and not all the others."""
    rows = [[cell.strip() for cell in line.split("|")] for line in lines if line.strip("| \t")]
    rows = [cells for cells in rows if len(cells) > 1] or rows
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 2
    while width > 2 and not any(len(cells) >= width and cells[width - 1] for cells in rows):
        width -= 1
    for layout in _LAYOUTS[name]:
        if len(layout) == width:
            return layout
    choices = " or ".join("|".join(layout) for layout in _LAYOUTS[name])
    raise ManifestError(
        f"{request.file} has {width} columns, but the format {name!r} is {choices}. "
        "Add a first line that names the columns, such as path|speaker|language|text."
    )


def _check_second_column(lines: list[str], table: Table) -> None:
    """Lists for synthesis and enhancement put a transcript or a file where others put a label or speaker."""
    cells = [line.split("|")[1].strip() for line in lines if "|" in line]
    # Five words, or ten characters of a script that is written without spaces.
    sentences = {cell for cell in cells if cell.count(" ") >= 4 or len(cell.encode()) >= len(cell) + 20}
    if len(sentences) > max(1, len(cells) / 2):
        looks = "transcripts"
        cure = "use --format pipe-text" if len(table.columns) == 2 else "add a first line: path|text|speaker"
    elif all(AUDIO_NAME.search(cell) for cell in cells):
        looks, cure = "audio files", "add a first line such as noisy|clean and use --audio-column noisy,clean"
    else:
        return
    raise ManifestError(
        f"{table.file}: the second column looks like {looks}. If so, {cure}. "
        f"If the list is {'|'.join(table.columns)}, say --format pipe."
    )


def _is_ljspeech(lines: list[str], request: Request) -> bool:
    ids = [line.partition("|")[0].strip() for line in lines[:20] if "|" in line]
    if any(AUDIO_NAME.search(name) for name in ids):
        return False
    return any(re.fullmatch(r"LJ\d{3}-\d{4}", name) for name in ids) or any(
        os.path.isfile(os.path.join(folder, f"{name}.wav"))
        for folder in request.folders("wavs")
        for name in ids
    )


def _with_wav_path(entry: tuple[str, dict[str, Any]] | BadRow) -> tuple[str, dict[str, Any]] | BadRow:
    if not isinstance(entry, BadRow):
        record = entry[1]
        record["path"] = f"{next(iter(record.values()))}.wav"
    return entry
