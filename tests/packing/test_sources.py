"""Packing from archives, Parquet files, buckets and the web, within a bounded scratch space."""

import io
import json
import re
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import wdsaudio
from tests.packing.helpers import by_key, encoded, keys, noise, rejected, snapshot, stored
from tests.storage.archives import archive_bytes, write_archive
from tests.storage.conftest import bucket, hub, no_real_credentials, s3, web, website  # noqa: F401
from tests.storage.hub import REPOSITORY
from wdsaudio._base import scratch
from wdsaudio._ingest.packing import cuts, fetching, sharding, shuffling

# ruff: noqa: F811  # The fixtures are imported.

CLIPS = {f"clips/{n}.wav": encoded(n, 4000) for n in range(48)}  # 8 kB each.
LIST = "".join(f"{name}|s{n // 6}\n" for n, name in enumerate(CLIPS)).encode()


def assert_holds_the_clips(out):
    clips = by_key(out)
    assert sorted(clips) == sorted(name[:-4] for name in CLIPS)
    for key, clip in clips.items():
        number = int(key.partition("/")[2])
        assert np.array_equal(np.asarray(clip["audio"])[0] * 32768, noise(number, 4000)[:, 0])
        assert clip["label"] == number // 6


def parquet_files(count):
    rows = [
        {"audio": {"bytes": CLIPS[name], "path": name}, "label": f"s{n // 6}"} for n, name in enumerate(CLIPS)
    ]
    for number in range(count):
        file, size = io.BytesIO(), len(rows) // count
        table = pa.Table.from_pylist(rows[number * size : (number + 1) * size])
        pq.write_table(table, file, row_group_size=2, write_statistics=["label"])
        yield f"train-{number}.parquet", file.getvalue()


def fetched(site, name):
    return sum(request.bytes for request in site.proxy.traffic() if re.fullmatch(name, request.name))


@pytest.fixture
def plain(tmp_path):
    """The same clips, packed from a directory."""
    (tmp_path / "source/clips").mkdir(parents=True)
    for name, data in {**CLIPS, "list.txt": LIST}.items():
        (tmp_path / "source" / name).write_bytes(data)
    wdsaudio.pack(tmp_path / "source/list.txt", tmp_path / "plain")
    return snapshot(tmp_path / "plain")


@pytest.fixture
def on_disk(monkeypatch):
    """The most bytes that waited in a file."""
    most, put, store = [0], scratch.Shelf.put, shuffling._Shuffler._store

    def watched(shelf, *item):
        put(shelf, *item)
        most[0] = max(most[0], shelf.nbytes)

    def stored_at(*clip):
        most[0] = max(most[0], sum(extent := store(*clip)))
        return extent

    monkeypatch.setattr(scratch.Shelf, "put", watched)
    monkeypatch.setattr(shuffling._Shuffler, "_store", stored_at)
    return most


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip"])
def test_an_archive_packs_to_the_same_bytes_as_its_folder(plain, tmp_path, out, kind):
    archive = write_archive(
        tmp_path / f"x.{kind}", {f"top/{n}": d for n, d in {**CLIPS, "list.txt": LIST}.items()}
    )
    wdsaudio.pack(f"{archive}/top/list.txt", out)
    assert snapshot(out) == plain


def test_a_bucket_and_the_hub_serve_as_folders(plain, bucket, hub, website, tmp_path):
    (website.folder / "clips").mkdir()
    for name, data in {**CLIPS, "list.txt": LIST}.items():
        bucket.put(name, data)
        website.put(name, data)
    places = {"s3": (bucket.url, bucket.options), "hf": (REPOSITORY, hub.options), "web": (website.url, None)}
    for name, (url, options) in places.items():
        wdsaudio.pack(f"{url}/list.txt", tmp_path / name, storage_options=options)
        assert snapshot(tmp_path / name) == plain


def test_an_option_cannot_go_to_two_kinds_of_storage(hub, website):
    with pytest.raises(wdsaudio.SettingsError, match=r'both hf:// and s3://.*\["s3"\]\["endpoint"\]'):
        wdsaudio.pack(f"{REPOSITORY}/list.txt", "s3://audio/a", storage_options={"endpoint": hub.url})


