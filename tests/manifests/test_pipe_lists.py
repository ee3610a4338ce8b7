import gzip

import pytest

from tests.manifests.helpers import column, faults, fields, paths, rows, touch
from wdsaudio import ManifestError

CLEAN = "a.wav|dog\nb.wav|狗 叫\nc.wav|007\n"
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "spaces": CLEAN.replace("|", " |\xa0").replace("\n", " \n "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n|\n"),
    "trailing separator": CLEAN.replace("\n", "|\n"),
    "header": "path|label\n" + CLEAN,
    "header in capitals": "File Name | LABEL\n" + CLEAN,
    "title and header": "My clips\n\npath|label\n" + CLEAN,
    "header twice": "path|label\n" + CLEAN.replace("b.wav", "path|label\nb.wav"),
    "tabs": CLEAN.replace("|", "\t"),
    "commas": CLEAN.replace("|", ","),
    "quoted commas": '"' + CLEAN.replace("|", '","').replace("\n", '"\n"')[:-1],
    "semicolons": CLEAN.replace("|", ";").replace("\n", ";\n;;\n"),
    "blanks": CLEAN.replace("|", "  "),
    "blanks and a header": "path label\n" + CLEAN.replace("|", " "),
    "excel hint": "sep=,\n" + CLEAN.replace("|", ","),
    "label first": "dog,a.wav\n狗 叫,b.wav\n007,c.wav\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_is_saved(manifest, how):
    assert fields(manifest(SAVED[how])) == [
        {"path": "a.wav", "label": "dog"},
        {"path": "b.wav", "label": "狗 叫"},
        {"path": "c.wav", "label": "007"},
    ]


def test_row_has_place_name_and_absolute_path(manifest, data):
    row = rows(manifest("\n" + CLEAN))[1]
    assert (row.place, row.name) == (f"{data}/list.txt, line 3", "b.wav")
    assert row.audio["audio"].content == str(data / "b.wav")


def test_labels_that_look_like_column_names_are_not_a_header(manifest):
    assert column(manifest("a.wav|audio\nb.wav|file\n"), "label") == ["audio", "file"]


def test_unknown_header_is_a_bad_row_not_a_clip(manifest):
    (fault,) = faults(manifest("Recording|Animal\n" + CLEAN))
    assert "line 1: no such file: 'Recording'" in fault


def test_quotes_are_ordinary_characters(manifest):
    assert fields(manifest('a.wav|4|"Wait, he said\nb.wav|7|no"\n')) == [
        {"path": "a.wav", "speaker": 4, "text": '"Wait, he said'},
        {"path": "b.wav", "speaker": 7, "text": 'no"'},
    ]


def test_only_newlines_end_a_row(manifest):
    assert column(manifest("a.wav|s|one\u2028two\x0cthree\x85four\n"), "text") == [
        "one\u2028two\x0cthree\x85four"
    ]


def test_second_column_as_text_or_several_classes(manifest):
    path = manifest("a.wav|dog, cat\nb.wav|1\n")
    assert column(path, "label") == ["dog, cat", "1"]
    assert column(path, "text", format="pipe-text") == ["dog, cat", "1"]
    assert column(path, "label", format="pipe-labels") == [["dog", "cat"], ["1"]]
    assert fields(manifest("path|text\na.wav|hi\n")) == [{"path": "a.wav", "text": "hi"}]


def test_pairs_of_files_need_a_header(manifest):
    with pytest.raises(ManifestError, match="looks like audio files"):
        rows(manifest("a.wav|b.wav\n"))
    (row,) = rows(manifest("path|clean\na.wav|b.wav\n"), audio_column="path,clean")
    assert (list(row.audio), row.fields) == (["audio", "clean"], {"path": "a.wav"})


def test_speaker_as_label(manifest):
    assert fields(manifest("a.wav|04|hi\n"), label_column="speaker") == [
        {"path": "a.wav", "label": "04", "speaker": "04", "text": "hi"}
    ]


def test_more_columns_need_a_header(manifest):
    with pytest.raises(ManifestError, match=r"4 columns.*Name its columns"):
        rows(manifest("a.wav|s|en|hi\n"))
    assert column(manifest("path|speaker|language|text\na.wav|s|en|hi\n"), "language") == ["en"]


def test_each_malformed_row_is_listed(manifest):
    found = faults(manifest("a.wav\na.wav|dog\nb.wav|x|y\nc.wav|\n|dog\nnone.wav|dog\nb.wav|cat\n"))
    causes = [
        "1: the row has 1 of 2",
        "3: the row has 3 of 2",
        "4: the label is empty",
        "5: the 'path' cell",
        "6: no such",
    ]
    assert len(found) == len(causes)
    assert all(f"line {cause}" in fault for cause, fault in zip(causes, found, strict=True))


def test_bare_paths(manifest):
    assert fields(manifest("a.wav\nb.wav\n")) == [{"path": "a.wav"}, {"path": "b.wav"}]


@pytest.mark.parametrize("name", ["Hello, world.wav", "my clips/a b.wav", "a.wav;b.wav"])
def test_a_bare_path_may_hold_a_separator(manifest, data, name):
    touch(data, name)
    assert fields(manifest(f"{name}\n")) == [{"path": name}]


def test_no_row_of_ids_is_taken_for_a_header(manifest, data):
    touch(data, "u1.flac", "u2.flac", "u3.flac")
    assert column(manifest("u1,id\nu2,audio\nu3,key\n"), "label") == ["id", "audio", "key"]


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("u0|ann|We came in.\nu1|bob|Please leave it.\n", "speaker", ["ann", "bob"]),
        ("id|speaker|text\nu0|ann|Hi\nu1|bob|No\n", "text", ["Hi", "No"]),
        ("u0|你好世界|ni hao shi jie\nu1|再见朋友|zai jian peng you\n", "text", ["你好世界", "再见朋友"]),
    ],
)
def test_three_columns_after_an_id(manifest, data, text, name, values):
    touch(data, "wavs/u0.wav", "wavs/u1.wav")
    assert column(manifest(text), name) == values


