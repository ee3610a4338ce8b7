import json
import random

import numpy as np
import pytest

import wdsaudio
from tests.packing.helpers import by_key, encoded, keys, noise, rejected, snapshot
from wdsaudio._ingest.packing import cuts


@pytest.fixture
def recordings(tmp_path):
    """Forty segments, some overlapping, of three recordings, and the samples that each must have."""
    draw, lines, wanted = random.Random(0), [], {}
    for number in range(3):
        (tmp_path / f"r{number}.flac").write_bytes(encoded(number, 80_000, format="FLAC"))
    for number in range(40):
        source, start, frames = number % 3, draw.randrange(70_000), draw.randrange(1, 9000)
        row = {"audio_filepath": f"r{source}.flac", "offset": start / 8000, "duration": frames / 8000}
        lines.append(json.dumps(row | {"id": f"u{number}"}) + "\n")
        wanted[f"u{number}"] = noise(source, 80_000)[start : start + frames].T
    (tmp_path / "nemo.json").write_text("".join(lines))
    return tmp_path / "nemo.json", wanted


@pytest.fixture
def decoded(monkeypatch):
    paths, real = [], cuts.cut
    monkeypatch.setattr(cuts, "cut", lambda path, *rest: paths.append(path) or real(path, *rest))
    return paths


@pytest.mark.parametrize("parts", [None, 2])
def test_segments_are_exact_from_one_decode_a_recording(recordings, out, decoded, parts):
    manifest, wanted = recordings
    if parts:
        for part in range(parts):
            wdsaudio.pack(manifest, out, shard_clips=7, part=(part, parts))
        wdsaudio.merge(out)
    else:
        wdsaudio.pack(manifest, out, shard_clips=7)
    assert len(decoded) == len(set(decoded)) == 3
    clips = by_key(out)
    assert sorted(clips) == sorted(wanted)
    assert list(clips) != list(wanted)
    assert all(np.array_equal(clips[key]["audio"] * 32768, samples) for key, samples in wanted.items())


def test_segments_give_equal_bytes_for_any_worker_count(recordings, tmp_path):
    for workers in (1, 4):
        wdsaudio.pack(recordings[0], tmp_path / str(workers), num_workers=workers)
    assert snapshot(tmp_path / "1") == snapshot(tmp_path / "4")


def test_three_rows_one_file_three_offsets(tmp_path, out, caplog):
    (tmp_path / "a.wav").write_bytes(encoded(0, 24_000))
    clips = [{"audio_filepath": "a.wav", "offset": offset, "duration": 0.5} for offset in (0, 1.25, 2.5, 9)]
    summary = wdsaudio.pack(clips, out, root=tmp_path, shuffle=False, on_error="skip")
    assert keys(out) == ["a@0-500", "a@1250-1750", "a@2500-3000"]
    [row] = rejected(summary)
    assert (row["place"], "past the end" in row["cause"]) == ("item 3", True)
    assert "Duplicate" not in caplog.text


@pytest.mark.parametrize("audio", [encoded(0, 8000), noise(0, 8000)[:, 0]], ids=["bytes", "array"])
def test_a_segment_of_audio_that_is_in_the_manifest(out, audio):
    wdsaudio.pack(
        [{"audio": audio, "sample_rate": 8000, "offset": 0.25, "duration": 0.5}], out, format="nemo"
    )
    assert np.array_equal(wdsaudio.Dataset(out)[0]["audio"] * 32768, noise(0, 8000)[2000:6000].T)
