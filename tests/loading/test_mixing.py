from collections import Counter
from itertools import islice

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import encoded, keys_of, loaders, number_of, row
from wdsaudio._format import open_index, write_index
from wdsaudio._plan import SOURCE_SHIFT
from wdsaudio._storage import open_store


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "set"
    wdsaudio.pack([row(n) | {"label": ["bird", "class3"][n % 2]} for n in range(5000, 5020)], folder)
    return folder


def test_a_list_is_joined_and_labels_merge_by_name(packed, small):
    loader = wdsaudio.Loader([packed(64), small], 16)
    names = loader.dataset.labels
    assert names == [*(f"class{n}" for n in range(10)), "bird"]
    rows = [
        each
        for b in loader
        for each in zip(b["key"], b["label"], b["source_index"], b["speaker"], strict=True)
    ]
    assert len(rows) == 84
    for key, label, source, speaker in rows:
        number = number_of(key)
        assert source == (number >= 5000) == (speaker is None)
        assert names[label] == (["bird", "class3"][number % 2] if source else f"class{number % 10}")


def test_weights_give_exactly_the_planned_counts_and_no_early_repeat(packed, small):
    ranks = loaders([packed(300), small], 2, batch_size=8, weights=[3, 1], num_samples=120, shuffle_buffer=16)
    seen = Counter()
    for _ in range(5):
        epoch = [keys_of(loader) for loader in ranks]
        assert all(10 <= sum(number_of(key) >= 5000 for key in own) <= 20 for own in epoch)
        counts = Counter(epoch[0] + epoch[1])
        assert (
            sum(count for key, count in counts.items() if number_of(key) >= 5000) == 30
            and counts.total() == 120
        )
        seen += counts
        for numbers in (range(300), range(5000, 5020)):
            for tally in (counts, seen):
                times = [tally[f"clip{number:05d}"] for number in numbers]
                assert max(times) - min(times) <= 1


def test_temperature_flattens_the_shares(packed, small):
    loader = wdsaudio.Loader([packed(320), small], 50, temperature=2, num_samples=500)
    assert Counter(int(source) for batch in loader for source in batch["source_index"]) == {0: 400, 1: 100}


def test_num_samples_draws_distinct_clips_and_other_ones_next(packed):
    loader = wdsaudio.Loader(packed(300), 32, num_samples=100)
    epochs = [keys_of(loader) for _ in range(3)]
    assert [len(epoch) for epoch in epochs] == [100] * 3 and len(
        {key for epoch in epochs for key in epoch}
    ) == 300


def test_balance_gives_every_class_the_same_count(packed, small):
    loader = wdsaudio.Loader([packed(101), small], 32, balance=True, num_samples=220)
    assert Counter(int(label) for batch in loader for label in batch["label"]) == dict.fromkeys(range(11), 20)
    with pytest.raises(wdsaudio.SettingsError, match="Raise num_samples"):
        wdsaudio.Loader(packed(101), 32, balance=True, num_samples=5)


def test_a_clip_of_several_classes_is_balanced_by_its_rarest(tmp_path):
    wdsaudio.pack(
        [row(n) | {"label": ["common", "rare"] if n < 2 else ["common"]} for n in range(20)], tmp_path / "set"
    )
    (batch,) = wdsaudio.Loader(tmp_path / "set", 20, balance=True)
    assert batch["label"].sum(0).tolist() == [20, 10] and "label_lengths" not in batch


def test_a_thin_filter_says_that_block_reads_are_wasteful(packed, caplog):
    thin = wdsaudio.Dataset(packed(3000, 1000)).filter(labels=["class1"])
    assert len(keys_of(wdsaudio.Loader(thin, 64))) == 300 and not caplog.text
    assert len(keys_of(wdsaudio.Loader(thin, 64, fetch="blocks"))) == 300 and "small and many" in caplog.text


def draws(loader, column, epochs=1):
    return Counter(
        value for _ in range(epochs) for batch in loader for value in np.asarray(batch[column]).tolist()
    )


