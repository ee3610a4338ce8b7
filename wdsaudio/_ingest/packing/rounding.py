"""A column that mixes integers with fractions is delivered as float32, which rounds large integers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._base.errors import ManifestError
from ..._base.wording import option
from ..._format import Index
from ..._format.pages import read_pages

_ALWAYS_EXACT = 2**24


class Rounding:
    """Finds integers that would be rounded. Show it the fields of every row, then `check`."""

    def __init__(self) -> None:
        self._fractions: set[str] = set()  # The columns that hold floats.
        self._lists: set[str] = set()
        self._inexact: dict[str, int] = {}  # For each column, an integer that float32 would round.

    def add(self, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            if type(value) is not str and name != "label":
                numbers = value if isinstance(value, list) else (value,)
                kinds = set(map(type, numbers))
                if float in kinds:
                    self._fractions.add(name)
                elif kinds == {int} and name not in self._inexact and max(map(abs, numbers)) > _ALWAYS_EXACT:
                    rounded = (n for n in numbers if abs(n) < 2**63 and int(np.float32(n)) != n)
                    if number := next(rounded, None):
                        self._inexact[name] = number
                        self._lists |= {name} if isinstance(value, list) else set()

    def check(self, earlier: Index | None) -> None:
        kinds: dict[str, set[str]] = {}
        for section in earlier.sections if earlier else ():
            for name, seen in section.fields.items():
                kinds.setdefault(name, set()).update(seen)
        floats = {name for name, seen in kinds.items() if seen & {"float", "floats"}}
        turning = {name for name in self._fractions - floats if kinds.get(name, set()) & {"int", "ints"}}
        clashes = {name: number for name, number in self._inexact.items() if name in floats}
        if earlier and turning:
            clashes |= _inexact_in(earlier, turning)
        for name, number in clashes.items():
            raise ManifestError(
                f"After this append, the column {name!r} would mix integers with floats, and {number} would "
                f"load as {np.float32(number):.0f}. Give the new rows the type that the dataset has, or "
                f"their column another name, as in {option('rename', f'{name}=new_{name}')}."
            )
        # A loader refuses to round a single number, and names the cure. It does not look into lists.
        for name in sorted(self._fractions & self._inexact.keys() & self._lists):
            number = self._inexact[name]
            raise ManifestError(
                f"The lists in the column {name!r} mix integers with floats, so {number} would load as "
                f"{np.float32(number):.0f}. Make all their values integers, or all floats, or give arrays."
            )


def _inexact_in(index: Index, columns: set[str]) -> dict[str, int]:
    stored = Rounding()
    for shard in index.shards:
        for page in read_pages(index.store, shard):
            for name in columns & page.fields.keys():
                for value in page.fields[name]:
                    stored.add({name: value})
        if stored._inexact:
            break
    return stored._inexact
