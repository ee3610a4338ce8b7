"""A folder of audio files, opened as if it were a dataset."""

import pytest

import wdsaudio
from tests.foreign.tars import sound


def test_the_error_prints_a_line_that_works_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wavs/dog").mkdir(parents=True)
    with pytest.raises(wdsaudio.NotFoundError, match=r"index\.json does not exist"):
        wdsaudio.Loader("wavs/", 1)
    (tmp_path / "wavs/dog/a.wav").write_bytes(sound(0))
    with pytest.raises(wdsaudio.NotFoundError, match="holds audio files") as caught:
        wdsaudio.Loader("wavs/", 1)
    assert 'wdsaudio.Loader(wdsaudio.pack("wavs/", "shards/"), ...)' in str(caught.value)
    for _ in range(2):
        assert len(list(wdsaudio.Loader(wdsaudio.pack("wavs/", "shards/"), 1))) == 1


def test_paths_of_audio_files_are_told_to_pack(tmp_path):
    paths = [tmp_path / "a.wav", tmp_path / "b.wav"]
    for path in paths:
        path.write_bytes(sound(1))
    for source in paths, paths[0]:
        with pytest.raises(wdsaudio.NotFoundError, match=r"a\.wav is an audio file.*wdsaudio\.pack\(paths"):
            wdsaudio.Dataset(source)
    assert len(wdsaudio.Dataset(wdsaudio.pack(paths, tmp_path / "shards"))) == 2
