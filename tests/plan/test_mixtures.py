import random
import tracemalloc

import numpy as np
import pytest

from tests.plan.arrays import Data, cursors, epoch_of, mixture, planner, real_clips
from wdsaudio._plan import mixture as mixture_module
from wdsaudio._plan.clips import SOURCE_SHIFT
from wdsaudio._plan.pools import Pools
from wdsaudio._plan.position import Phase, Position, StepShape
from wdsaudio._plan.quotas import Quotas
from wdsaudio._plan.schedules.sliding import ByCount, SlidingSchedule
from wdsaudio._plan.weighted import ClipMixture


def drawn(mixed, epoch):
    return mixed.line(epoch).clips(np.arange(mixed.count))


def classes(count, clips):
    """So many classes of so many clips, stored shuffled in blocks of 16."""
    labels = np.random.default_rng(0).permutation(count * clips) % count
    bounds = np.append(np.arange(0, len(labels), 16), len(labels))
    return Pools.of_lists([bounds], np.argsort(labels, kind="stable"), np.full(count, clips)), labels


@pytest.mark.parametrize("case", range(40))
def test_quotas_are_floors_or_ceilings_that_average_to_the_shares(case):
    rng = np.random.default_rng(case)
    weights = rng.choice([1, 1, 0.1, 7.3], rng.integers(1, 60))
    total, costs = int(rng.integers(1, 300)), rng.integers(0, 100, len(weights))
    quotas, shares = Quotas(total, weights, case), total * weights / weights.sum()
    epochs = np.array([quotas.of(epoch) for epoch in range(200)])
    assert (epochs.sum(axis=1) == total).all() and (np.abs(epochs - shares) < 1).all()
    assert (np.abs(epochs.sum(axis=0) - 200 * shares) < 3).all()
    assert (quotas.before(200) == epochs.sum(axis=0)).all()
    assert (quotas.before(2**40 + 6) - quotas.before(2**40 + 5) == quotas.of(2**40 + 5)).all()
    assert ((epochs - quotas.least) @ costs).max() <= quotas.most_extra_cost(costs) <= 99 * quotas.extras


def test_equal_classes_share_the_remainder_and_their_clips_take_turns():
    pools, labels = classes(100, 7)
    mixed, seen = mixture(pools, [1] * 100, 150), np.zeros(700, int)
    for epoch in range(40):
        seen += np.bincount(drawn(mixed, epoch), minlength=700)
        by_class = seen[np.argsort(labels, kind="stable")].reshape(100, 7)
        assert np.ptp(by_class, axis=1).max() <= 1
    assert 59 <= by_class.sum(axis=1).min() <= by_class.sum(axis=1).max() <= 61


def test_many_pools_are_permuted_as_few_are(monkeypatch):
    pools, _ = classes(90, 11)
    together = drawn(mixture(pools, [1] * 90, 2500), 3)
    monkeypatch.setattr(mixture_module, "_FEW_POOLS", 90)
    assert (drawn(mixture(pools, [1] * 90, 2500), 3) == together).all()


def test_long_runs_of_small_clips_do_not_crowd_out_large_ones():
    pools = Pools.of_datasets([np.arange(0, 12_801, 128), np.arange(12_801)], [None, None])
    data = Data([12_800, 12_800], 1, None, None)

    def lopsided(order):
        planned = planner(
            data, ByCount, mixture(pools, [1, 1], longest_run=107 // 16, order=order), buffer=107
        )
        large = np.array(
            [(b.clips >> SOURCE_SHIFT).sum() for b in epoch_of(planned, StepShape(1, 1, 32, 1))[0]]
        )
        return np.mean((large <= 6) | (large >= 26))

    assert lopsided(order=1) > 0.05 and lopsided(order=2) < 0.003


@pytest.mark.parametrize("case", range(10))
def test_a_line_in_legs_draws_as_evenly_as_a_whole_one(monkeypatch, case):
    monkeypatch.setattr(mixture_module, "_LEG_RUNS", 40)
    rng = random.Random(case)
    data = Data([rng.randint(1, 30) for _ in range(rng.randint(1, 3))], 2, None, None)
    weights, count = [rng.choice([1, 2.5]) for _ in data.sizes], rng.randint(2000, 3000)
    mixed, seen = mixture(data.pools(), weights, count, shuffle=case > 0), 0
    assert isinstance(mixed.line(0), mixture_module.Legs)
    for epoch in range(3):
        counts = np.bincount(data.positions(drawn(mixed, epoch)), minlength=sum(data.sizes))
        seen += counts
        for tally in (counts, seen):
            assert all(np.ptp(own) <= 1 for own in np.split(tally, np.cumsum(data.sizes)[:-1]))
        shares = count * np.array(weights) / sum(weights)
        assert (np.abs(np.add.reduceat(counts, np.cumsum([0, *data.sizes[:-1]])) - shares) < 1).all()


def test_a_trillion_draws_of_a_few_clips_cost_no_more_than_a_million():
    data = Data([260], 1, None, None)
    planned = planner(data, ByCount, mixture(data.pools(), count=10**12))
    tracemalloc.start()
    cursor = cursors(planned, StepShape(8, 1, 1000, 1))[7]
    cursor.move_to(5, 10**8)
    batch = next(cursor.batches(more_epochs=False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert cursor.epoch_steps() == 10**12 // 8000 and len(set(batch.clips.tolist())) == 260 and peak < 50e6


def test_each_clip_gets_the_floor_or_ceiling_of_its_weights_share():
    data = Data([300, 200], 10, None, None)
    weights = np.random.default_rng(0).lognormal(0, 1.5, 500)
    mixed, shares = ClipMixture(data.pools(), weights, 800, 0, True), 800 * weights / weights.sum()
    epochs = np.array(
        [np.bincount(data.positions(drawn(mixed, epoch)), minlength=500) for epoch in range(100)]
    )
    assert (np.abs(epochs - shares) < 1).all() and (np.abs(epochs.mean(axis=0) - shares) < 0.03).all()
    halves = [
        weights[data.positions(real_clips(own))].mean()
        for own in epoch_of(planner(data, ByCount, mixed), StepShape(2, 1, 8, 1))
    ]
    assert 0.7 < halves[0] / halves[1] < 1.4


@pytest.fixture
def strides(monkeypatch):
    asked, stride = [], SlidingSchedule.stride
    monkeypatch.setattr(SlidingSchedule, "stride", lambda *given: asked.append(given) or stride(*given))
    return asked


def test_totals_of_crops_deal_no_clip_on_any_number_of_ranks(strides):
    planned = planner(Data([10**7], 32, None, None), ByCount, frames=(480, 480), repeat=True)
    history = tuple(Phase(StepShape(1000 + change, 1, 32, 1), 1) for change in range(100))
    cursor = cursors(planned, StepShape(1024, 1, 32, 1))[0]
    cursor.load(Position(0, history), planned, planned)
    assert cursor.totals(100) == (1024 * 32, 1024 * 32 * 480) and not strides


def test_totals_of_whole_clips_spread_their_work_over_the_steps(strides):
    data = Data([600_000], 32, np.full(600_000, 7), None)
    cursor = cursors(planner(data, ByCount), StepShape(64, 1, 128, 1))[0]
    cursor.totals(0)
    for step in range(1, 70):
        strides.clear()
        assert cursor.totals(step) == (64 * 128, 64 * 128 * 7) and len(strides) <= 2
