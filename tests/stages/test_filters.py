"""What WebDataset's filters and a user's generators do to the samples."""

import tarfile

import numpy as np
import pytest
import torch
import webdataset as wds

import wdsaudio
from tests.loading.data import assert_same, frames_of, keys_of, number_of, row, waveform
from tests.stages.steps import FIFTHS, is_fifth, twice, with_gain
from wdsaudio import transforms as T

PACKED = {"rows": wdsaudio.Packed(), "batch_size": None, "batch_seconds": 0.5}


def load(source, *stages, batch_size=8, **options):
    with wdsaudio.Loader(source, batch_size, stages=stages, **{"num_workers": 0, **options}) as loader:
        return list(loader)


def assert_own_audio(batches, name="audio"):
    for batch in batches:
        for key, audio, length in zip(batch["key"], batch[name], batch["lengths"], strict=True):
            assert np.array_equal(audio[0, :length], waveform(key)), key


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"seconds": 0.05, "transform": T.Gain(), "batch_transform": T.Gain()},
        {"audio": False},
        {"sort": "descending", "pad_to_multiple": 16},
        {"rows": wdsaudio.Views(0.02, 0.01)},
        PACKED | {"rows": [wdsaudio.Packed(), wdsaudio.Partner("speaker", seconds=0.01, name="prompt")]},
    ],
    ids=lambda options: ",".join(options),
)
def test_stages_that_change_nothing_give_the_batches_of_a_loader_without_them(shards, options):
    batches, plain = load(shards, wds.map(dict), wds.select(bool), **options), load(shards, **options)
    for batch, other in zip(batches, plain, strict=True):
        torch.testing.assert_close(batch.pop("views", []), other.pop("views", []), rtol=0, atol=0)
    assert_same(batches, plain)


def test_a_sample_names_its_key_and_the_shard_that_holds_it(shards):
    batches = load(shards, wds.map(lambda sample: {"place": (sample["__url__"], sample["__key__"])}))
    places = [place for batch in batches for place in batch["place"]]
    assert len(places) == 41
    for url, key in places:
        with tarfile.open(url) as shard:
            assert f"{key}.wav" in shard.getnames()


def test_map_dict_and_associate_change_and_add_fields(shards):
    stages = wds.map_dict(speaker=str.upper), wds.associate(lambda key: {"number": number_of(key)})
    for batch in load(shards, *stages):
        assert batch["number"].tolist() == list(map(number_of, batch["key"]))
        assert batch["speaker"] == [f"S{number % 13}" for number in batch["number"].tolist()]


@pytest.mark.parametrize(
    "stage",
    [
        wds.rename(wave="audio"),
        wds.rename(wave="flac;audio", keep=False),
        wds.rename_keys(wave="a*o"),
        wds.rename_keys(wave="audio", keep_unselected=True),
        wds.map(lambda sample: {"wave": sample["audio"]}),
    ],
)
def test_renamed_audio_stays_audio_and_keeps_its_key_and_length(shards, stage):
    numbered = wds.associate(lambda key: {"number": number_of(key)})
    batches = load(shards, wds.select(is_fifth), stage, numbered, transform={"wave": T.Gain((0, 0))})
    assert sorted(keys_of(batches)) == FIFTHS
    assert_own_audio(batches, "wave")
    for batch in batches:
        assert not {"audio", "wave_lengths", "__key__", "__url__", "rng"} & batch.keys()
        assert batch["number"].tolist() == list(map(number_of, batch["key"]))


def test_a_renamer_that_drops_samples_does_not_shift_the_keys_of_the_rest(shards):
    marked = wds.map(lambda sample: sample | ({"mark": 1} if is_fifth(sample) else {}))
    renamed = wds.rename(audio="audio", mark="mark", keep=False, handler=wds.ignore_and_continue)
    batches = load(shards, marked, renamed)
    assert sorted(keys_of(batches)) == FIFTHS
    assert_own_audio(batches)


def test_rows_keep_their_keys_and_augmentation_when_stages_drop_and_reorder_them(shards):
    def rebuilt_backwards(samples):
        for sample in reversed(list(samples)):
            yield {"__key__": sample["__key__"], "audio": sample["audio"]}

    def by_key(batches):
        return {
            key: audio[0, :length].tolist()
            for batch in batches
            for key, audio, length, filler in zip(
                batch["key"], batch["audio"], batch["lengths"], batch["filler"], strict=True
            )
            if not filler
        }

    options = {"transform": T.Gain(), "batch_transform": T.Gain(), "batch_size": 20}
    plain = by_key(load(shards, **options))
    staged = by_key(load(shards, wds.shuffle(100), rebuilt_backwards, wds.select(is_fifth), **options))
    assert staged == {key: plain[key] for key in FIFTHS}


def test_a_clip_that_is_twice_in_a_batch_keeps_both_its_draws(shards):
    few = wdsaudio.Dataset(shards)[:2]
    options = {"num_samples": 16, "seconds": 0.01, "transform": T.Gain(), "batch_transform": T.Gain()}
    assert_same(load(few, wds.map(dict), **options), load(few, **options))
    rebuilt = load(few, wds.map(lambda sample: {"audio": sample["audio"]}), **options)
    for batch, plain in zip(rebuilt, load(few, **options), strict=True):
        assert torch.equal(batch["audio"], plain["audio"])


