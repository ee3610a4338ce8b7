import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
import webdataset

import wdsaudio
from tests.computing.models import OPTIONS, Watched, assert_encoded, encode, units_of
from tests.editing.data import OLD_DATASETS, assert_same_clips, key, keys, make, run

ALL = list(map(key, range(40)))


@pytest.fixture(scope="module")
def computed(original, tmp_path_factory):
    folder = shutil.copytree(original, tmp_path_factory.mktemp("computed") / "set")
    summary = wdsaudio.compute(folder, encode, **OPTIONS)
    assert (summary.columns, summary.clips, summary.finished) == (
        ("said", "score", "units", "voice"),
        40,
        True,
    )
    return folder


def test_results_are_stored_beside_unchanged_shards(computed, original):
    assert_encoded(computed)
    before, after = (json.loads((folder / "index.json").read_bytes()) for folder in (original, computed))
    assert (before["version"], after["version"], after["shards"]) == (1, 3, before["shards"])
    assert after["writer"] == wdsaudio.__version__ and not list(computed.glob("computing/*"))
    samples = []
    for tar in computed.glob("arrays/units-*.tar"):
        with tar.open("rb") as stream:
            files = webdataset.tariterators.tar_file_expander([{"url": str(tar), "stream": stream}])
            samples += map(webdataset.Decoder([]), webdataset.tariterators.group_by_keys(files))
    np.testing.assert_equal({s["__key__"]: s["units.npy"] for s in samples}, {k: units_of(k) for k in ALL})


def test_computed_arrays_are_copied_exported_and_cut_to_windows(computed, tmp_path):
    dataset = wdsaudio.Dataset(computed)[3:]
    wdsaudio.pack(dataset, tmp_path / "copy")
    wdsaudio.export(dataset, tmp_path / "files")
    wdsaudio.pack(tmp_path / "files", tmp_path / "again")
    for name in "copy", "again":
        assert_same_clips(wdsaudio.Dataset(tmp_path / name), dataset)
    for source in dataset, wdsaudio.Dataset(tmp_path / "copy"), wdsaudio.Dataset(tmp_path / "again"):
        window = source.windows(0.02)[f"{key(3)}@20-40"]
        assert window["units"].tolist() == units_of(key(3))[4:8].tolist() and len(window["voice"]) == 3


def test_parts_and_restarts_give_each_clip_the_same_batch(folder, original, tmp_path):
    options = OPTIONS | {"batch_size": None, "batch_seconds": 0.3}
    alone, first, second = Watched(), Watched(stop_at=key(26)), Watched()
    wdsaudio.compute(shutil.copytree(original, tmp_path / "alone"), alone, **options)
    assert not wdsaudio.compute(folder, first, part=(0, 2), **options).finished
    with pytest.raises(KeyboardInterrupt):
        wdsaudio.compute(folder, first, part=(1, 2), **options)
    assert "score" not in wdsaudio.Dataset(folder).columns
    for part in 1, 2:  # These parts have finished shards only, or none.
        assert not wdsaudio.compute(folder, encode, part=(part + 3, 6), **options).finished
    assert wdsaudio.compute(folder, second, part=(0, 3), **options | {"num_workers": 1}).finished
    assert second.keys == ALL[25:36] and {*first.batches, *second.batches} <= set(alone.batches)
    assert alone.keys == ALL
    assert_encoded(folder)


def test_a_wider_choice_or_an_append_computes_only_what_is_new(folder, caplog):
    odd, rest, new = Watched(), Watched(), Watched()
    wdsaudio.compute(wdsaudio.Dataset(folder)[1:20:2], odd, **OPTIONS)
    assert_encoded(folder, ALL[1:20:2])
    wdsaudio.compute(folder, rest, **OPTIONS)
    make(folder, [40, 41], append=True)
    assert_encoded(folder, ALL)
    wdsaudio.compute(folder, new, **OPTIONS)
    assert (sorted(odd.keys + rest.keys), new.keys) == (ALL, [key(40), key(41)])
    assert_encoded(folder)
    again = wdsaudio.compute(folder, encode, **OPTIONS)
    assert (again.clips, again.finished) == (0, True) and "overwrite=True" in caplog.text


