import json
import pickle
import random

import numpy as np
import pytest
import torch

import wdsaudio
from tests.loading.data import RATE, encoded
from tests.rows.data import load, plain, row, unchanged
from wdsaudio import Field

EVENTS = {"events": Field(kind="spans")}


def one_second(folder, *values, name="events"):
    wdsaudio.pack(
        [row(n, RATE, **{name: value}) for n, value in enumerate(values)], folder / "set", shuffle=False
    )
    return wdsaudio.Dataset(folder / "set")


def first(source, **options):
    return next(iter(load(source, 8, shuffle=False, **options)))


def test_events_follow_the_crop_the_window_repeats_and_the_speed(tmp_path):
    clip = one_second(tmp_path, [[0.1, 0.3, "a"], [0.4, 0.4, "click"], [0.7, 1.02, "b"]])

    def events(source=clip, **options):
        return first(source, fields=EVENTS, **options)["events"]

    assert events() == [[[0.1, 0.3, "a"], [0.4, 0.4, "click"], [0.7, 1.0, "b"]]]
    assert events(seconds=0.5, crop="center") == [[[0, 0.05, "a"], [0.15, 0.15, "click"], [0.45, 0.5, "b"]]]
    assert events(speed=[2]) == [[[0.05, 0.15, "a"], [0.2, 0.2, "click"], [0.35, 0.5, "b"]]]
    assert events(seconds=1.2) == [[*events()[0], [1.1, 1.2, "a"]]]
    assert events(seconds=1.2, short="pad") == events(sample_rate=44100) == events(audio=False) == events()
    by_window = [[[0.1, 0.3, "a"]], [[0, 0, "click"], [0.3, 0.4, "b"]], [[0, 0.2, "b"]]]
    assert events(clip.windows(0.4)) == events(clip.windows(0.4), audio=False) == by_window


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ([[0.5, 0.9]], [[0.25, 0.5]]),
        ([["0.5", "0.9", "cat", 0.7]], [[0.25, 0.5, "cat", 0.7]]),
        (
            [{"start": 0.5, "end": 0.9, "word": "cat", "p": [1]}],
            [{"start": 0.25, "end": 0.5, "word": "cat", "p": [1]}],
        ),
        ([{"Onset": 0.5, "Offset": 0.9}], [{"Onset": 0.25, "Offset": 0.5}]),
        ([{"start": 0.5, "duration": 0.4, "speaker": 3}], [{"start": 0.25, "duration": 0.25, "speaker": 3}]),
        ({"start": [0.5], "end": [0.9], "label": ["cat"]}, [{"start": 0.25, "end": 0.5, "label": "cat"}]),
        (json.dumps([[0.5, 0.9, "cat"]]), [[0.25, 0.5, "cat"]]),
        (np.array([[0.5, 0.9, 2]]), [[0.25, 0.5, 2]]),
        ([], []),
    ],
)
@pytest.mark.parametrize("transform", [None, unchanged])
def test_events_keep_the_form_in_which_they_were_stored(tmp_path, stored, expected, transform):
    batch = first(
        one_second(tmp_path, stored), seconds=0.5, crop="center", fields=EVENTS, transform=transform
    )
    assert batch["events"] == [expected] and "events_lengths" not in batch


