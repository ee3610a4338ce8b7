"""The batches of what is left of one epoch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints, hashed, seed_of
from .planner import Planner
from .position import Position


class PlannedBatch(NamedTuple):
    epoch: int
    step: int  # Within the position's last phase.
    clips: Ints
    draws: NDArray[np.uint64]  # Each clip's randomness: the same on any hardware.
    speeds: NDArray[np.float64]
    frames: int | None  # What the clips are fitted to.
    filler: bool
    epoch_seed: int  # Fits an int64 tensor.


class _Stride(NamedTuple):
    first_step: int
    bounds: list[int]
    places: Ints
    clips: Ints

    def covers(self, step: int) -> bool:
        return 0 <= step - self.first_step < len(self.bounds) - 1


class EpochPlan:
    def __init__(self, planner: Planner, position: Position) -> None:
        self.planner = planner
        self._epoch = position.epoch
        self._order_epoch = planner.order_epoch(position.epoch)
        self._seed = seed_of(planner.seed, self._order_epoch, "epoch")
        self._hardware = position.phases[-1].hardware
        self._rounds_before = sum(phase.steps // phase.hardware.turns for phase in position.phases[:-1])
        self._line, self._left, self._schedule = planner.resume(position)
        self._totals: tuple[int, NDArray[np.int64]] = (0, np.zeros((0, 2), np.int64))
        self.reach = self._schedule.reach * self._hardware.turns

    def steps(self, rank: int) -> int:
        return (
            self._schedule.steps * self._hardware.turns
            if self.planner.even
            else self._schedule.own_steps(rank)
        )

    def batches(self, rank: int, first_step: int) -> Iterator[PlannedBatch]:
        turns = self._hardware.turns
        strides: dict[int, tuple[_Stride, NDArray[np.uint64], NDArray[np.float64]]] = {}
        for step in range(first_step, self.steps(rank)):
            round_, turn = divmod(step, turns)
            stretch = rank * turns + turn
            if turn not in strides or not strides[turn][0].covers(round_):
                stride = self._stride(stretch, round_)
                strides[turn] = stride, *self._chance(stride.places, stride.clips)
            stride, draws, speeds = strides[turn]
            at = round_ - stride.first_step
            rows = slice(stride.bounds[at], stride.bounds[at + 1])
            clips = stride.clips
            filler = rows.start == rows.stop
            if filler:
                place = np.array([seed_of(self._seed, stretch, round_, "filler") % self._line.count])
                clips, rows = self._line.clips(place), slice(None)
                draws, speeds = self._chance(place, clips)
            columns = clips[rows], draws[rows], speeds[rows]
            yield PlannedBatch(self._epoch, step, *columns, self._frames(round_), filler, self._seed >> 1)

    def stand_ins(self, batch: PlannedBatch, count: int) -> list[PlannedBatch]:
        """Fillers to try in turn when every clip of the batch was skipped."""
        places = (hashed(int(batch.draws[0]), np.arange(count)) % np.uint64(self._line.count)).astype(
            np.int64
        )
        clips = self._line.clips(places)
        draws, speeds = self._chance(places, clips)
        rows = zip(clips[:, None], draws[:, None], speeds[:, None], strict=True)
        return [batch._replace(clips=c, draws=d, speeds=s, filler=True) for c, d, s in rows]

    def totals(self, step: int) -> tuple[int, int]:
        """Clips and frames of all stretches in the round of this step, without filler or padding."""
        round_ = step // self._hardware.turns
        first, totals = self._totals
        if not 0 <= round_ - first < len(totals):
            strides = (self._stride(stretch, round_) for stretch in range(self._hardware.stretches))
            totals = np.zeros((), np.int64)
            for stride in strides:
                first, totals = stride.first_step, totals + self._stride_totals(stride)
            self._totals = first, totals
        clips, frames = totals[round_ - first].tolist()
        return clips, frames

    def _stride(self, stretch: int, round_: int) -> _Stride:
        first_step, numbers, bounds = self._schedule.stride(stretch, round_)
        places = self._left.places(numbers)
        return _Stride(first_step, bounds.tolist(), places, self._line.clips(places))

    def _stride_totals(self, stride: _Stride) -> NDArray[np.int64]:
        sizes = np.diff(stride.bounds)
        if self.planner.frames is None:
            frames = self.planner.lengths.real(stride.clips, self._order_epoch)
        else:
            frames = np.repeat([self._frames(stride.first_step + at) or 0 for at in range(len(sizes))], sizes)
            if not self.planner.repeat:
                frames = np.minimum(frames, self.planner.lengths.real(stride.clips, self._order_epoch))
        sums = np.concatenate([[0], np.cumsum(frames)])
        return np.stack([sizes, np.diff(sums[stride.bounds])], axis=1)

    def _chance(self, places: Ints, clips: Ints) -> tuple[NDArray[np.uint64], NDArray[np.float64]]:
        # By place, not by clip, so that a clip that is drawn twice in an epoch gets two crops.
        return hashed(self._seed, places), self.planner.lengths.speeds.of(clips, self._order_epoch)

    def _frames(self, round_: int) -> int | None:
        if self.planner.frames is None:
            return None
        low, high = self.planner.frames
        if low == high:
            return low
        multiple = self.planner.lengths.multiple
        choices = (high - low) // multiple + 1
        return low + seed_of(self._seed, self._rounds_before + round_, "frames") % choices * multiple
