import json
import os
import random

import numpy as np
import pytest
import soundfile

import wdsaudio
from tests.packing.helpers import by_key, encoded, keys, members, noise, rejected, snapshot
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
    monkeypatch.setattr(
        cuts, "cut", lambda path, *rest: paths.append(os.fstat(path).st_ino) or real(path, *rest)
    )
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


@pytest.fixture(scope="module")
def opus(tmp_path_factory):
    """Twelve seconds, encoded from 16 kHz, whose pitch in Hz is 200 + 100 times the second."""
    path = tmp_path_factory.mktemp("opus") / "talk.opus"
    time = np.arange(12 * 16000) / 16000
    soundfile.write(
        path, 0.5 * np.sin(2 * np.pi * (200 + 100 * (time // 1)) * time), 16000, "OPUS", format="OGG"
    )
    return path


def lhotse_cut(path, rate):
    source = {"type": "file", "channels": [0], "source": str(path)}
    recording = {"sources": [source], "sampling_rate": rate, "num_samples": 12 * rate}
    cut = {"id": "u", "type": "MonoCut", "start": 9, "duration": 1, "channel": 0, "supervisions": []}
    return json.dumps(cut | {"recording": recording})


@pytest.mark.parametrize(
    "listed",
    [
        lambda path: lhotse_cut(path, 16000),
        lambda path: f"[{lhotse_cut(path, 48000)}]",
        lambda path: f"ID,duration,wav,start,stop\nu,1.0,{path},144000,160000\n",
        lambda path: f"ID,duration,wav,start,stop\nu,1.0,{path},432000,480000\n",
        lambda path: f"ID,duration,wav,start,stop\nu,12.0,{path},144000,160000\n",
        lambda path: f"ID,duration,wav,start,stop,sample_rate\nu,12.0,{path},216000,240000,24000\n",
        lambda path: json.dumps({"u": {"wav": {"file": str(path), "start": 144000, "stop": 160000}}}),
    ],
)
def test_frames_of_an_opus_file_count_at_the_manifest_s_rate(tmp_path, out, opus, listed):
    (tmp_path / "list").write_text(listed(opus))
    assert wdsaudio.pack(tmp_path / "list", out).seconds == 1
    assert np.abs(np.fft.rfft(wdsaudio.Dataset(out)[0]["audio"][0])).argmax() == 1100


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "a sph2pipe -f wav -p -c 1 two.wav |\nb sox two.wav -t wav - remix 2 |\n"},
        {"wav.scp": "r two.wav\n", "segments": "a r 0 -1 0\nb r 0 0.1 1\n"},
        {"metadata.csv": "key,wav,channel_selector\na,two.wav,A\nb,two.wav,B\n"},
        {"metadata.csv": "key,wav,channel_selector\na,two.wav,0.0\nb,two.wav,1.0\n"},
        {"metadata.csv": "key,wav,channel_selector\na,two.wav,L\nb,two.wav,R\n"},
        {"metadata.csv": "id,audio_filepath,channel_selector\na,two.wav,0\nb,two.wav,1\n"},
    ],
)
def test_a_row_names_its_channel(tmp_path, out, files):
    (tmp_path / "two.wav").write_bytes(encoded(0, channels=2))
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    wdsaudio.pack(tmp_path, out)
    clips = by_key(out)
    assert np.array_equal(
        np.concatenate([clips[key]["audio"] for key in "ab"]) * 32768, noise(0, channels=2).T
    )


def test_the_channel_that_a_mono_file_came_from_picks_nothing(out):
    wdsaudio.pack([{"key": "a", "wav": encoded(0), "channel_selector": 1}], out)
    assert members(out)["a.wav"] == encoded(0)


def test_a_command_s_rate_and_mix_are_applied(tmp_path, out):
    (tmp_path / "two.wav").write_bytes(encoded(0, channels=2))
    (tmp_path / "wav.scp").write_text(
        "mixed ffmpeg -i two.wav -ac 1 -f wav - |\nfast sox two.wav -r 16000 -t wav - |\n"
        "left sox two.wav -t wav - remix 1 |\nright sox two.wav -t wav - remix 2 rate 16k |\n"
    )
    wdsaudio.pack(tmp_path, out)
    clips = by_key(out)
    assert np.array_equal(clips["mixed"]["audio"][0] * 32768, noise(0, channels=2).mean(axis=1))
    assert [tuple(clips[key]["audio"].shape) for key in ("fast", "left", "right")] == [
        (2, 1600),
        (1, 800),
        (1, 1600),
    ]


def test_a_kaldi_segment_may_overshoot_as_in_kaldi(tmp_path, out):
    (tmp_path / "a.wav").write_bytes(encoded(0, 8000))
    (tmp_path / "wav.scp").write_text("r a.wav\n")
    (tmp_path / "segments").write_text("near r 0.5 1.4\nfar r 0.5 1.6\n")
    summary = wdsaudio.pack(tmp_path, out, on_error="skip")
    assert (keys(out), summary.seconds, summary.skipped) == (["near"], 0.5, 1)
