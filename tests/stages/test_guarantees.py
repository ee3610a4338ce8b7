"""Steps, filler, totals and resume, when stages drop samples."""

import json
import random
from itertools import islice

import pytest
import torch
import webdataset as wds

import wdsaudio
from tests.loading.data import assert_same, keys_of, loaders, number_of
from tests.stages.steps import FIFTHS, is_fifth, twice, with_gain
from tests.training.launching import torchrun


@pytest.mark.parametrize("seed", range(12))
def test_kept_clips_come_once_in_equal_steps_also_across_a_resume_on_other_ranks(shards, seed):
    rng = random.Random(seed)
    kept = set(rng.sample(range(41), rng.choice([1, 5, 20, 40])))
    options = rng.choice([{"batch_size": 1}, {"batch_size": 3, "step_multiple": 4}, {"batch_seconds": 0.3}])
    options |= {"seed": seed, "columns": []}
    stages = [wds.select(lambda sample: number_of(sample["key"]) in kept), wds.map(with_gain)]

    ranks = loaders(shards, rng.randint(1, 4), stages=stages, **options)
    steps = len(loaders(shards, len(ranks), **options)[0])
    stop = rng.randint(1, steps - 1)
    before = [batch for loader in ranks for batch in islice(loader, stop)]
    state = json.loads(json.dumps(ranks[0].state_dict()))

    others = loaders(shards, rng.randint(1, 4), stages=stages, **options)
    for loader in others:
        loader.load_state_dict(state)
    left = others[0].steps_left
    after = list(map(list, others))
    assert {len(batches) for batches in after} == {left}
    assert sorted(map(number_of, keys_of(sum(after, before)))) == sorted(kept)

    ranks[-1].seek(0)
    whole = list(ranks[-1])
    assert len(whole) == steps and all(batch["key"] for batch in whole)
    ranks[-1].load_state_dict(state)
    assert_same(ranks[-1], whole[stop:])


def test_totals_count_planned_clips_and_stats_those_delivered(shards):
    loader, plain = (wdsaudio.Loader(shards, 2, stages=stages) for stages in ([wds.select(is_fifth)], []))
    fillers = 0
    for batch, _ in zip(loader, plain, strict=True):
        assert loader.totals() == plain.totals()
        fillers += int(batch["filler"].sum())
    assert fillers >= len(loader) - len(FIFTHS)
    assert (loader.stats.clips, loader.stats.fillers, loader.stats.skips) == (len(FIFTHS), fillers, 0)


def test_a_stand_in_has_passed_the_stages_like_any_clip(shards):
    stages = [wds.select(is_fifth), wds.associate({key: {"weight": 2.0} for key in FIFTHS})]
    fillers = [batch for batch in wdsaudio.Loader(shards, 2, stages=stages) if batch["filler"].any()]
    assert fillers and all(batch["weight"].tolist() == [2.0] for batch in fillers)


def test_a_stage_that_drops_everything_leaves_filler_that_the_other_stages_have_seen(shards):
    stages = [wds.rename(wave="audio"), wds.select(lambda _: False), wds.rename(target="label")]
    batches = list(wdsaudio.Loader(shards, 8, stages=stages))
    assert len(batches) == 6
    assert all(batch["filler"].tolist() == [True] and {"wave", "target"} <= batch.keys() for batch in batches)


def new_keys(samples):
    return ({"__key__": f"{sample['key']}!", "audio": sample["audio"]} for sample in samples)


@pytest.mark.parametrize(
    ("stage", "copies"),
    [
        (wds.select(lambda sample: not sample["filler"]), 1),
        (wds.map_dict(filler=lambda _: False), 1),
        (wds.rename(flag="filler"), 1),
        (wds.rename_keys(audio="audio"), 1),
        (wds.map(lambda sample: {"audio": sample["audio"]}), 1),
        (new_keys, 1),
        (twice, 2),
    ],
)
def test_no_stage_drops_filler_or_makes_it_real(shards, stage, copies):
    ranks = loaders(wdsaudio.Dataset(shards)[:5], 2, batch_size=1, step_multiple=4, stages=[stage])
    batches = [batch for loader in ranks for batch in loader]
    assert sorted(batch["filler"].tolist() for batch in batches) == 5 * [[False] * copies] + 3 * [
        [True] * copies
    ]


def test_a_stage_may_mark_a_clip_as_filler(shards):
    stage = wds.map(lambda sample: sample | {"filler": not is_fifth(sample)})
    loader = wdsaudio.Loader(shards, 8, stages=[stage])
    assert sorted(keys_of(loader)) == FIFTHS
    assert (loader.stats.clips, loader.stats.fillers) == (9, 32)


def test_without_even_steps_an_emptied_batch_is_left_out(shards):
    loader = wdsaudio.Loader(shards, 1, even=False, stages=[wds.select(is_fifth)])
    whole = list(loader)
    assert sorted(batch["key"] for batch in whole) == [[key] for key in FIFTHS]
    loader.seek(0)
    list(islice(loader, 4))
    loader.load_state_dict(loader.state_dict())
    assert_same(loader, whole[4:])


def test_select_on_two_real_ranks(shards, tmp_path):
    torchrun(2, "-m", "tests.stages.selecting_rank", shards, cwd=tmp_path)
    ranks = [torch.load(tmp_path / f"{rank}.pt", weights_only=True) for rank in range(2)]
    assert [len(rank["whole"]) for rank in ranks] == [11, 11]
    assert sorted(key for rank in ranks for key in keys_of(rank["whole"])) == FIFTHS
    for rank in ranks:
        assert any(batch["filler"].all() for batch in rank["resumed"])
        assert_same(rank["resumed"], rank["whole"][4:])
