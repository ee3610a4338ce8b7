import json
import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch

import wdsaudio
from tests.loading.data import add_noise, assert_same, keys_of, loaders, make, row

FEATURES = {
    "crops": {"seconds": 0.02},
    "augmented": {"seconds": 0.02, "transform": add_noise, "batch_transform": wdsaudio.transforms.Gain()},
    "unshuffled": {"shuffle": False},
    "whole clips": {"sort": "descending", "pad_to_multiple": 16},
    "range of lengths": {"seconds": (0.01, 0.04), "short": "pad"},
    "bucket": {"bucket": True, "max_seconds": 0.08},
    "duration": {"batch_seconds": True},
    "duration with speed": {"batch_seconds": True, "speed": (0.9, 1, 1.1)},
    "dropped outliers": {"max_seconds": 0.07, "too_long": "drop", "columns": ["label"]},
    "declared fields": {"fields": {"label": wdsaudio.Field(shape=())}},
    "sampled": {"num_samples": 77},
    "oversampled by duration": {"num_samples": 333, "batch_seconds": True},
    "weighted": {"weights": [1, 2]},
    "temperature by duration": {"temperature": 3, "batch_seconds": True},
    "balanced": {"balance": True, "num_samples": 150},
    "split": {"split": True},
    "virtual ranks": {"virtual_ranks": 12},
    "step multiple": {"step_multiple": 4},
    "groups": {"rows": wdsaudio.Groups("speaker", 3), "seconds": 0.02, "speed": (0.9, 1.1)},
    "groups of a mixture": {"rows": wdsaudio.Groups("label", 2), "weights": [1, 2], "num_samples": 90},
    "partners in a split": {
        "rows": [wdsaudio.Partner("speaker", 0.01), wdsaudio.Partner(None, 0.02, "other")],
        "split": True,
    },
    "views": {"rows": wdsaudio.Views(0.02, 0.01), "temperature": 2},
    "packed with partners": {
        "rows": [wdsaudio.Packed(), wdsaudio.Partner("speaker", 0.01)],
        "batch_seconds": True,
        "speed": (0.9, 1.1),
    },
    "packed tokens": {"rows": wdsaudio.Packed(), "batch_tokens": True, "length": "codes", "audio": False},
    "groups of windows": {"windows": 0.04, "rows": wdsaudio.Groups("speaker", 2), "num_samples": 120},
    "windows by duration": {"windows": 0.05, "batch_seconds": True},
    "selected": {"select": slice(15, 140), "batch_seconds": True},
    "tokens": {"batch_tokens": True, "length": "codes"},
    "tokens of a selection by weight": {
        "batch_tokens": True,
        "length": "count",
        "weights": "score",
        "select": [3, *range(50, 99)],
    },
    "buckets of tokens": {"bucket": True, "length": "codes"},
    "weighted by seconds": {"weights": "seconds", "num_samples": 130},
    "balanced by speaker": {"balance": "speaker", "num_samples": 100, "batch_seconds": True},
}


@pytest.fixture(scope="module")
def second_set(tmp_path_factory):
    return make(tmp_path_factory.mktemp("second") / "set", range(1000, 1030))


@pytest.fixture(scope="module")
def token_set(tmp_path_factory):
    def tokens(number):
        count = 1 + number * 7 % 40
        return row(number, codes=np.zeros((count, 2), np.int16), count=count, score=number % 4 / 2)

    folder = tmp_path_factory.mktemp("tokens") / "set"
    wdsaudio.pack(map(tokens, range(120)), folder, shard_clips=37)
    return folder


def hardware(rng, feature):
    sizes = [1, 2, 3, 4, 6] if "virtual_ranks" in feature else [1, 2, 3, 5, 8]
    batch = (
        {"batch_seconds": rng.choice([0.12, 0.4, 1])}
        if "batch_seconds" in feature
        else {"batch_tokens": rng.choice([45, 100, 400])}
        if "batch_tokens" in feature
        else {"batch_size": rng.choice([1, 3, 8]) * getattr(feature.get("rows"), "size", 1)}
    )
    return {"world_size": rng.choice(sizes), **batch}


def flat(batch):
    return batch | {"views": torch.cat(batch["views"], dim=-1)} if "views" in batch else batch


def rows_of(batches):
    """Keys with their lengths and partners, which must not depend on the hardware either."""
    rows = Counter()
    for batch in batches:
        names = [name for name in ("key", "source_lengths", "partner_key", "other_key") if name in batch]
        columns = (np.asarray(batch[name])[~batch["filler"].numpy()].tolist() for name in names)
        rows.update(zip(*columns, strict=True))
    return rows


