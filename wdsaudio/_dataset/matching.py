"""Finding clips by a column's value. The index holds only a hash of each value's text."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._base.errors import SettingsError
from .._format import value_hash
from .selection import Mask, Selection

_log = logging.getLogger("wdsaudio")


def listed(wanted: Any) -> list[Any]:
    """One value or several, also as an array or a tensor."""
    if hasattr(wanted, "__array__"):
        return list(np.asarray(wanted).ravel())
    return list(wanted) if isinstance(wanted, Collection) and not isinstance(wanted, str) else [wanted]


def matching(selections: Sequence[Selection], column: str, wanted: Any, numeric: bool) -> list[Mask]:
    """For each selection, the clips whose column holds one of the values."""
    values = listed(wanted)
    spellings = [_spellings(column, value, numeric) for value in values]
    hashes = np.array([value_hash(text) for texts in spellings for text in texts], np.uint64)
    masks, found = [], set()
    for selection in selections:
        whole = selection.unfiltered
        stored = whole.value_hashes(column)
        mask = np.isin(stored, hashes)
        found.update(np.unique(stored[mask]).tolist())
        masks.append(mask[selection.among(whole)])
    pairs = zip(values, spellings, strict=True)
    if absent := [str(value) for value, texts in pairs if found.isdisjoint(map(value_hash, texts))]:
        _log.warning("No clip has these values in %r: %s. Check their spelling.", column, absent[:10])
    return masks


def _spellings(column: str, value: Any, numeric: bool) -> set[Any]:
    if not (value is None or isinstance(value, str | int | float | list | np.generic)):
        raise SettingsError(
            f"where takes a value or a list of values for {column!r}, or one function of the whole "
            f"column, such as lambda values: values > 10; got {value!r}."
        )
    if value is None:
        return {None}
    texts = {str(value)}
    if numeric or not isinstance(value, str):  # In a column of text, "007" is not 7.
        with suppress(ValueError):
            number = float(str(value))
            if abs(number) < 2**53:  # Larger integers would round to their neighbours.
                texts |= {str(number), str(int(number))} if number.is_integer() else {str(number)}
    return texts
