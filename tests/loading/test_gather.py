"""`gather` in one process. test_distributed.py and the frameworks' tests run it on several."""

import numpy as np
import pytest
import torch

import wdsaudio
from tests.loading.data import frames_of, make, number_of


def test_results_go_straight_to_annotate(tmp_path):
    loader = wdsaudio.Loader(make(tmp_path, 7), 3, step_multiple=9)
    results = [
        {"key": b["key"], "filler": b["filler"], "frames": b["lengths"], "said": b["speaker"]} for b in loader
    ]
    assert sum(len(result["key"]) for result in results) == 9
    wdsaudio.annotate(tmp_path, wdsaudio.gather(results))
    for clip in wdsaudio.Dataset(tmp_path):
        assert (clip["frames"], clip["said"]) == (frames_of(number_of(clip["key"])), clip["speaker"])


def test_ragged_padded_and_single_results_become_plain_values():
    results = [
        {"key": ["c", "a"], "ids": torch.tensor([[1, 2], [3, 0]]), "ids_lengths": torch.tensor([2, 1])},
        {"key": ["d"], "ids": [np.array([4, 5, 6])]},
        {"key": "b", "ids": torch.tensor([7]), "loss": torch.tensor(0.5, dtype=torch.bfloat16)},
    ]
    expected = {
        "a": {"ids": [3]},
        "b": {"ids": [7], "loss": 0.5},
        "c": {"ids": [1, 2]},
        "d": {"ids": [4, 5, 6]},
    }
    assert list(wdsaudio.gather(results).items()) == list(expected.items())


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([{"loss": [1.0]}], 'each with its "key"'),
        ({"key": ["a"], "loss": [1.0]}, "list of dicts"),
        ([{"key": ["a", "b"], "loss": torch.tensor(1.0)}], "Do not reduce"),
        ([{"key": ["a"], "audio": torch.zeros(1, 1, 4), "audio_lengths": [2]}], "Put time first"),
        ([{"key": ["a"], "text": ["three short words"], "text_lengths": [3]}], "another name"),
        ([{"key": ["a"], "score": [0.5], "score_lengths": [3]}], "another name"),
        ([{"key": "a", "loss": 1}, {"key": "a", "loss": 2}], "'a' has two different results"),
    ],
)
def test_results_that_cannot_be_told_apart_are_refused(results, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        wdsaudio.gather(results)
