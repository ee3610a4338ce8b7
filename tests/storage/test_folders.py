"""Every kind of folder gives the same answers."""

import gzip
import io
import random
import tarfile
import zipfile
from itertools import islice

import pytest

from tests.storage.archives import KINDS, archive_bytes, write_archive
from tests.storage.support import DATA, everything_in
from wdsaudio import DataError, NotFoundError
from wdsaudio._base.scratch import DiskTable
from wdsaudio._storage import Folder, archives

FILES = {"es/clips/a b.wav": b"RIFF", "es/clips/é.txt": DATA, "es/empty.txt": b"", "es/train.tsv": b"list"}


def assert_holds_the_files(top):
    es = top / "es"
    assert sorted(top.walk()) == sorted(FILES)
    assert list(es.entries()) == [("clips", True), ("empty.txt", False), ("train.tsv", False)]
    assert (es.is_file("train.tsv"), es.is_file("none"), es.is_file("clips")) == (True, False, False)
    assert (es.is_folder("clips"), es.is_folder("cli"), es.is_folder("train.tsv")) == (True, False, False)
    assert (es.may_hold("clips/a b.wav"), es.may_hold("clips/b.wav")) == (True, False)
    assert (es.name, str(es.parent), es.size("clips/a b.wav")) == ("es", str(top), 4)
    assert (es / "clips").read("../train.tsv") == top.read(es.address("train.tsv")) == b"list"
    assert es.read("empty.txt") == b""
    with es.open("clips/é.txt") as file:
        file.seek(200_000)
        assert file.read(9) == DATA[200_000:200_009]
        file.seek(0)
        assert file.read() == DATA
    with pytest.raises(NotFoundError, match="none"):
        es.open("none")


def test_a_directory(tmp_path):
    for name, data in FILES.items():
        (tmp_path / "x.zip" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "x.zip" / name).write_bytes(data)
    with Folder(tmp_path) as folder:
        assert_holds_the_files(folder / "x.zip")
        assert (folder / "x.zip").is_local


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive(tmp_path, kind):
    with Folder(write_archive(tmp_path / f"x.{kind}", FILES)) as folder:
        assert_holds_the_files(folder)
        assert (folder.is_local, folder.is_streamed) == (False, "." in kind)


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip"])
def test_an_archive_on_the_web(website, kind):
    website.put(f"x.{kind}", archive_bytes(kind, FILES))
    with Folder() as here:
        assert_holds_the_files(here / f"{website.url}/x.{kind}?sig=1")
        assert not (here / website.url).can_list


def test_a_bucket_is_listed_once_for_all_its_rows(bucket):
    for name, data in FILES.items():
        bucket.put(name, data)
    with Folder(bucket.url, bucket.options) as folder:
        assert_holds_the_files(folder)
        before = len(bucket.proxy.traffic())
        assert [folder.status(name).size for name in FILES if "clips" in name] == [4, len(DATA)]
        assert len(bucket.proxy.traffic()) == before


def test_a_look_at_a_stream_reads_only_its_head_and_all_questions_share_one_pass(website):
    draw = random.Random(0)
    files = {
        f"{n}.{kind}": draw.randbytes(size)
        for n in range(40)
        for kind, size in (("wav", 1 << 20), ("txt", 9))
    }
    website.put("x.tar", data := archive_bytes("tar", files))
    with Folder(f"{website.url}/x.tar") as folder:
        walk = folder.walk()
        assert list(islice(walk, 1)) == ["0.wav"]
        assert folder.may_hold("none")
        assert website.proxy.counts()["x.tar"][1] < len(data) / 2
        assert [folder.read(f"{n}.txt") for n in (9, 3)] == [files["9.txt"], files["3.txt"]]
        assert list(walk) == list(files)[1:]
        assert not folder.may_hold("none")
    assert website.proxy.counts()["x.tar"][1] < len(data) + 1000


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip"])
def test_no_name_leads_out_of_an_archive(tmp_path, kind):
    (tmp_path / "private.txt").write_text("private")
    with Folder(write_archive(tmp_path / f"up.{kind}", {"a/../../private.txt": b"x"})) as folder:
        for _ in range(2):
            with pytest.raises(DataError, match="outside the archive"):
                list(folder.walk())
    with Folder(write_archive(tmp_path / f"x.{kind}", {"/a.txt": b"x"})) as folder:
        assert folder.read("a.txt") == b"x"
        for name in "../private.txt", str(tmp_path / "private.txt"):
            assert not (folder.is_file(name) or folder.may_hold(name))
            with pytest.raises(NotFoundError, match="lies outside"):
                folder.read(name)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_link_is_never_followed(tmp_path, mode):
    (tmp_path / "private.txt").write_text("private")
    link = tarfile.TarInfo("a.txt")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.txt")
    with tarfile.open(tmp_path / "x.tar", mode) as tar:
        tar.addfile(link)
    with Folder(tmp_path / "x.tar") as folder, pytest.raises(DataError, match="is a link"):
        folder.read("a.txt")


