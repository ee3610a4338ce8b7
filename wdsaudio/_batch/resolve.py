"""From planned batches and their pages to one table of reads.

A call of NumPy costs about as much for a thousand clips as for ten, so several batches are resolved together.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _kernel
from .._base.frames import output_frames, round_up, sped_rates
from .._base.hashing import Ints, hashed, seed_of
from .._plan import PlannedBatch
from .cropping import Crops, Draws, aim, crops_of, source_frames
from .fitting import Fitting
from .locating import Clips
from .tracks import Crop, Track, Tracks

_NO_KERNEL_FILTER = _kernel.NO_FILTER - 1  # Matches no filter, so the kernel leaves the read to soxr.


class Resolved(NamedTuple):
    """Some batches, one after the other. Arrays have an entry a row, in the order of delivery."""

    bounds: list[int]  # Batch `n` has the rows from bounds[n] up to bounds[n + 1].
    positions: Ints  # Where each row stood in the plan's order.
    draws: Draws
    speeds: NDArray[np.float64]
    clips: list[Clips]  # The rows' own, and then each partner's.
    crops: list[Crops]
    reads: NDArray[np.void]  # [rows, tracks]
    shapes: list[list[tuple[int, int, int]]]  # [tracks][batches]
    pages: list[bytes]  # For the kernel, one a read.
    sources: list[Any]
    filters: list[bytes]


class Reads(NamedTuple):
    """One batch's part of what was resolved, as the kernel takes it."""

    table: NDArray[np.void]
    pages: list[bytes]
    sources: list[Any]
    shapes: list[tuple[int, int, int]]


def reads_of(resolved: Resolved, batch: int) -> Reads:
    first, end = resolved.bounds[batch : batch + 2]
    among = slice(first * len(resolved.shapes), end * len(resolved.shapes))
    shapes = [track[batch] for track in resolved.shapes]
    return Reads(
        resolved.reads[first:end].reshape(-1), resolved.pages[among], resolved.sources[among], shapes
    )


def clips_of(batches: Sequence[PlannedBatch]) -> Ints:
    """Every clip that the batches need: their own, and then each partner's."""
    kinds = zip(*((batch.clips, *batch.partners) for batch in batches), strict=True)
    return np.concatenate([clips for kind in kinds for clips in kind])


def place_members(places: NDArray[np.void], clips: Clips, member: int) -> None:
    record = clips.member(member)
    places["descriptor"], places["size"] = clips.descriptors, record["size"]
    places["offset"] = record["offset"].astype(np.int64) - clips.source_offsets
    places["hashes_at"] = 8 * record["first_hash"].astype(np.int64)


def place_rows(widths: Ints, bounds: list[int], end_to_end: bool) -> tuple[Ints, Ints, Ints]:
    """Each row's offset in its batch and its width with padding, and each batch's extent in time."""
    sizes, firsts = np.diff(bounds), np.array(bounds[:-1])
    extents = (np.add if end_to_end else np.maximum).reduceat(widths, firsts)
    padded = widths if end_to_end else extents.repeat(sizes)
    before = padded.cumsum() - padded
    return before - before[firsts].repeat(sizes), padded, extents


