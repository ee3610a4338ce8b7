"""A worker's whole job for one batch: decode, transform, collate."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .._base.frames import round_up
from .._plan import PlannedBatch
from .._storage import cancelled_by
from .collate import Collate, Known, columns_of
from .decoder import BatchDecoder, Decoded, Fetched


class Task(NamedTuple):
    planned: PlannedBatch
    fetched: Callable[[], Sequence[Fetched]] | None = None  # Waits for what is being read ahead.


class Built(NamedTuple):
    planned: PlannedBatch
    batch: Any
    draws: list[int]  # One for each row; none if every clip was skipped.
    frames: int
    padding: int
    skipped: list[str]
    refitted: str | None = None  # The key of a clip that was cropped or repeated.


class BatchBuilder:
    def __init__(
        self,
        decoder: BatchDecoder,
        transform: Callable[[dict[str, Any]], dict[str, Any]] | None,
        collate: Callable[[list[dict[str, Any]]], Any],
    ) -> None:
        self.decoder = decoder
        self._transform, self._collate = transform, collate
        fields = decoder.fields
        self._audio = tuple(fields.names[name] for name in fields.audio)
        self._regular, self._plain = fields.regular(), fields.plain() | {"key"}
        # A subclass may change anything, so it is called like any other function.
        self.own_collate = collate if type(collate) is Collate else None
        self.runs_users_code = transform is not None or self.own_collate is None

    def build(self, task: Task, stop: threading.Event) -> Built:
        planned = task.planned
        with cancelled_by(stop):
            fetched = task.fetched() if task.fetched else [None] * len(planned.clips)
            decoded = self.decoder.decode(planned, fetched, stop)
        clips = decoded.clips
        if not clips:
            return Built(planned, None, [], 0, 0, decoded.skipped)
        frames = sum(clip.length for clip in clips)
        padding = len(clips) * decoded.audio["audio"].shape[-1] - frames
        draws = [clip.draw for clip in clips]
        refitted = next((clip.page.keys[clip.row] for clip in clips if clip.length != clip.total), None)
        return Built(
            planned, self._batch(planned, decoded), draws, frames, padding, decoded.skipped, refitted
        )

    def context(self, planned: PlannedBatch) -> dict[str, Any]:
        rate = self.decoder.fitting.sample_rate
        return {"sample_rate": rate, "epoch_seed": planned.epoch_seed, "audio_fields": self._audio}

    def _batch(self, planned: PlannedBatch, decoded: Decoded) -> Any:
        fields, collate = self.decoder.fields, self.own_collate
        audio = {fields.names[name]: tensor for name, tensor in decoded.audio.items()}
        columns = self._columns(planned, decoded)
        known = Known(self._audio, self._regular, self._plain, fields.widths(planned.frames))
        if collate and not self._transform and collate._stacks(audio):
            return collate._join(audio | columns, known)
        samples = [self._sample(planned, decoded, audio, columns, at) for at in range(len(decoded.clips))]
        if self._transform:
            samples = list(map(self._transformed, samples))
        if not collate:
            return self._collate(samples)
        changed = columns_of(samples)
        plain = {name for name in self._plain if _untouched(changed.get(name), columns[name])}
        return collate._join(changed, known._replace(plain=plain))

    def _columns(self, planned: PlannedBatch, decoded: Decoded) -> dict[str, list[Any]]:
        sources, pages, rows, _, _, _, totals, starts, lengths = map(list, zip(*decoded.clips, strict=True))
        columns = {
            "lengths": lengths,
            "start": starts,
            "source_lengths": totals,
            "key": [page.keys[row] for page, row in zip(pages, rows, strict=True)],
            "filler": [planned.filler] * len(rows),
        }
        if len(self.decoder.readers) > 1:
            columns["source_index"] = sources
        return columns | {self.decoder.fields.names[name]: values for name, values in decoded.others.items()}

    def _sample(
        self,
        planned: PlannedBatch,
        decoded: Decoded,
        audio: dict[str, torch.Tensor],
        columns: dict[str, list[Any]],
        at: int,
    ) -> dict[str, Any]:
        clip = decoded.clips[at]
        width = planned.frames or round_up(clip.length, self.decoder.fitting.multiple)
        sample: dict[str, Any] = {name: tensor[at, :, :width] for name, tensor in audio.items()}
        sample |= {name: values[at] for name, values in columns.items()}
        return sample | self.context(planned) | {"rng": np.random.default_rng(clip.draw)}

    def _transformed(self, sample: dict[str, Any]) -> dict[str, Any]:
        assert self._transform
        width, length = sample["audio"].shape[-1], sample["lengths"]
        sample = self._transform(sample)
        shape = getattr(sample.get("audio"), "shape", ())
        if shape and shape[-1] != width and sample.get("lengths") == length:
            # The transform changed the audio's length and left "lengths" behind.
            sample["lengths"] = shape[-1] if length == width else min(length, shape[-1])
        return sample


def _untouched(after: list[Any] | None, before: list[Any]) -> bool:
    return after is not None and all(new is old for new, old in zip(after, before, strict=True))
