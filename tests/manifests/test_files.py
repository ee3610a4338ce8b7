"""Encodings, remote manifests and limits."""

import gzip
import os
import subprocess
import sys
import tracemalloc

import pytest

from tests.manifests.helpers import column, paths, rows
from tests.storage.servers import WebServer
from wdsaudio import ManifestError, NotFoundError
from wdsaudio._ingest.manifests import Row, read_manifest


@pytest.mark.parametrize(("encoding", "line"), [("gbk", 9001), ("utf-16", 1), ("utf-16-le", 1)])
def test_other_encodings_are_refused_with_line_and_cure(manifest, encoding, line):
    with pytest.raises(ManifestError, match=f"line {line}: not UTF-8 text.*Save it as UTF-8"):
        rows(manifest(("a.wav|dog\n" * 9000 + "b.wav|狗\n").encode(encoding)))


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-be", "utf-8"])
def test_an_encoding_that_is_named_is_read(manifest, data, encoding):
    mark = "\ufeff" * (encoding in ("utf-16-be", "utf-8"))
    manifest(f"{mark}u a.wav\n".encode(encoding), "wav.scp")
    manifest(f"{mark}u 狗\n".encode(encoding), "text")
    assert column(data, "text", encoding=encoding) == ["狗"]
    with pytest.raises(ManifestError, match="not utf-32 text"):
        rows(data, encoding="utf-32")


def test_rows_survive_every_chunk_boundary(manifest):
    labels = [f"狗{number}" for number in range(15_000)]
    assert (
        column(manifest("".join(f"a.wav|{label}\r\n" for label in labels)), "label", header="path,label")
        == labels
    )


def test_a_gzip_cut_short_is_an_error_not_fewer_rows(manifest):
    with pytest.raises(ManifestError, match="cut short"):
        rows(manifest(gzip.compress(b"a.wav|dog\n" * 20_000)[:-4]))


def test_what_cannot_be_read_twice_or_at_all(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(ManifestError, match="not a regular file"):
        rows(tmp_path / "fifo")
    with pytest.raises(ManifestError, match=r"none\.txt: cannot open"):
        rows(tmp_path / "none.txt")


def test_remote_manifests_name_local_audio(manifest, data):
    manifest(gzip.compress(b"path,n\na.wav,1\nb.wav,2\n"), "list.csv.gz")
    manifest("u a.wav\n", "k/wav.scp")
    manifest("u hi\n", "k/text")
    with WebServer(data, secret="sesame") as server:
        table = f"{server.endpoint}/list.csv.gz?sig=sesame"
        assert column(table, "n", root=data) == [1, 2]
        assert rows(table, root=data)[0].place == f"{server.endpoint}/list.csv.gz, line 2"
        assert column(f"{server.endpoint}/k/wav.scp?sig=sesame", "text", root=data) == ["hi"]
        with pytest.raises(NotFoundError, match=r"none\.txt"):
            rows(f"{server.endpoint}/none.txt?sig=sesame")


def test_a_file_url_is_a_path(manifest, data):
    assert paths(manifest("a.wav|dog\n", "my list.txt").as_uri()) == [str(data / "a.wav")]


@pytest.mark.parametrize("row", ["a.wav|dog\n", "a.wav,1\n", '{"path": "a.wav"}\n'])
def test_memory_does_not_grow_with_the_rows(manifest, row):
    def peak(count):
        path = manifest("path,n\n" * ("," in row) + row.replace("\n", " " * 100 + "\n") * count)
        tracemalloc.start()
        try:
            assert sum(isinstance(r, Row) for r in read_manifest(path)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(8000) < peak(2000) + 200_000


UNDER_A_CAP = """
import resource, sys
from wdsaudio import ManifestError
from wdsaudio._ingest.manifests import read_manifest
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
for path in sys.argv[1:]:
    try:
        for _ in read_manifest(path):
            pass
    except ManifestError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_input_past_a_limit_is_refused_under_a_memory_cap(manifest):
    def bomb(start, filler):  # 1 GiB of text
        return gzip.compress(start) + gzip.compress(filler * (2**22 // len(filler))) * 256

    cases = [
        (bomb(b"a.wav|", b"x"), "longer than the limit"),
        (bomb(b"a.wav|dog\n", b" " * 63 + b"\n"), "expands more than"),
        (bomb(b'[{"path": "a.wav"}', b" "), "expands more than"),
        (bomb(b'path,text\na.wav,"', b'x\n","'), "broken quoting"),
        (b'[{"path": "a.wav"' + b" " * (2**26 + 2**17), "one value past the limit"),
    ]
    files = [manifest(content, f"{number}.txt") for number, (content, _) in enumerate(cases)]
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *files], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for line, (_, message) in zip(done.stdout.splitlines(), cases, strict=True):
        assert message in line
