import shutil

import numpy as np
import pytest
import torch
import webdataset

import wdsaudio
from tests.loading.data import RATE, loaders
from tests.rows.data import (
    CLIPS,
    assert_true_to_source,
    codes,
    frames_of,
    key,
    load,
    number_of,
    plain,
    row,
    unchanged,
)
from tests.rows.dialogues import DIALOGUES, TURNS, make_dialogues, sequences_of
from tests.rows.test_damage import damage
from wdsaudio import Groups, Packed, Partner, Sequences

TOKENS = {"batch_tokens": 250, "length": "codes"}


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    return make_dialogues(tmp_path_factory.mktemp("talks") / "set")


def delivered(batches):
    return sorted(turns for batch in batches for turns in sequences_of(batch))


@pytest.mark.parametrize(
    "options", [{"batch_size": 3}, {"batch_size": 2, "bucket": True}, {"batch_seconds": 1.2}, TOKENS]
)
def test_each_sequence_comes_once_whole_and_in_order(talks, options):
    loader = load(talks, rows=DIALOGUES, **options)
    batches = list(loader)
    assert delivered(batches) == TURNS and len(batches) == len(loader) and loader.stats.clips == CLIPS
    for batch in batches:
        assert_true_to_source(batch)
        offsets = batch["sequence_offsets"]
        assert offsets.dtype == torch.int64 and len(offsets) - 1 <= options.get("batch_size", CLIPS)
        lengths = batch["codes_lengths" if "length" in options else "lengths"].split(offsets.diff().tolist())
        room = len(lengths) * max(map(sum, lengths))
        assert room <= options.get("batch_tokens", options.get("batch_seconds", np.inf) * RATE)
    assert plain(load(talks, rows=DIALOGUES, transform=unchanged, **options)) == plain(batches)


@pytest.mark.parametrize("options", [{"batch_seconds": 1, "pad_to_multiple": 8}, TOKENS | {"audio": False}])
def test_packed_rows_have_the_bounds_of_clips_and_of_sequences(talks, options):
    batches = list(load(talks, rows=[DIALOGUES, Packed()], **options))
    assert delivered(batches) == TURNS
    length_of = (lambda n: len(codes(n))) if "length" in options else lambda n: -(-frames_of(n) // 8) * 8
    for batch in batches:
        bounds = batch["cu_seqlens"][batch["sequence_offsets"]]
        expected = [sum(length_of(number_of(name)) for name in turns) for turns in sequences_of(batch)]
        assert bounds.diff().tolist() == expected and bounds[-1] <= options.get("batch_tokens", RATE)


def test_totals_count_the_clips_of_all_ranks(talks):
    ranks = loaders(
        talks, 3, batch_size=2, rows=DIALOGUES, step_multiple=4, speed=(0.9, 1.1), columns=["speed"]
    )
    for batches in zip(*ranks, strict=True):
        lengths = torch.cat([batch["lengths"][~batch["filler"]] for batch in batches])
        assert {loader.totals() for loader in ranks} == {(len(lengths), int(lengths.sum()))}
        for batch in batches:
            speeds = batch["speed"].split(batch["sequence_offsets"].diff().tolist())
            assert all(len(own.unique()) == 1 for own in speeds)


def test_a_clip_without_a_value_is_a_sequence_by_itself_and_values_count_within_a_dataset(talks, tmp_path):
    wdsaudio.pack([{"id": key(CLIPS), "codes": codes(CLIPS)}], tmp_path / "text")
    wdsaudio.pack([row(CLIPS + 1, dialogue="d0", turn=0), row(CLIPS + 2), row(CLIPS + 3)], tmp_path / "more")
    batches = load([talks, tmp_path / "text", tmp_path / "more"], **TOKENS, rows=DIALOGUES, columns=["codes"])
    assert delivered(batches) == TURNS + [[key(CLIPS + at)] for at in range(4)]


def test_each_turn_gets_a_partner_of_its_own(talks):
    for batch in load(talks, 3, rows=[DIALOGUES, Partner("speaker", 0.01, columns=["speaker"])]):
        assert_true_to_source(batch)
        assert batch["partner_speaker"] == batch["speaker"]


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_damaged_clip_costs_its_whole_sequence(talks, tmp_path, drop_last):
    folder = shutil.copytree(talks._selections[0].index.store.locate(""), tmp_path / "set")
    damage(folder, {TURNS[4][1]})
    options = {"batch_size": 4, "rows": DIALOGUES, "drop_last": drop_last}
    loader, whole = load(folder, **options, on_error="skip"), delivered(load(talks, **options))
    batches = list(loader)
    assert delivered(batches) == [turns for turns in whole if turns != TURNS[4]] and loader.stats.skips == 1
    assert not drop_last or {len(batch["sequence_offsets"]) for batch in batches} == {5}


def test_stages_cannot_mix_sequences_up(talks):
    assert delivered(load(talks, 3, rows=DIALOGUES, stages=[webdataset.shuffle(99, seed=1)])) == TURNS


def test_a_clip_that_is_too_long_takes_its_sequence_with_it(talks):
    batches = load(talks, 3, rows=DIALOGUES, max_seconds=900 / RATE, too_long="drop")
    fitting = [turns for turns in TURNS if max(frames_of(number_of(name)) for name in turns) <= 900]
    assert delivered(batches) == fitting != TURNS


def test_a_state_is_refused_once_the_sequences_have_changed(talks, tmp_path):
    folder = shutil.copytree(talks._selections[0].index.store.locate(""), tmp_path / "set")
    state = load(folder, 3, rows=DIALOGUES).state_dict()
    with pytest.raises(wdsaudio.StateError, match="rows"):
        load(folder, 3).load_state_dict(state)
    wdsaudio.annotate(folder, [{"key": TURNS[4][0], "turn": 99}])
    with pytest.raises(wdsaudio.StateError, match="rows"):
        load(folder, 3, rows=DIALOGUES).load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_seconds": 0.2}, r"longest sequence takes 0\.\d+ s.*Raise batch_seconds"),
        (TOKENS | {"batch_tokens": 30}, r"longest sequence has \d+ tokens.*Raise batch_tokens"),
        ({"batch_size": 2, "seconds": 1}, "keeps whole clips"),
        ({"batch_size": 2, "rows": [DIALOGUES, Groups("speaker", 2)]}, "keeps whole clips"),
        ({"batch_size": 2, "rows": [DIALOGUES, Partner(None)]}, "no single clips"),
        ({"batch_size": 2, "rows": Sequences("talk", order="turn")}, "no column 'talk'"),
        ({"batch_size": 2, "rows": Sequences("dialogue", order="speaker")}, "needs a number in 'speaker'"),
        ({"batch_size": 2, "rows": Sequences("dialogue", order="score")}, "order is not known"),
    ],
)
def test_what_cannot_work_is_refused(talks, options, message):
    with pytest.raises(wdsaudio.SettingsError, match=message):
        load(talks, **{"rows": DIALOGUES} | options)


def test_a_choice_that_holds_a_part_of_a_sequence_is_refused(talks):
    with pytest.raises(wdsaudio.SettingsError, match=r"only a part of 1 of the sequences.*by='dialogue'"):
        load(talks.select([*TURNS[2], *TURNS[3][1:]]), 2, rows=DIALOGUES)
    sides = [load(side, 2, rows=DIALOGUES) for side in talks.split(0.4, by="dialogue")]
    assert delivered(batch for side in sides for batch in side) == TURNS
