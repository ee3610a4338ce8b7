"""What users stored with format 3 still opens.

Never regenerate `format_3/`: it stands for files that users hold. "computed" had columns computed for five
of its six clips, a corrected speaker and an append. "segments" was saved from it and then computed on; the
paths in its index were made relative.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.editing.data import keys, run

STORED = Path(__file__).parent / "format_3"


def test_computed_columns_open_whole():
    dataset = wdsaudio.Dataset(STORED / "computed")
    assert keys(dataset) == [f"clip{n}" for n in range(8)]
    for n, clip in enumerate(dataset):
        codes = np.arange(10 * n, 10 * n + 10, dtype=np.int16).repeat(2).reshape(10, 2)
        np.testing.assert_array_equal(clip["codes"], codes if n < 5 else codes[:0], strict=True)
        assert (clip["score"], clip["active"]) == ((n / 2, [[0.02, 0.08]]) if n < 5 else (None, None))
    assert dataset._lengths("codes").tolist() == [10] * 5 + [0] * 3
    window = dataset.windows(0.05)["clip1@50-100"]
    assert window["codes"][:, 0].tolist() == [15, 16, 17, 18, 19] and window["active"] == [[0, 0.03]]
    assert keys(dataset.split(0.4, by="speaker")[1]) == ["clip1", "clip5"]


def test_saved_segments_open_whole():
    segments = wdsaudio.Dataset(STORED / "segments")
    assert keys(segments) == ["clip1@0-40", "clip1@40-100", "clip4@20-60"]
    assert segments.column("text").tolist() == ["one", "two", "three"]
    (batch,) = wdsaudio.Loader(segments, 3, shuffle=False, num_workers=0)
    assert batch["lengths"].tolist() == batch["frames"].tolist() == [320, 480, 320]
    assert (batch["audio"][:, 0, 0] * 32768).tolist() == [0, -320, 160]
    assert batch["codes"][:, 0, 0].tolist() == [10, 14, 42] and batch["codes_lengths"].tolist() == [4, 6, 4]
    assert batch["active"] == [[[0.02, 0.04]], [[0, 0.04]], [[0, 0.04]]]


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_they_are_of_version_3_and_sound(folder):
    assert json.loads((folder / "index.json").read_bytes())["version"] == 3
    assert run("verify", folder, "--decode") == 0


def test_the_main_audios_own_name_needs_no_later_version(tmp_path):
    index = wdsaudio.Dataset(STORED.parent / "format_1/packed")._selections[0].index
    named = replace(index, schema=index.schema._replace(main_audio="vocals"))
    (tmp_path / "index.json").write_bytes(named.encoded())
    before, after = json.loads(index.encoded()), json.loads(named.encoded())
    assert after == before | {"main_audio": "vocals"} and before["version"] == 1
    assert wdsaudio.Dataset(tmp_path)._selections[0].schema == named.schema
