"""Where an index goes, and what holds on the dataset afterwards."""

import json
import pickle
import shutil
from multiprocessing.reduction import ForkingPickler

import pytest

import wdsaudio
from tests.foreign.tars import command, fields, is_sound, numbered_tars, sound, write_tar
from tests.storage.servers import S3Server, WebServer
from wdsaudio._ingest.foreign import sources
from wdsaudio._storage import Store


def shard_names(folder):
    return [shard["name"] for shard in json.loads((folder / "index.json").read_text())["shards"]]


def seeds(dataset):
    assert all(is_sound(clip["audio"], clip["seed"]) for clip in dataset)
    return [clip["seed"] for clip in dataset]


def snapshot(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def test_each_byte_is_read_once_and_none_changed(tmp_path, monkeypatch):
    pattern = numbered_tars(tmp_path / "tars", [30, 1, 7])
    before, counts, read = snapshot(tmp_path / "tars"), [], Store.read

    def counted(store, name, *arguments, **options):
        data = read(store, name, *arguments, **options)
        counts.append(len(data) * name.endswith(".tar"))
        return data

    monkeypatch.setattr(sources, "_RANGE_BYTES", 5000)
    monkeypatch.setattr(Store, "read", counted)
    summary = wdsaudio.index(pattern, tmp_path / "out")
    assert sum(counts) == summary.size == sum(len(data) for data, _ in before.values())
    assert snapshot(tmp_path / "tars") == before
    assert seeds(wdsaudio.Dataset(tmp_path / "out")) == list(range(38))


def test_the_index_does_not_depend_on_the_workers(tmp_path):
    pattern = numbered_tars(tmp_path, [70, 3])
    for workers in (1, 5):
        wdsaudio.index(pattern, tmp_path / str(workers), num_workers=workers)
    assert (tmp_path / "1/index.json").read_bytes() == (tmp_path / "5/index.json").read_bytes()


@pytest.mark.parametrize(("out", "name"), [("tars", "part-0.tar"), ("index", "../tars/part-0.tar")])
def test_an_index_near_its_tars_moves_with_them(tmp_path, out, name):
    wdsaudio.index(numbered_tars(tmp_path / "here/tars", [2]), tmp_path / "here" / out)
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert shard_names(tmp_path / "there" / out) == [name]
    assert seeds(wdsaudio.Dataset(tmp_path / "there" / out)) == [0, 1]


def test_an_index_far_away_behind_a_link_has_absolute_names(tmp_path, monkeypatch):
    numbered_tars(tmp_path, [1])
    (tmp_path / "a/b/c").mkdir(parents=True)
    (tmp_path / "link").symlink_to("a/b/c")
    monkeypatch.chdir(tmp_path)
    wdsaudio.index("part-0.tar", "link")
    assert shard_names(tmp_path / "link") == [str(tmp_path / "part-0.tar")]


def test_overwriting_must_be_asked_for_and_keeps_every_tar(tmp_path):
    wdsaudio.pack([{"audio": sound(n)} for n in range(2)], tmp_path, shard_clips=1)
    before = snapshot(tmp_path)
    with pytest.raises(wdsaudio.SettingsError, match="overwrite=True"):
        wdsaudio.index(tmp_path / "shard-000000.tar", tmp_path)
    with pytest.raises(wdsaudio.ManifestError):
        wdsaudio.index(tmp_path / "shard-000000.tar", tmp_path, overwrite=True, labels="a,b")
    assert snapshot(tmp_path) == before
    wdsaudio.index(tmp_path / "shard-000000.tar", tmp_path, overwrite=True)
    assert len(wdsaudio.Dataset(tmp_path)) == 1
    assert sorted(path.suffix for path in tmp_path.glob("[!.]*")) == [
        ".bin",
        ".clips",
        ".json",
        ".tar",
        ".tar",
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["part-{0..1}.tar"], r"part-1\.tar does not exist"),
        (["part-0.tar"] * 2, "2 times"),
        ([""], "folder"),
        ([], "Name files"),
    ],
)
def test_tars_that_cannot_be_meant(tmp_path, names, message):
    numbered_tars(tmp_path, [1])
    with pytest.raises(wdsaudio.Error, match=message):
        wdsaudio.index([f"{tmp_path}/{name}" for name in names], tmp_path / "out")


