import json
import subprocess
import sys

import pytest

import wdsaudio
from tests.foreign.tars import command, encoded, numbered_tars, samples, sound


@pytest.fixture
def two(tmp_path):
    """Two datasets with different label maps, the first of two segments."""
    wdsaudio.pack(
        [{"audio": sound(1, frames=8000), "label": "dog", "text": "x"}], tmp_path / "a", labels="dog,owl"
    )
    wdsaudio.pack([{"audio": sound(2, frames=16000), "label": "dog"}], tmp_path / "a", append=True)
    stereo = encoded(samples(3, 96000).reshape(-1, 2), rate=16000)
    rows = [{"audio": stereo, "label": ["dog", "[b]\x1b[2J"]}, {"audio": sound(4, frames=48000), "label": []}]
    wdsaudio.pack(rows, tmp_path / "b")
    return tmp_path / "a", tmp_path / "b"


def test_json(two, capsys):
    status, out, _ = command(capsys, "info", *two, "--json")
    assert status == 0
    assert json.loads(out) == {
        "annotations": {},
        "sources": [f"{folder}/index.json" for folder in two],
        "clips": 4,
        "hours": 12 / 3600,
        "shards": 3,
        "bytes": sum(tar.stat().st_size for folder in two for tar in folder.glob("*.tar")),
        "seconds": {"min": 1, "median": 2.5, "mean": 3, "max": 6},
        "sample_rates": {"8000": 3, "16000": 1},
        "channels": {"1": 3, "2": 1},
        "labels": [
            {"id": 0, "name": "dog", "clips": 3},
            {"id": 1, "name": "owl", "clips": 0},
            {"id": 2, "name": "[b]\x1b[2J", "clips": 1},
        ],
        "audio": ["audio"],
        "arrays": [],
        "columns": ["label", "text"],
    }


def test_the_table_needs_no_shard_and_shows_labels_as_text(two, capsys):
    for path in [*two[0].glob("shard-*"), *two[1].glob("shard-*")]:
        path.unlink()
    out = command(capsys, "info", two[0].parent / "{a,b}")[1]
    assert "8 kHz (3), 16 kHz (1)" in out
    assert r"[b]\x1b[2J" in out


def test_no_dataset(tmp_path, capsys):
    status, _, err = command(capsys, "info", tmp_path)
    assert (status, "not a finished dataset" in err) == (1, True)


WITHOUT_TORCH = """
import sys
from wdsaudio._cli.app import app
for arguments in (["info"], ["verify", "--decode"], ["report"]):
    assert not app([*arguments, sys.argv[1]], standalone_mode=False)
assert "torch" not in sys.modules
"""


def test_the_commands_take_bare_tars_and_import_no_torch(tmp_path):
    subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, numbered_tars(tmp_path, [1, 2])], check=True, cwd=tmp_path
    )
    assert (tmp_path / "report.html").exists()
