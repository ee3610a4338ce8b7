"""Timed annotations give the same stretches to pack, segments and annotate."""

import json

import numpy as np
import pytest

import wdsaudio
from tests.manifests.helpers import write
from tests.packing.helpers import encoded, noise

NAME = "my.talk"
WORDS = [{"word": " we", "start": 1.25, "end": 1.5}]
WHISPER = {
    "text": " Hi, you. We waited.",
    "segments": [
        {"id": 0, "seek": 0, "start": 0.25, "end": 0.75, "text": " Hi, you.", "tokens": [1], "words": []},
        {"id": 1, "seek": 0, "start": 1.0, "end": 1.5, "text": " We waited.", "tokens": [2], "words": WORDS},
    ],
}
SAID, CLASSES = ["Hi, you.", "We waited."], ["Dog", "Wet road"]
# A file's ending and content, the column of a segment with its values, and the column of annotate's events.
FILES = {
    "rttm": (
        ".rttm",
        f";; turns\nSPKR-INFO {NAME} 1 <NA> <NA> <NA> unknown ann <NA>\n"
        f"SPEAKER {NAME} 1 0.25 0.5 <NA> <NA> Speaker 1 <NA> <NA>\n"
        f"SPEAKER {NAME} 1 1 0.5 <NA> <NA> Speaker 2 <NA> <NA>\n",
        ("speaker", ["Speaker 1", "Speaker 2"], "turns"),
    ),
    "stm": (
        ".stm",
        f"{NAME} 1 ann 0.25 0.75 <o,f0,female> Hi, you.\n{NAME} 1 inter_segment_gap 0.75 1 <o,,unknown> "
        f"ignore_time_segment_in_scoring\n{NAME} A bob 1 1.5 We waited.\n",
        ("text", SAID, "segments"),
    ),
    "ctm": (".ctm", f"{NAME} A 0.25 0.5 hi 0.9\n{NAME} A 1.0 0.5 we\n", ("word", ["hi", "we"], "words")),
    "srt": (
        ".srt",
        "1\r\n00:00:00,250 --> 00:00:00,750\r\n<i>Hi,</i>\r\nyou.\r\n\r\n"
        "2\r\n00:00:01,000 --> 00:00:01,500\r\nWe waited.",
        ("text", SAID, "segments"),
    ),
    "vtt": (
        ".vtt",
        "WEBVTT\n\nNOTE made up\n\n00:00.250 --> 00:00.750 align:start\nHi, you.\n\n"
        "b\n00:01.000 --> 00:01.500\nWe waited.\n",
        ("text", SAID, "segments"),
    ),
    "whisper": (".json", json.dumps(WHISPER), ("text", SAID, "segments")),
    "audacity": (
        ".txt",
        "0,250000\t0,750000\tDog\n\\\t500\t900\n1.0\t1.5\tWet road\n",
        ("label", [0, 1], "events"),
    ),
    "raven": (
        ".Table.1.selections.txt",
        "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\tNotes\n"
        "1\tWaveform 1\t1\t0.25\t0.75\twren\n"
        "1\tSpectrogram 1\t1\t0.25\t0.75\twren\n2\tWaveform 1\t1\t1\t1.5\tlark\n",
        ("species", ["wren", "lark"], "events"),
    ),
}
SAMPLES = [noise(0, 16000)[start:stop].T for start, stop in ((2000, 6000), (8000, 12000))]


@pytest.fixture
def shards(tmp_path):
    write(tmp_path / f"audio/{NAME}.wav", encoded(0, 16000))
    wdsaudio.pack(tmp_path / "audio", tmp_path / "shards")
    return tmp_path / "shards"


def check(dataset, name, values):
    assert [clip[name] for clip in dataset] == values
    for clip, samples in zip(dataset, SAMPLES, strict=True):
        assert np.array_equal(clip["audio"] * 32768, samples)


def times(events):
    return [
        (event["start"], event["end"]) if isinstance(event, dict) else tuple(event[:2]) for event in events
    ]


@pytest.mark.parametrize("format", FILES)
def test_a_file_or_a_folder_of_each_format(tmp_path, shards, format):
    ending, content, (name, values, events) = FILES[format]
    file = write(tmp_path / f"notes/{NAME}{ending}", content)
    write(tmp_path / "notes/README.txt", "Made up.")
    for source in (file, file.parent):
        check(wdsaudio.Dataset(shards).segments(source), name, values)
    wdsaudio.annotate(shards, file.parent)
    assert times(wdsaudio.Dataset(shards)[0][events]) == [(0.25, 0.75), (1.0, 1.5)]
    wdsaudio.pack(file, tmp_path / "cut", root=tmp_path / "audio", shuffle=False)
    check(cut := wdsaudio.Dataset(tmp_path / "cut"), name, values)
    assert cut[0]["key"] == "my_talk@250-750"


def test_whisper_s_words_follow_their_audio(tmp_path, shards):
    file = write(tmp_path / f"{NAME}.json", json.dumps(WHISPER))
    wdsaudio.annotate(shards, file)
    assert wdsaudio.Dataset(shards)[0]["words"] == WORDS
    wdsaudio.pack(file, tmp_path / "cut", format="segments", audio_path=f"audio/{NAME}.wav", shuffle=False)
    assert times(wdsaudio.Dataset(tmp_path / "cut")[1]["words"]) == [(0.25, 0.5)]