def test_the_remainder_goes_to_other_classes_in_each_epoch(tmp_path):
    wdsaudio.pack([row(n, 80) | {"label": f"c{n % 100:02}"} for n in range(200)], tmp_path)
    counts = draws(wdsaudio.Loader(tmp_path, 150, balance=True, num_samples=150, num_workers=0), "label", 40)
    assert len(counts) == 100 and 59 <= min(counts.values()) <= max(counts.values()) <= 61


def test_the_remainder_goes_to_other_datasets_in_each_epoch(small):
    loader = wdsaudio.Loader([small] * 3, 10, weights=[1, 1, 1], num_samples=10, num_workers=0)
    assert all(99 <= count <= 101 for count in draws(loader, "source_index", 30).values())


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Ann has 4 clips, Bob 12 and Eve 32."""
    folder = tmp_path_factory.mktemp("uneven") / "set"
    speakers = ["ann"] * 4 + ["bob"] * 12 + ["eve"] * 32
    rows = [
        row(n, 100 * (1 + n % 3), speaker=speaker, weight=n % 4, snr=None if n == 7 else n - 1.0)
        for n, speaker in enumerate(speakers)
    ]
    wdsaudio.pack(rows, folder)
    return folder


def test_balance_takes_any_column(uneven):
    assert draws(wdsaudio.Loader(uneven, 8, balance="speaker"), "speaker") == {
        "ann": 16,
        "bob": 16,
        "eve": 16,
    }
    assert keys_of(wdsaudio.Loader(uneven, 8, balance="label")) == keys_of(
        wdsaudio.Loader(uneven, 8, balance=True)
    )


@pytest.mark.parametrize(
    ("column", "weight"), [("weight", lambda n: n % 4), ("seconds", lambda n: 1 + n % 3)]
)
def test_weights_from_a_column_give_each_clip_its_share(uneven, column, weight):
    total = sum(map(weight, range(48)))
    counts = draws(wdsaudio.Loader(uneven, 8, weights=column, num_samples=total), "key")
    assert counts == Counter({f"clip{n:05d}": weight(n) for n in range(48)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"balance": "speeker"}, "no column 'speeker'"),
        ({"balance": ["speaker"]}, "name of one column"),
        ({"balance": "speaker", "num_samples": 2}, "each 'speaker'"),
        ({"weights": "speaker"}, "say balance='speaker'"),
        ({"weights": "label"}, "say balance='label'"),
        ({"weights": "snr"}, "2 have none, such as 'clip0000[07]'"),
        ({"weights": "seconds", "num_samples": 10**12}, "at most 250,000,000"),
        ({"bucket": True, "num_samples": 10**12}, "endless"),
    ],
)
def test_sampling_that_cannot_work_is_refused_with_the_cure(uneven, options, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        wdsaudio.Loader(uneven, 8, **options)


def test_a_trillion_samples_start_at_once(uneven):
    loader = wdsaudio.Loader(uneven, 8, num_samples=10**12, num_workers=0)
    assert len(loader) == 10**12 // 8 and len(next(iter(loader))["key"]) == 8


def test_a_repeat_comes_only_within_two_buffers_of_the_end_of_a_lap(packed):
    keys = keys_of(wdsaudio.Loader(packed(300), 20, num_samples=600, shuffle_buffer=30))
    assert len(set(keys[: 300 - 2 * 30])) == 240 and set(Counter(keys).values()) == {2}


def test_small_clips_mix_evenly_with_large_ones(tmp_path):
    """The plan needs only the index, so one real shard of each kind is listed again and again."""
    for name, clips, frames, shards in [("short", 512, 16_000, 10), ("long", 2, 2_500_000, 2560)]:
        audio = encoded(np.zeros(frames, np.int16))
        wdsaudio.pack(
            [{"id": f"{name}{n}", "audio": audio} for n in range(clips)], tmp_path / name, codec="wav"
        )
        index = open_index(open_store(tmp_path / name))
        write_index(index.store, index.schema, index.shards * shards, index.sections * shards)
    loader = wdsaudio.Loader([tmp_path / "short", tmp_path / "long"], 32, weights=[1, 1], seconds=0.01)
    planned = loader._cursor.batches(more_epochs=True)
    long = np.array([np.count_nonzero(batch.clips >> SOURCE_SHIFT) for batch in islice(planned, 1600)])
    assert np.mean((long <= 6) | (long >= 26)) < 0.003
