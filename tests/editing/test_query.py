import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import wdsaudio
from tests.editing.data import codes, fields, key, keys
from tests.loading.data import RATE, frames_of, keys_of, row
from wdsaudio._format import open_index
from wdsaudio._storage import open_store

FORMAT_1 = Path(__file__).parents[1] / "compatibility/format_1"


def without_copies(folder):
    """Leave only the columns that the first release wrote."""
    index = open_index(open_store(folder))
    old = ("frames", "rate", "channels", "label", "key", "field")
    sections = [
        section._replace(columns={n: p for n, p in section.columns.items() if n.partition(":")[0] in old})
        for section in index.sections
    ]
    (folder / "index.json").write_bytes(replace(index, sections=sections).encoded())


@pytest.mark.parametrize("source", ["columns file", "sidecars"])
def test_columns_are_typed_arrays(folder, source):
    if source == "sidecars":
        without_copies(folder)
    for tar in folder.glob("*.tar"):
        tar.unlink()
    dataset = wdsaudio.Dataset(folder)
    types = {"key": str, "seconds": float, "label": int, "text": str, "id": str, "speaker": str, "snr": float}
    assert dataset.columns == types | {
        "take": int,
        "clean": bool,
        "age": int,
        "tokens": list,
        "notes": object,
    }
    for name in ("speaker", "text", "snr", "take", "clean", "tokens", "notes"):
        assert dataset.column(name).tolist() == [fields(n)[name] for n in range(40)]
    assert [dataset.column(name).dtype for name in ("snr", "take", "clean")] == [np.float64, np.int64, bool]
    assert np.array_equal(
        dataset.column("age"), [fields(n)["age"] or np.nan for n in range(40)], equal_nan=True
    )
    assert keys(dataset) == list(map(key, range(40)))
    assert dataset.column("seconds").tolist() == [frames_of(n) / RATE for n in range(40)]
    assert [dataset.labels[n] for n in dataset.column("label")] == [f"class{n % 10}" for n in range(40)]
    assert dataset[5:]._lengths("codes").tolist() == [len(codes(n)) for n in range(5, 40)]
    assert dataset._lengths("tokens").tolist() == [1 + n % 4 for n in range(40)]


def test_numbers_and_short_texts_need_no_sidecar(folder):
    for sidecar in folder.glob("*.clips"):
        sidecar.unlink()
    dataset = wdsaudio.Dataset(folder)
    assert dataset.table(["key", "snr", "age", "text", "label"]).slice(3, 1).to_pylist() == [
        {"key": key(3), "snr": 0.75, "age": 23, "text": "wörds 3", "label": "class3"}
    ]
    for read in (lambda: dataset.column("notes"), lambda: dataset[0]):
        with pytest.raises(wdsaudio.NotFoundError, match=r"shard-000000\.clips.*copy the \.clips files"):
            read()


@pytest.mark.parametrize("name", ["packed", "foreign"])
def test_the_first_releases_datasets_answer_queries(name):
    dataset = wdsaudio.Dataset(FORMAT_1 / name)
    assert keys(dataset) == [clip["key"] for clip in dataset]
    assert dataset.table().shape == (len(dataset), len(dataset.columns))


def test_awkward_values_come_back_exactly(tmp_path):
    columns = {
        "big": [2**60 + 1, 2, None],
        "big_or_float": [2**60 + 1, 0.5, 1],
        "mixed": [1, "one", [1]],
        "late": [None, None, "\0"],
        "long": ["x" * 2_000_000, "", None],
        "seconds": [7, 8, 9],
    }
    rows = [
        row(n, **{name: values[n] for name, values in columns.items() if values[n] is not None})
        for n in range(3)
    ]
    wdsaudio.pack(rows, tmp_path, shard_clips=1, shuffle=False)
    dataset = wdsaudio.Dataset(tmp_path)
    assert dataset.table("big")["big"].to_pylist() == columns.pop("big")
    assert {name: dataset.column(name).tolist() for name in columns} == columns
    assert dataset.table("mixed")["mixed"].to_pylist() == ["1", '"one"', "[1]"]


def test_several_datasets_join_their_columns_and_classes(dataset, tmp_path):
    wdsaudio.pack([row(50, label=["owl", "class1"], take=0.5), row(51, label=[])], tmp_path, shuffle=False)
    both = wdsaudio.Dataset([dataset[:2], tmp_path])
    assert np.array_equal(both.column("take"), [0, 1, 0.5, np.nan], equal_nan=True)
    assert both.column("speaker").tolist() == ["s0", "s1", None, None]
    assert np.array_equal(both.column("label"), [clip["label"] for clip in both])
    assert both[2:].table("label")["label"].to_pylist() == [["owl", "class1"], []]


