import gzip
import json

import pytest

from tests.manifests.helpers import column, faults, fields, paths, rows, spans
from wdsaudio import ManifestError
from wdsaudio._ingest.manifests import Span


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_values_keep_their_json_types(manifest):
    record = {"path": "a.wav", "label": ["x", "y"], "tokens": [1, 2], "n": 1.5, "m": {"k": None}, "s": "1"}
    for text in (lines(record), json.dumps([record], indent=2), json.dumps(record, indent=2)):
        assert fields(manifest(text)) == [record]


def test_rows_under_a_key_that_could_name_audio(manifest):
    path = manifest(json.dumps({"audios": [{"path": "a.wav"}, {"path": "b.wav"}]}, indent=1))
    assert fields(path) == [{"path": "a.wav"}, {"path": "b.wav"}]


def test_nemo_offsets_give_three_clips_of_one_file(manifest):
    path = manifest(
        lines(
            {"audio_filepath": "a.wav", "duration": 2.5},
            {"audio_filepath": "a.wav", "offset": 2.5, "duration": 1.0},
            {"audio_filepath": "a.wav", "offset": 4, "duration": None},
        )
    )
    assert spans(path) == spans(path, format="nemo") == [Span(0, 2.5), Span(2.5, 3.5), Span(4, None)]


def test_nemo_without_offsets_keeps_files_whole(manifest):
    path = manifest(lines({"audio_filepath": "a.wav", "duration": 2.5, "text": "hi"}))
    assert spans(path) == spans(path, format="nemo") == [None]
    assert fields(path) == [{"path": "a.wav", "duration": 2.5, "text": "hi"}]


def test_wenet(manifest):
    path = manifest(lines({"key": "u", "wav": "a.wav", "txt": "hi", "start": 1.5, "end": 3}), "data.list")
    (row,) = rows(path)
    assert (row.name, row.fields["text"], row.audio["audio"].span) == ("u", "hi", Span(1.5, 3))


def test_times_in_plain_json_are_columns(manifest):
    path = manifest(lines({"path": "a.wav", "start": 1, "end": 2, "offset": 5, "duration": 1}))
    assert spans(path) == [None]
    assert spans(path, format="segments") == [Span(1, 2)]
    assert spans(path, format="nemo") == [Span(5, 6)]


@pytest.mark.parametrize("indent", [None, 2])
def test_speechbrain(manifest, data, indent):
    content = {
        "u1": {"wav": "{data_root}/a.wav", "words": "hi"},
        "u2": {"wav": {"file": "{data_root}/b.wav", "start": 10, "stop": 8000}, "words": "yo"},
    }
    path = manifest(json.dumps(content, indent=indent))
    assert paths(path) == [str(data / "a.wav"), str(data / "b.wav")]
    assert spans(path) == [None, Span(10, 8000, in_frames=True)]
    assert (column(path, "id"), column(path, "text")) == (["u1", "u2"], ["hi", "yo"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"path": "a.wav"', "not valid JSON"),
        ("[1]", "not a JSON object"),
        ('{"path": "a.wav", "path": "b.wav"}', "comes twice"),
        ('{"name": "a.wav"}', "no audio column"),
        ('{"path": 5}', "not audio"),
        ('{"path": "a.wav", "label": null}', "label is empty"),
        ('{"path": "a.wav", "label": {"a": 1}}', "a name, a number or a list"),
        ('{"path": "a.wav", "x": 1e999}', "infinite"),
        ('{"path": "a.wav", "text": "\\ud800"}', "not Unicode"),
        ('{"path": "a\\u0000.wav"}', "no such file"),
        ('{"path": "a.wav", "x": ' + "[" * 40 + "]" * 40 + "}", "nested"),
        pytest.param('{"x": ' + "[" * 100_000, "not valid JSON", id="very deep"),
        ('{"audio_filepath": "a.wav", "offset": "soon"}', "offset is 'soon'"),
    ],
)
def test_a_bad_line_spoils_only_itself(manifest, line, cause):
    good = '{"path": "a.wav"}\n'
    for number, text in ((1, f"{line}\n{good}"), (2, f"{good}{line}\n{good}")):
        (fault,) = faults(manifest(text, "list.jsonl"))
        assert f"line {number}: " in fault
        assert cause in fault


def test_a_column_that_no_row_has_is_one_error(manifest):
    with pytest.raises(ManifestError, match="no column 'kind' among 'path'"):
        rows(manifest(lines({"path": "a.wav"}) * 500), label_column="kind")


def test_records_without_audio_on_disk(manifest):
    record = {"audio_filepath": "x.wav", "duration": 1.0, "text": "hi", "shard_id": 3}
    path = manifest(gzip.compress(("\n" + lines(record)).encode()))
    (row,) = rows(path, find_audio=False)
    assert row.place == f"{path}, line 2"
    assert row.fields == {"path": "x.wav", "duration": 1.0, "text": "hi", "shard_id": 3}


def test_long_lines_with_nested_objects_are_not_one_document(manifest):
    record = {"path": "a.wav", "timed": [{"word": "hi"}] * 9000}
    assert fields(manifest(lines(record, record), "list.json")) == [record] * 2
