"""Every reader, given damaged input, yields usable rows and BadRows or raises wdsaudio.Error."""

import copy
import gzip
import io
import json
import os
import random

import pyarrow.parquet
import pytest

import wdsaudio
from tests.manifests.helpers import rows, touch, write
from wdsaudio._ingest.manifests import FORMATS, BadRow, read_manifest

CUT = {
    "id": "c",
    "start": 1.0,
    "duration": 2.0,
    "channel": 0,
    "type": "MonoCut",
    "custom": {"n": 1},
    "supervisions": [{"start": 0, "duration": 1.0, "text": "hi"}, {"start": 1, "duration": 1, "text": "yo"}],
    "recording": {
        "sources": [{"type": "file", "channels": [0, 1], "source": "a.wav"}],
        "sampling_rate": 8000,
        "num_samples": 80000,
    },
}
RECORDS = {
    "cuts.jsonl": CUT,
    "nemo.json": {"audio_filepath": "a.wav", "offset": 1, "duration": 2.5, "text": "hi", "label": ["x"]},
    "data.list": {"key": "u", "wav": "a.wav", "txt": "hi", "start": 1, "end": 2},
    "hf.jsonl": {"audio": {"array": [0.5, 0.25], "sampling_rate": 8000, "path": "x"}, "f0": "f.npy"},
    "a.json": {"segments": [{"start": 0, "end": 1, "text": "hi", "words": [{"word": "hi", "start": 0}]}]},
    "chat.jsonl": {"audios": ["a.wav", "b.wav"], "messages": [{"role": "user", "content": "<audio><audio>"}]},
    "speechbrain.json": {"u": {"wav": {"file": "{data_root}/a.wav", "start": 0, "stop": 9}, "words": "hi"}},
}
SAMPLES = {
    **{name: json.dumps(record) + "\n" for name, record in RECORDS.items()},
    "pipe.txt": "a.wav|dog\nb.wav|狗\n",
    "vits.txt": "path|speaker|text\na.wav|4|Hi.\nb.wav|7|No.\n",
    "lj.csv": "LJ001-0001|2|two\nLJ001-0001|a|a\n",
    "table.csv": 'Title\npath,labels,n,tokens,f0\na.wav,"x,y",1.5,"[1, 2]",f.npy\nb.wav,x,2,[],f.npy\n',
    "cv.tsv": "client_id\tpath\tsentence\nc\ta.wav\tHi\n",
    "urban.csv": "slice_file_name,fsID,fold,class\na.wav,1,5,dog\n",
    "speechbrain.csv": "ID,duration,wav,start,stop\nu,1.0,$data_root/a.wav,8,24\n",
    "fairseq.tsv": ".\na.wav\t48000\nb.wav\t1\n",
    "ids.tsv": "a\tone two three\nb\tfour five six\n",
    "blanks.txt": "x a.wav\ny b.wav\n",
    "under.json": '{"n": 1, "data": [{"wav": "a.wav", "labels": "x,y"}]}',
    "list.json": '[{"wav": "a.wav", "channel": 1, "key": 1}, {"wav": "b.wav"}]',
    "k/wav.scp": "r sox ../a.wav -r 8k -t wav - |\n",
    "k/segments": "u r 0.5 1\nv r 1 -1\n",
    "k/text": "u hi\nv yo\n",
    "a.rttm": "SPEAKER a 1 0.1 0.5 <NA> <NA> ann <NA> <NA>\n",
    "a.stm": "a 1 ann 0.1 0.5 <o,f0,male> hi\n",
    "a.srt": "1\n00:00:00,100 --> 00:00:00,900\nHi.\n",
    "a.vtt": "WEBVTT\n\n00:00.100 --> 00:00.900\n<v Ann>Hi.\n",
    "a.selections.txt": "Selection\tChannel\tBegin Time (s)\tEnd Time (s)\n1\t1\t0.1\t0.5\n",
    "tree/1/1.trans.txt": "1 HI\n",
}
PIECES = [*(bytes([b]) for b in b"\n\r\t ,;|\"'\\[]{}:.-0e/~\0\xff"), b"null", b"NaN", b"9" * 400, b"\\ud800"]
DESCRIPTIONS = [
    {"header": "path,text"},
    {"separator": "blanks"},
    {"audio_path": "**/{id}.wav"},
    {"audio_path": "{path}"},
    {"records": "data"},
    {"rename": "text=label"},
    {"audio_column": "none"},
    {"encoding": "utf-16"},
]
VALUES = [
    None,
    True,
    -1,
    0,
    1e308,
    10**400,
    float("nan"),
    "",
    "x",
    "\ud800",
    "f.npy",
    [],
    [[]],
    [0.5, "x"],
    {},
]


@pytest.fixture
def corpus(data):
    touch(data, "f.npy", "wavs/LJ001-0001.wav", "fold5/a.wav", "tree/1/1.flac")
    for name, text in SAMPLES.items():
        write(data / name, text)
    return data


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice([b"", rng.choice(PIECES), rng.randbytes(1), content[rng.randrange(at + 1) : at]])
        content[at : at + rng.choice([0, 0, 1, 1, 5, 1000])] = piece
    return bytes(content)


def check(source, **options):
    try:
        for row in read_manifest(source, **options):
            if isinstance(row, BadRow):
                assert f"{row.place}{row.text}{row.cause}".encode()
                continue
            assert json.dumps([row.name, row.fields], allow_nan=False, ensure_ascii=False).encode()
            for audio in row.audio.values():
                assert not isinstance(audio.content, str) or os.path.isfile(audio.content)
                assert not audio.span or 0 <= audio.span.start < (audio.span.stop or float("inf"))
    except wdsaudio.Error as error:
        assert str(error).encode()


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text(corpus, name):
    source, rng, content = corpus / name.split("/")[0], random.Random(name), SAMPLES[name].encode()
    assert rows(source)
    for turn in range(100):
        write(corpus / name, damaged(gzip.compress(content, mtime=0) if turn % 10 == 0 else content, rng))
        options = rng.choice(DESCRIPTIONS) if turn % 4 == 0 else {}
        check(source, format=rng.choice(list(FORMATS)) if turn % 3 == 0 else None, **options)
        if turn % 25 == 0:
            check(corpus / "ids.tsv", join=source)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_options_that_are_shown_give_the_same_rows(corpus, name):
    source = corpus / name.split("/")[0]
    flags = [flag.split("=", 1) for flag in read_manifest(source).description.flags()]
    options = {option: json.loads(value) for option, value in flags}
    assert repr(rows(source, **options)) == repr(rows(source))


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@pytest.mark.parametrize("name", RECORDS)
def test_every_json_value_of_a_wrong_type(corpus, name):
    record = copy.deepcopy(RECORDS[name])
    assert rows(write(corpus / name, json.dumps(record)))
    for holder, key in slots(record):
        right = holder[key]
        for holder[key] in VALUES:
            check(write(corpus / name, json.dumps(record)))
        holder[key] = right


def test_damaged_parquet(corpus):
    records = [{"audio": {"bytes": b"RIFF", "path": "x"}, "text": "hi", "tokens": [1, 2], "n": 0.5}] * 3
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), out := io.BytesIO())
    assert [row.fields["text"] for row in rows(write(corpus / "x.parquet", out.getvalue()))] == ["hi"] * 3
    rng = random.Random(0)
    for _ in range(300):
        content = bytearray(out.getvalue())
        content[rng.randrange(len(content))] = rng.randrange(256)
        check(write(corpus / "x.parquet", rng.choice([content, content, damaged(content, rng)])))
