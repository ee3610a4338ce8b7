import io
import json
import tarfile

import pytest

import wdsaudio
from tests.editing.data import files, key, run
from tests.loading.data import row


def lines(folder):
    return [json.loads(line) for line in (folder / "manifest.jsonl").read_bytes().splitlines()]


def test_an_export_has_the_stored_files_and_the_current_columns(folder, tmp_path):
    wdsaudio.annotate(folder, {key(30): {"text": "mended"}})
    summary = wdsaudio.export(wdsaudio.Dataset(folder)[::10], tmp_path / "out")
    assert (summary.clips, summary.manifest) == (4, str(tmp_path / "out/manifest.jsonl"))
    last = lines(tmp_path / "out")[-1]
    assert (last["key"], last["text"], last["label"]) == (key(30), "mended", "class0")
    assert (last["audio"], last["codes"]) == (f"clips/{key(30)}.wav", f"clips/{key(30)}.codes.npy")
    assert (tmp_path / "out" / last["audio"]).read_bytes() == row(30)["audio"]


def test_no_key_names_a_path_outside_the_folder(tmp_path):
    names = ["../up", f"{tmp_path}/absolute", "a/../../../deep", "a\\..\\b", "Same", "same", "x" * 400]
    (tmp_path / "in").mkdir()
    with tarfile.open(tmp_path / "in/hostile.tar", "w") as tar:
        for number, name in enumerate(names):
            member = tarfile.TarInfo(f"{name}.wav")
            member.size = len(row(number)["audio"])
            tar.addfile(member, io.BytesIO(row(number)["audio"]))
    out = tmp_path / "down/here/out"
    wdsaudio.export(tmp_path / "in/hostile.tar", out)
    written = [out / line["audio"] for line in lines(out)]
    assert [path.read_bytes() for path in written] == [row(n)["audio"] for n in range(len(names))]
    assert sorted(tmp_path.rglob("*.wav")) == sorted(path.resolve() for path in written)
    assert all(path.resolve().is_relative_to(out) for path in written)
    assert len({str(path).lower() for path in written}) == len(names)


def test_only_an_empty_folder_or_the_same_unfinished_export_is_written_to(dataset, folder, tmp_path):
    before = files(folder)
    wdsaudio.export(dataset[:3], tmp_path / "out")
    for source, out in [(dataset, folder), (dataset[:3], tmp_path / "out")]:
        with pytest.raises(wdsaudio.SettingsError, match="not empty"):
            wdsaudio.export(source, out)
    assert files(folder) == before
    (tmp_path / "out/manifest.jsonl").unlink()
    with pytest.raises(wdsaudio.SettingsError, match="not empty"):
        wdsaudio.export(dataset[:4], tmp_path / "out")
    assert wdsaudio.export(dataset[:3], tmp_path / "out").clips == len(lines(tmp_path / "out")) == 3


@pytest.mark.parametrize(
    ("conditions", "numbers"),
    [
        (["snr>=9.5"], [38, 39]),
        ([" snr < 0.5 "], [0, 1]),
        (["take==3", "speaker = 's1'"], [8]),
        (["age!=23", "age<30"], [0, 6, 9]),
        (["label=class3", "speaker!=s3"], [13, 23, 33]),
        (["clean=TRUE", "text!=wörds 0", "snr<=1"], [2, 4]),
        (["seconds>0.01", f"key={key(5)}"], [5]),
    ],
)
def test_where_chooses_by_comparisons(original, tmp_path, conditions, numbers):
    assert run("export", original, tmp_path, *(f"--where={text}" for text in conditions)) == 0
    assert [line["key"] for line in lines(tmp_path)] == list(map(key, numbers))


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("snr", "in quotes"),
        ("snr=>3", "such as 'snr>=10'"),
        ("snr>__import__('os').getpid()", "is not a number"),
        ("snr>1 and take<2", "its own --where"),
        ("speaker>3", "does not hold numbers"),
        ("clean=maybe", "true or false"),
        ("loudness>3", "no column 'loudness'"),
        ("snr>99", "No clip is chosen"),
    ],
)
def test_a_bad_condition_is_explained(original, tmp_path, capsys, condition, message):
    assert run("export", original, tmp_path, "--where", condition) == 1
    assert message in capsys.readouterr().err
