import json

import pytest

import wdsaudio
from tests.loading.data import RATE
from tests.rows.data import HOP, load, row
from wdsaudio import Field, Partner, Views, Within

FRAMES = 1000
CROPS = {"batch_size": 50, "seconds": 100 / RATE, "crop": Within("speech"), "num_samples": 600, "columns": []}


def pack(folder, *lists):
    """A clip for each list of events, which are given in frames."""
    seconds = [[[start / RATE, end / RATE] for start, end in events] for events in lists]
    wdsaudio.pack([row(at, FRAMES, speech=each) for at, each in enumerate(seconds)], folder, shuffle=False)
    return wdsaudio.Dataset(folder)


def starts(source, **options):
    return [start for batch in load(source, **CROPS | options) for start in batch["start"].tolist()]


@pytest.mark.parametrize(
    ("event", "first", "last"),
    [
        ((300, 410), 300, 310),  # Inside a long event.
        ((300, 390), 290, 300),  # Around a short one,
        ((5, 20), 0, 5),  # but never outside the clip.
        ((990, 1000), 900, 900),
        ((895, 1200), 895, 900),
    ],
)
def test_a_crop_lies_inside_a_long_event_and_around_a_short_one(tmp_path, event, first, last):
    assert set(starts(pack(tmp_path / "set", [event]))) == set(range(first, last + 1))


def test_a_longer_event_is_drawn_more_often(tmp_path):
    found = starts(pack(tmp_path / "set", [(0, 100), (600, 900)]))
    assert 115 < found.count(0) < 185 and all(start == 0 or 600 <= start <= 800 for start in found)


@pytest.mark.parametrize("form", [lambda events: events, json.dumps])
def test_events_may_be_in_any_form_that_a_field_takes(tmp_path, form):
    events = [{"start": 300 / RATE, "duration": 110 / RATE, "word": "yes"}]
    wdsaudio.pack([row(0, FRAMES, speech=form(events))], tmp_path / "set")
    assert set(starts(tmp_path / "set")) == set(range(300, 311))


def test_crops_follow_the_speed_the_window_and_the_frames_of_aligned_columns(tmp_path):
    clips = pack(tmp_path / "set", [(600, 840)])
    assert set(starts(clips, speed=[2])) == set(range(300, 321))
    assert set(starts(clips.windows(500 / RATE)[1:], num_samples=3000)) == set(range(100, 241))
    aligned = {"columns": ["codes"], "fields": {"codes": Field(rate=RATE / HOP)}}
    assert set(starts(clips, **aligned)) == {600, 640, 680, 720}


def test_views_and_partners_go_by_their_own_clips_events(tmp_path):
    clips, firsts = pack(tmp_path / "set", [(100, 200)], [(700, 800)]), {"clip00": 100, "clip01": 700}
    rows = [Views(100 / RATE, 100 / RATE), Partner(None, 100 / RATE)]
    for batch in load(clips, **CROPS | {"seconds": None, "rows": rows, "num_samples": 8}):
        assert batch["views_start"].tolist() == [[firsts[key]] * 2 for key in batch["key"]]
        found = (batch["partner"][:, 0, 0] * 32768 % 1024).tolist()
        assert found == [firsts[key] for key in batch["partner_key"]]


def test_clips_without_events_are_counted_and_the_error_gives_the_filter(tmp_path):
    clips = pack(tmp_path / "set", [(0, 200)], [], [])
    for dataset, count in (clips, 2), (clips.windows(500 / RATE), 5):
        with pytest.raises(wdsaudio.SettingsError, match=f"without an event in 'speech': {count}") as error:
            load(dataset, **CROPS)
        assert "dataset.filter(where={'speech': lambda lists: [bool(events) for events in lists]})" in str(
            error.value
        )
        kept = dataset.filter(where={"speech": lambda lists: [bool(events) for events in lists]})
        assert max(starts(kept)) <= 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": Within("talk")}, "there is no 'talk'"),
        ({"crop": Within("speaker")}, "not a list of events"),
        ({"seconds": None}, "takes none"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, options, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        load(pack(tmp_path / "set", [(0, 200)]), **CROPS | options)
