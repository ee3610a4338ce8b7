import pytest
import torch

from tests.loading.data import keys_of
from tests.rows.data import CLIPS, assert_true_to_source, frames_of, load, number_of, plain, unchanged
from wdsaudio import Field, Views
from wdsaudio import transforms as T

VIEWS = Views(0.03, 0.03, 0.01)


@pytest.mark.parametrize("short", ["repeat", "pad"])
def test_each_view_is_a_crop_of_its_own(clips, short):
    loader = load(clips, 8, rows=VIEWS, short=short)
    batches = list(loader)
    assert len(set(keys_of(batches))) == loader.stats.clips == CLIPS
    for batch in batches:
        assert_true_to_source(batch)
        assert [view.shape[1:] for view in batch["views"]] == [(1, 240), (1, 240), (1, 80)]
        assert torch.equal(batch["audio"], batch["views"][0])
        for name, lengths in zip(batch["key"], batch["views_lengths"].tolist(), strict=True):
            most = frames_of(number_of(name)) if short == "pad" else 240
            assert lengths == [min(240, most), min(240, most), 80]
    starts = torch.cat([batch["views_start"][batch["source_lengths"] > 400] for batch in batches])
    assert (starts[:, 0] != starts[:, 1]).float().mean() > 0.9


def test_views_change_between_epochs_but_not_with_the_hardware(clips):
    def starts(*loaders):
        batches = [batch for loader in loaders for batch in loader]
        return {k: s for b in batches for k, s in zip(b["key"], b["views_start"].tolist(), strict=True)}

    loader = load(clips, 8, rows=VIEWS)
    first, second = starts(loader), starts(loader)
    assert sum(first[name] != second[name] for name in first) > 55
    assert starts(*(load(clips, 5, rows=VIEWS, rank=rank, world_size=3) for rank in range(3))) == first


def test_a_transform_sees_the_views_that_a_batch_has(clips):
    assert plain(load(clips, 8, rows=VIEWS, transform=unchanged)) == plain(load(clips, 8, rows=VIEWS))


def test_transforms_draw_for_each_view_and_can_leave_one_clean(clips):
    gain = T.Gain((-12, -1))
    before = next(iter(load(clips, 8, rows=VIEWS)))
    after = next(iter(load(clips, 8, rows=VIEWS, transform={"views": [None, gain, gain]})))
    gains = [
        new.norm(dim=-1) / old.norm(dim=-1) for new, old in zip(after["views"], before["views"], strict=True)
    ]
    assert torch.equal(after["audio"], before["audio"]) and (gains[0] == 1).all()
    assert (gains[1] < 0.9).all() and (gains[2] < 0.9).all() and ((gains[1] - gains[2]).abs() > 1e-4).all()


def test_aligned_columns_follow_the_first_view(clips):
    for batch in load(clips.filter(min_seconds=0.03), 8, rows=VIEWS, fields={"codes": Field(rate=200)}):
        assert (40 * batch["codes"][:, 0, 1].long()).tolist() == batch["views_start"][:, 0].tolist()
