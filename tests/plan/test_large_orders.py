"""Groups and weights by clip work piece by piece, and still give the order that saved states count on."""

import numpy as np
import pytest
import xxhash

from tests.plan.arrays import Data, cursors, mixture, planner
from wdsaudio._base.hashing import hashed
from wdsaudio._plan.position import StepShape
from wdsaudio._plan.schedules.groups import InGroups
from wdsaudio._plan.schedules.sliding import ByCount
from wdsaudio._plan.weighted import ClipMixture

CLIPS = 300_000
CHANCE = (hashed(1, np.arange(CLIPS)) >> np.uint64(40)).astype(np.int64)
SPEAKERS = {
    "scattered": CHANCE % 900,
    "together": np.arange(CLIPS) // 700,
    "few": np.arange(CLIPS) // 20_000,
}
# As commit bd6d570 gave them.
DIGESTS = {
    ("scattered", ""): "c14ba81a309d149c",
    ("together", ""): "47c04e36d32d11fc",
    ("few", ""): "08d9108f29adde06",
    ("weights", ""): "cf40e5baa533ec70",
    ("scattered", "drop_last"): "32e601e038bd56c5",
    ("together", "in order"): "b0962606aecbb708",
    ("weights", "in order"): "f2e3ee1c55546621",
}


def digest(name, option):
    data = Data([CLIPS - 1000, 1000], 37, None, SPEAKERS.get(name))
    rules = {"drop_last": option == "drop_last", "shuffle": option != "in order"}
    if name == "weights":
        weights = 1.0 / (1 + CHANCE % 50)
        mixed, batching = ClipMixture(data.pools(), weights, 400_000, 0, rules["shuffle"]), ByCount
    else:
        mixed, batching = mixture(data.pools()), lambda rules: InGroups(rules, data.speaker_of, 3)
    found = xxhash.xxh3_64()
    for cursor in cursors(planner(data, batching, mixed, **rules), StepShape(200, 1, 24, 1))[::66]:
        cursor.move_to(2)
        for batch in cursor.batches(more_epochs=False):
            found.update(batch.clips.astype("<i8").tobytes())
    return found.hexdigest()


CASES = [(name, "") for name in (*SPEAKERS, "weights")]
CASES += [("scattered", "drop_last"), ("together", "in order"), ("weights", "in order")]


@pytest.mark.parametrize("case", CASES, ids=" ".join)
def test_the_order_is_the_released_one(case):
    assert digest(*case) == DIGESTS[case]
