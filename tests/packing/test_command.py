"""The real command, as a user runs it."""

import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import soundfile

import wdsaudio
from tests.packing.helpers import REPO, command, encoded, keys, run, snapshot


def float_wav(samples, rate=8000):
    file = io.BytesIO()
    soundfile.write(file, np.array(samples, np.float32), rate, "FLOAT", format="WAV")
    return file.getvalue()


FAULTS = {
    "missing": ("bad.wav|dog", None, "no such file"),
    "empty": ("bad.wav|dog", b"", "empty"),
    "no frames": ("bad.wav|dog", float_wav([]), "empty"),
    "undecodable": ("bad.wav|dog", b"<html>Not found</html>" * 50, "audio"),
    "truncated": ("bad.wav|dog", encoded(0, 50_000, format="FLAC")[:40_000], "damaged"),
    "non-finite": ("bad.wav|dog", float_wav([0, np.nan, 0]), "NaN"),
    "one hertz": ("bad.wav|dog", float_wav([0] * 9, 1), "1 Hz"),
    "malformed": ("bad.wav", encoded(0), "|"),
    "unknown label": ("bad.wav|[red]fox[/b]", encoded(0), "'[red]fox[/b]' is not among"),
}


def assert_refused(done, *words):
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert all(word in done.stderr for word in words), done.stderr


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_names_file_line_and_cause(manifest, out, fault):
    line, content, cause = FAULTS[fault]
    if content is not None:
        (manifest.parent / "bad.wav").write_bytes(content)
    manifest.write_text(manifest.read_text() + line + "\n")
    options = ["--labels", "dog,cat,eel", "--shard-clips", 4, "--no-shuffle"]
    assert_refused(run("pack", manifest, out, *options), "list.txt, line 13", "bad.wav", cause)
    assert not out.exists()

    summary = wdsaudio.pack(manifest, out, labels="dog,cat,eel", on_error="skip")
    assert (summary.clips, summary.skipped) == (12, 1)
    [row] = map(json.loads, (out / "rejected.jsonl").read_text().splitlines())
    assert ("line 13" in row["place"], "bad.wav" in row["row"], cause in row["cause"]) == (True, True, True)


def test_cheap_faults_are_all_listed_before_any_audio_is_read(manifest, out):
    (manifest.parent / "clips/0.wav").write_bytes(b"not audio")
    manifest.write_text(manifest.read_text() + "gone.wav|dog\nclips/1.wav\nclips/2.wav|fox\nlost.wav|cat\n")
    done = run("pack", manifest, out, "--labels", "dog,cat,eel")
    assert_refused(done, "4 rows", *(f"line {number}:" for number in range(13, 17)), "--on-error skip")
    assert "clips/0.wav" not in done.stderr


def test_skipping_gives_the_clean_manifest_s_shards(manifest, out, tmp_path):
    wdsaudio.pack(manifest, tmp_path / "clean", shard_clips=5)
    (manifest.parent / "bad.wav").write_bytes(b"not audio")
    manifest.write_text("bad.wav|dog\ngone.wav|dog\n" + manifest.read_text())
    done = run("pack", manifest, out, "--on-error", "skip", "--shard-clips", 5)
    assert done.returncode == 0
    assert f"skipped  2 (listed in {out}/rejected.jsonl)" in done.stdout
    files = snapshot(out)
    assert files.pop("rejected.jsonl").count(b"\n") == 2
    assert files == snapshot(tmp_path / "clean")


@pytest.mark.parametrize("content", [None, b"not audio"])
def test_skipping_every_row_is_an_error(tmp_path, out, content):
    if content:
        (tmp_path / "a.wav").write_bytes(content)
    (tmp_path / "list.txt").write_text("a.wav|x\n" * 250)
    with pytest.raises(wdsaudio.ManifestError, match=r"(?s)250 rows.*The same in 249 more.*No clip is left"):
        wdsaudio.pack(tmp_path / "list.txt", out, on_error="skip")
    assert not out.exists()


def test_digital_silence_is_valid(out):
    assert wdsaudio.pack([{"audio": float_wav([0] * 100)}], out).clips == 1


