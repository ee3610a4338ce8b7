"""More columns from a second table, by id."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from ..._base.errors import ManifestError
from ..._base.scratch import Spool
from . import names
from .files import File
from .lookup import Lookup
from .rows import BadRow, Entry, Records, peeked

logger = logging.getLogger("wdsaudio")


def joined(records: Records, columns: tuple[str, ...], table: Records, file: File) -> Iterator[Entry]:
    """`columns` are those of the first record. The table's column of ids is not added."""
    first, table = peeked(table)
    if not first:
        raise ManifestError(f"{file} has no rows to join. Check that it is the right file.")
    theirs = tuple(first)
    shared = tuple(name for name in (*names.ID, *names.AUDIO) if names.first_of((name,), columns))
    key = names.first_of((*shared, *names.ID, *names.AUDIO), theirs) or theirs[0]
    with closing(Spool[Any]()) as spool, closing(Spool[BadRow]()) as faults:
        lookup = Lookup(spool, _keyed(table, key, faults))
        yield from faults
        for entry in records:
            if not isinstance(entry, BadRow) and isinstance(entry[1], Mapping):
                entry = _with_match(*entry, key, lookup, file)
            yield entry
        if unused := lookup.unused():
            logger.warning(f"Rows of {file} that match no clip are passed over: {unused}.")


def _keyed(table: Records, key: str, faults: Spool[BadRow]) -> Iterator[tuple[str, str, Any]]:
    for entry in table:
        if isinstance(entry, BadRow):
            faults.append(entry)
        elif not isinstance(entry[1], dict) or entry[1].get(key) in (None, ""):
            faults.append(BadRow(entry[0], f"{entry[1]!r:.200}", f"it has no {key!r}. Fill it in."))
        else:
            yield str(entry[1].pop(key)), entry[0], entry[1]


def _ids(record: Mapping[str, Any], key: str) -> list[str]:
    """What the table may call this row: its column of the same name, or else its id or its file."""
    columns = tuple(record)
    if same := names.first_of((key,), columns):
        return [str(record[same])]
    ids = [str(record[own])] if (own := names.first_of(names.ID, columns)) else []
    if isinstance(path := record.get(names.first_of(names.AUDIO, columns) or ""), str | os.PathLike):
        for name in (os.fspath(path), os.path.basename(path)):
            ids += [name, names.without_extension(name)]
    return ids


def _with_match(place: str, record: Mapping[str, Any], key: str, lookup: Lookup, file: File) -> Entry:
    ids = _ids(record, key)
    match = next((found for name in ids if (found := lookup.get(name)) is not None), None)
    if match is None:
        name = ids[0] if ids else ""
        return BadRow(
            place, name, f"{name!r} is not in the column {key!r} of {file}. Add it or remove the row."
        )
    result = dict(record)
    for name, value in match.items():
        while name in result:
            name = f"meta_{name}"
        result[name] = value
    return place, result
