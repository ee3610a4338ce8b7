"""SpeechBrain's CSV and JSON: start and stop count samples, and paths begin with a placeholder."""

import re
from collections.abc import Iterator
from typing import Any

from ..._base.errors import ManifestError
from .paths import resolved
from .records import Records, record_rows
from .request import Request
from .rows import BadRow, Row
from .spans import FRAMES
from .tables import Table

_ROOT = re.compile(r"\A(?:\$data_(?:root|folder)|\{data_(?:root|folder)\})/+")


def is_speechbrain(table: Table, request: Request) -> bool:
    if request.format is not None or not {"id", "duration"} <= set(table.columns):
        return request.format == "speechbrain"
    header = request.file.head().split("\n")[table.header_line - 1]
    if re.search(r"\bID\b", header) and re.search(r"\bduration\b", header):
        return True
    if {"start", "stop"} <= set(table.columns):
        raise ManifestError(
            f"{request.file} may be SpeechBrain's, whose start and stop cut the audio in samples. "
            "Say so with --format speechbrain, or keep them as plain columns with --format csv."
        )
    return False


def speechbrain_rows(records: Records, request: Request) -> Iterator[Row | BadRow]:
    return resolved(record_rows(map(_plain, records), request, lambda _: FRAMES), request.folders())


def _plain(entry: tuple[str, Any] | BadRow) -> tuple[str, Any] | BadRow:
    """The record with {file, start, stop} spread into columns, and paths relative to the root."""
    if isinstance(entry, BadRow):
        return entry
    place, record = entry
    plain, spans = {}, []
    for key, value in record.items():
        if isinstance(value, dict) and "file" in value:
            spans.append({"start": value.get("start"), "stop": value.get("stop")})
            value = value["file"]
        plain[key] = _ROOT.sub("", value) if isinstance(value, str) else value
    if any(span != spans[0] for span in spans):
        return BadRow(place, str(plain), "its files have different start and stop. Cut them alike.")
    return place, plain | (spans[0] if spans else {})
