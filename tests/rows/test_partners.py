import pytest
import torch

import wdsaudio
from tests.loading.data import keys_of
from tests.rows.data import (
    CLIPS,
    assert_true_to_source,
    frames_of,
    key,
    load,
    number_of,
    plain,
    row,
    speaker_of,
    unchanged,
    waveform,
)
from wdsaudio import Partner

PROMPT = Partner("speaker", seconds=0.02, name="prompt", alone="self")


def pairs(batches, name="prompt"):
    return dict(pair for batch in batches for pair in zip(batch["key"], batch[f"{name}_key"], strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 8, "seconds": 0.03},
        {"batch_size": 8, "sort": "descending", "short": "pad"},
        {"batch_seconds": 0.5},
        {"batch_tokens": 100, "length": "codes"},
    ],
)
def test_a_partner_is_a_crop_of_another_clip_of_the_speaker(clips, options):
    loader = load(clips, rows=PROMPT, **options)
    batches = list(loader)
    assert len(set(keys_of(batches))) == loader.stats.clips == CLIPS
    for batch in batches:
        assert_true_to_source(batch)
        assert batch["prompt"].shape == (len(batch["key"]), 1, 160)
    first = pairs(batches)
    assert all(own != other and speaker_of(own) == speaker_of(other) for own, other in first.items())
    assert sum(first[own] != other for own, other in pairs(loader).items()) > CLIPS / 2
    assert plain(load(clips, rows=PROMPT, transform=unchanged, **options)) == plain(batches)


def test_without_a_column_any_other_clip_serves_and_brings_its_label(clips):
    batches = list(load(clips, 8, seconds=(0.01, 0.04), rows=[Partner(None), PROMPT]))
    for batch in batches:
        assert_true_to_source(batch)
        assert batch["partner"].shape == batch["audio"].shape
        assert batch["partner_label"].tolist() == [number_of(name) % 3 for name in batch["partner_key"]]
    found = pairs(batches, "partner").items()
    assert all(own != other for own, other in found)
    assert sum(speaker_of(own) != speaker_of(other) for own, other in found) > CLIPS / 2
    assert "partner_label" not in next(iter(load(clips, 8, rows=Partner(None), columns=["speaker"])))


@pytest.mark.parametrize("transform", [None, unchanged])
def test_a_partner_with_several_classes_brings_them_all(tmp_path, transform):
    wdsaudio.pack([row(0, label=["a", "c"]), row(1, label=["b"])], tmp_path / "set", shuffle=False)
    (batch,) = load(tmp_path / "set", 2, rows=Partner(None), shuffle=False, transform=transform)
    assert batch["partner_label"].tolist() == [[0, 1, 0], [1, 0, 1]] and "partner_label_lengths" not in batch


def test_without_seconds_a_partner_is_whole_like_its_row(clips):
    for batch in load(clips, 8, rows=Partner("speaker")):
        assert_true_to_source(batch)
        assert batch["partner_lengths"].tolist() == [frames_of(number_of(k)) for k in batch["partner_key"]]


@pytest.mark.parametrize("column", ["speaker", None])
def test_a_partner_never_comes_from_outside_the_dataset(clips, column):
    train, _ = clips.split(0.5)
    loader = load(train, 8, seconds=0.01, rows=Partner(column), num_samples=300)
    assert {name for batch in loader for name in batch["partner_key"]} <= set(train.column("key"))


def test_the_only_clip_of_a_speaker_is_its_own_partner_with_another_crop(clips):
    assert len(waveform(key(0))) > 900
    (batch,) = load(clips.select([key(0), key(1), key(8)]), 3, seconds=0.02, rows=PROMPT)
    assert pairs([batch]) == {key(0): key(0), key(1): key(8), key(8): key(1)}
    at = batch["key"].index(key(0))
    assert not torch.equal(batch["prompt"][at], batch["audio"][at])


def test_a_partner_has_the_speed_of_its_row(clips):
    for batch in load(clips, 8, rows=Partner("speaker"), speed=(0.5, 1, 2), columns=["speed"]):
        for own, lengths in (("key", "lengths"), ("partner_key", "partner_lengths")):
            stored = torch.tensor([frames_of(number_of(name)) for name in batch[own]])
            assert (batch[lengths] - stored / batch["speed"]).abs().max() <= 0.5
        assert batch["speed"].dtype == torch.float32 and "speaker" not in batch
