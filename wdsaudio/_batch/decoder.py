"""Reading the clips of a planned batch straight into its arrays."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import torch

from .._audio import ShortClips, crop_start, render
from .._base.errors import DataError
from .._base.frames import output_frames, round_up
from .._format import ClipReader, Held, Page
from .._plan import CLIP_MASK, SOURCE_SHIFT, PlannedBatch
from .._storage import cancelled_by
from .buffers import Buffers
from .fields import Fields
from .fitting import Fitting

T = TypeVar("T")
Fetched = tuple[Page, Held | None] | None
_REMOTE_CLIPS_AT_ONCE = 16


class Clip(NamedTuple):
    """Lengths are in frames of the output."""

    source: int
    page: Page
    row: int
    held: Held | None
    draw: int
    speed: float
    total: int
    start: int
    length: int


class Decoded(NamedTuple):
    clips: list[Clip]
    audio: dict[str, torch.Tensor]  # [clips, channels, frames]
    others: dict[str, list[Any]]
    skipped: list[str]


class BatchDecoder:
    def __init__(
        self,
        readers: Sequence[ClipReader],
        fitting: Fitting,
        fields: Fields,
        buffers: Buffers,
        pad_values: Sequence[float],
        sort: str | None,
        skip: bool,
    ) -> None:
        self.readers, self.fitting, self.fields, self.buffers = readers, fitting, fields, buffers
        self._pad_values, self._sort, self._skip = pad_values, sort, skip
        self._remote = any(reader.index.remote for reader in readers)

    def decode(self, planned: PlannedBatch, fetched: Sequence[Fetched], stop: threading.Event) -> Decoded:
        if self._remote and sum(not (ahead and ahead[1]) for ahead in fetched) > 1:
            # What was not read ahead is read now, and not one request after another.
            with ThreadPoolExecutor(_REMOTE_CLIPS_AT_ONCE, "wdsaudio-window") as pool:
                return self._decode(planned, fetched, lambda work, *rows: pool.map(_under(stop, work), *rows))
        return self._decode(planned, fetched, map)

    def _decode(self, planned: PlannedBatch, fetched: Sequence[Fetched], each: Callable[..., Any]) -> Decoded:
        skipped: list[str] = []
        frames = [planned.frames] * len(fetched)
        rows = planned.clips.tolist(), planned.draws.tolist(), planned.speeds.tolist()
        found = list(each(self._locate, *rows, frames, fetched))
        clips: list[Clip] = self._sound(found, found, skipped)
        if self._sort:
            clips.sort(key=lambda clip: (clip.length, clip.total), reverse=self._sort == "descending")
        while clips:
            width = planned.frames or round_up(max(clip.length for clip in clips), self.fitting.multiple)
            outputs = [self.buffers.take(len(clips), self.fitting.channels, width) for _ in self.fields.audio]
            places = [(clip.page, clip.row) for clip in clips]
            others = {name: self.fields.column(name, places) for name in self.fields.values}
            others |= {name: [None] * len(clips) for name in self.fields.arrays}
            short = ShortClips(self.fitting.sample_rate, self.fitting.repeat)
            fill = self._filler([array for array, _ in outputs], others, planned.frames is None, short)
            sound = self._sound(clips, list(each(fill, range(len(clips)), clips)), skipped)
            if len(sound) == len(clips):
                short.render()
                audio = {name: tensor for name, (_, tensor) in zip(self.fields.audio, outputs, strict=True)}
                return Decoded(clips, audio, others, skipped)
            clips = sound
        return Decoded([], {}, {}, skipped)

    def _sound(self, clips: list[Any], outcomes: list[Any], skipped: list[str]) -> list[Clip]:
        errors = [outcome for outcome in outcomes if isinstance(outcome, DataError)]
        if not errors:
            return clips
        if not self._skip:
            raise errors[0]
        skipped += map(str, errors)
        return [
            clip for clip, outcome in zip(clips, outcomes, strict=True) if not isinstance(outcome, DataError)
        ]

    def _locate(
        self, clip: int, draw: int, speed: float, frames: int | None, ahead: Fetched
    ) -> Clip | DataError:
        source = clip >> SOURCE_SHIFT
        reader, fitting = self.readers[source], self.fitting
        shard, number, row = reader.place(clip & CLIP_MASK)
        try:
            page, held = ahead or (reader.page(shard, number), None)
        except DataError as error:
            return DataError(f"Clip number {clip & CLIP_MASK}: {error}")
        source_frames, rate = page.length(row)
        total = output_frames(source_frames, round(rate * speed), fitting.sample_rate)
        wanted = frames or fitting.max_frames or total
        start = crop_start(fitting.crop, total - wanted, draw, self.fields.crop_step)
        length = wanted if fitting.repeat or total > wanted else total
        # Several times quicker than Clip(...), which is a Python function.
        return tuple.__new__(Clip, (source, page, row, held, draw, speed, total, start, length))

    def _filler(
        self, outputs: list[Any], others: dict[str, list[Any]], ragged: bool, short: ShortClips
    ) -> Callable[[int, Clip], DataError | None]:
        fields, rate, repeat = self.fields, self.fitting.sample_rate, self.fitting.repeat
        audio = list(zip(fields.audio, outputs, self._pad_values, strict=True))
        declared = [name for name in others if fields.is_declared(name)]

        def fill(at: int, clip: Clip) -> DataError | None:
            source, page, row, held, _, speed, total, start, length = clip
            reader, members = self.readers[source], fields.members[source]
            try:
                for name, output, pad_value in audio:
                    layout, read = reader.audio(page, row, members[name], held)
                    source_rate = round(layout.rate * speed)
                    out = output[at]
                    if ragged:
                        out[:, length:] = pad_value
                        out = out[:, :length]
                    if name != "audio" and repeat and total < length:
                        # Its length may differ by a few frames, and it must repeat in step with the audio.
                        render(layout, read, out[:, :total], 0, source_rate, rate, False)
                        out[:] = out[:, :total].take(range(length), axis=1, mode="wrap")
                    elif name != "audio" or not short.take(layout, read, out, source_rate):
                        render(layout, read, out, start, source_rate, rate, repeat and total < length)
                for name in fields.arrays:
                    others[name][at] = reader.array(page, row, members[name], held)
                for name in declared:
                    whole = ragged and length == total
                    others[name][at] = fields.fit(name, others[name][at], start, length, total, whole)
            except DataError as error:
                return reader.blame(page, row, error)
            return None

        return fill


def _under(stop: threading.Event, work: Callable[..., T]) -> Callable[..., T]:
    def cancellable(*arguments: Any) -> T:
        with cancelled_by(stop):
            return work(*arguments)

    return cancellable
