import random
from itertools import islice

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import RATE, keys_of, loaders, row


@pytest.mark.parametrize("case", range(30))
def test_the_budget_holds_and_steps_are_exact_for_any_lengths(tmp_path, case):
    rng = random.Random(case)
    draw = rng.choice(
        [
            lambda: rng.randint(1, 800),
            lambda: 400,
            lambda: rng.choice([3, 800]),
            lambda: int(800 ** rng.random()),
            lambda: rng.randint(390, 410),
        ]
    )
    lengths = sorted(draw() for _ in range(rng.choice([1, 5, 40, 250])))
    wdsaudio.pack(
        [row(n, frames) for n, frames in enumerate(lengths)], tmp_path / "set", shuffle=case % 2 == 0
    )
    budget, world_size = rng.choice([900, 1700, 6000]), rng.choice([1, 2, 7])
    ranks = loaders(
        tmp_path / "set",
        world_size,
        batch_seconds=budget / RATE,
        speed=rng.choice([(1,), (0.9, 1, 1.1)]),
        pad_to_multiple=rng.choice([1, 10]),
        shuffle_buffer=rng.choice([None, 10]),
        step_multiple=(multiple := rng.choice([1, 3])),
        shuffle=rng.random() < 0.8,
    )
    steps = len(ranks[0])
    for _ in range(3):
        epoch = [list(loader) for loader in ranks]
        batches = [batch for own in epoch for batch in own]
        assert {len(own) for own in epoch} == {steps} and steps % multiple == 0
        assert len(set(keys_of(batches))) == len(keys_of(batches)) == len(lengths)
        assert max(batch["audio"].numel() for batch in batches) <= budget
        assert sum(int(batch["filler"].sum()) for batch in batches) == max(
            0, steps * world_size - len(lengths)
        )


def test_batches_by_duration_are_full_tight_and_alike_across_ranks(packed):
    epoch = [list(loader) for loader in loaders(packed(3000, 1000), 2, batch_seconds=1)]
    padded = sum(batch["audio"].numel() for own in epoch for batch in own)
    real = sum(int(batch["lengths"].sum()) for own in epoch for batch in own)
    assert real / padded > 0.97 and padded / (2 * len(epoch[0]) * RATE) > 0.9
    widths = np.array([[batch["audio"].shape[-1] for batch in own] for own in epoch])
    assert np.median(np.abs(widths[0] / widths[1] - 1)) < 0.06


@pytest.mark.parametrize("options", [{"batch_seconds": 1}, {"batch_size": 16, "bucket": True}])
def test_like_lengths_meet_in_other_batches_each_epoch(packed, options):
    loader = wdsaudio.Loader(packed(1000), **options)
    first, second = ({frozenset(batch["key"]) for batch in loader} for _ in range(2))
    assert len(first & second) < 0.25 * len(first)
    assert loader.stats.padding_seconds < 0.04 * loader.stats.audio_seconds


def test_buckets_drop_clips_of_any_length(packed):
    loader = wdsaudio.Loader(packed(101), 16, bucket=True, drop_last=True)
    epochs = [list(loader) for _ in range(4)]
    assert {len(batch["key"]) for epoch in epochs for batch in epoch} == {16}
    assert len({key for epoch in epochs for key in keys_of(epoch)}) == 101


def test_a_clip_over_the_budget_is_refused_with_the_cure(packed):
    with pytest.raises(wdsaudio.SettingsError, match=r"longest clip takes 0\.10 s.*max_seconds"):
        wdsaudio.Loader(packed(101), batch_seconds=0.05)
    loader = wdsaudio.Loader(packed(101), batch_seconds=0.05, max_seconds=0.05)
    assert all(batch["audio"].numel() <= 400 for batch in islice(loader, 20))


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens") / "set"
    counts = np.random.default_rng(0).integers(20, 200, 600).tolist()
    rows = [
        row(n, 80, codes=np.zeros((count, 8), np.int16), ids=[1] * count, count=count, text="a")
        for n, count in enumerate(counts)
    ]
    wdsaudio.pack(rows, folder)
    return folder


@pytest.mark.parametrize("length", ["codes", "ids", "count"])
def test_a_token_budget_holds_with_little_padding(tokens, length):
    ranks = loaders(tokens, 2, batch_tokens=1000, length=length, columns=["codes"])
    steps, batches = len(ranks[0]), []
    for step in zip(*ranks, strict=True):
        assert ranks[0].totals().frames == sum(int(batch["codes_lengths"].sum()) for batch in step)
        batches += step
    padded = [batch["codes"][..., 0].numel() for batch in batches]
    assert len(batches) == 2 * steps and len(set(keys_of(batches))) == len(keys_of(batches)) == 600
    assert max(padded) <= 1000 and sum(int(b["codes_lengths"].sum()) for b in batches) > 0.95 * sum(padded)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_tokens": 150, "length": "codes"}, "has 199 tokens, more than batch_tokens=150"),
        ({"batch_tokens": 900}, 'length="codes"'),
        ({"batch_tokens": 900, "length": "text"}, "text"),
        ({"batch_tokens": 900, "length": "codes", "drop_last": True}, "no fixed size"),
        ({"batch_size": 4, "length": "codes"}, "needs one of them"),
        ({"batch_size": 4, "rows": wdsaudio.Packed()}, "needs batch_seconds or batch_tokens"),
        ({"batch_size": 6, "rows": wdsaudio.Groups("label", 4)}, "multiple of 4"),
        ({"batch_seconds": 6, "rows": wdsaudio.Groups("label", 4)}, "needs a batch_size"),
        ({"batch_size": 8, "rows": wdsaudio.Groups("label", 4), "sort": "ascending"}, "break up"),
        ({"batch_size": 8, "rows": wdsaudio.Groups("speaker", 4)}, "no column 'speaker'"),
        ({"batch_size": 8, "rows": [wdsaudio.Partner(None), wdsaudio.Partner("label")]}, "different names"),
        ({"batch_size": 8, "rows": wdsaudio.Packed}, "rows takes"),
    ],
)
def test_batching_that_cannot_work_is_refused_with_the_cure(tokens, options, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        wdsaudio.Loader(tokens, **options)