def test_two_results_are_never_mixed(folder):
    def constant(value):
        return lambda batch: {"c": np.full((len(batch["key"]), 2), value), "n": [value] * len(batch["key"])}

    def stored():
        return [(clip["c"].tolist(), clip["n"]) for clip in wdsaudio.Dataset(folder)[[0, 1, 39]]]

    options = {"batch_size": 8, "num_workers": 0}
    wdsaudio.compute(folder, constant(1), part=(0, 2), **options)
    with pytest.raises(wdsaudio.SettingsError, match=r"unfinished work.*overwrite=True"):
        wdsaudio.compute(folder, constant(2), version="2", **options)
    wdsaudio.compute(folder, constant(2), version="2", overwrite=True, **options)
    assert stored() == [([2, 2], 2)] * 3 and not list(folder.glob("computing/*"))
    for other in {"version": "3"}, {"version": "2", "sample_rate": 4000}:
        with pytest.raises(wdsaudio.SettingsError, match="other options or another version"):
            wdsaudio.compute(folder, constant(3), **options | other)
    wdsaudio.compute(folder, constant(3), version="2", overwrite=True, **options)
    assert stored() == [([3, 3], 3)] * 3
    for version in "2", "4":
        with pytest.raises(wdsaudio.SettingsError, match="39 clips that are not chosen"):
            wdsaudio.compute(
                wdsaudio.Dataset(folder)[:1], constant(4), version=version, overwrite=True, **options
            )
    wdsaudio.compute(folder, constant(4.5), version="4", overwrite=True, **options)
    assert stored() == [([4.5, 4.5], 4.5)] * 3


def test_a_packed_column_is_replaced_only_if_asked_and_only_for_the_chosen(folder):
    def mend(batch):
        return {"text": ["mended"] * len(batch["key"])}

    with pytest.raises(wdsaudio.SettingsError, match="already has the column 'text'"):
        wdsaudio.compute(folder, mend, 4, num_workers=0)
    wdsaudio.compute(wdsaudio.Dataset(folder)[1:2], mend, 4, num_workers=0, overwrite=True)
    assert wdsaudio.Dataset(folder).column("text")[:3].tolist() == ["wörds 0", "mended", "wörds 2"]


def test_jobs_and_parts_at_once_lose_nothing(folder):
    def other(batch):
        return {"other": batch["lengths"]}

    calls = [(encode, OPTIONS, part) for part in range(3)] + [
        (other, OPTIONS | {"fields": {}}, p) for p in range(3)
    ]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda call: wdsaudio.compute(folder, call[0], part=(call[2], 3), **call[1]), calls))
    assert_encoded(folder)
    dataset = wdsaudio.Dataset(folder)
    assert (dataset.column("other") / 8000).tolist() == dataset.durations.tolist()


def at_clip_2(good, bad):
    return lambda batch: {"x": [bad if name == key(2) else good for name in batch["key"]]}


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda batch: {"x": torch.zeros(3)}, {}, "3 rows for the 4 clips.*'clip00000'"),
        (lambda batch: {"x": batch["audio"].mean()}, {}, "no rows"),
        (lambda batch: batch["audio"], {}, "dict of columns"),
        (lambda batch: {"key": batch["key"][::-1], "x": [1] * 4}, {}, "order"),
        (lambda batch: {batch["key"][0]: [1] * 4}, {}, "the same for every batch"),
        (lambda batch: {"x": batch["audio"], "x_lengths": batch["lengths"]}, {}, "Put time first"),
        (lambda batch: {"x": batch["audio"]}, {}, "only the first axis may vary"),
        (lambda batch: {"codes": batch["lengths"]}, {"overwrite": True}, "which is packed"),
        (lambda batch: {"snr": torch.ones(4, 2)}, {"overwrite": True}, "holds arrays"),
        (lambda batch: {"x": batch["audio"][:, 0]}, {}, "holds padding"),
        (at_clip_2(1.0, np.nan), {}, "'x' for the clip 'clip00002' is or holds NaN"),
        (at_clip_2(np.ones(2), np.array([1, np.nan])), {}, "'clip00002' holds NaN"),
        (at_clip_2(1, "one"), {}, "'clip00002' is text"),
        (at_clip_2(np.ones(2), np.ones(2, int)), {}, "'clip00002' is an array of int64"),
        (
            at_clip_2([1], [70000]),
            {"fields": {"x": wdsaudio.Field(dtype="int16")}},
            "'clip00002' holds 70000",
        ),
        (at_clip_2([1], [1e9]), {"fields": {"x": wdsaudio.Field(dtype="float16")}}, "does not fit"),
        (
            at_clip_2([], [[2, 1]]),
            {"fields": {"x": wdsaudio.Field(kind="spans")}},
            "'clip00002' has the event",
        ),
        (at_clip_2([1], [1]), {"fields": {"x": wdsaudio.Field(rate=1000)}}, "at rate=1000"),
        (at_clip_2(1, 1), {"fields": {"y": wdsaudio.Field(dtype="int8")}}, "Correct the name"),
        (encode, {"seconds": 1}, "no seconds="),
        (encode, {"max_seconds": 1}, 'too_long="drop"'),
        (encode, {"part": (2, 2)}, "at most 1"),
    ],
)
def test_what_does_not_fit_is_named_and_nothing_appears(folder, function, options, message):
    before = (folder / "index.json").read_bytes()
    with pytest.raises(wdsaudio.SettingsError, match=message):
        wdsaudio.compute(folder, function, 4, num_workers=0, **options)
    assert (folder / "index.json").read_bytes() == before


