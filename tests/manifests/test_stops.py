"""Where two readings give different data, pack prints a command for each. Every one of them is run here."""

import io
import json
import shlex
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import wdsaudio
from tests.manifests.helpers import write
from tests.packing.helpers import encoded
from wdsaudio._cli.app import main

SECOND, STEREO = encoded(0, 8000), encoded(1, 8000, channels=2)
SAID = ["It was a fine day.", "And then it rained."]
AUDIO = {"a.wav": SECOND, "b.wav": SECOND, "two.wav": STEREO, "wavs/u0.wav": SECOND, "wavs/u1.wav": SECOND}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(*records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), out := io.BytesIO())
    return out.getvalue()


def labelled(*labels):
    return lines(*({"id": n, "wav": "a.wav", "label": label} for n, label in enumerate(labels)))


def column(name):
    return lambda dataset: [clip.get(name) for clip in dataset]


def label_values(dataset):
    return [getattr(clip["label"], "tolist", lambda clip=clip: clip["label"])() for clip in dataset]


def shapes(dataset):
    return [tuple(clip["audio"].shape) if "audio" in clip else None for clip in dataset]


def classes(dataset):
    return list(dataset.labels)


def summary(dataset):
    return len(dataset), list(dataset.labels), sorted({"audio", "clean", "vocals", "extra"} & set(dataset[0]))


WHOLE, HALF = (1, 8000), (1, 4000)
# A list, or the files of a folder; what to look at; and what that is after each of the printed commands.
STOPS = {
    "sentences as classes": (f"a.wav|{SAID[0]}\nb.wav|{SAID[1]}\n", column("text"), [SAID, [None] * 2]),
    "one sentence": (f"a.wav|{SAID[0]}\n", column("text"), [SAID[:1], [None]]),
    "a number after the sentence": (
        f"a.wav|{SAID[0]}|0\nb.wav|{SAID[1]}|1\n",
        lambda dataset: (dataset[1]["text"], dataset[1].get("speaker"), list(dataset.labels)),
        [(SAID[1], 1, []), (SAID[1], None, ["0", "1"]), ("1", SAID[1], [])],
    ),
    "a name or a text": (
        "u0|Anna Lee|Good day to you.\nu1|Bob Ray|Come in.\n",
        column("text"),
        [["Good day to you.", "Come in."], ["Anna Lee", "Bob Ray"]],
    ),
    "classes as transcripts": ("u0|dog\nu1|dog\n", classes, [["dog"], []]),
    "pairs": ("a.wav|b.wav\n", summary, [(1, [], ["audio", "clean"]), (1, [], ["audio"])]),
    "minus one": (labelled(0, 2, 10, -1), label_values, [[0, 2, 10], [0, 2, 10, -1], [1, 3, 2, 0]]),
    "letter case": (labelled("dog", "Dog", "cat"), classes, [["cat", "dog"], ["Dog", "cat", "dog"]]),
    "commas": (labelled("dog", "rain", "dog,rain"), classes, [["dog", "rain"], ["dog", "dog,rain", "rain"]]),
    "bits": (labelled([0, 1], [1, 0]), label_values, [[[0, 1], [1, 0]], [[1, 1], [1, 1]]]),
    "two labels": (
        "path,primary_label,class_name\na.wav,wren,Aves\nb.wav,lark,Aves\n",
        classes,
        [["lark", "wren"], ["Aves"]],
    ),
    "times": ("path,start,end,text\na.wav,0,0.5,x\na.wav,0.5,1,y\n", shapes, [[HALF] * 2, [WHOLE] * 2]),
    "times of one row a file": ("path,begin_time,end_time\na.wav,0.25,0.75\n", shapes, [[HALF], [WHOLE]]),
    "an offset": (lines({"path": "a.wav", "offset": 0.25, "duration": 0.5}), shapes, [[HALF], [WHOLE]]),
    "times in the audio's cell": (
        lines({"audio": {"path": "a.wav", "start": 0.5, "end": 1.0}}),
        shapes,
        [[HALF], [WHOLE]],
    ),
    "samples": (
        lines({"id": "u", "duration": 0.5, "wav": "a.wav", "start": 4000, "stop": 8000}),
        shapes,
        [[HALF], [WHOLE]],
    ),
    "a channel": ("path,channel,text\ntwo.wav,0,x\ntwo.wav,1,y\n", shapes, [[WHOLE] * 2, [(2, 8000)] * 2]),
    "NeMo's channel": (lines({"audio_filepath": "two.wav", "channel": 1}), shapes, [[WHOLE], [(2, 8000)]]),
    "tokens beside audio": (lines({"id": "a", "codes": [1, 2]}), shapes, [[WHOLE], [None]]),
    "two lists": ('{"x": [{"wav": "a.wav"}], "y": [{"wav": "b.wav"}]}', column("key"), [["a"], ["b"]]),
    "bytes beside a path": (
        parquet({"wav": "a.wav", "extra": SECOND}),
        summary,
        [(1, [], ["audio"]), (1, [], ["audio", "extra"])],
    ),
    "stems": (
        {f"{song}/{stem}.wav": SECOND for song in ("A - x", "B - y") for stem in ("mixture", "vocals")},
        summary,
        [(2, [], ["audio", "vocals"]), (4, ["A - x", "B - y"], ["audio"]), (4, [], ["audio"])],
    ),
    "noisy and clean": (
        {f"{kind}_set/p{n}.wav": SECOND for kind in ("clean", "noisy") for n in (1, 2)},
        summary,
        [(2, [], ["audio", "clean"]), (4, ["clean_set", "noisy_set"], ["audio"]), (4, [], ["audio"])],
    ),
    "stems in splits": (
        {
            f"{song}/{stem}.wav": SECOND
            for song in ("test/A", "test/B", "train/C", "train/D")
            for stem in ("mix", "vocals")
        },
        lambda dataset: dataset[0]["key"],
        ["A", "C", "test/A/mix", "test/A/mix"],
    ),
    "samples of several files": (
        {"a.ask.wav": SECOND, "a.reply.wav": SECOND, "a.json": "{}"},
        column("key"),
        [["a/0", "a/1"], ["a"], ["a_ask", "a_reply"]],
    ),
    "a list further down": (
        {"x/1.wav": SECOND, "x/metadata.tsv": "file_name\tlabel\n1.wav\tdog\n"},
        classes,
        [["dog"], ["x"], []],
    ),
    "splits": (
        {
            f"{config}/{split}-00000-of-00001.parquet": parquet({"id": f"{split}{config}", "audio": SECOND})
            for config in ("de", "en")
            for split in ("train", "test", "other")
        },
        lambda dataset: [(clip["key"], clip["config"]) for clip in dataset],
        [[(f"{split}de", "de"), (f"{split}en", "en")] for split in ("other", "test", "train")],
    ),
    "splits with transcripts": (
        {
            f"corpus/{split}/1/2/{name}": content
            for split in ("test-clean", "train-clean-100")
            for name, content in {f"{split}.wav": SECOND, f"{split}.txt": split}.items()
        },
        column("text"),
        [["test-clean"], ["train-clean-100"], ["test-clean", "train-clean-100"]],
    ),
    "splits as folders": (
        {
            f"{split}/0000.parquet": parquet({"id": split[:2], "audio": SECOND})
            for split in ("train.100", "test")
        },
        column("key"),
        [["te"], ["tr"]],
    ),
    "a configuration of everything": (
        {f"{name}/train/0.parquet": parquet({"id": name, "audio": SECOND}) for name in ("all", "clean")},
        column("key"),
        [["all"], ["clean"]],
    ),
}


