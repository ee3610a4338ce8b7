from collections import Counter

import pytest

from tests.loading.data import keys_of, loaders
from tests.rows.data import CLIPS, assert_true_to_source, load, plain, unchanged
from wdsaudio import Groups, Partner, Views

GROUPS = Groups("speaker", 4)


def groups_of(batch, column="key"):
    return [batch[column][at : at + 4] for at in range(0, len(batch["key"]), 4)]


@pytest.mark.parametrize("world_size", [1, 2, 5])
def test_runs_share_a_speaker_and_each_clip_comes_once(clips, world_size):
    ranks = loaders(clips, world_size, batch_size=12, seconds=0.02, rows=GROUPS)
    epochs = [list(loader) for loader in ranks]
    assert {len(own) for own in epochs} == {len(ranks[0])}
    batches = [batch for own in epochs for batch in own]
    assert Counter(keys_of(batches)) == Counter(clips.column("key").tolist())
    for batch in batches:
        assert_true_to_source(batch)
        speakers = groups_of(batch, "speaker")
        assert all(group == group[:1] * 4 for group in speakers)
        assert len({group[0] for group in speakers}) == len(speakers)
    # Four speakers have nine clips, and three have eight.
    assert sum(loader.stats.clips for loader in ranks) == CLIPS
    assert sum(loader.stats.fillers for loader in ranks) == sum(int(b["filler"].sum()) for b in batches) >= 12


def test_groups_change_between_epochs(clips):
    loader = load(clips, 12, seconds=0.02, rows=GROUPS)
    first, second = ({frozenset(group) for batch in loader for group in groups_of(batch)} for _ in range(2))
    assert len(first & second) < len(first) / 4


def test_drop_last_leaves_out_the_remainders_in_place_of_filler(clips):
    batches = list(load(clips, 8, seconds=0.02, rows=GROUPS, drop_last=True))
    assert [len(batch["key"]) for batch in batches] == [8] * 7
    assert len(set(keys_of(batches))) == 56


def test_groups_go_with_views_partners_and_transforms(clips):
    rows = [GROUPS, Views(0.02, 0.01), Partner("label", 0.01)]
    batches = list(load(clips, 8, rows=rows))
    for batch in batches:
        assert_true_to_source(batch)
    assert plain(load(clips, 8, rows=rows, transform=unchanged)) == plain(batches)
