import random

import numpy as np
import pytest

import wdsaudio
from tests.foreign.tars import command, encoded, samples, sound, write_tar
from wdsaudio._format import pages
from wdsaudio._ingest.foreign import members
from wdsaudio._storage import Store


@pytest.fixture
def packed(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "BLOCK_BYTES", 10_000)  # Several pages a shard.
    rows = [{"id": f"k{n}", "audio": sound(n), "label": "ab"[n % 2], "emb": np.full(4, n)} for n in range(12)]
    wdsaudio.pack(rows, tmp_path, shard_clips=4, shuffle=False)
    return tmp_path


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[data.index(at) + 100 if isinstance(at, bytes) else at] ^= 1
    path.write_bytes(data)


def test_a_sound_dataset_is_read_once(packed, capsys, monkeypatch):
    counts, read = [], Store.read

    def counted(store, name, *arguments, **options):
        data = read(store, name, *arguments, **options)
        counts.append(len(data) * name.endswith(".tar"))
        return data

    monkeypatch.setattr(Store, "read", counted)
    assert command(capsys, "verify", packed, "--decode") == (
        0,
        "OK: 12 clips match their checksums and decode.\n",
        "",
    )
    assert sum(counts) == sum(tar.stat().st_size for tar in packed.glob("*.tar"))


def test_all_damage_is_listed_with_shard_and_key(packed, capsys):
    flip(packed / "shard-000000.tar", sound(0))
    flip(packed / "shard-000000.tar", sound(3))
    flip(packed / "shard-000001.clips", 20)
    flip(packed / "shard-000001.tar", sound(7))
    (packed / "shard-000002.tar").unlink()
    flip(next(packed.glob("columns-*")), 0)
    status, out, err = command(capsys, "verify", packed)
    assert (status, err) == (1, "Error: Faults: 6.\n")
    expected = [
        "the column 'frames'",
        "shard-000000.tar, clip 'k0'",
        "shard-000000.tar, clip 'k3'",
        "shard-000001.clips: page 0",
        "shard-000001.tar, clip 'k7'",
        "shard-000002.tar does not exist",
    ]
    assert all(part in line for part, line in zip(expected, out.splitlines(), strict=True))


def test_a_cut_shard_lists_the_clips_that_it_lost(packed, capsys):
    tar = packed / "shard-000001.tar"
    tar.write_bytes(tar.read_bytes()[: tar.read_bytes().index(sound(6))])
    status, out, _ = command(capsys, "verify", packed)
    assert (status, [n for n in range(12) if f"'k{n}'" in out]) == (1, [6, 7])


def test_any_flipped_bit_and_any_added_byte_is_found(packed, capsys):
    rng = random.Random(0)
    for path in sorted(set(packed.glob("[!.]*")) - {packed / "index.json"}):
        data = path.read_bytes()
        for at in [0, len(data) - 1, *rng.sample(range(len(data)), 6)]:
            flip(path, at)
            status, out, _ = command(capsys, "verify", packed)
            assert (status, path.name in out) == (1, True)
            path.write_bytes(data)
    with open(packed / "shard-000000.tar", "ab") as file:
        file.write(b"\0")
    assert "where the index says" in command(capsys, "verify", packed)[1]


def test_a_foreign_tar_with_scattered_members_is_sound(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(pages, "BLOCK_BYTES", 4000)
    names = [f"{n}.wav" for n in range(6)] + [f"{n}.b.wav" for n in (3, 5, 0, 1, 4, 2)]
    tar = write_tar(tmp_path / "a.tar", [(name, sound(n)) for n, name in enumerate(names)])
    assert command(capsys, "verify", tar, "--decode")[:2] == (
        0,
        "OK: 6 clips match their checksums and decode.\n",
    )


@pytest.mark.parametrize(("content", "cause"), [(sound(1, frames=900), "it decodes to"), (b"x" * 99, "")])
def test_decode_finds_what_checksums_cannot(tmp_path, capsys, monkeypatch, content, cause):
    other_decoder = members.probe(sound(1))
    monkeypatch.setattr(members, "probe", lambda _: other_decoder)
    wdsaudio.index(write_tar(tmp_path / "a.tar", [("k.wav", content)]), tmp_path)
    assert command(capsys, "verify", tmp_path)[0] == 0
    status, out, _ = command(capsys, "verify", tmp_path, "--decode")
    assert (status, f"a.tar, clip 'k': {cause}" in out) == (1, True)


def test_against_finds_the_same_audio_under_another_name_and_codec(packed, capsys):
    nearly = samples(2)
    nearly[400] += 1
    others = [("near.wav", encoded(nearly)), ("slower.wav", sound(3, rate=4000))]
    clean = write_tar(packed / "test/clean.tar", others)
    leaky = write_tar(packed / "test/leaky.tar", [*others, ("twin.flac", sound(5, "FLAC"))])
    assert "No audio is in both" in command(capsys, "verify", packed, "--against", clean)[1]
    status, out, _ = command(capsys, "verify", packed, "--against", leaky)
    assert (status, out) == (
        1,
        f"{packed}/shard-000001.tar, clip 'k5' has the same audio as {leaky}, clip 'twin'.\n",
    )
