import errno
import io
import tarfile
from contextlib import nullcontext

import pytest

import wdsaudio
from tests.packing.helpers import by_key, encoded, keys, make_set, rows, snapshot
from wdsaudio._format import check_not_replaced, open_index
from wdsaudio._storage import open_store


def foreign_tar(path):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as tar:
        info = tarfile.TarInfo("theirs.wav")
        info.size = len(encoded(0))
        tar.addfile(info, io.BytesIO(encoded(0)))
    return path.read_bytes()


def test_append_keeps_ids_keys_files_and_readers(manifest, out):
    wdsaudio.pack(manifest, out, shard_clips=5)
    before, old = snapshot(out), by_key(out)
    inodes = {path: path.stat().st_ino for path in out.iterdir() if path.name != "index.json"}
    reader = iter(wdsaudio.Dataset(out))
    read = [next(reader)["key"]]

    more = make_set(manifest.parent, 4, ("ant", "dog"), start=10, name="more.txt")
    summary = wdsaudio.pack(more, out, append=True)
    assert (summary.clips, summary.labels) == (4, ("cat", "dog", "eel", "ant"))
    assert read + [clip["key"] for clip in reader] == list(old)
    assert {path: path.stat().st_ino for path in inodes} == inodes
    assert [name for name, data in before.items() if snapshot(out)[name] != data] == ["index.json"]
    assert {key: clip["label"] for key, clip in by_key(out).items()} == {
        **{key: clip["label"] for key, clip in old.items()},
        "clips/10~v2": 3,
        "clips/11~v2": 3,
        "clips/12": 1,
        "clips/13": 1,
    }


def test_append_warns_of_keys_that_are_there(manifest, out, caplog):
    wdsaudio.pack(manifest, out)
    wdsaudio.pack(make_set(manifest.parent, frames=900), out, append=True)
    assert "are added under a new key: 12" in caplog.text


@pytest.mark.parametrize(
    ("first", "second", "names", "last"),
    [
        ([0, 1], [3], ("0", "1", "2", "3"), 3),
        ([0, 2], ["01"], ("0", "1", "2"), 1),
        (["b"], ["7"], ("b", "7"), 1),
        (["0.5"], ["2"], (), 2.0),
    ],
)
def test_append_reads_labels_as_the_dataset_does(out, first, second, names, last):
    wdsaudio.pack(rows(first), out)
    assert wdsaudio.pack(rows(second), out, append=True).labels == names
    assert wdsaudio.Dataset(out)[-1]["label"] == last


@pytest.mark.parametrize(
    ("clips", "options", "message"),
    [
        ([{"audio": encoded(0)}], {}, "no label"),
        (rows([["a", "b"]]), {}, "is a list"),
        (rows(["1"]), {"label_type": "number"}, "of the kind 'class'"),
        (rows("a"), {"labels": "b,a"}, "keeps the dataset's label ids"),
        ([rows("a")[0] | {"clean": encoded(1)}], {"audio_column": "audio,clean"}, "'clean'"),
        (
            [*rows("abab"), {"audio": b"not audio", "label": "a"}],
            {"shard_clips": 1, "shuffle": False},
            "item 4",
        ),
    ],
)
def test_a_failed_append_changes_nothing(out, clips, options, message):
    wdsaudio.pack(rows("ab"), out)
    before = snapshot(out)
    with pytest.raises(wdsaudio.Error, match=message):
        wdsaudio.pack(clips, out, append=True, **options)
    assert snapshot(out) == before


@pytest.mark.parametrize("dry_run", [False, True])
def test_append_needs_a_dataset(manifest, out, dry_run):
    with pytest.raises(wdsaudio.SettingsError, match=r"no dataset in .* Leave out append=True"):
        wdsaudio.pack(manifest, out, append=True, dry_run=dry_run)
    wdsaudio.pack(manifest, out, dry_run=dry_run)
    assert (out / "index.json").exists() != dry_run


def test_each_append_has_its_own_list_of_rejected_rows(out):
    clips = [*rows("a"), {"audio": b"not audio", "label": "a"}]
    first = wdsaudio.pack(clips, out, on_error="skip")
    second = wdsaudio.pack([*rows("aa"), clips[1]], out, on_error="skip", append=True)
    assert (first.rejected_file, second.rejected_file) == (
        f"{out}/rejected.jsonl",
        f"{out}/rejected-000001.jsonl",
    )