def test_the_command(tmp_path, capsys):
    write_tar(tmp_path / "a.tar", [("a.wav", sound(1)), ("a.json", {"lang": "de"}), ("a.jpg", b"")])
    arguments = ["index", tmp_path / "a.tar", tmp_path / "out", "--label-column", "lang", "--labels", "sv,de"]
    status, out, err = command(capsys, *arguments)
    assert (status, out.splitlines()[0]) == (0, f"Indexed into {tmp_path}/out")
    assert "1 .jpg" in err
    assert wdsaudio.Dataset(tmp_path / "out")[0]["label"] == 1
    assert command(capsys, *arguments)[0] == 1


def test_small_tars_open_without_an_index_and_pickle(tmp_path):
    pattern = numbered_tars(tmp_path, [2, 3])
    before = snapshot(tmp_path)
    dataset = pickle.loads(ForkingPickler.dumps(wdsaudio.Dataset(pattern)))
    assert seeds(dataset) == [0, 1, 2, 3, 4]
    assert len(dataset.filter(where={"seed": [1, 4]})) == 2
    assert snapshot(tmp_path) == before


def test_large_tars_name_the_command(tmp_path):
    for number in range(2):
        with open(tmp_path / f"{number}.tar", "wb") as file:
            file.truncate(300_000_000)
    with pytest.raises(wdsaudio.SettingsError, match=r"`wdsaudio index '.*/\{0\.\.1\}\.tar' OUT`"):
        wdsaudio.Dataset(f"{tmp_path}/{{0..1}}.tar")


def test_secrets_of_a_url_are_used_and_not_stored(tmp_path, caplog):
    numbered_tars(tmp_path / "web", [2, 1])
    with WebServer(tmp_path / "web", secret="hush") as server:
        pattern = f"{server.endpoint}/part-{{0..1}}.tar?token=hush"
        unindexed = pickle.loads(ForkingPickler.dumps(wdsaudio.Dataset(pattern)))
        assert seeds(unindexed) == [0, 1, 2]
        wdsaudio.index(pattern, tmp_path / "out")
        assert shard_names(tmp_path / "out") == [f"{server.endpoint}/part-{n}.tar" for n in (0, 1)]
        assert seeds(wdsaudio.Dataset(tmp_path / "out", {"query": "token=hush"})) == [0, 1, 2]
    assert "not stored" in caplog.text
    assert "hush" not in f"{snapshot(tmp_path / 'out')}{unindexed!r}{caplog.text}"


def test_tars_in_a_bucket(tmp_path, capsys):
    local = numbered_tars(tmp_path, [2, 1])
    with S3Server(tmp_path / "s3", "moto") as s3:
        for tar in tmp_path.glob("*.tar"):
            s3.client.put_object(Bucket=s3.bucket, Key=f"set/{tar.name}", Body=tar.read_bytes())
        for out in (f"s3://{s3.bucket}/set/index", tmp_path / "out"):
            wdsaudio.index(f"s3://{s3.bucket}/set/part-{{0..1}}.tar", out, storage_options=s3.options)
            assert fields(wdsaudio.Dataset(out, s3.options)) == fields(wdsaudio.Dataset(local))
        stored = json.load(s3.client.get_object(Bucket=s3.bucket, Key="set/index/index.json")["Body"])
        assert stored["shards"][0]["name"] == "../part-0.tar"

        options = [f"--storage-option={name}={value}" for name, value in s3.options.items()]
        assert command(capsys, "verify", tmp_path / "out", "--decode", *options)[0] == 0
        s3.client.put_object(
            Bucket=s3.bucket, Key="set/part-0.tar", Body=(tmp_path / "part-0.tar").read_bytes()[:4000]
        )
        status, out, _ = command(capsys, "verify", tmp_path / "out", *options)
        assert (status, "clip '1': the shard ends" in out, "clip 'part-0.tar/0'" in out) == (1, True, False)


@pytest.mark.parametrize("with_index", [True, False])
def test_a_loader_delivers_each_clip_once_over_the_ranks(tmp_path, with_index):
    source = numbered_tars(tmp_path, [10, 20, 1])
    if with_index:
        source = wdsaudio.index(source, tmp_path / "out").location
    seen, steps = [], set()
    for rank in range(3):
        loader = wdsaudio.Loader(source, batch_size=4, seconds=0.1, sample_rate=8000, rank=rank, world_size=3)
        batches = list(loader)
        steps |= {len(loader), len(batches)}
        for batch in batches:
            assert all(map(is_sound, batch["audio"].numpy(), batch["seed"].tolist()))
            seen += batch["seed"][~batch["filler"]].tolist()
    assert (sorted(seen), len(steps)) == (list(range(31)), 1)
