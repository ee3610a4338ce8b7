import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.manifests.helpers import column, faults, fields, paths, rows, spans, touch, write
from wdsaudio import ManifestError, SettingsError
from wdsaudio._ingest.manifests import Span

CLEAN = "path,label,speaker id,snr\na.wav,dog,007,1.5\nb.wav,狗,12,-3\n"
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace("1.5", "1,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace("path,label,speaker id,snr", "PATH,Label,Speaker ID,SNR"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "title": "Audio,,,\nExported today, by me\n\n" + CLEAN,
    "empty last column": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "all quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "all quoted tabs": "".join('"' + line.replace(",", '"\t"') + '"\n' for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_is_saved(manifest, how):
    assert fields(manifest(SAVED[how], "list.csv")) == [
        {"path": "a.wav", "label": "dog", "speaker_id": "007", "snr": 1.5},
        {"path": "b.wav", "label": "狗", "speaker_id": "12", "snr": -3.0},
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "", "-20"], [1, None, -20]),
        (["1", "2.50", "1e-05"], [1.0, 2.5, 1e-5]),
        (["NaN", "2", "n/a"], [None, 2, None]),
        (["True", "FALSE"], [True, False]),
        (["[1, 2]", "[]", "['a', 'b']"], [[1, 2], [], ["a", "b"]]),
        (["123456789012345678", "1"], [123456789012345678, 1]),
        *((cells, cells) for cells in (["1", "007"], ["1", "x"], ["1", "1e5"], ["1", "1_0"], ["1", "+1"])),
        *(
            (cells, cells)
            for cells in (["en", "NA"], ["1", "1,5"], ["1", "True"], ["1", "１"], ["[1]", "[noise]"])
        ),
        *((cells, cells) for cells in (["9" * 20], ["0.5", "9007199254740993"], ["20240101.1234567891"])),
    ],
)
def test_a_column_has_one_type_that_loses_nothing(manifest, cells, values):
    found = column(manifest("path\tx\n" + "".join(f"a.wav\t{cell}\n" for cell in cells)), "x")
    assert [(type(value), value) for value in found] == [(type(value), value) for value in values]


def test_the_last_row_counts_towards_the_type(manifest):
    assert column(manifest("path,x\n" + "a.wav,1\n" * 10_000 + "a.wav,01\n"), "x")[0] == "1"


@pytest.mark.parametrize(
    ("cells", "labels"),
    [(["0,5", "3", "-1,25"], [0.5, 3.0, -1.25]), (["1", "2"], None), (["1,5", "x"], None)],
)
def test_scores_with_decimal_commas_are_not_class_names(manifest, cells, labels):
    file = manifest("path;label\n" + "".join(f"a.wav;{cell}\n" for cell in cells))
    assert column(file, "label") == (labels or cells)


def test_labels_texts_and_ids_stay_as_written(manifest):
    (row,) = rows(manifest("id,path,label,sentence\n1.10,a.wav,3,42\n"))
    assert (row.name, row.fields) == ("1.10", {"id": "1.10", "path": "a.wav", "label": "3", "text": "42"})


@pytest.mark.parametrize(
    ("header", "cells", "labels"),
    [
        ("labels", ["dog", '"dog, cat"', ""], ["dog", ["dog", "cat"], ""]),
        ("labels", ["1", "2"], ["1", "2"]),
        ("label", ['"Chirp, tweet"'], ["Chirp, tweet"]),
        ("label", ["\"['a', 'b']\"", "[3]"], [["a", "b"], [3]]),
        ("label", ["[3]", "[noise]"], ["[3]", "[noise]"]),
    ],
)
def test_several_classes(manifest, header, cells, labels):
    assert column(manifest(f"path,{header}\n" + "".join(f"a.wav,{c}\n" for c in cells)), "label") == labels


def test_several_audio_columns_and_arrays(manifest, data):
    touch(data, "f0.npy")
    path = manifest("Noisy,Clean,f0,label,kind\na.wav,b.wav,f0.npy,x,y\n")
    for named in ("Noisy, clean", ["noisy", "clean"]):
        (row,) = rows(path, audio_column=named, label_column="Kind")
        assert {name: source.content for name, source in row.audio.items()} == {
            "audio": str(data / "a.wav"),
            "clean": str(data / "b.wav"),
        }
        assert row.arrays == {"f0": str(data / "f0.npy")}
        assert row.fields == {"path": "a.wav", "label": "y", "kind": "y", "meta_label": "x"}
    assert "no such file: 'none.npy'" in faults(manifest("path,f0\na.wav,none.npy\n"))[0]


def test_quoting_belongs_to_the_format(manifest):
    tsv = manifest('path\ttext\na.wav\t"Wait\nb.wav\t"say ""hi"""\n')
    assert column(tsv, "text") == ['"Wait', '"say ""hi"""']
    assert column(manifest('path\ttext\nb.wav\t"say ""hi"""\n'), "text", format="tsv-quoted") == ['say "hi"']


@pytest.mark.parametrize("body", ['a.wav,"Wait\nb.wav,no"\n', 'a.wav,"Wait\n', 'a.wav,"Wait" he said\n'])
def test_a_lone_quote_never_merges_csv_rows(manifest, body):
    with pytest.raises(ManifestError, match="line 2: broken quoting"):
        rows(manifest("path,text\n" + body))


def test_whatever_the_csv_module_writes_is_read_back(manifest):
    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(st.lists(st.text("ab ,;|\t\n\"'狗", max_size=8), min_size=1, max_size=4), st.sampled_from(",;"))
    def check(texts, delimiter):
        out = io.StringIO()
        csv.writer(out, delimiter=delimiter).writerows([("path", "text"), *(("a.wav", t) for t in texts)])
        assert column(manifest(out.getvalue()), "text") == [text.strip() for text in texts]

    check()


