import shutil

import numpy as np
import pytest

import wdsaudio
from tests.computing.models import OPTIONS, encode
from tests.editing.data import OLD_DATASETS, assert_same_clips, key, keys, make, run
from tests.editing.test_sides import held_out

CHOICES = {
    "filter": lambda dataset: dataset.filter(where={"take": [1, 2, 4]})[2:],
    "side": lambda dataset: dataset.split(0.3, by="speaker")[0],
    "windows": lambda dataset: dataset[1:].windows(0.03, hop=0.02)[::2],
    "segments": lambda dataset: dataset.segments(
        [{"key": key(n // 2), "start": n % 2 / 200, "end": 0.015, "text": f"t{n}"} for n in range(80)]
    ),
}


@pytest.fixture(scope="module")
def source(original, tmp_path_factory):
    folder = shutil.copytree(original, tmp_path_factory.mktemp("source") / "set")
    wdsaudio.compute(wdsaudio.Dataset(folder)[:33], encode, **OPTIONS)
    wdsaudio.annotate(folder, {key(7): {"speaker": "s1"}})
    return wdsaudio.Dataset(folder)


@pytest.mark.parametrize("choice", CHOICES)
def test_a_saved_choice_is_that_choice(source, tmp_path, choice):
    chosen = CHOICES[choice](source)
    chosen.save(tmp_path / "saved")
    saved = wdsaudio.Dataset(shutil.move(tmp_path / "saved", tmp_path / "handed on"))
    assert_same_clips(saved, chosen)
    assert saved.table(list(chosen.columns)).equals(chosen.table()) and not list(tmp_path.glob("*/*.tar"))
    assert saved.column("digest").tolist() == chosen.column("digest").tolist()
    assert all(held_out(saved, by, 0.4) == held_out(chosen, by, 0.4) for by in ("key", "speaker"))
    assert_same_clips(saved[1::2].save(tmp_path / "twice"), chosen[1::2])
    assert run("verify", tmp_path / "handed on", "--decode") == 0


@pytest.mark.parametrize("choice", ["filter", "windows"])
def test_loading_computing_and_annotating_work_on_it(source, tmp_path, choice):
    def samples(batch):
        return {"samples": batch["audio"][:, 0], "samples_lengths": batch["lengths"]}

    chosen = CHOICES[choice](source)
    wdsaudio.compute(chosen.save(tmp_path), samples, 8, fields={"samples": wdsaudio.Field(rate=8000)})
    wdsaudio.annotate(tmp_path, {keys(chosen)[1]: {"note": "odd"}})
    saved = wdsaudio.Dataset(tmp_path)
    assert saved.column("note")[:2].tolist() == [None, "odd"] and "note" not in source.columns
    assert all(np.array_equal(clip["samples"], chosen[clip["key"]]["audio"][0]) for clip in saved)
    batches = list(wdsaudio.Loader(saved, 8, seconds=0.01, short="pad", columns=["samples"], num_workers=0))
    assert all(batch["samples"].tolist() == batch["audio"][:, 0].tolist() for batch in batches)
    with pytest.raises(wdsaudio.SettingsError, match=r"would lose its columns \['note', 'samples'\]"):
        chosen.save(tmp_path, overwrite=True)


@pytest.mark.parametrize("old", OLD_DATASETS, ids=lambda path: path.name)
def test_windows_of_every_codec_are_saved(old, tmp_path):
    windows = wdsaudio.Dataset(old).windows(0.1)[::9]
    assert_same_clips(windows.save(tmp_path), windows)


def test_a_source_that_is_replaced_or_gone_is_named(folder, tmp_path):
    wdsaudio.Dataset(folder)[:9].save(tmp_path / "saved")
    make(folder, range(50, 70), overwrite=True)
    for message in "has been replaced", "is gone":
        with pytest.raises(wdsaudio.StorageError, match=f"was saved from {folder}.*{message}"):
            wdsaudio.Dataset(tmp_path / "saved")[0]
        with pytest.raises(wdsaudio.StorageError, match=message):
            list(wdsaudio.Loader(tmp_path / "saved", 4, on_error="skip", num_workers=0))
        shutil.rmtree(folder, ignore_errors=True)


def test_only_an_earlier_save_is_replaced(folder, tmp_path):
    dataset = wdsaudio.Dataset(folder)
    both = wdsaudio.Dataset([dataset[:2], make(tmp_path / "more", [77])]).save(tmp_path / "saved")
    assert keys(both) == [key(0), key(1), key(77)] and both[2]["label"] == 7
    for clips, out, overwrite, message in [
        (dataset, folder, True, "already holds a dataset"),
        (dataset, tmp_path / "saved", False, "overwrite=True"),
        (wdsaudio.Dataset([dataset, dataset]), tmp_path / "new", False, "share keys"),
        (dataset[:0], tmp_path / "new", False, "No clip is chosen"),
    ]:
        with pytest.raises(wdsaudio.SettingsError, match=message):
            clips.save(out, overwrite=overwrite)
    both[2:].save(tmp_path / "saved", overwrite=True)
    assert wdsaudio.Dataset(tmp_path / "saved")[0]["key"] == key(77)
    assert len(list((tmp_path / "saved").iterdir())) == 3


def test_neighbouring_segments_are_joined_and_none_is_cut(tmp_path):
    wdsaudio.pack(
        [{"id": name, "audio": np.ones(9000, np.int16), "sample_rate": 1000} for name in "ab"],
        tmp_path / "set",
    )
    times = [(0, 1), (1.25, 2), (2, 2.75), (2.5, 3.5), (3.5, 4), (6, 6.5), (6.5, 7), (7, 7.25)]
    rows = [
        {"key": "a", "start": start, "end": end, "text": f" w{n}"} for n, (start, end) in enumerate(times)
    ]
    segments = wdsaudio.Dataset(tmp_path / "set").segments([*rows, rows[0] | {"key": "b"}])
    joined = segments.filter(where={"text": lambda text: text != " w6"}).joined(max_seconds=3, max_gap=1)
    assert sorted(joined.table(["key", "text", "previous_text"]).to_pandas().values.tolist()) == [
        ["a@0-2000", "w0 w1", ""],
        ["a@2000-4000", "w2 w3 w4", "w0 w1"],
        ["a@6000-6500", "w5", "w2 w3 w4"],
        ["a@7000-7250", "w7", ""],
        ["b@0-1000", "w0", ""],
    ]
    events = [{"start": start - 2, "end": end - 2, "text": f" w{n}"} for n, (start, end) in enumerate(times)][
        2:5
    ]
    for clips in joined, joined.save(tmp_path / "saved"):
        assert clips["a@2000-4000"]["segments"] == events
        (batch,) = wdsaudio.Loader(clips[["a@2000-4000"]], 1, num_workers=0)
        assert batch["segments"] == [events]
    assert sum(map(len, joined.split(0.5))) == 5
    with pytest.raises(wdsaudio.SettingsError, match="what segments"):
        wdsaudio.Dataset(tmp_path / "set").joined(30)


def test_a_save_keeps_an_array_that_annotate_added(dataset, tmp_path):
    wdsaudio.annotate(dataset[:2].save(tmp_path), {key(0): {"vector": np.ones(3)}})
    with pytest.raises(wdsaudio.SettingsError, match=r"would lose its columns \['vector'\]"):
        dataset.save(tmp_path, overwrite=True)
