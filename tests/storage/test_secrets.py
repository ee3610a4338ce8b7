"""Secrets reach worker processes, and nothing that is saved or shown."""

import copy
import io
import pickle
import shutil
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
import yaml

import wdsaudio
from tests.packing.helpers import rows
from tests.storage.servers import WebServer
from wdsaudio import transforms
from wdsaudio._storage import Access

SECRET = "hunter2secret"
WAYS = {
    "header": ("http://HOST/set", {"headers": {"Authorization": f"Bearer {SECRET}"}}),
    "query": (f"http://HOST/set?sig={SECRET}", None),
    "tars": (f"http://HOST/set/shard-000000.tar?sig={SECRET}", None),
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    wdsaudio.pack(rows("abab"), folder / "packed")
    shutil.copytree(folder / "packed", folder / "root" / "set")
    with WebServer(folder / "root", SECRET) as server:
        yield server.endpoint.removeprefix("http://")


def saved(thing):
    file = io.BytesIO()
    torch.save(thing, file)
    return pickle.dumps(thing) + file.getvalue() + repr(thing).encode()


@pytest.mark.parametrize("way", WAYS)
def test_no_object_saves_or_shows_a_secret(guarded, way):
    url, options = WAYS[way][0].replace("HOST", guarded), WAYS[way][1]
    dataset = wdsaudio.Dataset(url, options)
    noise = transforms.AddNoise(url, 10, storage_options=options)
    with wdsaudio.Loader(url, 2, seconds=0.05, transform=[noise], storage_options=options) as loader:
        next(iter(loader))
        for thing in dataset, dataset[:2], noise, transforms.Reverb(dataset), loader:
            assert SECRET.encode() not in saved(thing)
    assert SECRET not in yaml.dump(transforms.AddNoise(url, 10, storage_options=options))

    with pytest.raises(wdsaudio.StorageError, match=r"pickled copy.*environment variables.*in the task"):
        pickle.loads(pickle.dumps(dataset))[0]
    # The second is how a spawned DataLoader worker or a process pool gets it.
    for whole in copy.deepcopy(dataset), pickle.loads(ForkingPickler.dumps(dataset)):
        assert whole[0]["key"] == dataset[0]["key"]


def test_our_worker_processes_get_the_secrets(guarded):
    url, options = f"http://{guarded}/set", WAYS["header"][1]
    noise = transforms.AddNoise(url, 10, storage_options=options)
    settings = {"worker_type": "process", "num_workers": 1, "fetch": "windows", "transform": [noise]}
    with wdsaudio.Loader(url, 2, seconds=0.05, storage_options=options, **settings) as loader:
        assert sum(len(batch["key"]) for batch in loader) == 4


def test_a_copy_keeps_what_says_where_the_server_is_and_nothing_else():
    public = {"endpoint": "http://a", "region": "r", "anon": False, "profile": "p", "retry_deadline": 5}
    secret = dict.fromkeys(
        ["key", "secret", "token", "password", "connection_string", "query", "new"], SECRET
    )
    nested = {
        "client_kwargs": {"endpoint_url": f"http://me:{SECRET}@a", "aws_secret_access_key": SECRET},
        "client_options": {"proxy_url": f"me:{SECRET}@p:1", "default_headers": {"host": SECRET}},
        "hf": {"token": SECRET},
        "credential_provider": {"token": SECRET}.copy,
    }
    access = Access({"a": [f"sftp://me:{SECRET}@host/set"], "b": "local@set?"}, public | secret | nested)
    data = pickle.dumps(access)
    copied = pickle.loads(data)
    assert SECRET.encode() not in data + repr(access).encode()
    assert copied.location == {"a": ["sftp://host/set"], "b": "local@set?"}
    assert copied.options.items() >= (public | {"client_kwargs": {"endpoint_url": "http://a"}}).items()
    assert pickle.loads(pickle.dumps(Access("s3://a/b", public))).options == public
