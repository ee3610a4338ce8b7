"""Windows and segments, with the columns that follow their audio."""

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import RATE, keys_of
from tests.rows.data import HOP, LONG_FRAMES, assert_true_to_source, codes, load, number_of, row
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
        {"batch_size": 6, "seconds": 0.05, "rows": [Groups("recording", 2), Partner("recording")]},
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


def test_the_text_of_a_whole_recording_is_warned_of(tmp_path, caplog):
    wdsaudio.pack([row(0, text="all that is said")], tmp_path / "set")
    dataset = wdsaudio.Dataset(tmp_path / "set")
    load(dataset.windows(0.05), 2, columns=["speaker"])
    load(dataset.segments([{"key": "clip00", "start": 0, "end": 0.05, "text": "all"}]), 2)
    assert not caplog.text
    load(dataset.windows(0.05), 2)
    assert "the 'text' of its whole recording" in caplog.text
