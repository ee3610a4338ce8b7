"""No command drops, doubles or renames what a user has stored."""

import fcntl
import json
import os
import tarfile

import pytest
import webdataset

import wdsaudio
from tests.foreign.tars import sound, write_tar
from tests.packing.helpers import by_key, encoded, keys, make_set, rows, snapshot
from wdsaudio._format import locations
from wdsaudio._ingest.packing import destination


def test_the_lock_is_on_a_file_that_is_open_for_writing(manifest, out, monkeypatch):
    """NFS carries no other lock from one host to the next."""
    locked, flock = [], fcntl.flock

    def record(descriptor, operation):
        number = descriptor if isinstance(descriptor, int) else descriptor.fileno()
        locked.append(fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE)
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", record)
    wdsaudio.pack(manifest, out)
    assert set(locked) == {os.O_RDWR}
    assert not list(out.glob(".*lock*"))


@pytest.mark.parametrize("same_rows", [False, True])
def test_a_losing_append_deletes_nothing_where_locks_do_not_hold(out, monkeypatch, same_rows):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    old, new = rows("ab"), rows("abcdef")[2:]
    wdsaudio.pack(old, out)

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(destination.Destination, "publish", stop)
        wdsaudio.pack(new, out, append=True, shard_clips=1)

    def slow_rows():
        """The loser has seen the winner at work, and the winner publishes while it reads its rows."""
        wdsaudio.pack(new, out, append=True, shard_clips=1)
        yield from new if same_rows else rows("abcdefg")[6:]

    with pytest.raises(wdsaudio.StorageError, match="Another writer"):
        wdsaudio.pack(slow_rows(), out, append=True, shard_clips=1)
    assert sorted(keys(out)) == [f"c{n}" for n in range(6)]


def test_overwrite_stops_before_annotations_and_both_its_cures_work(manifest, out, tmp_path):
    wdsaudio.pack(manifest, out)
    wdsaudio.annotate(out, {"clips/3": {"score": 0.5}})
    wdsaudio.pack(manifest, tmp_path / "other")
    before = snapshot(out)
    for source in manifest, wdsaudio.Dataset(tmp_path / "other"):
        with pytest.raises(wdsaudio.SettingsError, match=r"\['score'\].*another folder.*delete") as caught:
            wdsaudio.pack(source, out, overwrite=True)
    assert snapshot(out) == before
    [file] = [word.rstrip(".") for word in str(caught.value).split() if ".parquet" in word]
    wdsaudio.annotate(tmp_path / "other", file)
    assert by_key(tmp_path / "other")["clips/3"]["score"] == 0.5

    wdsaudio.pack(wdsaudio.Dataset(tmp_path / "other"), tmp_path / "other", overwrite=True)
    assert by_key(tmp_path / "other")["clips/3"]["score"] == 0.5
    (out / "index.json").unlink()
    assert wdsaudio.pack(manifest, out, overwrite=True).clips == 12


@pytest.mark.parametrize("document", [[{"path": "a.wav"}], {"fingerprint": "", "shards": [], "version": 99}])
def test_an_index_json_of_another_program_or_release_is_never_replaced(manifest, out, tmp_path, document):
    wdsaudio.pack(manifest, tmp_path / "tars")
    out.mkdir()
    (out / "index.json").write_text(json.dumps(document))
    for write, source in (wdsaudio.pack, manifest), (wdsaudio.index, tmp_path / "tars/shard-000000.tar"):
        with pytest.raises(wdsaudio.StorageError, match="another program or a newer wdsaudio"):
            write(source, out, overwrite=True)
    assert json.loads((out / "index.json").read_text()) == document


def columns(source):
    return {key: (clip["label"], clip.get("score")) for key, clip in by_key(source).items()}


def test_the_tars_of_a_merged_and_annotated_dataset_keep_its_ids_and_values(tmp_path, out):
    manifest = make_set(tmp_path / "source", 6)
    for part in range(2):
        wdsaudio.pack(manifest, out, part=(part, 2), labels="eel,owl,dog,cat,bat")
    wdsaudio.merge(out)
    wdsaudio.annotate(out, {"clips/3": {"score": 0.5, "label": "yak"}})
    labels, expected = wdsaudio.Dataset(out).labels, columns(out)
    tars = [str(path) for path in sorted(out.rglob("*.tar"))]
    assert (wdsaudio.Dataset(tars).labels, columns(tars)) == (labels, expected)
    assert columns(tars[1]).items() < expected.items()
    wdsaudio.index(tars, tmp_path / "apart")
    next(out.rglob("*.clips")).unlink()  # The usual reason to index again.
    for _ in range(2):
        wdsaudio.index(tars[::-1], out, overwrite=True)
    for folder in out, tmp_path / "apart":
        assert (wdsaudio.Dataset(folder).labels, columns(folder)) == (labels, expected)