@pytest.mark.parametrize(
    ("speaker", "texts"), [("Ann Lee", ["Good day.", "Come in."]), ("ann", ["yes", "no"])]
)
def test_a_speaker_that_repeats_is_not_the_text(manifest, data, speaker, texts):
    touch(data, "wavs/u0.wav", "wavs/u1.wav")
    path = manifest("".join(f"u{number}|{speaker}|{text}\n" for number, text in enumerate(texts)))
    assert (column(path, "text"), column(path, "speaker")) == (texts, [speaker] * 2)


@pytest.mark.parametrize(
    ("texts", "normalized"),
    [
        (["Yes.", "No.", "Stop."], ["Yes.", "No.", "Stop."]),
        (["今天天气很好", "我们在车站见", "今天天气很好"], ["jin tian tian", "wo men zai", "jin tian tian"]),
    ],
)
def test_a_sentence_without_spaces_is_not_a_speaker(manifest, data, texts, normalized):
    touch(data, "wavs/u0.wav", "wavs/u1.wav", "wavs/u2.wav")
    path = manifest("".join(f"u{n}|{texts[n]}|{normalized[n]}\n" for n in range(3)))
    assert (column(path, "text"), column(path, "normalized_text")) == (texts, normalized)


def test_ljspeech(manifest, data):
    touch(data, "wavs/x.1.wav", "wavs/x2.wav")
    path = manifest('x.1|"Take 2, file, path|"Take two\nx2|1|one\n', "metadata.csv")
    assert paths(data) == paths(path) == [str(data / "wavs/x.1.wav"), str(data / "wavs/x2.wav")]
    assert column(path, "text") == ['"Take 2, file, path', "1"]
    assert column(path, "normalized_text") == ['"Take two', "one"]
    assert [row.name for row in rows(path)] == ["x.1", "x2"]
