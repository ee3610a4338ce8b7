"""From planned batches to jobs: all that is known of a batch before the bytes of its clips are read.

A call of NumPy costs about as much for a thousand clips as for ten, so several batches are resolved together.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import accumulate, pairwise
from operator import attrgetter, getitem
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _kernel
from .._audio import choose_decoders
from .._audio.layout import PCM
from .._base.errors import DataError, Error
from .._base.frames import round_up, sped_rates
from .._base.hashing import Ints, hashed, seed_of
from .._dataset.columns import narrowed
from .._dataset.events import EventError
from .._format import header_of
from .._plan import CLIP_MASK, PlannedBatch
from .batch import BatchCounts
from .column import Column, Entry, padding_bytes
from .cropping import Crops, Cut, Draws, aim, clip_frames, crops_of, cuts_of, source_frames, start_within
from .events import EventColumn
from .layout import ColumnSource, Crop, Layout
from .locate import Addresses, Fetched, LocatedClips, Locator, Map

_LEFT_TO_PYTHON = _kernel.NO_FILTER - 1  # Matches no filter, so the kernel leaves the read.


class Reads(NamedTuple):
    """A table for the kernel, of reads or of copies, with the two buffers that each of its rows needs."""

    table: NDArray[np.void]
    pages: list[bytes]
    sources: list[Any]

    def part(self, rows: slice) -> "Reads":
        return Reads(self.table[rows], self.pages[rows], self.sources[rows])


class Form(NamedTuple):
    """What the stored arrays of a column have in common, which lets the kernel lay them out."""

    opening: bytes  # Of the header: its size, the dtype and the order, which come before the shape.
    header_size: int
    dtype: np.dtype[Any]
    frame: tuple[int, ...]  # The shape without its first axis.
    pad: bytes


class Copies(NamedTuple):
    """Takes one column of stored arrays straight to their places in a batch."""

    reads: Reads
    form: Form
    shape: tuple[int, ...]


class BatchJob(NamedTuple):
    """One batch, as far as it is known. The values of a column are a shape or `Copies` if they wait for
    bytes, and None if `fill` is to make them row by row."""

    group: "JobGroup | None"  # None if the page of every row is damaged.
    rows: slice  # Among the group's.
    columns: dict[str, Column]
    reads: Reads | None  # Of all its audio.
    damage: dict[int, DataError]  # By row, in this batch.
    counts: BatchCounts = BatchCounts()  # If no row is lost.


def clips_of(batches: Sequence[PlannedBatch]) -> Ints:
    """Every clip that the batches need: their own, and then those of each further role."""
    roles = zip(*((batch.clips, *batch.partners) for batch in batches), strict=True)
    return np.concatenate([clips for role in roles for clips in role])


class Resolver:
    """Makes a loader's jobs. With `as_lists`, numbers stay Python's own, since users' code will see them."""

    def __init__(
        self, layout: Layout, locator: Locator, sort: str | None, exact_crops: bool, *, as_lists: bool
    ) -> None:
        self.layout, self.locator = layout, locator
        self.sort, self.exact_crops, self.as_lists = sort, exact_crops, as_lists
        self.events = EventColumn(None, None, None, layout.fitting.sample_rate)  # Those that place crops.
        self.forms: dict[str, Form | None] = {}  # By column, as learnt from its first array.

    def addresses(self, batches: Sequence[PlannedBatch]) -> Addresses:
        return self.locator.addresses(clips_of(batches))

    def resolve(
        self,
        batches: Sequence[PlannedBatch],
        addresses: Addresses,
        fetched: Sequence[Fetched] | None,
        each: Map,
    ) -> list[BatchJob]:
        """A damaged page only marks its rows, so that the error comes with their batch and not before."""
        bounds = [0, *accumulate(len(batch.clips) for batch in batches)]
        located, errors = self.locator.locate(addresses, fetched, each)
        if located is None:
            jobs = [BatchJob(None, slice(*ends), {}, None, {}) for ends in pairwise(bounds)]
            order = np.arange(bounds[-1])
        else:
            group = JobGroup(self, batches, bounds, located)
            jobs, order = group.jobs(), group.order
        if errors:
            _mark_damage(jobs, np.argsort(order).tolist(), addresses.clips & CLIP_MASK, errors)
        return jobs