@pytest.mark.parametrize(
    ("header", "name", "options"),
    [
        ("filename\tonset\toffset\tevent_label", f"{NAME}.wav", {}),
        ("recording\tstart_time\tend_time\tlabel", NAME, {}),
        ("path\tbegin\tend\tlabel", f"/elsewhere/{NAME}.flac", {}),
        ("clip\tfrom\tto\tkind", NAME, {"rename": "clip=key,from=start,to=end,kind=label"}),
        ("", NAME, {"header": "key,start,end,label"}),
    ],
)
def test_any_table_with_times(tmp_path, shards, header, name, options):
    file = write(tmp_path / "t.tsv", f"{header}\n{name}\t0.25\t0.75\tDog\n{name}\t1\t1.5\tWet road\n")
    check(segments := wdsaudio.Dataset(shards).segments(file, **options), "label", [0, 1])
    assert segments.labels == CLASSES
    wdsaudio.annotate(shards, file, **options)
    assert wdsaudio.Dataset(shards)[0]["events"] == [[0.25, 0.75, "Dog"], [1, 1.5, "Wet road"]]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "0.0\t0.05\tDog\n", "b.txt": ""},
        {"t.tsv": "file\tonset\toffset\tlabel\na\t0\t0.05\tDog\nb\t\t\t\n"},
    ],
)
def test_a_recording_may_have_no_events(tmp_path, files):
    wdsaudio.pack(
        [{"id": name, "audio": encoded(0)} for name in "ab"], out := tmp_path / "out", shuffle=False
    )
    written = [write(tmp_path / "notes" / name, text) for name, text in files.items()]
    source = written[0].parent if written[1:] else written[0]
    assert len(wdsaudio.Dataset(out).segments(source)) == 1
    wdsaudio.annotate(out, source)
    assert [list(clip["events"]) for clip in wdsaudio.Dataset(out)] == [[[0, 0.05, "Dog"]], []]


def test_the_row_with_a_bad_time_is_named(tmp_path, shards):
    file = write(tmp_path / "t.csv", f"key,onset,offset\n{NAME},0,1\n{NAME},soon,2\n")
    with pytest.raises(wdsaudio.ManifestError, match=r"line 3.*its start is 'soon'"):
        wdsaudio.annotate(shards, file)


def test_one_row_a_clip_gives_plain_columns_unless_told(shards):
    row = [{"key": NAME, "start": 0.25, "end": 0.75}]
    assert wdsaudio.annotate(shards, row, format="segments").columns == ("events",)
    assert len(wdsaudio.annotate(shards, row).columns) == 2


def test_a_name_never_picks_another_clip(tmp_path):
    for name in ("a/1.wav", "b/1.wav", "b/2.wav"):
        write(tmp_path / "in" / name, encoded(0))
    wdsaudio.pack(tmp_path / "in", out := tmp_path / "out", shuffle=False)
    wdsaudio.annotate(out, {"file": ["2.wav", "in/a/1.wav"], "n": [2, 1]})
    assert [clip.get("n") for clip in wdsaudio.Dataset(out)] == [1, None, 2]
    for name, fault in (("1.wav", "2 clips have that name"), ("c/2.wav", "No clip")):
        with pytest.raises(wdsaudio.ManifestError, match=fault):
            wdsaudio.annotate(out, {"file": [name], "n": [9]})


def test_nist_counts_channels_from_one(tmp_path):
    write(tmp_path / "call.wav", encoded(0, 8000, channels=2))
    file = write(tmp_path / "call.stm", "call 1 ann 0 1 left\ncall 2 bob 0 1 right\n")
    wdsaudio.pack(file, tmp_path / "cut", shuffle=False)
    wdsaudio.pack([{"id": "call", "audio": tmp_path / "call.wav"}], tmp_path / "whole")
    for dataset in (wdsaudio.Dataset(tmp_path / "cut"), wdsaudio.Dataset(tmp_path / "whole").segments(file)):
        assert np.array_equal(np.concatenate([c["audio"] for c in dataset]) * 32768, noise(0, 8000, 2).T)


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.TextGrid", 'File type = "ooTextFile"\n', "TextGrid, which is not read"),
        ("a.uem", "a 1 0.0 1.5\n", "UEM file"),
        ("a.rttm", "SPEAKER a 1 soon 1 <NA> <NA> ann <NA> <NA>\n", "line 1: .*not a line of the format rttm"),
        ("a.srt", FILES["srt"][1].replace("01,000 -->", "01 -->"), "only 1 of its 2 cues"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, shards, name, content, fault):
    file = write(tmp_path / name, content)
    for read in (wdsaudio.Dataset(shards).segments, lambda file: wdsaudio.pack(file, tmp_path / "cut")):
        with pytest.raises(wdsaudio.ManifestError, match=fault):
            read(file)


def test_a_folder_with_two_kinds_needs_a_format(tmp_path, shards):
    for format in ("srt", "ctm"):
        write(tmp_path / f"notes/{NAME}.{format}", FILES[format][1])
    with pytest.raises(wdsaudio.ManifestError, match='format="srt"'):
        wdsaudio.annotate(shards, tmp_path / "notes")
    assert wdsaudio.annotate(shards, tmp_path / "notes", format="srt").columns == ("segments",)
