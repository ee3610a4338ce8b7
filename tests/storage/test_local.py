import os
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.storage.support import open_files, run_python
from wdsaudio import StorageError
from wdsaudio._storage import local, open_store


def test_descriptors_are_bounded_and_never_closed_under_a_read(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_MOST_DESCRIPTORS", 4)
    # The bound is the whole process's, and loaders of earlier tests may still hold files.
    monkeypatch.setattr(local, "Descriptor", type("Descriptor", (local.Descriptor,), {"open_now": 0}))
    monkeypatch.setattr(local, "_descriptors", {})
    store = open_store(tmp_path)
    for number in range(40):
        (tmp_path / str(number)).write_bytes(bytes([number]) * 5000)

    def read(seed):
        for number in random.Random(seed).choices(range(40), k=1000):
            assert store.read(str(number), 0, 5000) == bytes([number]) * 5000
            if number == 0:
                store.close()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(read, range(8)))
    for number in range(40):
        store.read(str(number), 0, 1)
    assert len(open_files(tmp_path)) == 4
    store.close()
    assert open_files(tmp_path) == []


def test_a_dropped_store_closes_its_files(tmp_path):
    (tmp_path / "a").write_bytes(b"x")
    assert open_store(tmp_path).read("a", 0, 1) == b"x"
    assert open_files(tmp_path) == []


def test_short_preads_are_completed(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"0123456789")
    monkeypatch.setattr(os, "pread", lambda file, size, at, real=os.pread: real(file, min(size, 3), at))
    assert open_store(tmp_path).read("a", 1, 9) == b"12345678"


def test_whole_reads_follow_a_replaced_file(tmp_path):
    store = open_store(tmp_path)
    store.write("index", b"old")
    store.read("index", 0, 3)
    open_store(tmp_path).write("index", b"new")
    assert store.read("index") == b"new"


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_store(tmp_path).writer("a") as writer:
        writer.write(b"x")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_faults_of_the_disk_name_the_path(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=r"Cannot write .*file/a"):
        open_store(tmp_path / "file").write("a", b"x")
    with pytest.raises(StorageError, match="Is a directory"):
        open_store(tmp_path.parent).read(tmp_path.name, 0, 1)


def test_a_relative_folder_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = open_store("set")
    store.write("a", b"x")
    monkeypatch.chdir("set")
    assert store.read("a") == b"x"


def test_local_work_imports_no_client(tmp_path):
    code = """
import sys
from wdsaudio._storage import open_store
open_store(sys.argv[1]).write("a", b"x")
print(sorted({"obstore", "fsspec", "botocore", "torch", "asyncio"} & set(sys.modules)))
"""
    assert run_python(code, tmp_path) == "[]\n"


def test_a_large_read_is_completed_and_cut_to_the_file(tmp_path, monkeypatch):
    def short(file, views, at, real=os.preadv):
        return real(file, [views[0][:100_001]], at)

    data = os.urandom(3 << 20)
    (tmp_path / "a").write_bytes(data)
    monkeypatch.setattr(os, "preadv", short)
    assert open_store(tmp_path).read("a", 5, 1 << 50) == data[5:]


def test_long_names_do_not_pile_up_in_memory(tmp_path):
    store = open_store(tmp_path)
    tracemalloc.start()
    try:
        for number in range(20_000):
            store.exists(f"{number}/" + "folder/" * 400)
        held = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert held < 40 << 20
