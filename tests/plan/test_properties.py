"""The guarantees, for random data, settings and changes of hardware. No audio is involved."""

import random
import subprocess
import sys
from collections import Counter
from functools import partial
from itertools import islice

import numpy as np
import pytest

from tests.plan.arrays import Data, cursors, epoch_of, mixture, planner, real_clips, real_rows
from wdsaudio._plan.lengths import Tokens
from wdsaudio._plan.partners import AnyClip, SameValue
from wdsaudio._plan.position import Position, StepShape
from wdsaudio._plan.schedules.budget import ByBudget
from wdsaudio._plan.schedules.groups import InGroups
from wdsaudio._plan.schedules.packed import EndToEnd
from wdsaudio._plan.schedules.piles import ByBucket
from wdsaudio._plan.schedules.sliding import ByCount
from wdsaudio._plan.weighted import ClipMixture

KINDS = {"count": ByCount, "bucket": ByBucket, "budget": ByBudget, "packed": EndToEnd, "groups": InGroups}
LONGEST = 1000


class Job:
    def __init__(self, kind, case):
        self.kind, self.rng = kind, random.Random(f"{kind}{case}")
        rng, arrays = self.rng, np.random.default_rng(case)
        sizes = [rng.choice([1, 3, 20, 90, 400]) for _ in range(rng.choice([1, 1, 2, 3]))]
        total = sum(sizes)
        lengths = rng.choice(
            [arrays.integers(1, LONGEST, total), np.full(total, 400), arrays.choice([3, 900], total)]
        )
        speakers = arrays.integers(0, rng.choice([1, 4, 30]), total)
        if rng.random() < 0.5:
            lengths, speakers = np.sort(lengths), np.sort(speakers)
        self.data = data = Data(sizes, rng.choice([1, 7, 50]), lengths, speakers)
        chosen = [np.union1d(0, arrays.integers(0, size, size)) for size in sizes]
        self.pools = pools = data.pools(rng.choice([None, chosen]))
        shuffle, count = rng.random() < 0.8, rng.choice([pools.size, pools.size, 41, 500])
        if rng.random() < 0.25:
            mixed = ClipMixture(pools, arrays.random(pools.size) + 0.01, count, case, shuffle)
        else:
            weights = rng.choice([None, [rng.choice([1, 2, 0.3]) for _ in sizes]])
            mixed = mixture(pools, weights, count, case, shuffle, rng.choice([3, 1000]))
        self.size = rng.choice([1, 2, 4]) if kind == "groups" else 1
        self.budgeted, self.virtual = kind in ("budget", "packed"), rng.choice([None, None, 6])
        settings = {
            "shuffle": shuffle,
            "buffer": rng.choice([0, 6, 40, 5000]),
            "speeds": rng.choice([(1,), (0.9, 1.1)]),
        }
        if rng.random() < 0.3:
            settings["lengths"] = Tokens(data.length_of, "codes")
        elif kind in ("count", "groups"):
            settings |= {"frames": rng.choice([None, (200, 600)]), "repeat": rng.random() < 0.5}
            settings["repeat"] &= bool(settings["frames"])
        pairings = (SameValue("a", pools, data.speaker_of), AnyClip("b", pools, 5))
        batching = (
            partial(InGroups, values=data.speaker_of, size=self.size) if kind == "groups" else KINDS[kind]
        )
        self.planner = planner(data, batching, mixed, case, pairings=pairings if case % 2 else (), **settings)
        self.rules = self.planner.batching.rules

    def shape(self):
        world_size = self.rng.choice([1, 2, 3, 6] if self.virtual else [1, 2, 3, 8])
        batch = (
            self.rng.choice([1200, 2500, 20_000]) if self.budgeted else self.size * self.rng.choice([1, 3, 8])
        )
        return StepShape(
            world_size, (self.virtual or world_size) // world_size, batch, self.rng.choice([1, 1, 3])
        )

    def check(self, batch, shape):
        assert len(batch.clips) == len(batch.draws) == len(batch.speeds) > 0
        lengths = self.rules.lengths.padded(batch.clips, self.planner.order_epoch(batch.epoch))
        taken = {"budget": len(lengths) * lengths.max(), "packed": lengths.sum()}.get(self.kind, len(lengths))
        assert taken <= shape.batch
        if self.kind == "groups":
            speakers = self.data.speaker_of(batch.clips).reshape(-1, self.size)
            assert (speakers == speakers[:, :1]).all()
            assert batch.filler or real_rows(batch)[:: self.size].all()
            assert len(set(batch.draws.tolist())) == len(batch.draws)
        if batch.partners:
            members = self.pools.line().clips(np.arange(self.pools.size))
            same, other = batch.partners
            assert np.isin(same, members).all() and np.isin(other, members).all()
            speakers = self.data.speaker_of(batch.clips)
            assert (self.data.speaker_of(same) == speakers).all()
            assert (
                (same == batch.clips) == (np.bincount(self.data.speaker_of(members))[speakers] == 1)
            ).all()
            assert (other != batch.clips).all() or len(members) == 1


