"""The names that a user gives for stored data: paths, URLs and brace patterns."""

import os
import re

from braceexpand import braceexpand

from .._base.errors import SettingsError
from .._storage import is_url, split

_MAX_EXPANSIONS = 1_000_000
_TOO_MANY = f"A brace pattern may name at most {_MAX_EXPANSIONS:,} files."
_RANGE = re.compile(r"\{(-?\d{1,99})\.\.(-?\d{1,99})(?:\.\.(-?\d{1,99}))?\}")


def expand(pattern: str) -> list[str]:
    """The names in a brace pattern. A local path that exists is taken as it is spelt."""
    if not is_url(pattern) and os.path.exists(pattern):
        return [pattern]
    if "*" in split(pattern)[1]:
        raise SettingsError("A * in a name is not expanded. Use braces, as in 'shard-{000..099}.tar'.")
    # braceexpand makes a list of each range before it gives the first name.
    ranges = (
        range(min(int(a), int(b)), max(int(a), int(b)), abs(int(step or 1)) or 1)
        for a, b, step in _RANGE.findall(pattern)
    )
    if any(each[_MAX_EXPANSIONS:] for each in ranges):
        raise SettingsError(_TOO_MANY)
    names = []
    try:
        # Backslashes are separators on Windows, not escapes.
        for name in braceexpand(pattern, escape=False):
            names.append(name)
            if len(names) > _MAX_EXPANSIONS:
                raise SettingsError(_TOO_MANY)
    except SettingsError:
        raise
    except ValueError:
        return [pattern]  # Unbalanced braces are part of a name.
    return names
