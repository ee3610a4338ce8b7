"""The type that a column has in a batch, and what a row gets that lacks it."""

import numpy as np
import pytest
import torch

import wdsaudio
from tests.loading.data import RATE, encoded, keys_of, pcm
from tests.rows.data import CLIPS, codes, key, load, number_of, plain, row, unchanged, waveform
from wdsaudio import Collate, Packed

EITHER_WAY = pytest.mark.parametrize("transform", [None, unchanged])


@EITHER_WAY
def test_times_keep_their_digits_and_other_floats_are_float32(tmp_path, transform):
    columns = {"onset": 4000.0000625, "recorded": 1_700_000_000.25, "score": 0.1}
    wdsaudio.pack([row(0, 9000, **columns)], tmp_path / "set")
    windows = wdsaudio.Dataset(tmp_path / "set").windows(2401 / RATE)
    (batch,) = load(windows, 9, shuffle=False, columns=[*columns, "offset"], transform=transform)
    assert batch["offset"].tolist() == [2401 * at / RATE for at in range(4)]
    assert (batch["onset"][0].item(), batch["recorded"][0].item()) == (columns["onset"], columns["recorded"])
    assert batch["score"].dtype == torch.float32


def test_a_huge_pad_to_multiple_is_refused_at_once(clips):
    with pytest.raises(wdsaudio.SettingsError, match=r"pad_to_multiple .* at most 16,777,216"):
        load(clips, 4, pad_to_multiple=10**12)


def test_packed_rows_go_to_a_collate_fn_of_ones_own_within_the_budget(clips):
    batches = list(load(clips, batch_seconds=0.6, rows=Packed(), collate_fn=list))
    assert [[sample["key"] for sample in samples] for samples in batches] == [
        batch["key"] for batch in load(clips, batch_seconds=0.6, rows=Packed())
    ]
    for sample in (sample for samples in batches for sample in samples):
        assert np.array_equal(sample["audio"][0], waveform(sample["key"]))


@pytest.fixture(scope="module")
def unlike(clips, tmp_path_factory):
    """Clips with audio and codes, one with codes alone, and one with audio alone."""
    folder = tmp_path_factory.mktemp("unlike")
    wdsaudio.pack([{"id": key(CLIPS), "codes": codes(CLIPS)}], folder / "codes")
    wdsaudio.pack([{"id": key(CLIPS + 1), "audio": row(CLIPS + 1)["audio"]}], folder / "audio")
    return [clips[:6], folder / "codes", folder / "audio"]


@pytest.mark.parametrize("options", [{"batch_size": 1}, {"batch_size": 8, "seconds": 0.2, "fetch": "blocks"}])
def test_what_a_row_lacks_has_length_0(unlike, options):
    options = options | {"columns": ["codes"], "collate_fn": Collate({"codes": 7})}
    batches = list(load(unlike, **options))
    assert len(keys_of(batches)) == 8
    for batch in batches:
        assert batch["codes"].dtype == torch.uint16 and batch["codes"].shape[2] == 2
        for at, number in enumerate(map(number_of, batch["key"])):
            audio, tokens, count = batch["audio"][at], batch["codes"][at], batch["codes_lengths"][at]
            assert (batch["lengths"][at] == 0) == (number == CLIPS) == (not audio.any())
            assert tokens[:count].tolist() == ([] if number == CLIPS + 1 else codes(number).tolist())
            assert (tokens[count:].numpy() == 7).all()
    assert plain(load(unlike, transform=unchanged, **options)) == plain(batches)


def test_a_short_last_window_is_padded_and_has_its_true_length(tmp_path):
    wdsaudio.pack([row(0, 801), row(1, 100)], tmp_path / "set", shuffle=False)
    windows = wdsaudio.Dataset(tmp_path / "set").windows(0.05)
    (batch,) = load(windows, 9, seconds=0.05, shuffle=False, columns=[])
    assert batch["lengths"].tolist() == [400, 400, 1, 400]  # A whole clip is still repeated.
    assert batch["audio"][2, 0, 0] and not batch["audio"][2, 0, 1:].any()


@pytest.mark.parametrize("rate", [RATE, 2 * RATE])
def test_a_segment_of_one_channel_has_that_channel_alone(tmp_path, rate):
    stereo = pcm(0, 800, 2)
    rows = [{"id": "call", "audio": encoded(stereo)}, {"id": "right", "audio": encoded(stereo[:, 1])}]
    wdsaudio.pack(rows, tmp_path / "set", shuffle=False)
    times = {"start": 0.01, "end": 0.06}
    table = [{"key": "call", "channel": 1} | times, {"key": "right", "channel": 0} | times]
    segments = wdsaudio.Dataset(tmp_path / "set").segments(table)
    (batch,) = load(segments, 2, sample_rate=rate, columns=[])
    assert batch["audio"].any() and torch.equal(batch["audio"][0], batch["audio"][1])
