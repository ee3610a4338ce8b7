"""Filler takes the place of dropped samples where a batch or a group has to keep its size."""

import pytest
import torch
import webdataset as wds

import wdsaudio
from tests.loading.data import keys_of, number_of
from tests.stages.steps import is_fifth, twice


def load(shards, *stages, **options):
    return list(wdsaudio.Loader(shards, stages=stages, seconds=0.02, num_workers=0, **options))


@pytest.mark.parametrize("size", [2, 8])
def test_drop_last_gives_full_batches_though_a_stage_drops_samples(shards, size):
    options = {"batch_size": size, "drop_last": True}
    batches, planned = load(shards, wds.select(is_fifth), **options), load(shards, **options)
    assert [batch["audio"].shape for batch in batches] == [(size, 1, 160)] * len(planned)
    assert keys_of(batches) == [key for key in keys_of(planned) if number_of(key) % 5 == 0]


def test_a_change_in_place_reaches_a_row_once_though_filler_repeats_it(shards):
    def halve(sample):
        sample["audio"] /= 2
        return sample

    options = {"batch_size": 8, "drop_last": True}
    halved = load(shards, wds.select(is_fifth), transform=halve, **options)
    for batch, whole in zip(halved, load(shards, wds.select(is_fifth), **options), strict=True):
        assert torch.equal(batch["audio"] * 2, whole["audio"])


@pytest.mark.parametrize(
    ("stages", "copies"),
    [([wds.select(is_fifth)], 1), ([wds.shuffle(99, seed=1)], 1), ([twice, wds.select(is_fifth)], 2)],
)
def test_groups_stay_whole_whatever_the_stages_do(shards, stages, copies):
    options = {"batch_size": 9, "rows": wdsaudio.Groups("speaker", 3)}
    batches, kept = load(shards, *stages, **options), keys_of(load(shards, *stages, batch_size=9))
    for batch in batches:
        assert batch["speaker"] == [speaker for speaker in batch["speaker"][::3] for _ in range(3)]
    assert sorted(keys_of(batches)) == sorted(kept) and len(kept) == copies * len(set(kept))
