"""`Batch`: typed columns on their way from the fill to the user.

Users see dicts, in which a column's lengths and views are further keys. Only this module knows their names:

    "lengths"                  of the main audio
    "NAME_lengths"             of any other column
    "views", "views_NAME"      a list with each view of "audio", or of another column
    "views_lengths", ...       their lengths, [rows, views]
    "cu_seqlens", ...          the bounds of the rows in a packed column
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from itertools import accumulate, compress
from numbers import Integral
from operator import add, attrgetter, not_
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

from .._base.errors import SettingsError
from .._base.hashing import Ints, hashed
from .._dataset.columns import CONTEXT_KEYS
from .column import AUDIO, Column, Entry, Join, picked
from .cropping import Draws, row_count

Sample = dict[str, Any]
Step = Callable[["Batch"], "Batch"]
# Gives uninitialised floats of a shape for the column of a name, as an array and as a tensor.
Allocate = Callable[[str, tuple[int, ...]], tuple[NDArray[np.float32], torch.Tensor]]
_KIND = attrgetter("entry.kind")
PACKED_KEYS = ("cu_seqlens", "position_ids", "max_seqlen")


def lengths_key(name: str, main: str | None = "audio") -> str:
    return "lengths" if name == main else f"{name}_lengths"


def views_key(name: str) -> str:
    return "views" if name == "audio" else f"views_{name}"


def main_audio(audio_fields: Any) -> str | None:
    """The field whose lengths are "lengths". A stage may have renamed it."""
    return "audio" if "audio" in audio_fields else next(iter(audio_fields), None)


def viewed_columns(values: Mapping[str, Any]) -> list[str]:
    """The columns of a sample, or of a batch's dict, that have views."""
    if "views_start" not in values:  # A dataset may have a column of its own that is called "views".
        return []
    lists = ((name, values.get(views_key(name))) for name in values)
    return [name for name, views in lists if isinstance(views, list) and views and hasattr(views[0], "shape")]


def sum_of_stems(stems: Any) -> Any:
    """One after the other, since `sum` may round differently with the shape of the batch."""
    first, *others = (stems[..., at, :, :] for at in range(stems.shape[-3]))
    return reduce(add, others, first if others else first * 1)


