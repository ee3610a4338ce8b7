import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import wdsaudio
from tests.editing.data import fields, files, key, keys, make, run
from tests.loading.data import assert_same, row
from wdsaudio._format import ClipReader, annotations, open_index
from wdsaudio._storage import open_store

FORMAT_1 = Path(__file__).parents[1] / "compatibility/format_1"
CORRECTIONS = {"key": [key(30), key(2)], "text": ['né, "oui"', "007"], "mos": [4.5, 3.0]}


def column(folder, name):
    return wdsaudio.Dataset(folder).table(name)[name].to_pylist()


def loaded(source, name, **options):
    """The column's value for each key, as batches hold it."""
    with wdsaudio.Loader(source, 8, **{"num_workers": 0, **options}) as loader:
        return {k: v for batch in loader for k, v in zip(batch["key"], batch[name], strict=True)}


def saved(name, write):
    def save(folder):
        write(pd.DataFrame(CORRECTIONS), folder / name)
        return folder / name

    return save


@pytest.mark.parametrize(
    "table",
    [
        lambda _: CORRECTIONS,
        lambda _: (
            CORRECTIONS | {"mos": torch.tensor([4.5, 3.0]).bfloat16(), "key": np.array(CORRECTIONS["key"])}
        ),
        lambda _: pd.DataFrame(CORRECTIONS).set_index("key"),
        lambda _: pd.DataFrame(CORRECTIONS).to_dict("records"),
        lambda _: pd.DataFrame(CORRECTIONS).set_index("key").to_dict("index"),
        lambda _: pa.table(CORRECTIONS),
        saved("a.parquet", lambda frame, path: frame.set_index(pd.Index([7, 3])).to_parquet(path)),
        saved("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        saved("a.tsv", lambda frame, path: frame.to_csv(path, sep="\t", index=False, quoting=3)),
        saved(
            "excel.csv",
            lambda frame, path: frame.rename(columns=str.title).to_csv(
                path, sep=";", decimal=",", index=False, encoding="utf-8-sig"
            ),
        ),
    ],
)
def test_any_table_adds_and_corrects_columns(folder, tmp_path, table):
    before = files(folder)
    summary = wdsaudio.annotate(folder, table(tmp_path))
    assert (summary.clips, summary.columns) == (2, ("text", "mos"))
    texts = [{30: 'né, "oui"', 2: "007"}.get(n, fields(n)["text"]) for n in range(40)]
    assert column(folder, "text") == [clip["text"] for clip in wdsaudio.Dataset(folder)] == texts
    assert column(folder, "mos") == [{30: 4.5, 2: 3.0}.get(n) for n in range(40)]
    assert [name for name, data in before.items() if files(folder)[name] != data] == ["index.json"]


@pytest.mark.parametrize(
    "workers", [{"num_workers": 2}, {"num_workers": 1, "worker_type": "process", "fetch": "blocks"}]
)
def test_loaders_filters_and_splits_see_the_current_values(folder, workers):
    wdsaudio.annotate(folder, [{"key": key(n), "speaker": f"v{n % 4}", "tokens": [n] * 3} for n in range(40)])
    assert loaded(folder, "speaker", **workers) == {key(n): f"v{n % 4}" for n in range(40)}
    dataset = wdsaudio.Dataset(folder)
    assert keys(dataset.filter(where={"speaker": "v1"})) == list(map(key, range(1, 40, 4)))
    assert len(set(dataset.split(0.25, by="speaker")[1].column("speaker"))) == 1
    assert dataset._lengths("tokens").tolist() == [3] * 40
    assert "tokens_lengths" not in next(iter(wdsaudio.Loader(dataset, 4, num_workers=0)))


VALUES = st.sampled_from(
    [
        st.integers(-9, 9),
        st.floats(-9, 9),
        st.text(max_size=4),
        st.booleans(),
        st.lists(st.integers(0, 9), max_size=2),
        st.lists(st.text(max_size=2), max_size=2),
        st.one_of(st.integers(), st.dictionaries(st.text(max_size=2), st.integers(), max_size=1)),
    ]
)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(data=st.data(), values=VALUES)
def test_each_clip_has_the_last_value_given_to_it(original, tmp_path_factory, data, values):
    folder, expected = shutil.copytree(original, tmp_path_factory.mktemp("last") / "set"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(annotations, "_GROUP_ROWS", 4)
        for _ in range(2):
            change = data.draw(st.dictionaries(st.integers(0, 39), st.none() | values, min_size=1))
            try:
                wdsaudio.annotate(folder, [{"key": key(n), "x": value} for n, value in change.items()])
            except wdsaudio.ManifestError as error:
                assert "does not fit" in str(error)
            else:
                expected |= change
    reader = ClipReader(open_index(open_store(folder)))
    pages = [pickle.loads(pickle.dumps(reader.page(shard, 0))) for shard in range(5)]
    found = [value for page in pages for value in page.fields.get("x", [None] * len(page.keys))]
    assert found == [expected.get(n) for n in range(40)]
    assert wdsaudio.Dataset(folder)._has_value("x").tolist() == [value is not None for value in found]


def test_a_column_that_a_dict_leaves_out_is_kept_and_none_removes(folder):
    wdsaudio.annotate(folder, [{"key": key(0), "snr": None}, {"key": key(1), "take": 9}])
    assert (column(folder, "snr")[:2], column(folder, "take")[:2]) == ([None, 0.25], [0, 9])


def test_a_corrected_value_takes_its_columns_type(folder):
    wdsaudio.annotate(folder, pd.DataFrame({"key": [key(0)], "speaker": [12], "take": [3.0], "snr": [2]}))
    dataset = wdsaudio.Dataset(folder)
    assert [repr(dataset[0][name]) for name in ("speaker", "take", "snr")] == ["'12'", "3", "2.0"]
    assert [dataset.columns[name] for name in ("speaker", "take", "snr")] == [str, int, float]


def test_cells_of_a_text_column_stay_as_written(folder, tmp_path):
    (tmp_path / "fix.csv").write_text(f"key,speaker\n{key(0)},3.10\n")
    wdsaudio.annotate(folder, tmp_path / "fix.csv")
    assert column(folder, "speaker")[:2] == ["3.10", "s1"]


def test_an_rttm_file_gives_each_recording_its_turns(folder, tmp_path):
    lines = (f"SPEAKER {key(1)} 1 {start} 0.2 <NA> <NA> al <NA> <NA>\n" for start in (0.1, 0.5))
    (tmp_path / "turns.rttm").write_text("".join(lines))
    wdsaudio.annotate(folder, tmp_path / "turns.rttm")
    assert wdsaudio.Dataset(folder).column("turns")[:2].tolist() == [
        None,
        [[0.1, 0.3, "al"], [0.5, 0.7, "al"]],
    ]


def test_a_sheet_with_rounded_seconds_leaves_the_lengths_alone(folder, dataset):
    sheet = dataset[:9].table(["key", "seconds"]).to_pandas().round(2).assign(text="mended")
    assert wdsaudio.annotate(folder, sheet).columns == ("text",)
    assert wdsaudio.Dataset(folder).column("seconds").tolist() == dataset.durations.tolist()


def test_a_datasets_own_table_changes_nothing(folder, dataset):
    before = files(folder)
    assert wdsaudio.annotate(folder, dataset.table().to_pandas()).columns == ()
    assert files(folder) == before


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"key": key(1), "a": 1}, {"key": "clip1", "a": 1}], r"'clip1' \(row 2\)"),
        ([{"key": key(1), "a": 1}] * 2, r"more than once: 'clip00001' \(row 1\), 'clip00001' \(row 2\)"),
        ([{"clip": key(1), "a": 1}], "no column 'key'"),
        ([{"key": key(1), "a": 1}, {"a": 1}], "row 2: the key is empty"),
        ([{"key": key(1)}], "no column beside"),
        ([], "no rows"),
        ([key(1)], "Give a dict"),
        ({"key": [key(1)], "a": [1, 2]}, "differ in length"),
        ({"key": [key(1), key(2)], "snr": ["2.5", "loud"]}, "row 2, key 'clip00002': 'loud' does not fit"),
        ({"key": [key(1)], "a": np.array([np.inf])}, "infinite"),
        ({"key": [key(1)], "codes": [1]}, "lies in the tars"),
        ({"key": [key(1), key(2)], "tokens": [[0.5], "1 2"]}, "'1 2' does not fit .* lists of numbers"),
        ({"key": [key(1)], "seconds": [99.0]}, "would hide them"),
        ({"key": [key(1)], "label": [None]}, "key 'clip00001': it has no label"),
        ({"key": [key(1), key(2)], "label": np.array([3, 0])}, "look like class ids"),
        ({"key": [key(1)], "label": [3.0]}, "look like class ids"),
    ],
)
def test_a_bad_table_is_refused_and_changes_nothing(folder, rows, message):
    before = files(folder)
    with pytest.raises(wdsaudio.ManifestError, match=message):
        wdsaudio.annotate(folder, rows)
    assert files(folder) == before


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("a.csv", "key,text\n{key},é\n", "Save it as UTF-8"),
        ("a.rttm", "SPEAKER {key} 1 0 1 <NA> <NA> é <NA> <NA>\n", "Save it as UTF-8"),
        ("a.csv", "{key}|a|b|c|d\n", "Add a first line"),
        ("a.csv", "a.wav,b.wav\n", "Add a first line"),
        ("a.csv", "{key},0.5\n", "Add a first line"),
        ("a.json", '{{"a": [{{"key": "{key}"}}], "b": [{{"x": 1}}]}}', 'records="a"'),
    ],
)
def test_advice_about_a_file(folder, tmp_path, name, text, advice):
    (tmp_path / name).write_text(text.format(key=key(0)), "latin-1")
    with pytest.raises(wdsaudio.ManifestError, match=advice):
        wdsaudio.annotate(folder, tmp_path / name)
    (tmp_path / "b.csv").write_text(f"key,text\n{key(0)},é\n", "utf-8")
    wdsaudio.annotate(folder, tmp_path / "b.csv")
    assert loaded(folder, "text")[key(0)] == "é"


