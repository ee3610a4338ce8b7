"""The recipes of docs/frameworks.md on 2 real ranks. framework_stories.py says what each story does."""

import json
from collections import Counter
from functools import cache
from importlib.util import find_spec

import pytest

from tests.training.framework_stories import ACCELERATE, LIGHTNING, TRAINER, prepare, stories
from tests.training.launching import torchrun
from tests.training.ledger import assert_whole_epochs, runs, trained_keys

PACKAGES = {LIGHTNING: "lightning", ACCELERATE: "accelerate", TRAINER: "transformers"}


@pytest.fixture(scope="module")
def played(sets, tmp_path_factory):
    """Gives the folder of a story. One launch plays all stories of a framework."""

    @cache
    def launch(framework):
        if not find_spec(PACKAGES[framework]):
            pytest.skip(f"{PACKAGES[framework]} is not installed")
        folder = tmp_path_factory.mktemp(PACKAGES[framework])
        prepare(framework, sets, folder)
        try:
            torchrun(2, "-m", "tests.training.framework_stories", framework, cwd=folder)
        except AssertionError as failure:
            return None, failure  # Cached too, so that each test does not launch again.
        return folder, None

    def story(framework, name):
        folder, failure = launch(framework)
        if failure:
            raise failure
        return folder / name

    return story


def outcome(folder, rank=0):
    return json.loads((folder / f"outcome-{rank}.json").read_text())


@pytest.mark.parametrize("framework", PACKAGES)
@pytest.mark.parametrize("story", ["unbroken", "accumulating"])
def test_every_clip_trains_once_an_epoch_in_a_new_order(played, train_keys, framework, story):
    folder = played(framework, story)
    assert_whole_epochs(trained_keys(folder / "ledger"), train_keys, 3)
    assert outcome(folder, 0)["weights"] == outcome(folder, 1)["weights"]


@pytest.mark.parametrize(
    ("framework", "story"), [(each, name) for each in PACKAGES for name in stories(each) if "resumed" in name]
)
def test_a_resumed_run_equals_the_unbroken_one(played, framework, story):
    folder = played(framework, story)
    unbroken = played(framework, story.removesuffix(", resumed") if ", resumed" in story else "unbroken")
    assert trained_keys(folder / "ledger") == trained_keys(unbroken / "ledger")
    assert outcome(folder)["weights"] == outcome(unbroken)["weights"]
    assert all(min(steps) > 1 for steps in runs(folder / "ledger")[1:] if steps), "It started afresh."


@pytest.mark.parametrize(
    ("framework", "story"),
    [
        *((framework, "one rank less") for framework in PACKAGES),
        (LIGHTNING, "other batch size"),
        (ACCELERATE, "other batch size"),
    ],
)
def test_a_resume_on_other_hardware_loses_and_repeats_nothing(played, train_keys, framework, story):
    ledger = played(framework, story) / "ledger"
    assert_whole_epochs(trained_keys(ledger), train_keys, 3)
    assert min(runs(ledger)[-1]) > 1


def test_lightning_trains_on_new_clips_in_each_limited_epoch(played):
    keys = trained_keys(played(LIGHTNING, "limited") / "ledger")
    assert len(keys) == 3 * 24 and len({frozenset(keys[at : at + 24]) for at in (0, 24, 48)}) == 3
    assert trained_keys(played(LIGHTNING, "limited and interrupted") / "ledger") == keys


def test_lightning_refuses_to_resume_two_loaders_at_other_steps(played):
    refused = outcome(played(LIGHTNING, "two loaders, other batch size"))
    assert "One Loader over a list" in refused["error"] and refused["batches"] == 0


def test_lightning_gives_the_ranks_of_a_replica_the_same_batches(played, train_keys):
    ledger = played(LIGHTNING, "tensor parallel") / "ledger"
    first, second = (path.read_text() for path in sorted(ledger.iterdir()))
    assert first == second
    assert_whole_epochs([key for line in first.splitlines() for key in json.loads(line)[1]], train_keys, 3)


def test_lightning_validates_every_clip_once_an_epoch(played):
    folder = played(LIGHTNING, "validating")
    evaluated = outcome(folder, 0)["evaluated"] + outcome(folder, 1)["evaluated"]
    assert Counter(evaluated) == {f"valid{n}": 3 for n in range(9)}
    assert outcome(folder, 1)["metrics"] == [[f"valid{n}" for n in range(9)]] * 3


@pytest.mark.parametrize(("story", "updates"), [("resumed", 15), ("accumulating", 9)])
def test_accelerates_scheduler_steps_once_an_update(played, story, updates):
    assert outcome(played(ACCELERATE, story))["scheduler steps"] == updates


def test_trainer_evaluates_on_a_loader_while_and_after_it_trains(played):
    first, second = (outcome(played(TRAINER, "evaluating on a loader"), rank) for rank in range(2))
    assert Counter(first["evaluated"] + second["evaluated"]) == {f"valid{n}": 3 + 2 for n in range(9)}
    assert first["metrics"]["eval_accuracy"] == second["metrics"]["eval_accuracy"]
    assert first["weights"] == outcome(played(TRAINER, "unbroken"))["weights"]


def test_trainer_evaluates_on_a_dataset(played):
    folder = played(TRAINER, "evaluating")
    assert {*outcome(folder, 0)["evaluated"], *outcome(folder, 1)["evaluated"]} == {
        f"valid{n}" for n in range(9)
    }
    assert outcome(folder)["weights"] == outcome(played(TRAINER, "unbroken"))["weights"]


@pytest.mark.parametrize(("story", "cause"), [("other batch size", "virtual_ranks"), ("other seed", "seed")])
def test_trainer_refuses_a_resume_that_cannot_be_exact(played, story, cause):
    for rank in range(2):
        refused = outcome(played(TRAINER, story), rank)
        assert cause in refused["error"]
        assert refused["batches"] == 0
