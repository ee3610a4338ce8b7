"""Mixes of large and small sources, on arrays alone: every kind of batching, and chains of new mixes."""

import random
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pytest

from tests.plan.arrays import Data, cursors, epoch_of, planner, real_clips
from wdsaudio._plan import cycles, passes
from wdsaudio._plan.clips import SOURCE_SHIFT
from wdsaudio._plan.passes import PassMixture
from wdsaudio._plan.position import Position, StepShape
from wdsaudio._plan.schedules.budget import ByBudget
from wdsaudio._plan.schedules.groups import InGroups
from wdsaudio._plan.schedules.packed import EndToEnd
from wdsaudio._plan.schedules.piles import ByBucket
from wdsaudio._plan.schedules.sliding import ByCount
from wdsaudio._plan.state import Start

KINDS = {"count": ByCount, "bucket": ByBucket, "budget": ByBudget, "packed": EndToEnd, "groups": InGroups}
NAMES = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(cycles, "_SMALL_CLIPS", 300)
    monkeypatch.setattr(passes, "_LEG_RUNS", 100)


def data_of(sizes, case):
    arrays = np.random.default_rng(case)
    return Data(sizes, 9, arrays.integers(1, 100, sum(sizes)), arrays.integers(0, 3, sum(sizes)))


def planned(data, kind, weights, count, buffer=20, shuffle=True):
    mixed = PassMixture(data.pools(), NAMES, np.array(weights, float), count, 0, shuffle, 5)
    batching = partial(InGroups, values=data.speaker_of, size=2) if kind == "groups" else KINDS[kind]
    made = planner(data, batching, mixed, buffer=buffer, shuffle=shuffle)
    return replace(made, fingerprints=dict.fromkeys(NAMES, ""))


def shape_of(rng, kind):
    batch = rng.choice([250, 400]) if kind in ("budget", "packed") else rng.choice([2, 6])
    return StepShape(rng.choice([1, 2, 3]), rng.choice([1, 1, 2]), batch, rng.choice([1, 3]))


@pytest.mark.parametrize("case", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_each_epoch_has_its_quotas_in_the_counted_steps_and_clips_take_turns(kind, case):
    rng = random.Random(f"{kind}{case}")
    data = data_of([rng.choice([1, 40, 350, 700]) for _ in NAMES], case)
    weights, count = np.array([rng.choice([1, 2.5]) for _ in NAMES]), rng.choice([50, 1100])
    made, shape, seen = planned(data, kind, weights, count, rng.choice([0, 20])), shape_of(rng, kind), 0
    for epoch in range(3):
        ranks = epoch_of(made, shape, epoch)
        assert {len(own) for own in ranks} == {cursors(made, shape)[0].epoch_steps()}
        clips = real_clips([batch for own in ranks for batch in own])
        assert (np.abs(np.bincount(clips >> SOURCE_SHIFT) - count * weights / weights.sum()) < 1).all()
        seen += (counts := np.bincount(data.positions(clips), minlength=sum(data.sizes)))
        for tally in (counts, seen):
            assert all(np.ptp(own) <= 1 for own in np.split(tally, np.cumsum(data.sizes)[:-1]))


@pytest.mark.parametrize("case", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_new_mixes_and_new_hardware_go_on_with_exactly_the_clips_that_have_not_come(kind, case):
    rng = random.Random(f"{kind}{case}")
    data, seen, start = data_of([3000, 2500, 290], case), Counter(), Start(0, {})
    for _ in range(5):
        # With the first, an epoch is one whole pass of a source, which gets an order of its own.
        weights, count = rng.choice(
            [([1, 0, 0], 3000), ([20, 10, 1], 500), ([0, 20, 1], 300), ([9, 9, 0], 2000)]
        )
        made, position = planned(data, kind, weights, count).starting(start), Position(start.epoch)
        if count == 3000 and "a" in start.sources:
            continue
        for _ in range(rng.choice([1, 2])):
            shape = shape_of(rng, kind)
            steps = rng.choice([1, 4, 9])
            for cursor in cursors(made, shape, position):
                for batch in islice(cursor.batches(more_epochs=True), steps):
                    cursor.passed(batch)
                    seen.update(real_clips([batch]).tolist())
            position = cursor.position
        start = Start(position.epoch + 1, cursor.progress_later()())
    assert max(seen.values()) == 1
    for source, size in enumerate(data.sizes):
        left = set(range(source << SOURCE_SHIFT, (source << SOURCE_SHIFT) + size)) - set(seen)
        alone = planned(data, "count", np.eye(3)[source], size - 1).starting(start).batching.rules.mixture
        line = np.concatenate([alone.line(start.epoch + n).clips(np.arange(size - 1)) for n in range(2)])
        assert set(line[: len(left)].tolist()) == left


@pytest.mark.parametrize("kind", ["count", "budget", "packed"])
def test_ranks_go_through_a_pass_side_by_side_and_read_long_runs(kind):
    data = data_of([4000, 1, 1], 0)
    ranks = epoch_of(
        planned(data, kind, [1, 0, 0], 12_000, 100), StepShape(3, 1, 4 if kind == "count" else 250, 1)
    )
    clips = real_clips([batch for step in zip(*ranks, strict=True) for batch in step])
    assert len(set(clips[:3300].tolist())) == 3300
    assert len({clip // 9 for clip in real_clips(ranks[1][:100]).tolist()}) < 0.25 * len(
        real_clips(ranks[1][:100])
    )