def test_fractions_never_round_a_columns_large_integers(folder):
    wdsaudio.annotate(folder, {key(0): {"take": 16777217}})
    with pytest.raises(wdsaudio.ManifestError, match="would round"):
        wdsaudio.annotate(folder, {key(1): {"take": 0.5}})


def test_floats_never_round_the_integers_of_lists(folder):
    wdsaudio.annotate(folder, {key(0): {"tokens": [16777217]}})
    wdsaudio.annotate(folder, {key(1): {"tokens": [2.0]}})
    assert wdsaudio.Dataset(folder)[0]["tokens"].tolist() == [16777217]
    with pytest.raises(wdsaudio.ManifestError, match="would round"):
        wdsaudio.annotate(folder, {key(1): {"tokens": [0.5]}})


def test_corrected_labels_move_no_class_id(folder, dataset):
    wdsaudio.annotate(folder, {"key": [key(1), key(31)], "label": ["ant", "class7"]})
    now = wdsaudio.Dataset(folder)
    expected = [{1: 10, 31: 7}.get(n, n % 10) for n in range(40)]
    assert now.labels == [*dataset.labels, "ant"] and now.column("label").tolist() == expected
    assert [int(label) for _, label in sorted(loaded(now, "label").items())] == expected
    assert keys(now.filter(labels=["ant", "class1"])) == [key(1), key(11), key(21)]
    make(folder, [41], append=True)
    assert wdsaudio.Dataset(folder).column("label").tolist() == [*expected, 1]


