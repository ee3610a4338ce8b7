"""A combination that cannot work is refused when the loader is made."""

import pytest

import wdsaudio
from tests.rows.data import key, load, row
from wdsaudio import Collate, Field, Groups, Packed, Partner, Views

SIZED, BUDGET = {"batch_size": 8}, {"batch_seconds": 1}
TOKENS = {"batch_tokens": 99, "length": "codes"}
GROUPS, VIEWS = Groups("speaker", 4), Views(0.02, 0.02)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("speaker", SIZED, "rows takes Views"),
        (Packed, BUDGET, "rows takes Views"),
        ([VIEWS, Views(1)], SIZED, "each kind once"),
        ([Partner(None), Partner("speaker")], SIZED, "different names"),
        (VIEWS, SIZED | {"seconds": 1}, "leave seconds out"),
        (VIEWS, BUDGET, "Views gives every crop its length"),
        (VIEWS, SIZED | {"bucket": True}, "Views gives every crop its length"),
        ([VIEWS, Packed()], BUDGET, "Views gives every crop its length"),
        (VIEWS, SIZED | {"audio": False}, "reads none"),
        (GROUPS, {"batch_size": 6}, "multiple of 4"),
        (GROUPS, BUDGET, "needs a batch_size"),
        (GROUPS, SIZED | {"bucket": True}, "no bucket"),
        ([GROUPS, Packed()], BUDGET, "needs a batch_size"),
        (GROUPS, SIZED | {"sort": "ascending"}, "break up the runs"),
        (Groups("spk", 4), SIZED, "no column 'spk'"),
        (Groups("codes", 4), SIZED, "lies in the tars"),
        (Partner("spk"), SIZED, "no column 'spk'"),
        (Partner(None, seconds=1e9), SIZED, "The seconds of partner"),
        (Partner(None, name="speaker"), SIZED, "'speaker', which the batch already has"),
        (Partner(None, name="audio"), SIZED, "'audio', which the batch already has"),
        (Partner(None, name="source"), SIZED, "'source_lengths', which the batch already has"),
        (Partner(None, name="speed"), SIZED | {"columns": ["speed"]}, "'speed', which the batch already has"),
        ([VIEWS, Partner(None, name="views")], SIZED, "'views', which the batch already has"),
        (Packed(), SIZED, "needs batch_seconds or batch_tokens"),
        (Packed(), BUDGET | {"seconds": 0.1}, "need seconds=None"),
        (Packed(), BUDGET | {"drop_last": True}, "drop_last does not go"),
        (Packed(), {"batch_seconds": 0.05}, "The longest clip takes"),
        (Packed(), BUDGET | {"collate_fn": Collate(lists=["audio"])}, "cannot keep it as a list"),
        (Packed(), TOKENS | {"collate_fn": Collate(lists=["codes"])}, "cannot keep it as a list"),
        (Packed(), TOKENS | {"columns": ["speaker"]}, "among columns="),
        (Packed(), TOKENS | {"length": "score"}, "must be an array"),
        (Packed(), BUDGET | {"batch_transform": wdsaudio.transforms.LogMel()}, "Packed"),
        (None, SIZED | {"audio": False, "seconds": 1}, "reads none"),
        (None, BUDGET | {"audio": False}, "reads none"),
        (None, SIZED | {"audio": False, "speed": (0.9, 1.1)}, "reads none"),
        (None, SIZED | {"audio": False, "sort": "ascending"}, "reads none"),
        (None, SIZED | {"speed": [2], "fields": {"codes": Field(rate=200)}}, "would shift the audio"),
        (None, SIZED | {"fields": {"label": Field(kind="spans")}}, "holds classes"),
        (None, SIZED | {"fields": {"codes": Field(rate=1e9)}}, "frames a second"),
    ],
)
def test_a_loader_that_cannot_work_is_not_made(clips, rows, options, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        load(clips, rows=rows, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Views, "1 to 64 lengths"),
        (lambda: Views([3, 3]), "a number above 0"),
        (lambda: Groups("speaker", 0), "at least 1"),
        (lambda: Partner("speaker", name=""), "needs a name"),
        (lambda: Field(kind="span"), "'array', 'spans'"),
        (lambda: Field((None, 3), kind="spans"), "takes no shape"),
        (lambda: Field(kind="spans", classes=4), "rate="),
        (lambda: Field(rate=50, classes=4), 'kind="spans"'),
        (lambda: Field(kind="spans", rate=50, classes="cat"), "list of labels"),
        (lambda: Field(kind="spans", rate=50, classes=["cat", "cat"]), "each label once"),
    ],
)
def test_bad_arguments_are_refused_at_once(make, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        make()


def test_a_column_that_some_clips_lack_or_that_takes_a_name(tmp_path):
    wdsaudio.pack([row(0, views=3, room="hall"), row(1, views=5)], tmp_path / "set")
    for rows in (Groups("room", 2), Partner("room")):
        with pytest.raises(wdsaudio.SettingsError, match="no 'room'"):
            load(tmp_path / "set", 2, rows=rows)
    with pytest.raises(wdsaudio.SettingsError, match="'views', which the batch already has"):
        load(tmp_path / "set", 2, rows=VIEWS)
    (batch,) = load(tmp_path / "set", 2)
    assert dict(zip(batch["key"], batch["views"].tolist(), strict=True)) == {key(0): 3, key(1): 5}


def test_tokens_of_a_whole_recording_cannot_measure_its_windows(recordings):
    with pytest.raises(wdsaudio.SettingsError, match="whole recording"):
        load(recordings.windows(0.2), **TOKENS)
