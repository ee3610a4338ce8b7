"""`Dataset`: look into packed data and choose clips from it."""

import logging
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import names, positive, refuse
from .._base.errors import SettingsError
from .._base.hashing import Ints
from .._format import ClipReader
from .._storage.locations import Location
from .choosing import NoSuchKey, NoSuchPosition, checked_mask, chosen, find, key_hashes
from .columns import Columns
from .excerpts import Windows
from .matching import listed, matching
from .samples import read_sample
from .selection import Mask, Selection
from .sources import open_indexes
from .splitting import split

_SHORTEST_WINDOW = 0.01  # Keys count in milliseconds, and must differ.
_LONGEST_WINDOW = 86_400


class Dataset:
    """One or several packed datasets, to look into and to choose clips from.

    Opening reads `index.json` alone, and the dataset stays as it was then. Methods that choose clips return
    a new `Dataset` and copy nothing; any of them can be given to a `Loader`, `pack` or `export`.

    `len(dataset)` counts the clips. `dataset[position]`, `dataset[key]` and iteration give clips as `read`
    does, `dataset[10:20]` is a `Dataset`, and `key in dataset` says whether a clip has that key.

    Args:
        source: A folder, an `index.json`, a URL, a brace pattern, a `Dataset`, or a list of these.
        storage_options: Settings for remote storage, such as `{"endpoint": "http://localhost:8333"}`.
    """

    def __init__(self, source: "Source", storage_options: Mapping[str, Any] | None = None) -> None:
        items = list(source) if isinstance(source, list | tuple) else [source]
        if not items:
            raise SettingsError("The list of datasets is empty. Name at least one.")
        self._selections: list[Selection] = []
        # The ids that a loader gave the classes, which every dataset made from its own keeps.
        self._numbered: list[str] = next(
            (i._numbered for i in items if isinstance(i, Dataset) and i._numbered), []
        )
        for group in [[item] for item in items] if any(isinstance(i, Dataset) for i in items) else [items]:
            if isinstance(group[0], Dataset):
                self._selections += group[0]._selections
            else:
                self._selections += map(Selection, open_indexes(group, storage_options))  # type: ignore[arg-type]

    @classmethod
    def _of(cls, selections: Sequence[Selection], numbered: Sequence[str] = ()) -> "Dataset":
        dataset = cls.__new__(cls)
        dataset._selections, dataset._numbered = list(selections), list(numbered)
        return dataset

    def _with(self, selections: Sequence[Selection]) -> "Dataset":
        return self._of(selections, self._numbered)

    def _number_classes(self, names: list[str]) -> None:
        if names != self.labels:
            self._numbered = names
            self._columns.number_classes(names)

    @cached_property
    def _columns(self) -> Columns:
        columns = Columns(self._selections)
        columns.number_classes(list(dict.fromkeys([*self._numbered, *columns.label_ids])))
        return columns

    @cached_property
    def _readers(self) -> list[ClipReader]:
        return [ClipReader(selection.index) for selection in self._selections]

    def __len__(self) -> int:
        return sum(map(len, self._selections))

    def __repr__(self) -> str:
        return f"<wdsaudio.Dataset of {len(self):,} clips from {self._selections[0].index.location}>"

    @property
    def labels(self) -> list[str]:
        """The class names. A name's position is its id."""
        return list(self._columns.label_ids)

    @cached_property
    def durations(self) -> NDArray[np.float64]:
        """The seconds of each clip, by position. A clip without audio has 0."""
        return np.concatenate([selection.durations() for selection in self._selections])

    @property
    def columns(self) -> dict[str, type]:
        """The names that `column` takes, each with the type of its values.

        A type is `str`, `int`, `float`, `bool`, `list`, or `object` for anything else. Audio and arrays lie
        in the tars, and are not among these.
        """
        columns = self._columns
        built_in: dict[str, type] = {"key": str, "seconds": float} if columns.audio else {"key": str}
        return built_in | {columns.output_name(name): columns.python_type(name) for name in columns.kinds}

    def column(self, name: str) -> NDArray[Any]:
        """One column as a NumPy array, by position. No audio is read.

        Where a clip has no value, a column of numbers or booleans holds NaN, and so is of floats; any other
        holds None. "label" gives class ids, or a row of booleans for each clip if clips have several classes.

        Args:
            name: One of `columns`. "seconds" is each clip's length, unless a stored column has that name.
        """
        from .query import field_array  # Needs pyarrow, which is slow to import.

        if self._is_duration(name):
            return self.durations.copy()
        return field_array(self._selections, self._columns, self._field(name))

    def table(self, columns: Sequence[str] | str | None = None) -> Any:
        """Columns as a `pyarrow.Table` with a row for each clip, by position. No audio is read.

        "label" holds class names. A column of objects, or of mixed types, holds JSON text.

        Args:
            columns: Which of `columns` to give, in this order. All by default.
        """
        from .._format.arrow import from_floats
        from .query import arrow_table, joined_values

        return arrow_table(
            {
                name: from_floats(self.durations.copy())
                if self._is_duration(name)
                else joined_values(self._selections, self._field(name))
                for name in (self.columns if columns is None else names(columns))
            }
        )

    @overload
    def __getitem__(self, clip: int | str) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, clip: slice) -> "Dataset": ...
    def __getitem__(self, clip: int | str | slice) -> "dict[str, Any] | Dataset":
        if not isinstance(clip, slice):
            return self.read(clip)
        refuse(
            clip.step is not None and clip.step <= 0, "A dataset keeps its order, so a step must be above 0."
        )
        mask = np.zeros(len(self), bool)
        mask[clip] = True
        return self._keep(mask)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.read, range(len(self)))

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._find_key(key) is not None

    def read(self, clip: int | str, start: int = 0, stop: int | None = None) -> dict[str, Any]:
        """One clip: a dict of "key", "sample_rate", "audio" (float32 `[channels, frames]`) and its columns.

        The audio has its own rate and channels. Arrays come whole.

        Args:
            clip: The clip's position or key.
            start: The first frame of audio to read.
            stop: The frame to stop before. The clip's end by default.
        """
        if start < 0 or (stop is not None and stop < start):
            raise SettingsError(f"read needs 0 <= start <= stop; got start={start}, stop={stop}.")
        source, position = self._find(clip)
        selection = self._selections[source]
        number = position if selection.clips is None else int(selection.clips[position])
        return read_sample(self._readers[source], selection, self._columns, number, start, stop)

    def select(self, clips: Any) -> "Dataset":
        """The given clips, in the dataset's order. A clip that is unknown or named twice is an error.

        Args:
            clips: A mask with a boolean for every clip, or positions, or keys: a list or any array.
        """
        return self._keep(chosen(self._selections, clips))

    def filter(
        self,
        *,
        min_seconds: float | None = None,
        max_seconds: float | None = None,
        labels: Collection[str | int] | str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """The clips that meet all conditions.

        Args:
            min_seconds: Keep clips that are at least this long.
            max_seconds: Keep clips that are at most this long.
            labels: Keep clips that have one of these classes, given by name or id.
            where: Maps a column to the value that it must have, to a list of values, or to a function. A
                function gets the array that `column` gives and returns a mask: `{"snr": lambda v: v > 10}`.
                Class labels take names or ids, as `labels` does, and no function.
        """
        mask = np.ones(len(self), bool)
        for column, wanted in (where or {}).items():
            mask &= self._matching(column, wanted)
        if labels is not None:
            mask &= self._labelled(labels)
        if min_seconds is not None or max_seconds is not None:
            self._require_audio("A filter by seconds")
            seconds = np.concatenate([selection.durations() for selection in self._selections])
            mask &= (seconds >= (min_seconds or 0)) & (max_seconds is None or seconds <= max_seconds)
        return self._keep(mask)

    def split(self, fraction: float, *, by: str = "key", seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """A training set and a validation set.

        A clip is on the same side under any filter and after an append. The windows or segments of one
        recording stay together.

        Args:
            fraction: About this share of the clips is in the validation set. For windows and segments, it
                is the share of the recordings.
            by: Clips with the same value in this column, such as "speaker", stay on one side.
            seed: Chooses which values go to which side.
        """
        if not 0 < fraction < 1:
            raise SettingsError(f"fraction is the validation share, between 0 and 1; got {fraction!r}.")
        if {"int", "float"} <= self._columns.kinds.get(self._stored_name(by), set()):
            logging.getLogger("wdsaudio").warning(
                "%r mixes integers and floats. A split tells 1 from 1.0, so one value may fall on both "
                "sides. Give the column one type with annotate.",
                by,
            )
        train, valid = split(self._selections, fraction, self._stored_name(by), seed)
        return self._with(train), self._with(valid)

    def windows(self, seconds: float, hop: float | None = None) -> "Dataset":
        """A dataset in which each window of each recording is a clip. Nothing is stored or copied.

        Windows start at 0, `hop`, twice `hop` and so on. The first that reaches the recording's end is cut
        short there, and is the last; `filter(min_seconds=...)` drops such tails. A window has its
        recording's columns, and also "recording" (that clip's key) and "offset" (its start there, in
        seconds). Its key names the recording and its times in milliseconds: "meeting@25000-55000".

        Args:
            seconds: The length of a window, at least 0.01.
            hop: The seconds from one window's start to the next, at least 0.01. `seconds` by default.
        """
        self._require_recordings("windows")
        seconds = positive("seconds", seconds, _LONGEST_WINDOW)
        hop = seconds if hop is None else positive("hop", hop, _LONGEST_WINDOW)
        refuse(min(seconds, hop) < _SHORTEST_WINDOW, f"seconds and hop must be at least {_SHORTEST_WINDOW}.")
        return self._with(
            [Selection(each.index, excerpts=Windows(each, seconds, hop)) for each in self._selections]
        )

    def segments(self, table: Any, *, storage_options: Mapping[str, Any] | None = None) -> "Dataset":
        """A dataset in which each row of a table is a clip: a stretch of a recording. Nothing is copied.

        Segments come recording by recording, in the order of their starts, and have keys and columns as
        `windows` have. The table's other columns become theirs too, and an RTTM file gives "speaker". Rows
        of recordings that a filter or split left out are passed over; any other unknown key is an error.

        Args:
            table: An `.rttm` file; or a table as `annotate` takes it, with the columns "key" (the
                recording's), "start", and "end" or "duration", in seconds.
            storage_options: Settings for remote storage, if the table lies there.
        """
        from .segments import with_segments  # Needs pyarrow, which is slow to import.

        self._require_recordings("segments")
        return self._with(with_segments(self._selections, table, storage_options))

    def _keep(self, mask: Mask) -> "Dataset":
        masks = np.split(mask, np.cumsum([len(selection) for selection in self._selections[:-1]], dtype=int))
        return self._with(
            [selection.keep(mask) for selection, mask in zip(self._selections, masks, strict=True)]
        )

    def _find(self, clip: int | str) -> tuple[int, int]:
        """Which selection has the clip, and at which position."""
        if isinstance(clip, str):
            if found := self._find_key(clip):
                return found
            raise NoSuchKey(f"No clip has the key {clip!r} in {self!r}.")
        position = operator.index(clip)
        if not -len(self) <= position < len(self):
            raise NoSuchPosition(f"Position {position} is outside {self!r}.")
        source, position = 0, position % len(self)
        while position >= len(self._selections[source]):
            position -= len(self._selections[source])
            source += 1
        return source, position

    def _find_key(self, key: str) -> tuple[int, int] | None:
        positions = (int(find(selection, [key], key_hashes([key]))[0]) for selection in self._selections)
        return next((found for found in enumerate(positions) if found[1] >= 0), None)

    def _matching(self, column: str, wanted: Any) -> Mask:
        if callable(wanted):
            # Names compared with ids, or ids with names, are just unequal: either guess would fail silently.
            refuse(
                self._columns.is_class(column),
                "where takes no function for the class labels in 'label', since it might expect names or "
                "ids. List the classes, as in filter(labels=[name for name in dataset.labels if ...]), or "
                "give select a mask made from the ids in dataset.column('label').",
            )
            return checked_mask(
                wanted(self.column(column)), len(self), f"The function's result for {column!r}"
            )
        if self._is_duration(column):
            return np.isin(self.durations, listed(wanted))
        name = self._stored_name(column)
        if self._columns.is_class(name):
            return self._labelled(wanted)
        numeric = name != "key" and self._columns.kinds[name] <= {"int", "float", "missing"}
        return np.concatenate(matching(self._selections, name, wanted, numeric))

    def _has_value(self, column: str) -> Mask:
        name = self._stored_name(column)
        return np.concatenate([selection.value_hashes(name) != 0 for selection in self._selections])

    def _labelled(self, labels: Any) -> Mask:
        known = self.labels
        names = set()
        for label in listed(labels):
            if isinstance(label, int | np.integer) and 0 <= label < len(known):
                label = known[label]
            if label not in self._columns.label_ids:
                raise SettingsError(f"The label {label!r} is not among the dataset's: {known[:20]}.")
            names.add(str(label))
        return np.concatenate([selection.has_label(names) for selection in self._selections])

    def _lengths(self, name: str) -> Ints:
        """For each clip, the first axis of this array or list, or the value of this column of counts."""
        columns = self._columns
        stored = columns.by_name(columns.arrays).get(name) or self._stored_name(name)
        if stored in columns.arrays or columns.is_number_list(stored):
            for each in self._selections:
                refuse(
                    stored in columns.arrays and stored not in each.schema.arrays,
                    f"{each.index.location} has no array {name!r}. Load it apart.",
                )
                refuse(
                    each.excerpts and stored not in each.excerpts.kinds,
                    f"The length of {name!r} is that of a whole recording. Use batch_seconds.",
                )
            return np.concatenate([each.column(f"length:{stored}") for each in self._selections]).astype(
                np.int64
            )
        counts = None if columns.is_class(stored) else self.column(name)
        if counts is None or counts.dtype != np.int64 or (counts < 0).any():
            raise SettingsError(
                f"{name!r} gives no lengths. Name an array, a list of numbers, or a column in which "
                "every clip has a whole number of 0 or more."
            )
        return counts

    def _is_duration(self, name: str) -> bool:
        return name == "seconds" and name not in self._columns.kinds and bool(self._columns.audio)

    def _field(self, name: str) -> str | None:
        """The stored field behind a column, or None for the key."""
        return None if name == "key" else self._stored_name(name)

    def _stored_name(self, name: str) -> str:
        columns = self._columns
        stored = columns.by_name(columns.kinds) | {"key": "key"}
        if name not in stored:
            in_tars = name in columns.by_name([*columns.audio, *columns.arrays])
            cause = (
                f"{name!r} lies in the tars, so it is read clip by clip"
                if in_tars
                else f"There is no column {name!r}"
            )
            raise SettingsError(f"{cause}. Choose from {['key', *map(columns.output_name, columns.kinds)]}.")
        return stored[name]

    def _require_audio(self, subject: str) -> None:
        for selection in self._selections:
            refuse(
                not selection.schema.audio, f"{subject} needs audio, and {selection.index.location} has none."
            )

    def _require_recordings(self, method: str) -> None:
        self._require_audio(f"Dataset.{method}")
        refuse(
            any(selection.excerpts for selection in self._selections),
            f"These clips are already windows or segments. Call {method} on the dataset of their recordings.",
        )


Source = Location | Dataset | Sequence[Location | Dataset]