def test_whole_floats_name_integer_classes(tmp_path):
    wdsaudio.pack([row(n) | {"label": n} for n in range(3)], tmp_path, shuffle=False)
    wdsaudio.annotate(tmp_path, {"key": [key(0)], "label": np.array([2.0])})
    dataset = wdsaudio.Dataset(tmp_path)
    assert (dataset.labels, dataset.column("label").tolist()) == (["0", "1", "2"], [2, 1, 2])


def test_labels_are_added_to_all_clips_or_to_none(tmp_path):
    wdsaudio.pack([{"id": key(n), "audio": row(n)["audio"]} for n in range(3)], tmp_path, shuffle=False)
    with pytest.raises(wdsaudio.ManifestError, match="Label all of them"):
        wdsaudio.annotate(tmp_path, {key(0): {"label": "dog"}})
    wdsaudio.annotate(tmp_path, {"key": list(map(key, range(3))), "label": [["dog", "cat"], [], ["dog"]]})
    wdsaudio.annotate(tmp_path, {key(2): {"label": "ant, cat"}})
    dataset = wdsaudio.Dataset(tmp_path)
    assert dataset.labels == ["cat", "dog", "ant"]
    hot = [[1, 1, 0], [0, 0, 0], [1, 0, 1]]
    assert dataset.column("label").tolist() == [clip["label"].tolist() for clip in dataset] == hot


def test_an_open_loader_keeps_what_it_opened(folder):
    wdsaudio.annotate(folder, {key(3): {"text": "first"}})
    opened = wdsaudio.Dataset(folder)
    wdsaudio.annotate(opened, {key(3): {"text": "second"}})
    assert (loaded(opened, "text")[key(3)], loaded(folder, "text")[key(3)]) == ("first", "second")


