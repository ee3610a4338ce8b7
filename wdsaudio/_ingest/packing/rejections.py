"""Rows that cannot be packed: the error that lists them, and the file that keeps them."""

import json
from collections.abc import Iterator
from itertools import islice

from ..._base.errors import ManifestError
from ..._base.escaping import printable
from ..._base.scratch import Spool
from ..._base.wording import option
from ..manifests.rows import BadRow, Row

REJECTED_NAME = "rejected.jsonl"
NOTHING_LEFT = "No clip is left to pack."
_MAX_LISTED = 200


def skip_hint() -> str:
    return f"To pack the other rows and list these in a file, use {option('on_error', 'skip')}."


def spelling(row: Row) -> str:
    """How the manifest names the row."""
    return str(row.fields.get("path", row.name))


def rejection_error(rows: Spool[BadRow], verdict: str) -> ManifestError:
    lines = []
    for row in islice(rows, _MAX_LISTED):
        quoted = "" if row.text in row.cause else f" {row.text!r:.160}:"
        lines.append(f"  {row.place}:{quoted} {row.cause}")
    if len(rows) > _MAX_LISTED:
        lines.append(f"  ... and {len(rows) - _MAX_LISTED:,} more.")
    count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    return ManifestError("\n".join([f"{count} cannot be packed:", *map(printable, lines), verdict]))


def rejection_lines(rows: Spool[BadRow]) -> Iterator[bytes]:
    for row in rows:
        yield json_bytes({"place": row.place, "row": row.text, "cause": row.cause}) + b"\n"


def json_bytes(value: object) -> bytes:
    # A file name that is not UTF-8 holds lone surrogates, which become JSON's own escapes.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
