"""Wherever `compute` or `save` is stopped, the old or the new dataset opens whole, and a rerun finishes."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import wdsaudio
from tests.computing.models import OPTIONS, encode
from tests.crashes.operations import whole_dataset
from tests.crashes.stopping import stopped
from tests.editing.data import keys, make


def units(batch):
    return {
        name: value for name, value in encode(batch).items() if name in ("units", "units_lengths", "score")
    }


@pytest.mark.parametrize("how", ["kill", "full disk"])
@pytest.mark.parametrize("operation", ["compute", "save"])
def test_a_stop_at_any_file_operation_loses_nothing(operation, how, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    source, out = make(tmp_path / "source", 4, shard_clips=2), tmp_path / "out"

    def reset():
        shutil.rmtree(out, ignore_errors=True)
        if operation == "compute":
            shutil.copytree(source, out)

    def run():
        if operation == "compute":
            wdsaudio.compute(out, units, **OPTIONS)
        else:
            wdsaudio.Dataset(source).windows(0.05).save(out, overwrite=True)

    reset()
    old = whole_dataset(out)
    run()
    new, index = whole_dataset(out), (out / "index.json").read_bytes()
    for point in itertools.count():
        reset()
        if not stopped(run, out, point, how):
            break
        assert whole_dataset(out) in (old, new), point
        run()
        assert (whole_dataset(out), (out / "index.json").read_bytes()) == (new, index), point
        assert not list(out.glob("computing/*.json")), point
    assert point > 4


def test_of_two_saves_to_one_folder_one_wins_whole(dataset, tmp_path):
    def save(chosen):
        with suppress(wdsaudio.StorageError, wdsaudio.SettingsError):
            return keys(chosen.save(tmp_path / "saved"))

    with ThreadPoolExecutor(2) as pool:
        (winner,) = filter(None, pool.map(save, [dataset[:30], dataset[5:]]))
    assert [clip["key"] for clip in wdsaudio.Dataset(tmp_path / "saved")] == winner
