"""From filled arrays and columns to the batch that a user gets: stages, transforms, collation."""

from collections.abc import Callable, Collection, Sequence
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np
import torch

from .._base.arguments import refuse
from .._base.frames import round_up
from .._dataset.columns import OWN_KEYS
from .._plan import PlannedBatch
from ..transforms._generators import Generators
from ..transforms._views import viewed_columns, views_of
from ..transforms._work import Sample
from .array_copies import Copies
from .buffers import Buffers
from .collate import Collate, Known, columns_of, joiner_of
from .cropping import Draws
from .fields import Fields
from .fitting import Fitting
from .packed_rows import packed_keys
from .stages import Stage, staged
from .tracks import Tracks
from .transforming import Transforming

_PLACE = torch.empty(0)  # Keeps a key's place in an outline.


class Filled(NamedTuple):
    planned: PlannedBatch
    audio: list[torch.Tensor]  # One for each track; none yet in an outline.
    width: int | None  # Of the first track; None without audio.
    columns: dict[str, Any]  # Arrays and lists, with an entry a row.
    others: dict[str, list[Any]]
    draws: Draws
    shard_of: Callable[[int], str]


class Built(NamedTuple):
    planned: PlannedBatch
    batch: Any
    draws: Draws  # One for each row; none if every clip was skipped or dropped.
    skipped: list[str]
    context: dict[str, Any]  # What a batch transform is told.
    fillers: int = 0
    frames: int = 0
    padding: int = 0
    refitted: str | None = None  # The key of a clip that was cropped or repeated.
    generators: Generators | None = None  # For the steps of a batch transform that are still to run.

    @property
    def is_empty(self) -> bool:
        return not len(self.draws)

    @classmethod
    def empty(cls, planned: PlannedBatch, skipped: list[str]) -> "Built":
        return cls(planned, None, np.empty(0, np.uint64), skipped, {})


