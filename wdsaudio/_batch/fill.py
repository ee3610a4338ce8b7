"""Carrying out a batch's reads: in the kernel, and in Python for those that the kernel leaves."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _kernel
from .._audio import decode_span, render
from .._base.errors import DataError
from .._base.frames import round_up
from .._format import view_array
from .._storage import cancelled_by
from .array_copies import Copies
from .locating import Clips, Locator
from .resolve import Reads, Resolved, place_members
from .tracks import Tracks

T = TypeVar("T")
Floats = NDArray[np.float32]
Damage = dict[int, DataError]  # By row, counted through all the batches that were resolved together.
_REMOTE_READS_AT_ONCE = 16


class ReadRunner:
    def __init__(self, locator: Locator, tracks: Tracks, sample_rate: int, exact: bool) -> None:
        self._locator, self._tracks = locator, tracks
        self._sample_rate, self._exact = sample_rate, exact
        self._remote = any(reader.index.remote for reader in locator.readers)

    def each(self, work: Callable[[int], T], items: Sequence[int], stop: threading.Event) -> Iterable[T]:
        """What was not read ahead from remote storage is read now, and not one request after another."""
        if not self._remote or len(items) < 2:
            return map(work, items)

        def cancellable(item: int) -> T:
            with cancelled_by(stop):
                return work(item)

        with ThreadPoolExecutor(_REMOTE_READS_AT_ONCE, "wdsaudio-read") as pool:
            return list(pool.map(cancellable, items))

    def audio(self, resolved: Resolved, own: Reads, outputs: list[Floats], stop: threading.Event) -> Damage:
        reads = own.table
        left = self._in_kernel("fill", reads, outputs, own.pages, own.sources, resolved.filters)
        if not left:
            return {}
        work = partial(self._audio_in_python, resolved, reads, outputs)
        held = [
            at for at in left if not self._remote or self._clips(resolved, reads[at]).held(reads[at]["clip"])
        ]
        absent = sorted(set(left) - set(held))
        errors = zip([*held, *absent], [*map(work, held), *self.each(work, absent, stop)], strict=True)
        return {int(reads[at]["clip"]): error for at, error in sorted(errors, reverse=True) if error}

    def joined_arrays(self, columns: dict[str, Copies]) -> dict[str, torch.Tensor] | None:
        """None if the kernel leaves any array, so that `arrays` must read them."""
        joined = {}
        for key, (table, pages, sources, form, shape, _) in columns.items():
            array = np.empty(shape, form.dtype)
            if self._in_kernel("copy", table, array, pages, sources, form.opening, form.pad):
                return None
            joined[key] = torch.from_numpy(array)
        return joined

    def arrays(
        self, clips: Clips, rows: slice, member: int, stop: threading.Event
    ) -> tuple[list[Any], Damage]:
        """One stored array of each row; None where it is damaged."""
        some = clips.take(rows)
        table = np.zeros(len(some.rows), _kernel.COPY)
        place_members(table, some, member)
        sizes = round_up(table["size"], 64)
        table["out_offset"], table["width"] = sizes.cumsum() - sizes, table["size"]
        memory = np.empty(sizes.sum(), np.uint8).data
        ends = zip(table["out_offset"].tolist(), table["size"].tolist(), strict=True)
        copies = [memory[start : start + size] for start, size in ends]
        left = self._in_kernel("copy", table, memory, some.tables.tolist(), some.sources.tolist(), b"", b"\0")
        errors = self.each(lambda at: self._copy_in_python(some, at, member, copies[at]), left, stop)
        damage = {rows.start + at: error for at, error in zip(left, errors, strict=True) if error}
        views = [None if at in damage else view_array(copy) for at, copy in enumerate(copies, rows.start)]
        return views, damage

    def blame(self, clips: Clips, at: int, error: DataError) -> DataError:
        return self._locator.reader(clips, at).blame(clips.pages[at], int(clips.rows[at]), error)

    def shard_of(self, clips: Clips, first: int, row: int) -> str:
        return self._locator.reader(clips, first + row).index.store.locate(
            clips.pages[first + row].shard.name
        )

    def _in_kernel(self, call: str, table: NDArray[np.void], *buffers: Any) -> Sequence[int]:
        """The rows of the table that are left to Python."""
        if not _kernel.available():
            return range(len(table))
        left = bytearray(len(table))
        # Not `+=` around the call, which would lose what other threads add meanwhile.
        count = _kernel.run(call, table, left, *buffers)
        self._locator.readers[0].bytes_read += count
        return list(compress(range(len(left)), left)) if 1 in left else ()

    def _audio_in_python(
        self, resolved: Resolved, reads: NDArray[np.void], outputs: list[Floats], number: int
    ) -> DataError | None:
        read = reads[number]
        clips, at = self._clips(resolved, read), int(read["clip"])
        start, stop = int(read["origin"] + read["source_start"]), int(read["origin"] + read["source_stop"])
        try:
            layout, fetch = self._locator.reader(clips, at).audio(
                *self._locator.member(clips, at, int(read["member"]))
            )
            samples = decode_span(layout, fetch, start, stop, self._exact)
        except DataError as error:
            blamed, own = self.blame(clips, at, error), resolved.clips[0]
            if clips is own:
                return blamed
            return DataError(f"{blamed} It is the partner of clip {own.pages[at].keys[own.rows[at]]!r}.")
        render(read, samples, outputs[read["output"]], self._sample_rate)
        return None

    def _copy_in_python(self, clips: Clips, at: int, member: int, copy: memoryview) -> DataError | None:
        try:
            copy[:] = self._locator.encoded(clips, at, member)
        except DataError as error:
            return self.blame(clips, at, error)
        return None

    def _clips(self, resolved: Resolved, read: np.void) -> Clips:
        partner = self._tracks.crops[self._tracks.tracks[read["output"]].crop].partner
        return resolved.clips[0 if partner is None else 1 + partner]


def move(
    reads: NDArray[np.void], outputs: list[Floats], to_reads: NDArray[np.void], to: list[Floats]
) -> None:
    """Copy what reads have written to the places that they have in a batch with fewer rows."""
    for old, new in zip(reads.ravel(), to_reads.ravel(), strict=True):
        source, target = outputs[old["output"]].reshape(-1), to[new["output"]].reshape(-1)
        for channel in range(new["out_channels"]):
            row = source[old["out_offset"] + channel * old["out_stride"] :][: new["width"]]
            target[new["out_offset"] + channel * new["out_stride"] :][: new["width"]] = row
