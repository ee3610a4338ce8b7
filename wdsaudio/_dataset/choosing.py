"""Turning what a user gives to `select` or `filter` into a mask over the dataset's positions."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._base.hashing import Ints
from .._format import value_hash
from .excerpts import Excerpts
from .selection import Mask, Selection

_NAMED = 5


class NoSuchKey(SettingsError, KeyError):
    """No clip has the key that was asked for."""


class NoSuchPosition(SettingsError, IndexError):
    """A position lies outside the dataset."""


def chosen(selections: Sequence[Selection], clips: Any) -> Mask:
    count = sum(map(len, selections))
    array = _as_array(clips)
    if array.dtype.kind == "b":
        return checked_mask(array, count, "A mask")
    if array.dtype.kind in "iu":
        _refuse(
            NoSuchPosition, array, (array < -count) | (array >= count), f"are outside the {count:,} clips"
        )
        positions = array.astype(np.int64) % max(count, 1)
    else:
        positions = find_keys(selections, array.tolist())
        _refuse(
            NoSuchKey, array, positions < 0, "are not keys of this dataset. Correct them, or leave them out"
        )
    times = np.bincount(positions, minlength=count)
    cure = "To draw clips more often, use weights="
    _refuse(SettingsError, array, times[positions] > 1, f"name a clip more than once. {cure}")
    return times > 0


def checked_mask(mask: Any, count: int, subject: str) -> Mask:
    array = np.asarray(mask)
    refuse_if(
        array.dtype != bool or array.shape != (count,),
        f"{subject} must hold True or False for each of the {count:,} clips; got {array.dtype} values of "
        f"the shape {array.shape}.",
    )
    return array


def is_key(clip: Any) -> bool:
    """A key, or a pair of a dataset's place in the list and a key."""
    if isinstance(clip, tuple) and len(clip) == 2:
        return isinstance(clip[0], Integral) and isinstance(clip[1], str)
    return isinstance(clip, str)


def find_keys(selections: Sequence[Selection], clips: Sequence[Any]) -> Ints:
    """The position of each key, or -1. A key that several of the datasets have needs its dataset's place."""
    keys, owners = clips, np.full(len(clips), -1)
    if not all(isinstance(clip, str) for clip in clips):
        refuse_if(
            not all(map(is_key, clips)),
            f"select takes booleans, whole numbers or keys, all of one kind; got {clips[:_NAMED]!r:.200}.",
        )
        keys = [clip if isinstance(clip, str) else clip[1] for clip in clips]
        owners[:] = [-1 if isinstance(clip, str) else clip[0] for clip in clips]
    found, first = np.full(len(keys), -1), 0
    for number, selection in enumerate(selections):
        positions = selection.find(keys)
        here = (positions >= 0) & ((owners < 0) | (owners == number))
        for at in np.flatnonzero(here & (found >= 0))[:1]:
            raise SettingsError(
                f"Several of these datasets have the key {keys[at]!r}. Say which is meant, with its place "
                f'in the list, as batch["source_index"] gives it: {(number, keys[at])!r} is the one in '
                f"{selection.index.location}."
            )
        found[here] = first + positions[here]
        first += len(selection)
    return found


def listed(wanted: Any) -> list[Any]:
    """One value or several, also as an array or a tensor."""
    if hasattr(wanted, "__array__"):
        return list(np.asarray(wanted).ravel())
    return list(wanted) if isinstance(wanted, Collection) and not isinstance(wanted, str) else [wanted]


def matching(selections: Sequence[Selection], column: str, wanted: Any, numeric: bool) -> Mask:
    """The clips whose column holds one of the values. The index has only a hash of each value's text."""
    values = listed(wanted)
    spellings = [_spellings(column, value, numeric) for value in values]
    hashes = np.array([value_hash(text) for texts in spellings for text in texts], np.uint64)
    masks, found = [], set()
    for selection in selections:
        source, stored = selection.source, selection.unfiltered.value_hashes(column)
        masks.append(np.isin(stored, hashes)[selection.mask()])
        # A value that only an earlier filter or split has removed is no mistake.
        if (
            isinstance(source, Excerpts)
            and column != "key"
            and column not in source.kinds.keys() - {"recording"}
        ):
            stored = source.recordings.unfiltered.value_hashes(source.inherited_from(column) or "key")
        found.update(np.unique(stored[np.isin(stored, hashes)]).tolist())
    absent = [
        str(value)
        for value, texts in zip(values, spellings, strict=True)
        if found.isdisjoint(map(value_hash, texts)) and not isinstance(value, bool | np.bool_ | None)
    ]
    refuse_if(
        absent,
        f"No clip has the values {absent[:10]} in {column!r}. Check their spelling, or leave them out. To "
        "allow values that may be absent, give a function: lambda values: numpy.isin(values, wanted).",
    )
    return np.concatenate(masks)


def _spellings(column: str, value: Any, numeric: bool) -> set[Any]:
    refuse_if(
        not isinstance(value, str | int | float | list | np.generic | None),
        f"where takes a value or a list of values for {column!r}, or one function of the whole "
        f"column, such as lambda values: values > 10; got {value!r}.",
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


def _as_array(clips: Any) -> NDArray[Any]:
    if not isinstance(clips, Iterable) or isinstance(clips, str):
        raise SettingsError(
            f"select takes a mask, positions or keys, in a list or an array; got {clips!r:.80}."
        )
    if hasattr(clips, "__array__"):
        array = np.asarray(clips)
    else:  # NumPy would make text of positions that stand among keys.
        items = list(clips)
        array = np.fromiter(items, object) if any(map(is_key, items)) else np.array(items)
    refuse_if(array.ndim != 1, f"select takes one row of values, and got the shape {array.shape}.")
    if type(clips).__module__.partition(".")[0] in ("pandas", "polars") and len(array):
        return _from_frame(clips, array)
    return array


def _from_frame(series: Any, array: NDArray[Any]) -> NDArray[Any]:
    """A data frame's rows may be the manifest's, which `pack` has shuffled, so only keys are trusted."""
    if is_key(array[0]):
        return array
    is_mask = all(isinstance(value, bool | np.bool_) for value in array[:_NAMED])
    labels = np.asarray(getattr(series, "index", ()))
    refuse_if(
        not (is_mask and len(labels) and is_key(labels[0])),
        "select got a column of a data frame, whose rows need not be in the dataset's order: pack shuffles. "
        'Give the keys, as in frame["key"][mask], or a mask whose index is the keys. If the frame came from '
        "this dataset's table(), add .to_numpy().",
    )
    keys: NDArray[Any] = labels[array.astype(bool)]
    return keys


def _refuse(error: type[SettingsError], values: NDArray[Any], wrong: Mask, fault: str) -> None:
    if count := int(wrong.sum()):
        raise error(f"{count:,} of the values, such as {values[wrong][:_NAMED].tolist()}, {fault}.")
