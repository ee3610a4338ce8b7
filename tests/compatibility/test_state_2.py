"""Jobs go on with the same clips from states of version 2, and of version 1 where the order has changed.

Never regenerate `state_2/`. The first release recorded `from_version_1.json`.
"""

import json
from itertools import islice
from pathlib import Path

import pytest

import wdsaudio
from tests.loading.data import loaders

HERE = Path(__file__).parent
RESUMES, FROM_VERSION_1 = (
    json.loads((HERE / "state_2" / f"{name}.json").read_text()) for name in ("resumes", "from_version_1")
)


def ranks_of(case, state=None):
    options = dict(case["options"])
    if "rows" in options:
        kind, *arguments = options["rows"]
        options["rows"] = getattr(wdsaudio, kind)(*arguments)
    ranks = loaders([HERE / "format_1" / name for name in case["sources"]], case["world_size"], **options)
    for loader in ranks if state else ():
        loader.load_state_dict(state)
    return ranks


def keys_by_step(ranks, steps=None):
    return [[" ".join(batch["key"]) for batch in islice(loader, steps)] for loader in ranks]


def present_epoch(case):
    """The epoch after the state's, as a loader with no state gives it."""
    fresh = ranks_of(case)
    for loader in fresh:
        loader.set_epoch(case["state"]["epoch"] + 1)
    return keys_by_step(fresh)


@pytest.mark.parametrize("name", RESUMES)
def test_a_saved_state_goes_on_with_the_same_clips(name):
    case = RESUMES[name]
    ranks = ranks_of(case, case["state"])
    assert case["state"]["version"] == 2
    ranks = ranks_of(case, ranks[0].state_dict())  # It stays the same through a save in the present form.
    assert keys_by_step(ranks) == case["rest_of_epoch"]
    is_sampled = case["options"].keys() & {"num_samples", "weights", "temperature", "balance"}
    assert keys_by_step(ranks) == (present_epoch(case) if is_sampled else case["next_epoch"])


@pytest.mark.parametrize("name", FROM_VERSION_1)
def test_an_old_order_lasts_to_the_end_of_its_epoch_on_other_hardware(name):
    case = FROM_VERSION_1[name]
    ranks = ranks_of(case, case["state"])
    assert keys_by_step(ranks, 1) == [own[:1] for own in case["rest_of_epoch"]]
    saved_again = ranks[0].state_dict()
    assert saved_again["order"] == 1
    ranks = ranks_of(case, saved_again)
    assert keys_by_step(ranks) == [own[1:] for own in case["rest_of_epoch"]]
    assert keys_by_step(ranks) == present_epoch(case) != case["next_epoch"]
    assert ranks[0].state_dict()["order"] == ranks_of(case)[0].state_dict()["order"]
