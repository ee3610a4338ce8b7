"""The options that describe a list."""

import csv
import io
import json
import os

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.manifests.helpers import column, faults, fields, paths, rows, touch, write
from wdsaudio import ManifestError, SettingsError
from wdsaudio._ingest.manifests import Span, files, json_files, plain_records
from wdsaudio._storage import Folder


@pytest.mark.parametrize("above", ["", "path|speaker|language|text\n", "Title\nFile|Spk|Lang|Sentence\n"])
def test_a_header_names_the_columns(manifest, above):
    found = fields(manifest(f"{above}a.wav|mei|ZH|hi\n"), header="path, Speaker,language,text")
    assert found == [{"path": "a.wav", "speaker": "mei", "language": "ZH", "text": "hi"}]


@pytest.mark.parametrize(
    ("separator", "between"), [("^", "^"), ("tab", "\t"), ("blanks", " \t "), (" ", "  ")]
)
def test_any_separator(manifest, separator, between):
    path = manifest(between.join(["a.wav", "7", "one, two; three|four\n"]))
    assert fields(path, separator=separator, header=["path", "speaker", "text"]) == [
        {"path": "a.wav", "speaker": 7, "text": "one, two; three|four"}
    ]


def test_a_path_from_columns(manifest, data):
    touch(data, "007/00012_30.000.wav")
    path = manifest("Who,n,at\n007,12,30.000\n")
    assert fields(path, audio_path="{who}/{n:05d}_{at:.3f}.wav") == [
        {"path": "007/00012_30.000.wav", "who": "007", "n": 12, "at": 30.0}
    ]
    with pytest.raises(ManifestError, match="no column 'm' among 'who', 'n', 'at'"):
        rows(path, audio_path="{who}/{m}.wav")


def test_stars_find_files_at_any_depth_in_one_walk(manifest, data, monkeypatch):
    touch(data, "w/x.wav", "w/1/2/y.wav", "w/1/y.txt", "w/1/z.wav", "w/2/z.wav", "other/x.wav", "w/1/xx.wav")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert column(manifest("id\nx\ny\n2/z\n"), "path", audio_path="w/**/{id}.wav") == [
        "w/x.wav",
        "w/1/2/y.wav",
        "w/2/z.wav",
    ]
    assert len(listed) == len(set(listed)) == 4
    two, none = faults(manifest("id\nz\nq\n"), audio_path="w/**/{id}.wav")
    assert "2 files fit 'w/**/z.wav', such as 'w/1/z.wav' and 'w/2/z.wav'" in two
    assert "no file fits 'w/**/q.wav'" in none
    assert paths(manifest("id,n\nz,2\n"), audio_path=f"{data}/w/{{n}}/**/{{id}}.wav") == [
        str(data / "w/2/z.wav")
    ]


@pytest.mark.parametrize(
    "options",
    [
        *({"audio_path": p} for p in ("", "{id", "{}", "{id!r}", "{id:999999}", "*/{id}", "**/**/{id}")),
        {"header": "path,path"},
        {"header": "path,,text"},
        {"separator": "::"},
        {"separator": '"'},
        {"rename": "a"},
        {"rename": "a=x,b=x"},
        {"encoding": "klingon"},
        {"encoding": "zlib"},
        {"records": "data"},
    ],
    ids=str,
)
def test_options_that_cannot_work(manifest, options):
    with pytest.raises(SettingsError, match=next(iter(options))):
        rows(manifest("a.wav|dog\n"), **options)


def test_a_template_only_looks_up_names(manifest):
    with pytest.raises(ManifestError, match=r"no column 'id\.__class__'"):
        rows(manifest("id\na\n"), audio_path="{id.__class__}")


def test_renaming_gives_parts(manifest):
    path = manifest("clip,text,caption\na.wav,old,007\n")
    assert fields(path, rename={"Caption": "text", "clip": "path"}) == [
        {"path": "a.wav", "text": "007", "meta_text": "old"}
    ]
    with pytest.raises(ManifestError, match="no column 'captoin'"):
        rows(path, rename="captoin=text")


NESTED = {
    "version": 1.5,
    "skipped": [{"path": "c.wav"}],
    "audios": [
        {"path": "a.wav", "n": 1, "segments": [{"id": "a1"}, {"id": "a2", "n": 2}]},
        {"path": "b.wav", "n": 3, "segments": [{"id": "b1"}]},
    ],
}


