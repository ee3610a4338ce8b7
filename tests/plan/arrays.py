"""Planners made of arrays alone, and whole jobs played on them."""

from typing import NamedTuple

import numpy as np

from wdsaudio._plan.clips import CLIP_MASK, SOURCE_SHIFT
from wdsaudio._plan.cursor import Cursor
from wdsaudio._plan.lengths import Frames, Speeds
from wdsaudio._plan.mixture import PoolMixture
from wdsaudio._plan.planner import Planner
from wdsaudio._plan.pools import Pools
from wdsaudio._plan.schedules.base import Rules

RATE = 16000


class Data(NamedTuple):
    """Several datasets. Lengths and speakers go by position, over all of them."""

    sizes: list[int]
    block: int
    lengths: np.ndarray
    speakers: np.ndarray

    def positions(self, clips):
        return np.cumsum([0, *self.sizes])[clips >> SOURCE_SHIFT] + (clips & CLIP_MASK)

    def length_of(self, clips):
        return self.lengths[self.positions(clips)]

    def speaker_of(self, clips):
        return self.speakers[self.positions(clips)]

    def pools(self, chosen=None):
        bounds = [np.append(np.arange(0, size, self.block), size) for size in self.sizes]
        return Pools.of_datasets(bounds, chosen or [None] * len(bounds))


def mixture(pools, weights=None, count=None, seed=0, shuffle=True, longest_run=10**9, order=2):
    return PoolMixture(
        pools, weights or pools.sizes.tolist(), count or pools.size, seed, shuffle, longest_run, order
    )


def planner(
    data, batching, mixed=None, seed=0, speeds=(1.0,), pairings=(), frames=None, repeat=False, **rules
):
    audio = Frames(data.length_of, RATE, RATE, Speeds(speeds, seed))
    rules = {"lengths": audio, "shuffle": True, "buffer": 64 * data.block} | rules
    mixed = mixed or mixture(data.pools(), seed=seed, shuffle=rules["shuffle"])
    return Planner(batching(Rules(mixed, **rules)), audio, seed, frames, repeat, pairings)


def cursors(planned, shape, position=None):
    ranks = [Cursor(planned, lambda rank=rank: (rank, shape)) for rank in range(shape.world_size)]
    for cursor in ranks if position else ():
        cursor.load(position, planned, planned)
    return ranks


def epoch_of(planned, shape, epoch=0):
    """Each rank's batches."""
    ranks = cursors(planned, shape)
    for cursor in ranks:
        cursor.move_to(epoch)
    return [list(cursor.batches(more_epochs=False)) for cursor in ranks]


def real_rows(batch):
    rows = np.full(len(batch.clips), not batch.filler)
    return rows if batch.filler_rows is None else rows & ~batch.filler_rows


def real_clips(batches):
    return np.concatenate([batch.clips[real_rows(batch)] for batch in batches] or [np.arange(0)])
