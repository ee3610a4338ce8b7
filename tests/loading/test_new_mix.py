"""Chains of new mixes and changes of hardware, on random trees."""

import json
import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import RATE, assert_same, keys_of, loaders, make, row
from wdsaudio import Mix

SIZES = {"a": 400, "b": 300, "c": 200}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("new_mix"), random.Random(0)
    for number, (name, size) in enumerate(SIZES.items()):
        rows = [
            row(n, rng.randint(40, 80) * (1 + 2 * number), count=rng.randint(1, 9), speaker=f"s{n % 2}")
            for n in range(1000 * number, 1000 * number + size)
        ]
        wdsaudio.pack(rows, folder / name, shard_clips=150)
    return {name: wdsaudio.Dataset(folder / name) for name in SIZES}


def random_mix(rng, sets):
    def rule(names):
        unit = {"unit": rng.choice(["seconds", "clips", "count", {"seconds": 100, "count": 1}])}
        weights = {name: rng.choice([1, 2]) for name in names}
        return unit | rng.choice([{"weights": weights}, {"temperature": 2}, {"repeats": {names[0]: 0.5}}])

    sources = sets | {"a": Mix.by(sets["a"], "speaker", **rule(["s0", "s1"]))}
    names = rng.sample([*sources], rng.choice([2, 3]))
    return Mix({name: sources[name] for name in names}, **rule(names))


KINDS = {
    "crops": lambda rng: {"batch_size": rng.choice([3, 5]), "seconds": 0.01},
    "a buffer": lambda rng: {"batch_size": rng.choice([3, 5]), "shuffle_buffer": 12, "virtual_ranks": 6},
    "buckets": lambda rng: {"batch_size": 3, "bucket": True, "shuffle_buffer": 12},
    "seconds": lambda rng: {"batch_seconds": rng.choice([0.1, 0.15]), "speed": (0.9, 1.1)},
    "joint": lambda rng: {
        "batch_size": 5,
        "batch_seconds": 0.1,
        "batch_tokens": rng.choice([20, 30]),
        "length": "count",
    },
    "packed": lambda rng: {
        "batch_tokens": 40,
        "length": {"seconds": 200, "count": 1},
        "rows": wdsaudio.Packed(),
    },
    "groups": lambda rng: {"batch_size": 4, "rows": wdsaudio.Groups("speaker", 2), "seconds": (0.01, 0.02)},
}


@pytest.mark.parametrize("case", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_chains_of_new_mixes_repeat_no_clip_and_follow_their_plans(sets, kind, case):
    rng, state, seen, steps_so_far = random.Random(f"{kind}{case}"), None, Counter(), 0
    mix = random_mix(rng, sets)
    for _ in range(6):
        mix = random_mix(rng, sets) if rng.random() < 0.7 else mix
        ranks = loaders(mix, rng.choice([1, 2, 3]), **KINDS[kind](rng), num_samples=90, columns=["count"])
        for loader in ranks if state else ():
            loader.load_state_dict(json.loads(json.dumps(state)), new_mix=True)
        steps = rng.choice([1, 2, 5])
        plan = ranks[-1].plan(steps).to_pylist()
        batches = [batch for loader in ranks for batch in islice(loader.endless(), steps)]
        seen.update(keys_of(batches))
        for source in plan:
            own = [loader.stats.sources.get(source["source"]) for loader in ranks]
            assert source["clips"] == sum(each.clips for each in own if each)
            assert source["seconds"] == pytest.approx(sum(each.seconds for each in own if each))
        state, steps_so_far = ranks[0].state_dict(), steps_so_far + steps
        assert all(loader.state_dict() == state for loader in ranks) and len(json.dumps(state)) < 2000
    assert max(seen.values()) == 1
    assert kind == "a buffer" or ranks[0].global_step == steps_so_far
    # What is left of each source's pass are exactly its other clips.
    for name, source in sets.items():
        mix = Mix({name: Mix.by(source, "speaker", repeats={"s1": 0}) if name == "a" else source})
        last = wdsaudio.Loader(mix, 1, audio=False, columns=[], num_workers=0)
        last.load_state_dict(state, new_mix=True)
        own = source.filter(where={"speaker": "s0"}) if name == "a" else source
        left = set(own.column("key")) - set(seen)
        assert set(keys_of(islice(last.endless(), len(left)))) == left


def test_a_resumed_new_mix_is_the_unbroken_one_and_an_unchanged_mix_just_resumes(sets):
    def load(weight, state=None, **options):
        mix = Mix(sets, weights={"a": weight, "b": 1, "c": 1})
        loader = wdsaudio.Loader(mix, batch_seconds=2, num_workers=0)
        loader.load_state_dict(state or loader.state_dict(), **options)
        return loader

    first = load(1)
    list(islice(first, 3))
    with pytest.raises(wdsaudio.StateError, match=r"another mix.*new_mix=True"):
        load(5, first.state_dict())
    assert load(1, first.state_dict(), new_mix=True).state_dict() == first.state_dict()
    second = load(5, first.state_dict(), new_mix=True)
    assert (second.epoch, second.step, second.global_step) == (1, 0, 3)
    batches = second.endless()
    list(islice(batches, 2))
    third = load(5, second.state_dict())
    assert_same(islice(third.endless(), len(third) + 2), islice(batches, len(third) + 2))


def test_a_list_of_weights_takes_a_new_mix_too(sets):
    old, new = (wdsaudio.Loader([sets["a"], sets["b"]], 50, weights=w, audio=False) for w in ([1, 1], [4, 3]))
    keys = keys_of(islice(old, 2))
    with pytest.raises(wdsaudio.StateError, match=r"weights was.*new_mix=True"):
        new.load_state_dict(old.state_dict())
    new.load_state_dict(old.state_dict(), new_mix=True)
    keys += keys_of(islice(new, 10))
    assert len(set(keys)) == 600


def test_shares_of_seconds_hold_within_2_percent_for_clips_that_differ_tenfold(tmp_path):
    rng = random.Random(0)
    for name, frames in (("short", 40), ("long", 400)):
        wdsaudio.pack([row(n, rng.randint(frames, 3 * frames)) for n in range(150)], tmp_path / name)
    mix = Mix({name: tmp_path / name for name in ("short", "long")}, weights={"short": 1, "long": 3})
    loader = wdsaudio.Loader(mix, batch_seconds=300 * 80 / RATE, num_samples=9000, rank=0, world_size=3)
    plan = loader.plan(steps=5 * len(loader) + 7).to_pydict()
    assert min(plan["clips"]) > 10_000 and np.allclose(plan["share"], [0.25, 0.75], rtol=0.02, atol=0)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (lambda s: Mix({"a": s["b"]}), {}, "'a' has other clips.*new name"),
        (lambda s: Mix({"a": s["a"][:100]}), {}, "'a' has other clips"),
        (lambda s: Mix({"a": s["a"]}), {"seed": 1}, "the same seed.*seed was 0"),
        (lambda s: s["a"], {}, "needs a Mix"),
    ],
)
def test_a_new_mix_that_cannot_go_on_is_refused(sets, source, options, message):
    old = wdsaudio.Loader(Mix(sets), 50, audio=False)
    next(iter(old))
    with pytest.raises(wdsaudio.StateError, match=message):
        wdsaudio.Loader(source(sets), 8, **options).load_state_dict(old.state_dict(), new_mix=True)


