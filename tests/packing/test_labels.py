import json
import re

import pytest

import wdsaudio
from tests.packing.helpers import by_key, members, rows


def packed(out, given, **options):
    wdsaudio.pack(rows(given), out, shuffle=False, **options)
    dataset = wdsaudio.Dataset(out)
    values = [clip["label"] for clip in dataset]
    return dataset.labels, [value.tolist() if hasattr(value, "tolist") else value for value in values]


@pytest.mark.parametrize(
    ("given", "options", "names", "values"),
    [
        (["ZH", "EN", "ZH"], {}, ["EN", "ZH"], [1, 0, 1]),
        (["ZH", "EN"], {"labels": "ZH, EN,TW"}, ["ZH", "EN", "TW"], [0, 1]),
        (["ZH", "EN"], {"labels": ["TW", "ZH", "EN"]}, ["TW", "ZH", "EN"], [1, 2]),
        (["3", "01", 1], {}, ["0", "1", "2", "3"], [3, 1, 1]),
        ([7, 5], {"labels": [7, 5]}, ["7", "5"], [0, 1]),
        (["-1", "1"], {"label_type": "class"}, ["-1", "1"], [0, 1]),
        (["2", "x"], {}, ["2", "x"], [0, 1]),
        (["²", "1"], {}, ["1", "²"], [1, 0]),
        ([10**7, 5], {"label_type": "class"}, ["10000000", "5"], [0, 1]),
        (["0.5", "3", 1e-2], {}, [], [0.5, 3.0, 0.01]),
        (["0.5", "1.5"], {"label_type": "class"}, ["0.5", "1.5"], [0, 1]),
        (["31", "44"], {"label_type": "number"}, [], [31.0, 44.0]),
        (["a b", 7], {"label_type": "text"}, [], ["a b", "7"]),
        ([["b", "a"], "c", []], {}, ["a", "b", "c"], [[1, 1, 0], [0, 0, 1], [0, 0, 0]]),
        (["a, b", "b"], {"label_type": "classes"}, ["a", "b"], [[1, 1], [0, 1]]),
        ([[2], [0, 2]], {}, ["0", "1", "2"], [[0, 0, 1], [1, 0, 1]]),
        ([[0.25, 0.75], [1, 0]], {}, [], [[0.25, 0.75], [1, 0]]),
    ],
)
def test_labels(out, given, options, names, values):
    assert packed(out, given, **options) == (names, values)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (["ZH", "FR", "DE"], {"labels": "ZH,EN"}, r"(?s)2 rows.*item 1.*'FR'.*item 2.*'DE'"),
        (["a", None], {}, "item 1.*no label"),
        (["0.5", "1.5", "n/a"], {}, "item 2.*not a finite number"),
        (["0.5", "nan", "1e999"], {}, "2 rows"),
        ([["a"], "b"], {"label_type": "class"}, "item 0.*label_type=.classes"),
        ([[0, 0, 1], [0, 1, 0]], {}, "multi-hot"),
        ([1, 10**6], {}, "limit of 999,999.*label_type=.class"),
        ([None], {"labels": "a"}, "No clip has a label"),
        (["a"], {"labels": "a,a"}, "distinct"),
        (["a"], {"labels": {"a", "b"}}, "order"),
        (["1"], {"labels": "1", "label_type": "number"}, "no classes"),
        (["a"], {"label_type": "float"}, "label_type must be"),
    ],
)
def test_refusals(out, given, options, message):
    with pytest.raises(wdsaudio.Error, match=message):
        wdsaudio.pack(rows(given), out, **options)
    assert not out.exists()


@pytest.mark.parametrize(
    ("given", "options", "doubt"),
    [
        *((["dog", "cat", twin], {}, "look alike") for twin in ("Dog", " dog", "dog.", "ｄｏｇ")),
        (["caf\u00e9", "cafe\u0301"], {}, r"'caf\xe9' and 'cafe\u0301'"),
        *((["0", "1", odd], {}, f"but {odd!r} is not") for odd in ("n/a", "#DIV/0!", "1,200", "２", "-1")),
        (["0,5", "1,25"], {}, "look like class ids"),
        *((["dog", "rain", both], {}, "several classes") for both in ("dog,rain", "dog, rain", "dog;rain")),
        (["dog,rain", "dog,wind"], {}, "several classes"),
        (["a", "A"], {"labels": "a,A"}, None),
        (["0", "1", "other"], {"label_type": "class"}, None),
        (["0", "7"], {}, None),
        (["1", "dog", "cat"], {}, None),
        (["Inside, small room", "Inside, large room", "Dog", "Dog"], {}, None),
    ],
)
def test_a_slip_that_makes_a_class_or_shifts_ids_stops_the_pack(out, given, options, doubt):
    if doubt is None:
        assert wdsaudio.pack(rows(given), out, **options).clips == len(given)
        return
    with pytest.raises(wdsaudio.ManifestError, match=re.escape(doubt)):
        wdsaudio.pack(rows(given), out, **options)
    assert not out.exists()


def test_only_a_single_class_gets_a_cls_file(tmp_path):
    for name, label in {"one": "02", "many": ["a", "b"], "number": "0.5"}.items():
        wdsaudio.pack(rows([label]), tmp_path / name)
    one, many, number = (members(tmp_path / name) for name in ("one", "many", "number"))
    assert (one["c0.cls"], json.loads(one["c0.json"])["label"]) == (b"2", "2")
    assert list(many) == list(number) == ["c0.wav", "c0.json"]


def test_a_validation_set_takes_the_training_set_s_ids(tmp_path):
    wdsaudio.pack(rows("cab"), tmp_path / "train")
    assert packed(tmp_path / "valid", "cb", labels_from=tmp_path / "train") == (["a", "b", "c"], [2, 1])
    with pytest.raises(wdsaudio.ManifestError, match="'z' is not among"):
        wdsaudio.pack(rows("z"), tmp_path / "test", labels_from=tmp_path / "train")
    wdsaudio.pack(rows(["0.5"]), tmp_path / "scores")
    with pytest.raises(wdsaudio.SettingsError, match="no class labels"):
        wdsaudio.pack(rows("a"), tmp_path / "test", labels_from=tmp_path / "scores")


def test_clips_without_labels(out):
    wdsaudio.pack(rows([None]), out)
    assert "label" not in by_key(out)["c0"]
