from pathlib import Path

import pytest

from tests.manifests.helpers import faults, paths, rows, touch, write
from wdsaudio import SettingsError


def test_root_then_the_manifests_folder_then_the_working_directory(manifest, data, tmp_path):
    touch(tmp_path, "root/a.wav", "cwd/a.wav")
    path = manifest("a.wav|x\n")
    assert paths(path, root=tmp_path / "root") == [str(tmp_path / "root/a.wav")]
    assert paths(path) == [str(data / "a.wav")]
    (data / "a.wav").unlink()
    assert paths(path) == [str(tmp_path / "cwd/a.wav")]


def test_root_has_no_fallback(manifest, data):
    (data / "empty").mkdir()
    for text in ("a.wav|x\n", "filename,fold,target,category\na.wav,1,0,dog\n"):
        assert "no such file" in faults(manifest(text), root=data / "empty")[0]
    with pytest.raises(SettingsError, match="not a local folder"):
        rows(manifest("a.wav|x\n"), root=data / "none")


@pytest.mark.parametrize("text", ["a.wav|x\nother.wav|x\n", "other.wav|x\na.wav|x\n"])
def test_a_missing_file_is_never_taken_from_another_folder(manifest, text):
    touch(Path.cwd(), "a.wav", "other.wav")
    (fault,) = faults(manifest(text))
    assert "no such file: 'other.wav'" in fault


def test_the_folder_is_chosen_even_after_many_missing_files(manifest):
    touch(Path.cwd(), "here.wav")
    assert len(faults(manifest("none.wav|x\n" * 200 + "here.wav|x\n"))) == 200


def test_absolute_and_home_paths(manifest, data, monkeypatch):
    monkeypatch.setenv("HOME", str(data))
    assert paths(manifest(f"{data}/a.wav|x\n~/b.wav|x\n")) == [str(data / "a.wav"), str(data / "b.wav")]


@pytest.mark.parametrize(
    "name",
    ["#1.wav", "a?b.wav", "a;b.wav", "x::pipe:ls.wav", "pipe:ls", "C:/a.wav", "[1].wav", "{a}.wav", "$x.wav"],
)
def test_odd_names_are_paths(data, name):
    touch(data, name)
    assert paths(write(data / f"list {name.replace('/', '')}.txt", f"{name}|x\n")) == [str(data / name)]


def test_a_row_reaches_no_server_but_the_root_s_and_secrets_stay_out_of_messages(manifest):
    (fault,) = faults(manifest("https://me:pw@example.invalid/a.wav?token=secret|x\n"))
    assert "a URL outside the root" in fault
    assert "secret" not in fault
    assert "pw@" not in fault


def test_backslashes_read_like_slashes(manifest, data):
    touch(data, "clips/a.wav", "odd\\name.wav")
    path = manifest("clips\\a.wav|x\nodd\\name.wav|x\n")
    assert paths(path) == [str(data / "clips/a.wav"), str(data / "odd\\name.wav")]
    assert [row.name for row in rows(path)] == ["clips/a.wav", "odd\\name.wav"]


@pytest.mark.parametrize("folder", ["", "wav/", "Audio/1/2/", "list/"])
@pytest.mark.parametrize("text", ["x.1|dog\n", "id,label\nx.1,dog\n", "path\tlabel\nx.1.flac\tdog\n"])
def test_audio_is_found_by_id_and_in_a_usual_folder(manifest, data, folder, text):
    touch(data, f"{folder}x.1.flac", f"{folder}x.1.txt", "elsewhere/x.1.flac")
    (row,) = rows(manifest(text))
    assert (row.audio["audio"].content, row.fields["label"]) == (str(data / f"{folder}x.1.flac"), "dog")
    assert row.fields["path"] == "x.1.flac"


def test_paths_that_lack_only_their_extension(manifest, data):
    touch(data, "s1/1.flac", "s2/1.mp3", "old/s1/1.flac")
    assert paths(manifest("path,label\ns1/1,a\ns2/1,b\n")) == [
        str(data / "s1/1.flac"),
        str(data / "s2/1.mp3"),
    ]


def test_an_id_that_two_files_fit_is_a_bad_row(manifest, data):
    touch(data, "audio/x.flac", "audio/x.mp3")
    assert "2 files fit 'x'" in faults(manifest("x,dog\n"))[0]
    assert paths(manifest("x,dog\n"), audio_path="audio/{id}.mp3") == [str(data / "audio/x.mp3")]


def test_accents_that_are_encoded_differently_are_found(manifest, data):
    touch(data, "caf\u00e9.wav")
    if (data / "cafe\u0301.wav").exists():
        pytest.skip("this file system takes both spellings")
    assert paths(manifest("cafe\u0301.wav|x\n")) == [str(data / "caf\u00e9.wav")]
