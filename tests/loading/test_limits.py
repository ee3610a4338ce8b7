"""A loader stays within the system's limit on open files, and its caches within their bytes."""

import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile

import wdsaudio

UNDER_A_LIMIT = """
import os, resource, sys
import wdsaudio

if __name__ == "__main__":
    folder, limit, worker_type, workers = sys.argv[1:]
    wdsaudio.Dataset(folder)[0]  # The limit may fall after the import.
    resource.setrlimit(resource.RLIMIT_NOFILE, (int(limit), int(limit)))
    keys, most = [], 0
    try:
        for batch in wdsaudio.Loader(folder, 200, num_workers=int(workers), worker_type=worker_type):
            keys += batch["key"]
            most = max(most, len(os.listdir("/proc/self/fd")))
    except wdsaudio.Error as error:
        print(error)
    else:
        print(len(keys), len(set(keys)), most)
"""


def wav(frames=50):
    file = io.BytesIO()
    soundfile.write(file, np.full(frames, 0.5), 8000, format="WAV")
    return file.getvalue()


@pytest.fixture(scope="module")
def under_a_limit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    wdsaudio.pack([{"id": f"c{n}", "audio": wav()} for n in range(1000)], folder / "set", shard_clips=2)
    (folder / "load.py").write_text(UNDER_A_LIMIT)
    command = [sys.executable, folder / "load.py", folder / "set"]
    return lambda *settings: subprocess.check_output([*command, *map(str, settings)], text=True)


def test_500_shards_load_under_a_limit_of_256_files(under_a_limit):
    clips, distinct, most = map(int, under_a_limit(256, "thread", 4).split())
    assert clips == distinct == 1000
    assert most < 100


def test_processes_that_lack_files_say_so(under_a_limit):
    printed = under_a_limit(16, "process", 4)
    assert "ulimit -n" in printed and "num_workers" in printed


def test_long_texts_that_nobody_wants_are_not_kept(tmp_path):
    rows = ({"id": f"c{n}", "audio": wav(), "text": f"{n} " * 250_000} for n in range(60))
    wdsaudio.pack(rows, tmp_path, shard_clips=2)
    loader = wdsaudio.Loader(tmp_path, 4, columns=[], num_workers=0)
    tracemalloc.start()
    try:
        assert sum(len(batch["key"]) for batch in loader) == 60
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 2_000_000  # The texts take 42 MB.


def test_pages_of_wanted_texts_are_kept_up_to_a_size(tmp_path, monkeypatch):
    monkeypatch.setattr("wdsaudio._runtime.reading._PAGE_CACHE_BYTES", 4_000_000)
    rows = ({"id": f"c{n}", "audio": wav(), "text": f"{n} " * 250_000} for n in range(60))
    wdsaudio.pack(rows, tmp_path, shard_clips=2)
    loader = wdsaudio.Loader(tmp_path, 4, num_workers=0)
    tracemalloc.start()
    try:
        assert sum(len(batch["text"]) for batch in loader) == 60
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 6_000_000