@pytest.mark.parametrize("kind", ["tar.gz", "tar.zst", "zip"])
def test_an_archive_that_expands_past_the_limit_is_refused(tmp_path, monkeypatch, kind):
    path = write_archive(tmp_path / f"x.{kind}", {"a.txt": bytes(1 << 21)})
    with Folder(path) as folder:
        assert len(folder.read("a.txt")) == 1 << 21
    monkeypatch.setattr(archives, "ANY_EXPANSION", 1 << 20)
    with Folder(path) as folder, pytest.raises(DataError, match="expands more than 100 times"):
        folder.read("a.txt")


def test_a_member_that_claims_a_terabyte_is_refused_by_its_header(tmp_path):
    info = tarfile.TarInfo("a.wav")
    info.size = 1 << 40
    (tmp_path / "x.tgz").write_bytes(gzip.compress(info.tobuf()))
    with Folder(tmp_path / "x.tgz") as folder, pytest.raises(DataError, match="expands"):
        list(folder.walk())


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_or_damaged_archive_is_never_a_shorter_one(tmp_path, kind):
    data = archive_bytes(kind, {"a.txt": DATA[:30_000], "b.txt": DATA[-30_000:]})
    middle = len(data) // 4
    flipped = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
    # A plain tar has no checksum of its content, and pyarrow writes none into zstd.
    for damaged in [data[: len(data) // 2], b"", *[flipped] * (kind not in ("tar", "tar.zst"))]:
        (tmp_path / f"x.{kind}").write_bytes(damaged)
        with Folder(tmp_path / f"x.{kind}") as folder, pytest.raises(DataError, match=r"damaged|cut short"):
            [folder.read(name) for name in folder.walk()]


def test_a_name_that_comes_twice_is_refused(tmp_path):
    path = write_archive(tmp_path / "x.tar", [("a.txt", b"1"), ("./a.txt", b"2")])
    with Folder(path) as folder, pytest.raises(DataError, match="more than once"):
        list(folder.walk())


def test_a_zip_from_unix_that_does_not_declare_its_utf8(tmp_path):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as file:
        file.writestr("XX.txt", b"x")
    (tmp_path / "x.zip").write_bytes(out.getvalue().replace(b"XX", "é".encode()))
    with Folder(tmp_path / "x.zip") as folder:
        assert list(folder.walk()) == ["é.txt"]


def test_a_parquet_file_named_like_a_tar_is_a_file(tmp_path):
    (tmp_path / "x.tar").write_bytes(b"PAR1\x15")
    with Folder(tmp_path) as folder:
        assert (folder.is_file("x.tar"), folder.is_folder("x.tar")) == (True, False)


def test_messages_hold_no_secret(website):
    website.put("x.zip", archive_bytes("zip", FILES))
    with Folder(f"{website.url}/x.zip/es?sig=hunter2") as folder, pytest.raises(NotFoundError) as caught:
        folder.read("none")
    assert folder.address("a").endswith("?sig=hunter2")
    assert "hunter2" not in everything_in(caught.value) + f"{folder} {folder!r} {folder.locate('a')}"
    folder.close()


def test_a_disk_table_agrees_with_a_list():
    draw = random.Random(0)
    pairs = [("".join(draw.choices("ab/é\udc80", k=6)), n) for n in range(2500)]
    table, taken = DiskTable(pairs), pairs[7][0]
    assert table.take(taken) == [n for key, n in pairs if key == taken]
    assert list(table.unused()) == [pair for pair in pairs if pair[0] != taken]
    assert (len(table), taken in table, "c" in table, list(table.items(9))) == (2500, True, False, pairs[9:])
    for prefix in "", "é":
        assert sorted(table.starting_with(prefix)) == sorted(p for p in pairs if p[0].startswith(prefix))
    assert table.first_repeat() == next(p for n, p in enumerate(pairs) if p[0] in dict(pairs[:n]))
