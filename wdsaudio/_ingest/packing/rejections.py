"""Rows that cannot be packed: the error that lists them, and the file that keeps them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ..._base.errors import ManifestError
from ..._base.escaping import printable
from ..._base.scratch import Spool
from ..._base.wording import option
from ..manifests.rows import BadRow, Row

REJECTED_NAME = "rejected.jsonl"
NOTHING_LEFT = "No clip is left to pack."
_MAX_LISTED, _MAX_ALIKE = 200, 20
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\S*/\S*|[0-9][0-9.,]*""")  # Names, paths and numbers.


def skip_hint() -> str:
    return f"To pack the other rows and list these in a file, use {option('on_error', 'skip')}."


def spelling(row: Row) -> str:
    """How the manifest names the row."""
    return str(row.fields.get("path", row.name))


def fault_lines(rows: Iterable[BadRow], word: Callable[[BadRow], str]) -> list[str]:
    """Words each cause once, and only the first few that differ in just a name. The rest are counted."""
    groups: dict[str, tuple[dict[str, BadRow], Counter[str]]] = {}
    listed = unlisted = 0
    for row in rows:
        kind = _PARTICULARS.sub("", row.cause)
        if kind not in groups and listed >= _MAX_LISTED:
            unlisted += 1
            continue
        shown, more = groups.setdefault(kind, ({}, Counter()))
        if row.cause not in shown and len(shown) < _MAX_ALIKE and listed < _MAX_LISTED:
            shown[row.cause] = row
            listed += 1
        else:
            more[row.cause if row.cause in shown else ""] += 1
    lines = []
    for shown, more in groups.values():
        for cause, row in shown.items():
            lines.append(word(row) + f" The same in {more[cause]:,} more." * bool(more[cause]))
        lines += [f"... and {more['']:,} more of this kind."] * bool(more[""])
    return lines + [f"... and {unlisted:,} more."] * bool(unlisted)


def rejection_error(rows: Spool[BadRow], verdict: str) -> ManifestError:
    def word(row: BadRow) -> str:
        quoted = "" if row.text in row.cause else f" {row.text!r:.160}:"
        return f"{row.place}:{quoted} {row.cause}"

    lines = [f"  {line}" for line in fault_lines(rows, word)]
    count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    return ManifestError("\n".join([f"{count} cannot be packed:", *map(printable, lines), verdict]))


def rejection_lines(rows: Spool[BadRow]) -> Iterator[bytes]:
    for row in rows:
        yield json_bytes({"place": row.place, "row": row.text, "cause": row.cause}) + b"\n"


def json_bytes(value: object) -> bytes:
    # A file name that is not UTF-8 holds lone surrogates, which become JSON's own escapes.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
