"""Carrying out a job's reads: in the kernel, and in Python for those that the kernel leaves."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _kernel
from .._audio import decode_read, mp3, render_reads
from .._base.errors import DataError
from .._base.frames import round_up
from .._format import view_array
from .batch import Allocate
from .buffers import Floats
from .column import Column
from .layout import ColumnSource, Layout
from .locate import LocatedClips, Locator, Map
from .resolve import BatchJob, Copies, JobGroup, Reads

Damage = dict[int, DataError]  # By row of the batch.
_DECODED_AT_ONCE = 8


class Filler:
    """Turns jobs into the columns of their batches."""

    def __init__(self, layout: Layout, locator: Locator, exact_crops: bool) -> None:
        self._layout, self._locator, self._exact = layout, locator, exact_crops
        self._audio = [key for key, source in layout.sources.items() if source.origin == "audio"]
        self._stored = [
            (key, source)
            for key, source in layout.sources.items()
            if source.origin == "array"
            or (source.origin == "field" and not layout.fields_of(source).is_small(source.name))
        ]
        self._empty_arrays: dict[str, NDArray[Any]] = {}

    def fill(self, job: BatchJob, allocate: Allocate, each: Map) -> tuple[dict[str, Column], Damage]:
        """The columns, and the errors of the rows whose values in them mean nothing."""
        group, damage = job.group, dict(job.damage)
        if group is None:
            return {}, damage
        columns = dict(job.columns)  # The job lives as long as its group, and must not hold the audio.
        outputs: list[Floats] = []
        for key in self._audio:
            columns[key] = _allocated(key, columns[key], allocate, outputs)
        if job.reads and (left := self._in_kernel("fill", job.reads, outputs, group.filters)):
            self._audio_in_python(group, job, job.reads.table, left, outputs, damage, each)
        if self._layout.has_stems:
            columns["audio"] = _summed(columns["stems"], allocate)
        for key, source in self._stored:
            entry, copies, lengths, *_ = columns[key]
            joined = None if copies is None else self._copied(copies)
            if joined is None:
                columns[key] = Column(entry, self._by_row(group, job.rows, source, damage, each))
            else:
                columns[key] = Column(entry, joined, lengths)
        return columns, damage

    def _in_kernel(self, call: str, reads: Reads, output: Any, *more: Any) -> Sequence[int]:
        """The rows of the table that are left to Python."""
        if not _kernel.available():
            return range(len(reads.table))
        left = bytearray(len(reads.table))
        # Not `+=` around the call, which would lose what other threads add meanwhile.
        count = _kernel.run(call, reads.table, left, output, reads.pages, reads.sources, *more)
        self._locator.readers[0].bytes_read += count
        return list(compress(range(len(left)), left)) if 1 in left else ()

    def _audio_in_python(
        self,
        group: JobGroup,
        job: BatchJob,
        table: NDArray[np.void],
        left: Sequence[int],
        outputs: list[Floats],
        damage: Damage,
        each: Map,
    ) -> None:
        roles, rate = group.read_roles, self._layout.fitting.sample_rate

        def decode(number: int) -> Any:
            """The read's source frames, or the error that it gave. None if it is written already."""
            read, role = table[number], roles[number % len(roles)]
            clips, at = group.clips[role], int(read["clip"])
            if not read["size"]:
                return np.zeros((0, 1), np.float32)
            channel = -1 if group.channels is None else group.channels[job.rows.start * len(roles) + number]
            try:
                member = self._locator.member(clips, at, int(read["member"]))
                audio = self._locator.reader(clips, at).audio(*member)
                if channel < 0 and mp3.fill_row(read, *audio, outputs[read["output"]], rate):
                    return None
                samples = decode_read(read, *audio, self._exact)
            except DataError as error:
                return self._blamed(group, role, at, error)
            return samples if channel < 0 else samples[:, channel : channel + 1]

        def carry_out(some: Sequence[int]) -> None:
            here = [at for at in some if group.clips[roles[at % len(roles)]].held[table[at]["clip"]]]
            away = [at for at in some if at not in here]
            found = dict(zip(here + away, [*map(decode, here), *each(decode, away)], strict=True))
            decoded = {}
            for number in some:
                if isinstance(found[number], DataError):
                    damage.setdefault(number // len(roles), found[number])
                elif found[number] is not None:
                    decoded[number] = found[number]
            render_reads(table[list(decoded)], list(decoded.values()), outputs, rate)

        # Enough at a time to fill the resampler's lanes. Each lot is freed before the next is decoded, since
        # glibc returns larger amounts of freed memory to the system, and fresh pages cost a third of AAC.
        for first in range(0, len(left), _DECODED_AT_ONCE):
            carry_out(left[first : first + _DECODED_AT_ONCE])

    def _copied(self, copies: Copies) -> NDArray[Any] | None:
        """None if the kernel leaves any array, for damage or for another dtype."""
        reads, form, shape = copies
        array = np.empty(shape, form.dtype)
        for at in self._in_kernel("copy", reads, array, form.opening, form.pad):
            size, offset, width = reads.table[["size", "out_offset", "width"]][at].tolist()
            if size:
                return None
            array.reshape(-1)[offset // array.itemsize :][: width // array.itemsize] = np.frombuffer(
                form.pad, form.dtype
            )
        return array

    def _by_row(
        self, group: JobGroup, rows: slice, source: ColumnSource, damage: Damage, each: Map
    ) -> list[Any]:
        """A column's values one by one, checked and cut if the user has declared it."""
        fields, role = self._layout.fields_of(source), self._layout.role(source)
        if source.origin == "array":
            member = self._locator.members.index(source.name)
            values = self._arrays(group.clips[role].take(rows), member, each)
        else:
            pages, places = group.field_rows(role)
            values = fields.column(source.name, pages[rows], places[rows])
        absent = self._empty_arrays.get(source.name, self)
        cuts = group.cuts(source, rows) if fields.is_declared(source.name) else None
        for row, value in enumerate(values):
            try:
                if isinstance(value, DataError):
                    raise value
                if cuts and row not in damage and value is not absent:
                    values[row] = fields.fit(source.name, value, cuts[row])
            except DataError as error:
                damage.setdefault(row, self._blamed(group, role, rows.start + row, error))
        return values

    def _arrays(self, clips: LocatedClips, member: int, each: Map) -> list[Any]:
        """One stored array of each clip, or the error that it gave."""
        table = np.zeros(len(clips.rows), _kernel.COPY)
        sources, _open_files = self._locator.place(table, clips, member)
        sizes = round_up(table["size"], 64)
        table["out_offset"], table["width"] = sizes.cumsum() - sizes, table["size"]
        memory = np.empty(sizes.sum(), np.uint8).data
        ends = zip(table["out_offset"].tolist(), table["size"].tolist(), strict=True)
        copies = [memory[start : start + size] for start, size in ends]
        reads = Reads(table, clips.tables.tolist(), sources.tolist())
        left = [at for at in self._in_kernel("copy", reads, memory, b"", b"\0") if copies[at]]
        errors = dict(
            zip(left, each(partial(self._copy_in_python, clips, member, copies), left), strict=True)
        )
        return [
            errors.get(at) or (view_array(copy) if copy else self._empty_array(member))
            for at, copy in enumerate(copies)
        ]

    def _copy_in_python(
        self, clips: LocatedClips, member: int, copies: list[memoryview], at: int
    ) -> DataError | None:
        try:
            copies[at][:] = self._locator.encoded(clips, at, member)
        except DataError as error:
            return error
        return None

    def _empty_array(self, member: int) -> NDArray[Any]:
        """For a clip that lacks the array. It takes its type from the first clip of a dataset that has it."""
        if (name := self._locator.members[member]) not in self._empty_arrays:
            dataset = int((self._locator.places[:, member] >= 0).argmax())
            reader = self._locator.readers[dataset]
            array = reader.array(reader.page(0, 0), 0, int(self._locator.places[dataset, member]))
            self._empty_arrays.setdefault(name, np.empty((0, *array.shape[1:]), array.dtype))
        return self._empty_arrays[name]

    def _blamed(self, group: JobGroup, role: int, at: int, error: DataError) -> DataError:
        clips, own = group.clips[role], group.clips[0]
        blamed = self._locator.reader(clips, at).blame(clips.pages[at], int(clips.rows[at]), error)
        if role == 0:
            return blamed
        return DataError(f"{blamed} It is the partner of clip {own.pages[at].keys[own.rows[at]]!r}.")


def _summed(stems: Column, allocate: Allocate) -> Column:
    first, *others = stems.values.numpy().swapaxes(0, 1)
    array, tensor = allocate("audio", first.shape)
    np.add(first, others[0] if others else 0, out=array)
    for stem in others[1:]:
        array += stem
    return stems._replace(entry=stems.entry._replace(shows_lengths=True), values=tensor)


def _allocated(key: str, column: Column, allocate: Allocate, outputs: list[Floats]) -> Column:
    """The column with memory in the place of its shape. The memory joins `outputs`."""
    entry, shape, lengths, widths, views, _ = column
    array, tensor = allocate(key, shape)
    outputs.append(array)
    if views:
        views = tuple(_allocated(f"{key} {at}", view, allocate, outputs) for at, view in enumerate(views))
    return Column(entry, tensor, lengths, widths, views, True)