def test_the_script_is_the_command(manifest, out, tmp_path):
    moved = manifest.rename(tmp_path / "list.txt")
    options = ["--root", manifest.parent, "--labels", "eel,dog,cat", "--shard-size", "20kB", "--seed", "3"]
    options += ["--codec", "flac", "--sample-rate", "16000"]
    done = run("pack", moved, out, *options)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"Reading {moved}\n")
    assert all(words in done.stdout for words in ("clips    12", "hours", "shards", "3 (eel, dog, cat)"))
    script = [sys.executable, REPO / "scripts/make_shards.py", moved, tmp_path / "script", *options]
    subprocess.run(script, check=True, capture_output=True)
    settings = {
        "labels": "eel,dog,cat",
        "shard_size": 20_000,
        "seed": 3,
        "codec": "flac",
        "sample_rate": 16000,
    }
    wdsaudio.pack(moved, tmp_path / "python", root=manifest.parent, **settings)
    assert snapshot(out) == snapshot(tmp_path / "script") == snapshot(tmp_path / "python")

    assert_refused(run("pack", moved, out, *options[:-2]), "already holds a dataset", "--overwrite")
    assert snapshot(out) == snapshot(tmp_path / "python")


def test_a_terminal_gets_a_progress_bar(manifest, out):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(
        command("pack", manifest, out), stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        with suppress(OSError):  # The end of a terminal's output is an error on Linux.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"Packing" in shown
    assert b"12/12" in shown
    assert len(keys(out)) == 12


def test_the_command_line_starts_without_torch():
    script = "import sys, wdsaudio._cli.app; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"


def test_a_malformed_storage_option_is_not_repeated(manifest, out):
    done = run("pack", manifest, out, "--storage-option", "hunter2")
    assert_refused(done, "NAME=VALUE")
    assert "hunter2" not in done.stderr


def test_out_is_a_file(manifest):
    before = manifest.read_bytes()
    with pytest.raises(wdsaudio.StorageError, match=r"list\.txt"):
        wdsaudio.pack(manifest, manifest)
    assert manifest.read_bytes() == before


@pytest.mark.parametrize(
    "options",
    [
        {"shard_size": "big"},
        {"shard_size": 0},
        {"shard_clips": 0},
        {"shard_clips": 2.5},
        {"shard_clips": 5, "shard_size": "1MB"},
        {"codec": "mp3"},
        {"sample_rate": 16},
        {"seed": "x"},
        {"on_error": "ignore"},
        {"num_workers": -1},
        {"overwrite": True, "append": True},
        {"append": True},
        {"part": "4/4"},
        {"part": "1"},
        {"part": "0/2", "append": True},
        {"labels": "a", "labels_from": "b"},
    ],
    ids=str,
)
def test_bad_options(manifest, out, options):
    with pytest.raises(wdsaudio.SettingsError, match=next(iter(options))):
        wdsaudio.pack(manifest, out, **options)
    assert not out.exists()


def test_a_shard_size_that_lacks_its_unit_is_refused(tmp_path):
    assert_refused(run("pack", tmp_path / "list.txt", tmp_path / "out", "--shard-size", "256"), "256MB")


def test_a_packed_dataset_in_place_of_a_manifest(manifest, out, tmp_path):
    wdsaudio.pack(manifest, out)
    assert run("pack", out, tmp_path / "dogs", "--where", "label=dog").returncode == 0
    assert sorted(keys(tmp_path / "dogs")) == [f"clips/{number}" for number in range(4)]
    wdsaudio.pack(out, tmp_path / "copy")
    assert keys(tmp_path / "copy") == keys(out)
    assert_refused(run("pack", manifest, tmp_path / "no", "--where", "label=dog"), "pack a manifest first")
    with pytest.raises(wdsaudio.SettingsError, match="leave out seed="):
        wdsaudio.pack(wdsaudio.Dataset(out), tmp_path / "no", seed=1)
    listed = manifest.with_name("index.json")
    listed.write_text('[{"path": "clips/0.wav"}]')
    assert wdsaudio.pack(listed, tmp_path / "listed").clips == 1
