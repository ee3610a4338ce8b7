"""Damaged tars and damaged indexes give a wdsaudio.Error or the right data, and nothing else."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.foreign.tars import is_sound, numbered_tars, sound, write_tar
from wdsaudio._storage.tar import TarReader

MEMBERS = [
    ("a.wav", sound(1)),
    ("a.txt", b"one"),
    ("b" * 120 + ".wav", sound(2)),
    ("b" * 120 + ".txt", b"two"),
]


def read(data):
    reader = TarReader(io.BytesIO(data), len(data), "a.tar")
    return [(member.name, reader.content(1 << 32)) for member in reader]


def damaged(data, rng):
    data, at, length = bytearray(data), rng.randrange(len(data)), rng.choice([1, 2, 8, 512])
    match rng.randrange(5):
        case 0:
            data[at] ^= 1 << rng.randrange(8)
        case 1:
            del data[at:]
        case 2:
            del data[at : at + length]
        case 3:
            data[at:at] = rng.randbytes(length)
        case 4:
            data[at : at + length] = bytes(length)
    return bytes(data)


def test_a_cut_anywhere_is_an_error(tmp_path):
    data = write_tar(tmp_path / "a.tar", MEMBERS).read_bytes()
    end_mark = -(-len(data.rstrip(b"\0")) // 512) * 512 + 512
    for size in [*range(0, end_mark, 512), *range(1, end_mark, 7)]:
        with pytest.raises(wdsaudio.DataError, match=r"a\.tar is cut short"):
            read(data[:size])
    assert read(data[:end_mark]) == MEMBERS


@pytest.mark.parametrize(
    ("size", "place"),
    [(700, "in the member 'a.wav'"), (2560, "after the member 'a.wav'"), (2600, "after the member 'a.wav'")],
)
def test_a_cut_names_shard_and_key_and_leaves_no_dataset(tmp_path, size, place):
    tar = write_tar(tmp_path / "a.tar", MEMBERS)
    tar.write_bytes(tar.read_bytes()[:size])
    with pytest.raises(wdsaudio.DataError, match=f"{tar} is cut short {place}"):
        wdsaudio.index(tar, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_random_damage_to_a_tar_never_loses_a_member_silently(tmp_path, format):
    data = write_tar(tmp_path / "a.tar", MEMBERS, format).read_bytes()
    rng, refused = random.Random(0), 0
    for _ in range(3000):
        try:
            # A tar has no checksum of its members' content, so that may differ.
            assert len(read(damaged(data, rng))) == len(MEMBERS)
        except wdsaudio.DataError:
            refused += 1
    assert refused > 500


def test_random_headers_with_valid_checksums(tmp_path):
    data = write_tar(tmp_path / "a.tar", MEMBERS).read_bytes()
    headers = [at for at in range(0, len(data), 512) if data[at + 257 : at + 262] == b"ustar"]
    rng, outcomes = random.Random(1), set()
    for _ in range(150):
        at, changed = rng.choice(headers), bytearray(data)
        changed[at + rng.choice([0, 1, 2, 124, 125, 130, 133, 134, 156, 156, 345])] = rng.choice(
            b"\0\x80\xff./01257LKSxg"
        )
        changed[at + 148 : at + 156] = b" " * 8
        changed[at + 148 : at + 156] = b"%06o\0 " % sum(changed[at : at + 512])
        (tmp_path / "a.tar").write_bytes(changed)
        try:
            outcomes.add(len(list(wdsaudio.Dataset(tmp_path / "a.tar"))))
        except wdsaudio.Error:
            outcomes.add("refused")
    assert outcomes >= {2, "refused"}


@pytest.mark.parametrize("name", ["index.json", "tar-000001.clips", "columns-*.bin", "part-0.tar"])
def test_random_damage_to_an_indexed_dataset(tmp_path, name):
    def everything():
        dataset = wdsaudio.Dataset(tmp_path)
        return (
            list(dataset),
            dataset.durations,
            dataset["2"],
            len(dataset.filter(labels=[1], where={"seed": 1})),
        )

    wdsaudio.index(numbered_tars(tmp_path, [2, 3]), tmp_path, label_column="seed")
    [path] = tmp_path.glob(name)
    expected, data = everything(), path.read_bytes()
    rng, refused = random.Random(2), 0
    for _ in range(200):
        path.write_bytes(damaged(data, rng))
        try:
            np.testing.assert_equal(everything(), expected)
        except wdsaudio.Error:
            refused += 1
    assert refused > 20


def test_any_value_of_the_index_replaced(tmp_path):
    def places(node):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield node, key
            if isinstance(value, dict | list):
                yield from places(value)

    wdsaudio.index(numbered_tars(tmp_path, [1]), tmp_path)
    expected = list(wdsaudio.Dataset(tmp_path))
    document = json.loads((tmp_path / "index.json").read_text())
    for node, key in list(places(document)):
        original = node[key]
        for node[key] in [None, -1, 10**30, 0.5, "", "x\0", "\ud800", "x://", [], {}, True]:
            (tmp_path / "index.json").write_text(json.dumps(document))
            try:
                np.testing.assert_equal(list(wdsaudio.Dataset(tmp_path)), expected)
            except wdsaudio.Error as error:
                assert str(error)
        node[key] = original


@pytest.mark.parametrize(("module", "program"), [(gzip, "gzip"), (bz2, "bzip2"), (lzma, "xz")])
@pytest.mark.parametrize("name", ["b.tar", "b.tar.gz"])
def test_a_compressed_tar_gets_the_cure(tmp_path, module, program, name):
    (tmp_path / name).write_bytes(module.compress(write_tar(tmp_path / "a.tar", MEMBERS).read_bytes()))
    with pytest.raises(wdsaudio.DataError, match=f"{name} is compressed.*`{program} -dc"):
        wdsaudio.Dataset(tmp_path / name)


@pytest.mark.parametrize("tail", [b"twice", bytes(5 << 20)], ids=["joined", "preallocated"])
def test_what_follows_the_end_mark_is_not_passed_over(tmp_path, tail):
    data = write_tar(tmp_path / "a.tar", MEMBERS).read_bytes()
    with pytest.raises(wdsaudio.DataError, match="past an end mark"):
        read(data + (data if tail == b"twice" else tail))


def link():
    info = tarfile.TarInfo("k.wav")
    info.type, info.linkname = tarfile.LNKTYPE, "a.wav"
    return info


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("k.json", {})], "no audio"),
        ([("k.nodata", b""), ("k.nometa", b"")], "no audio"),
        ([("k.wav", b"")], "empty"),
        ([("k.wav", sound(3)), ("k.json", "{")], "not valid UTF-8 json"),
        ([("k.wav", sound(3)), ("k.json", "[" * 100_000)], "not valid UTF-8 json"),
        ([("k.wav", sound(3)), ("k.json", "[" * 600 + "]" * 600)], "nested"),
        ([("k.wav", sound(3)), ("k.txt", b"\xff")], "not valid UTF-8 text"),
        ([("k.wav", sound(3)), ("k.txt", bytes((1 << 24) + 1))], "over the limit"),
        ([("k.wav", sound(3)), ("k.b.wav", sound(4))], "most clips have"),
        ([link()], "is a link"),
    ],
)
def test_a_bad_sample_is_named_or_skipped(indexed, tmp_path, members, cause):
    with pytest.raises(wdsaudio.DataError, match=rf"a\.tar, (clip 'k'|member k.txt): .*{cause}"):
        indexed([*MEMBERS, *members])
    assert len(indexed([*MEMBERS, *members], on_error="skip")) == 2
    assert cause in json.loads((tmp_path / "out/rejected.jsonl").read_text())["cause"]


def test_skipping_leaves_out_a_damaged_or_empty_tar_whole(tmp_path):
    pattern = numbered_tars(tmp_path, [1, 80, 0, 2])
    (tmp_path / "part-1.tar").write_bytes((tmp_path / "part-1.tar").read_bytes()[:-20_000])
    summary = wdsaudio.index(pattern, tmp_path / "out", on_error="skip")
    assert (summary.clips, summary.shards, summary.skipped) == (3, 2, 2)
    assert [clip["seed"] for clip in wdsaudio.Dataset(tmp_path / "out")] == [0, 81, 82]


CAPPED = """
import resource, sys
import wdsaudio
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for tar in sys.argv[1:]:
    try:
        wdsaudio.index(tar, tar + ".out", num_workers=1)
    except wdsaudio.DataError as error:
        print(error)
