"""A worker's whole job for one batch: resolve it if that is still to do, fill it, and have it assembled."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from .._base.errors import DataError
from .._base.frames import output_frames
from .._base.hashing import Ints
from .._format import Page
from .._plan import CLIP_MASK, PlannedBatch
from .._storage import cancelled_by
from .assemble import Assembler, Built, Filled
from .buffers import Buffers
from .cropping import Cut
from .fields import Fields
from .fill import Damage, Filler, Floats, move
from .gather import Gathered, Gatherer
from .locating import Fetched, Locator, PageList
from .resolve import Resolved, Resolver, clips_of


class Prepared(NamedTuple):
    """All that is known of a batch before its bytes are read. It may share its tables with other batches."""

    resolved: Resolved
    gathered: Gathered
    number: int

    @property
    def rows(self) -> slice:
        return slice(*self.resolved.bounds[self.number : self.number + 2])


class Task(NamedTuple):
    planned: PlannedBatch
    fetched: Callable[[], Sequence[Fetched]] | None = None  # Waits for what is read ahead for `clips_of` it.
    prepared: Prepared | None = None
    is_last_resort: bool = False  # A stand-in that must give a batch, whatever the stages make of it.


class BatchBuilder:
    def __init__(
        self,
        locator: Locator,
        resolver: Resolver,
        fields: Fields,
        assembler: Assembler,
        buffers: Buffers,
        *,
        exact_crops: bool,
        skip: bool,
    ) -> None:
        self.locator, self.assembler, self.buffers = locator, assembler, buffers
        self.sample_rate = resolver.fitting.sample_rate
        self._resolver, self._fields, self._skip = resolver, fields, skip
        self._gatherer = Gatherer(locator, fields, resolver.tracks)
        self._filler = Filler(locator, resolver.tracks, self.sample_rate, exact_crops)
        self._gathered = {
            name: assembler.takes_array(name) for name in fields.values if fields.is_small(name)
        }
        self._has_others = bool(fields.arrays) or len(self._gathered) < len(fields.values)

    def pages_for(self, batches: Sequence[PlannedBatch]) -> PageList:
        return self.locator.pages_of(self.locator.addresses(clips_of(batches)))

    def prepare(
        self,
        batches: Sequence[PlannedBatch],
        wanted: PageList,
        pages: Sequence[Page],
        fetched: Sequence[Fetched] | None = None,
    ) -> list[Prepared]:
        resolved = self._resolver.resolve(batches, self.locator.clips(wanted, pages, fetched))
        gathered = self._gatherer.gather(batches, resolved, self._gathered)
        return [Prepared(resolved, gathered, number) for number in range(len(batches))]

    def build(self, task: Task, stop: threading.Event) -> Built:
        skipped: list[str] = []
        with cancelled_by(stop):
            planned, fetched, prepared = task.planned, task.fetched() if task.fetched else None, task.prepared
            if prepared is None:
                planned, fetched, prepared = self._prepare_alone(planned, fetched, skipped, stop)
            if prepared is None:
                return Built.empty(task.planned, skipped)
            arrays, tensors = self._outputs(prepared)
            damage = self._filler.audio(prepared.resolved, prepared.rows, arrays, stop) if arrays else {}
            others = self._other_columns(prepared, damage, stop) if self._has_others else {}
            if damage:
                rows = prepared.rows
                self._note([damage[row] for row in sorted(damage)], skipped)
                kept = [row for row in range(rows.start, rows.stop) if row not in damage]
                reads, filled = prepared.resolved.reads[kept], arrays
                others = {name: [values[row - rows.start] for row in kept] for name, values in others.items()}
                positions = np.sort(prepared.resolved.positions[kept]) - rows.start
                planned, fetched = _only(planned, fetched, positions)
                # Pages that were whole a moment ago must be so still, or `others` would not match the rows.
                if not kept or not (prepared := self._prepare_alone(planned, fetched, None, stop)[2]):
                    return Built.empty(task.planned, skipped)
                arrays, tensors = self._outputs(prepared)
                move(reads, filled, prepared.resolved.reads, arrays)
        resolved, rows = prepared.resolved, prepared.rows
        columns = {name: values[rows] for name, values in prepared.gathered.columns.items()}
        shard_of = partial(self._filler.shard_of, resolved.clips[0], rows.start)
        batch = Filled(task.planned, tensors, columns, others, resolved.draws[rows], shard_of)
        return self.assembler.assemble(batch, skipped, task.is_last_resort)

    def _prepare_alone(
        self,
        planned: PlannedBatch,
        fetched: Sequence[Fetched] | None,
        skipped: list[str] | None,
        stop: threading.Event,
    ) -> tuple[PlannedBatch, Sequence[Fetched] | None, Prepared | None]:
        """The batch without the rows whose pages are damaged; None if none is left."""
        wanted = self.pages_for([planned])
        outcomes: list[Page | DataError | None] = list(self.locator.in_memory(wanted))
        for at, first in enumerate(wanted.first_clips.tolist() if fetched else ()):
            outcomes[at] = ahead[0] if fetched and (ahead := fetched[first]) else outcomes[at]
        missing = [at for at, page in enumerate(outcomes) if page is None]
        for at, outcome in zip(
            missing, self._filler.each(partial(self._try_page, wanted), missing, stop), strict=True
        ):
            outcomes[at] = outcome
        pages = [page for page in outcomes if isinstance(page, Page)]
        if len(pages) == len(outcomes):
            return planned, fetched, self.prepare([planned], wanted, pages, fetched)[0]
        damage: Damage = {}
        for at, (clip, page) in enumerate(zip(wanted.addresses.clips, wanted.page_of_clip, strict=True)):
            if isinstance(outcomes[page], DataError):
                error = DataError(f"Clip number {clip & CLIP_MASK}: {outcomes[page]}")
                damage.setdefault(at % len(planned.clips), error)
        self._note(list(damage.values()), skipped)
        planned, fetched = _only(planned, fetched, np.delete(np.arange(len(planned.clips)), list(damage)))
        return (
            self._prepare_alone(planned, fetched, skipped, stop)
            if len(planned.clips)
            else (planned, None, None)
        )

    def _try_page(self, wanted: PageList, at: int) -> Page | DataError:
        try:
            return self.locator.read_page(wanted, at)
        except DataError as error:
            return error

    def _note(self, errors: list[DataError], skipped: list[str] | None) -> None:
        if not self._skip or skipped is None:
            raise errors[0]
        skipped += map(str, errors)

    def _outputs(self, prepared: Prepared) -> tuple[list[Floats], list[torch.Tensor]]:
        taken = [self.buffers.take(*shapes[prepared.number]) for shapes in prepared.resolved.shapes]
        return [array for array, _ in taken], [tensor for _, tensor in taken]

    def _other_columns(
        self, prepared: Prepared, damage: Damage, stop: threading.Event
    ) -> dict[str, list[Any]]:
        """The fields that were not gathered, and the stored arrays. Adds to `damage`."""
        fields, gathered, rows, clips = (
            self._fields,
            prepared.gathered,
            prepared.rows,
            prepared.resolved.clips[0],
        )
        others = {
            name: fields.column(name, gathered.pages[rows], gathered.rows[rows])
            for name in fields.values
            if fields.names[name] not in gathered.columns
        }
        for member, name in enumerate(fields.arrays, len(fields.audio)):
            others[name], broken = self._filler.arrays(clips, rows, member, stop)
            damage.update(broken | damage)
        declared = [name for name in others if fields.is_declared(name)]
        for row, cut in enumerate(self._cuts(prepared) if declared else (), rows.start):
            try:
                for name in declared if row not in damage else ():
                    others[name][row - rows.start] = fields.fit(name, others[name][row - rows.start], cut)
            except DataError as error:
                damage[row] = self._filler.blame(clips, row, error)
        return {fields.names[name]: values for name, values in others.items()}

    def _cuts(self, prepared: Prepared) -> Sequence[Cut | None]:
        resolved, rows = prepared.resolved, prepared.rows
        if not resolved.crops:
            return [None] * (rows.stop - rows.start)
        totals, starts, lengths = (column[rows] for column in resolved.crops[0])
        reads, speeds, rate = resolved.reads[rows, 0], resolved.speeds[rows], self.sample_rate
        origins = np.where(reads["origin"] > 0, output_frames(reads["origin"], reads["rate"], rate), 0)
        recordings = output_frames(reads["stored_frames"], reads["rate"], rate)
        is_ragged = self._resolver.fitting.frames is None
        columns = zip(
            *(column.tolist() for column in (starts, lengths, totals, origins, recordings)), strict=True
        )
        return [
            Cut._make((*frames, is_ragged, speed, rate))
            for frames, speed in zip(columns, speeds.tolist(), strict=True)
        ]


def _only(
    planned: PlannedBatch, fetched: Sequence[Fetched] | None, positions: Ints
) -> tuple[PlannedBatch, Sequence[Fetched] | None]:
    firsts = range(0, len(fetched or ()), len(planned.clips))
    fewer = planned._replace(
        clips=planned.clips[positions],
        draws=planned.draws[positions],
        speeds=planned.speeds[positions],
        filler_rows=None if planned.filler_rows is None else planned.filler_rows[positions],
        partners=tuple(clips[positions] for clips in planned.partners),
    )
    return fewer, fetched and [fetched[first + at] for first in firsts for at in positions]