@pytest.mark.parametrize("indent", [None, 1])
def test_nested_records_inherit_columns(manifest, indent):
    path = manifest(json.dumps(NESTED, indent=indent), "all.json")
    lines = manifest("\n".join(map(json.dumps, NESTED["audios"])), "lines.json")
    assert fields(path, records="audios.segments") == fields(lines, records="segments")
    assert fields(lines, records="segments") == [
        {"path": "a.wav", "n": 1, "id": "a1"},
        {"path": "a.wav", "n": 2, "id": "a2"},
        {"path": "b.wav", "n": 3, "id": "b1"},
    ]
    with pytest.raises(ManifestError, match=r"no key 'data'.*'version', 'skipped', 'audios'"):
        rows(path, records="data")
    assert "no key 'segs'" in faults(path, records="audios.segs")[0]


def test_a_document_may_be_larger_than_the_limit_for_a_value(manifest, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_VALUE", 200_000)
    path = manifest(json.dumps({"data": [{"path": "a.wav", "x": "y" * 1000}] * 600}))
    assert len(rows(path, records="data")) == 600
    with pytest.raises(ManifestError, match=r"past the limit.*records="):
        rows(path)


def test_a_document_reads_alike_in_pieces_of_any_size(manifest, monkeypatch):
    numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    values = st.recursive(numbers | st.text('a"\\ ]},狗', max_size=4), st.lists, max_leaves=4)

    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(st.lists(values, max_size=4), st.integers(1, 9), st.sampled_from([None, 1]))
    def check(items, size, indent):
        monkeypatch.setattr(files, "_CHUNK", size)
        document = json_files.Document(files.File(Folder(), str(manifest(json.dumps(items, indent=indent)))))
        assert list(document.items()) == items
        document.end()

    check()


@pytest.mark.parametrize("end", ["", "]x", ",]", '{"path": "b.wav"}]'])
def test_a_broken_document_is_an_error_not_fewer_rows(manifest, end):
    with pytest.raises(ManifestError, match="line 2: not valid JSON"):
        rows(manifest('[{"path": "a.wav"}\n' + end))


@pytest.mark.parametrize(
    "table",
    [
        "b\tnot yet, no\na\tgood day to you.\n",
        "b not yet, no\na good day to you.\n",
        'ID,Text\nb,"not yet, no"\na,good day to you.\n',
        "file;sentence\nb.wav;not yet, no\na.wav;good day to you.\n",
        '{"key": "b", "text": "not yet, no"}\n{"key": "a", "text": "good day to you."}\n',
    ],
)
def test_a_join_adds_columns_by_id_not_by_order(manifest, table):
    assert fields(manifest("a.wav|x\nb.wav|y\n"), join=manifest(table, "other.txt")) == [
        {"path": "a.wav", "label": "x", "text": "good day to you."},
        {"path": "b.wav", "label": "y", "text": "not yet, no"},
    ]


def test_joins_by_a_shared_column_one_after_another(manifest):
    tables = [manifest("speaker,city,n\n7,Oslo,2\n", "s.csv"), manifest("city,land\nOslo,NO\n", "c.csv")]
    found = fields(manifest("path,speaker,n\na.wav,7,1\nb.wav,7,1\n"), join=tables, label_column="land")
    assert [(row["label"], row["city"], row["n"], row["meta_n"]) for row in found] == [
        ("NO", "Oslo", 1, 2)
    ] * 2


def test_a_join_reports_rows_that_match_nothing(manifest, caplog):
    path, table = manifest("a.wav\nb.wav\n"), manifest("id,mos\na,1\nz,2\ny,3\nbroken\n", "mos.csv")
    broken, unmatched = faults(path, join=table)
    assert "mos.csv, line 5: the row has 1 of 2" in broken
    assert "line 2: 'b.wav' is not in the column 'id'" in unmatched
    assert f"match no clip are passed over: 2 of 3, such as 'z' ({table}, line 3)" in caplog.text
    with pytest.raises(ManifestError, match="line 3: the id 'a' comes twice"):
        rows(path, join=manifest("id,mos\na,1\na,2\n", "mos.csv"))


def test_a_table_as_plain_records(manifest):
    path = manifest("Key;snr;note\n007;1,5;3.10\n")
    assert list(plain_records(path, text_columns=["note"])) == [
        (f"{path}, line 2", {"key": "007", "snr": 1.5, "note": "3.10"})
    ]


def as_csv(records):
    writer = csv.DictWriter(out := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows(records)
    return out.getvalue()


def as_parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("record", "options", "span"),
    [
        ({"audio_filepath": "a.wav", "offset": 1.5, "duration": 2.0, "text": "hi"}, {}, Span(1.5, 3.5)),
        ({"audio_filename": "a.wav", "onset": 0.5, "offset": 1.5, "event_label": "dog"}, {}, None),
        ({"audio_filepath": "a.wav", "offset": "", "duration": ""}, {}, None),
        ({"key": "u", "wav": "a.wav", "txt": "hi", "start": 1, "end": 2}, {}, Span(1, 2)),
        ({"ID": "u", "duration": 9, "wav": "$data_root/a.wav", "start": 8, "stop": 9}, {}, Span(8, 9, True)),
        ({"path": "a.wav", "start": 1, "end": 2}, {}, None),
        ({"path": "a.wav", "start": 1, "end": 2}, {"format": "segments"}, Span(1, 2)),
        ({"wav": "a.wav", "labels": "dog,rain"}, {}, None),
        ({"id": "a", "text": "hi"}, {}, None),
        ({"client_id": "c", "path": "x.mp3", "sentence": "hi"}, {}, None),
        ({"slice_file_name": "x.wav", "fsid": 9, "fold": 5, "class": "dog"}, {}, None),
        ({"fname": 900, "labels": "Bark", "mids": "/m/a"}, {}, None),
        ({"ytid": "a", "start_seconds": 1, "end_seconds": 2, "positive_labels": "/m/a"}, {}, None),
    ],
)
def test_the_same_rows_in_any_container(data, record, options, span):
    touch(data, "clips/x.mp3", "audio/fold5/x.wav", "FSD50K.dev_audio/900.wav")
    records, results = [record, record], []
    for content in (
        json.dumps(records),
        "\n".join(map(json.dumps, records)),
        as_csv(records),
        as_parquet(records),
    ):
        row = rows(write(data / "list", content), **options)[1]
        results.append((row.name, row.audio, {name.lower(): value for name, value in row.fields.items()}))
    assert results == [results[0]] * 4
    assert results[0][1]["audio"].span == span


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ({"audio_filepath": "a", "offset": 1, "duration": 2}, {"audio_path": "{audio_filepath}.wav"}),
        ({"key": "u", "wav": "a", "start": 1, "end": 3}, {"audio_path": "{wav}.wav"}),
        ({"key": "u", "wav": "a.wav", "start": 1, "end": 3}, {"rename": "key=id"}),
    ],
)
def test_times_still_cut_when_an_option_replaces_a_toolkit_s_column(manifest, record, options):
    assert rows(manifest(json.dumps(record)), **options)[0].audio["audio"].span == Span(1, 3)