@pytest.mark.parametrize("old_shard_clips", [1, 50])
@pytest.mark.parametrize("damaged", [False, True])
def test_overwrite_ends_as_a_fresh_pack_and_spares_other_files(
    manifest, out, tmp_path, old_shard_clips, damaged
):
    wdsaudio.pack(
        [*rows("abcde"), {"audio": b"x", "label": "a"}], out, shard_clips=old_shard_clips, on_error="skip"
    )
    others = {"notes.txt": b"mine", "backup.tar": (out / "shard-000000.tar").read_bytes()}
    if damaged:  # Without the index, nothing says whose these are.
        others |= {name: data for name, data in snapshot(out).items() if name.endswith((".bin", ".jsonl"))}
        (out / "index.json").write_text("{")
    for name, data in others.items():
        (out / name).write_bytes(data)
    wdsaudio.pack(manifest, out, shard_clips=4, overwrite=True)
    wdsaudio.pack(manifest, tmp_path / "fresh", shard_clips=4)
    assert snapshot(out) == snapshot(tmp_path / "fresh") | others


def test_a_failed_overwrite_keeps_the_old_dataset(manifest, out):
    wdsaudio.pack(rows("ab"), out)
    before = snapshot(out)
    (manifest.parent / "clips/11.wav").write_bytes(b"not audio")
    with pytest.raises(wdsaudio.ManifestError, match="line 12"):
        wdsaudio.pack(manifest, out, overwrite=True, shard_clips=2, shuffle=False)
    assert snapshot(out) == before


def test_foreign_tars_are_never_replaced(manifest, out):
    theirs = foreign_tar(out / "shard-000000.tar")
    with pytest.raises(wdsaudio.SettingsError, match=r"already holds shard-000000\.tar"):
        wdsaudio.pack(manifest, out)
    wdsaudio.index(str(out / "shard-000000.tar"), out)
    wdsaudio.pack([{"audio": encoded(1), "id": "ours"}], out, append=True)
    assert keys(out) == ["theirs", "ours"]
    wdsaudio.pack(manifest, out, overwrite=True)
    assert len(keys(out)) == 12
    assert (out / "shard-000000.tar").read_bytes() == theirs
    assert sorted(path.name for path in out.glob("*.tar")) == ["shard-000000.tar", "shard-000001.tar"]


def test_overwrite_spares_the_tars_of_another_dataset_that_the_index_points_at(manifest, out, tmp_path):
    wdsaudio.pack(rows("ab"), tmp_path / "other")
    before = snapshot(tmp_path / "other")
    wdsaudio.index(str(tmp_path / "other" / "shard-000000.tar"), out)
    wdsaudio.pack(manifest, out, overwrite=True)
    assert snapshot(tmp_path / "other") == before
    wdsaudio.pack(manifest, tmp_path / "fresh")
    assert snapshot(out) == snapshot(tmp_path / "fresh")


def test_without_hard_links_an_overwrite_keeps_its_later_numbers(manifest, out, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("os.link", refuse)
    wdsaudio.pack(rows("ab"), out)
    wdsaudio.pack(manifest, out, overwrite=True)
    assert len(keys(out)) == 12
    assert list(snapshot(out))[1:] == ["index.json", "shard-000001.clips", "shard-000001.tar"]


@pytest.mark.parametrize("change", ["append", "overwrite", "same"])
def test_a_replaced_dataset_is_told_from_one_that_grew(manifest, out, change):
    wdsaudio.pack(manifest, out)
    index = open_index(open_store(out))
    wdsaudio.pack(
        manifest if change == "same" else rows(["cat"]), out, **{change.replace("same", "overwrite"): True}
    )
    with (
        pytest.raises(wdsaudio.StorageError, match="was replaced") if change == "overwrite" else nullcontext()
    ):
        check_not_replaced(index)


@pytest.fixture
def annotated(out):
    wdsaudio.pack(rows("ab"), out, shuffle=False)
    for score in 1, 2:
        wdsaudio.annotate(out, [{"key": "c0", "score": score}, {"key": "c1", "score": 5}])
    return out


def test_append_keeps_annotations(annotated):
    wdsaudio.pack([{"id": "new", "audio": encoded(3), "label": "a"}], annotated, append=True)
    assert [clip.get("score") for clip in wdsaudio.Dataset(annotated)] == [2, 5, None]


@pytest.mark.parametrize("new_clips", [1, 12])
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_loader_says_that_its_dataset_was_replaced(manifest, out, new_clips, on_error):
    wdsaudio.pack(manifest, out, shard_clips=2)
    loader = wdsaudio.Loader(out, 2, on_error=on_error)
    wdsaudio.pack(rows("a" * new_clips), out, shard_clips=2, overwrite=True)
    with pytest.raises(wdsaudio.StorageError, match="was replaced after it had been opened"):
        list(loader)
