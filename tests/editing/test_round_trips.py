import json

import numpy as np
import pytest

import wdsaudio
from tests.doc_examples import run_examples
from tests.editing.data import OLD_DATASETS, assert_same_clips, key, keys, run
from tests.loading.data import row
from tests.test_docs import clips


def packed_back(dataset, tmp_path):
    wdsaudio.export(dataset, tmp_path / "files")
    wdsaudio.pack(tmp_path / "files", tmp_path / "again")
    return wdsaudio.Dataset(tmp_path / "again")


@pytest.mark.parametrize("source", OLD_DATASETS, ids=lambda path: path.name)
def test_the_first_releases_datasets_pack_back(source, tmp_path):
    # A new index may send a lossy file to another decoder, which rounds differently.
    assert_same_clips(packed_back(source, tmp_path), wdsaudio.Dataset(source), tolerance=1e-6)


def test_columns_that_look_like_instructions_pack_back_as_they_are(tmp_path):
    wdsaudio.pack([row(0), row(0), row(1)], tmp_path / "set", labels=["unused", "class1", "class0"])
    awkward = {"start": 0.001, "end": 0.002, "offset": 3, "sentence": "x", "feature": "a.npy", "path": "../b"}
    wdsaudio.annotate(tmp_path / "set", dict.fromkeys(keys(wdsaudio.Dataset(tmp_path / "set")), awkward))
    dataset = wdsaudio.Dataset(tmp_path / "set")
    assert f"{key(0)}~2" in dataset
    assert_same_clips(packed_back(dataset, tmp_path), dataset)


def test_an_edited_manifest_packs(dataset, tmp_path):
    manifest = tmp_path / "files/manifest.jsonl"
    wdsaudio.export(dataset[:3], manifest.parent)
    first, second, _ = map(json.loads, manifest.read_bytes().splitlines())
    manifest.write_text(f"{json.dumps(first | {'text': 'mended'})}\n{json.dumps(second | {'audio': None})}\n")
    with pytest.raises(wdsaudio.ManifestError, match=r"line 2.*needs text"):
        wdsaudio.pack(manifest, tmp_path / "again")
    wdsaudio.pack(manifest, tmp_path / "again", on_error="skip")
    assert wdsaudio.Dataset(tmp_path / "again").column("text").tolist() == ["mended"]
    manifest.unlink()
    with pytest.raises(wdsaudio.ManifestError, match="did not finish"):
        wdsaudio.pack(manifest.parent, tmp_path / "other")


@pytest.mark.parametrize("source", OLD_DATASETS[2:], ids=lambda path: path.name)
def test_windows_are_exported_without_loss(source, tmp_path):
    windows = wdsaudio.Dataset(source).windows(0.1)[::7]
    assert_same_clips(packed_back(windows, tmp_path), windows)


def test_the_command_copies_what_meets_a_condition(original, tmp_path):
    assert run("pack", original, tmp_path / "copy", "--where", "snr>=9.5") == 0
    assert keys(wdsaudio.Dataset(tmp_path / "copy")) == [key(38), key(39)]


@pytest.mark.parametrize("codes", [lambda n: np.full((n + 1, 8), n, np.uint16), lambda n: [n] * (n + 1)])
def test_a_dataset_without_audio_is_queried_inspected_and_copied(tmp_path, capsys, codes):
    folder = tmp_path / "set"
    rows = [{"id": key(n), "codes": codes(n), "text": f"words {n}", "label": "ab"[n % 2]} for n in range(5)]
    wdsaudio.pack(rows, folder, shuffle=False, shard_clips=2)
    wdsaudio.annotate(folder, {key(1): {"text": "mended"}})
    dataset = wdsaudio.Dataset(folder)
    assert "seconds" not in dataset.columns and not dataset[3].keys() & {"audio", "sample_rate"}
    assert np.array_equal(dataset[3]["codes"], codes(3)) and dataset._lengths("codes").tolist() == [
        1,
        2,
        3,
        4,
        5,
    ]
    assert run("info", folder) == run("verify", folder, "--decode") == 0
    assert "Length     no audio" in capsys.readouterr().out
    assert run("report", folder, "--out", tmp_path / "page.html") == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "mended" in page and "Suspect" not in page and "Durations" not in page
    assert run("verify", folder, "--against", folder) == 1 and "has none" in capsys.readouterr().err
    assert run("bench", folder) == 1 and "needs audio" in capsys.readouterr().err
    with pytest.raises(wdsaudio.SettingsError, match="needs audio"):
        dataset.windows(1)
    wdsaudio.pack(dataset[1:], tmp_path / "copy")
    assert_same_clips(wdsaudio.Dataset(tmp_path / "copy"), dataset[1:])
    assert_same_clips(packed_back(dataset, tmp_path), dataset)


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wdsaudio.pack(clips("shards", 30), "shards")
    names = run_examples("docs/editing.md")
    assert_same_clips(wdsaudio.Dataset("again"), names["clean"])
    assert names["batch"]["snr"].min() >= 10 and names["turns"][0]["text"] == "hello"
