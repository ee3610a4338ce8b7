"""The batches of what remains of one epoch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints, hashed, seed_of
from .clips import bounds_of, counted
from .planner import Planner
from .position import Phase, Position
from .schedules.base import Mask, Stride
from .state import Entries

_MOST_GROUPED_DRAWS = 1 << 20


class PlannedBatch(NamedTuple):
    """The clips of one step of one rank, and all that is left to chance about them."""

    epoch: int
    step: int  # Within the position's last phase.
    clips: Ints
    draws: NDArray[np.uint64]  # Each clip's randomness: the same on any hardware.
    speeds: NDArray[np.float64]
    frames: int | None  # What the clips are fitted to.
    filler: bool  # The whole batch only keeps the ranks in step.
    epoch_seed: int  # Fits an int64 tensor.
    filler_rows: Mask | None = None  # Under Groups, the rows that only complete a group.
    partners: tuple[Ints, ...] = ()  # For each Partner and each remixed stem, a clip a row.
    sources: Ints | None = None  # With several named sources, the number of each row's.
    sequences: Ints | None = None  # Under Sequences, a number that the rows of a sequence share.


class _Rows(NamedTuple):
    """The arrays of `PlannedBatch`, for all steps of a stride."""

    clips: Ints
    draws: NDArray[np.uint64]
    speeds: NDArray[np.float64]
    filler: Mask | None
    partners: tuple[Ints, ...]
    sources: Ints | None


class _Tally:
    """Clips and frames at each step of a stride, over the stretches that were counted so far."""

    def __init__(self, first_round: int, sums: Ints) -> None:
        self.first_round, self.sums, self.stretches = first_round, sums, 1
        self.stop = first_round + len(sums)


class EpochPlan:
    """The batches of all ranks in the last phase of a position."""

    def __init__(self, planner: Planner, position: Position) -> None:
        self.planner = planner
        self._epoch = position.epoch
        self.order_epoch = planner.order_epoch(position.epoch)
        self._seed = seed_of(planner.seed, self.order_epoch, "epoch")
        *earlier, (self._shape, _) = position.phases
        self._rounds_before = sum(steps // shape.stretches_per_rank for shape, steps in earlier)
        self._line, self._remaining, self._schedule = planner.resume(position)
        self._tallies: list[_Tally] = []
        # Clips that are stored side by side are delivered within about this many steps of each other.
        self.neighbour_steps = self._schedule.neighbour_steps * self._shape.stretches_per_rank

    def steps(self, rank: int) -> int:
        if self.planner.batching.rules.even:
            return self._schedule.steps * self._shape.stretches_per_rank
        return self._schedule.own_steps(rank)

    def batches(self, rank: int, first_step: int) -> Iterator[PlannedBatch]:
        per_rank, epoch, epoch_seed = self._shape.stretches_per_rank, self._epoch, self._seed >> 1
        strides: dict[int, tuple[int, list[int], _Rows]] = {}
        for step in range(first_step, self.steps(rank)):
            round_, stretch = step // per_rank, rank * per_rank + step % per_rank
            held = strides.get(stretch)
            if held is None or round_ - held[0] >= len(held[1]) - 1:
                stride = self._schedule.stride(stretch, round_)
                rows = self._rows(self._remaining.places(stride.numbers), stride.filler)
                held = strides[stretch] = stride.first_step, stride.bounds.tolist(), rows
            first, bounds, rows = held
            own = slice(bounds[round_ - first], bounds[round_ - first + 1])
            if empty := own.start == own.stop:
                place = seed_of(self._seed, stretch, round_, "filler") % self._line.count
                rows, own = self._filler(place), slice(None)
            clips, draws, speeds, filler, partners, sources = rows
            batch = PlannedBatch(
                epoch,
                step,
                clips[own],
                draws[own],
                speeds[own],
                self._frames(round_),
                empty,
                epoch_seed,
                None if filler is None else filler[own],
                partners and tuple(each[own] for each in partners),
                None if sources is None else sources[own],
            )
            yield batch if self.planner.sequences is None else self._expanded(batch)

    def stand_ins(self, batch: PlannedBatch, count: int) -> list[PlannedBatch]:
        """Fillers to try in turn when every clip of the batch was skipped."""
        places = hashed(int(batch.draws[0]), np.arange(count)) % np.uint64(self._line.count)
        fillers = [
            batch._replace(clips=c, draws=d, speeds=s, filler=True, filler_rows=f, partners=p, sources=n)
            for c, d, s, f, p, n in map(self._filler, places.tolist())
        ]
        return fillers if self.planner.sequences is None else list(map(self._expanded, fillers))

    def totals(self, step: int) -> tuple[int, int]:
        """Clips and frames (or tokens) of all stretches in this step's round, without filler or padding."""
        round_, stretches = step // self._shape.stretches_per_rank, self._shape.stretches
        all_alike = self.planner.fit.is_uniform and self._counts_audio
        if all_alike and (clips := self._schedule.clips_at(round_)) is not None:
            return clips, clips * (self._frames(round_) or 0)
        tally = self._tally(round_, stretches)
        if tally.stop < self._schedule.steps:
            # Each step counts its part of the next stride, so that no step has to wait for all of it.
            self._tally(tally.stop, stretches * (round_ - tally.first_round + 1) // len(tally.sums))
        clips, frames = tally.sums[round_ - tally.first_round].tolist()
        return clips, frames

    def delivered(self, first_step: int, stop_step: int) -> Iterator[tuple[Ints, Ints]]:
        """The clips that all ranks get in these steps, and their frames of audio, a stride at a time."""
        firsts, stops = (
            Phase(self._shape, step).steps_by_stretch().tolist() for step in (first_step, stop_step)
        )
        for stretch, (round_, stop) in enumerate(zip(firsts, stops, strict=True)):
            while round_ < stop:
                stride = self._schedule.stride(stretch, round_)
                bounds = stride.bounds[round_ - stride.first_step : stop - stride.first_step + 1]
                clips, rows = self._clips(stride), np.arange(bounds[0], bounds[-1])
                rows = rows if stride.filler is None else rows[~stride.filler[rows]]
                yield clips[rows], self._audio_frames(stride, clips)[rows]
                round_ += len(bounds) - 1

    def largest(self, rank: int, steps: int, packed: bool) -> int:
        """Which of a rank's first steps takes most room: in tokens if they are measured, else in frames."""
        lengths, per_rank = self.planner.batching.rules.lengths, self._shape.stretches_per_rank
        found = []
        for turn in range(per_rank):
            round_ = 0
            while round_ * per_rank < min(steps, self.steps(rank)):
                stride = self._schedule.stride(rank * per_rank + turn, round_)
                clips, sizes = self._clips(stride), np.diff(stride.bounds)
                is_fitted = self._counts_audio and self.planner.frames
                each = self._fitted(stride) if is_fitted else lengths.padded(clips, self.order_epoch)
                if len(filled := np.flatnonzero(sizes)):
                    longest = np.maximum.reduceat(each, stride.bounds[filled])
                    room = np.add.reduceat(each, stride.bounds[filled]) if packed else longest * sizes[filled]
                    best = np.lexsort((longest, room))[-1]
                    found.append((room[best], longest[best], (round_ + filled[best]) * per_rank + turn))
                round_ += len(sizes)
        return int(max(found)[2]) if found else 0

    def progress(self, steps: int) -> Entries | None:
        """How far each named source has come after so many steps. None if that is not recorded."""
        # Groups gather a value's clips from all over the line, so a state would need a bit for each draw.
        is_too_costly = self.planner.batching.group_rows and self._line.count > _MOST_GROUPED_DRAWS
        if not self.planner.fingerprints or is_too_costly:
            return None
        left = self._remaining.at(self._schedule.frontier(Phase(self._shape, steps).steps_by_stretch()))
        places = np.append(left.places(np.arange(min(left.size, left.scattered + 1))), self._line.count)
        return self.planner.progress(
            self._epoch, self._line, places[: left.scattered], places[left.scattered]
        )

    @property
    def _counts_audio(self) -> bool:
        return self.planner.batching.rules.lengths is self.planner.audio

    def _tally(self, round_: int, stretches: int) -> _Tally:
        tally = next((each for each in self._tallies if each.first_round <= round_ < each.stop), None)
        if tally is None:
            tally = _Tally(*self._stride_totals(0, round_))
            self._tallies = [*(each for each in self._tallies if each.stop == tally.first_round), tally]
        while tally.stretches < stretches:
            tally.sums += self._stride_totals(tally.stretches, round_)[1]
            tally.stretches += 1
        return tally

    def _stride_totals(self, stretch: int, round_: int) -> tuple[int, Ints]:
        first, _, bounds, filler = stride = self._schedule.stride(stretch, round_)
        clips, sizes, lengths = self._clips(stride), np.diff(bounds), self.planner.batching.rules.lengths
        frames = (
            self._audio_frames(stride, clips) if self._counts_audio else lengths.real(clips, self.order_epoch)
        )
        if self.planner.sequences:
            sizes = np.diff(bounds_of(self.planner.sequences.members(clips)[1])[bounds])
        if filler is not None:
            frames, sizes = frames * ~filler, np.diff(bounds_of(~filler)[bounds])
        return first, np.stack([sizes, np.diff(bounds_of(frames)[bounds])], axis=1)

    def _clips(self, stride: Stride) -> Ints:
        return self._line.clips(self._remaining.places(stride.numbers))

    def _fitted(self, stride: Stride) -> Ints:
        """The length that each row is fitted to."""
        sizes = np.diff(stride.bounds)
        return np.repeat([self._frames(stride.first_step + at) or 0 for at in range(len(sizes))], sizes)

    def _audio_frames(self, stride: Stride, clips: Ints) -> Ints:
        if self.planner.frames is None:
            return self.planner.audio.real(clips, self.order_epoch)
        return self.planner.fit.at(clips, self.order_epoch, self._fitted(stride))

    def _rows(self, places: Ints, filler: Mask | None) -> _Rows:
        clips = self._line.clips(places)
        # By place, not by clip, so that a clip that is drawn twice in an epoch gets two crops.
        draws = hashed(self._seed, places)
        if filler is not None:
            draws[filler] += hashed(self._seed, np.flatnonzero(filler))
        partners = tuple(each.partners(self._line, places, clips, draws) for each in self.planner.pairings)
        speeds, sources = self.planner.audio.speeds.of(clips, self.order_epoch), self.planner.sources
        return _Rows(clips, draws, speeds, filler, partners, sources(clips) if sources else None)

    def _expanded(self, batch: PlannedBatch) -> PlannedBatch:
        """With a row for every clip of each sequence. Partners go by a column here, and need no places."""
        assert self.planner.sequences
        clips, counts = self.planner.sequences.members(batch.clips)
        draws = hashed(self._seed, batch.draws.repeat(counts) + counted(counts).astype(np.uint64))
        return batch._replace(
            clips=clips,
            draws=draws,
            speeds=batch.speeds.repeat(counts),
            partners=tuple(
                each.partners(self._line, clips[:0], clips, draws) for each in self.planner.pairings
            ),
            sources=None if batch.sources is None else batch.sources.repeat(counts),
            sequences=np.arange(len(counts)).repeat(counts),
        )

    def _filler(self, place: int) -> _Rows:
        """The smallest batch that is allowed: one row, or one group."""
        rows = self.planner.batching.group_rows
        return self._rows(np.full(rows or 1, place), np.ones(rows, bool) if rows else None)

    def _frames(self, round_: int) -> int | None:
        if self.planner.frames is None:
            return None
        low, high = self.planner.frames
        if low == high:
            return low
        multiple = self.planner.audio.multiple
        choices = (high - low) // multiple + 1
        return low + seed_of(self._seed, self._rounds_before + round_, "frames") % choices * multiple
