"""Lengths stay true when a transform or a stage makes audio longer or shorter."""

import numpy as np
import pytest
import torch
import webdataset

from tests.rows.data import load, plain
from wdsaudio import Partner, Views
from wdsaudio import transforms as T

ROWS = [Views(0.03, 0.03, 0.01), Partner(None, name="prompt")]


def first(frames):
    return lambda audio: audio[:, :frames]


def twice(audio):
    return audio.repeat(1, 2)


def shorten_in_place(sample):
    sample["views"][1] = sample["views"][1][:, :100]
    return sample | {"audio": sample["audio"][:, :200], "prompt": sample["prompt"][:, :50]}


def shorten_the_views(sample):
    views = [view[:, :frames] for view, frames in zip(sample["views"], (200, 100, 80), strict=True)]
    return {"__key__": sample["__key__"], "views": views, "prompt": sample["prompt"][:, :50]}


def before_and_after(clips, changes, **options):
    return zip(*(load(clips, 8, **options, **own) for own in ({}, changes)), strict=True)


@pytest.mark.parametrize(
    "changes",
    [
        {"transform": shorten_in_place},
        {"transform": [shorten_in_place, T.Gain(), {"prompt": T.Gain()}]},
        {"transform": {"views": [[first(200), T.Gain()], first(100), None], "prompt": first(50)}},
        {"stages": [webdataset.map(shorten_in_place)]},
        {"stages": [webdataset.map(shorten_the_views)]},
    ],
)
def test_lengths_follow_shortened_views_and_partners(clips, changes):
    most = torch.tensor([200, 100, 80])
    for before, after in before_and_after(clips, changes, rows=ROWS, short="pad"):
        assert [view.shape[-1] for view in after["views"]] == most.tolist()
        assert torch.equal(after["audio"], after["views"][0])
        assert torch.equal(after["views_lengths"], before["views_lengths"].minimum(most))
        assert torch.equal(after["lengths"], after["views_lengths"][:, 0])
        assert torch.equal(after["prompt_lengths"], before["prompt_lengths"].clamp(max=50))


@pytest.mark.parametrize("rows", [{"seconds": 0.03}, {"rows": ROWS}])
def test_a_built_in_step_gets_all_of_a_longer_clip(clips, rows):
    changes = {"transform": [{"audio": twice}, T.Gain((-6, -6))]}
    for before, after in before_and_after(clips, changes, **rows):
        torch.testing.assert_close(after["audio"], before["audio"].repeat(1, 1, 2) * 10 ** (-6 / 20))
        assert (after["lengths"] == 480).all()


@pytest.mark.parametrize("fields", [("clean", "audio"), {"audio", "clean"}])
def test_the_main_audio_need_not_be_named_first(clips, fields):
    def keep(sample):
        return sample | {"clean": sample["audio"], "audio_fields": fields}

    batch = next(iter(load(clips, 8, seconds=0.03, transform=[keep, T.Gain(), {"audio": first(100)}])))
    assert (batch["lengths"] == 100).all() and (batch["clean_lengths"] == 240).all()


@pytest.mark.parametrize("later", [[], [T.Gain()]])
def test_added_zeros_are_padding(clips, later):
    changes = {"transform": [{"audio": lambda audio: torch.nn.functional.pad(audio, (0, 100))}, *later]}
    for before, after in before_and_after(clips, changes):
        assert after["audio"].shape[-1] == before["audio"].shape[-1] + 100
        assert torch.equal(after["lengths"], before["lengths"])


@pytest.mark.parametrize("rows", [{"seconds": 0.03}, {"rows": ROWS}])
def test_one_step_may_cut_the_audio_and_the_next_its_length(clips, rows):
    steps = [
        {"audio": lambda audio: audio[:, 10:]},
        lambda sample: sample | {"lengths": sample["lengths"] - 10},
    ]
    for before, after in before_and_after(clips, {"transform": steps}, short="pad", **rows):
        assert torch.equal(after["lengths"], before["lengths"] - 10)
        assert "views" not in after or torch.equal(after["views_lengths"][:, 0], after["lengths"])


@pytest.mark.parametrize("kind", [torch.tensor, np.array])
def test_the_views_lengths_may_be_an_array(clips, kind):
    def convert(sample):
        return sample | {"views_lengths": kind(sample["views_lengths"])}

    assert plain(load(clips, 8, rows=ROWS, transform=convert)) == plain(load(clips, 8, rows=ROWS))


def test_renamed_audio_keeps_its_lengths(clips):
    stages = [webdataset.rename(other="prompt", wav="audio"), webdataset.map_dict(other=first(200))]
    for before, after in before_and_after(clips, {"stages": stages}, rows=ROWS, short="pad"):
        assert torch.equal(after["other_lengths"], before["prompt_lengths"].clamp(max=200))
        assert "prompt_lengths" not in after
        assert torch.equal(after["wav"], before["audio"]) and torch.equal(after["lengths"], before["lengths"])
        assert all(map(torch.equal, after["views"], before["views"]))
