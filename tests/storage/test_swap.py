"""Of two writers that start from one revision of a file, one succeeds and the other is told."""

import errno
import fcntl
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import formatdate

import pytest

from tests.storage.servers import scripted_server
from wdsaudio._storage import CannotSwapError, ConflictError, open_store


@pytest.fixture(params=["local", "s3", "az"])
def store(request, tmp_path):
    if request.param == "local":
        return open_store(tmp_path / "set")
    server = request.getfixturevalue("s3" if request.param == "s3" else "azure")
    return open_store(f"{request.param}://audio/{uuid.uuid4().hex}", server.options)


def test_a_swap_needs_the_current_revision(store):
    assert store.revision("a") is None
    first = store.swap("a", b"1", None)
    assert first == store.revision("a")
    second = store.swap("a", b"2", first)
    for stale in None, first:
        with pytest.raises(ConflictError, match=r"Another writer changed .*/a "):
            store.swap("a", b"3", stale)
    assert (store.read("a"), store.names()) == (b"2", ["a"])
    store.delete("a")
    with pytest.raises(ConflictError):
        store.swap("a", b"3", second)
    assert store.names() == []


def test_racing_writers_lose_no_update(store):
    def add(letter):
        for _ in range(1000):
            revision = store.revision("a")
            with suppress(ConflictError):
                return store.swap("a", (store.read("a") if revision else b"") + bytes([letter]), revision)

    letters = b"abcdefghijklmnopqrstuvwx"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, letters))
    assert bytes(sorted(store.read("a"))) == letters


@pytest.mark.parametrize("fault", ["lose", "409", "503"])
def test_a_swap_outlives_a_lost_answer_and_a_passing_refusal(bucket, fault):
    store, revision = bucket.open(), None
    for content in b"1", b"2":
        bucket.proxy.set(script=[fault], match="PUT")
        revision = store.swap("a", content, revision)
        assert store.read("a") == content


def test_a_swap_on_google_cloud_storage_depends_on_the_generation():
    headers = {"ETag": '"1"', "Last-Modified": formatdate(usegmt=True), "x-goog-generation": "77"}
    with scripted_server(lambda _: (200, headers, b"old")) as server:
        store = open_store("gs://audio", {"endpoint": server.url, "bearer_token": "dummy"})
        store.swap("a", b"new", store.revision("a"))
    assert server.seen[-1][1]["x-goog-if-generation-match"] == "77"


@pytest.fixture(params=["fsspec", "501", "412", "no locks or links"])
def unable(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if request.param == "fsspec":
        return open_store(f"memory://{uuid.uuid4().hex}")
    if request.param.isdigit():
        bucket = request.getfixturevalue("bucket")
        monkeypatch.setattr("wdsaudio._storage.remote.pause", lambda _: None)
        bucket.proxy.set(failure_rate=1, faults=[request.param], header="if-")
        return bucket.open()
    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(os, "link", refuse)
    return open_store(tmp_path / "set")


def test_storage_that_cannot_swap_says_so_or_compares_first(unable):
    revision = None
    for content in b"1", b"2":
        with pytest.raises(CannotSwapError, match="cannot be changed safely"):
            unable.swap("a", content, revision)
        assert unable.revision("a") == revision
        revision = unable.swap("a", content, revision, insist=False)
    with pytest.raises(ConflictError):
        unable.swap("a", b"3", None, insist=False)
    assert (unable.read("a"), unable.names()) == (b"2", ["a"])