def rows_of(batches):
    """Each real row with its randomness and partners, none of which may depend on the hardware."""
    return Counter(
        row
        for batch in batches
        for row in zip(
            *(each[real_rows(batch)].tolist() for each in (*batch[2:5], *batch.partners)), strict=True
        )
    )


@pytest.mark.parametrize("case", range(30))
@pytest.mark.parametrize("kind", KINDS)
def test_each_draw_comes_once_in_the_counted_steps(kind, case):
    job = Job(kind, case)
    shape = job.shape()
    steps = cursors(job.planner, shape)[0].epoch_steps()
    assert steps % shape.step_multiple == 0
    for epoch in range(3):
        ranks = epoch_of(job.planner, shape, epoch)
        assert {len(own) for own in ranks} == {steps}
        batches = [batch for own in ranks for batch in own]
        line = job.rules.mixture.line(job.planner.order_epoch(epoch))
        assert sorted(real_clips(batches)) == sorted(line.clips(np.arange(line.count)))
        assert line.count == job.rules.mixture.count
        for batch in batches[:: 1 + len(batches) // 40]:
            job.check(batch, shape)
        if kind != "groups":
            assert sum(batch.filler for batch in batches) == max(0, len(batches) - line.count)


@pytest.mark.parametrize("case", range(30))
@pytest.mark.parametrize("kind", KINDS)
def test_changes_of_hardware_lose_and_repeat_nothing(kind, case):
    job = Job(kind, case)
    shape, position, delivered = job.shape(), Position(1), []
    planned = rows_of(batch for own in epoch_of(job.planner, shape, 1) for batch in own)
    while left := (ranks := cursors(job.planner, shape, position))[0].steps_left():
        steps = min(left, job.rng.choice([1, left // 3 + 1, left // 2 + 1, left]))
        for cursor in ranks:
            assert cursor.steps_left() == left
            whole = list(cursor.batches(more_epochs=False))
            assert len(whole) == left
            for batch in whole[:steps]:
                cursor.passed(batch)
            job.check(whole[0], shape)
            delivered += whole[:steps]
        position = ranks[0].position
        resumed = cursors(job.planner, shape, position)[-1].batches(more_epochs=False)
        assert [batch.draws.tolist() for batch in resumed] == [
            batch.draws.tolist() for batch in whole[steps:]
        ]
        shape = job.shape()
    assert rows_of(delivered) == planned


@pytest.mark.parametrize("case", range(12))
@pytest.mark.parametrize("kind", KINDS)
def test_totals_are_what_the_stretches_deliver(kind, case):
    job = Job(kind, case)
    shape = job.shape()
    ranks, cursor, per_rank = (
        epoch_of(job.planner, shape),
        cursors(job.planner, shape)[0],
        shape.stretches_per_rank,
    )
    for step in islice(range(0, len(ranks[0]), per_rank), 30):
        batches = [batch for own in ranks for batch in own[step : step + per_rank]]
        lengths = job.rules.lengths.real(real_clips(batches), 0)
        if frames := batches[0].frames:
            lengths = np.full(len(lengths), frames) if job.planner.repeat else np.minimum(lengths, frames)
        assert cursor.totals(step) == (len(lengths), lengths.sum())


def test_the_plan_imports_only_the_base():
    code = (
        "import pkgutil, sys, importlib, wdsaudio._plan as plan\n"
        "for each in pkgutil.walk_packages(plan.__path__, 'wdsaudio._plan.'):\n"
        "    importlib.import_module(each.name)\n"
        "print(*{n.split('.')[1] for n in sys.modules if n.startswith('wdsaudio.')})\n"
        "print(*{'torch'} & {*sys.modules})"
    )
    assert sorted(subprocess.check_output([sys.executable, "-c", code], text=True).split()) == [
        "_base",
        "_plan",
    ]
