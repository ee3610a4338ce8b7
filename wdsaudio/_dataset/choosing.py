"""Turning what a user gives to `Dataset.select` into a mask over the dataset's positions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import SettingsError
from .._base.hashing import Ints
from .._format import value_hash
from .selection import Mask, Selection, positions_in

_NAMED = 5


class NoSuchKey(SettingsError, KeyError):
    pass


class NoSuchPosition(SettingsError, IndexError):
    pass


def chosen(selections: Sequence[Selection], clips: Any) -> Mask:
    count = sum(map(len, selections))
    if not isinstance(clips, Iterable) or isinstance(clips, str):
        raise SettingsError(
            f"select takes a mask, positions or keys, in a list or an array; got {clips!r:.80}."
        )
    if hasattr(clips, "__array__"):
        array = np.asarray(clips)
    else:  # NumPy would make text of positions that stand among keys.
        items = list(clips)
        array = np.array(items, object if any(isinstance(item, str) for item in items) else None)
    if array.ndim != 1:
        raise SettingsError(f"select takes one row of values, and got the shape {array.shape}.")
    if array.dtype.kind == "b":
        return checked_mask(array, count, "A mask")
    mask = np.zeros(count, bool)
    if array.dtype.kind in "iu":
        _refuse(
            NoSuchPosition, array, (array < -count) | (array >= count), f"are outside the {count:,} clips"
        )
        identities = array.astype(np.int64) % max(count, 1)
        mask[identities] = True
    elif len(array):
        identities = _mark_keys(selections, array, mask)
    else:
        return mask
    ordered = np.sort(identities)
    repeated = np.isin(identities, ordered[1:][ordered[1:] == ordered[:-1]])
    _refuse(
        SettingsError, array, repeated, "name a clip more than once. To draw clips more often, use weights="
    )
    return mask


def checked_mask(mask: Any, count: int, subject: str) -> Mask:
    array = np.asarray(mask)
    if array.dtype != bool or array.shape != (count,):
        raise SettingsError(
            f"{subject} must hold True or False for each of the {count:,} clips; got {array.dtype} values of "
            f"the shape {array.shape}."
        )
    return array


def find(selection: Selection, keys: Sequence[str] | NDArray[Any], hashes: NDArray[np.uint64]) -> Ints:
    """The position of each key in the selection, or -1."""
    if not selection.excerpts:
        return selection.find(hashes)
    numbers = selection.excerpts.find(list(keys))
    return numbers if selection.clips is None else positions_in(selection.clips, numbers)


def key_hashes(keys: Sequence[str] | NDArray[Any]) -> NDArray[np.uint64]:
    return np.fromiter(map(value_hash, keys), np.uint64, len(keys))


def _mark_keys(selections: Sequence[Selection], keys: NDArray[Any], mask: Mask) -> NDArray[Any]:
    if keys.dtype.kind not in "UT" and not all(isinstance(key, str) for key in keys):
        raise SettingsError(
            f"select takes booleans, whole numbers or keys, all of one kind; "
            f"got {keys[:_NAMED].tolist()!r:.200}."
        )
    hashes, found, first = key_hashes(keys), np.zeros(len(keys), bool), 0
    for selection in selections:
        positions = find(selection, keys, hashes)
        mask[first + positions[positions >= 0]] = True
        found |= positions >= 0
        first += len(selection)
    _refuse(NoSuchKey, keys, ~found, "are not keys of this dataset. Correct them, or leave them out")
    return hashes


def _refuse(error: type[SettingsError], values: NDArray[Any], wrong: Mask, fault: str) -> None:
    if count := int(wrong.sum()):
        raise error(f"{count:,} of the values, such as {values[wrong][:_NAMED].tolist()}, {fault}.")
