"""Packing to S3 and loading from it, end to end."""

import gc
import json
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import torch

import wdsaudio
from tests.packing.helpers import run
from tests.storage.proxy import FAULTS
from tests.storage.servers import ACCESS_KEY, SECRET_KEY, WebServer
from tests.storage.support import everything_in, open_files, run_python, wait_until
from wdsaudio._storage import open_store

CLIPS, SHARDS = 96, 24
SETTINGS = {"batch_size": 8, "seconds": 0.25, "sample_rate": 8000, "num_workers": 2, "seed": 3}


def write_manifest(folder, seed):
    draw, lines = np.random.default_rng(seed), []
    for number in range(CLIPS):
        name = f"{number}.{'flac' if number % 2 else 'wav'}"
        soundfile.write(folder / name, draw.uniform(-0.5, 0.5, 3000 + 50 * number), 8000, "PCM_16")
        lines.append(f"{name}|class{number % 3}\n")
    (folder / "list.txt").write_text("".join(lines))
    return folder / "list.txt"


def pack(manifest, out, options=None):
    wdsaudio.pack(manifest, out, shard_clips=CLIPS // SHARDS, num_workers=1, storage_options=options)
    return out


def load(source, options=None, **settings):
    return wdsaudio.Loader(source, storage_options=options, **{**SETTINGS, **settings})


def plain(batches):
    """Batches as values that compare bit for bit."""
    return [
        {name: value.numpy().tobytes() if torch.is_tensor(value) else value for name, value in batch.items()}
        for batch in batches
    ]


def tar_requests(proxy):
    return [request for request in proxy.traffic(clear=True) if request.name.endswith(".tar")]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_manifest(tmp_path_factory.mktemp("clips"), seed=0)


@pytest.fixture(scope="module")
def on_disk(manifest, tmp_path_factory):
    return pack(manifest, tmp_path_factory.mktemp("disk") / "set")


@pytest.fixture(scope="module")
def expected(on_disk):
    """Two epochs from local disk."""
    loader = load(on_disk)
    return [plain(loader), plain(loader)]


@pytest.fixture(scope="module")
def url(manifest, s3):
    return pack(manifest, f"s3://{s3.bucket}/{uuid.uuid4().hex}", s3.options)


@pytest.fixture
def proxy(bucket):
    return bucket.proxy


@pytest.fixture
def options(bucket):
    return bucket.options


def test_packing_through_faults_writes_the_bytes_of_a_local_pack_and_the_index_last(
    manifest, on_disk, bucket
):
    bucket.proxy.set(failure_rate=0.2, faults=["reset", "short", "429", "503", "html"])
    pack(manifest, bucket.url, bucket.options)
    written = [request.name for request in bucket.proxy.traffic() if request.method == "PUT"]
    assert [name for name in written if name != ".wdsaudio-packed.json"][-1] == "index.json"
    bucket.proxy.set()
    store = bucket.open()
    assert {name: store.read(name) for name in store.names()} == {
        file.name: file.read_bytes() for file in on_disk.iterdir()
    }


@pytest.mark.parametrize(
    "settings",
    [{}, {"num_workers": 0}, {"worker_type": "process"}, {"fetch": "windows"}, {"memory_budget": "50kB"}],
    ids=str,
)
def test_batches_equal_those_from_disk(url, options, expected, settings):
    assert plain(load(url, options, **settings)) == expected[0]


def test_two_ranks_get_the_batches_that_they_get_from_disk(url, options, on_disk):
    ranks = [{"rank": rank, "world_size": 2} for rank in range(2)]
    assert [plain(load(url, options, **rank)) for rank in ranks] == [
        plain(load(on_disk, **rank)) for rank in ranks
    ]


def test_a_signed_web_folder_gives_the_same_batches(on_disk, expected, tmp_path):
    shutil.copytree(on_disk, tmp_path / "root" / "my set")
    with WebServer(tmp_path / "root", "sig=hunter2") as server:
        for source in "my%20set", "my%20set/index.json":
            loader = load(f"{server.endpoint}/{source}?sig=hunter2")
            assert plain(loader) == expected[0]
            assert "hunter2" not in repr(loader) + repr(loader.dataset) + json.dumps(loader.state_dict())


@pytest.mark.parametrize("cached", [False, True])
def test_mixed_faults_change_no_bit(url, options, proxy, expected, tmp_path, cached):
    proxy.set(failure_rate=0.2, seed=cached)
    cache = {"cache_dir": tmp_path, "cache_size": "1GB"} if cached else {}
    loader = load(url, {**options, "stall_timeout": 2}, **cache)
    assert [plain(loader), plain(loader)] == expected
    assert loader.stats.retries > 0


@pytest.mark.parametrize("fault", FAULTS)
def test_opening_outlasts_a_fault_on_the_index(url, options, proxy, fault):
    proxy.set(match="index.json", script=[fault])
    assert len(wdsaudio.Dataset(url, {**options, "stall_timeout": 0.5})) == CLIPS


@pytest.mark.parametrize("part", [".tar", ".clips"])
def test_a_checksum_mismatch_is_fetched_again_before_it_is_an_error(url, options, proxy, on_disk, part):
    whole = {"seconds": None, "shuffle": False}
    proxy.set(match=f"shard-000002{part}", script=["flip", "flip"])
    loader = load(url, options, **whole)
    assert plain(loader) == plain(load(on_disk, **whole))
    assert loader.stats.retries > 0
    proxy.set(match=f"shard-000002{part}", failure_rate=1, faults=["flip"])
    with pytest.raises(wdsaudio.DataError, match=rf"shard-000002\{part}.*checksum"):
        plain(load(url, options, **whole))


def test_an_epoch_outlasts_a_restart_of_the_server(url, s3, options, proxy, expected):
    batches = iter(load(url, options, memory_budget="50kB", prefetch=0))
    first = plain([next(batches)])
    s3.stop()
    with ThreadPoolExecutor(1) as pool:
        try:
            proxy.traffic(clear=True)
            rest = pool.submit(plain, batches)
            wait_until(proxy.traffic)
        finally:
            s3.start()
        assert first + rest.result() == expected[0]


def test_starting_lists_nothing_and_touches_no_shard(url, options, proxy):
    assert len(load(url, options)) == CLIPS // 8
    assert [request.name for request in proxy.traffic()] == ["index.json"]


def test_ranks_fetch_only_their_own_clips(url, options, proxy, on_disk):
    for rank in range(4):
        plain(load(url, options, rank=rank, world_size=4))
    fetched = sum(request.bytes for request in tar_requests(proxy))
    assert fetched <= 1.1 * sum(file.stat().st_size for file in on_disk.glob("*.tar"))


@pytest.mark.parametrize("fault", ["503", "html", "403", "404"])
def test_an_outage_is_never_skipped(url, options, proxy, fault):
    loader = load(url, {**options, "retry_deadline": 0.2}, on_error="skip")
    proxy.set(failure_rate=1, faults=[fault], match=".tar")
    with pytest.raises(wdsaudio.StorageError, match=rf"{url}/\S+\.tar") as caught:
        plain(loader)
    assert loader.stats.skips == 0
    assert SECRET_KEY not in everything_in(caught.value)
    assert ACCESS_KEY not in everything_in(caught.value)


def test_a_shard_replaced_between_epochs_fails_even_when_skipping(on_disk, bucket):
    for file in on_disk.iterdir():
        bucket.put(file.name, file.read_bytes())
    loader = load(bucket.url, bucket.options, on_error="skip")
    plain(loader)
    for shard in on_disk.glob("*.tar"):
        bucket.put(shard.name, shard.read_bytes()[::-1])
    with pytest.raises(wdsaudio.StorageError, match=r"\.tar changed.*replaced"):
        plain(loader)


@pytest.mark.parametrize("settings", [{}, {"worker_type": "process"}, {"fetch": "windows"}], ids=str)
def test_a_second_epoch_and_a_second_job_fetch_no_audio(url, options, proxy, expected, tmp_path, settings):
    settings = {"cache_dir": tmp_path, "cache_size": "1GB", **settings}
    loader = load(url, options, **settings)
    assert plain(loader) == expected[0]
    assert len(tar_requests(proxy)) == SHARDS
    assert plain(loader) == expected[1]
    assert plain(load(url, options, cache_dir=tmp_path, cache_size="1GB")) == expected[0]
    assert tar_requests(proxy) == []


def test_a_cache_too_small_changes_no_bit_and_keeps_its_size(url, options, expected, tmp_path):
    loader = load(url, options, cache_dir=tmp_path, cache_size=300_000)
    assert [plain(loader), plain(loader)] == expected
    assert 0 < sum(file.stat().st_size for file in tmp_path.rglob("*.cached")) <= 300_000


def test_shards_of_one_name_do_not_meet_in_a_cache(url, bucket, expected, tmp_path):
    other = write_manifest(tmp_path, seed=1)
    pack(other, bucket.url, bucket.options)
    cache = {"cache_dir": tmp_path, "cache_size": "1GB"}
    assert plain(load(url, bucket.options, **cache)) == expected[0]
    assert plain(load(bucket.url, bucket.options, **cache)) == plain(load(pack(other, tmp_path / "set")))


def test_no_secret_is_in_the_state_or_the_dataset(url, options):
    loader = load(url, options)
    next(iter(loader))
    store = open_store(url, options)
    seen = json.dumps(loader.state_dict()).encode() + b"".join(map(store.read, store.names()))
    assert SECRET_KEY.encode() not in seen
    assert ACCESS_KEY.encode() not in seen


def test_breaking_out_while_requests_stall_leaves_no_thread(url, options, proxy, tmp_path):
    before = set(threading.enumerate())
    loader = load(url, {**options, "stall_timeout": 600}, cache_dir=tmp_path, cache_size="1GB", shuffle=False)
    proxy.set(match="shard-000003.tar", failure_rate=1, faults=["stall"])
    for _ in loader:
        wait_until(lambda: any(request.fault for request in proxy.traffic()))
        break
    gc.collect()
    assert set(threading.enumerate()) <= before
    assert open_files(tmp_path) == []


@pytest.mark.parametrize(("fault", "fetch"), [("stall", "blocks"), ("503", "windows")])
def test_a_script_that_ends_mid_epoch_exits_in_silence(url, options, proxy, fault, fetch):
    proxy.set(match="shard-000003.tar", failure_rate=1, faults=[fault])
    code = """
import json, sys, wdsaudio
options = {**json.loads(sys.argv[2]), "stall_timeout": 600, "retry_deadline": 600}
batches = iter(wdsaudio.Loader(sys.argv[1], 4, shuffle=False, fetch=sys.argv[3], storage_options=options))
print(len(next(batches)["key"]))
"""
    assert run_python(code, url, json.dumps(options), fetch) == "4\n"


def test_a_loader_in_a_forked_child_fails_with_the_cure_and_spares_the_parent(url, options):
    code = """
import json, os, signal, sys, wdsaudio
loader = wdsaudio.Loader(sys.argv[1], 8, on_error="skip", storage_options=json.loads(sys.argv[2]))
if os.fork() == 0:
    signal.alarm(60)
    try:
        list(loader)
    except wdsaudio.StorageError as error:
        print(error)
    sys.exit()
print(os.wait()[1], len(list(loader)))
"""
    child, parent = run_python(code, url, json.dumps(options)).splitlines()
    assert '"spawn"' in child
    assert parent == f"0 {CLIPS // 8}"


def test_a_dataset_gives_a_clip_by_key(url, options, on_disk):
    clip = wdsaudio.Dataset(on_disk)[41]
    np.testing.assert_equal(wdsaudio.Dataset(url, options)[clip["key"]], clip)


@pytest.mark.parametrize("command", ["info", "verify", "report", "index"])
def test_commands_take_a_bucket(url, bucket, tmp_path, command):
    arguments = {
        "report": [url, "-o", tmp_path / "report.html"],
        "index": [f"{url}/shard-{{000000..{SHARDS - 1:06}}}.tar", bucket.url],
    }.get(command, [url])
    done = run(
        command, *arguments, *(f"--storage-option={name}={value}" for name, value in bucket.options.items())
    )
    assert done.returncode == 0, done.stderr
    if command == "index":
        assert len(plain(load(bucket.url, bucket.options))) == CLIPS // 8
    else:
        assert f"{CLIPS}" in (arguments[-1].read_text() if command == "report" else done.stdout)
