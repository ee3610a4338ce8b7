import numpy as np
import pytest
import torch

import wdsaudio
from tests.loading.data import RATE, keys_of
from tests.rows.data import (
    CLIPS,
    assert_true_to_source,
    codes,
    load,
    number_of,
    plain,
    row,
    unchanged,
    waveform,
)
from wdsaudio import Collate, Packed, Partner
from wdsaudio import transforms as T


def assert_bounds(batch, widths):
    assert batch["cu_seqlens"].tolist() == [0, *np.cumsum(widths)]
    assert batch["position_ids"].tolist() == [[at for width in widths for at in range(width)]]
    assert batch["cu_seqlens"].dtype == torch.int32 and batch["max_seqlen"] == max(widths)


@pytest.mark.parametrize("options", [{}, {"pad_to_multiple": 64}, {"sort": "ascending", "max_seconds": 0.05}])
@pytest.mark.parametrize("partners", [[], [Partner("speaker", 0.01), Partner(None, name="whole")]])
def test_clips_lie_end_to_end_within_the_budget(clips, options, partners):
    options = {"batch_seconds": 0.6, "rows": [Packed(), *partners], **options}
    loader = load(clips, **options)
    batches, multiple = list(loader), options.get("pad_to_multiple", 1)
    assert len(batches) == len(loader) and len(set(keys_of(batches))) == loader.stats.clips == CLIPS
    for batch in batches:
        widths = (-(-batch["lengths"] // multiple) * multiple).tolist()
        assert batch["audio"].shape == (1, 1, sum(widths)) and sum(widths) <= 0.6 * RATE
        assert_bounds(batch, widths)
        assert_true_to_source(batch)
        assert batch["label"].tolist() == [number_of(name) % 3 for name in batch["key"]]
    real = sum(int(batch["lengths"].sum()) for batch in batches)
    assert loader.stats.audio_seconds == pytest.approx(real / RATE)
    assert plain(load(clips, transform=unchanged, **options)) == plain(batches)


def test_each_channel_has_its_own_row(clips):
    for batch in load(clips, batch_seconds=0.6, rows=Packed(), channels=2):
        expected = np.concatenate(list(map(waveform, batch["key"])))
        assert np.array_equal(batch["audio"], [[expected, expected]])


@pytest.mark.parametrize("audio", [False, True])
def test_tokens_lie_end_to_end_within_the_budget(clips, audio):
    options = {"batch_tokens": 100, "length": "codes", "rows": Packed(), "audio": audio}
    batches = list(load(clips, **options))
    assert len(set(keys_of(batches))) == CLIPS
    for batch in batches:
        expected = [codes(number_of(name)) for name in batch["key"]]
        assert np.array_equal(batch["codes"], [np.concatenate(expected)]) and batch["codes"].shape[1] <= 100
        assert batch["codes_lengths"].tolist() == list(map(len, expected))
        assert_bounds(batch, list(map(len, expected)))
        if audio:
            assert_true_to_source(batch)
    assert plain(load(clips, transform=unchanged, **options)) == plain(batches)


@pytest.mark.parametrize("lists", [[[1, 2], [], [3]], [[], [], []], [[1], [2], [3]]])
def test_lists_of_tokens_are_packed_too(tmp_path, lists):
    rows = [{"id": f"text{at}", "ids": ids} for at, ids in enumerate(lists)]
    wdsaudio.pack(rows, tmp_path / "set", audio_column="none", shuffle=False)
    (batch,) = load(tmp_path / "set", batch_tokens=99, length="ids", rows=Packed(), shuffle=False)
    assert batch["ids"].tolist() == [[token for ids in lists for token in ids]]
    assert_bounds(batch, list(map(len, lists)))


def test_the_bounds_follow_a_transform_that_changes_lengths(clips):
    halve = {"audio": lambda audio: audio[:, ::2]}
    for batch in load(clips, batch_seconds=0.6, rows=Packed(), transform=halve):
        expected = [waveform(name)[::2] for name in batch["key"]]
        assert np.array_equal(batch["audio"][0, 0], np.concatenate(expected))
        assert batch["lengths"].tolist() == list(map(len, expected))
        assert_bounds(batch, list(map(len, expected)))


def test_no_frame_of_features_spans_two_clips(clips):
    long, features = clips.filter(min_seconds=0.04), T.Fbank(20)
    alone = {batch["key"][0]: batch["features"][0] for batch in load(long, 1, transform=features)}
    collate = Collate(concatenate=["features"])
    for batch in load(long, batch_seconds=0.6, rows=Packed(), transform=features, collate_fn=collate):
        parts = batch["features"].split(batch["features_lengths"].tolist())
        assert all(torch.equal(part, alone[name]) for name, part in zip(batch["key"], parts, strict=True))


def test_the_bounds_leave_out_clips_that_a_stage_drops(clips):
    def even(samples):
        return (sample for sample in samples if number_of(sample["key"]) % 2 == 0)

    batches = list(load(clips, batch_seconds=1, rows=[Packed(), Partner(None, 0.01)], stages=[even]))
    assert sorted(map(number_of, keys_of(batches))) == list(range(0, CLIPS, 2))
    for batch in batches:
        assert_true_to_source(batch)


@pytest.mark.parametrize("transform", [None, unchanged])
def test_further_audio_is_packed_in_step(tmp_path, transform):
    rows = [row(number) | {"clean": row(number)["audio"]} for number in range(6)]
    wdsaudio.pack(rows, tmp_path / "set", audio_column=["audio", "clean"])
    (batch,) = load(tmp_path / "set", batch_seconds=9, rows=Packed(), transform=transform)
    assert torch.equal(batch["clean"], batch["audio"]) and "clean_lengths" not in batch
