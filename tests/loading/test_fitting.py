import numpy as np
import pytest
import soxr
import torch

import wdsaudio
from tests.loading.data import RATE, encoded, frames_of, number_of, pcm, row, waveform


def clips_of(loader):
    return [
        {name: values[at] for name, values in batch.items()}
        for batch in loader
        for at in range(len(batch["key"]))
    ]


@pytest.mark.parametrize("short", ["repeat", "pad"])
@pytest.mark.parametrize("crop", ["random", "center", "start"])
def test_clips_are_cropped_tiled_or_padded(packed, crop, short):
    for clip in clips_of(wdsaudio.Loader(packed(64), 16, seconds=0.05, crop=crop, short=short)):
        whole, start = waveform(clip["key"]), int(clip["start"])
        spare = max(0, len(whole) - 400)
        assert start == {"random": min(start, spare), "center": spare // 2, "start": 0}[crop]
        expected = (
            np.resize(whole[start:], 400) if short == "repeat" else np.pad(whole, (0, 400))[start:][:400]
        )
        assert np.array_equal(clip["audio"], expected[None])
        assert clip["lengths"] == (400 if short == "repeat" else min(400, len(whole)))
        assert clip["source_lengths"] == len(whole) and clip["label"] == number_of(clip["key"]) % 10


def test_a_batch_has_the_promised_types(packed):
    batch = next(iter(wdsaudio.Loader(packed(64), 4, seconds=0.05, channels=2)))
    assert batch["audio"].shape == (4, 2, 400) and batch["audio"].is_contiguous()
    types = {name: value.dtype if torch.is_tensor(value) else type(value[0]) for name, value in batch.items()}
    numbers = dict.fromkeys(["lengths", "start", "source_lengths", "label"], torch.int64)
    texts = dict.fromkeys(["key", "id", "speaker"], str)
    assert types == {"audio": torch.float32, "filler": torch.bool} | numbers | texts


def test_random_crops_reach_every_start_the_last_included(tmp_path):
    wdsaudio.pack([row(0, 83)], tmp_path / "set")
    loader = wdsaudio.Loader(tmp_path / "set", 50, seconds=0.01, num_samples=200)
    assert {int(start) for batch in loader for start in batch["start"]} == {0, 1, 2, 3}


def test_mixed_rates_channels_and_codecs_give_uniform_batches(tmp_path):
    kinds = [(8000, 1, "WAV"), (44100, 2, "FLAC"), (48000, 6, "WAV"), (16000, 2, "FLAC")]
    sounds = [pcm(number, rate, channels) for number, (rate, channels, _) in enumerate(kinds)]
    rows = [
        {"id": f"clip{n}", "audio": encoded(sounds[n], rate, format)}
        for n, (rate, _, format) in enumerate(kinds)
    ]
    wdsaudio.pack(rows, tmp_path / "set")
    with pytest.raises(wdsaudio.SettingsError, match="sample_rate="):
        wdsaudio.Loader(tmp_path / "set", 4)
    for clip in clips_of(
        wdsaudio.Loader(tmp_path / "set", 4, seconds=0.9, sample_rate=16000, num_samples=40)
    ):
        number = number_of(clip["key"])
        whole = soxr.resample((sounds[number] / np.float32(32768)).mean(axis=1), kinds[number][0], 16000)
        np.testing.assert_allclose(clip["audio"][0], whole[clip["start"] :][:14400], atol=1e-5, rtol=0)


@pytest.mark.parametrize("transform", [None, lambda sample: sample])
def test_whole_clips_are_padded_to_the_longest(packed, transform):
    collate = wdsaudio.Collate(pad_value=-2)
    loader = wdsaudio.Loader(
        packed(64), 8, collate_fn=collate, pad_to_multiple=64, sort="descending", transform=transform
    )
    for batch in loader:
        lengths = batch["lengths"].tolist()
        assert (
            lengths == sorted(lengths, reverse=True) and batch["audio"].shape[-1] == -(-lengths[0] // 64) * 64
        )
        for key, audio, length in zip(batch["key"], batch["audio"], lengths, strict=True):
            assert np.array_equal(audio[0, :length], waveform(key)) and (audio[0, length:] == -2).all()
    assert loader.stats.clips == 64 and loader.stats.padding_seconds > 0
    assert loader.stats.audio_seconds == pytest.approx(sum(map(frames_of, range(64))) / RATE)


def test_max_seconds_crops_or_drops(packed, caplog):
    cropped = clips_of(wdsaudio.Loader(packed(64), 8, max_seconds=0.05))
    assert all(clip["lengths"] == min(400, clip["source_lengths"]) for clip in cropped) and len(cropped) == 64
    kept = clips_of(wdsaudio.Loader(packed(64), 8, max_seconds=0.05, too_long="drop"))
    assert {number_of(clip["key"]) for clip in kept} == {n for n in range(64) if frames_of(n) <= 400}
    assert f"Dropped {64 - len(kept)} of 64" in caplog.text


def test_max_seconds_with_text_needs_a_choice(tmp_path):
    wdsaudio.pack([row(0, text="hello")], tmp_path / "set")
    with pytest.raises(wdsaudio.SettingsError, match="too_long"):
        wdsaudio.Loader(tmp_path / "set", 1, max_seconds=1)
    assert len(wdsaudio.Loader(tmp_path / "set", 1, max_seconds=1, columns=["label"])) == 1


def test_a_range_of_seconds_draws_one_length_a_step_for_all_ranks(packed):
    ranks = [
        wdsaudio.Loader(packed(101), 2, seconds=(0.01, 0.03), pad_to_multiple=8, rank=r, world_size=2)
        for r in (0, 1)
    ]
    first, second = ([batch["audio"].shape[-1] for batch in loader] for loader in ranks)
    assert (
        first == second
        and len(set(first)) > 8
        and all(80 <= width <= 240 and width % 8 == 0 for width in first)
    )


def test_speed_resamples_each_clip_by_every_factor_in_turn(packed):
    loader = wdsaudio.Loader(packed(7), 7, speed=(0.9, 1.0, 1.1))
    clips = [clip for _ in range(3) for clip in clips_of(loader) if clip["key"] == "clip00003"]
    for clip, speed in zip(sorted(clips, key=lambda clip: -clip["lengths"]), (0.9, 1.0, 1.1), strict=True):
        expected = soxr.resample(waveform("clip00003"), RATE * speed, RATE)
        np.testing.assert_allclose(clip["audio"][0, : clip["lengths"]], expected, atol=1e-5, rtol=0)


def test_lengths_follow_a_transform_that_shortens_the_audio(packed):
    loader = wdsaudio.Loader(packed(7), 7, transform={"audio": lambda audio: audio[:, ::2]})
    assert all(clip["lengths"] == (clip["source_lengths"] + 1) // 2 for clip in clips_of(loader))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"seconds": -1}, "seconds"),
        ({"seconds": float("nan")}, "seconds"),
        ({"seconds": "3"}, "seconds"),
        ({"seconds": (3, 1)}, "shorter first"),
        ({"seconds": 1e9}, "at most"),
        ({"sample_rate": 16}, "sample_rate"),
        ({"crop": "middle"}, "'center'"),
        ({"rank": 2, "world_size": 2}, "rank"),
        ({"rank": 1}, "both"),
        ({"bucket": True, "seconds": 1}, "seconds=None"),
        ({"columns": ["speakr"]}, "speaker"),
        ({"weights": [1, 2]}, "each of the 1"),
        ({"temperature": 2}, "balance"),
        ({"speed": ()}, "speed"),
        ({"device": "gpu"}, "device"),
        ({"cache_dir": "cache"}, "cache_size"),
        ({"worker_type": "fork"}, "worker_type"),
        ({"worker_type": "process", "transform": lambda sample: sample}, "must pickle"),
    ],
)
def test_bad_settings_are_refused_by_name(packed, options, named):
    with pytest.raises(wdsaudio.SettingsError, match=named):
        wdsaudio.Loader(packed(7), **{"batch_size": 2} | options)