def test_a_loader_without_a_mix_hands_over_at_the_end_of_an_epoch(sets):
    old, new = wdsaudio.Loader(sets["c"], 100, audio=False), wdsaudio.Loader(Mix(sets), 8)
    amid, at_end = (old.state_dict() for _ in old)
    with pytest.raises(wdsaudio.StateError, match="only once its epoch has ended"):
        new.load_state_dict(amid, new_mix=True)
    new.load_state_dict(at_end, new_mix=True)
    assert (new.epoch, new.global_step) == (1, 2)


@pytest.mark.parametrize("entry", [[0, 999], [0, 5, "not a bitmap"], [0, 1, "eJz7DwABAAEA"], [-1, 5]])
def test_a_damaged_place_of_a_source_is_refused(sets, entry):
    old = wdsaudio.Loader(Mix(sets), 50, audio=False)
    next(iter(old))
    state = old.state_dict()
    state["sources"]["c"][1:] = entry
    with pytest.raises(wdsaudio.StateError):
        wdsaudio.Loader(Mix({"c": sets["c"]}), 8).load_state_dict(state, new_mix=True)


def test_a_new_mix_keeps_the_class_ids_and_a_mix_outlives_an_append(tmp_path):
    def load(*names):
        return wdsaudio.Loader(
            Mix({name: tmp_path / name for name in names}, temperature=2), 4, num_workers=0
        )

    make(tmp_path / "x", [5, 15, 25, 35, 45, 6])
    make(tmp_path / "y", [1, 11, 21, 2, 12, 22])
    whole, old = list(load("x", "y")), load("x", "y")
    next(iter(old))
    state, labels = old.state_dict(), old.dataset.labels
    old.close()
    with load("y", "x") as swapped:
        swapped.load_state_dict(state, new_mix=True)
        assert swapped.dataset.labels == labels
    make(tmp_path / "y", range(31, 91, 10), append=True)
    resumed = load("x", "y")
    resumed.load_state_dict(state)
    assert_same(resumed, whole[1:])
    assert len(keys_of(resumed)) == 18


def test_sources_without_classes_mix_with_others_and_sources_with_classes_can_be_dropped(tmp_path):
    def load(names, state=None, **options):
        with wdsaudio.Loader(Mix({name: tmp_path / name for name in names}), 9, **options) as loader:
            loader.load_state_dict(state or loader.state_dict(), new_mix=True)
            batch = next(iter(loader))
        labels = batch["label"].tolist() if "label" in batch else ()
        return set(zip(batch["source_name"], labels, strict=False)), loader.state_dict()

    make(tmp_path / "x", [1, 11])
    make(tmp_path / "y", [2, 12])
    wdsaudio.pack([{"id": "bare", "audio": row(0)["audio"]}], tmp_path / "z")
    found, state = load("xyz")
    assert found == {("x", 0), ("y", 1), ("z", -1)}
    with pytest.raises(wdsaudio.StateError, match="Pass the labels="):
        load("yz", state)
    assert load("yz", state, labels=["class1", "class2"])[0] == {("y", 1), ("z", -1)}
    state = load("z", state)[1]
    assert load("xy", state)[0] == {("x", 0), ("y", 1)}
    with pytest.raises(wdsaudio.StateError, match="Pass the labels="):
        load("yx", state)