def run(capsys, line):
    with pytest.raises(SystemExit) as ended:
        main(shlex.split(line)[1:])
    return ended.value.code, capsys.readouterr().err


@pytest.mark.parametrize("case", STOPS)
def test_each_printed_command_gives_its_reading(tmp_path, monkeypatch, capsys, case):
    content, look, results = STOPS[case]
    monkeypatch.chdir(tmp_path)
    for name, data in (content if isinstance(content, dict) else AUDIO | {"list.txt": content}).items():
        write(Path("in", name), data)
    manifest = "in" if isinstance(content, dict) else "in/list.txt"
    status, said = run(capsys, f"wdsaudio pack {manifest} out --no-shuffle --overwrite")
    assert status == 1 and not Path("out/index.json").exists()
    found = []
    for line in (line.strip() for line in said.splitlines() if line.startswith("  wdsaudio pack")):
        assert run(capsys, line)[0] == 0, line
        found.append(look(wdsaudio.Dataset("out")))
    assert found == results


@pytest.mark.parametrize(
    "content",
    [
        "path,start,end\na.wav,41.5,42.5\n",  # The clip was cut out of something else.
        "path,start,end\na.wav,0,1\n",
        "path,channel\na.wav,1\n",
        "path,label_id,category\na.wav,0,dog\nb.wav,1,cat\n",
        "path,text\na.wav,1\nb.wav,2\n",
        "a.wav|Male speech, man speaking\nb.wav|Male speech, man speaking\n",
        "path|caption\na.wav|Rain falls on a roof.\n",
    ],
)
def test_what_the_input_settles_needs_no_option(tmp_path, content):
    for name in ("a.wav", "b.wav"):
        write(tmp_path / name, SECOND)
    wdsaudio.pack(write(tmp_path / "list.txt", content), tmp_path / "out")
    clip = wdsaudio.Dataset(tmp_path / "out")[0]
    assert clip["audio"].shape == WHOLE
    assert ("caption" in clip) == ("caption" in content)


def test_classes_whose_files_share_their_names_are_classes(tmp_path):
    for name in ("dog/1.wav", "dog/2.wav", "cat/1.wav", "cat/2.wav"):
        write(tmp_path / "in" / name, SECOND)
    assert wdsaudio.pack(tmp_path / "in", tmp_path / "out").labels == ("cat", "dog")


def test_an_option_that_comes_twice_is_an_error(capsys):
    status, said = run(capsys, "wdsaudio pack list.txt out --audio-path '{a}.wav' --audio-path '{b}.wav'")
    assert status == 1 and "--audio-path is given 2 times" in said


def test_a_printed_command_holds_no_secret(tmp_path, capsys):
    write(tmp_path / "a.wav", SECOND)
    write(tmp_path / "list.txt", f"a.wav|{SAID[0]}\n")
    said = run(capsys, f"wdsaudio pack {tmp_path}/list.txt --dry-run --storage-option secret=sesame")[1]
    assert "--storage-option secret=..." in said and "sesame" not in said


def test_the_chapters_of_one_librispeech_speaker_are_no_classes(tmp_path):
    write(tmp_path / "3005/163389/3005-163389-0000.wav", SECOND)
    write(tmp_path / "3005/163389/3005-163389.trans.txt", "3005-163389-0000 GOOD DAY\n")
    wdsaudio.pack(tmp_path / "3005", tmp_path / "out")
    dataset = wdsaudio.Dataset(tmp_path / "out")
    assert (classes(dataset), column("text")(dataset)) == ([], ["GOOD DAY"])


def test_a_class_may_be_called_train(tmp_path):
    for number, name in enumerate(("car", "test", "train")):
        write(tmp_path / "in" / name / f"{number}.wav", SECOND)
    wdsaudio.pack(tmp_path / "in", tmp_path / "out")
    assert classes(wdsaudio.Dataset(tmp_path / "out")) == ["car", "test", "train"]
