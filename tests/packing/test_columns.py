"""Rows without audio, class names in a schema, labels with commas, and numbers that must stay exact."""

import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

import wdsaudio
from tests.manifests.helpers import write
from tests.packing.helpers import by_key, encoded, members, snapshot, stored


def test_arrays_without_audio(out):
    codes = [np.full((3 + n, 8), n, np.int16) for n in range(5)]
    summary = wdsaudio.pack(({"codes": array, "text": str(n)} for n, array in enumerate(codes)), out)
    assert (summary.clips, summary.seconds) == (5, 0)
    files = members(out)
    for key, fields in stored(out).items():
        assert np.array_equal(np.load(io.BytesIO(files[f"{key}.codes.npy"])), codes[int(fields["text"])])
    wdsaudio.pack([{"id": "more", "codes": codes[1]}], out, append=True)
    assert np.array_equal(by_key(out)["more"]["codes"], codes[1])
    with pytest.raises(wdsaudio.ManifestError, match="Give every row the same"):
        wdsaudio.pack([{"audio": encoded(0), "codes": codes[0]}], out, append=True)


@pytest.mark.parametrize("text", ['{"id": "u", "codes": [1, 2]}\n', 'id,codes\nu,"[1, 2]"\n'])
def test_columns_without_audio(tmp_path, out, text):
    wdsaudio.pack(write(tmp_path / "list", text), out)
    assert stored(out) == {"u": {"id": "u", "codes": [1, 2]}}
    assert by_key(out)["u"]["codes"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "row",
    [
        {"clip": "a.wav", "codes": [1]},
        {"waveform": np.zeros(80), "sample_rate": 8000},
        {"speech": {"bytes": b"RIFF"}, "codes": [1]},
    ],
)
def test_audio_under_another_name_is_not_left_out(out, row):
    with pytest.raises(wdsaudio.ManifestError, match="no audio column"):
        wdsaudio.pack([row], out)


def class_parquet(path, labels, feature=None, names=("yes", "no", "up")):
    classes = {"_type": "ClassLabel", "names": names}
    features = {"label": {"_type": feature, "feature": classes} if feature else classes}
    table = pyarrow.Table.from_pylist(
        [{"audio": encoded(n), "label": label} for n, label in enumerate(labels)]
    )
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), path)
    return path


@pytest.mark.parametrize(
    ("labels", "feature", "options", "classes", "wanted"),
    [
        ([1, 0], None, {}, ("yes", "no", "up"), ["no", "yes"]),
        ([[2, 0], []], "Sequence", {}, ("yes", "no", "up"), [["up", "yes"], []]),
        ([1, 0], None, {"labels": "no,yes"}, ("no", "yes"), ["no", "yes"]),
        ([1, 0], None, {"labels": "0,1"}, ("0", "1"), ["1", "0"]),
        ([-1, -1], None, {}, (), [None, None]),
    ],
)
def test_class_names_in_a_parquet_schema(tmp_path, out, labels, feature, options, classes, wanted):
    summary = wdsaudio.pack(
        class_parquet(tmp_path / "a.parquet", labels, feature), out, shuffle=False, **options
    )
    assert summary.labels == classes
    assert [fields.get("label") for fields in stored(out).values()] == wanted


def test_class_names_that_are_numbers_mean_the_same_in_every_split(tmp_path, out):
    names = ("0", "1", "10", "2")  # As folders of these names are sorted.
    table = class_parquet(tmp_path / "a.parquet", [2, 3], names=names)
    wdsaudio.pack(table, out, shuffle=False)
    wdsaudio.pack(table, tmp_path / "valid", shuffle=False, labels_from=out)
    assert [fields["label"] for fields in stored(tmp_path / "valid").values()] == ["10", "2"]
    assert wdsaudio.pack(table, out, shuffle=False, append=True).labels == names
    assert [fields["label"] for fields in stored(out).values()] == ["10", "2"]


@pytest.mark.parametrize("names", [("crane", "crane", "wren"), ("", "crane", "wren")])
def test_class_ids_stay_where_names_cannot_stand_for_them(tmp_path, out, names):
    wdsaudio.pack(class_parquet(tmp_path / "a.parquet", [0, 1, 2], names=names), out, shuffle=False)
    assert [clip["label"] for clip in wdsaudio.Dataset(out)] == [0, 1, 2]


def test_commas_part_classes_in_json_as_in_csv(tmp_path):
    write(tmp_path / "a.wav", encoded(0))
    labels = ["dog", "dog,rain", "", "rain, wind"]
    table = write(tmp_path / "l.csv", "wav,labels\n" + "".join(f'a.wav,"{label}"\n' for label in labels))
    lines = write(tmp_path / "l.jsonl", "\n".join(json.dumps({"wav": "a.wav", "labels": x}) for x in labels))
    assert wdsaudio.pack(lines, tmp_path / "json").labels == ("dog", "rain", "wind")
    wdsaudio.pack(table, tmp_path / "csv")
    assert snapshot(tmp_path / "json") == snapshot(tmp_path / "csv")
    assert "dog,rain" in wdsaudio.pack(lines, tmp_path / "one", label_type="class", on_error="skip").labels


@pytest.mark.parametrize("wrap", [lambda n: n, lambda n: [n]], ids=["number", "list"])
@pytest.mark.parametrize(("old", "new"), [(16777217, 0.5), (0.5, 16777217)])
def test_an_append_that_would_round_an_integer_is_refused(out, wrap, old, new):
    wdsaudio.pack([{"id": "a", "audio": encoded(0), "n": wrap(old)}], out)
    before, rows = snapshot(out), [{"id": "b", "audio": encoded(1), "n": wrap(new)}]
    with pytest.raises(wdsaudio.ManifestError, match=r'16777217 would load as 16777216.*rename="n=new_n"'):
        wdsaudio.pack(rows, out, append=True)
    assert snapshot(out) == before
    wdsaudio.pack(rows, out, append=True, rename="n=new_n")
    assert (by_key(out)["a"]["n"], by_key(out)["b"]["new_n"]) == (wrap(old), wrap(new))


def test_floats_join_integers_that_stay_exact(out):
    wdsaudio.pack([{"id": "a", "audio": encoded(0), "n": 2**30}], out)
    wdsaudio.pack([{"id": "b", "audio": encoded(1), "n": 0.5}], out, append=True)
    assert next(iter(wdsaudio.Loader(out, 2, shuffle=False)))["n"].tolist() == [2**30, 0.5]
    wdsaudio.pack([{"audio": encoded(0), "n": n} for n in (0.5, 16777217)], out, overwrite=True)
    with pytest.raises(wdsaudio.SettingsError, match="would round 16777217"):
        next(iter(wdsaudio.Loader(out, 2)))
    with pytest.raises(wdsaudio.ManifestError, match="16777217 would load as 16777216"):
        wdsaudio.pack([{"audio": encoded(0), "n": [n]} for n in (0.5, 16777217)], out, overwrite=True)