print("torch" in sys.modules)
"""


def test_claimed_sizes_are_refused_under_a_memory_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    claims = [
        (tarfile.REGTYPE, 1 << 33, 1 << 34),
        (tarfile.REGTYPE, -512, 10240),
        (tarfile.GNUTYPE_LONGNAME, 1 << 31, 1 << 32),
        (tarfile.XHDTYPE, 1 << 31, 1 << 32),
        (tarfile.REGTYPE, 1 << 31, 10240),
    ]
    for number, (kind, size, file_size) in enumerate(claims):
        info = tarfile.TarInfo("k.wav")
        info.type, info.size = kind, size
        with open(tmp_path / f"{number}.tar", "wb") as file:
            file.write(info.tobuf(tarfile.GNU_FORMAT))
            file.truncate(file_size)  # Sparse: it takes no room.
    command = [sys.executable, "-c", CAPPED, *sorted(tmp_path.glob("*.tar"))]
    *refusals, cut, torch = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert ["outside the limit" in line for line in refusals] == [True] * 4
    assert "0.tar" in refusals[0] and "'k.wav'" in refusals[0]
    assert "cut short" in cut
    assert torch == "False"


@pytest.mark.parametrize(
    ("name", "on_error", "result"),
    [("big.txt", "raise", "over the limit"), ("big.txt", "skip", "2 1"), ("big.iso", "raise", "2 0")],
)
def test_a_huge_member_is_judged_by_its_header(tmp_path, monkeypatch, name, on_error, result):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    info = tarfile.TarInfo(name)
    info.size = 3 << 30 if result == "over the limit" else 1 << 29
    with open(tmp_path / "a.tar", "wb") as file:
        file.write(info.tobuf())
        file.seek(info.size, os.SEEK_CUR)  # Sparse: it takes no room.
        file.write(write_tar(tmp_path / "rest.tar", [("a.wav", sound(0)), ("b.wav", sound(1))]).read_bytes())
    code = f"""
import resource, sys, wdsaudio
resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29))
try:
    summary = wdsaudio.index("a.tar", "out", on_error={on_error!r}, num_workers=1)
    print(summary.clips, summary.skipped)
except wdsaudio.DataError as error:
    print(error)
"""
    monkeypatch.setenv("PYTHONPATH", str(Path(wdsaudio.__file__).parents[1]))
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result in done.stdout, done.stderr
    if done.stdout.startswith("2"):
        assert is_sound(wdsaudio.Dataset(tmp_path / "out")[1]["audio"], 1)


def test_names_in_a_refusal_cannot_forge_lines(indexed):
    with pytest.raises(wdsaudio.DataError) as caught:
        indexed([("a.wav", sound(0)), ("b\n\x1b[2J.wav", b"not audio")])
    assert ("\x1b" in str(caught.value), str(caught.value).count("\n")) == (False, 1)