@pytest.mark.parametrize("case", range(3))
@pytest.mark.parametrize("name", FEATURES)
def test_chains_of_stops_and_resumes_lose_and_repeat_nothing(packed, second_set, token_set, name, case):
    rng = random.Random(f"{name}{case}")
    feature = FEATURES[name] | {"shuffle_buffer": rng.choice([None, 6, 25]), "seed": case}
    mixes = isinstance(feature.get("weights"), list) or "temperature" in feature
    source = [packed(200), second_set] if mixes else token_set if "length" in feature else packed(200)
    if chosen := feature.pop("select", None):
        source = (
            wdsaudio.Dataset(source)[chosen]
            if isinstance(chosen, slice)
            else wdsaudio.Dataset(source).select(chosen)
        )
    if seconds := feature.pop("windows", None):
        source = wdsaudio.Dataset(source).windows(seconds)
    if feature.pop("split", False):
        source = wdsaudio.Dataset(source).split(0.3, by="speaker")[0]
    machine = hardware(rng, feature)

    def start(state):
        ranks = loaders(
            source,
            **feature | machine,
            num_workers=rng.choice([0, 2]),
            fetch=rng.choice(["windows", "blocks"]),
        )
        for loader in ranks if state else ():
            loader.load_state_dict(json.loads(json.dumps(state)))
        return ranks

    reference = start(None)
    planned = [rows_of(batch for loader in reference for batch in loader) for _ in range(2)]
    delivered, state, unbroken = [[], []], None, None
    while (ranks := start(state))[0].epoch < 2:
        epoch, left = ranks[0].epoch, ranks[0].steps_left
        assert {loader.steps_left for loader in ranks} == {left}
        steps = rng.choice([0, 1, 1, left // 3, left - 1, left, left + 1]) if left else 1
        taken = [list(islice(loader, steps)) for loader in ranks]
        assert {len(own) for own in taken} == {min(steps, left)}
        for own, expected in zip(taken, unbroken or taken, strict=True):
            assert_same(map(flat, own), map(flat, expected[: len(own)]))
        delivered[epoch] += [batch for own in taken for batch in own]
        previous, state = state, ranks[0].state_dict()
        assert all(loader.state_dict() == state for loader in ranks)
        unbroken = None
        if rng.random() < 0.7:
            machine = hardware(rng, feature)
        elif steps <= left:
            unbroken = [list(loader)[steps:] for loader in start(previous)]
    assert [rows_of(epoch) for epoch in delivered] == planned


def test_a_clip_keeps_its_crop_and_augmentation_on_any_hardware(packed):
    def audio(world_size, batch_size):
        ranks = loaders(packed(101), world_size, batch_size=batch_size, seconds=0.02, transform=add_noise)
        return {
            key: clip.tolist()
            for own in ranks
            for b in own
            for key, clip in zip(b["key"], b["audio"], strict=True)
        }

    assert audio(1, 16) == audio(3, 5)


def test_a_state_from_the_last_batch_leaves_nothing_of_its_epoch(packed):
    loader = wdsaudio.Loader(packed(101), 16, drop_last=True)
    states = [loader.state_dict() for _ in loader]
    resumed = wdsaudio.Loader(packed(101), 2, drop_last=True)
    resumed.load_state_dict(states[-1])
    resumed.set_epoch(0)
    assert (resumed.steps_left, len(resumed), list(resumed), resumed.epoch) == (0, 50, [], 1)


def test_the_state_stays_small_over_a_hundred_changes(packed):
    state, keys = None, []
    for change in range(100):
        ranks = loaders(
            packed(1000), 1 + change % 3, batch_size=1 + change % 2, seconds=0.01, shuffle_buffer=50
        )
        for loader in ranks:
            if state:
                loader.load_state_dict(state)
            keys += keys_of(islice(loader, 1))
        state = ranks[0].state_dict()
    last = wdsaudio.Loader(packed(1000), 64, seconds=0.01, shuffle_buffer=50)
    last.load_state_dict(state)
    keys += keys_of(last)
    assert len(set(keys)) == len(keys) == 1000
    state["history"] = [[1024, 1, 3_200_000, 16, 100_000]] * 100
    assert len(state["history"]) == 100 and len(json.dumps(state)) < 4000


def test_each_further_dataset_adds_at_most_60_bytes_to_the_state(packed, second_set):
    part = wdsaudio.Dataset(second_set)[:20]
    one, many = (wdsaudio.Loader([part] * count, 8, weights=[1] * count).state_dict() for count in (1, 500))
    assert len(json.dumps(one)) < 500 and len(json.dumps(many)) - len(json.dumps(one)) < 499 * 60


@pytest.mark.parametrize("step", [1, 100, 240])
def test_resuming_reads_about_one_buffer_before_the_first_batch(packed, step):
    loader = wdsaudio.Loader(packed(1000), 4, shuffle_buffer=50, fetch="blocks", num_workers=0)
    loader.seek(0, step)
    next(iter(loader))
    clip_bytes = sum(file.stat().st_size for file in packed(1000).glob("*.tar")) / 1000
    assert loader.stats.bytes_read < 75 * clip_bytes


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 5}, "seed was 0 and is now 5"),
        ({"shuffle": False}, "shuffle was True"),
        ({"shuffle_buffer": 9}, "shuffle_buffer"),
        ({"bucket": True}, "batching"),
        ({"num_samples": 50}, "num_samples"),
        ({"max_seconds": 0.05, "too_long": "drop"}, "chooses other clips"),
        ({"source": 64}, "holds other clips"),
    ],
)
def test_a_state_that_means_other_clips_is_refused(packed, change, named):
    loader = wdsaudio.Loader(packed(101), 8)
    next(iter(loader))
    other = wdsaudio.Loader(
        packed(change.get("source", 101)), 8, **{k: v for k, v in change.items() if k != "source"}
    )
    with pytest.raises(wdsaudio.StateError, match=named):
        other.load_state_dict(loader.state_dict())


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 4},
        {"order": 4},
        {"classes": [1]},
        {"version": None},
        {"epoch": -1},
        {"history": [[1, 1, 8]]},
        {"history": [[1, 1, 8, 1, 99]]},
        {"data": 3},
    ],
)
def test_a_damaged_or_newer_state_is_refused(packed, damage):
    loader = wdsaudio.Loader(packed(101), 8)
    with pytest.raises(wdsaudio.StateError):
        loader.load_state_dict(loader.state_dict() | damage)
    assert len(keys_of(loader)) == 101


