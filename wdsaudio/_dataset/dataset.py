"""`Dataset`: look into packed data and choose clips from it."""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import checked_int, checked_positive, names, refuse_if
from .._base.errors import SettingsError
from .._base.escaping import printable
from .._base.hashing import Ints
from .._format import ClipReader
from .._storage.locations import Location
from .choosing import NoSuchKey, NoSuchPosition, checked_mask, chosen, find_keys, is_key, listed, matching
from .columns import Columns
from .excerpts import Windows
from .samples import ClipAt
from .selection import BuiltIn, Mask, Selection
from .sources import open_indexes
from .splitting import split

_SHORTEST_WINDOW = 0.01  # Keys count in milliseconds, and must differ.
_LONGEST_WINDOW = 86_400
_BUILT_IN = ("digest", "sample_rate", "channels")


class Dataset:
    """One or several packed datasets, to look into and to choose clips from.

    Opening reads `index.json` alone, and the dataset stays as it was then. Methods that choose clips return
    a new `Dataset` and copy nothing; any of them can be given to a `Loader`, `pack` or `export`.

    `len(dataset)` counts the clips. `dataset[position]`, `dataset[key]` and iteration give clips as `read`
    does, `dataset[10:20]` and `dataset[[0, 5]]` are a `Dataset`, and `key in dataset` says whether a clip has
    that key. If several of the datasets have a key, name it with its dataset's place: `dataset[1, key]`.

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
                self._selections += map(Selection.of, open_indexes(group, storage_options))  # type: ignore[arg-type]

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
        """It gives the hours only where the index has their sum."""
        selections, columns = self._selections, self._columns
        first, *others = (selection.index.location for selection in selections)
        kind = "excerpts" if all(each.source.is_cut for each in selections) else "clips"
        hours = ""
        if columns.audio and all(each.clips is None and not each.source.inherits for each in selections):
            hours = (
                f" ({sum(part.seconds for each in selections for part in each.index.sections) / 3600:,.2f} h)"
            )
        names = [columns.output_name(name) for name in (*columns.audio, *columns.arrays, *columns.kinds)]
        shown = ", ".join(map(printable, names[:12])) + (", ..." if len(names) > 12 else "")
        more = f" and {len(others):,} more" if others else ""
        return f"<wdsaudio.Dataset of {len(self):,} {kind}{hours} from {first}{more}, with {shown}>"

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
        """The dataset's columns, each with the type of its values.

        A type is `str`, `int`, `float`, `bool`, `list`, or `object` for anything else. Audio and arrays lie
        in the tars, and are not among these.
        """
        columns = self._columns
        built_in: dict[str, type] = {"key": str, "seconds": float} if columns.audio else {"key": str}
        stored = [name for name in columns.kinds if name not in columns.left_out]
        return built_in | {columns.output_name(name): columns.python_type(name) for name in stored}

    def column(self, name: str) -> NDArray[Any]:
        """One column as a NumPy array, by position. No audio is read.

        Where a clip has no value, a column of numbers or booleans holds NaN, and so is of floats; any other
        holds None. "label" gives class ids, or a row of booleans for each clip if clips have several classes.

        Args:
            name: One of `columns`, where "seconds" is each clip's length. Or a fact of the stored audio:
                "sample_rate", "channels", or "digest", a 64-bit hash of the decoded samples. A stored
                column wins over a built-in one of its name.
        """
        from .query import field_array  # Needs pyarrow, which is slow to import.

        if (built_in := self._built_in(name)) is not None:
            return built_in
        return field_array(self._selections, self._columns, self._field(name))

    def table(self, columns: Sequence[str] | str | None = None) -> Any:
        """Columns as a `pyarrow.Table` with a row for each clip, by position. No audio is read.

        "label" holds class names. A column of objects, or of mixed types, holds JSON text.

        Args:
            columns: Which of `columns` to give, in this order. All by default.
        """
        from .query import arrow_table, joined_values

        found = {name: self._built_in(name) for name in (self.columns if columns is None else names(columns))}
        stored = [name for name, values in found.items() if values is None]
        values = joined_values(self._selections, list(map(self._field, stored)))
        return arrow_table(found | dict(zip(stored, values, strict=True)))

    @overload
    def __getitem__(self, clip: int | str | tuple[int, str]) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, clip: slice | list[Any] | NDArray[Any]) -> "Dataset": ...
    def __getitem__(self, clip: Any) -> "dict[str, Any] | Dataset":
        if not isinstance(clip, slice):
            is_several = isinstance(clip, Collection) and not is_key(clip) and getattr(clip, "ndim", 1) != 0
            return self.select(clip) if is_several else self.read(clip)
        refuse_if(
            clip.step is not None and clip.step <= 0, "A dataset keeps its order, so a step must be above 0."
        )
        mask = np.zeros(len(self), bool)
        mask[clip] = True
        return self._keep(mask)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.read, range(len(self)))

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and any(each.find([key])[0] >= 0 for each in self._selections)

    def read(
        self, clip: int | str | tuple[int, str], start: int = 0, stop: int | None = None
    ) -> dict[str, Any]:
        """One clip: a dict of "key", "sample_rate", "audio" (float32 `[channels, frames]`) and its columns.

        The audio has its own rate and channels. Arrays come whole.

        Args:
            clip: The clip's position or key.
            start: The first frame of audio to read.
            stop: The frame to stop before. The clip's end by default.
        """
        if start < 0 or (stop is not None and stop < start):
            raise SettingsError(f"read needs 0 <= start <= stop; got start={start}, stop={stop}.")
        source, number = self._find(clip)
        with closing(self._selections[source].index.store):
            return self._clip_at(source, number).sample(self._columns, start, stop)

    def select(self, clips: Any) -> "Dataset":
        """The given clips, in the dataset's order. A clip that is unknown or named twice is an error.

        Args:
            clips: A mask with a boolean for every clip, or positions, or keys: a list or any array. A mask
                from a data frame is matched by its index, which must hold the keys.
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
                Class labels take names or ids, as `labels` does, and no function. A value that no clip has is
                an error.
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

        A clip is on the same side under any filter and after an append, in a copy, and when other clips are
        corrected. The windows or segments of one recording stay together, as do the rows that list one file.

        Args:
            fraction: About this share of the clips is in the validation set. For windows and segments, it
                is the share of the recordings.
            by: Clips with the same value in this column, such as "speaker", stay on one side.
            seed: Chooses which values go to which side.
        """
        if not 0 < fraction < 1:
            raise SettingsError(f"fraction is the validation share, between 0 and 1; got {fraction!r}.")
        train, valid = split(self._selections, [fraction], 0, self._stored_name(by), seed)
        return self._with(train), self._with(valid)

    def fold(self, number: int, of: int, *, by: str = "key", seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """A training set and a validation set for cross-validation. It keeps groups together as `split` does.

        Over all numbers, every clip is in the validation set exactly once.

        Args:
            number: Which fold is held out, from 0.
            of: How many folds there are. They have about equally many clips.
            by: Clips with the same value in this column, such as "speaker", are in one fold.
            seed: Chooses which values go to which fold.
        """
        number = checked_int("The fold's number", number, 0, checked_int("of", of, 2, 10_000) - 1)
        shares = [done / of for done in range(1, of)]
        train, valid = split(self._selections, shares, number, self._stored_name(by), seed)
        return self._with(train), self._with(valid)

    def unique(self, column: str) -> "Dataset":
        """The first clip of each value in a column. Clips that have no value there are all kept.

        Args:
            column: Any name that `column` takes. With "digest", clips with the same audio count once.
        """
        if self._is_duration(column) or self._columns.kinds.get(name := self._stored_name(column), set()) >= {
            "int",
            "float",
        }:
            values = self.column(column).astype(np.float64)
            keep = np.isnan(values)
        else:
            values = np.concatenate([selection.value_hashes(name) for selection in self._selections])
            keep = values == 0
        keep[np.unique(values, return_index=True)[1]] = True
        return self._keep(keep)

    def windows(self, seconds: float, hop: float | None = None) -> "Dataset":
        """A dataset in which each window of each recording is a clip. Nothing is stored or copied.

        Windows start at 0, `hop`, twice `hop` and so on. The first that reaches the recording's end is cut
        short there, and is the last; `filter(min_seconds=...)` drops such tails. A window has its
        recording's columns, and also "recording" (that clip's key) and "offset" (its start there, in
        seconds). Its key names the recording and its times in milliseconds: "meeting@25000-55000".

        Timed events are cut to the window. The recording's "text" becomes "recording_text", and so with any
        transcript. An array that runs through the recording is cut if its rate is known, and else left out.

        Args:
            seconds: The length of a window, at least 0.01.
            hop: The seconds from one window's start to the next, at least 0.01. `seconds` by default.
        """
        self._require_recordings("windows")
        seconds = checked_positive("seconds", seconds, _LONGEST_WINDOW)
        hop = seconds if hop is None else checked_positive("hop", hop, _LONGEST_WINDOW)
        refuse_if(
            min(seconds, hop) < _SHORTEST_WINDOW, f"seconds and hop must be at least {_SHORTEST_WINDOW}."
        )
        return self._with([Selection(Windows(each, seconds, hop)) for each in self._selections])

    def segments(
        self, table: Any, *, storage_options: Mapping[str, Any] | None = None, **described: Any
    ) -> "Dataset":
        """A dataset in which each row of a table is a clip: a stretch of a recording. Nothing is copied.

        Segments come recording by recording, in the order of their starts, and have keys and columns as
        `windows` have. The table's other columns become theirs too, and an RTTM file gives "speaker". Rows
        of recordings that a filter or split left out are passed over; any other unknown key is an error.

        Args:
            table: A file or folder of timed annotations: RTTM, STM, CTM, SRT, WebVTT, Audacity's labels,
                Raven's selections or Whisper's JSON. Or a table as `annotate` takes it, with the recording's
                key, id or file name, "start", and "end" or "duration", in seconds. A column "channel" picks
                one channel: a number from 0, or A or B.
            storage_options: Settings for remote storage, if the table lies there.
            **described: `format`, `header`, `separator`, `records`, `rename`, `join` or `encoding`, as for
                `pack`.
        """
        from .segments import with_segments  # Needs pyarrow, which is slow to import.

        self._require_recordings("segments")
        return self._with(with_segments(self._selections, table, storage_options, **described))

    def joined(self, max_seconds: float, max_gap: float = 0) -> "Dataset":
        """Of segments: a dataset in which neighbouring segments of a recording are one clip.

        A clip has the events "segments", each with its "start", "end" and other columns. If the segments
        have "text", it has their joined "text", and as "previous_text" that of the clip before it. No segment
        is cut, so a long one, or some that overlap, may make a clip that is longer than `max_seconds`. No
        clip reaches across a segment that a filter removed.

        Args:
            max_seconds: Segments are joined as long as the clip stays within this length.
            max_gap: The longest pause within a clip, in seconds.
        """
        from .joining import joined  # Needs pyarrow, which is slow to import.

        limits = (
            checked_positive("max_seconds", max_seconds, _LONGEST_WINDOW),
            max_gap and checked_positive("max_gap", max_gap),
        )
        return self._with([joined(selection, *limits) for selection in self._selections])

    def save(
        self, out: Location, *, overwrite: bool = False, storage_options: Mapping[str, Any] | None = None
    ) -> "Dataset":
        """Write these clips as a dataset of their own: an index alone, over the same tars.

        It opens by its path, and can be annotated, computed on and split as any dataset can, also if its
        clips are windows or segments. It has the columns as they are now, and needs the source's tars to
        stay where they are.

        Args:
            out: A folder or URL that holds no dataset.
            overwrite: Replaces an earlier save there, unless columns were added to that.
            storage_options: Settings for remote storage. They must also reach the source's tars.

        Returns:
            The saved dataset.
        """
        from .saving import save  # Needs the writers, which are slow to import.

        return self._of(
            [Selection.of(save(self._selections, self._columns, out, overwrite, storage_options))]
        )

    def _keep(self, mask: Mask) -> "Dataset":
        masks = np.split(mask, np.cumsum([len(selection) for selection in self._selections[:-1]], dtype=int))
        return self._with(
            [selection.keep(mask) for selection, mask in zip(self._selections, masks, strict=True)]
        )

    def _find(self, clip: Any) -> tuple[int, int]:
        """Which selection has the clip, and under which number."""
        if is_key(clip):
            if (position := int(find_keys(self._selections, [clip])[0])) < 0:
                raise NoSuchKey(f"No clip has the key {clip!r} in {self._selections[0].index.location}.")
        else:
            refuse_if(
                not hasattr(clip, "__index__"), f"A clip is named by its position or key; got {clip!r:.80}."
            )
            if not -len(self) <= (position := operator.index(clip)) < len(self):
                raise NoSuchPosition(f"Position {position} is outside the {len(self):,} clips.")
        source, position = 0, position % len(self)
        while position >= len(self._selections[source]):
            position -= len(self._selections[source])
            source += 1
        clips = self._selections[source].clips
        return source, position if clips is None else int(clips[position])

    def _clip_at(self, source: int, number: int) -> ClipAt:
        return ClipAt(self._readers[source], self._selections[source].source, number)

    def _read_audio(self, position: int, start: int, stop: int | None) -> tuple[NDArray[np.float32], int]:
        """The main audio alone and its rate. Connections stay open, for a caller that reads many."""
        return self._clip_at(*self._find(position)).audio(0, start, stop)

    def _matching(self, column: str, wanted: Any) -> Mask:
        if callable(wanted):
            # Names compared with ids, or ids with names, are just unequal: either guess would fail silently.
            refuse_if(
                self._columns.is_class(column),
                "where takes no function for the class labels in 'label', since it might expect names or "
                "ids. List the classes, as in filter(labels=[name for name in dataset.labels if ...]), or "
                "give select a mask made from the ids in dataset.column('label').",
            )
            return checked_mask(
                wanted(self.column(column)), len(self), f"The function's result for {column!r}"
            )
        if (values := self._built_in(column)) is not None:
            try:
                numbers = np.array(listed(wanted), values.dtype if column == "digest" else np.float64)
            except (TypeError, ValueError):
                raise SettingsError(f"{column!r} holds numbers; got {wanted!r:.80}.") from None
            return np.isin(values, numbers)
        name = self._stored_name(column)
        if self._columns.is_class(name):
            return self._labelled(wanted)
        numeric = name != "key" and self._columns.kinds[name] <= {"int", "float", "missing"}
        return matching(self._selections, name, wanted, numeric)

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
                refuse_if(
                    stored in columns.arrays and stored not in each.schema.arrays,
                    f"{each.index.location} has no array {name!r}. Load it apart.",
                )
                refuse_if(
                    stored not in each.source.kinds and each.source.inherits,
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

    def _built_in(self, name: str) -> NDArray[Any] | None:
        """The values of a column that comes from the audio itself. None for any other."""
        if self._is_duration(name):
            return self.durations.copy()
        if not isinstance(stored := self._stored_name(name), BuiltIn):
            return None
        self._require_audio(f"The column {name!r}")
        values = np.concatenate([selection.column(stored.stream) for selection in self._selections])
        return values if name == "digest" else values.astype(np.int64)

    def _field(self, name: str) -> str | None:
        """The stored field behind a column, or None for the key."""
        field = self._stored_name(name)
        refuse_if(
            field in self._columns.left_out,
            f"{name!r} runs through a whole recording, so its windows and segments do not have it. Read it "
            f"from the recordings, or give a Loader its rate: fields={{{name!r}: wdsaudio.Field(rate=...)}}.",
        )
        return None if name == "key" else field

    def _stored_name(self, name: str) -> str:
        columns = self._columns
        if name == "key" or name in columns.kinds:
            return name
        built_in: dict[str, str] = {name: BuiltIn(name) for name in _BUILT_IN if columns.audio}
        stored = built_in | columns.by_name(columns.kinds)
        if name not in stored:
            in_tars = name in columns.by_name([*columns.audio, *columns.arrays])
            cause = (
                f"{name!r} lies in the tars, so it is read clip by clip"
                if in_tars
                else f"There is no column {name!r} (to see one that was just added, open the dataset again)"
            )
            raise SettingsError(f"{cause}. Choose from {['key', *map(columns.output_name, columns.kinds)]}.")
        return stored[name]

    def _require_audio(self, subject: str) -> None:
        for selection in self._selections:
            refuse_if(
                not selection.schema.audio, f"{subject} needs audio, and {selection.index.location} has none."
            )

    def _require_recordings(self, method: str) -> None:
        self._require_audio(f"Dataset.{method}")
        refuse_if(
            any(selection.source.is_cut for selection in self._selections),
            f"These clips are already windows or segments. Call {method} on the dataset of their recordings.",
        )


Source = Location | Dataset | Sequence[Location | Dataset]
