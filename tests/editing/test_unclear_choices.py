"""A choice or a table that could mean two things is refused, or taken as it was given."""

import numpy as np
import pandas as pd
import pytest

import wdsaudio
from tests.editing.data import fields, key, keys, make
from tests.loading.data import row
from wdsaudio._format import values


def test_a_series_is_matched_by_key_or_refused(dataset):
    frame = pd.DataFrame([fields(n) | {"key": key(n)} for n in reversed(range(40))])
    expected = keys(dataset.filter(where={"speaker": "s1"}))
    assert keys(dataset.select(frame.set_index("key").speaker == "s1")) == expected
    assert keys(dataset.select(frame["key"][frame.speaker == "s1"])) == expected
    for unclear in frame.speaker == "s1", frame.index[frame.speaker == "s1"], frame.snr.argsort():
        with pytest.raises(wdsaudio.SettingsError, match="pack shuffles"):
            dataset.select(unclear)


def test_a_key_of_several_datasets_needs_its_datasets_place(dataset, tmp_path):
    wdsaudio.pack([row(1, speaker="other"), row(77)], tmp_path)
    both = wdsaudio.Dataset([dataset, tmp_path])
    for ask in (lambda: both[key(1)], lambda: both.select([key(77), key(1)])):
        with pytest.raises(wdsaudio.SettingsError, match=r"\(1, 'clip00001'\) is the one in"):
            ask()
    with pytest.raises(wdsaudio.ManifestError, match="several of these datasets"):
        both.segments([{"key": key(1), "start": 0, "end": 0.01}])
    assert (both[0, key(1)]["speaker"], both[1, key(1)]["speaker"], key(1) in both) == ("s1", "other", True)
    assert both.select([key(2), (1, key(1))]).column("speaker").tolist() == ["s2", "other"]


def test_gather_tells_datasets_apart_and_orders_windows_by_time():
    batch = {"key": ["a", "a"], "source_index": np.array([1, 0]), "score": [2, 1]}
    with pytest.raises(wdsaudio.SettingsError, match="by_source=True"):
        wdsaudio.gather([batch])
    assert list(wdsaudio.gather([batch], by_source=True).items()) == [
        ((n, "a"), {"score": n + 1}) for n in (0, 1)
    ]
    names = ["a", "a@0-5000", "a@5000-10000", "a@5000-10000~2", "a@10000-15000", "b"]
    assert list(wdsaudio.gather([{"key": sorted(names), "n": [0] * 6}])) == names


def test_a_value_that_no_clip_has_is_an_error_unless_a_filter_removed_it(dataset):
    with pytest.raises(wdsaudio.SettingsError, match=r"\['S2'\] in 'speaker'"):
        dataset.filter(where={"speaker": ["s1", "S2"]})
    ones = dataset.filter(where={"speaker": "s1"})
    assert (
        len(ones.filter(where={"speaker": "s2"})) == len(ones.windows(1).filter(where={"speaker": "s2"})) == 0
    )


def test_a_list_as_an_index_selects(dataset):
    assert keys(dataset[[1, 0]]) == keys(dataset[np.arange(40) < 2]) == keys(dataset[[key(0), key(1)]])
    assert dataset[np.int64(3)]["key"] == dataset[np.array(3)]["key"] == key(3)
    with pytest.raises(wdsaudio.SettingsError, match="position or key"):
        dataset[1.5]


def test_a_table_reads_the_sidecars_once(tmp_path, monkeypatch):
    wdsaudio.pack(
        [row(n, **{f"c{at}": [n, at] for at in range(20)}) for n in range(3)], tmp_path, shuffle=False
    )
    reads, sidecars = [], values.sidecars
    monkeypatch.setattr(values, "sidecars", lambda *given: reads.append(1) or sidecars(*given))
    assert wdsaudio.Dataset(tmp_path).table()["c7"].to_pylist() == [[n, 7] for n in range(3)]
    assert len(reads) == 1


@pytest.mark.parametrize("form", ["csv", "frame", "parquet"])
def test_an_empty_cell_keeps_the_stored_value(folder, tmp_path, form):
    sheet = tmp_path / "fix.csv"
    sheet.write_text(f"key,text,snr,label\n{key(1)},mended,,\n{key(2)},,9.5,owl\n")
    pd.read_csv(sheet).to_parquet(tmp_path / "fix.parquet")
    wdsaudio.annotate(folder, pd.read_csv(sheet) if form == "frame" else tmp_path / f"fix.{form}")
    assert wdsaudio.Dataset(folder)[1:3].table(["text", "snr", "label"]).to_pylist() == [
        {"text": "mended", "snr": 0.25, "label": "class1"},
        {"text": fields(2)["text"], "snr": 9.5, "label": "owl"},
    ]


@pytest.mark.parametrize("form", ["dict", "csv"])
def test_names_and_values_stay_as_given(tmp_path, form):
    folder = make(tmp_path / "set", 3)
    wdsaudio.annotate(folder, {"key": [key(0), key(1)], "t": [1, 2]})
    table = {"key": [key(0), key(1)], "T": [3, 4], "version": ["1.10", "1.1"], "uid": [2**60 + 1, None]}
    (tmp_path / "a.csv").write_text(f"key,T,version,uid\n{key(0)},3,1.10,{2**60 + 1}\n{key(1)},4,1.1,\n")
    wdsaudio.annotate(folder, table if form == "dict" else tmp_path / "a.csv")
    wdsaudio.annotate(folder, {"key": [key(0), key(1)], "notes": ["1.10", "1.1"]})
    dataset = wdsaudio.Dataset(folder)
    assert dataset[:2].table(["t", *table]).to_pydict() == table | {"t": [1, 2]}
    assert dataset.column("uid")[0] == 2**60 + 1 and dataset.column("notes")[:2].tolist() == ["1.10", "1.1"]


def test_a_dataset_describes_itself(dataset, original):
    assert repr(dataset).startswith(
        f"<wdsaudio.Dataset of 40 clips (0.00 h) from {original}/index.json, with audio, codes"
    )
    assert "2 excerpts from" in repr(dataset.windows(1)[:2]) and "recording_text" in repr(dataset.windows(1))
