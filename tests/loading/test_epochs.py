import os
import random
import subprocess
import sys
import tarfile
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import add_noise, assert_same, keys_of, loaders, row


@pytest.mark.parametrize("case", range(60))
def test_each_clip_comes_once_in_equal_steps(packed, case):
    rng = random.Random(case)
    clips = rng.choice([1, 2, 7, 30, 64, 101, 300])
    source = packed(clips, rng.choice([1, 10, 1000]) if clips < 100 else 37)
    world_size, batch_size = rng.choice([1, 2, 3, 8, rng.randint(1, 64), 64]), rng.choice([1, 2, 5, 32])
    ranks = loaders(
        source,
        world_size,
        batch_size=batch_size,
        seconds=0.02,
        num_workers=rng.choice([0, 1, 3]),
        shuffle_buffer=rng.choice([None, 0, 5, 40]),
        step_multiple=(multiple := rng.choice([1, 1, 3])),
        fetch=rng.choice(["windows", "blocks"]),
    )
    steps = len(ranks[0])
    assert steps % multiple == 0 and steps - multiple < -(-clips // (world_size * batch_size))
    for _ in range(2):
        epoch = [list(loader) for loader in ranks]
        batches = [batch for own in epoch for batch in own]
        assert {len(own) for own in epoch} == {len(loader) for loader in ranks} == {steps}
        assert sorted(keys_of(batches)) == [f"clip{number:05d}" for number in range(clips)]
        assert all(1 <= len(batch["key"]) <= batch_size for batch in batches)
        assert sum(int(batch["filler"].sum()) for batch in batches) == max(0, world_size * steps - clips)
        for own in epoch:
            sizes = [len(batch["key"]) for batch in own]
            assert batch_size not in sizes[sizes.count(batch_size) :] or batch_size <= 2


def test_only_the_last_batch_is_short_on_one_rank(packed):
    assert [len(batch["key"]) for batch in wdsaudio.Loader(packed(101), 32)] == [32, 32, 32, 5]


def test_drop_last_gives_full_batches_and_drops_other_clips_each_epoch(packed):
    loader = wdsaudio.Loader(packed(1000), 32, seconds=0.01, drop_last=True)
    epochs = [list(loader) for _ in range(3)]
    assert {len(epoch) for epoch in epochs} == {len(loader)} == {31}
    assert {len(batch["key"]) for epoch in epochs for batch in epoch} == {32}
    assert len({frozenset(keys_of(epoch)) for epoch in epochs}) == 3


def test_drop_last_that_would_drop_everything_is_refused(packed):
    with pytest.raises(wdsaudio.SettingsError, match="do not fill one step"):
        next(iter(wdsaudio.Loader(packed(7), 8, drop_last=True)))


@pytest.mark.parametrize(
    "options", [{"batch_size": 2}, {"batch_size": 2, "bucket": True}, {"batch_seconds": 0.2}]
)
@pytest.mark.parametrize("world_size", [3, 9])
def test_uneven_ranks_never_fill(packed, world_size, options):
    ranks = loaders(packed(7), world_size, even=False, **options)
    epoch = [list(loader) for loader in ranks]
    assert [len(own) for own in epoch] == [len(loader) for loader in ranks]
    keys = [key for own in epoch for batch in own for key in batch["key"]]
    assert len(keys) == len(set(keys)) == 7
    assert {loader.epoch for loader in ranks} == {1}


def test_epochs_differ_and_each_can_be_repeated(packed):
    loader = wdsaudio.Loader(packed(101), 16, seconds=0.02)
    epochs = [list(loader) for _ in range(3)]
    assert loader.epoch == 3 and len({tuple(keys_of(epoch)) for epoch in epochs}) == 3
    loader.set_epoch(1)
    assert_same(loader, epochs[1])
    assert keys_of(wdsaudio.Loader(packed(101), 16, seed=1)) != keys_of(epochs[0])


def test_without_shuffle_every_epoch_is_the_stored_order_with_the_same_crops(packed):
    loader = wdsaudio.Loader(packed(101), 16, seconds=0.02, shuffle=False, transform=add_noise)
    first = list(loader)
    assert keys_of(first) == [clip["key"] for clip in loader.dataset]
    assert_same(loader, first)


def test_iter_alone_changes_nothing_and_a_loop_of_len_steps_finishes_its_epoch(packed):
    loader = wdsaudio.Loader(packed(101), 16)
    head = list(islice(loader, 2))
    iter(loader)
    assert (loader.epoch, loader.step, loader.steps_left) == (0, 2, 5)
    loader.set_epoch(0)
    assert_same(list(islice(loader, len(loader)))[:2], head)
    assert keys_of(islice(loader, 2)) != keys_of(head) and loader.epoch == 1


def test_an_overtaken_iterator_raises_instead_of_repeating_clips(packed):
    loader = wdsaudio.Loader(packed(101), 16)
    older = iter(loader)
    next(older)
    next(iter(loader))
    with pytest.raises(wdsaudio.StateError, match="second loader"):
        next(older)


@pytest.mark.parametrize(
    "options", [{"num_workers": 1}, {"num_workers": 7, "prefetch": 0}, {"fetch": "blocks"}]
)
def test_batches_do_not_depend_on_how_they_are_made(packed, options):
    settings = {"batch_size": 8, "seconds": 0.05, "sample_rate": 11025, "transform": add_noise}
    expected = wdsaudio.Loader(packed(101), num_workers=0, **settings)
    assert_same(wdsaudio.Loader(packed(101), **settings, **options), expected)


def test_the_order_does_not_depend_on_pythons_hash_seed(packed):
    code = "import sys, wdsaudio; print(*[k for b in wdsaudio.Loader(sys.argv[1], 8) for k in b['key']])"
    environment = os.environ | {"PYTHONHASHSEED": "123", "RANK": "1", "WORLD_SIZE": "2"}
    output = subprocess.check_output([sys.executable, "-c", code, packed(101)], env=environment, text=True)
    assert output.split() == keys_of(loaders(packed(101), 2, batch_size=8)[1])


@pytest.mark.parametrize("shuffle_at_pack", [True, False])
def test_a_manifest_sorted_by_label_gives_mixed_batches(tmp_path, shuffle_at_pack):
    rows = [row(number, 80) | {"label": number // 200} for number in range(2000)]
    wdsaudio.pack(rows, tmp_path / "set", shard_clips=200, shuffle=shuffle_at_pack)
    batches = [
        batch for loader in loaders(tmp_path / "set", 2, batch_size=32, drop_last=True) for batch in loader
    ]
    assert np.mean([len(batch["label"].unique()) for batch in batches]) > 9.3


def test_ranks_read_only_their_own_bytes(tmp_path):
    source = tmp_path / "set"
    wdsaudio.pack([row(number, 8000) for number in range(400)], source, shard_clips=150)
    ranks = loaders(source, 4, batch_size=8, fetch="blocks", shuffle_buffer=30)
    delivered = [keys_of(loader) for loader in ranks]
    counts = Counter(key for keys in delivered for key in keys)
    assert set(counts.values()) == {1}
    index = sum(file.stat().st_size for file in source.glob("*.clips"))
    stored = Counter()  # Each clip's bytes in the tars, with the headers and padding of its members.
    for path in source.glob("*.tar"):
        with tarfile.open(path) as tar:
            for member in tar:
                stored[member.name.split(".")[0]] += (
                    member.offset_data - member.offset + -(-member.size // 512) * 512
                )
    for loader, keys in zip(ranks, delivered, strict=True):
        audio = 2 * 8000 * len(keys)
        assert audio < loader.stats.bytes_read <= sum(stored[key] for key in keys) + index
    assert index < 0.1 * stored.total() / 4, "The pages would hide another rank's clips."
