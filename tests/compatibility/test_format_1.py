"""What users stored with format 1 still opens, and their jobs go on with the same clips.

Never regenerate `format_1/`: it stands for files that users hold. A new format gets a folder beside it.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import loaders

STORED = Path(__file__).parent / "format_1"
RESUMES = json.loads((STORED / "resumes.json").read_text())
RATE = 16000
CLIPS = 40
CODECS = ["wav", "flac", "mp3", "ogg", "opus"]


def rate_of(number):
    return 48000 if CODECS[number % 5] == "opus" else RATE


def tone(number):
    frames = (1600 + 173 * (number % 17)) * rate_of(number) // RATE
    wave = 8000 * np.sin(2 * np.pi * (200 + 20 * number) * np.arange(frames) / rate_of(number))
    return np.round(wave) / 32768


def steps_of(ranks):
    """For each rank, each batch's keys, crop starts and width. A filler has no key here."""
    return [
        [
            {
                "keys": [None if fills else key for key, fills in zip(b["key"], b["filler"], strict=True)],
                "starts": b["start"].tolist(),
                "frames": b["audio"].shape[-1],
            }
            for b in loader
        ]
        for loader in ranks
    ]


def assert_tone(audio, number, start=0):
    expected = tone(number)[start : start + len(audio)]
    if CODECS[number % 5] in ("wav", "flac"):
        np.testing.assert_allclose(audio, expected, rtol=0, atol=1 / 32768)
    else:
        assert np.corrcoef(audio, expected)[0, 1] > 0.97


def test_a_packed_dataset_opens_whole():
    dataset = wdsaudio.Dataset(STORED / "packed")
    assert list(dataset.labels) == ["low", "middle", "high"]
    assert sorted(clip["key"] for clip in dataset) == [f"tone{number:02d}" for number in range(CLIPS)]
    for number in range(CLIPS):
        clip = dataset[f"tone{number:02d}"]
        assert clip["sample_rate"] == rate_of(number)
        assert clip["audio"].shape == (1, len(tone(number)))
        assert_tone(clip["audio"][0], number)
        assert_tone(dataset.read(clip["key"], 700, 1500)["audio"][0], number, start=700)
        assert clip["label"] == min(number // 8, 2)
        assert clip["speaker"] == f"s{number % 7}"
        assert clip["text"] == f"第 {number} 句"
        assert clip["score"] == number / 4
        np.testing.assert_array_equal(clip["embedding"], np.arange(3) + number)


def test_an_index_of_foreign_shards_opens_whole():
    dataset = wdsaudio.Dataset(STORED / "foreign")
    assert [clip["key"] for clip in dataset] == [f"other{number:02d}" for number in range(0, 30, 5)]
    for number, clip in zip(range(0, 30, 5), dataset, strict=True):
        assert clip["audio"].shape == (1, len(tone(number)))
        assert_tone(clip["audio"][0], number)
        assert clip["text"] == f"line {number}"


@pytest.mark.parametrize("name", ["packed", "foreign"])
def test_every_stored_checksum_holds(name):
    command = [Path(sys.executable).parent / "wdsaudio", "verify", STORED / name, "--decode"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_clips_can_be_appended(tmp_path):
    folder = shutil.copytree(STORED / "packed", tmp_path / "packed")
    row = {
        "label": "high",
        "speaker": "s0",
        "text": "new",
        "score": 0.5,
        "embedding": np.zeros(3, np.float32),
    }
    wdsaudio.pack([{"id": "new", "audio": tone(0), "sample_rate": RATE, **row}], folder, append=True)
    dataset = wdsaudio.Dataset(folder)
    assert len(dataset) == CLIPS + 1
    assert dataset["new"]["label"] == 2
    assert_tone(dataset["tone01"]["audio"][0], 1)


@pytest.mark.parametrize("name", RESUMES)
def test_a_saved_state_goes_on_with_the_same_clips(name):
    case = RESUMES[name]
    sources = [STORED / source for source in case["sources"]]
    ranks = loaders(sources if len(sources) > 1 else sources[0], case["world_size"], **case["options"])
    for loader in ranks:
        loader.load_state_dict(case["state"])
    assert steps_of(ranks) == case["rest_of_epoch"]
    fresh = loaders(sources if len(sources) > 1 else sources[0], case["world_size"], **case["options"])
    for loader in (*ranks, *fresh):
        loader.set_epoch(case["state"]["epoch"] + 1)
    assert steps_of(ranks) == steps_of(fresh)
