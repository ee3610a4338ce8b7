"""Jobs go on with the same clips from states of version 3, under their own mix and under a new one.

Never regenerate `state_3/`: it stands for states that users hold.
"""

import json
from itertools import islice
from pathlib import Path

import pytest

import wdsaudio
from tests.loading.data import loaders
from wdsaudio import Mix

HERE = Path(__file__).parent
PACKED, FOREIGN = HERE / "format_1" / "packed", HERE / "format_1" / "foreign"
RESUMES = json.loads((HERE / "state_3" / "resumes.json").read_text())
CASES = {
    "crops": {"batch_size": 3, "seconds": 0.05},
    "a buffer": {"batch_size": 2, "shuffle_buffer": 5, "num_samples": 100},
    "buckets": {"batch_size": 2, "bucket": True},
    "two limits": {"batch_size": 3, "batch_seconds": 0.6},
    "packed": {"batch_tokens": 60, "length": {"seconds": 100}, "rows": wdsaudio.Packed()},
}


def ranks_of(name, weight, world_size, state=None, **how):
    sources = {"tones": Mix.by(PACKED, "label", temperature=2), "others": FOREIGN}
    mix = Mix(sources, weights={"tones": weight, "others": 1})
    ranks = loaders(mix, world_size, sample_rate=16000, columns=[], **CASES[name])
    for loader in ranks if state else ():
        loader.load_state_dict(state, **how)
    return ranks


def keys_by_step(ranks, steps):
    return [[" ".join(batch["key"]) for batch in islice(loader.endless(), steps)] for loader in ranks]


@pytest.mark.parametrize("name", CASES)
def test_a_saved_state_goes_on_with_the_same_clips(name):
    """Each state was saved after one change of the mix."""
    case = RESUMES[name]
    state = case["state"]
    assert state["version"] == 3 and state["start"][1] and state["sources"]
    assert keys_by_step(ranks_of(name, 4, 2, state), 10) == case["as_saved"]
    assert keys_by_step(ranks_of(name, 4, 3, state), 6) == case["on_three_ranks"]
    assert keys_by_step(ranks_of(name, 9, 1, state, new_mix=True), 10) == case["under_a_new_mix"]
