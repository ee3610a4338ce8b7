"""Columns get other names, and with them other parts."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from .names import first_of
from .rows import BadRow, Entry, Records

Renames = tuple[tuple[str, str], ...]


@lru_cache(maxsize=64)
def new_names(keys: tuple[str, ...], renames: Renames) -> tuple[str, ...]:
    """All change at once, so two can swap. A column that loses its name to another gets the prefix meta_."""
    changed = {key: new for old, new in renames if (key := first_of((old,), keys))}
    for key in keys:
        if key not in changed:
            name = key
            while name in changed.values() or (name != key and name in keys):
                name = f"meta_{name}"
            changed[key] = name
    return tuple(changed[key] for key in keys)


def renamed(records: Records, renames: Renames) -> Iterator[Entry]:
    for entry in records:
        if renames and not isinstance(entry, BadRow) and isinstance(entry[1], Mapping):
            place, record = entry
            entry = place, dict(zip(new_names(tuple(record), renames), record.values(), strict=True))
        yield entry
