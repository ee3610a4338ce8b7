"""Layouts from public corpora and bug reports that are easily misread."""

import json

import numpy as np
import pytest

import wdsaudio
from tests.manifests.helpers import column, faults, fields, paths, rows, spans, touch, write
from tests.manifests.test_patterns import save
from tests.packing.helpers import encoded, noise
from tests.storage.archives import write_archive
from wdsaudio._audio import decode_bytes, probe
from wdsaudio._ingest.manifests import AudioSource, Span, read_manifest


def test_times_inside_the_audio_s_cell(manifest):
    record = {"audio": {"path": "a.wav", "start_time": 0.5, "end_time": 1.0}, "sentence": "hi"}
    assert spans(manifest(json.dumps(record), "a.jsonl")) == [Span(0.5, 1.0)]
    late = manifest('{"audio": "a.wav"}\n' * 1000 + json.dumps(record), "a.jsonl")
    assert "'start_time', 'end_time'" in faults(late)[0]
    with pytest.raises(wdsaudio.ManifestError, match="needs the columns start and end"):
        rows(manifest('{"audio": "a.wav"}'), format="segments")


def test_another_column_s_times_are_its_own(manifest):
    record = {"path": "a.wav", "source": {"file": "long.wav", "start": 10, "stop": 20}}
    assert fields(manifest(json.dumps(record), "a.jsonl")) == [record]


def test_a_file_as_a_list_of_bytes(tmp_path):
    numbers = np.frombuffer(data := encoded(0), np.int8).tolist()
    file = save(tmp_path / "a.parquet", [{"text": "hi", "audio_bytes": numbers}])
    assert paths(file) == paths(file, audio_column="audio_bytes") == [data]


def test_audacity_s_labels_beside_a_clip_are_events(data):
    write(data / "a.txt", "0.000000\t0.600000\tcall\n0.900000\t1.500000\ttrill\n")
    assert fields(data)[0] == {"path": "a.wav", "events": [[0, 0.6, "call"], [0.9, 1.5, "trill"]]}


def test_iemocap_s_times_are_not_its_text(manifest):
    (row,) = rows(manifest("a [001.2500-001.4500]: The boat left.\n"))
    assert (row.fields["text"], row.audio["audio"].span) == ("The boat left.", None)


def test_a_folder_counts_the_files_that_it_leaves_out(tmp_path, caplog):
    touch(tmp_path, "a.wav", "b.3g2", "c.ts", "d.gsm", "e.pcm", "README.md", ".DS_Store", "__MACOSX/a.wav")
    assert column(tmp_path, "path") == ["a.wav", "b.3g2"]
    (warning,) = caplog.messages
    assert "3 of the files" in warning and "1 .gsm, 1 .pcm, 1 .ts" in warning


def test_a_name_that_starts_with_a_space(tmp_path):
    touch(tmp_path, "audio/ wind.wav")
    listed = write(tmp_path / "captions.csv", "file_name,caption\n wind.wav,Wind blows.\n")
    assert (
        paths(listed, root=tmp_path / "audio") == paths(tmp_path / "audio") == [f"{tmp_path}/audio/ wind.wav"]
    )


def test_tags_in_extra_cells(manifest):
    path = manifest("PATH\tTAGS\na.wav\tcalm\nb.wav\tcalm\tdark\n")
    assert column(path, "label", label_column="tags") == ["calm", ["calm", "dark"]]


@pytest.mark.parametrize("options", [{}, {"records": "data"}])
@pytest.mark.parametrize("after", ["\n", ""])
def test_json_whose_rows_open_on_its_first_line(manifest, after, options):
    text = '{"name": "x", "data": [' + after + '{"path": "a.wav"},\n {"path": "b.wav"}\n]}'
    assert column(manifest(text, "a.json"), "path", **options) == ["a.wav", "b.wav"]


def test_pipes_inside_a_cell_between_tabs(manifest):
    assert column(manifest("a.wav\tann\tt h e | e n d |\nb.wav\tbob\tn o |\n"), "text")[1] == "n o |"


