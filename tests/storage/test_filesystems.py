"""Storage that is reached through fsspec, and the Hub through its own client."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

import wdsaudio
from tests.packing.helpers import keys, rows
from tests.storage.hub import REPOSITORY, TOKEN
from tests.storage.support import DATA
from wdsaudio._storage import Folder, open_store


class OneAtATime(fsspec.AbstractFileSystem):
    """Like SFTP, it mixes up the answers of threads that share it. Like most, it reads ahead in blocks."""

    protocol = "oneatatime"
    fetched = None

    def __init__(self, **options):
        super().__init__(**options)
        self.busy = threading.Lock()

    def info(self, path, **_):
        return {"name": path, "size": len(DATA), "type": "file"}

    def _open(self, path, mode="rb", **options):
        return _File(self, path, mode, **options)


class _File(fsspec.spec.AbstractBufferedFile):
    def _fetch_range(self, start, end):
        if not self.fs.busy.acquire(blocking=False):
            raise TypeError("two threads share a connection")
        time.sleep(0.002)
        self.fs.fetched.append(len(DATA[start:end]))
        self.fs.busy.release()
        return DATA[start:end]


def test_threads_share_no_file_system_and_fetch_exactly_their_ranges():
    OneAtATime.fetched = []
    fsspec.register_implementation("oneatatime", OneAtATime, clobber=True)
    store = open_store("oneatatime://host")
    with ThreadPoolExecutor(32) as pool:
        found = list(pool.map(lambda at: store.read("a", at, at + 100), range(64)))
    assert found == [DATA[at : at + 100] for at in range(64)]
    assert OneAtATime.fetched == [100] * 64


def test_the_hub_is_asked_once_a_file_and_its_token_stays_there(hub, website):
    website.put("a b", DATA)
    store = open_store(REPOSITORY, hub.options)
    assert [store.read("a b", at, at + 100) for at in range(5)] == [DATA[at : at + 100] for at in range(5)]
    assert sum(request.bytes for request in website.proxy.traffic()) == 500
    assert sum("/resolve/" in path for path, _ in hub.seen) == 1
    assert len(hub.seen) == 2
    assert TOKEN not in str(website.proxy.traffic())
    assert not store.exists("none")


def test_a_dataset_opens_and_a_folder_lists_on_the_hub(hub, website, tmp_path):
    wdsaudio.pack(rows("ab"), tmp_path / "set")
    shutil.copytree(tmp_path / "set", website.folder / "set")
    assert keys(f"{REPOSITORY}/set", storage_options=hub.options) == keys(tmp_path / "set")
    with Folder(REPOSITORY, hub.options) as folder:
        assert list(folder.walk()) == sorted(f"set/{path.name}" for path in (tmp_path / "set").iterdir())
        assert (folder.may_hold("set/index.json"), folder.may_hold("set/none")) == (True, False)


def test_the_hub_refuses_a_wrong_token_at_once(hub):
    with pytest.raises(wdsaudio.StorageError, match=r"401|does not exist"):
        open_store(REPOSITORY, {"endpoint": hub.url, "token": "hf_wrong"}).read("a")
    assert len(hub.seen) == 1