def test_nemo_durations_without_offsets_cut_nothing_in_any_container(data):
    records = [{"audio_filepath": "a.wav", "duration": 2.5}]
    contents = json.dumps(records), as_csv(records), as_parquet(records)
    spans = [rows(write(data / "list", content))[0].audio["audio"].span for content in contents]
    spans += [rows(given, root=data)[0].audio["audio"].span for given in (records, iter(records))]
    assert spans == [None] * 5


@pytest.mark.parametrize(("start", "stop"), [(12, 14), (0.5, 2.5)])
def test_times_in_the_unit_of_the_duration_are_not_speechbrain_s(manifest, start, stop):
    record = {"ID": "u", "wav": "a.wav", "duration": 2, "start": start, "stop": stop}
    with pytest.raises(ManifestError, match='format="whole"'):
        rows(path := manifest(json.dumps(record)))
    assert rows(path, format="whole")[0].audio["audio"].span is None


@pytest.mark.parametrize("speakers", [("007", "12"), ("anna", "bob"), ("Anna van der Berg", "Bob de la Rue")])
def test_joined_kaldi_tables_give_what_the_kaldi_reader_gives(manifest, speakers):
    tables = [
        manifest("b {}\na\t{}\n".format(*speakers), "utt2spk"),
        manifest("a the end, of class\nb\n", "text"),
        manifest("a en\nb de\n", "utt2lang"),
    ]
    joined = fields(manifest("id,path\na,a.wav\nb,b.wav\n"), join=tables)
    assert joined == fields(manifest("a a.wav\nb b.wav\n", "wav.scp"))
    assert [row["speaker"] for row in joined] == list(speakers[::-1])


def test_other_kaldi_tables_are_named_by_their_files(manifest):
    tables = {"utt2spk": "a 007\n", "spk2gender": "007 f\n", "utt2dur": "a 1.5\n"}
    found = fields(manifest("a.wav\n"), join=[manifest(text, name) for name, text in tables.items()])
    assert found == [{"path": "a.wav", "speaker": "007", "gender": "f", "dur": 1.5}]


@pytest.mark.parametrize("table", ["id\twho\na\tanna\n", "id,who\na,anna\n", '{"id": "a", "who": "anna"}\n'])
def test_a_table_s_own_column_names_beat_its_kaldi_name(manifest, table):
    assert fields(manifest("a.wav\n"), join=manifest(table, "utt2spk")) == [{"path": "a.wav", "who": "anna"}]
