"""What users stored with format 2 still opens, and the first release never misreads today's datasets.

Never regenerate `format_2/`: it stands for files that users hold. "annotated" was packed by the first
release, and then given seek tables, an append, an annotation and another append.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.editing.data import make, run

STORED = Path(__file__).parent / "format_2"
FIRST_RELEASE = "8258e47"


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


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    """Runs the first release's command, taken from the repository's history."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        ["git", "archive", FIRST_RELEASE, "wdsaudio"], cwd=STORED.parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip("This copy of the repository lacks the first release.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": ""}, "capture_output": True, "text": True}
    return lambda *arguments: subprocess.run([sys.executable, "-m", "wdsaudio", *arguments], **options)


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_the_first_release_refuses_them(first_release, folder):
    done = first_release("info", folder)
    assert done.returncode == 1 and "has format version 2" in done.stderr


def test_the_first_release_verifies_a_plain_pack(first_release, tmp_path):
    done = first_release("verify", make(tmp_path, 5))
    assert (done.returncode, done.stderr) == (0, "")
