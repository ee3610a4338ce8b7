"""The contract that every kind of store keeps."""

import io
import pickle
import random
import uuid
from multiprocessing.reduction import ForkingPickler

import pytest

from tests.storage.support import DATA
from tests.storage.test_locations import ODD_NAMES
from wdsaudio import NotFoundError, SettingsError
from wdsaudio._storage import open_store
from wdsaudio._storage.objects import PART_SIZE


@pytest.fixture(params=["local", "s3", "gs", "az", "fsspec"])
def store(request, tmp_path):
    prefix = uuid.uuid4().hex
    if request.param == "s3":
        return open_store(f"s3://audio/{prefix}", request.getfixturevalue("s3").options)
    if request.param == "gs":
        return open_store(f"gs://audio/{prefix}", request.getfixturevalue("google"))
    if request.param == "az":
        return open_store(f"az://audio/{prefix}", request.getfixturevalue("azure").options)
    return open_store(tmp_path / "set" if request.param == "local" else f"memory://{prefix}")


def test_ranges_are_slices(store):
    store.write("a/b", DATA)
    draw, end = random.Random(0), len(DATA)
    spans = [(0, 0), (5, 2), (0, end), (end - 1, end + 9), (end, end + 1), (end + 5, end + 9), (3, 1 << 62)]
    for start, stop in [*spans, *(sorted(draw.choices(range(end), k=2)) for _ in range(10))]:
        assert store.read("a/b", start, stop, size=end) == DATA[start:stop]
    assert store.read("a/b") == DATA
    assert store.read("a/b", 7) == DATA[7:]
    assert store.size("a/b") == end


def test_an_empty_object_exists_and_a_missing_one_does_not(store):
    store.write("empty", b"")
    assert (store.exists("empty"), store.size("empty"), store.read("empty")) == (True, 0, b"")
    assert store.read("empty", 0, 9) == b""
    assert not store.exists("gone")
    for call in store.read, store.size, store.reader, lambda name: store.read(name, 0, 1):
        with pytest.raises(NotFoundError) as caught:
            call("gone")
        assert store.locate("gone") in str(caught.value)


def test_names_and_delete(store):
    assert store.names() == []
    for name in "b", "a", "deep/c":
        store.write(name, b"x")
    assert store.names() == ["a", "b", "deep"]
    store.delete("b")
    store.delete("b")
    assert store.names() == ["a", "deep"]


def test_names_may_be_odd_absolute_or_lead_upwards(store, tmp_path):
    for name in ODD_NAMES:
        store.write(name, name.encode())
        assert store.read(name, 0, 99) == name.encode()
        # In the URL of an fsspec file system, "?" starts a query.
        if not ("?" in name and store.locate(name).startswith("memory:")):
            assert store.read(store.locate(name), 0, 99) == name.encode()
    store.write("sub/x", b"down")
    assert store.read("sub/../a;b") == b"a;b"
    (tmp_path / "elsewhere").write_bytes(b"disk")
    assert store.read(str(tmp_path / "elsewhere"), 0, 9) == b"disk"


def test_a_large_object_appears_only_when_whole(store):
    if store.locate("").startswith("gs:"):
        pytest.skip("Moto starts a multipart upload only in S3's way.")
    with store.writer("big") as writer:
        while writer.tell() <= PART_SIZE:
            writer.write(memoryview(DATA))
        size = writer.tell()
        assert not store.exists("big")
    assert store.read("big") == DATA * (size // len(DATA))


def test_a_failed_writer_keeps_the_old_object_and_passes_the_error_on(store):
    store.write("a", b"old")
    with pytest.raises(FileNotFoundError, match="mine"), store.writer("a") as writer:
        writer.write(DATA)
        raise FileNotFoundError("mine")
    assert store.read("a") == b"old"


def test_a_store_sees_its_own_writes(store):
    for content in b"first", b"second":
        store.write("a", content)
        assert store.read("a", 0, 99) == content


def test_the_reader_is_a_seekable_file(store):
    store.write("a", DATA)
    with store.reader("a") as file:
        assert file.read(10) == DATA[:10]
        assert file.seek(-5, io.SEEK_END) == len(DATA) - 5
        assert (file.read(99), file.read(1)) == (DATA[-5:], b"")
        file.seek(1000)
        assert (file.read(), file.tell()) == (DATA[1000:], len(DATA))


def test_a_store_pickles_and_outlives_close(store):
    store.write("a", DATA)
    assert store.read("a", 0, 9) == DATA[:9]
    store.close()
    assert store.read("a", 0, 9) == pickle.loads(ForkingPickler.dumps(store)).read("a", 0, 9) == DATA[:9]


def test_an_unknown_scheme_is_named():
    with pytest.raises(SettingsError, match="nosuch"):
        open_store("nosuch://a").read("b")