@pytest.mark.parametrize("where", ["transform", "batch_transform"])
def test_copies_of_a_clip_are_augmented_apart(shards, where):
    batches = load(shards, twice, **{where: T.Gain()})
    assert keys_of(batches)[::2] == keys_of(batches)[1::2] == keys_of(load(shards))
    for batch in batches:
        assert not any(map(torch.equal, batch["audio"][::2], batch["audio"][1::2]))


@pytest.mark.parametrize("keeps_fields", [False, True])
def test_a_stage_may_cut_a_clip_into_pieces_with_keys_of_their_own(shards, keeps_fields):
    def pieces(samples):
        for sample in samples:
            for at, piece in enumerate(sample["audio"].split(300, dim=-1)):
                yield (sample if keeps_fields else {}) | {"__key__": f"{sample['key']}/{at}", "audio": piece}

    found = {}
    for batch in load(shards, pieces):
        for key, audio, length in zip(batch["key"], batch["audio"], batch["lengths"], strict=True):
            found[key] = audio[0, :length]
    assert len(found) == sum(-(-frames_of(number) // 300) for number in range(41))
    for name, audio in found.items():
        key, at = name.split("/")
        assert np.array_equal(audio, waveform(key)[300 * int(at) :][:300])


def test_lengths_follow_audio_that_a_stage_cuts(shards):
    for batch in load(shards, wds.rename(wave="audio"), wds.map_dict(wave=lambda wave: wave[:, ::2].numpy())):
        assert batch["lengths"].tolist() == [(frames_of(number_of(key)) + 1) // 2 for key in batch["key"]]


def test_the_first_view_follows_the_audio(shards):
    for batch in load(shards, wds.map(with_gain), rows=wdsaudio.Views(0.02, 0.01)):
        assert torch.equal(batch["views"][0], batch["audio"])


def test_a_packed_row_holds_only_the_clips_that_are_kept(shards):
    batches = load(shards, wds.select(is_fifth), **PACKED)
    assert sorted(keys_of(batches)) == FIFTHS
    for batch in batches:
        clips = batch["audio"][0, 0].split(batch["cu_seqlens"].diff().tolist())
        assert all(np.array_equal(clip, waveform(key)) for clip, key in zip(clips, batch["key"], strict=True))


def test_a_change_in_place_does_not_reach_the_next_epoch(tmp_path):
    wdsaudio.pack([row(n, tokens=[n], notes={"words": ["a"]}) for n in range(4)], tmp_path / "shards")

    def spoil(sample):
        sample["tokens"] += [1]
        sample["notes"]["words"].append("b")
        sample["audio"] *= 0.5
        return sample

    loader = wdsaudio.Loader(tmp_path / "shards", 4, shuffle=False, stages=[wds.map(spoil)])
    assert_same(list(loader), list(loader))


def test_an_error_in_a_stage_reaches_the_loop_unless_its_handler_takes_it(shards):
    def fussy(sample):
        if not is_fifth(sample):
            raise ZeroDivisionError(sample["key"])
        return sample

    with pytest.raises(ZeroDivisionError, match="clip000"):
        load(shards, wds.map(fussy), on_error="skip", num_workers=2)
    assert sorted(keys_of(load(shards, wds.map(fussy, handler=wds.ignore_and_continue)))) == FIFTHS


def test_any_workers_give_the_same_batches(shards):
    stages = wds.select(is_fifth), twice, wds.map(with_gain), wds.shuffle(10, seed=1), wds.rename(y="label")
    expected = load(shards, *stages, batch_size=3)
    assert sorted(keys_of(expected)) == sorted(FIFTHS * 2)
    assert_same(load(shards, *stages, batch_size=3, num_workers=3), expected)
    assert_same(load(shards, *stages, batch_size=3, num_workers=1, worker_type="process"), expected)


def without_keys(samples):
    return ({"audio": sample["audio"]} for sample in samples)


class Delay:
    def __init__(self):
        self.held = []

    def __call__(self, samples):
        self.held += samples
        while len(self.held) > 2:
            yield self.held.pop(0)


@pytest.mark.parametrize(
    ("stage", "cure"),
    [
        (wds.to_tuple("audio", "label"), "as_tuple"),
        (wds.batched(2, collation_fn=None), "makes the batches"),
        (wds.batched(1), "makes the batches"),
        (with_gain, "Wrap a function of one sample"),
        (lambda sample: True, "Wrap a function of one sample"),
        (without_keys, 'without_keys .* Add "__key__"'),
        (wds.Cached(), "must keep nothing"),
        (Delay(), "must keep nothing"),
        ("select", "must take an iterator"),
    ],
)
def test_what_is_no_stage_over_samples_is_refused_with_the_cure(shards, stage, cure):
    with pytest.raises(wdsaudio.SettingsError, match=cure):
        load(shards, stage)


def test_settings_that_cannot_work_are_refused_at_once(shards):
    with pytest.raises(wdsaudio.SettingsError, match="takes a list"):
        wdsaudio.Loader(shards, 4, stages=wds.select(is_fifth))
    with pytest.raises(wdsaudio.SettingsError, match="must pickle"):
        wdsaudio.Loader(shards, 4, stages=[wds.select(lambda _: True)], worker_type="process")
