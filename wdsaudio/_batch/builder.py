"""A worker's whole job for one batch: resolve it if that is still to do, fill it, and have it assembled."""

import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from .._base.errors import DataError
from .._base.hashing import Ints
from .._format import RECORD, Page
from .._plan import CLIP_MASK, PlannedBatch
from .._storage import cancelled_by
from .array_copies import ArrayResolver, Copies
from .assemble import Assembler, Built, Filled
from .buffers import Buffers
from .cropping import Crops, Cut, cuts_of
from .fields import Fields
from .fill import Damage, Floats, ReadRunner, move
from .locating import Fetched, Locator, PageList
from .lookup import ColumnLookup, LookedUp
from .resolve import Reads, Resolved, Resolver, clips_of, reads_of


class Prepared(NamedTuple):
    """All that is known of a batch before its bytes are read. It may share its tables with other batches."""

    resolved: Resolved
    looked_up: LookedUp
    rows: slice
    reads: Reads
    outline: Built | None = None  # The batch but for its audio and `copies`, if nothing else waits for bytes.
    copies: dict[str, Copies] | None = None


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
        self._lookup = ColumnLookup(locator, fields, resolver.tracks)
        self._runner = ReadRunner(locator, resolver.tracks, self.sample_rate, exact_crops)
        self._looked_up = {
            name: assembler.takes_array(name) for name in fields.values if fields.is_small(name)
        }
        self._arrays = None  # Only batches that can be outlined get one.
        if assembler.joiner and assembler.can_outline and len(self._looked_up) == len(fields.values):
            self._arrays = ArrayResolver(locator, fields, assembler.joiner, assembler.packed)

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
        looked_up = self._lookup.look_up(batches, resolved, self._looked_up)
        # Python runs several times faster in this loop than between calls of the kernel, which empty the
        # caches.
        arrays, prepared = self._arrays.resolve(resolved) if self._arrays else [None] * len(batches), []
        for number, (planned, copies) in enumerate(zip(batches, arrays, strict=True)):
            rows = slice(*resolved.bounds[number : number + 2])
            own = Prepared(resolved, looked_up, rows, reads_of(resolved, number))
            if copies is not None:
                outline = self.assembler.outline(self._filled(planned, own, [], {}), copies)
                own = Prepared(resolved, looked_up, rows, own.reads, outline, copies)
            prepared.append(own)
        return prepared

    def build(self, task: Task, stop: threading.Event) -> Built:
        if task.prepared:
            return self._build(task, task.planned, None, task.prepared, [], stop)
        with cancelled_by(stop):
            skipped: list[str] = []
            fetched = task.fetched() if task.fetched else None
            return self._build(
                task, *self._prepare_alone(task.planned, fetched, skipped, stop), skipped, stop
            )

    def _build(
        self,
        task: Task,
        planned: PlannedBatch,
        fetched: Sequence[Fetched] | None,
        prepared: Prepared | None,
        skipped: list[str],
        stop: threading.Event,
    ) -> Built:
        """`planned` is the task's batch without the rows that were skipped so far."""
        if prepared is None:
            return Built.empty(task.planned, skipped)
        arrays, tensors = self._outputs(prepared)
        damage = self._runner.audio(prepared.resolved, prepared.reads, arrays, stop) if arrays else {}
        if prepared.outline and not damage and not skipped:
            joined = self._runner.joined_arrays(prepared.copies) if prepared.copies else {}
            if joined is not None:
                return self.assembler.complete(prepared.outline, tensors, joined)
        others = self._other_columns(prepared, damage, stop)
        if damage:
            rows = prepared.rows
            self._note([damage[row] for row in sorted(damage)], skipped)
            kept, stand_ins = self._survivors(len(planned.clips), {row - rows.start for row in damage})
            reads, filled = prepared.resolved.reads[rows][kept], arrays
            others = {name: [values[row] for row in kept] for name, values in others.items()}
            positions = prepared.resolved.positions[rows][kept] - rows.start
            planned, fetched = _only(planned, fetched, positions, stand_ins)
            # Pages that were whole a moment ago must be so still, or `others` would not match the rows.
            if not kept or not (prepared := self._prepare_alone(planned, fetched, None, stop)[2]):
                return Built.empty(task.planned, skipped)
            arrays, tensors = self._outputs(prepared)
            move(reads, filled, prepared.resolved.reads, arrays)
        batch = self._filled(task.planned, prepared, tensors, others)
        return self.assembler.assemble(batch, skipped, task.is_last_resort)

    def _filled(
        self,
        planned: PlannedBatch,
        prepared: Prepared,
        audio: list[torch.Tensor],
        others: dict[str, list[Any]],
    ) -> Filled:
        resolved, rows, shapes = prepared.resolved, prepared.rows, prepared.reads.shapes
        columns = {name: values[rows] for name, values in prepared.looked_up.columns.items()}
        shard_of = partial(self._runner.shard_of, resolved.clips[0], rows.start)
        return Filled(
            planned, audio, shapes[0][-1] if shapes else None, columns, others, resolved.draws[rows], shard_of
        )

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
            missing, self._runner.each(partial(self._try_page, wanted), missing, stop), strict=True
        ):
            outcomes[at] = outcome
        pages = [page for page in outcomes if isinstance(page, Page)]
        if len(pages) == len(outcomes):
            return planned, fetched, self.prepare([planned], wanted, pages, fetched)[0]
        damage: Damage = {}
        for at, (clip, page) in enumerate(zip(wanted.addresses.clips, wanted.page_of_clip, strict=True)):
            if isinstance(outcomes[page], DataError):
                own = planned.clips[at % len(planned.clips)] & CLIP_MASK
                whose = f", the partner of clip number {own}" if at >= len(planned.clips) else ""
                error = DataError(f"Clip number {clip & CLIP_MASK}{whose}: {outcomes[page]}")
                damage.setdefault(at % len(planned.clips), error)
        self._note(list(damage.values()), skipped)
        kept, stand_ins = self._survivors(len(planned.clips), damage)
        planned, fetched = _only(planned, fetched, np.array(kept, np.int64), stand_ins)
        return (
            self._prepare_alone(planned, fetched, skipped, stop)
            if len(planned.clips)
            else (planned, None, None)
        )

    def _survivors(self, count: int, damaged: Collection[int]) -> tuple[list[int], list[int]]:
        """The rows of the batch that is left, and the places of those among them that only stand in.

        Groups keep their size: another row of its group stands in for a damaged one, or else another group.
        """
        whole, size = [row for row in range(count) if row not in damaged], self._resolver.tracks.group_rows
        if not size or not whole:
            return whole, []
        of_group = {row // size: row for row in whole}
        kept = [of_group.get(row // size, whole[0]) if row in damaged else row for row in range(count)]
        return kept, list(damaged)

    def _try_page(self, wanted: PageList, at: int) -> Page | DataError:
        try:
            return self.locator.read_pages(wanted, [at])[0]
        except DataError as error:
            return error

    def _note(self, errors: list[DataError], skipped: list[str] | None) -> None:
        if not self._skip or skipped is None:
            raise errors[0]
        skipped += map(str, errors)

    def _outputs(self, prepared: Prepared) -> tuple[list[Floats], list[torch.Tensor]]:
        arrays, tensors = [], []
        for shape in prepared.reads.shapes:
            array, tensor = self.buffers.take(*shape)
            arrays.append(array)
            tensors.append(tensor)
        return arrays, tensors

    def _other_columns(
        self, prepared: Prepared, damage: Damage, stop: threading.Event
    ) -> dict[str, list[Any]]:
        """The fields that were not looked up, and the stored arrays. Adds to `damage`."""
        fields, looked_up, rows, clips = (
            self._fields,
            prepared.looked_up,
            prepared.rows,
            prepared.resolved.clips[0],
        )
        others = {
            name: fields.column(name, looked_up.pages[rows], looked_up.rows[rows])
            for name in fields.values
            if fields.names[name] not in looked_up.columns
        }
        for member, name in fields.array_members:
            others[name], broken = self._runner.arrays(clips, rows, member, stop)
            damage.update(broken | damage)
        declared = [name for name in others if fields.is_declared(name)]
        for row, cut in enumerate(self._cuts(prepared) if declared else (), rows.start):
            try:
                for name in declared if row not in damage else ():
                    others[name][row - rows.start] = fields.fit(name, others[name][row - rows.start], cut)
            except DataError as error:
                damage[row] = self._runner.blame(clips, row, error)
        return {fields.names[name]: values for name, values in others.items()}

    def _cuts(self, prepared: Prepared) -> Sequence[Cut | None]:
        """None for a clip that has no audio."""
        resolved, rows, rate = prepared.resolved, prepared.rows, self.sample_rate
        clips = resolved.clips[0].take(rows)
        if resolved.crops:
            main, crops = clips.member(0), Crops._make(column[rows] for column in resolved.crops[0])
            source = np.array([main["frames"], main["rate"], clips.origins, clips.excerpt_frames], np.int64)
            is_ragged = self._resolver.fitting.frames is None
            return cuts_of(crops, source, resolved.reads["rate"][rows, 0].astype(np.int64), rate, is_ragged)
        # The audio is not read, but its length still says which part of a column a window has.
        heard = [bool(self.locator.readers[at].index.schema.audio) for at in clips.datasets.tolist()]
        clips = clips.take(np.flatnonzero(heard))
        places = zip(clips.pages, clips.rows.tolist(), strict=True)
        main = np.array([page.record(row, 0) for page, row in places], RECORD)
        source = np.array([main["frames"], main["rate"], clips.origins, clips.excerpt_frames], np.int64)
        cuts = iter(cuts_of(None, source, source[1], rate, True))
        return [next(cuts) if has_audio else None for has_audio in heard]


def _only(
    planned: PlannedBatch, fetched: Sequence[Fetched] | None, positions: Ints, stand_ins: list[int]
) -> tuple[PlannedBatch, Sequence[Fetched] | None]:
    firsts = range(0, len(fetched or ()), len(planned.clips))
    fewer = planned._replace(
        clips=planned.clips[positions],
        draws=planned.draws[positions],
        speeds=planned.speeds[positions],
        filler_rows=None if planned.filler_rows is None else planned.filler_rows[positions],
        partners=tuple(clips[positions] for clips in planned.partners),
    )
    if fewer.filler_rows is not None:
        fewer.filler_rows[stand_ins] = True
    return fewer, fetched and [fetched[first + at] for first in firsts for at in positions]
