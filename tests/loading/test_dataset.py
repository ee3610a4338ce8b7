import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import wdsaudio
from tests.loading.data import RATE, frames_of, make, number_of, row, waveform


def numbers(dataset):
    return sorted(number_of(clip["key"]) for clip in dataset)


def test_a_clip_comes_by_key_or_position(packed):
    dataset = pickle.loads(pickle.dumps(wdsaudio.Dataset(packed(64))))
    clip = dataset["clip00012"]
    assert np.array_equal(clip["audio"], waveform("clip00012")[None])
    assert (clip["sample_rate"], dataset.labels[clip["label"]], clip["speaker"]) == (RATE, "class2", "s12")
    assert np.array_equal(dataset.read("clip00012", 5, 50)["audio"], clip["audio"][:, 5:50])
    assert dataset[-1]["key"] == dataset[63]["key"] and "clip00012" in dataset and "other" not in dataset
    assert dataset.durations[7] == dataset[7]["audio"].shape[1] / RATE
    for missing, kind in [("other", KeyError), (64, IndexError)]:
        with pytest.raises(kind) as caught:
            dataset[missing]
        assert isinstance(caught.value, wdsaudio.Error)


def test_every_way_to_name_a_source(packed, tmp_path):
    for name in ("part1", "part2", "odd {a,b} #?;"):
        shutil.copytree(packed(7), tmp_path / name)
    sources = [
        tmp_path / "part1",
        f"{tmp_path}/part1/",
        tmp_path / "part1/index.json",
        tmp_path / "odd {a,b} #?;",
    ]
    assert [len(wdsaudio.Dataset(source)) for source in sources] == [7] * 4
    assert len(wdsaudio.Dataset(f"{tmp_path}/part{{1..2}}")) == len(wdsaudio.Dataset(sources[:2])) == 14
    with pytest.raises(wdsaudio.NotFoundError, match=r"wdsaudio\.pack\(\)"):
        wdsaudio.Dataset(tmp_path / "absent")


def test_opening_reads_the_index_alone_and_choosing_reads_no_shard(packed, tmp_path):
    shutil.copy(packed(64) / "index.json", tmp_path)
    assert len(wdsaudio.Loader(tmp_path, 8)) == 8
    for file in packed(64).glob("columns-*"):
        shutil.copy(file, tmp_path)
    assert (
        len(wdsaudio.Dataset(tmp_path).filter(labels="class1", min_seconds=0.001).split(0.3, by="speaker")[1])
        == 2
    )


def test_filters_choose_by_duration_label_and_column(packed):
    dataset = wdsaudio.Dataset(packed(101))
    assert numbers(dataset.filter(min_seconds=0.03, max_seconds=0.06)) == [
        n for n in range(101) if 240 <= frames_of(n) <= 480
    ]
    assert numbers(dataset.filter(labels=["class1", 2])) == [n for n in range(101) if n % 10 in (1, 2)]
    assert numbers(dataset.filter(where={"speaker": ["s1", "s2"]}).filter(labels="class1")) == [1, 41]
    with pytest.raises(wdsaudio.SettingsError, match="class0"):
        dataset.filter(labels=["dog"])


def test_a_split_leaks_no_speaker_and_survives_an_append(tmp_path):
    def sides():
        return [set(numbers(side)) for side in wdsaudio.Dataset(tmp_path / "set").split(0.25, by="speaker")]

    make(tmp_path / "set", 130)
    train, valid = sides()
    assert len(valid) == 30 and train | valid == set(range(130))
    make(tmp_path / "set", range(130, 200), append=True)
    assert [{n % 13 for n in side} for side in sides()] == [{n % 13 for n in train}, {n % 13 for n in valid}]
    assert not {n % 13 for n in train} & {n % 13 for n in valid}
    assert len(wdsaudio.Dataset(tmp_path / "set").split(0.1, seed=1)[1]) > 12


def test_a_split_by_a_column_with_gaps_is_refused(tmp_path):
    wdsaudio.pack([row(0, speaker="a"), row(1, speaker="b"), row(2)], tmp_path / "set")
    with pytest.raises(wdsaudio.SettingsError, match="could leak"):
        wdsaudio.Dataset(tmp_path / "set").split(0.5, by="speaker")


def test_a_dataset_opens_without_torch(packed):
    code = "import sys, wdsaudio; wdsaudio.Dataset(sys.argv[1])[0]; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, packed(7)], text=True) == "False\n"


@pytest.mark.parametrize("seconds", [0.02, 0.04, 0.06, 0.08])
def test_a_filter_moves_no_group_across_a_split(packed, seconds):
    dataset = wdsaudio.Dataset(packed(101))
    for seed in range(5):
        before = dataset.filter(min_seconds=seconds).split(0.4, by="speaker", seed=seed)
        after = [side.filter(min_seconds=seconds) for side in dataset.split(0.4, by="speaker", seed=seed)]
        assert list(map(numbers, before)) == list(map(numbers, after))


def test_a_side_splits_again_in_the_asked_shares(packed):
    dataset = wdsaudio.Dataset(packed(100))
    sides = dataset.split(0.4)[1].split(0.5)
    assert list(map(len, sides)) == [20, 20]
    filtered = dataset.filter(min_seconds=0.03).split(0.4)[1].split(0.5)
    assert list(map(numbers, filtered)) == [numbers(side.filter(min_seconds=0.03)) for side in sides]


def test_a_split_with_an_empty_side_is_refused(packed):
    with pytest.raises(wdsaudio.SettingsError, match="one side"):
        wdsaudio.Dataset(packed(101)).filter(where={"speaker": "s1"}).split(0.5, by="speaker")


@pytest.fixture(scope="module")
def rated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rated")
    columns = zip([3.0, 3.1, 3, 4.0], ["007", "7", "a", "b"], strict=True)
    rows = [
        row(n, mos=mos, fold=n, code=code, start=n / 2, uid=2**60 + n)
        for n, (mos, code) in enumerate(columns)
    ]
    wdsaudio.pack(rows, folder)
    return wdsaudio.Dataset(folder)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"mos": 3}, [0, 2]),
        ({"mos": "3"}, [0, 2]),
        ({"mos": np.float32(3.1)}, [1]),
        ({"fold": 1.0}, [1]),
        ({"fold": torch.tensor([1, 2])}, [1, 2]),
        ({"fold": range(2), "mos": 3}, [0]),
        ({"uid": 2**60 + 1}, [1]),
        ({"code": "007"}, [0]),
        ({"code": 7}, [1]),
        ({"label": 2}, [2]),
        ({"label": "class2"}, [2]),
        ({"meta_start": 0.5}, [1]),
    ],
)
def test_where_compares_values_and_not_their_spelling(rated, where, expected, caplog):
    assert numbers(rated.filter(where=where)) == expected
    assert not caplog.text


def test_where_refuses_a_typo_and_an_object(rated):
    with pytest.raises(wdsaudio.SettingsError, match=r"\['bb'\] in 'code'"):
        rated.filter(where={"code": ["a", "bb"]})
    with pytest.raises(wdsaudio.SettingsError, match="one function"):
        rated.filter(where={"mos": slice(3, 4)})


def test_a_glob_is_refused_with_the_cure(packed):
    with pytest.raises(wdsaudio.SettingsError, match="Use braces"):
        wdsaudio.Dataset(packed(7) / "*.tar")