@pytest.mark.parametrize(("list_is_apart", "passes"), [(True, 1), (False, 2)])
def test_a_compressed_archive_is_read_at_most_twice(website, tmp_path, out, list_is_apart, passes):
    website.put("x.tar.gz", data := archive_bytes("tar.gz", {**CLIPS, "list.txt": LIST}))
    (tmp_path / "list.txt").write_bytes(LIST)
    url = f"{website.url}/x.tar.gz"
    if list_is_apart:
        wdsaudio.pack(tmp_path / "list.txt", out, root=f"{url}?sig=hunter2")
    else:
        wdsaudio.pack(f"{url}/list.txt?sig=hunter2", out)
    assert_holds_the_clips(out)
    assert fetched(website, "x.tar.gz") < (passes + 0.05) * len(data)
    assert not [path for path in out.iterdir() if b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("source", ["archive", "parquet"])
def test_a_source_sorted_by_speaker_is_shuffled_within_the_scratch_space(tmp_path, out, on_disk, source):
    (tmp_path / "data").mkdir()
    for name, data in parquet_files(4):
        (tmp_path / "data" / name).write_bytes(data)
    archive = write_archive(tmp_path / "x.tar.gz", {"list.txt": LIST, **CLIPS})
    manifest = f"{archive}/list.txt" if source == "archive" else tmp_path / "data"
    wdsaudio.pack(manifest, out, scratch_size="280kB", num_workers=1)
    wdsaudio.pack(manifest, tmp_path / "again", scratch_size="280kB", num_workers=3)
    assert_holds_the_clips(out)
    assert snapshot(out) == snapshot(tmp_path / "again")
    assert 100_000 < on_disk[0] < 280_000
    speakers = [fields["label"] for fields in stored(out).values()]
    assert len(list(groupby(speakers))) > 24  # The source has 8 runs of one speaker.


def test_no_shuffle_keeps_the_order_of_the_list_or_says_why_not(tmp_path, out):
    archive = write_archive(tmp_path / "x.tar.gz", {"list.txt": LIST, **dict(reversed(CLIPS.items()))})
    with pytest.raises(wdsaudio.SettingsError, match=r"another order.*scratch_size"):
        wdsaudio.pack(f"{archive}/list.txt", out, shuffle=False, scratch_size="200kB")
    wdsaudio.pack(f"{archive}/list.txt", out, shuffle=False)
    assert keys(out) == [name[:-4] for name in CLIPS]


def split_corpus(website, source):
    """Four source files on the web, and the arguments that pack them."""
    if source == "parquet":
        for name, data in parquet_files(4):
            website.put(name, data)
        return f"{website.url}/train-{{0..3}}.parquet"
    lines = []
    for number in range(4):
        own = dict(list(CLIPS.items())[12 * number : 12 * (number + 1)])
        website.put(f"train-{number}.tar.gz", archive_bytes("tar.gz", own))
        for name in own:
            path, label = f"train-{number}.tar.gz/{name}", f"s{int(name[6:-4]) // 6}"
            lines.append(json.dumps({"id": name[:-4], "path": path, "label": label}))
    website.put("list.jsonl", "\n".join(lines).encode())
    return f"{website.url}/list.jsonl"


@pytest.fixture
def audio_reads(monkeypatch):
    """The source files from which audio was fetched."""
    names, cells, members = [], fetching.read_cells, fetching.StreamedTar.members
    monkeypatch.setattr(
        fetching,
        "read_cells",
        lambda f, name, groups, *rest: names.extend([name] * len(groups)) or cells(f, name, groups, *rest),
    )
    monkeypatch.setattr(
        fetching.StreamedTar, "members", lambda tar: names.append(tar.location) or members(tar)
    )
    return names


@pytest.mark.parametrize("source", ["archives", "parquet"])
def test_a_stopped_pack_fetches_only_what_it_had_not_finished(
    website, tmp_path, out, monkeypatch, audio_reads, source
):
    manifest, options = split_corpus(website, source), {"scratch_size": "250kB", "shard_clips": 5}
    wdsaudio.pack(manifest, tmp_path / "whole", **options)
    whole, write_shard = len(audio_reads), sharding.write_shard

    def stop(store, number, *rest):
        if number == 8:
            raise KeyboardInterrupt
        return write_shard(store, number, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sharding, "write_shard", stop)
        wdsaudio.pack(manifest, out, **options)
    audio_reads.clear()
    wdsaudio.pack(manifest, out, **options)
    assert 0 < len(audio_reads) <= whole / 2
    assert snapshot(out) == snapshot(tmp_path / "whole")
    assert_holds_the_clips(out)


@pytest.mark.parametrize("source", ["archives", "parquet"])
def test_parts_divide_the_source_files(website, tmp_path, out, audio_reads, source):
    manifest, seen = split_corpus(website, source), []
    for part in range(2):
        audio_reads.clear()
        assert wdsaudio.pack(manifest, out, part=(part, 2)).clips == 24
        seen.append(set(audio_reads[source == "archives" :]))  # The list is described by a look at the first.
    wdsaudio.merge(out)
    assert (len(seen[0]), len(seen[1]), seen[0] & seen[1]) == (2, 2, set())
    assert_holds_the_clips(out)


def test_one_parquet_file_is_divided_by_row_groups_and_one_archive_not_at_all(tmp_path, out):
    (tmp_path / "a.parquet").write_bytes(next(parquet_files(1))[1])
    parts = [wdsaudio.pack(tmp_path / "a.parquet", out, part=(n, 2), scratch_size="500kB") for n in range(2)]
    assert [part.clips for part in parts] == [24, 24]
    archive = write_archive(tmp_path / "x.tar.gz", {"list.txt": LIST, **CLIPS})
    with pytest.raises(wdsaudio.SettingsError, match="only be read from its start"):
        wdsaudio.pack(f"{archive}/list.txt", tmp_path / "other", part=(0, 2))


def test_a_file_that_an_archive_lacks_is_a_bad_row_and_damage_is_never_skipped(tmp_path, out):
    (tmp_path / "list.txt").write_bytes(LIST + b"clips/none.wav|s0\n")
    archive = write_archive(tmp_path / "x.tar.gz", CLIPS)
    [fault] = rejected(wdsaudio.pack(tmp_path / "list.txt", out, root=archive, on_error="skip"))
    assert (fault["row"], "no such file" in fault["cause"]) == ("clips/none.wav", True)
    assert_holds_the_clips(out)

    data = archive.read_bytes()
    archive.write_bytes(data[:-8] + bytes(4) + data[-4:])  # Only the checksum at its end tells.
    with pytest.raises(wdsaudio.DataError, match=r"x\.tar\.gz is damaged"):
        wdsaudio.pack(tmp_path / "list.txt", tmp_path / "bad", root=archive, on_error="skip", shard_clips=4)
    assert not (tmp_path / "bad").exists()


def stems(songs, order):
    names = [(song, field) for song in range(songs) for field in ("mixture", "bass")]
    return {
        f"s{song}/{field}.wav": encoded(2 * song + (field == "bass"), 4000)
        for song, field in sorted(names, key=order)
    }


def test_the_files_of_one_clip_are_joined_as_they_come_by(tmp_path, out, on_disk):
    options = {"audio_column": "mixture", "scratch_size": "150kB"}
    near = write_archive(tmp_path / "near.tar.gz", stems(20, lambda name: name))
    wdsaudio.pack(f"{near}/{{id}}/{{field}}.wav", out, **options)
    assert on_disk[0] < 75_000
    for key, clip in by_key(out).items():
        assert np.array_equal(np.asarray(clip["bass"])[0] * 32768, noise(2 * int(key[1:]) + 1, 4000)[:, 0])

    apart = write_archive(tmp_path / "apart.tar.gz", stems(20, lambda name: name[1]))
    with pytest.raises(wdsaudio.SettingsError, match=r"far apart.*scratch_size"):
        wdsaudio.pack(f"{apart}/{{id}}/{{field}}.wav", tmp_path / "b", **options)
    options["scratch_size"] = 3 * apart.stat().st_size
    assert wdsaudio.pack(f"{apart}/{{id}}/{{field}}.wav", tmp_path / "b", **options).clips == 20


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_segments_are_cut_from_recordings_in_an_archive(tmp_path, out, kind):
    rows = [
        {"id": f"{r}-{n}", "path": f"{r}.wav", "offset": n / 10, "duration": 0.1}
        for r in (0, 1)
        for n in range(5 - 4 * r)
    ]
    files = {
        "a.jsonl": "\n".join(map(json.dumps, rows)).encode(),
        "0.wav": encoded(0, 4000),
        "1.wav": encoded(1, 4000),
    }
    wdsaudio.pack(f"{write_archive(tmp_path / f'x.{kind}', files)}/a.jsonl", out, format="nemo")
    clips = by_key(out)
    assert len(clips) == 6
    for key, clip in clips.items():
        recording, n = map(int, key.split("-"))
        assert np.array_equal(
            np.asarray(clip["audio"])[0] * 32768, noise(recording, 4000)[800 * n : 800 * (n + 1), 0]
        )


def test_a_lossy_recording_is_not_cut_into_far_more_bytes_unasked(tmp_path, out, monkeypatch):
    soundfile.write(tmp_path / "talk.ogg", noise(0, 64_000) // 4, 16000)
    rows = [{"audio_filepath": str(tmp_path / "talk.ogg"), "offset": n, "duration": 1} for n in range(4)]
    monkeypatch.setattr(cuts, "MAX_UNASKED_GROWTH", 50_000)
    with pytest.raises(
        wdsaudio.SettingsError, match=r'talk\.ogg.*codec="opus".*codec="flac".*Dataset.segments'
    ):
        wdsaudio.pack(rows, out)
    assert not out.exists()
    small, large = (wdsaudio.pack(rows, tmp_path / codec, codec=codec) for codec in ("opus", "flac"))
    assert (small.clips, large.clips, 2 * small.size < large.size) == (4, 4, True)


def test_a_copy_can_transcode_and_keeps_its_columns_and_its_split(manifest, out, tmp_path):
    wdsaudio.pack(manifest, out)
    wdsaudio.annotate(out, {"clips/3": {"score": 0.5}})
    source = wdsaudio.Dataset(out)
    wdsaudio.pack(source, tmp_path / "copy", codec="flac", sample_rate=16000)
    wdsaudio.pack(manifest, tmp_path / "direct", codec="flac", sample_rate=16000)
    copy = wdsaudio.Dataset(tmp_path / "copy")
    for ours, theirs in zip(copy, wdsaudio.Dataset(tmp_path / "direct"), strict=True):
        assert (ours["key"], ours["label"], ours["sample_rate"]) == (theirs["key"], theirs["label"], 16000)
        assert np.array_equal(ours["audio"], theirs["audio"])
    assert copy["clips/3"]["score"] == 0.5
    assert keys(copy.split(0.4)[1]) == keys(source.split(0.4)[1])


def test_a_finished_pack_finds_its_work_done_and_serves_as_a_source(manifest, out):
    first = wdsaudio.pack(manifest, out)
    wdsaudio.annotate(first, {"clips/3": {"score": 0.5}})
    written = {path: path.stat().st_mtime_ns for path in out.iterdir()}
    assert wdsaudio.pack(manifest, out) == first
    assert {path: path.stat().st_mtime_ns for path in out.iterdir()} == written
    assert len(wdsaudio.Loader(wdsaudio.pack(manifest, out), 4, seconds=0.05)) == 3

    for change in {"seed": 1}, {"labels": "eel,dog,cat"}:
        with pytest.raises(wdsaudio.SettingsError, match="from other files or options"):
            wdsaudio.pack(manifest, out, **change)
    (manifest.parent / "clips/0.wav").write_bytes(encoded(99))  # Of the same size.
    with pytest.raises(wdsaudio.SettingsError, match="from other files or options"):
        wdsaudio.pack(manifest, out)


def test_work_never_counts_as_done_if_its_files_may_have_changed_unseen(website, out):
    website.put("a.wav", encoded(0))
    website.put("list.txt", b"a.wav|dog\n")
    wdsaudio.pack(f"{website.url}/list.txt", out)
    with pytest.raises(wdsaudio.SettingsError, match="already holds a dataset"):
        wdsaudio.pack(f"{website.url}/list.txt", out)


def test_one_cause_in_many_rows_is_worded_once(out):
    rows = [{"id": f"c{n}", "audio": encoded(0), "label": "dog" if n else "cat"} for n in range(101)]
    with pytest.raises(wdsaudio.ManifestError, match=r"(?s)100 rows.*The same in 99 more") as caught:
        wdsaudio.pack(rows, out, labels="cat")
    assert str(caught.value).count("not among the classes") == 1
