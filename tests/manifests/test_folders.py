import gzip
import os
from pathlib import Path

import pytest
import soundfile

import wdsaudio
from tests.manifests.helpers import column, faults, fields, rows, touch, write
from wdsaudio import ManifestError

AUDIO = Path(__file__).parents[3] / "shared" / "audio"
WENET = "speech/wenet-kaldi"


def test_a_folder_a_class(tmp_path):
    touch(tmp_path, "dog/2.0.WAV", "dog/.hidden.wav", "dog/._x.wav", "dog/notes.md", "猫/1.mp3", ".git/x.wav")
    (tmp_path / "link").symlink_to(tmp_path / "猫")
    (tmp_path / "dog/loop").symlink_to(tmp_path)
    assert fields(tmp_path) == [
        {"path": "dog/.hidden.wav", "label": "dog"},
        {"path": "dog/2.0.WAV", "label": "dog"},
        {"path": "link/1.mp3", "label": "link"},
        {"path": "猫/1.mp3", "label": "猫"},
    ]


@pytest.mark.parametrize("names", [["s1/v1/1.wav"], ["dog/1.wav", "2.wav"], ["train/1.wav", "test/1.wav"]])
def test_other_trees_need_a_format(tmp_path, names):
    touch(tmp_path, *names)
    with pytest.raises(ManifestError, match=r'(?s)format="classes".*format="files"'):
        rows(tmp_path)
    assert fields(tmp_path, format="files") == [
        {"path": n} for n in sorted(names, key=lambda n: ("/" in n, n))
    ]


def test_classes_are_the_top_folders(tmp_path):
    touch(tmp_path, "s1/v1/1.wav")
    assert column(tmp_path, "label", format="classes") == ["s1"]
    touch(tmp_path, "2.wav")
    assert "in no class's folder" in faults(tmp_path, format="classes")[0]


def test_transcripts(tmp_path):
    touch(tmp_path, "1/2/1-2-0.flac", "1/2/x.wav", "1/2/y.wav")
    write(tmp_path / "1/2/1-2.trans.txt", "1-2-0 HELLO THERE\n")
    write(tmp_path / "1/2/x.lab", "\ufeff你好\r\n")
    write(tmp_path / "1/2/y.txt", "two\nlines\n")
    assert column(tmp_path, "text") == ["HELLO THERE", "你好", "two lines"]
    (tmp_path / "1/2/1-2-0.flac").unlink()
    assert "no audio file for '1-2-0'" in faults(tmp_path)[0]


def test_one_list_of_transcripts_gives_only_the_clips_that_it_names(tmp_path):
    touch(tmp_path, "1-2-0.flac", "1-2-1.flac", "other.wav")
    write(listed := tmp_path / "1-2.trans.txt", "1-2-0 HELLO THERE\n1-2-1 AGAIN\n")
    assert column(listed, "text") == ["HELLO THERE", "AGAIN"]
    (tmp_path / "1-2-0.flac").unlink()
    assert "no such file: '1-2-0'" in faults(listed)[0]


def test_an_id_that_only_starts_like_librispeech_s(tmp_path):
    touch(tmp_path, "1-2-3-4.flac")
    write(tmp_path / "1.trans.txt", "1-2-3-4 HI\n")
    assert fields(tmp_path) == [{"path": "1-2-3-4.flac", "text": "HI"}]


def test_a_manifest_further_down_is_not_passed_over(tmp_path):
    touch(tmp_path, "x/1.wav", "x/metadata.csv")
    with pytest.raises(ManifestError, match=r"x/metadata\.csv"):
        rows(tmp_path)


def test_a_name_that_is_not_utf8_is_a_printable_bad_row(tmp_path):
    touch(tmp_path, os.fsdecode(b"\xb9\xb7.wav"))
    assert b"not Unicode" in faults(tmp_path)[0].encode()


def test_no_audio(tmp_path):
    with pytest.raises(ManifestError, match="no audio files"):
        rows(tmp_path)


@pytest.mark.skipif(not AUDIO.is_dir(), reason="needs the shared audio")
@pytest.mark.parametrize(
    ("source", "root", "count", "field"),
    [
        ("fsdd/train.txt", None, 2700, "label"),
        ("speech/speakers.txt", None, 260, "label"),
        ("speech/ljspeech/metadata.csv", None, 8, "text"),
        ("speech/LibriSpeech", None, 100, "text"),
        ("speech/multilingual", None, 5, "text"),
        (f"{WENET}/test/resources/dataset", WENET, 2, "text"),
        (f"{WENET}/test/resources/dataset/data.list", WENET, 2, "text"),
        ("esc10/meta/esc10.csv", None, 79, "label"),
        ("esc10", None, 79, "label"),
    ],
)
def test_real_corpora(source, root, count, field):
    values = column(AUDIO / source, field, root=root and AUDIO / root)
    assert len(values) == count
    assert all(isinstance(value, str) and value for value in values)


def test_a_folders_table_is_found_in_any_letter_case(tmp_path):
    soundfile.write(tmp_path / "a.wav", [0.5] * 80, 8000)
    (tmp_path / "Metadata.CSV").write_text("file_name,text\na.wav,hello\n")
    wdsaudio.pack(tmp_path, tmp_path.parent / "cased")
    assert wdsaudio.Dataset(tmp_path.parent / "cased")[0]["text"] == "hello"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.tsv", "file_name\tlabel\n{}\tcat\n"),
        ("Metadata.json", '[{"file_name": "{}", "label": "cat"}]'),
        ("metadata.csv.gz", "file_name,label\n{},cat\n"),
    ],
)
@pytest.mark.parametrize("clip", ["1.wav", "dog/1.wav"])
def test_a_folders_list_is_read_in_any_form(tmp_path, name, content, clip):
    touch(tmp_path, clip)
    data = content.replace("{}", clip).encode()
    listed = write(tmp_path / name, gzip.compress(data) if name.endswith(".gz") else data)
    assert fields(tmp_path) == fields(listed) == [{"path": clip, "label": "cat"}]
    assert fields(tmp_path, format="files") == [{"path": clip}]


def test_notes_on_a_corpus_are_not_its_list(tmp_path):
    touch(tmp_path, "dog/1.wav")
    write(tmp_path / "metadata.json", '{"license": "CC0"}')
    assert column(tmp_path, "label") == ["dog"]
