import json
import tarfile

import numpy as np
import pytest

import wdsaudio
from tests.editing.data import OLD_DATASETS, assert_same_clips, files, key, keys, make, run
from tests.loading.data import row
from wdsaudio._audio import probing


def members(folder):
    found = {}
    for path in sorted(folder.glob("*.tar")):
        with tarfile.open(path) as tar:
            found |= {member.name: tar.extractfile(member).read() for member in tar}
    return found


def test_a_copy_has_the_chosen_bytes_and_the_current_columns(folder, tmp_path, monkeypatch):
    wdsaudio.annotate(folder, {key(30): {"text": "mended", "label": "owl"}})
    chosen = wdsaudio.Dataset(folder).filter(where={"take": [0, 1]})
    with monkeypatch.context() as patch:
        patch.setattr(probing, "_measure", None)
        summary = wdsaudio.pack(chosen, tmp_path / "copy", shard_clips=5)
    assert (summary.clips, summary.shards, summary.seconds) == (16, 4, pytest.approx(chosen.durations.sum()))
    assert_same_clips(wdsaudio.Dataset(tmp_path / "copy"), chosen)
    old, new = members(folder), members(tmp_path / "copy")
    assert [name for name in new if new[name] != old[name]] == [f"{key(30)}.json", f"{key(30)}.cls"]
    assert (json.loads(new[f"{key(30)}.json"])["text"], new[f"{key(30)}.cls"]) == ("mended", b"10")
    assert json.loads((tmp_path / "copy/index.json").read_text())["version"] == 1
    assert run("verify", tmp_path / "copy", "--decode") == 0


@pytest.mark.parametrize("source", OLD_DATASETS, ids=lambda path: path.name)
def test_the_first_releases_datasets_can_be_copied(source, tmp_path):
    wdsaudio.pack(wdsaudio.Dataset(source), tmp_path)
    assert_same_clips(wdsaudio.Dataset(tmp_path), wdsaudio.Dataset(source))


def test_datasets_are_joined_and_appended_with_distinct_keys(dataset, tmp_path, caplog):
    other = make(tmp_path / "other", [0, 50], labels=["owl", "class0"])
    wdsaudio.pack(wdsaudio.Dataset([other, dataset[:2]]), tmp_path / "copy")
    wdsaudio.pack(dataset[:4:3], tmp_path / "copy", append=True)
    copy = wdsaudio.Dataset(tmp_path / "copy")
    assert [name.partition("~")[0] for name in keys(copy)] == list(map(key, [0, 50, 0, 1, 3]))
    assert len(set(keys(copy))) == 5 and "get a suffix: 1" in caplog.text
    assert copy.labels[:3] == ["owl", "class0", "class1"] and copy.column("label").tolist() == [1, 1, 1, 2, 4]


@pytest.mark.parametrize(
    "change",
    [lambda at: wdsaudio.annotate(at, {key(3): {"mos": 2}}), lambda at: make(at, [41], append=True)],
    ids=["annotate", "append"],
)
def test_pruning_in_place_never_erases_a_change_made_since_opening(folder, change):
    opened = wdsaudio.Dataset(folder)
    change(folder)
    before = files(folder)
    with pytest.raises(wdsaudio.SettingsError, match="Open it again"):
        wdsaudio.pack(opened[:30], folder, overwrite=True)
    assert files(folder) == before


def test_a_dataset_is_pruned_in_place(folder, dataset):
    wdsaudio.annotate(folder, {key(3): {"mos": 2}})
    wdsaudio.pack(wdsaudio.Dataset(folder)[::3], folder, overwrite=True)
    pruned = wdsaudio.Dataset(folder)
    assert keys(pruned) == keys(dataset[::3]) and pruned[1]["mos"] == 2


def test_a_copy_can_group_clips(dataset, tmp_path):
    wdsaudio.pack(dataset, tmp_path, group_by="speaker")
    speakers = wdsaudio.Dataset(tmp_path).column("speaker")
    assert len(speakers) == 40 and np.count_nonzero(speakers[1:] != speakers[:-1]) == 6


def test_damage_is_never_copied(folder, tmp_path):
    data = bytearray((folder / "shard-000001.tar").read_bytes())
    data[600] ^= 1
    (folder / "shard-000001.tar").write_bytes(data)
    with pytest.raises(wdsaudio.DataError, match=key(11)):
        wdsaudio.pack(wdsaudio.Dataset(folder), tmp_path / "copy")
    assert not (tmp_path / "copy/index.json").exists()


def test_what_cannot_be_copied_is_refused(dataset, tmp_path):
    wdsaudio.pack([row(0)], tmp_path / "plain")
    for source, message in [
        (dataset[:0], "No clip is chosen"),
        (dataset.windows(1), "export"),
        (wdsaudio.Dataset([dataset, tmp_path / "plain"]), "Keep them apart"),
    ]:
        with pytest.raises(wdsaudio.SettingsError, match=message):
            wdsaudio.pack(source, tmp_path / "copy")
    assert not (tmp_path / "copy").exists()
