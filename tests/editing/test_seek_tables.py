import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.editing.data import files, make, run
from wdsaudio._audio import probe
from wdsaudio._editing import seek_tables
from wdsaudio._format import ClipReader, open_index
from wdsaudio._storage import open_store

TESTS = Path(__file__).parents[1]


def layouts(folder):
    """For each clip, the layout that the index holds and the one that a pack would store today."""
    reader = ClipReader(open_index(open_store(folder)))
    for clip in range(reader.index.clips):
        shard, number, row = reader.place(clip)
        page = reader.page(shard, number)
        both = reader.audio(page, row, 0)[0], probe(bytes(reader.encoded(page, row, 0))).layout
        yield [(layout.codec, layout.detail, list(layout.seek)) for layout in both]


@pytest.fixture(params=["pinned/data/lossy", "compatibility/format_1/packed"])
def old(request, tmp_path):
    return shutil.copytree(TESTS / request.param, tmp_path / "old")


def test_an_old_dataset_gains_the_tables_of_a_new_pack(old, capsys):
    before, clips = files(old), list(wdsaudio.Dataset(old))
    lacking = sum(stored != fresh for stored, fresh in layouts(old))
    assert run("add-seek-tables", old) == 0
    assert lacking and f"for {lacking} audio files" in capsys.readouterr().out
    assert all(stored == fresh for stored, fresh in layouts(old))
    for clip, earlier in zip(wdsaudio.Dataset(old), clips, strict=True):
        # With its table, a clip of Opus goes to libopus, which rounds otherwise than FFmpeg.
        np.testing.assert_allclose(clip.pop("audio"), earlier.pop("audio"), rtol=0, atol=1e-6)
        np.testing.assert_equal(clip, earlier)
    after = files(old)
    assert [name for name in before if before[name] != after[name]] == ["index.json"]
    assert json.loads(after["index.json"])["version"] == 1 and run("verify", old) == 0
    assert run("add-seek-tables", old) == 0 and files(old) == after


def test_states_and_cached_audio_outlive_it(old, tmp_path):
    def loader():
        options = {"cache_dir": tmp_path / "cache", "cache_size": "100MB", "num_workers": 0}
        return wdsaudio.Loader(old, 1, seconds=0.05, sample_rate=48000, exact_crops=True, **options)

    with loader() as first:
        batches = iter(first)
        next(batches)
        state, rest = first.state_dict(), list(batches)
    assert run("add-seek-tables", old) == 0
    for tar in old.glob("*.tar"):
        tar.unlink()
    with loader() as second:
        second.load_state_dict(state)
        for batch, earlier in zip(second, rest, strict=True):
            assert batch["key"] == earlier["key"]
            np.testing.assert_allclose(batch["audio"], earlier["audio"], rtol=0, atol=1e-5)
        assert second.stats.retries == 0


def test_an_overwrite_removes_both_editions_of_a_sidecar(old, tmp_path):
    assert run("add-seek-tables", old) == 0
    assert files(make(old, 3, overwrite=True)) == files(make(tmp_path / "fresh", 3))


def test_a_clip_whose_length_changed_is_named_and_left_alone(old, monkeypatch, capsys):
    def shorter(data):
        found = probe(data)
        return found._replace(layout=found.layout._replace(frames=found.layout.frames - 1))

    before = files(old)
    monkeypatch.setattr(seek_tables, "probe", shorter)
    assert run("add-seek-tables", old) == 0
    assert "Pack them again" in capsys.readouterr().err and files(old) == before