def test_foreign_tars_get_columns_and_events_follow_windows(tmp_path):
    folder = shutil.copytree(OLD_DATASETS[1], tmp_path / "set")

    def find(batch):
        return {"active": [[[0.005, 0.015]]] * len(batch["key"]), "frames": batch["lengths"][:, None]}

    fields = {"active": wdsaudio.Field(kind="spans")}
    wdsaudio.compute(folder, find, 2, fields=fields, sample_rate=8000, num_workers=0)
    windows = wdsaudio.Dataset(folder).windows(0.01)
    assert [windows[n]["active"] for n in range(3)] == [[[0.005, 0.01]], [[0, 0.005]], []]
    assert wdsaudio.Dataset(folder)[0]["frames"].shape == (1,)


@pytest.mark.parametrize("form", ["columns", "rows", "by key", "frame"])
def test_annotate_stores_arrays_as_arrays(folder, form):
    columns = {"key": ALL[5:30], "units": list(map(units_of, ALL[5:30])), "voice": torch.ones(25, 3)}
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    frame = pd.DataFrame(columns | {"voice": list(np.ones((25, 3), np.float32))})
    given = {
        "columns": columns,
        "rows": iter(rows),
        "by key": {row["key"]: row for row in rows},
        "frame": frame,
    }
    assert wdsaudio.annotate(folder, given[form]).columns == ("units", "voice")
    wdsaudio.annotate(folder, {key(5): {"units": None}, key(4): {"units": units_of(key(4))}})
    dataset = wdsaudio.Dataset(folder)
    for clip in dataset:
        has = clip["key"] in [key(4), *ALL[6:30]]
        np.testing.assert_array_equal(clip["units"], units_of(clip["key"])[: None if has else 0], strict=True)
    assert dataset._lengths("voice").tolist() == [0] * 5 + [3] * 25 + [0] * 10
    assert "units" not in dataset.columns and not list(folder.glob("*.parquet"))
    assert wdsaudio.annotate(folder, {key(4): {"units": units_of(key(4))}}).columns == ()
    for value, message in (np.ones((2, 2)), "dtype float64"), ([[1, 2]], "column of arrays"):
        with pytest.raises(wdsaudio.ManifestError, match=message):
            wdsaudio.annotate(folder, {key(4): {"units": value}})


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 6, "audio": False},
        {"batch_size": 6, "fetch": "blocks", "num_workers": 2},
        {"batch_tokens": 60, "length": "units", "audio": False, "columns": ["units"], "fetch": "blocks"},
    ],
)
def test_loading_gives_the_arrays_and_length_0_where_there_is_none(folder, options):
    wdsaudio.compute(wdsaudio.Dataset(folder)[3:30], encode, **OPTIONS)
    found = {}
    for batch in wdsaudio.Loader(folder, **{"num_workers": 0} | options):
        for name, units, length in zip(batch["key"], batch["units"], batch["units_lengths"], strict=True):
            found[name] = units[:length].tolist()
    assert found == {name: units_of(name).tolist() if name in ALL[3:30] else [] for name in ALL}


def test_loading_packs_them_and_crops_them_by_their_stored_rate(computed):
    options = {"columns": ["units"], "num_workers": 0}
    for batch in wdsaudio.Loader(
        computed, batch_tokens=99, length="units", rows=wdsaudio.Packed(), **options
    ):
        assert batch["units"][0].tolist() == np.concatenate(list(map(units_of, batch["key"]))).tolist()
    long = wdsaudio.Dataset(computed).filter(min_seconds=0.04)
    for batch in wdsaudio.Loader(long, 8, seconds=0.02, **options):
        for name, start, units in zip(batch["key"], batch["start"] // 40, batch["units"], strict=True):
            assert units.tolist() == units_of(name)[start : start + 4].tolist()


def test_verify_finds_damage_to_an_array(computed, tmp_path, capsys):
    folder = shutil.copytree(computed, tmp_path / "set")
    assert run("verify", folder, "--decode") == 0
    tar = next(folder.glob("arrays/units-*.tar"))
    data = bytearray(tar.read_bytes())
    data[650] ^= 1
    tar.write_bytes(data)
    assert run("verify", folder) == 1 and tar.name in capsys.readouterr().out
    with pytest.raises(wdsaudio.DataError, match=tar.name):
        list(wdsaudio.Dataset(folder))
    assert keys(wdsaudio.Dataset(folder)) == ALL