def _mark_damage(jobs: list[BatchJob], rows: list[int], numbers: Ints, errors: dict[int, DataError]) -> None:
    """`errors` go by position among the clips of all roles, and `rows` says where sorting put each row."""
    for at, error in errors.items():
        row = rows[own := at % len(rows)]
        job = next(job for job in jobs if row < job.rows.stop)
        whose = f", the partner of clip number {numbers[own]}" if at != own else ""
        job.damage.setdefault(row - job.rows.start, DataError(f"Clip number {numbers[at]}{whose}: {error}"))


class JobGroup:
    """Some batches that are resolved together. Arrays have an entry a row, in the order of delivery.

    As much as possible is done here and not in a worker. A worker's call of the kernel empties the CPU's
    caches, which makes the Python after it several times slower.
    """

    def __init__(
        self, resolver: Resolver, batches: Sequence[PlannedBatch], bounds: list[int], located: LocatedClips
    ) -> None:
        self._resolver, self._batches, self._bounds = resolver, batches, bounds
        self._layout = layout = resolver.layout
        self._locator = resolver.locator
        self._parts, self._sizes = [slice(*ends) for ends in pairwise(bounds)], np.diff(bounds)
        self.draws = np.concatenate([batch.draws for batch in batches])
        self._speeds = np.concatenate([batch.speeds for batch in batches])
        fitted = [batch.frames or 0 for batch in batches]
        self._fitted = np.repeat(fitted, self._sizes) if fitted[0] else None
        self.order = np.arange(bounds[-1])  # Where each row stood in the plan.
        if resolver.sort:
            own = self._cropped(layout.crops[0], located.take(self.order))
            sign = -1 if resolver.sort == "descending" else 1
            self.order = np.lexsort(
                (sign * own.totals, sign * own.lengths, np.repeat(bounds[:-1], self._sizes))
            )
            self.draws, self._speeds = self.draws[self.order], self._speeds[self.order]
        if (roles := len(layout.role_fields)) > 1 or resolver.sort:
            self.clips = [located.take(role * bounds[-1] + self.order) for role in range(roles)]
        else:
            self.clips = [located]
        self._field_rows: dict[int, tuple[list[Any], list[int]]] = {}
        self._audio: list[tuple[NDArray[np.void], LocatedClips, NDArray[np.object_]]] = []
        self._outputs = 0
        self.read_roles: list[int] = []  # For each of a row's reads, whose clip it reads.
        self.channels: Ints | None = None  # For each read, as `Locator.channels` gives them.
        self.filters: list[bytes] = []
        self._open_files: list[Any] = []

    @cached_property
    def crops(self) -> list[Crops]:
        found: list[Crops] = []
        for crop in self._layout.crops:
            clips = self.clips[crop.role]
            crops = self._cropped(crop, clips, found[0].lengths if crop.is_stem else None)
            is_own = clips.numbers == self.clips[0].numbers if crop.is_stem else np.False_
            if crop.within:
                crops = crops._replace(starts=self._starts_within(crop, crop.within, crops, ~is_own))
            if crop.is_stem:
                crops = Crops._make(map(partial(np.where, is_own), found[0], crops))
            found.append(crops)
        return found

    def jobs(self) -> list[BatchJob]:
        layout = self._layout
        columns = [self._column(key, entry, layout.sources[key]) for key, entry in layout.entries.items()]
        jobs, measured = [], "stems" if layout.has_stems else "audio"
        for rows, reads, *own in zip(self._parts, self._reads(), *columns, strict=True):
            named = dict(zip(layout.entries, own, strict=True))
            counts = BatchCounts.of(named, named.get(measured))
            jobs.append(BatchJob(self, rows, named, reads, {}, counts))
        return jobs

    def field_rows(self, role: int) -> tuple[list[Any], list[int]]:
        if role not in self._field_rows:
            self._field_rows[role] = self._locator.field_rows(self.clips[role])
        return self._field_rows[role]

    def cuts(self, source: ColumnSource, rows: slice) -> list[Cut | None]:
        """What a declared column must be cut to. None for a clip that has no audio."""
        number = source.crops[0]
        return self._cuts(self._layout.crops[number], self.crops[number], rows)

    def _cuts(self, crop: Crop, crops: Crops, rows: slice) -> list[Cut | None]:
        clips, fitting = self.clips[crop.role].take(rows), self._layout.fitting
        main, inherit = clips.record(0), self._locator.inherit(clips)
        some, rates = Crops._make(column[rows] for column in crops), self._rates(main, self._speeds[rows])
        is_ragged = not (crop.frames or fitting.frames)
        return cuts_of(some, main, clips.origins, inherit, rates, fitting.sample_rate, is_ragged)

    def _draws(self, crop: Crop) -> Draws:
        return self.draws if crop is self._layout.crops[0] else hashed(seed_of(crop.name), self.draws)

    def _cropped(self, crop: Crop, clips: LocatedClips, most: Ints | None = None) -> Crops:
        """`most` limits each length where the loader fits none."""
        fitting, main = self._layout.fitting, clips.record(0)
        frames = source_frames(main, main, clips.origins, clips.excerpt_frames)[1]
        totals = clip_frames(frames, self._rates(main, self._speeds), fitting.sample_rate)
        wanted = crop.frames or self._fitted
        # A tail may be a single frame, and repeating it would make a tone that no one has recorded.
        repeat = fitting.short == "repeat" and wanted is not None and ~self._locator.tails(clips)
        if wanted is None:
            wanted = fitting.max_frames if most is None else most
        return crops_of(totals, wanted, self._draws(crop), fitting.crop, crop.step, repeat)

    def _starts_within(self, crop: Crop, column: str, crops: Crops, is_wanted: Any) -> Ints:
        """A clip that has no event, as a silent stem may, keeps the start that it has."""
        pages, places = self.field_rows(crop.role)
        values = self._layout.fields.columns.stored_values(column, pages, places)
        wholes = self._cuts(crop, Crops(crops.totals, np.zeros_like(crops.totals), crops.totals), slice(None))
        starts, lengths, draws = crops.starts.tolist(), crops.lengths.tolist(), self._draws(crop).tolist()
        for row in np.flatnonzero(is_wanted & (crops.totals > crops.lengths)).tolist():
            try:
                if (whole := wholes[row]) and (heard := self._resolver.events.heard(values[row], whole)):
                    starts[row] = start_within(heard, whole.total, lengths[row], draws[row], crop.step)
            except EventError as error:
                key = pages[row].keys[places[row]]
                raise DataError(
                    f"The column {column!r} of clip {key!r} {error}. Correct it with annotate."
                ) from None
        return np.array(starts)

    def _rates(self, record: NDArray[np.void], speeds: NDArray[np.float64]) -> Ints:
        """The rates as if each clip were stored at its speed. Audio that is absent needs no resampling."""
        return np.where(record["rate"], sped_rates(record["rate"], speeds), self._layout.fitting.sample_rate)

    def _column(self, key: str, entry: Entry, source: ColumnSource) -> Sequence[Column]:
        """The column for each batch."""
        if source.origin == "audio":
            return self._audio_column(entry, source)
        if source.origin == "array":
            return self._array_column(key, entry, source)
        if source.origin == "sum" or (
            source.origin == "field" and not self._layout.fields_of(source).is_small(source.name)
        ):
            return [Column(entry, None)] * len(self._parts)
        values = self._values(source)
        if type(values) is list and entry.kind in ("number", "time") and not self._resolver.as_lists:
            numbers = np.array(values)
            wanted = numbers if entry.kind == "time" else narrowed(numbers)
            # Other floats, and integers past 64 bits, get their type batch by batch.
            if wanted.dtype.kind in "bi" or wanted.dtype == (float if entry.kind == "time" else np.float32):
                values = wanted
        if isinstance(values, list):
            return [Column(entry, values[rows]) for rows in self._parts]
        entry = entry._replace(join="pad")
        return [Column(entry, torch.from_numpy(values[rows])) for rows in self._parts]

    def _values(self, source: ColumnSource) -> list[Any] | NDArray[Any]:
        role = self._layout.role(source)
        if source.origin == "field":
            return self._layout.fields_of(source).column(source.name, *self.field_rows(role))
        if source.origin == "dataset":
            return list(map(self._layout.constants[source.name].__getitem__, self._named_sources().tolist()))
        match source.name:
            case "key":
                return self._keys(role)
            case "stems_key":
                roles = (self._layout.crops[crop].role for crop in source.crops)
                return list(map(list, zip(*map(self._keys, roles), strict=True)))
            case "present":
                return np.stack([record["size"] > 0 for _, record in map(self._record, source.parts)], axis=1)
            case "start":
                return self.crops[0].starts
            case "source_lengths":
                return self.crops[0].totals
            case "views_start":
                return np.stack([self.crops[crop].starts for crop in source.crops], axis=1)
            case "source_index":
                return self._named_sources()
            case "speed":
                return self._speeds.astype(np.float32)
        fillers = np.repeat([batch.filler for batch in self._batches], self._sizes)
        for batch, rows in zip(self._batches, self._parts, strict=True):
            if batch.filler_rows is not None:  # Such rows are never sorted.
                fillers[rows] |= batch.filler_rows
        return fillers

    def _named_sources(self) -> Ints:
        """Each row's leaf of the `Mix`, or its place in the list of sources."""
        sources: Ints = np.concatenate([each.sources for each in self._batches if each.sources is not None])
        return sources[self.order]

    def _keys(self, role: int) -> list[str]:
        pages, rows = self.field_rows(role)
        return list(map(getitem, map(attrgetter("keys"), pages), rows))

    def _record(self, part: tuple[int, str]) -> tuple[int, NDArray[np.void]]:
        member = self._locator.members.index(part[1])
        return member, self.clips[self._layout.crops[part[0]].role].record(member)

    def _audio_column(self, entry: Entry, source: ColumnSource) -> list[Column]:
        entry = entry if entry.join == "pack" else entry._replace(join="pad")
        if source.stems:  # Padded with zeros, so that their sum is.
            return self._audio_array(entry._replace(pad=0), source.parts, 0, (len(source.stems),))
        views = [self._audio_array(entry, [part], part[0], ()) for part in source.parts]
        if not (self._layout.has_views and source.name == "audio" and source.crops[0] == 0):
            return views[0]
        return [first._replace(views=tuple(further)) for first, *further in zip(*views, strict=True)]

    def _audio_array(
        self, entry: Entry, parts: list[tuple[int, str]], sized_by: int, stems: tuple[int, ...]
    ) -> list[Column]:
        """Adds a read for each part to every row, and gives the array that they fill in each batch."""
        fitting, wanted = self._layout.fitting, self._layout.crops[sized_by].frames or self._fitted
        spans = self.crops[sized_by].lengths if wanted is None else np.full_like(self.order, wanted)
        widths, is_packed = round_up(spans, fitting.multiple), entry.join == "pack"
        offsets, padded, extents = self._placed(widths, is_packed)
        strides = extents.repeat(self._sizes)
        firsts = offsets if is_packed else offsets * fitting.channels * len(parts)
        for at, part in enumerate(parts):
            reads = self._add_reads(part, spans)
            reads["out_offset"], reads["out_stride"] = firsts + at * fitting.channels * strides, strides
            reads["width"], reads["out_channels"] = padded, fitting.channels
            reads["output"], reads["pad"] = self._outputs, entry.pad
        self._outputs += 1
        lengths = np.max([self.crops[crop].lengths for crop, _ in parts], axis=0)
        counts = [1] * len(self._parts) if is_packed else self._sizes.tolist()
        return [
            Column(entry, (count, *stems, fitting.channels, extent), lengths[rows], widths[rows])
            for rows, count, extent in zip(self._parts, counts, extents.tolist(), strict=True)
        ]

    def _add_reads(self, part: tuple[int, str], spans: Ints) -> NDArray[np.void]:
        """Says which frames of which bytes each row needs, and leaves open where they go."""
        role, (member, record) = self._layout.crops[part[0]].role, self._record(part)
        clips, reads = self.clips[role], np.empty(len(spans), _kernel.READ)
        sources, files = self._locator.place(reads, clips, member)
        for name in ("codec", "detail", "channels", "seek_words"):
            reads[name] = record[name]
        reads["stored_frames"], reads["stored_rate"] = record["frames"], record["rate"]
        reads["member"], reads["clip"] = member, np.arange(len(reads))
        reads["seek_at"] = clips.seeks_at + 4 * record["first_seek"].astype(np.int64)
        reads["origin"], frames = source_frames(record, clips.record(0), clips.origins, clips.excerpt_frames)
        rates = self._rates(record, self._speeds)
        aim(reads, frames, rates, self._layout.fitting.sample_rate, self.crops[part[0]], spans)
        if not record["size"].all():  # Absent audio is read as an empty PCM file, which gives silence.
            is_absent = record["size"] == 0
            reads["codec"][is_absent], reads["channels"][is_absent] = PCM, 1
        self._audio.append((reads, clips, sources))
        self.read_roles.append(role)
        self._open_files += files
        return reads

    def _reads(self) -> Iterator[Reads | None]:
        """Each batch's reads as one flat list, row by row."""
        if not self._audio:
            return iter([None] * len(self._parts))
        parts = zip(*((reads, clips.tables, sources) for reads, clips, sources in self._audio), strict=True)
        table, pages, sources = map(_interleaved, parts)
        out_rate, rates = self._layout.fitting.sample_rate, table["rate"]
        choose_decoders(table, out_rate, self._resolver.exact_crops)
        table["filter"] = _kernel.NO_FILTER
        for rate in np.unique(rates[rates != out_rate]).tolist() if _kernel.available() else ():
            known = _kernel.resampling_filter(rate, out_rate)
            table["filter"][rates == rate] = len(self.filters) if known else _LEFT_TO_PYTHON
            self.filters += [known] if known else []
        if self._locator.excerpts:
            self.channels = _interleaved([self._locator.channels(clips) for _, clips, _ in self._audio])
            self.channels[(self.channels >= table["channels"]) | (table["channels"] == 1)] = -1
            table["filter"][self.channels >= 0] = _LEFT_TO_PYTHON
        reads, each = Reads(table, pages.tolist(), sources.tolist()), len(self._audio)
        self._audio = []
        return (reads.part(slice(rows.start * each, rows.stop * each)) for rows in self._parts)

    def _array_column(self, key: str, entry: Entry, source: ColumnSource) -> list[Column]:
        """A batch whose arrays differ in more than their first axis is left to `fill`."""
        clips, member = self.clips[self._layout.role(source)], self._locator.members.index(source.name)
        is_stored, by_row = clips.record(member)["size"] > 0, Column(entry, None)
        if key not in self._resolver.forms and is_stored.any():
            with suppress(Error):  # The worker meets it again, and the next batches try another clip.
                self._resolver.forms[key] = self._form(entry, source, clips, int(is_stored.argmax()), member)
        if (form := self._resolver.forms.get(key)) is None:
            return [by_row] * len(self._parts)
        lengths = np.zeros(len(is_stored), np.int64)
        axes = [page.first_axes[source.name] for page in clips.pages[is_stored].tolist()]
        lengths[is_stored] = list(map(getitem, axes, clips.rows[is_stored].tolist()))
        frame_size = form.dtype.itemsize * math.prod(form.frame)
        offsets, widths, extents = self._placed(lengths, entry.join != "pad")
        table = np.empty(len(lengths), _kernel.COPY)
        sources, files = self._locator.place(table, clips, member)
        self._open_files += files
        table["skip"] = form.header_size * is_stored
        table["out_offset"], table["width"] = offsets * frame_size, widths * frame_size
        fits = np.logical_and.reduceat(
            table["size"] == table["skip"] + lengths * frame_size, self._bounds[:-1]
        )
        reads, columns = Reads(table, clips.tables.tolist(), sources.tolist()), []
        for rows, extent, is_fit in zip(self._parts, extents.tolist(), fits.tolist(), strict=True):
            before = (
                (rows.stop - rows.start,) if entry.join == "pad" else (1,) if entry.join == "pack" else ()
            )
            own = None if entry.kind == "fixed" and entry.join == "pad" else lengths[rows]
            copies = Copies(reads.part(rows), form, (*before, extent, *form.frame))
            columns.append(Column(entry, copies, own) if is_fit else by_row)
        return columns

    def _form(
        self, entry: Entry, source: ColumnSource, clips: LocatedClips, at: int, member: int
    ) -> Form | None:
        """Taken from one clip. The kernel compares every other clip's header with it."""
        fields = self._layout.fields_of(source)
        frame = fields.frame_of(source.name)
        if (
            frame is None
            or fields.is_declared(source.name)
            or entry.join == "list"
            or not _kernel.available()
        ):
            return None
        data = self._locator.encoded(clips, at, member)
        size, _, order, dtype = header_of(data)
        opening = bytes(data[:size]).partition(b"'shape'")[0]
        is_usual = b"'descr'" in opening and b"'fortran_order'" in opening and order == "C"
        pad = is_usual and dtype.isnative and dtype.kind != "c" and padding_bytes(entry.pad, dtype)
        return Form(opening, size, dtype, frame, pad) if pad else None

    def _placed(self, widths: Ints, end_to_end: bool) -> tuple[Ints, Ints, Ints]:
        """Each row's offset in its batch and its width with padding, and each batch's extent in time."""
        firsts = self._bounds[:-1]
        extents = (np.add if end_to_end else np.maximum).reduceat(widths, firsts)
        padded = widths if end_to_end else extents.repeat(self._sizes)
        before = padded.cumsum() - padded
        return before - before[firsts].repeat(self._sizes), padded, extents


def _interleaved(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    if len(arrays) == 1:
        return arrays[0]
    dtype = arrays[0].dtype  # NumPy moves raw bytes far faster than records with fields.
    raw = [array.view((np.void, dtype.itemsize)) for array in arrays] if dtype.names else arrays
    together = np.stack(raw, axis=1).ravel()
    return together.view(dtype) if dtype.names else together
