"""JSON text becomes records: one object a line, or one document."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ..._base.errors import ManifestError
from .files import File
from .rows import BadRow

MAX_DOCUMENT = 2**26


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} comes twice")
            seen.add(key)
    return record


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode


def line_records(file: File) -> Iterator[tuple[str, dict[str, Any]] | BadRow]:
    for place, line in file.filled_lines():
        try:
            record = _decode(line)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            yield BadRow(place, line, f"not valid JSON ({cause}). Write one JSON object on each line.")
            continue
        if isinstance(record, dict):
            yield place, record
        else:
            yield BadRow(place, line, "not a JSON object. Write one {...} on each line.")


def json_lines(
    location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object of a JSON-lines file (local or remote, gzipped or not) with its place for messages."""
    for entry in line_records(File.at(location, storage_options)):
        if isinstance(entry, BadRow):
            raise ManifestError(f"{entry.place}: {entry.cause}")
        yield entry


def document(file: File) -> Any:
    chunks, size = [], 0
    for chunk in file.chunks():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_DOCUMENT:
            raise ManifestError(
                f"{file} is one JSON document past the limit of {MAX_DOCUMENT:,} characters. "
                "Write it as JSON lines, which may be any size."
            )
    try:
        return _decode("".join(chunks))
    except (ValueError, RecursionError) as error:
        raise ManifestError(f"{file} is not valid JSON ({error}). Correct it, or write JSON lines.") from None