def test_start_and_end_cut_only_when_the_format_says_so(manifest):
    path = manifest("path,start,end\na.wav,1.5,2\n")
    assert spans(path) == [None]
    assert fields(path) == [{"path": "a.wav", "start": 1.5, "end": 2}]
    assert spans(path, format="segments") == [Span(1.5, 2.0)]
    for times in ("2;1", "1;1", "-1;2", ";2", "x;2", "0;inf"):
        assert len(faults(manifest(f"path;start;end\na.wav;{times}\n"), format="segments")) == 1


def test_speechbrain_counts_samples(manifest, data):
    text = "ID, duration, wav, start, stop\nu1, 1.0, $data_root/a.wav, 8000, 24000\nu2, 1, b.wav, 5, 5\n"
    assert spans(manifest(text)) == [Span(8000, 24000, in_frames=True), Span(5, None, in_frames=True)]
    assert paths(manifest(text))[0] == str(data / "a.wav")
    assert "whole samples" in faults(manifest(text.replace("8000", "0.5")))[0]
    unsure = manifest(text.replace("ID", "id").replace("$data_root/", ""))
    with pytest.raises(ManifestError, match=r'(?s)format="speechbrain".*format="whole"'):
        rows(unsure)
    assert spans(unsure, format="speechbrain")[0] == Span(8000, 24000, in_frames=True)
    assert spans(unsure, format="csv") == [None, None]


CORPORA = {
    "cv/train.tsv": ('client_id\tpath\tsentence\nc\tx.mp3\t"Hi\n', "cv/clips/x.mp3", {"text": '"Hi'}),
    "meta/esc50.csv": ("filename,fold,target,category\nx.wav,1,0,dog\n", "audio/x.wav", {"label": "dog"}),
    "metadata/UrbanSound8K.csv": (
        "slice_file_name,fsID,start,end,salience,fold,classID,class\nx.wav,9,41.5,45.5,1,5,3,dog_bark\n",
        "audio/fold5/x.wav",
        {"label": "dog_bark", "start": 41.5},
    ),
    "FSD50K.ground_truth/dev.csv": (
        "fname,labels,mids,split\n900,Bark,/m/aa,train\n",
        "FSD50K.dev_audio/900.wav",
        {"label": ["Bark"]},
    ),
    "hf/metadata.csv": ('file_name,caption\nd/x.mp3,"rain, wind"\n', "hf/d/x.mp3", {"caption": "rain, wind"}),
}


@pytest.mark.parametrize("name", CORPORA)
def test_corpora_as_downloaded(data, name):
    text, audio, expected = CORPORA[name]
    touch(data, audio)
    (row,) = rows(write(data / name, text))
    assert (row.audio["audio"].content, row.audio["audio"].span) == (str(data / audio), None)
    assert {key: row.fields[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("x.csv", "clip,kind\na.wav,dog\n", {}, "'clip', 'kind'.*audio_column="),
        ("x.csv", CLEAN, {"label_column": "kind"}, "no column 'kind' among 'path', 'label'"),
        ("x.csv", CLEAN, {"audio_column": "clip"}, "no column 'clip'"),
        ("x.csv", CLEAN, {"format": "segments"}, "start and end"),
        ("x.csv", "path,label,Label\na.wav,x,y\n", {}, "two columns 'label'"),
        ("x.csv", "ID;duration;wav;start\nu;1,5;a.wav;8.000\n", {}, "both 1,5 and 8.000"),
        ("x.csv", "path;a;b\na.wav;1,5;1\na.wav;1.200,75;1.500\n", {}, "both 1,5 and 1.500"),
        ("x.csv", "path,label\n", {}, "no rows"),
        ("x.csv", "", {}, "no rows"),
        ("x.xlsx", "PK", {}, "spreadsheet"),
        ("data.list", "shards_000.tar\n", {}, "wdsaudio.index"),
    ],
)
def test_faults_of_the_whole_file(manifest, name, text, options, message):
    with pytest.raises(ManifestError, match=message):
        rows(manifest(text, name), **options)


def test_unknown_format_lists_the_choices(manifest):
    with pytest.raises(SettingsError, match="pipe-text"):
        rows(manifest(CLEAN), format="excel")


@pytest.mark.parametrize("cell", ["1,200.25", "#DIV/0!", "１．５"])
def test_a_cell_that_turns_numbers_into_text_is_named(manifest, caplog, cell):
    text = "path\tsnr\tspeaker\n" + "a.wav\t1.5\t7\n" * 99 + f"a.wav\t{cell}\tp2\n"
    assert column(manifest(text), "snr")[0] == "1.5"
    assert column(manifest(text.replace(cell, "1200.25")), "snr")[0] == 1.5
    (warning,) = caplog.messages
    assert f"'snr' is kept as text, because {cell!r}" in warning


def test_a_header_of_ids_under_a_title_as_wide(manifest):
    assert column(manifest("Details,Values\nid,mos\na,1.5\n"), "mos") == [1.5]


def test_columns_that_only_resemble_a_toolkit_s(manifest):
    assert fields(manifest("#,id,recording_id,channel,path\n1,u,r,x,a.wav\n")) == [
        {"path": "a.wav", "#": 1, "id": "u", "recording_id": "r", "channel": "x"}
    ]
    assert spans(manifest('{"ID": 1, "audio_filepath": "a.wav", "offset": 1, "duration": 1}')) == [Span(1, 2)]