def test_integers_beside_floats_are_never_rounded_in_a_batch(tmp_path):
    wdsaudio.pack([row(0, count=16777217)], tmp_path / "a")
    wdsaudio.pack([row(1, count=0.5)], tmp_path / "b")
    both = wdsaudio.Dataset([tmp_path / "a", tmp_path / "b"])
    assert both[0]["count"] == both.column("count")[0] == 16777217
    with pytest.raises(wdsaudio.SettingsError, match="float64"):
        list(wdsaudio.Loader(both, 2, num_workers=0))
    (batch,) = wdsaudio.Loader(both, 2, fields={"count": wdsaudio.Field(dtype="float64")})
    assert sorted(batch["count"].tolist()) == [0.5, 16777217]


@pytest.mark.parametrize(
    "clips",
    [
        [30, 2, -1],
        np.array([2, 30, 39], np.uint8),
        torch.tensor([39, 2, 30]),
        np.isin(np.arange(40), [2, 30, 39]),
        pd.Series([key(39), key(2), key(30)]),
        pa.array([key(39), key(2), key(30)]),
        {key(39), key(2), key(30)},
    ],
)
def test_select_keeps_the_datasets_order(dataset, clips):
    assert keys(dataset.select(clips)) == [key(2), key(30), key(39)]


@pytest.mark.parametrize(
    ("clips", "message"),
    [
        ([3, 4, -37], r"\[3, -37\], name a clip more than once"),
        ([key(1), key(1)], "more than once"),
        ([key(1), "other"], r"\['other'\], are not keys"),
        ([40], "outside the 40 clips"),
        ([True, False], "each of the 40 clips"),
        ([1.5], "whole numbers"),
        ([1, key(2)], "all of one kind"),
        (key(1), "in a list"),
        ([[1, 2]], "one row"),
    ],
)
def test_select_refuses_what_is_unclear(dataset, clips, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        dataset.select(clips)


def test_choices_compose_and_load(dataset):
    chosen = dataset[4:36:2].filter(where={"snr": lambda snr: snr > 2, "age": np.isnan}).select(range(1, 6))
    expected = list(map(key, [14, 16, 20, 22, 26]))
    assert keys(chosen) == sorted(keys_of(wdsaudio.Loader(chosen, 2, num_workers=0))) == expected
    assert keys(chosen.select(chosen.column("key")[-1:])) == [key(26)] and key(2) not in chosen
    assert keys(chosen.split(0.5)[1]) == [k for k in keys(dataset.split(0.5)[1]) if k in expected]
    assert len(dataset.filter(where={"speaker": lambda speaker: speaker == "s1"})) == 6
    assert dataset.select([]).table().num_rows == len(dataset[50:]) == 0


def test_mistakes_in_a_query_name_the_cure(dataset):
    for query, message in [
        (lambda: dataset.column("SNR"), "Choose from.*'snr'"),
        (lambda: dataset.column("codes"), "lies in the tars"),
        (lambda: dataset.filter(where={"snr": lambda snr: snr + 1}), "True or False"),
        (lambda: dataset[::-1], "keeps its order"),
        (lambda: dataset._lengths("age"), "gives no lengths"),
    ]:
        with pytest.raises(wdsaudio.SettingsError, match=message):
            query()


def test_pyarrow_is_imported_only_for_queries(original):
    code = "import sys, wdsaudio; wdsaudio.Dataset(sys.argv[1])[2:].windows(1)[0]\n"
    code += "print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, original], text=True) == "False\n"


@pytest.mark.parametrize(
    "function", [lambda labels: labels == "class1", lambda labels: [label != "class1" for label in labels]]
)
def test_class_labels_take_no_function_and_the_cures_work(dataset, function):
    with pytest.raises(wdsaudio.SettingsError, match=r"filter\(labels=.*select"):
        dataset.filter(where={"label": function})
    by_name = dataset.filter(labels=[name for name in dataset.labels if name.endswith("1")])
    by_id = dataset.select(dataset.column("label") == 1)
    assert keys(by_name) == keys(by_id) == [key(n) for n in (1, 11, 21, 31)]


@pytest.mark.parametrize(("label_type", "wanted"), [("text", "1"), ("number", 1.0)])
def test_labels_that_are_no_classes_take_a_function(tmp_path, label_type, wanted):
    wdsaudio.pack([row(n) | {"label": n} for n in range(3)], tmp_path, label_type=label_type)
    chosen = wdsaudio.Dataset(tmp_path).filter(where={"label": lambda labels: labels == wanted})
    assert keys(chosen) == [key(1)]
