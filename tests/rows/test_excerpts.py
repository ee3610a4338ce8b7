"""Windows and segments, with the columns that follow their audio."""

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import RATE, keys_of
from tests.rows.data import HOP, LONG_FRAMES, assert_true_to_source, codes, load, number_of, plain, row
from wdsaudio import Field, Groups, Packed, Partner, Views

CODES = {"codes": Field(rate=RATE / HOP)}


def windows(recordings):
    return recordings.windows(0.25, hop=0.2)


def segments(recordings):
    rows = [
        {"key": name, "start": start / 100, "end": (start + 2 + start % 3) / 100}
        for name in recordings.column("key")
        for start in range(5)
    ]
    return recordings.segments(rows)


@pytest.mark.parametrize("cut", [windows, segments])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 6, "rows": Views(0.1, 0.03)},
        {
            "batch_size": 6,
            "seconds": 0.05,
            "rows": [Groups("recording", 2), Partner("recording", alone="self")],
        },
        {"batch_seconds": 1, "rows": [Packed(), Partner(None, 0.02)]},
    ],
)
def test_every_kind_of_row_stays_inside_its_excerpt(recordings, cut, options):
    batches = list(load(cut(recordings), **options))
    assert sorted(keys_of(batches)) == sorted(cut(recordings).column("key"))
    for batch in batches:
        assert_true_to_source(batch)


@pytest.mark.parametrize("cut", [windows, segments])
@pytest.mark.parametrize(
    "options", [{}, {"seconds": 0.03, "short": "pad"}, {"seconds": 0.3}, {"audio": False}]
)
def test_a_column_with_a_rate_is_cut_to_the_excerpt(recordings, cut, options):
    excerpts = cut(recordings)
    totals = dict(zip(excerpts.column("key"), np.rint(excerpts.durations * RATE).astype(int), strict=True))
    for batch in load(excerpts, 6, fields=CODES, **options):
        for at, name in enumerate(batch["key"]):
            total, number = totals[name], number_of(name)
            start, length = (
                (int(batch["start"][at]), int(batch["lengths"][at])) if "audio" in batch else (0, total)
            )
            frames = round(float(batch["offset"][at]) * RATE) + (start + np.arange(0, length, HOP)) % total
            expected = codes(number, LONG_FRAMES[number])[frames // HOP]
            assert np.array_equal(batch["codes"][at, : batch["codes_lengths"][at]], expected), name


def test_an_hour_is_drawn_as_often_as_it_has_windows(recordings):
    names = [name for batch in load(recordings.windows(0.125), 8) for name in batch["recording"]]
    assert [names.count(f"clip0{n}") for n in range(4)] == [-(-frames // 1000) for frames in LONG_FRAMES]


def test_the_text_of_a_whole_recording_is_renamed(tmp_path, caplog):
    wdsaudio.pack([row(0, text="all that is said")], tmp_path / "set")
    dataset = wdsaudio.Dataset(tmp_path / "set")
    load(dataset.windows(0.05), 2, columns=["speaker"])
    load(dataset.segments([{"key": "clip00", "start": 0, "end": 0.05, "text": "all"}]), 2)
    assert not caplog.text
    batch = next(iter(load(dataset.windows(0.05), 2)))
    assert "text" not in batch and batch["recording_text"][0] == "all that is said"


@pytest.fixture(scope="module", params=["wav", "flac"])
def minutes(request, tmp_path_factory):
    """One recording of noise that is larger than a block, and longer than one job reads ahead."""
    folder = tmp_path_factory.mktemp("minutes") / "set"
    noise = np.random.default_rng(0).integers(-999, 999, 540 * RATE, np.int16)
    wdsaudio.pack([{"id": "long", "audio": noise, "sample_rate": RATE}], folder, codec=request.param)
    return wdsaudio.Dataset(folder), (folder / "shard-000000.tar").stat().st_size


def test_neighbouring_windows_of_a_long_recording_are_read_ahead_together(minutes):
    windows, size = minutes[0].windows(1.5, hop=1), minutes[1]
    loader = load(windows, 64, seconds=1, sample_rate=16000, fetch="blocks")
    assert plain(loader) == plain(load(windows, 64, seconds=1, sample_rate=16000))
    assert loader.stats.bytes_read < 1.1 * size and loader.stats.retries == 0


def test_few_segments_read_little_of_their_recording(minutes):
    segments = minutes[0].segments([{"key": "long", "start": at, "duration": 2} for at in (0, 99.9, 538)])
    loader = load(segments, 3, fetch="blocks")
    assert plain(loader) == plain(load(segments, 3))
    assert loader.stats.bytes_read < 0.05 * minutes[1] and loader.stats.retries == 0