def test_indexing_more_tars_keeps_ids_and_annotations_though_keys_change(tmp_path, out):
    def tar(name, labels, seed):
        files = [(f"{n}.wav", sound(seed + n)) for n in range(len(labels))]
        files += [(f"{n}.json", json.dumps({"label": label}).encode()) for n, label in enumerate(labels)]
        return write_tar(tmp_path / name, files)

    first, second = tar("a.tar", ["dog", "eel"], 0), tar("b.tar", ["cat", "dog"], 5)
    wdsaudio.index(first, out)
    wdsaudio.annotate(out, {"1": {"score": 2}})
    wdsaudio.index([second, first], out, overwrite=True)
    assert list(wdsaudio.Dataset(out).labels) == ["dog", "eel", "cat"]
    assert {key: score for key, (_, score) in columns(out).items() if score == 2} == {"a.tar/1": 2}

    tar("a.tar", ["dog", "eel"], 9)
    with pytest.raises(wdsaudio.SettingsError, match=r"a.tar has changed since its clips were annotated"):
        wdsaudio.index([second, first], out, overwrite=True)


def test_the_same_append_twice_adds_its_clips_once(out, tmp_path):
    wdsaudio.pack(rows("ab"), out)
    other_audio = [{"id": "c0", "audio": encoded(9), "label": "a"}]
    new = rows("abc")
    assert wdsaudio.pack(new, out, append=True).clips == 1
    before = snapshot(out)
    again = wdsaudio.pack(new, out, append=True)
    assert (again.clips, again.present, snapshot(out)) == (0, 3, before)
    assert "present  3" in str(again)
    for added in 1, 0:
        assert wdsaudio.pack(other_audio, out, append=True).clips == added
    wdsaudio.pack(rows("abcd"), tmp_path / "more")
    for added in 1, 0:
        summary = wdsaudio.pack(wdsaudio.Dataset(tmp_path / "more"), out, append=True)
        assert (summary.clips, summary.present) == (added, 4 - added)
    assert sorted(keys(out)) == ["c0", "c0~v3", "c1", "c2", "c3"]


def test_a_clip_stays_present_when_it_gains_columns_or_is_corrected(out, caplog):
    clips = [row | {"text": "teh"} for row in rows("ab")] * 2
    wdsaudio.pack(clips, out)
    wdsaudio.annotate(out, {"c0": {"snr": 5}})
    wdsaudio.pack(wdsaudio.Dataset(out), out, overwrite=True)
    wdsaudio.annotate(out, {"c0": {"text": "the"}})
    caplog.clear()
    for source in clips, wdsaudio.Dataset(out):
        assert wdsaudio.pack(source, out, append=True).present == 4
    assert not caplog.text
    assert wdsaudio.pack([clips[1] | {"text": "another caption"}], out, append=True).clips == 1


def test_keys_of_other_programs_are_kept_under_safe_member_names(tmp_path, out):
    names = ["../../up", "take.1", "take.2", "take_1", "/root", "__meta__/a"]
    files = [
        (f"{name}.{kind}", data)
        for n, name in enumerate(names)
        for kind, data in (("wav", sound(n)), ("txt", b"t"))
    ]
    source = wdsaudio.Dataset(write_tar(tmp_path / "a.tar", files))
    wdsaudio.pack(source, out)
    wdsaudio.export(source, tmp_path / "exported")
    wdsaudio.pack(tmp_path / "exported", tmp_path / "again")
    for folder in out, tmp_path / "again":
        tar = folder / "shard-000000.tar"
        assert sorted(keys(folder)) == sorted(keys(tar)) == sorted(names)
        with tarfile.open(tar) as members:
            assert not [name for name in members.getnames() if name[0] in "/." or name.count(".") > 1]
        with open(tar, "rb") as stream:
            found = webdataset.tariterators.tar_file_expander([{"url": "", "stream": stream}])
            groups = list(webdataset.tariterators.group_by_keys(found))
        assert [{"wav", "json"} <= group.keys() for group in groups] == [True] * len(names)


@pytest.mark.parametrize("pattern", ["shard-{0..999999999}.tar", "a_OP_99999999999999999999..0_CL_.tar"])
def test_a_huge_range_is_refused_at_once(out, pattern, monkeypatch):
    monkeypatch.setattr(locations, "braceexpand", None)  # It would fill the machine's memory.
    with pytest.raises(wdsaudio.SettingsError, match="at most 1,000,000 files"):
        wdsaudio.index(pattern, out)