@pytest.mark.parametrize("options", [{"batch_size": 4}, {"batch_seconds": 0.5, "speed": (0.9, 1.1)}])
@pytest.mark.parametrize("split", [False, True])
def test_after_an_append_the_epoch_ends_on_the_old_shards(tmp_path, options, split):
    def source():
        dataset = wdsaudio.Dataset(tmp_path / "set")
        return dataset.split(0.2, by="speaker")[0] if split else dataset

    make(tmp_path / "set", 60, shard_clips=25)
    whole = list(wdsaudio.Loader(source(), **options))
    loader = wdsaudio.Loader(source(), **options)
    list(islice(loader, 3))
    wdsaudio.pack(
        [row(number, speaker=f"s{number}") for number in range(60, 90)], tmp_path / "set", append=True
    )
    resumed = wdsaudio.Loader(source(), **options)
    resumed.load_state_dict(loader.state_dict())
    resumed.load_state_dict(resumed.state_dict())
    assert_same(resumed, whole[3:])
    assert len(set(keys_of(resumed))) == len(source()) > len(keys_of(whole))


@pytest.mark.parametrize("options", [{"batch_size": 3, "seconds": (0.01, 0.03)}, {"batch_seconds": 0.3}])
def test_virtual_ranks_give_the_same_global_batches_on_any_world_size(packed, options):
    def global_order(world_size, state=None):
        ranks = loaders(packed(200), world_size, virtual_ranks=4, **options)
        for loader in ranks if state else ():
            loader.load_state_dict(state)
        epoch, turns = [list(loader) for loader in ranks], 4 // world_size
        return [
            batch for at in range(0, len(epoch[0]), turns) for own in epoch for batch in own[at : at + turns]
        ]

    expected = global_order(4)
    assert_same(global_order(1), expected)
    stopped = loaders(packed(200), 2, virtual_ranks=4, **options)[0]
    list(islice(stopped, 6))
    assert_same(global_order(1, stopped.state_dict()), expected[12:])
    with pytest.raises(wdsaudio.SettingsError, match="multiple of the world size"):
        global_order(3)


@pytest.mark.parametrize("fetch", ["windows", "blocks"])
def test_seek_and_endless_follow_the_epochs(packed, fetch):
    def loader():
        return wdsaudio.Loader(packed(30), 8, seconds=0.02, fetch=fetch)

    by_epoch = loader()
    expected = [batch for _ in range(4) for batch in by_epoch]
    endless = loader()
    assert_same(islice(endless.endless(), 6), expected[:6])
    assert (endless.epoch, endless.step) == (1, 2)
    resumed = loader()
    resumed.load_state_dict(endless.state_dict())
    assert_same(islice(resumed.endless(), 10), expected[6:])
    resumed.seek(2, 3)
    assert_same(resumed, expected[11:12])
    with pytest.raises(wdsaudio.SettingsError, match="at most 4"):
        resumed.seek(0, 5)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4, "seconds": 0.03},
        {"batch_size": 4, "seconds": (0.02, 0.06), "short": "pad"},
        {"batch_seconds": 0.4, "speed": (0.9, 1.1)},
    ],
)
def test_totals_are_what_all_ranks_deliver(packed, options):
    ranks = loaders(packed(101), 3, step_multiple=7, **options)
    for batches in zip(*ranks, strict=True):
        real = [batch for batch in batches if not batch["filler"].any()]
        expected = (
            sum(len(batch["key"]) for batch in real),
            sum(int(batch["lengths"].sum()) for batch in real),
        )
        assert {loader.totals() for loader in ranks} == {expected}