@pytest.fixture(scope="module")
def audible(tmp_path_factory):
    """Recordings whose level, in quarters of full scale, tells what is on: 1 for "a" and 2 for "b"."""
    rng, rows = random.Random(0), []
    for number, rate in enumerate([8000, 11025, 16000, 8000]):
        seconds = 0.3 if number == 3 else 6
        levels, events = np.zeros((2, round(seconds * rate)), np.int16), []
        for level, name in enumerate("ab"):
            times = sorted(rng.sample(range(round(seconds * 20) + 1), 2 if number == 3 else 24))
            for start, end in zip(times[::2], times[1::2], strict=True):
                levels[level, start * rate // 20 : end * rate // 20] = 8192 << level
                events.append({"start": start / 20, "end": end / 20, "label": name})
        rows.append(
            {"id": f"take{number}", "audio": encoded(levels.sum(0, np.int16), rate), "events": events}
        )
    folder = tmp_path_factory.mktemp("audible") / "set"
    wdsaudio.pack(rows, folder)
    return wdsaudio.Dataset(folder)


@pytest.mark.parametrize("speed", [(1,), (0.9, 1.1, 1.7)])
@pytest.mark.parametrize(
    "options", [{}, {"seconds": 0.4}, {"seconds": 1.3}, {"seconds": (0.5, 1.2), "short": "pad"}]
)
@pytest.mark.parametrize("windowed", [False, True])
def test_targets_say_what_is_heard_at_each_frame(audible, speed, options, windowed):
    fields, checked = {"events": Field(kind="spans", rate=75, classes=["a", "b"])}, 0
    source = audible.windows(0.9, hop=0.7) if windowed else audible
    for batch in load(source, 4, sample_rate=16000, speed=speed, fields=fields, **options):
        assert batch["events"].shape == (len(batch["key"]), -(-batch["audio"].shape[-1] * 75 // 16000), 2)
        assert batch["events_lengths"].tolist() == (-(-batch["lengths"] * 75 // 16000)).tolist()
        for audio, targets, length in zip(
            batch["audio"], batch["events"], batch["lengths"].tolist(), strict=True
        ):
            count = length * 75 // 16000
            middles = ((np.arange(count) + 0.5) * 16000 / 75).astype(int)
            around = (4 * audio[0]).round().numpy()[middles[:, None] + np.arange(-8, 9)]
            steady = (around == around[:, :1]).all(axis=1)
            steady[[0, -1]] = False  # A crop may leave a sliver of an event there, which marks its frame.
            levels = (targets[:count] @ torch.tensor([1.0, 2.0])).numpy()
            assert np.array_equal(levels[steady], around[steady, 0])
            assert not targets[count + 1 :].any()
            checked += steady.sum()
    assert checked > 80


def test_without_names_a_row_numbers_its_labels_as_they_are_first_heard(tmp_path):
    clips = one_second(
        tmp_path, [[0.5, 1, "ann"], [0, 0.25, "zoe"], [0.75, 1, "zoe"]], [[0.3, 0.31, "bob"]], []
    )
    expected = [[[1, 0], [0, 0], [0, 1], [1, 1]], [[0, 0], [1, 0], [0, 0], [0, 0]], [[0, 0]] * 4]
    free = first(clips, fields={"events": Field(kind="spans", rate=4)})["events"]
    fixed = first(clips, fields={"events": Field(kind="spans", rate=4, classes=3, dtype=torch.bool)})[
        "events"
    ]
    assert free.tolist() == fixed[..., :2].tolist() == expected and not fixed[..., 2].any()
    assert (free.dtype, fixed.dtype, fixed.shape) == (torch.float32, torch.bool, (3, 4, 3))


def test_an_event_that_reaches_the_end_marks_a_last_short_frame(tmp_path):
    fields = {"events": Field(kind="spans", rate=4)}
    batch = first(one_second(tmp_path, [[0.2, 1, "a"]]), seconds=0.55, crop="start", fields=fields)
    assert batch["events"].flatten().tolist() == [0, 1, 1]


def test_spans_change_no_crop_and_are_not_warned_of_as_text(tmp_path, caplog):
    clips = one_second(tmp_path, *[[[0, 1, "hello"]]] * 8, name="text")
    starts = first(clips, seconds=0.1, fields={"text": Field(kind="spans", rate=10)})["start"]
    assert torch.equal(starts, first(clips, seconds=0.1, columns=[])["start"]) and not caplog.text


def test_a_transform_that_changes_events_does_not_change_the_next_epoch(tmp_path):
    def change(sample):
        sample["events"][0]["tags"].append("seen")
        return sample

    clip = one_second(tmp_path, [{"start": 0, "end": 1, "tags": []}] * 20)
    loader = load(clip, 1, fields=EVENTS, transform=change)
    assert [batch["events"][0][0]["tags"] for _ in range(2) for batch in loader] == [["seen"]] * 2


def test_a_loader_with_spans_pickles_after_use(recordings):
    loader = load(recordings.windows(0.2), 8, fields={"turns": Field(kind="spans", rate=50)}, shuffle=False)
    assert plain(loader) == plain(pickle.loads(pickle.dumps(loader)))


def test_rows_without_audio_keep_all_their_events(tmp_path):
    wdsaudio.pack([{"id": "a", "events": [[0, 0.5, "x"], [0.9, 0.9, "y"]]}], tmp_path / "set")
    assert first(tmp_path / "set", fields=EVENTS)["events"] == [[[0, 0.5, "x"], [0.9, 0.9, "y"]]]


@pytest.mark.parametrize(
    ("stored", "options", "problem"),
    [
        (None, {}, r"no value, where a clip without events has \[\]"),
        ("words", {}, "not a list of events"),
        (7, {}, "not a list of events"),
        ([0.1, 0.2], {}, "the event 0.1, which is not like"),
        ([["cat", 0.1, 0.2]], {}, "which is not like"),
        ([{"from": 0.1, "to": 0.2}], {}, "which is not like"),
        ([[0.5, 0.1, "a"]], {}, "from a start to a later end"),
        ([[100, 800, "a"]], {}, "ends at 800, but the audio lasts 1 seconds"),
        ([[0, 1, "owl"]], {"rate": 9, "classes": ["cat"]}, "'owl', which is not among its classes"),
        (
            [[0, 1, "a"], [0, 1, "b"]],
            {"rate": 9, "classes": 1},
            "2 different labels in one row, more than classes=1",
        ),
    ],
)
def test_bad_events_name_their_clip_or_are_skipped(tmp_path, stored, options, problem):
    clips, fields = one_second(tmp_path, [], stored), {"events": Field(kind="spans", **options)}
    with pytest.raises(wdsaudio.DataError, match=f"clip 'clip01': the field 'events' .*{problem}"):
        first(clips, fields=fields)
    assert first(clips, fields=fields, on_error="skip")["key"] == ["clip00"]


def test_an_rttm_file_becomes_a_column_of_turns(tmp_path):
    one_second(tmp_path, [], [])
    lines = [("clip01", 0.1, 0.2, "ann"), ("clip00", 0, 1, "bob"), ("clip01", 0.5, 0.25, "007")]
    text = "".join("SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>\r\n".format(*line) for line in lines)
    (tmp_path / "ALL.RTTM").write_text(f";; A comment\n\n{text}")
    wdsaudio.annotate(tmp_path / "set", tmp_path / "ALL.RTTM")
    batch = first(tmp_path / "set", fields={"turns": Field(kind="spans")})
    assert batch["turns"] == [[[0, 1, "bob"]], [[0.1, 0.3, "ann"], [0.5, 0.75, "007"]]]
    (tmp_path / "other.rttm").write_text(text.replace("clip00", "clip99"))
    with pytest.raises(wdsaudio.ManifestError, match=r"'clip99' \(.*other.rttm.* 2\)"):
        wdsaudio.annotate(tmp_path / "set", tmp_path / "other.rttm")
