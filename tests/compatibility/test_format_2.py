"""What users stored with format 2 still opens.

Never regenerate `format_2/`: it stands for files that users hold. "annotated" was packed by the first
release, and then given seek tables, an append, an annotation and another append.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.editing.data import run

STORED = Path(__file__).parent / "format_2"


def test_an_annotated_dataset_opens_whole():
    dataset = wdsaudio.Dataset(STORED / "annotated")
    expected = {
        "key": [f"clip{n}" for n in range(10)],
        "text": ["corrigé" if n == 1 else f"packed {n}" for n in range(10)],
        "take": list(range(10)),
        "snr": [{5: 12.5, 7: -3.0}.get(n) for n in range(10)],
        "tokens": [[1, 2] if n == 5 else None for n in range(10)],
    }
    assert dataset.table(list(expected)).to_pydict() == expected
    assert {name: [clip[name] for clip in dataset] for name in expected} == expected
    assert dataset["clip1"]["words"] == dataset.column("words")[1] == [{"word": "a", "start": 0.5}]
    assert dataset.labels == ["high", "low", "middle"]
    assert dataset.column("label").tolist() == [clip["label"] for clip in dataset] == [1, 2, *[1, 0] * 4]
    for number, clip in enumerate(dataset):
        times = np.arange(clip["sample_rate"] // 10) / clip["sample_rate"]
        assert np.corrcoef(clip["audio"][0], np.sin(2 * np.pi * (200 + 20 * number) * times))[0, 1] > 0.9


def test_a_dataset_without_audio_opens_whole():
    (batch,) = wdsaudio.Loader(STORED / "tokens", 4, audio=False, shuffle=False, num_workers=0)
    assert batch["text"] == [f"packed {n}" for n in range(4)] and batch["take"].tolist() == [0, 1, 2, 3]
    assert batch["codes"][:, :, 7].tolist() == [[n] * (n + 1) + [0] * (3 - n) for n in range(4)]
    assert wdsaudio.Dataset(STORED / "tokens")._lengths("codes").tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_they_are_of_version_2_and_sound(folder):
    assert json.loads((folder / "index.json").read_bytes())["version"] == 2
    assert run("verify", folder, "--decode") == 0
