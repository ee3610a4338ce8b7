"""A Loader as the source of a DataPipeline: each row of the table in docs/webdataset.md."""

from itertools import islice

import pytest
import torch
import webdataset as wds

import wdsaudio
from tests.loading.data import keys_of


def before_and_after_a_resume(shards, stages, stop=3):
    first, second = (wdsaudio.Loader(shards, 4, seconds=0.01) for _ in range(2))
    with first, second:
        before = list(islice(wds.DataPipeline(first, *stages), stop))
        second.load_state_dict(first.state_dict())
        return before + list(wds.DataPipeline(second, *stages))


def whole_epoch(shards, stages):
    return list(wds.DataPipeline(wdsaudio.Loader(shards, 4, seconds=0.01), *stages))


def test_stages_that_pass_each_batch_on_resume_exactly(shards):
    stages = [
        wds.map(lambda batch: batch | {"power": batch["audio"].square().mean(dim=(1, 2))}),
        wds.select(lambda batch: batch["label"][0] != 3),
        wds.map_dict(audio=torch.neg),
        wds.rename(wave="audio"),
        wds.rename_keys(x="wave", y="power"),
        wds.to_tuple("x", "y"),
        wds.map_tuple(torch.neg, None),
    ]
    plain = [batch["audio"] for batch in wdsaudio.Loader(shards, 4, seconds=0.01) if batch["label"][0] != 3]
    expected = [(audio, audio.square().mean(dim=(1, 2))) for audio in plain]
    torch.testing.assert_close(before_and_after_a_resume(shards, stages), expected, rtol=0, atol=0)


@pytest.mark.parametrize("stages", [[wds.shuffle(4, initial=4)], [wds.unbatched(), wds.batched(3)]])
def test_stages_that_hold_clips_give_each_once_but_lose_some_in_a_resume(shards, stages):
    whole = keys_of(whole_epoch(shards, stages))
    assert len(whole) == len(set(whole)) == 41
    assert set(keys_of(before_and_after_a_resume(shards, stages))) < set(whole)


def test_each_pass_is_the_next_epoch_and_with_epoch_goes_on_where_it_ended(shards):
    plain, loader = (wdsaudio.Loader(shards, 4) for _ in range(2))
    expected = keys_of([*plain, *plain])
    pipeline = wds.DataPipeline(loader, wds.map(dict))
    assert keys_of([*pipeline, *pipeline]) == expected

    loader.seek(0)
    pipeline = wds.DataPipeline(loader.endless, wds.map(dict)).with_epoch(2)
    assert keys_of(batch for _ in range(len(loader)) for batch in pipeline) == expected
    pipeline.close()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:This DataLoader will create")
def test_workers_of_a_web_loader_do_not_repeat_the_clips(shards):
    pipeline = wds.DataPipeline(wdsaudio.Loader(shards, 4), wds.map(dict))
    with pytest.raises(wdsaudio.SettingsError, match="DataLoader"):
        list(wds.WebLoader(pipeline, batch_size=None, num_workers=2))