def test_a_state_outlives_an_annotation_unless_it_changes_the_clips(folder):
    def loader():
        chosen = wdsaudio.Dataset(folder).filter(where={"snr": lambda snr: snr > 2})
        return wdsaudio.Loader(chosen, 4, columns=["speaker"], num_workers=0)

    first = loader()
    batches = iter(first)
    next(batches)
    state, rest = first.state_dict(), list(batches)
    wdsaudio.annotate(folder, {key(20): {"snr": 99, "mos": 1}})
    second = loader()
    second.load_state_dict(state)
    assert_same(second, rest)
    wdsaudio.annotate(folder, {key(20): {"snr": 0}})
    with pytest.raises(wdsaudio.StateError, match="other clips"):
        loader().load_state_dict(state)


def test_writers_at_once_lose_nothing(folder):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: wdsaudio.annotate(folder, {key(n): {"rank": n}}), range(6)))
    assert column(folder, "rank")[:7] == [*range(6), None]


@pytest.mark.parametrize("name", ["packed", "foreign"])
def test_the_first_releases_datasets_can_be_annotated(tmp_path, name):
    folder = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    last = wdsaudio.Dataset(folder)[-1]
    wdsaudio.annotate(folder, {last["key"]: {"mos": 2.5}})
    now = wdsaudio.Dataset(folder)[-1]
    assert now["mos"] == 2.5 and np.array_equal(now["audio"], last["audio"])


def test_only_one_indexed_dataset_can_be_annotated(folder, dataset):
    for source, message in [
        (folder / "shard-000000.tar", "no index"),
        (wdsaudio.Dataset([folder, dataset]), "one at a time"),
        (dataset.windows(1), "their recordings"),
    ]:
        with pytest.raises(wdsaudio.SettingsError, match=message):
            wdsaudio.annotate(source, {key(0): {"a": 1}})


def test_the_commands_show_the_current_values(folder, tmp_path, capsys):
    rows = "".join(f"{key(n)},owl,mended {n}\n" for n in range(40))
    (tmp_path / "fix.csv").write_text(f"key,label,text\n{rows}")
    assert run("annotate", folder, tmp_path / "fix.csv") == 0
    assert "columns  label, text" in capsys.readouterr().out
    assert run("info", folder, "--json") == 0
    info = json.loads(capsys.readouterr().out)
    assert info["labels"][-1] == {"id": 10, "name": "owl", "clips": 40}
    frame = pd.read_parquet(info["annotations"]["text"])
    assert frame.to_dict("list") == {
        "key": list(map(key, range(40))),
        "text": [f"mended {n}" for n in range(40)],
    }
    assert run("verify", folder) == run("report", folder, "--out", tmp_path / "page.html") == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "mended" in page and "wörds" not in page


def test_damage_to_an_annotation_never_gives_a_wrong_value(folder, capsys):
    wdsaudio.annotate(folder, {key(30): {"take": 77}})
    (file,) = folder.glob("*.parquet")
    sound, index = file.read_bytes(), open_index(open_store(folder))
    for at in range(0, len(sound), 7):
        file.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        index.store.close()
        try:
            takes = ClipReader(index).page(3, 0).fields["take"]
        except wdsaudio.DataError as error:
            assert file.name in str(error)
        else:
            assert takes == [77 if n == 30 else n % 5 for n in range(25, 36)]
    assert run("verify", folder) == 1 and file.name in capsys.readouterr().out
    file.unlink()
    assert ClipReader(index, fields=["text"]).page(3, 0).keys[0] == key(25)
    with pytest.raises(wdsaudio.NotFoundError, match=r"Copy the \.parquet files"):
        wdsaudio.Dataset(folder)[30]


@pytest.mark.parametrize(
    ("packed", "label", "fault"),
    [
        ("dog", ["dog", "cat"], "key 'clip00000': its label .* is a list"),
        ("dog", {"name": "dog"}, "not a name or a number"),
        (0.5, "high", "not a finite number"),
        ([1, 2], [1, 1], "repeats a class id"),
        ("dog", "Dog", "look alike"),
        (3, "-1", "look like class ids"),
        (1, 10**7, "^the table: Integer labels .* 10,000,000 is over the limit"),
    ],
)
def test_the_advice_about_a_label_can_be_followed(tmp_path, packed, label, fault):
    wdsaudio.pack([row(0) | {"label": packed}], tmp_path)
    with pytest.raises(wdsaudio.ManifestError, match=f"{fault}.*another name than 'label'") as refusal:
        wdsaudio.annotate(tmp_path, [{"key": key(0), "label": label}])
    assert "=" not in str(refusal.value)
    assert wdsaudio.annotate(tmp_path, [{"key": key(0), "guess": label}]).columns == ("guess",)