def send(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Host data on a device. From pinned memory, the copy need not wait for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def fresh_memory(name: str, shape: tuple[int, ...]) -> tuple[NDArray[np.float32], torch.Tensor]:
    array = np.empty(shape, np.float32)
    return array, torch.from_numpy(array)


def generators_of(draws: Draws, stream: int = 0) -> list[np.random.Generator]:
    """One for each draw. NumPy would hash each seed by itself, which takes longer than most transforms."""
    words = hashed(0, draws[:, None] ^ _stream_keys(stream))
    seeds: Any = map(_Seed, words)
    return list(map(np.random.Generator, map(np.random.PCG64, seeds)))


@lru_cache
def _stream_keys(stream: int) -> Draws:
    return hashed(stream, np.arange(1, 5))


class _Seed(ISpawnableSeedSequence):
    """The four words that start a PCG64. Whatever else is asked of it, NumPy's own sequence makes of them."""

    def __init__(self, words: Draws) -> None:
        self._words = words

    @cached_property
    def _sequence(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._words.tolist())

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        is_start = n_words == len(self._words) and dtype is np.uint64
        return self._words if is_start else self._sequence.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self._sequence.spawn(n_children)


class _Absent:
    """Stands in a column for a sample that lacks the key."""


@dataclass(slots=True, eq=False)
class Batch:
    """The columns of some rows, and what steps need to know of them. A step may change it and return it.

    Once users' code has made or changed the whole batch, its result is kept as it is, in `collated`. Then
    `padded` reads a column from there, and `columns` holds only what later steps have written.
    """

    columns: dict[str, Column]
    draws: Draws  # Each row's randomness.
    sample_rate: int
    epoch_seed: int
    frames: int | None = None  # What the rows are fitted to.
    allocate: Allocate = fresh_memory
    sequences: Ints | None = None  # Under Sequences, a number that the rows of a sequence share.
    rngs: list[np.random.Generator] | None = None  # Made by `generators`, when a step first draws.
    stream: int = 0  # 1 for batch_transform, so that it does not repeat the draws of transform.
    collated: Any = None
    entries: dict[str, Entry] = field(default_factory=dict)  # The types of the columns in `collated`.
    is_untouched: bool = True  # No code of the user's has seen `collated`.

    def __len__(self) -> int:
        return len(self.draws)

    def __contains__(self, name: str) -> bool:
        return name in self.columns or (self.collated is not None and name in self.collated)

    def entry(self, name: str) -> Entry:
        return self.columns[name].entry if name in self.columns else self.entries.get(name, Entry())

    @property
    def audio_fields(self) -> tuple[str, ...]:
        return tuple(name for name in self.entries | self.columns if self.entry(name).kind == "audio")

    def context(self) -> Sample:
        """What users' code is told beside the columns and "rng"."""
        rate, seed = self.sample_rate, self.epoch_seed
        return {"sample_rate": rate, "epoch_seed": seed, "audio_fields": self.audio_fields}

    def generators(self) -> list[np.random.Generator]:
        if self.rngs is None:
            self.rngs = generators_of(self.draws, self.stream)
        return self.rngs

    def take(self, rows: Sequence[int]) -> "Batch":
        """These rows, in this order."""
        return replace(
            self,
            columns={name: column.take(rows) for name, column in self.columns.items()},
            draws=self.draws[list(rows)],
            sequences=None if self.sequences is None else self.sequences[list(rows)],
            rngs=self.rngs and picked(self.rngs, rows),
        )

    def padded(self, name: str) -> Column:
        """A column as one array [rows, ...] with its lengths, if it holds numbers, and else as a list."""
        if name not in self.columns:
            return self._from_collated(name)
        return self.joined(name, "pad", self.columns[name].entry.pad)

    def joined(self, name: str, join: Join, pad: float) -> Column:
        column = self.columns[name]
        hop, frames, values = column.entry.hop, column.entry.frames or self.frames, column.values
        if isinstance(values, list) and any(value is _Absent for value in values):
            column = column._replace(values=[None if value is _Absent else value for value in values])
        try:
            joined = column.joined(join, pad, row_count(frames, hop) if hop and frames else 0)
        except (RuntimeError, TypeError, ValueError, OverflowError) as error:
            keys = self.columns["key"].rows() if "key" in self.columns else ""
            raise SettingsError(
                f"The field {name!r} of the clips {keys} cannot be batched: {error}. "
                f"Keep it as a list with Collate(lists=[{name!r}]), or give it a fitting pad_value."
            ) from None
        if joined.entry.kind == "audio" and column.lengths is None and joined.lengths is not None:
            return self._with_main_lengths(joined)
        return joined

    def _with_main_lengths(self, audio: Column) -> Column:
        """Audio that came without lengths shares those of the main audio, if it is as wide in every row."""
        main, widths = self.columns[main_audio(self.audio_fields) or ""], audio.lengths
        if [np.shape(row)[-1:] for row in main.rows()] != [row.shape[-1:] for row in audio.rows()]:
            return audio._replace(entry=audio.entry._replace(shows_lengths=True))
        lengths = widths if main.lengths is None else main.lengths
        return audio._replace(entry=audio.entry._replace(shows_lengths=False), lengths=lengths, widths=widths)

    def samples(self) -> list[Sample]:
        """A dict for each row, as `transform`, stages and `collate_fn` get it."""
        lists: dict[str, Any] = dict.fromkeys(audio := self.audio_fields)
        main = main_audio(audio)
        for name, whole in self.columns.items():
            column = whole.split()
            lists[name] = column.values
            shows_lengths = column.entry.shows_lengths and column.lengths is not None
            if shows_lengths:
                lists[lengths_key(name, main)] = np.asarray(column.lengths).tolist()
            if column.views is not None:
                views = (column, *column.views)
                lists[views_key(name)] = map(list, zip(*(view.values for view in views), strict=True))
                if shows_lengths:
                    lists[lengths_key(views_key(name))] = _view_lengths(views).tolist()
        context = self.context()
        return [
            {name: value for name, value in zip(lists, row, strict=True) if value is not _Absent}
            | context
            | {"rng": rng}
            for *row, rng in zip(*lists.values(), self.generators(), strict=True)
        ]

    @classmethod
    def from_samples(cls, samples: Sequence[Mapping[str, Any]], like: "Batch | None" = None) -> "Batch":
        """`like` has the same rows, and gives the types of the columns that the samples still have."""
        first = samples[0]
        batch = cls({}, np.zeros(len(samples), np.uint64), 0, 0) if like is None else like
        names = dict.fromkeys(name for sample in samples for name in sample if name not in CONTEXT_KEYS)
        lists = {name: [sample.get(name, _Absent) for sample in samples] for name in names}
        audio = [name for name in first.get("audio_fields", batch.audio_fields or ["audio"]) if name in names]
        main, viewed, columns = main_audio(audio), viewed_columns(first), {}
        for name in (name for name in names if name in lists):
            entry = _entry_after(batch.columns.get(name), lists[name], name in audio)
            has_time = all(getattr(value, "ndim", 0) for value in lists[name])
            lengths = _lengths_in(lists, lengths_key(name, main)) if has_time else None
            columns[name] = Column(entry, lists[name], lengths)
            if name in viewed:
                columns[name] = _with_views(columns[name], lists, views_key(name))
        rngs: list[Any] = [sample.get("rng") for sample in samples]
        return replace(
            batch,
            columns={name: column for name, column in columns.items() if name in lists},
            sample_rate=first.get("sample_rate", batch.sample_rate),
            rngs=batch.rngs if None in rngs else rngs,
        )

    def as_dict(self) -> Any:
        """What the user gets: a dict, unless a `collate_fn` made something else."""
        columns, collated, packed = self.columns, self.collated, None
        if collated is None:  # Audio comes first.
            batch: Sample = dict.fromkeys(
                compress(columns, map("audio".__eq__, map(_KIND, columns.values())))
            )
            main = main_audio(batch)
        elif columns:
            batch, main = dict(collated), main_audio(self.audio_fields)
        else:
            return collated
        for name, column in columns.items():
            entry, values, lengths, widths, views, _ = column
            batch[name] = values = torch.from_numpy(values) if type(values) is np.ndarray else values
            if views is not None:
                batch[views_key(name)] = [values, *(view.values for view in views)]
            if lengths is None:
                continue
            if entry.join == "pack" and packed is None and collated is None:
                packed = lengths if widths is None else widths
            elif entry.join == "concatenate" and widths is not None:
                batch[f"{name}_lengths"] = _beside(values, widths)
            if entry.shows_lengths:
                batch[lengths_key(name, main)] = _beside(values, lengths)
                if views is not None:
                    every = _view_lengths((column, *views))
                    batch[lengths_key(views_key(name))] = _beside(values, every)
        if self.sequences is not None and collated is None:
            firsts = np.flatnonzero(np.diff(self.sequences, prepend=-1))
            batch["sequence_offsets"] = torch.from_numpy(np.append(firsts, len(self)))
        return batch if packed is None else batch | self._packed_keys(packed.tolist())

    def hand_over(self, collated: Any, *, is_untouched: bool = False) -> "Batch":
        """Let `collated` stand for all columns: `as_dict()`, or what users' code made of that."""
        self.entries |= {name: column.entry for name, column in self.columns.items()}
        self.columns, self.collated = {}, collated
        self.is_untouched &= is_untouched
        return self

    def _packed_keys(self, widths: list[int]) -> Sample:
        """What variable-length attention needs to keep rows of these widths apart."""
        bounds, longest = [0, *accumulate(widths)], max(widths)
        array, _ = self.allocate("position_ids", (1, bounds[-1]))
        positions = array.view(np.int32)
        line, counting = positions[0].data, _counting(longest.bit_length()).data
        for first, width in zip(bounds, widths, strict=False):
            line[first : first + width] = counting[:width]
        tensors = map(torch.from_numpy, (np.array(bounds, np.int32), positions))
        return dict(zip(PACKED_KEYS, (*tensors, longest), strict=True))

    def _from_collated(self, name: str) -> Column:
        given, values = self.collated, self.collated[name]
        entry = self.entry(name)._replace(join="pad", shows_lengths=False)  # Their key stays as it is.
        key, main = f"{name}_lengths", main_audio(self.audio_fields)
        if entry.kind == "audio" and (name == main or key not in given):
            is_as_wide = np.shape(given.get(main, values))[-1:] == np.shape(values)[-1:]
            key = "lengths" if is_as_wide else key
        column = Column(entry, values, self._on_host(key))
        if name not in viewed_columns(given):
            return column
        views, lengths = given[views_key(name)], self._on_host(lengths_key(views_key(name)))
        further = (
            Column(entry, view, None if lengths is None else lengths[at :: len(views)])
            for at, view in enumerate(views)
            if at
        )
        return column._replace(views=tuple(further))

    def _on_host(self, key: str) -> Ints | None:
        lengths = self.collated.get(key)
        if not isinstance(lengths, torch.Tensor):
            return None if lengths is None else np.ravel(lengths)
        # Reading them back would wait for the device. torch counts writes, except in inference mode.
        known = getattr(lengths, "host_values", None)
        if known is None or not (self.is_untouched if lengths.is_inference() else not lengths._version):
            known = lengths.reshape(-1).tolist()
        return np.array(known)


class BatchCounts(NamedTuple):
    """What a batch adds to `Loader.stats`."""

    clips: int = 0
    fillers: int = 0
    frames: int = 0
    padding: int = 0
    sources: Sequence[tuple[Any, int]] = ()  # If there are several: the source and the frames of each clip.

    @classmethod
    def of(cls, columns: Mapping[str, Column], audio: Column | None) -> "BatchCounts":
        fillers, named = columns["filler"].rows(), columns.get("source_name") or columns.get("source_index")
        lengths = [0] * len(fillers) if audio is None or audio.lengths is None else audio.lengths.tolist()
        sources = named.rows() if named else []
        if True in fillers:
            lengths, sources = (list(compress(each, map(not_, fillers))) for each in (lengths, sources))
        clips, frames, padding = len(lengths), sum(lengths), 0
        if audio is not None and audio.lengths is not None and audio.entry.join != "pack":
            widths = (
                [row.shape[-1] for row in audio.values] if audio.widths is None else audio.widths.tolist()
            )
            padding = clips * max(widths) - frames
        return cls(clips, len(fillers) - clips, frames, padding, list(zip(sources, lengths, strict=False)))


def _entry_after(before: Column | None, values: list[Any], is_audio: bool) -> Entry:
    """A column's type after users' code. Text that the code has replaced may now be numbers."""
    entry = Entry() if before is None else before.entry._replace(shows_lengths=True)
    if entry.kind != "object" and entry.join == "list":  # So that the step that joins looks at it again.
        entry = entry._replace(join="pad")
    if is_audio != (entry.kind == "audio"):
        return AUDIO if is_audio else Entry()
    if before and entry.kind == "object" and not set(map(id, values)) <= set(map(id, before.rows())):
        return Entry()
    return entry


def _lengths_in(lists: dict[str, list[Any]], key: str, kind: type = Integral) -> Ints | None:
    """Takes the key out of `lists`, if it holds values of this kind."""
    lengths = [value.tolist() if hasattr(value, "tolist") else value for value in lists.get(key, [None])]
    if not all(isinstance(length, kind) for length in lengths):
        return None
    del lists[key]
    return np.array(lengths, np.int64)


def _with_views(column: Column, lists: dict[str, list[Any]], key: str) -> Column:
    views, lengths = list(zip(*lists.pop(key), strict=True)), _lengths_in(lists, f"{key}_lengths", list)
    is_known = lengths is not None and lengths.shape[1:] == (len(views),)
    further = (
        Column(column.entry, list(view), np.asarray(lengths)[:, at] if is_known else None)
        for at, view in enumerate(views)
        if at
    )
    return column._replace(views=tuple(further))


def _view_lengths(views: Sequence[Column]) -> Ints:
    def lengths_of(view: Column) -> Any:
        axis = view.entry.time_axis
        return [row.shape[axis] for row in view.rows()] if view.lengths is None else view.lengths

    return np.array(list(map(lengths_of, views))).T.copy()


def _beside(values: Any, lengths: Ints) -> torch.Tensor:
    """Lengths on the device of their column. There they carry their values along, for `_on_host`."""
    if not isinstance(values, torch.Tensor) or values.is_cpu:
        return torch.from_numpy(lengths)
    tensor = send(lengths, values.device)
    vars(tensor)["host_values"] = lengths.ravel().tolist()
    return tensor


@lru_cache(maxsize=4)
def _counting(bits: int) -> NDArray[np.int32]:
    return np.arange(1 << bits, dtype=np.int32)
