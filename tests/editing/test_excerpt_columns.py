"""What a window or segment says of itself is true of its own audio."""

import json

import numpy as np
import pytest

import wdsaudio
from wdsaudio._dataset.excerpts import Excerpts

RATE = 8000
TURNS = [[0.25, 1.5, "al"], [1.75, 2.0, "bo"]]
WORDS = [{"word": "in", "start": 0.5, "end": 1.25}, {"word": "1999"}, {"word": "we", "start": 2, "end": 2.5}]


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    rows = [
        {
            "id": f"r{seconds}",
            "audio": np.full((2, seconds * RATE), [[1000], [-2000]], np.int16),
            "sample_rate": RATE,
            "text": "all that is said",
            "duration": seconds,
            "turns": TURNS,
            "words": WORDS,
            "pitch": [100.5] * (50 * seconds),
            "codes": np.arange(50 * seconds),
            "voice": np.ones(16, np.float32),
        }
        for seconds in (3, 4, 6)
    ]
    wdsaudio.pack(rows, folder, shuffle=False)
    return wdsaudio.Dataset(folder)


def test_every_way_out_gives_a_window_its_own_columns(recordings, tmp_path):
    windows = recordings.windows(1)
    wdsaudio.export(windows, tmp_path / "files")
    wdsaudio.pack(tmp_path / "files", tmp_path / "again")
    ways = [
        windows[1],
        windows.table().to_pylist()[1],
        json.loads((tmp_path / "files/manifest.jsonl").read_bytes().splitlines()[1]),
        wdsaudio.Dataset(tmp_path / "again")["r3@1000-2000"],
    ]
    for clip in ways:
        assert not clip.keys() & {"text", "codes", "pitch"}
        assert (clip["recording_text"], clip["duration"]) == ("all that is said", 1)
        turns, words = (json.loads(v) if isinstance(v, str) else v for v in (clip["turns"], clip["words"]))
        assert turns == [[0, 0.5, "al"], [0.75, 1, "bo"]]
        assert words == [{"word": "in", "start": 0, "end": 0.25}, {"word": "1999"}]
    assert ways[0]["voice"].shape == ways[3]["voice"].shape == (16,)
    assert len(windows.filter(where={"recording_text": "all that is said"})) == len(windows)
    with pytest.raises(wdsaudio.SettingsError, match=r"whole recording.*Field\(rate"):
        windows.column("pitch")


def test_a_segment_has_its_own_duration_and_channel(recordings, tmp_path):
    rows = [{"key": "r4", "start": 1, "duration": 0.5, "channel": channel} for channel in ("A", "1", None)]
    segments = recordings.segments(rows)
    assert segments.column("duration").tolist() == [clip["duration"] for clip in segments] == [0.5] * 3
    wdsaudio.export(segments, tmp_path / "files")
    wdsaudio.pack(tmp_path / "files", tmp_path / "again", shuffle=False)
    for clips in segments, wdsaudio.Dataset(tmp_path / "again"):
        assert [(clip["audio"][:, 0] * 32768).tolist() for clip in clips] == [[1000], [-2000], [1000, -2000]]
        assert clips.column("channels").tolist() == [1, 1, 2]
    with pytest.raises(wdsaudio.ManifestError, match=r"row 1.*channel is 2, and the recording has 2"):
        recordings.segments([rows[0] | {"channel": 2}])


def test_finding_a_window_makes_no_other_windows_key(recordings, monkeypatch):
    made, keys = [], Excerpts.keys
    windows = recordings.windows(0.0107, hop=0.0101)
    names = windows.column("key").tolist()
    monkeypatch.setattr(Excerpts, "keys", lambda *given: made.append(len(given[1])) or keys(*given))
    assert windows[names[-1]]["key"] == names[-1] and max(made) == 1
    assert len(windows.select(names)) == len(names)
    assert not any(
        name in windows for name in ("r3@99000-99011", "r3@1-2", "r9@0-11", "r3@" + "9" * 30 + "-1")
    )
