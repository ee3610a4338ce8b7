"""Indexing that is stopped or shared among machines, and inputs that are not tars of audio."""

import io
import re

import numpy as np
import pytest

import wdsaudio
from tests.foreign.tars import command, sound, write_tar
from tests.packing.helpers import snapshot
from tests.storage.archives import write_archive
from wdsaudio._ingest.foreign import indexer, scan


@pytest.fixture
def tars(tmp_path):
    for number, format in enumerate(["WAV", "FLAC", "MP3", "OGG"]):
        files = [(f"{n}.{format.lower()}", sound(n, format, frames=20_000)) for n in range(2)]
        write_tar(
            tmp_path / f"{number}.tar",
            [*files, *((f"{n}.json", b'{"label": "%d"}' % number) for n in range(2))],
        )
    wdsaudio.index(f"{tmp_path}/{{0..3}}.tar", tmp_path / "whole")
    return f"{tmp_path}/{{0..3}}.tar"


@pytest.fixture
def read(monkeypatch):
    """The numbers of the tars that are read."""
    numbers, real = [], scan.TarReader
    monkeypatch.setattr(scan, "TarReader", lambda *given: numbers.append(int(given[2][-5])) or real(*given))
    return numbers


def test_a_stopped_index_reads_only_the_tars_that_it_had_not_finished(tars, tmp_path, monkeypatch, read):
    samples = indexer.Catalogue._samples

    def stop(catalogue, number, *rest):
        if number == 2:
            raise KeyboardInterrupt
        return samples(catalogue, number, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(indexer.Catalogue, "_samples", stop)
        wdsaudio.index(tars, tmp_path / "out")
    (tmp_path / "1.tar").write_bytes((tmp_path / "1.tar").read_bytes())  # It may have changed.
    read.clear()
    wdsaudio.index(tars, tmp_path / "out")
    assert (read, snapshot(tmp_path / "out")) == ([1, 3], snapshot(tmp_path / "whole"))


def test_parts_share_the_tars_and_merge_reads_none(tars, tmp_path, read, capsys):
    out = tmp_path / "out"
    assert wdsaudio.index(tars, out, part=(0, 3)).shards == 2
    with pytest.raises(wdsaudio.SettingsError, match="other tars or options"):
        wdsaudio.index(tars, out, part=(1, 3), labels="a")
    assert command(capsys, "index", tars, out, "--part", "1/3")[0] == 0
    status, _, error = command(capsys, "merge", out)
    assert (status, "1 of 3 parts" in error, "2/3" in error) == (1, True, True)
    wdsaudio.index(tars, out, part="2/3")
    damaged = next(path for path in out.iterdir() if scan.SCAN_FILE.fullmatch(path.name))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert command(capsys, "merge", out)[0] == 0
    assert (read[:4], len(read), snapshot(out)) == ([0, 3, 1, 2], 5, snapshot(tmp_path / "whole"))


def test_tars_without_audio_are_indexed_unless_it_may_hide_in_another_member(tmp_path):
    def codes(length):
        np.save(file := io.BytesIO(), np.arange(length))
        return file.getvalue()

    files = [member for n in (2, 3) for member in ((f"{n}.codes.npy", codes(n)), (f"{n}.txt", b"words"))]
    wdsaudio.index(write_tar(tmp_path / "a.tar", files), tmp_path / "out")
    [batch] = wdsaudio.Loader(tmp_path / "out", 2, shuffle=False)
    assert (batch["codes_lengths"].tolist(), batch["text"]) == ([2, 3], ["words"] * 2)
    with pytest.raises(wdsaudio.DataError, match=r"no audio.*Pickles are never loaded"):
        wdsaudio.index(write_tar(tmp_path / "b.tar", [*files, ("2.audio.pth", b"x")]), tmp_path / "other")


def test_a_sound_file_that_is_no_tar_is_named_with_a_command_that_works(tmp_path, capsys):
    (tmp_path / "wavs").mkdir()
    (tmp_path / "wavs/a.ogg").write_bytes(sound(0, "OGG"))
    files = {"a.wav": sound(0), "a.json": b'{"text": "t"}'}
    for number, (path, what) in enumerate(
        [
            (tmp_path / "wavs/a.ogg", "an audio file"),
            (write_archive(tmp_path / "a.tar.gz", files), "compressed with gzip"),
            (write_archive(tmp_path / "a.zip", files), "a zip file"),
        ]
    ):
        with pytest.raises(wdsaudio.DataError, match=f"is {what}") as caught:
            wdsaudio.index(path, tmp_path / "out")
        source = re.search(r"`wdsaudio pack (\S+) OUT`", str(caught.value))[1]
        assert command(capsys, "pack", source, tmp_path / str(number))[0] == 0


def test_files_that_an_operating_system_adds_are_passed_over(tmp_path, caplog):
    extras = [("._a.wav", b"attributes"), (".DS_Store", b"x"), ("__MACOSX/a.wav", b"x"), ("Thumbs.db", b"x")]
    assert len(wdsaudio.Dataset(write_tar(tmp_path / "a.tar", [("a.wav", sound(0)), *extras]))) == 1
    assert not caplog.text


def test_audio_files_of_unlike_lengths_become_the_turns_of_a_dialogue(tmp_path):
    files = []
    for key in "ab":
        files += [(f"{key}.ask.wav", sound(0, frames=800)), (f"{key}.json", b'{"text": "all", "topic": "t"}')]
        files += [(f"{key}.answer.wav", sound(1, frames=4000))]
    with pytest.raises(wdsaudio.DataError, match='format="dialogues"'):
        wdsaudio.index(write_tar(tmp_path / "a.tar", files), tmp_path / "out")
    write_tar(tmp_path / "a.tar", [*files, ("b.answer.txt", b"yes")])
    wdsaudio.index(tmp_path / "a.tar", tmp_path / "out", format="dialogues")
    wdsaudio.pack(tmp_path / "out", tmp_path / "packed")
    found = [
        (clip["key"], clip["role"], clip["audio"].shape[1], clip["text"] or None, clip["dialogue_text"])
        for clip in wdsaudio.Dataset(tmp_path / "packed")
    ]
    assert found[2:] == [("b/0", "ask", 800, None, "all"), ("b/1", "answer", 4000, "yes", "all")]
    dataset = wdsaudio.Dataset(tmp_path / "out")
    assert (dataset.column("dialogue").tolist(), dataset.column("turn").tolist()) == ([*"aabb"], [0, 1, 0, 1])
