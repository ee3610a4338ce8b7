"""Each message that suggests a cure is followed, and the cure gives the right dataset."""

import json
import logging
import re
from pathlib import Path

import pytest

import wdsaudio
from tests.manifests.helpers import write
from tests.packing.helpers import encoded, stored

SAID = ["It was a fine day.", "And then it rained."]
SHORT = ["네.", "왜요?", "go on", "not yet", "정말요", "yes please", "so what", "thank you"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("a.wav", "b.wav", "wavs/u0.wav", "wavs/u1.wav", "deep/er/x.wav"):
        write(tmp_path / "in" / name, encoded(0, 8000))
    write(tmp_path / "in/two.wav", encoded(1, 8000, channels=2))
    monkeypatch.chdir(tmp_path / "in")


def message(caplog, manifest, **options):
    """The error, or else the warnings."""
    try:
        with caplog.at_level(logging.WARNING):
            wdsaudio.pack(manifest, "../first", **options)
    except wdsaudio.Error as error:
        return str(error)
    return caplog.text


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


# The list, the options at first, the arguments to take from the message, and what must then be stored.
# An argument with a value is one that the message names and leaves to the user.
CURES = {
    "sentences as classes": (f"a.wav|{SAID[0]}\nb.wav|{SAID[1]}\n", {}, ["header"], "text", SAID),
    "sentences that are classes": (f"a.wav|{SAID[0]}\nb.wav|{SAID[1]}\n", {}, ["label_type"], "label", SAID),
    "short lines as classes": ("".join(f"a.wav|{line}\n" for line in SHORT), {}, ["header"], "text", SHORT),
    "sentences as JSON labels": (
        lines(*({"wav": "a.wav", "label": s} for s in SAID)),
        {},
        ["rename"],
        "text",
        SAID,
    ),
    "sentences as speakers": (f"a.wav|{SAID[0]}|3\nb.wav|{SAID[1]}|4\n", {}, ["header"], "speaker", [3, 4]),
    "numbers as transcripts": ("u0|0\nu1|1\n", {}, ["header"], "label", ["0", "1"]),
    "classes as transcripts": ("u0|dog\nu1|dog\n", {}, ["header"], "label", ["dog", "dog"]),
    "another label": ("path,primary_label,class\na.wav,x,Aves\n", {}, ["label_column"], "label", ["x"]),
    "four columns": ("a.wav|mei|ZH|hi\n", {}, ["header"], "language", ["ZH"]),
    "a space after a comma": ("a.wav,mei, hi\n", {}, ["header"], "speaker", ["mei"]),
    "pairs": ("a.wav|b.wav\n", {}, ["header", "audio_column"], "path", ["a.wav"]),
    "encoding": ("a.wav|狗\n".encode("utf-16"), {}, ["encoding"], "label", ["狗"]),
    "ids elsewhere": ("x|dog\n", {}, ["audio_path"], "path", ["deep/er/x.wav"]),
    "no audio": ("id,text\nq,hi\n", {}, ["audio_column"], "text", ["hi"]),
    "root": ("x.wav|dog\n", {}, ["root=deep/er"], "label", ["dog"]),
    "audio column": ("clip,kind\na.wav,dog\n", {}, ["audio_column=clip"], "kind", ["dog"]),
    "label column": ("path,kind\na.wav,dog\n", {"labels": "dog"}, ["label_column=kind"], "label", ["dog"]),
    "two lists": ('{"a": [{"wav": "a.wav"}], "b": [{"wav": "b.wav"}]}', {}, ["records"], "path", ["a.wav"]),
    "skip": ("a.wav|dog\nnone.wav|dog\n", {}, ["on_error"], "path", ["a.wav"]),
    "a vector": (lines({"wav": "a.wav", "label": [1, 0, 1]}), {}, ["label_type"], "label", [[1.0, 0.0, 1.0]]),
    "a list": (
        lines({"wav": "a.wav", "label": ["x"]}),
        {"label_type": "class"},
        ["label_type"],
        "label",
        [["x"]],
    ),
    "large ids": ("a.wav|20240101\n", {}, ["label_type"], "label", ["20240101"]),
    "a word among scores": (
        "a.wav|0.5\nb.wav|1.5\na.wav|x\n",
        {},
        ["label_type"],
        "label",
        ["0.5", "1.5", "x"],
    ),
    "lookalikes": ("a.wav|Dog\nb.wav|dog\n", {}, ["labels=dog,Dog"], "label", ["Dog", "dog"]),
    "numerals": ("a.wav|1\nb.wav|-1\n", {}, ["label_type"], "label", [1.0, -1.0]),
    "group": ("a.wav|s|hi\n", {"group_by": "spk"}, ["group_by=speaker"], "speaker", ["s"]),
}
SPANS = {
    "speechbrain or not": ("id,duration,wav,start,stop\nu,1,a.wav,0,800\n", {}, ["format"]),
    "speechbrain in JSON": (
        lines({"id": "u", "duration": 1, "wav": "a.wav", "start": 0, "stop": 800}),
        {},
        ["format"],
    ),
    "seconds for samples": ("ID,duration,wav,start,stop\nu,1,a.wav,0.5,0.6\n", {}, ["format", "rename"]),
    "other names": ("path,from,to\na.wav,0.5,0.6\n", {"format": "segments"}, ["rename=from=start,to=end"]),
}


def follow(caplog, content, options, arguments):
    manifest = write(Path("list.txt"), content)
    said, cure = message(caplog, manifest, **options), {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        found = re.search(rf'\b{name}=(?:"([^"]*)")?', said)
        assert found, said
        cure[name] = value or found[1]
    wdsaudio.pack(manifest, "../out", shuffle=False, **(options | cure))
    return stored("../out")


@pytest.mark.parametrize("case", CURES)
def test_the_option_in_a_message_cures_it(caplog, case):
    content, options, arguments, name, values = CURES[case]
    assert [fields[name] for fields in follow(caplog, content, options, arguments).values()] == values


@pytest.mark.parametrize("case", SPANS)
def test_the_option_in_a_message_cuts_the_clip(caplog, case):
    follow(caplog, *SPANS[case])
    assert wdsaudio.Dataset("../out")[0]["audio"].shape == (1, 800)


@pytest.mark.parametrize(
    ("content", "argument"),
    [
        ("path,channel\ntwo.wav,1\n", "format"),
        (lines({"audio_filepath": "two.wav", "duration": 1, "channel": 1}), "rename"),
        (lines({"key": "u", "wav": "two.wav", "channel": "A"}), "rename"),
    ],
)
def test_a_column_that_may_pick_a_channel(caplog, content, argument):
    follow(caplog, content, {}, [argument])
    assert not Path("../first").exists()
    assert wdsaudio.Dataset("../out")[0]["audio"].shape == (1, 8000)


EDITS = {
    "save it as UTF-8": ("a.wav|é\n".encode("latin-1"), "a.wav|é\n"),
    "without the quotes": ('"a.wav"|é\n', "a.wav|é\n"),
    "put quotes around": ("path,label\na.wav,é,x\n", 'path,label\na.wav,"é,x"\n'),
    "a comma inside a cell": ("a.wav,é, x\n", 'a.wav,"é, x"\n'),
    "write the quote twice": ('path,label\na.wav,"é" x\n', 'path,label\na.wav,"""é"" x"\n'),
    "like 1234.5": ("path;label;n;m\na.wav;é;1,5;1.500\n", "path;label;n;m\na.wav;é;1.5;1500\n"),
    "rename one": ("path,label,Label\na.wav,é,x\n", "path,label,other\na.wav,é,x\n"),
    "is a title": ("My clips\na.wav,é\nb.wav,é\n", "a.wav,é\nb.wav,é\n"),
    "letter case": ("A.WAV|é\n", "a.wav|é\n"),
    "fill it in": ("a.wav|\n", "a.wav|é\n"),
    "one JSON object on each line": ("{'wav': 'a.wav'}\n", lines({"wav": "a.wav", "label": "é"})),
    "name that file": (lines({"wav": "gunzip -c a.gz |"}), lines({"wav": "a.wav", "label": "é"})),
    "extract the audio": ("path,label\nx.zip:0:9,é\n", "path,label\na.wav,é\n"),
}


@pytest.mark.parametrize("cure", EDITS)
def test_the_edit_in_a_message_cures_it(caplog, tmp_path, cure):
    before, after = EDITS[cure]
    assert cure.lower() in message(caplog, write(tmp_path / "in/list.txt", before)).lower()
    assert "é" in wdsaudio.pack(write(tmp_path / "in/list.txt", after), "../out").labels[0]


def test_the_cures_for_a_folder(caplog, tmp_path):
    write(tmp_path / "in/deep/list.txt", "er/x.wav|dog\n")
    write(tmp_path / "in/deep/er/z/y.wav", encoded(0))
    said = message(caplog, "deep")
    assert wdsaudio.pack(re.search(r'manifest="(\S+)"', said)[1], "../listed").labels == ("dog",)
    summaries = [
        wdsaudio.pack("deep", f"../{name}", format=name) for name in re.findall(r'format="(\w+)"', said)
    ]
    assert [(summary.clips, summary.labels) for summary in summaries] == [(2, ("er",)), (2, ())]


@pytest.mark.parametrize("events", [[[0, 0.1, "hi"]], [{"start": 0, "end": 0.1, "word": "hi"}]])
def test_timed_words_are_not_the_text(events):
    wdsaudio.pack(write(Path("list.txt"), lines({"path": "a.wav", "words": events})), "../out")
    assert stored("../out")["a"] == {"path": "a.wav", "words": events}
