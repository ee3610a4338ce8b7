import itertools
import uuid

import pytest

import wdsaudio
from tests.packing.helpers import RECEIPT_NAME, encoded, keys, rows, run, snapshot
from tests.packing.test_resume import stopped_at
from tests.storage.servers import S3Server
from wdsaudio._storage import Store


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


def objects(server, prefix):
    listed = server.client.list_objects_v2(Bucket=server.bucket, Prefix=f"{prefix}/").get("Contents", [])
    return {
        item["Key"].removeprefix(f"{prefix}/"): server.client.get_object(
            Bucket=server.bucket, Key=item["Key"]
        )["Body"].read()
        for item in listed
        if not item["Key"].endswith(RECEIPT_NAME)  # As in `snapshot`.
    }


def test_the_command_writes_the_same_bytes_to_a_bucket(server, manifest, out):
    options = [f"--storage-option={name}={value}" for name, value in server.options.items()]
    done = run("pack", manifest, f"s3://{server.bucket}/same", "--shard-clips", 5, *options)
    assert (done.returncode, done.stderr) == (0, "")
    wdsaudio.pack(manifest, out, shard_clips=5)
    assert objects(server, "same") == snapshot(out)


def test_a_large_shard_goes_up_in_parts(server, out):
    clips = [{"id": n, "audio": encoded(n, 2_000_000)} for n in range(10)]
    wdsaudio.pack(clips, f"s3://{server.bucket}/large", storage_options=server.options)
    wdsaudio.pack(clips, out)
    assert objects(server, "large") == snapshot(out)


def test_resume_append_and_overwrite(server, manifest, out):
    url, options = f"s3://{server.bucket}/long", {"storage_options": server.options, "shard_clips": 4}
    assert stopped_at(8, manifest, url, **options)
    assert "index.json" not in objects(server, "long")
    wdsaudio.pack(manifest, url, **options)
    wdsaudio.pack(manifest, out, shard_clips=4)
    assert objects(server, "long") == snapshot(out)
    assert wdsaudio.pack(manifest, url, **options).clips == 12
    with pytest.raises(wdsaudio.SettingsError, match="already holds a dataset"):
        wdsaudio.pack(manifest, url, seed=1, **options)
    wdsaudio.pack(rows("ab"), url, append=True, **options)
    assert len(keys(url, storage_options=server.options)) == 14
    wdsaudio.pack(rows("a"), url, overwrite=True, **options)
    assert keys(url, storage_options=server.options) == ["c0"]
    assert list(objects(server, "long"))[1:] == ["index.json", "shard-000004.clips", "shard-000004.tar"]


def test_parts(server, manifest, out):
    url = f"s3://{server.bucket}/parts"
    for target, options in ((url, server.options), (out, None)):
        for part in range(2):
            wdsaudio.pack(manifest, target, part=(part, 2), storage_options=options)
        wdsaudio.merge(target, storage_options=options)
    assert objects(server, "parts") == snapshot(out)


@pytest.mark.parametrize("rival", ["append", "overwrite"])
@pytest.mark.parametrize("stop", [False, True], ids=["rival finishes", "rival is killed"])
def test_a_rival_at_any_step_of_an_append_loses_nothing(server, rival, stop, monkeypatch):
    """A bucket has no lock. Whoever is told that all went well has their clips in a sound dataset."""
    options = {"storage_options": server.options, "num_workers": 1}
    ours, theirs = ([{"id": name, "audio": encoded(seed)}] for seed, name in enumerate(["ours", "theirs"]))
    real = {name: getattr(Store, name) for name in ("writer", "swap", "delete")}
    for step in itertools.count():
        url, steps = f"s3://{server.bucket}/{uuid.uuid4().hex}", itertools.count()
        wdsaudio.pack([{"id": "old", "audio": encoded(9)}], url, **options)

        def with_rival(name, url=url, steps=steps, step=step):
            def method(*arguments, **keywords):
                if next(steps) == step:
                    monkeypatch.undo()
                    assert stopped_at(3 if stop else 99, theirs, url, **{rival: True}, **options) == stop
                return real[name](*arguments, **keywords)

            return method

        for name in real:
            monkeypatch.setattr(Store, name, with_rival(name))
        try:
            wdsaudio.pack(ours, url, append=True, **options)
            succeeded = True
        except wdsaudio.StorageError:
            succeeded = False
        monkeypatch.undo()
        if next(steps) <= step:
            break
        expected = {"old"} | ({"ours"} if succeeded else set())
        if not stop:
            expected = {"theirs"} if rival == "overwrite" else expected | {"theirs"}
        assert set(keys(url, storage_options=server.options)) == expected, step
    assert step > 6
