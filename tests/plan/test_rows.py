"""How good groups, packed batches and partners are. test_properties.py holds that they are exact."""

from functools import partial

import numpy as np
import pytest

from tests.plan.arrays import RATE, Data, cursors, epoch_of, mixture, planner, real_clips, real_rows
from wdsaudio._plan.partners import AnyClip, SameValue
from wdsaudio._plan.position import StepShape
from wdsaudio._plan.schedules.groups import InGroups
from wdsaudio._plan.schedules.packed import EndToEnd
from wdsaudio._plan.schedules.sliding import ByCount


def spoken(clips_by_speaker, block=16, grouped=True):
    speakers = np.repeat(np.arange(len(clips_by_speaker)), clips_by_speaker)
    return Data(
        [len(speakers)], block, None, speakers if grouped else np.random.default_rng(0).permutation(speakers)
    )


def grouped_by_four(data, mixed=None, **rules):
    return planner(data, partial(InGroups, values=data.speaker_of, size=4), mixed, **rules)


def batches_of(planned, shape, epoch=0):
    return [batch for own in epoch_of(planned, shape, epoch) for batch in own]


@pytest.mark.parametrize("grouped", [True, False])
@pytest.mark.parametrize("world_size", [1, 2, 4])
@pytest.mark.parametrize(
    "clips",
    [[64] * 8, [30] * 9, [400] * 12, [200, *[20] * 90], list(range(1, 120))],
    ids=lambda clips: str(len(clips)),
)
def test_a_batch_holds_different_speakers_where_it_can(clips, world_size, grouped):
    data = spoken(clips, grouped=grouped)
    for epoch in range(2):
        batches = batches_of(grouped_by_four(data, buffer=100), StepShape(world_size, 1, 32, 1), epoch)
        assert all(len(set(data.speaker_of(batch.clips))) == len(batch.clips) // 4 for batch in batches)
        assert sum((~real_rows(batch)).sum() for batch in batches) == sum(-count % 4 for count in clips)


def test_groups_change_between_epochs_and_speakers_meet_many_others():
    data = spoken([40] * 30)
    epochs = [batches_of(grouped_by_four(data), StepShape(2, 1, 16, 1), epoch) for epoch in range(2)]
    first, second = ({frozenset(g) for b in each for g in b.clips.reshape(-1, 4).tolist()} for each in epochs)
    assert len(first & second) < 0.02 * len(first)
    met = {int(other) for b in epochs[0] if 0 in (found := data.speaker_of(b.clips)) for other in found}
    assert len(met) > 10


def test_filler_repeats_other_clips_of_the_speaker_where_there_are_some():
    data = spoken([5, 1])
    groups = [
        sorted(g)
        for b in batches_of(grouped_by_four(data), StepShape(1, 1, 4, 1))
        for g in [b.clips.tolist()]
    ]
    assert sorted(len(set(group)) for group in groups) == [1, 4, 4] and [5] * 4 in groups


@pytest.mark.parametrize("count", [None, 300, 2000])
def test_drop_last_gives_full_batches_of_whole_groups(count):
    data = spoken([3, 9, 50, 50, 77, 120, 131, 200])
    planned, shape = (
        grouped_by_four(data, mixture(data.pools(), count=count), drop_last=True),
        StepShape(2, 1, 8, 1),
    )
    epochs = [batches_of(planned, shape, epoch) for epoch in range(6)]
    assert {len(each) for each in epochs} == {2 * cursors(planned, shape)[0].epoch_steps()}
    assert all(real_rows(batch).sum() == 8 for each in epochs for batch in each)
    assert len(real_clips(epochs[0])) > (count or 640) - 8 * 3 - 16
    if count is None:
        assert all(np.bincount(real_clips(each)).max() == 1 for each in epochs)
        assert len(set(real_clips([batch for each in epochs for batch in each]))) > 630


def test_uneven_ranks_take_their_own_steps_of_groups():
    data = spoken([4, 4, 4, 4, 3])
    planned, shape = grouped_by_four(data, even=False), StepShape(2, 1, 8, 1)
    ranks = epoch_of(planned, shape)
    assert (
        [len(own) for own in ranks] == [cursor.epoch_steps() for cursor in cursors(planned, shape)] == [2, 1]
    )
    assert sorted(real_clips(ranks[0] + ranks[1])) == list(range(19))


def test_groups_of_grouped_storage_keep_each_block_on_one_rank_for_a_short_time():
    data = spoken([160] * 400, block=32)
    planned, shape = grouped_by_four(data), StepShape(4, 1, 64, 1)
    ranks = epoch_of(planned, shape)
    span = cursors(planned, shape)[0].plan().neighbour_steps
    reads = {
        (rank, b.step // span, block)
        for rank, own in enumerate(ranks)
        for b in own
        for block in b.clips // 32
    }
    assert len(reads) < 2 * 2000


def read_speech(count):
    """Lengths like LibriSpeech's: most from 10 to 17 s, the rest from 1.5 s up, and a few of up to 35 s."""
    rng = np.random.default_rng(0)
    seconds = np.where(rng.random(count) < 0.75, rng.uniform(10, 17, count), rng.uniform(1.5, 10, count))
    seconds[::200] = rng.uniform(17, 35, len(seconds[::200]))
    return (seconds * RATE).astype(np.int64)


@pytest.mark.parametrize("by_length", [False, True])
@pytest.mark.parametrize(("world_size", "count"), [(1, None), (8, None), (2, 9000)])
def test_packed_batches_are_95_percent_full(world_size, count, by_length):
    lengths = np.sort(read_speech(20_000)) if by_length else read_speech(20_000)
    data = Data([20_000], 16, lengths, None)
    planned = planner(data, EndToEnd, mixture(data.pools(), count=count))
    sums = [
        lengths[batch.clips].sum() for batch in batches_of(planned, StepShape(world_size, 1, 200 * RATE, 1))
    ]
    assert max(sums) <= 200 * RATE and np.mean(sums) > (0.93 if count and by_length else 0.95) * 200 * RATE


def test_packed_batches_change_between_epochs():
    planned = planner(Data([400], 4, read_speech(400), None), EndToEnd)
    first, second = (
        {
            frozenset(batch.clips.tolist())
            for batch in batches_of(planned, StepShape(1, 1, 200 * RATE, 1), epoch)
        }
        for epoch in range(2)
    )
    assert not first & second


def partners(data, pairing, epoch=0):
    batches = batches_of(planner(data, ByCount, pairings=(pairing,)), StepShape(1, 1, 50, 1), epoch)
    clips = real_clips(batches)
    return np.concatenate([batch.partners[0] for batch in batches])[np.argsort(clips)]


def test_a_partner_is_in_the_clips_block_when_speakers_are_stored_together():
    data = spoken([64] * 20)
    first, second = (
        partners(data, SameValue("p", data.pools(), data.speaker_of), epoch) for epoch in range(2)
    )
    assert (first // 16 == np.arange(1280) // 16).all() and np.mean(first == second) < 0.12


def test_a_partner_is_any_clip_of_the_speaker_when_they_are_not():
    data = spoken([10] * 60, grouped=False)
    pairing = SameValue("p", data.pools(), data.speaker_of)
    found = {int(partners(data, pairing, epoch)[0]) for epoch in range(60)}
    assert found == set(np.flatnonzero(data.speakers == data.speakers[0]).tolist()) - {0}


def test_any_clip_can_be_a_partner_over_the_epochs():
    data = spoken([400], block=4)
    assert len({int(partners(data, AnyClip("p", data.pools(), 20), epoch)[0]) for epoch in range(60)}) > 40