class Assembler:
    def __init__(
        self,
        fields: Fields,
        fitting: Fitting,
        tracks: Tracks,
        stages: Sequence[Stage],
        transforming: Transforming,
        collate: Callable[[list[Sample]], Any],
        packed: str | None,
        buffers: Buffers,
    ) -> None:
        """`packed` names the column that lies end to end, if any: "audio", or tokens."""
        self._fields, self._fitting, self._tracks = fields, fitting, tracks
        self._stages, self._transforming, self._collate = stages, transforming, collate
        self.packed, self._buffers = packed, buffers
        self._audio = tuple(
            track.name for at, track in enumerate(tracks.tracks) if at not in tracks.views[1:]
        )
        self._own_audio = tuple(track.name for track in tracks.tracks if track.crop == 0)
        self._regular = fields.regular() | {"views_start", "views_lengths"}
        self._plain = fields.plain() | {"key"}
        self._order = [fields.names[name] for name in (*fields.values, *fields.arrays)]
        # A subclass may change anything, so it is called like any other function.
        self.joiner = joiner_of(collate) if type(collate) is Collate else None
        refuse(
            packed and self.joiner is None,
            "Packed() makes the batch's one row itself, so collate_fn must be a wdsaudio.Collate or left "
            "out.",
        )
        if packed:
            transforming.refuse_packed(self._own_audio if packed == "audio" else [packed])
        self.runs_users_code = bool(stages) or not self._can_transform_whole_batches()
        self._needs_samples = self.runs_users_code or not (self.joiner and self.joiner.stacks(self._audio))
        self._places_for_audio = dict.fromkeys(self._audio_columns(tracks.tracks), _PLACE)
        self._reports_refits = fields.has_text and bool(fitting.frames)

    @property
    def can_outline(self) -> bool:
        return not self._needs_samples

    def _can_transform_whole_batches(self) -> bool:
        """Features come padded with zeros, so collation must have no other plans for them."""
        joiner, added = self.joiner, self._transforming.added_to_whole_batch(self._audio)
        if joiner is None or added is None or (self.packed and self._transforming.has_transform):
            return False
        added += [f"{name}_lengths" for name in added]
        padded = joiner.pad_value if isinstance(joiner.pad_value, dict) else added if joiner.pad_value else ()
        return joiner.stacks(added) and {*padded, *OWN_KEYS, *self._audio, *self._order}.isdisjoint(added)

    def takes_array(self, field: str) -> bool:
        """Whether a field may come as one array of numbers, in place of a list."""
        return not self._needs_samples and bool(
            self.joiner and self.joiner.stacks([self._fields.names[field]])
        )

    def assemble(self, filled: Filled, skipped: list[str], must_keep: bool) -> Built:
        if not self._needs_samples:
            return self.complete(self.outline(filled, {})._replace(skipped=skipped), filled.audio, {})
        samples, known = (
            self._samples(filled, self._context(filled.planned, self._audio)),
            self._known(filled),
        )
        if self._stages:
            urls = map(filled.shard_of, range(len(samples)))
            samples, rows, draws = staged(self._stages, samples, urls, filled.draws, must_keep)
            if not samples:
                return Built.empty(filled.planned, skipped)
            filled = _after_stages(filled, samples, rows, draws)
        samples = list(map(self._transforming.of_sample, samples))
        known = known._replace(audio=samples[0].get("audio_fields", self._audio))
        batch = self._from_samples(samples, filled, known)
        return self._with_leading_steps(self._built(filled, batch, known)._replace(skipped=skipped), batch)

    def outline(self, filled: Filled, copies: dict[str, Copies]) -> Built:
        """A batch that needs no samples, with empty places for its audio and for what `copies` will give."""
        known = self._known(filled)
        return self._built(filled, self._from_arrays(filled, known, copies), known)

    def complete(self, outline: Built, audio: list[torch.Tensor], arrays: dict[str, torch.Tensor]) -> Built:
        # A new dict: an outline lives as long as all that was prepared with it, and must not hold the audio.
        batch = outline.batch | self._audio_columns(audio) | arrays
        if self.packed == "audio":
            batch |= packed_keys(
                round_up(np.asarray(batch["lengths"]), self._fitting.multiple), self._buffers
            )
        elif self.packed in arrays:
            batch |= packed_keys(batch[f"{self.packed}_lengths"].numpy(), self._buffers)
        batch = self._transforming.of_whole_batch(batch, outline.context, outline.draws)
        return self._with_leading_steps(outline, batch)

    def _with_leading_steps(self, built: Built, batch: Any) -> Built:
        batch, generators = self._transforming.in_worker(batch, built.context, built.draws)
        return built._replace(batch=batch, generators=generators)

    def _known(self, filled: Filled) -> Known:
        return Known(self._audio, self._regular, self._plain, self._fields.widths(filled.planned.frames))

    def _context(self, planned: PlannedBatch, audio: Collection[str]) -> dict[str, Any]:
        rate = self._fitting.sample_rate
        return {"sample_rate": rate, "epoch_seed": planned.epoch_seed, "audio_fields": tuple(audio)}

    def _built(self, filled: Filled, batch: Any, known: Known) -> Built:
        columns, context = filled.columns, self._context(filled.planned, known.audio)
        fillers = columns["filler"]
        facts = filled.planned, batch, filled.draws
        if filled.width is None:
            return Built(*facts, [], context, int(np.count_nonzero(fillers)))
        lengths = columns["lengths"][~fillers].tolist()
        frames = sum(lengths)
        padding = 0 if self.packed == "audio" else len(lengths) * filled.width - frames
        refitted = None
        if self._reports_refits:
            refitted = next(compress(columns["key"], columns["lengths"] != columns["source_lengths"]), None)
        return Built(*facts, [], context, len(fillers) - len(lengths), frames, padding, refitted)

    def _ordered(self, filled: Filled) -> dict[str, Any]:
        """The loader's own columns, and then the stored ones in their order."""
        if not filled.others:
            return filled.columns
        every = filled.columns | filled.others
        stored = {name: every.pop(name) for name in self._order}
        return every | stored

    def _from_arrays(self, filled: Filled, known: Known, copies: dict[str, Copies]) -> dict[str, Any]:
        assert self.joiner
        columns, apart = dict(self._places_for_audio), (*self.joiner.lists, *self.joiner.concatenate)
        for name, values in self._ordered(filled).items():
            if isinstance(values, np.ndarray):
                values = values.tolist() if name in apart else torch.from_numpy(values)
            columns[name] = values
        for name, own in copies.items():
            columns[name] = _PLACE
            if own.lengths is not None:
                columns[f"{name}_lengths"] = torch.from_numpy(own.lengths)
        self.joiner.require_fields(columns)
        if self.packed in (None, "audio", *copies):
            return self.joiner.join(columns, known)
        return self._join_packed(columns, known)

    def _from_samples(self, samples: list[Sample], filled: Filled, known: Known) -> Any:
        if self.joiner is None:
            return self._collate(samples)
        columns, before = columns_of(samples), filled.columns | filled.others
        plain = {name for name in self._plain if _untouched(columns.get(name), before[name])}
        self.joiner.require_fields(columns)
        viewed = viewed_columns(samples[0]) if self._tracks.views else []
        views = {name: columns.pop(views_of(name)) for name in viewed}
        regular = {*known.regular, *(f"{views_of(name)}_lengths" for name in viewed)}
        known = known._replace(plain=frozenset(plain), regular=regular)
        batch = self._join_packed(columns, known) if self.packed else self.joiner.join(columns, known)
        for name, lists in views.items():
            joined = [self.joiner.join({name: list(view)}, known) for view in zip(*lists, strict=True)]
            batch[views_of(name)] = [view[name] for view in joined]
            if name != "audio" and f"{views_of(name)}_lengths" not in batch:
                batch[f"{views_of(name)}_lengths"] = torch.stack(
                    [view[f"{name}_lengths"] for view in joined], 1
                )
        return batch

    def _join_packed(self, columns: dict[str, Any], known: Known) -> dict[str, Any]:
        assert self.joiner and self.packed
        names = [
            name for name in (self._own_audio if self.packed == "audio" else [self.packed]) if name in columns
        ]
        refuse(
            self.packed not in names, f"Packed() lays {self.packed!r} end to end, but the samples lack it."
        )
        batch = self.joiner.join(columns, known, end_to_end=names)
        widths = np.array(
            [np.shape(value)[-1 if self.packed == "audio" else 0] for value in columns[self.packed]]
        )
        for name in names:
            batch[name] = batch[name][None]
            if name in known.audio and f"{name}_lengths" not in columns:
                del batch[f"{name}_lengths"]
        return batch | packed_keys(widths, self._buffers)

    def _audio_columns(self, audio: Sequence[Any]) -> dict[str, Any]:
        views = self._tracks.views
        named = [value for at, value in enumerate(audio) if at not in views[1:]] if views else audio
        columns = dict(zip(self._audio, named, strict=True))
        return columns | {"views": [audio[at] for at in views]} if views else columns

    def _samples(self, filled: Filled, context: dict[str, Any]) -> list[Sample]:
        tracks = range(len(filled.audio))
        audio = zip(*(self._rows_of(filled, track) for track in tracks), strict=True) if tracks else None
        columns = {
            name: values.tolist() if isinstance(values, np.ndarray) else values
            for name, values in self._ordered(filled).items()
        }
        return [
            (self._audio_columns(next(audio)) if audio else {})
            | {name: values[row] for name, values in columns.items()}
            | context
            | {"rng": np.random.default_rng(draw)}
            for row, draw in enumerate(filled.draws.tolist())
        ]

    def _rows_of(self, filled: Filled, number: int) -> Sequence[torch.Tensor]:
        """Each row's part of a track, without the padding that only its neighbours call for."""
        track, tensor = self._tracks.tracks[number], filled.audio[number]
        if filled.planned.frames or self._tracks.crops[track.crop].frames:
            return [tensor[row] for row in range(len(tensor))]
        lengths = filled.columns[f"{track.name}_lengths" if track.crop else "lengths"]
        widths = round_up(lengths, self._fitting.multiple).tolist()
        if self.packed == "audio" and track.crop == 0:
            return [
                tensor[0, :, end - width : end] for end, width in zip(accumulate(widths), widths, strict=True)
            ]
        return [tensor[row, :, :width] for row, width in enumerate(widths)]


def _after_stages(filled: Filled, samples: list[Sample], rows: list[int], draws: Draws) -> Filled:
    """With a row for each of the samples, which were made from `rows`."""

    def picked(values: Any) -> Any:
        return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]

    columns = {name: picked(values) for name, values in filled.columns.items()}
    others = {name: picked(values) for name, values in filled.others.items()}
    columns["filler"] = np.array([sample["filler"] for sample in samples])
    return filled._replace(columns=columns, others=others, draws=draws)


def _untouched(after: list[Any] | None, before: list[Any]) -> bool:
    return after is not None and all(new is old for new, old in zip(after, before, strict=True))
