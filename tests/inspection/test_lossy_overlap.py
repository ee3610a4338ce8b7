"""`verify --against` recognises a lossy file whichever release, build or machine packed it."""

from pathlib import Path

import pytest

import wdsaudio
from tests.audio.files import by_ffmpeg, sound
from tests.foreign.tars import command
from wdsaudio._audio import probing
from wdsaudio._format import ClipReader, open_index
from wdsaudio._storage import open_store

FIRST_RELEASE = Path(__file__).parents[1] / "pinned/data/lossy"


def packed(folder, files):
    wdsaudio.pack([{"id": f"k{n}", "audio": data} for n, data in enumerate(files)], folder, num_workers=1)
    return folder


def twins(capsys, one, other):
    return command(capsys, "verify", one, "--against", other)[1].count("has the same audio")


def retagged(data):
    return data + b"TAG" + bytes(125) if data.startswith((b"ID3", b"\xff", b"OggS")) else data


@pytest.mark.parametrize("change", [bytes, retagged])
def test_the_files_of_the_first_release_are_recognised(change, tmp_path, capsys):
    reader = ClipReader(open_index(open_store(FIRST_RELEASE)))
    places = map(reader.place, range(reader.index.clips))
    files = [change(bytes(reader.encoded(reader.page(shard, page), row, 0))) for shard, page, row in places]
    packed(tmp_path, files)
    assert twins(capsys, tmp_path, FIRST_RELEASE) == twins(capsys, FIRST_RELEASE, tmp_path) == len(files)


@pytest.mark.parametrize("codec", [("mp3", "libmp3lame"), ("ogg", "libopus")], ids=["MP3", "Opus"])
def test_another_decoders_rounding_hides_no_twin_and_makes_none(codec, tmp_path, capsys, monkeypatch):
    files = [by_ffmpeg(sound(9000, seed=seed), 48000, *codec) for seed in range(4)]
    with monkeypatch.context() as patch:
        patch.setattr(probing, "checked_peak", lambda _: 0.5)  # Every clip is a candidate for every other.
        here = packed(tmp_path / "here", [files[0], retagged(files[1]), files[2]])
        patch.setattr(probing, "as_floats", lambda block: block.astype("f4", order="C") * (1 + 2e-7))
        there = packed(tmp_path / "there", [files[0], files[1], files[3]])
    assert twins(capsys, here, there) == twins(capsys, there, here) == 2
