"""Any table as plain records, with no audio looked for."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ..._base.errors import ManifestError
from . import csv_tables, parquet
from .files import File
from .json_manifests import _is_document, is_json
from .json_records import document, line_records
from .request import Request
from .rows import BadRow


def plain_records(
    location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a table, with its place for messages. A malformed row raises ManifestError."""
    file = File.at(location, storage_options)
    request = Request(file, audio_columns=("key",))
    entries: Any
    if parquet.is_parquet(file):
        entries = parquet._records(file)
    elif is_json(file.head()) and _is_document(file):
        entries = ((f"{file}, entry {number}", item) for number, item in enumerate(document(file), 1))
    elif is_json(file.head()):
        entries = line_records(file)
    elif table := csv_tables.find_table(request):
        entries = table.records(request)
    else:
        raise ManifestError(f"{file} has no header with the column 'key'. Add one.")
    for entry in entries:
        if isinstance(entry, BadRow):
            raise ManifestError(f"{entry.place}: {entry.cause}")
        yield entry