class Resolver:
    def __init__(self, fitting: Fitting, tracks: Tracks, crop_step: int, sort: str | None) -> None:
        self.fitting, self.tracks = fitting, tracks
        self._crop_step, self._sort = crop_step, sort

    def resolve(self, batches: Sequence[PlannedBatch], located: Clips) -> Resolved:
        """`located` has the clips that `clips_of` names."""
        sizes = [len(batch.clips) for batch in batches]
        bounds = [0, *accumulate(sizes)]
        positions = np.arange(bounds[-1])
        draws = np.concatenate([batch.draws for batch in batches])
        speeds = np.concatenate([batch.speeds for batch in batches])
        fitted = (
            None if batches[0].frames is None else np.repeat([batch.frames or 0 for batch in batches], sizes)
        )
        if self._sort and self.tracks.crops:
            own = self._crops(self.tracks.crops[0], located.take(positions), fitted, draws, speeds)
            sign = -1 if self._sort == "descending" else 1
            positions = np.lexsort((sign * own.totals, sign * own.lengths, np.repeat(bounds[:-1], sizes)))
            draws, speeds = draws[positions], speeds[positions]
        firsts = range(0, len(located.numbers), bounds[-1])
        clips = (
            [located.take(first + positions) for first in firsts]
            if self._sort or len(firsts) > 1
            else [located]
        )
        cropped = [clips[0 if crop.partner is None else 1 + crop.partner] for crop in self.tracks.crops]
        crops = [
            self._crops(crop, some, fitted, draws, speeds)
            for crop, some in zip(self.tracks.crops, cropped, strict=True)
        ]
        tracks = self.tracks.tracks
        reads = np.empty((bounds[-1], len(tracks)), _kernel.READ)
        pages, sources = np.empty(reads.shape, object), np.empty(reads.shape, object)
        shapes = []
        for number, track in enumerate(tracks):
            some, column = cropped[track.crop], reads[:, number]
            wanted = self.tracks.crops[track.crop].frames or fitted
            spans = crops[track.crop].lengths if wanted is None else np.full_like(positions, wanted)
            self._describe(column, some, track.member, speeds, crops[track.crop], spans)
            shapes.append(self._lay_out(column, track, bounds, spans))
            column["output"], column["clip"] = number, np.arange(len(column))
            pages[:, number], sources[:, number] = some.tables, some.sources
        buffers = pages.ravel().tolist(), sources.ravel().tolist(), self._filters(reads)
        return Resolved(bounds, positions, draws, speeds, clips, crops, reads, shapes, *buffers)

    def _crops(
        self, crop: Crop, clips: Clips, fitted: Ints | None, draws: Draws, speeds: NDArray[np.float64]
    ) -> Crops:
        fitting, main = self.fitting, clips.member(0)
        frames = source_frames(main, main, clips.origins, clips.excerpt_frames)[1]
        totals = output_frames(frames, sped_rates(main["rate"], speeds), fitting.sample_rate)
        wanted = crop.frames or fitted
        is_first = crop is self.tracks.crops[0]
        return crops_of(
            totals,
            fitting.max_frames if wanted is None else wanted,
            draws if is_first else hashed(seed_of(crop.name), draws),
            fitting.crop,
            self._crop_step if is_first else 1,
            repeat=fitting.short == "repeat" and wanted is not None,
        )

    def _describe(
        self,
        reads: NDArray[np.void],
        clips: Clips,
        member: int,
        speeds: NDArray[np.float64],
        crops: Crops,
        spans: Ints,
    ) -> None:
        record = clips.member(member)
        place_members(reads, clips, member)
        for name in ("codec", "detail", "channels", "seek_words"):
            reads[name] = record[name]
        reads["stored_frames"], reads["member"] = record["frames"], member
        reads["seek_at"] = clips.seeks_at + 4 * record["first_seek"].astype(np.int64)
        reads["origin"], frames = source_frames(record, clips.member(0), clips.origins, clips.excerpt_frames)
        aim(reads, frames, sped_rates(record["rate"], speeds), self.fitting.sample_rate, crops, spans)

    def _lay_out(
        self, reads: NDArray[np.void], track: Track, bounds: list[int], spans: Ints
    ) -> list[tuple[int, int, int]]:
        """Give each read its place in its batch's array, and return the arrays' shapes."""
        channels, sizes = self.fitting.channels, np.diff(bounds)
        is_packed = self.tracks.is_packed and track.crop == 0
        offsets, reads["width"], extents = place_rows(
            round_up(spans, self.fitting.multiple), bounds, is_packed
        )
        reads["out_offset"], reads["out_stride"] = (
            offsets * (1 if is_packed else channels),
            extents.repeat(sizes),
        )
        reads["out_channels"], reads["pad"] = channels, track.pad
        pairs = zip(sizes.tolist(), extents.tolist(), strict=True)
        return [(1 if is_packed else size, channels, extent) for size, extent in pairs]

    def _filters(self, reads: NDArray[np.void]) -> list[bytes]:
        out_rate, rates = self.fitting.sample_rate, reads["rate"]
        reads["filter"] = _kernel.NO_FILTER
        filters: list[bytes] = []
        for rate in np.unique(rates[rates != out_rate]).tolist() if _kernel.available() else ():
            known = _kernel.resampling_filter(rate, out_rate)
            reads["filter"][rates == rate] = len(filters) if known else _NO_KERNEL_FILTER
            filters += [known] if known else []
        return filters