def test_fairseq_s_slice_of_a_file(manifest):
    assert spans(manifest("id\taudio\nu\ta.wav:4000:8000\n")) == [Span(4000, 12000, in_frames=True)]


def test_a_flac_that_was_split_keeps_its_frames_numbers():
    data = encoded(0, 20_000, format="FLAC")
    layout, head = probe(data).layout, bytearray(data[: probe(data).layout.seek[0]])
    head[21] &= 0xF0
    head[22:42] = bytes(20)  # Neither a length nor an MD5, as `ffmpeg -f segment` writes its parts.
    samples, _ = decode_bytes(bytes(head) + data[layout.seek[2] :])
    assert np.array_equal(samples * 32768, noise(0, 20_000)[2 * (layout.detail >> 8) :].T)


CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Is <audio> like <audio>?"},
    {"role": "assistant", "content": "<audio>Yes."},
]


def test_a_row_with_one_file_in_a_list_is_one_clip(manifest):
    path = manifest(json.dumps([{"messages": CHAT[2:], "audios": ["a.wav"]}]))
    assert fields(path) == [{"path": "a.wav", "messages": CHAT[2:]}]
    assert column(path, "role", format="dialogues") == ["assistant"]


def test_a_row_with_several_files_is_a_clip_a_turn(manifest, data):
    record = {"id": "d", "messages": CHAT, "audios": ["a.wav", "b.wav", "c.wav"], "topic": "pets"}
    path = manifest(json.dumps([record]))
    assert [(row.name, row.fields["role"], row.fields["text"], row.audio["audio"]) for row in rows(path)] == [
        ("d/0", "system", "Be brief.", AudioSource(None)),
        ("d/1", "user", "Is like", AudioSource(str(data / "a.wav"))),
        ("d/2", "user", "?", AudioSource(str(data / "b.wav"))),
        ("d/3", "assistant", "Yes.", AudioSource(str(data / "c.wav"))),
    ]
    assert {(row["dialogue"], row["topic"]) for row in fields(path)} == {("d", "pets")}
    assert read_manifest(path).group_by == "dialogue"
    short = manifest(json.dumps([record | {"audios": ["a.wav", "b.wav"]}]))
    assert "2 audio files, and its messages mark 3" in faults(short)[0]


def test_a_dialogue_s_turns_are_stored_together_and_in_order(tmp_path):
    files = [encoded(n, 100 * (n + 1)) for n in range(3)]
    wdsaudio.pack(({"id": id, "messages": CHAT, "audios": files} for id in "abc"), tmp_path)
    clips = list(wdsaudio.Dataset(tmp_path))
    assert [clip["turn"] for clip in clips] == [0, 1, 2, 3] * 3
    assert [clip["audio"].shape[1] for clip in clips[1:4]] == [100, 200, 300]
    assert len({clip["dialogue"] for clip in clips[:4]}) == 1


def test_the_members_of_a_sample_are_turns_in_the_order_of_their_archive(tmp_path):
    members = {
        "a.ask.wav": b"",
        "a.ask.txt": b"Why?",
        "a.answer.wav": b"",
        "a.json": b'{"text": "All.", "n": 1}',
    }
    shared = {"dialogue": "a", "dialogue_text": "All.", "n": 1}
    assert fields(write_archive(tmp_path / "x.tar.gz", members), format="dialogues") == [
        shared | {"id": "a/0", "turn": 0, "role": "ask", "path": "a.ask.wav", "text": "Why?"},
        shared | {"id": "a/1", "turn": 1, "role": "answer", "path": "a.answer.wav"},
    ]


def test_an_archive_of_webdataset_samples_keeps_their_columns(tmp_path):
    members = {"x/a.mp3": b"", "x/a.json": b'{"text": "Hi."}', "x/a.cls": b"3", "x/._a.mp3": b""}
    assert fields(write_archive(tmp_path / "x.tar.gz", members)) == [
        {"path": "a.mp3", "text": "Hi.", "label": "3"}
    ]
