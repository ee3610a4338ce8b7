import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wdsaudio
from tests.editing.data import key, keys, make
from tests.loading.data import RATE, frames_of, waveform
from wdsaudio._format import block_bounds


def spans(dataset):
    columns = (dataset.column("recording"), dataset.column("offset") * RATE, dataset.durations * RATE)
    return [(name, round(start), round(frames)) for name, start, frames in zip(*columns, strict=True)]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(width=st.integers(80, 900), hop=st.integers(80, 900))
def test_windows_go_on_until_one_reaches_the_end(original, width, hop):
    expected = []
    for number in range(3, 40, 2):
        for start in range(0, frames_of(number), hop):
            expected.append((key(number), start, min(width, frames_of(number) - start)))
            if start + width >= frames_of(number):
                break
    windows = wdsaudio.Dataset(original)[3::2].windows(width / RATE, hop / RATE)
    assert spans(windows) == expected
    assert len(set(keys(windows))) == len(windows)
    (selection,) = windows._selections
    bounds = selection.blocks(block_bounds(selection.index))
    assert (bounds[0], bounds[-1]) == (0, len(windows)) and (np.diff(bounds) > 0).all()


def test_a_window_is_a_clip_with_its_recordings_columns(dataset):
    windows = pickle.loads(pickle.dumps(dataset.windows(0.02, hop=0.01)))
    clip = windows[f"{key(0)}@10-30"]
    assert np.array_equal(clip["audio"][0], waveform(key(0))[80:240])
    assert (clip["recording"], clip["offset"], clip["speaker"], clip["label"]) == (key(0), 0.01, "s0", 0)
    assert np.array_equal(windows.read(1, 10, 9999)["audio"], clip["audio"][:, 10:])
    some = windows[::9]
    assert some.table(["key", "speaker", "offset"]).to_pylist() == [
        {name: clip[name] for name in ("key", "speaker", "offset")} for clip in some
    ]
    assert (
        keys(some.select(keys(some)[3:5]))
        == keys(some.filter(where={"key": keys(some)[3:5]}))
        == keys(some[3:5])
    )
    assert key(0) not in windows and f"{key(0)}@10-30" not in some


def test_choosing_recordings_first_or_windows_afterwards_is_the_same(dataset):
    for choice in (
        {"labels": ["class1", "class2"]},
        {"where": {"speaker": "s3"}},
        {"where": {"snr": lambda v: v > 5}},
    ):
        assert keys(dataset.filter(**choice).windows(0.02)) == keys(dataset.windows(0.02).filter(**choice))
    assert keys(dataset.windows(0.02).filter(where={"recording": key(7)})) == keys(dataset[7:8].windows(0.02))


@pytest.mark.parametrize("by", ["key", "speaker"])
def test_a_split_keeps_a_recording_on_one_side(dataset, by):
    whole = dataset.windows(0.02).filter(min_seconds=0.02)
    for side, recordings in zip(whole.split(0.3, by=by), dataset.split(0.3, by=by), strict=True):
        assert keys(side) == keys(recordings.windows(0.02).filter(min_seconds=0.02))


def test_windows_keep_their_identity_across_an_append(tmp_path):
    def selection(seconds=0.02):
        return (
            wdsaudio.Dataset(tmp_path)
            .filter(labels=[1, 2])
            .windows(seconds)
            .filter(min_seconds=0.02)
            ._selections[0]
        )

    make(tmp_path, 11)
    before = selection()
    make(tmp_path, range(11, 15), append=True)
    assert selection().before_append(1).choice_id == before.choice_id != selection().choice_id
    assert selection(0.021).before_append(1).choice_id != before.choice_id


def test_segments_come_from_rttm(dataset, tmp_path):
    (tmp_path / "turns.RTTM").write_text(
        f"\ufeff;; a comment\r\nSPKR-INFO {key(0)} 1 <NA> <NA> <NA> unknown bo <NA>\n\n"
        f"SPEAKER {key(30)} 1 0.01 0.02 <NA> <NA> 007 <NA> <NA>\n"
        f"SPEAKER\t{key(0)}\t1\t0.02\t0.06\t<NA>\t<NA>\tbo\t<NA>\n"
        f"SPEAKER {key(0)} 1 0.01 0.01 <NA> <NA> al <NA> <NA>\n"
        f"SPEAKER {key(0)} 1 0.01 0.01 <NA> <NA> bo <NA> <NA>\n",
        encoding="utf-8",
    )
    turns = dataset.segments(tmp_path / "turns.RTTM")
    assert keys(turns) == [f"{key(0)}@10-20", f"{key(0)}@10-20~2", f"{key(0)}@20-59", f"{key(30)}@10-30"]
    assert (
        turns.column("speaker").tolist() == [turn["speaker"] for turn in turns] == ["al", "bo", "bo", "007"]
    )
    assert np.array_equal(turns[f"{key(0)}@20-59"]["audio"][0], waveform(key(0))[160:])
    assert len(turns.filter(where={"speaker": "bo"})) == 2
    assert keys(dataset[1:].segments(tmp_path / "turns.RTTM")) == keys(turns[3:])
    with pytest.raises(wdsaudio.SettingsError, match="each recording on one side"):
        turns.split(0.5, by="speaker")


def test_segments_bring_their_own_classes_and_split_by_recording(dataset):
    rows = [(key(n), at / 1000, 0.005 + at / 1000, ("up", "down")[at]) for n in range(40) for at in (0, 1)]
    events = dataset.segments(pd.DataFrame(rows, columns=["Key", "start", "end", "label"]))
    assert events.labels == ["down", "up"] and events.column("label").tolist() == [1, 0] * 40
    assert events[1]["label"] == 0 and len(events.filter(labels="up")) == 40
    for side, recordings in zip(events.split(0.25), dataset.split(0.25), strict=True):
        assert side.column("recording").tolist() == [name for name in keys(recordings) for _ in range(2)]
        assert side.column("label").tolist() == [1, 0] * len(recordings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": "other"}, r"'other' \(row 2\).*look like 'clip00000'"),
        ({"end": 10}, "row 2, key 'clip00001': 0 s to 10 s is not a stretch"),
        ({"start": 0.01}, "not a stretch"),
        ({"start": -0.01}, "not a stretch"),
        ({"start": "soon"}, "row 2.*its start is 'soon'"),
        ({"end": None}, "row 2.*its end is empty"),
        ({"codes": 1}, "audio or an array"),
    ],
)
def test_a_bad_segment_is_named(dataset, change, message):
    good = {"key": key(1), "start": 0, "end": 0.01}
    with pytest.raises(wdsaudio.ManifestError, match=message):
        dataset.segments([good, good | change])


def test_excerpts_of_excerpts_and_tiny_hops_are_refused(dataset):
    with pytest.raises(wdsaudio.SettingsError, match="their recordings"):
        dataset.windows(1).windows(0.5)
    with pytest.raises(wdsaudio.SettingsError, match=r"at least 0\.01"):
        dataset.windows(1, hop=0.001)
