"""`Dataset`: look into packed data and choose clips from it."""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._audio import decode
from .._base.errors import DataError, SettingsError
from .._format import ClipReader, value_hash
from .._format.locations import Location
from .columns import Columns
from .matching import listed, matching
from .selection import Mask, Selection
from .sources import open_indexes
from .splitting import split


class Dataset:
    """One or several packed datasets. Opening reads `index.json` alone.

    `source` is a folder, an index.json, a URL, a brace pattern, a Dataset, or a list of these.
    """

    def __init__(self, source: "Source", storage_options: Mapping[str, Any] | None = None) -> None:
        items = list(source) if isinstance(source, list | tuple) else [source]
        if not items:
            raise SettingsError("The list of datasets is empty. Name at least one.")
        self._selections: list[Selection] = []
        for group in [[item] for item in items] if any(isinstance(i, Dataset) for i in items) else [items]:
            if isinstance(group[0], Dataset):
                self._selections += group[0]._selections
            else:
                self._selections += map(Selection, open_indexes(group, storage_options))  # type: ignore[arg-type]

    @classmethod
    def _of(cls, selections: Sequence[Selection]) -> "Dataset":
        dataset = cls.__new__(cls)
        dataset._selections = list(selections)
        return dataset

    @cached_property
    def _columns(self) -> Columns:
        return Columns([selection.index for selection in self._selections])

    @cached_property
    def _readers(self) -> list[ClipReader]:
        return [ClipReader(selection.index) for selection in self._selections]

    @cached_property
    def _key_hashes(self) -> NDArray[np.uint64]:
        return np.concatenate([selection.value_hashes("key") for selection in self._selections])

    def __len__(self) -> int:
        return sum(map(len, self._selections))

    def __repr__(self) -> str:
        return f"<wdsaudio.Dataset of {len(self):,} clips from {self._selections[0].index.location}>"

    @property
    def labels(self) -> list[str]:
        """Class names; a name's position is its id."""
        return list(self._columns.label_ids)

    @cached_property
    def durations(self) -> NDArray[np.float64]:
        """Seconds of each clip, by position."""
        return np.concatenate([selection.durations() for selection in self._selections])

    def __getitem__(self, clip: int | str) -> dict[str, Any]:
        return self.read(clip)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.read, range(len(self)))

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and value_hash(key) in self._key_hashes

    def read(self, clip: int | str, start: int = 0, stop: int | None = None) -> dict[str, Any]:
        """The clip with this position or key, at its own rate, from frame `start` up to frame `stop`."""
        if start < 0 or (stop is not None and stop < start):
            raise SettingsError(f"A window needs 0 <= start <= stop; got start={start}, stop={stop}.")
        reader, number = self._find(clip)
        shard, page_number, row = reader.place(number)
        page = reader.page(shard, page_number)
        schema = reader.index.schema
        sample = {"key": page.keys[row], "sample_rate": reader.audio(page, row, 0)[0].rate}
        try:
            for member, name in enumerate(schema.members):
                if name in schema.audio:
                    layout, read = reader.audio(page, row, member)
                    end = layout.frames if stop is None else min(stop, layout.frames)
                    value = decode(layout, read, min(start, end), end)
                else:
                    value = reader.array(page, row, member)
                sample[self._columns.output_name(name)] = value
        except DataError as error:
            raise reader.blame(page, row, error) from None
        finally:
            reader.index.store.close()
        for name in self._columns.kinds:
            sample[self._columns.output_name(name)] = self._columns.values(name, [(page, row)])[0]
        return sample

    def _find(self, clip: int | str) -> tuple[ClipReader, int]:
        if isinstance(clip, str):
            found = np.flatnonzero(self._key_hashes == np.uint64(value_hash(clip)))
            if not len(found):
                raise _NoSuchKey(f"No clip has the key {clip!r} in {self!r}.")
            position = int(found[0])
        else:
            position = operator.index(clip)
            if not -len(self) <= position < len(self):
                raise _NoSuchPosition(f"Position {position} is outside {self!r}.")
            position %= len(self)
        source = 0
        while position >= len(self._selections[source]):
            position -= len(self._selections[source])
            source += 1
        clips = self._selections[source].clips
        return self._readers[source], position if clips is None else int(clips[position])

    def filter(
        self,
        *,
        min_seconds: float | None = None,
        max_seconds: float | None = None,
        labels: Collection[str | int] | str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """The clips that meet all conditions. `where` maps a column to a value or to several."""
        conditions = [self._matching(column, wanted) for column, wanted in (where or {}).items()]
        if labels is not None:
            conditions.append(self._labelled(labels))
        chosen = []
        for selection, *masks in zip(self._selections, *conditions, strict=True):
            mask = np.logical_and.reduce([np.ones(len(selection), bool), *masks])
            if min_seconds is not None or max_seconds is not None:
                seconds = selection.durations()
                mask &= (seconds >= (min_seconds or 0)) & (max_seconds is None or seconds <= max_seconds)
            chosen.append(selection.keep(mask))
        return self._of(chosen)

    def split(self, fraction: float, *, by: str = "key", seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """Training and validation sets, the second with about `fraction` of the clips.

        Clips with the same value in the column `by` stay on one side, under any filter and after an append.
        """
        if not 0 < fraction < 1:
            raise SettingsError(f"fraction is the validation share, between 0 and 1; got {fraction!r}.")
        train, valid = split(self._selections, fraction, self._stored_name(by), seed)
        return self._of(train), self._of(valid)

    def _matching(self, column: str, wanted: Any) -> list[Mask]:
        name = self._stored_name(column)
        if self._columns.is_class(name):
            return self._labelled(wanted)
        numeric = name != "key" and self._columns.kinds[name] <= {"int", "float", "missing"}
        return matching(self._selections, name, wanted, numeric)

    def _labelled(self, labels: Any) -> list[Mask]:
        known = self.labels
        names = set()
        for label in listed(labels):
            if isinstance(label, int | np.integer) and 0 <= label < len(known):
                label = known[label]
            if label not in self._columns.label_ids:
                raise SettingsError(f"The label {label!r} is not among the dataset's: {known[:20]}.")
            names.add(str(label))
        return [selection.has_label(names) for selection in self._selections]

    def _stored_name(self, name: str) -> str:
        stored = self._columns.by_name(self._columns.kinds) | {"key": "key"}
        if name not in stored:
            shown = ["key", *map(self._columns.output_name, self._columns.kinds)]
            raise SettingsError(f"There is no column {name!r}. Choose from {shown}.")
        return stored[name]


class _NoSuchKey(SettingsError, KeyError):
    pass


class _NoSuchPosition(SettingsError, IndexError):
    pass


Source = Location | Dataset | Sequence[Location | Dataset]
