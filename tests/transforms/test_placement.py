"""Wherever a loader runs the steps, it gives what running them as written would."""

import threading

import numpy as np
import pytest
import torch

import wdsaudio
from wdsaudio import transforms as T
from wdsaudio._batch.batch import Batch


@pytest.fixture(scope="module")
def speech(pack_waves):
    rng = np.random.default_rng(2)
    waves = [rng.normal(0, 0.1, length) for length in rng.integers(300, 9000, 10)]
    return pack_waves(waves, pitch=[[1, 2, n] for n in range(10)], views=list(range(10)))


def load(source, **settings):
    with wdsaudio.Loader(source, 4, **{"num_workers": 0, "columns": ["pitch"]} | settings) as loader:
        return list(loader)


def assert_same(found, expected):
    assert [batch.pop("key") for batch in found] == [batch["key"] for batch in expected]
    expected = [{name: value for name, value in batch.items() if name != "key"} for batch in expected]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"seconds": 0.3, "short": "pad", "channels": 2},
        {"pad_to_multiple": 640, "collate_fn": wdsaudio.Collate({"audio": 0.5})},
        {"rows": wdsaudio.Views(0.3, 0.2, 0.3), "short": "pad"},
        {"rows": wdsaudio.Partner(None, seconds=0.1, name="other")},
    ],
)
@pytest.mark.parametrize("whisper", [False, True])
def test_built_in_steps_need_no_dict_for_each_clip(speech, noises, rooms, settings, whisper, monkeypatch):
    steps = [
        T.OneOf([T.Reverb(rooms), T.AddNoise(noises)], p=0.8),
        {"other" if isinstance(settings.get("rows"), wdsaudio.Partner) else "audio": T.Gain()},
        {
            "audio": [
                T.WhisperFeatures(4) if whisper else T.Fbank(dither=0.01),
                T.Normalize(),
                T.SpecAugment(),
            ]
        },
    ]
    expected = load(speech, transform=[*steps, dict], **settings)
    monkeypatch.delattr(Batch, "samples")
    found = load(speech, transform=steps, **settings)
    for batch in found + expected:
        batch.pop("other_key", None)
    assert_same(found, expected)


@pytest.mark.parametrize(
    "collate",
    [wdsaudio.Collate(-3), wdsaudio.Collate({"features": 0}), wdsaudio.Collate(concatenate="features")],
)
def test_collation_still_decides_about_features(speech, collate):
    expected = load(speech, transform=[T.Fbank(), dict], collate_fn=collate)
    assert_same(load(speech, transform=T.Fbank(), collate_fn=collate), expected)


def test_leading_steps_run_in_the_workers_and_the_rest_does_not(speech, monkeypatch):
    threads = {}

    def note(name, sample):
        threads.setdefault(name, set()).add(threading.current_thread() is threading.main_thread())
        return sample

    for kind in T.Gain, T.Rescale:
        run = kind._run
        monkeypatch.setattr(kind, "_run", lambda step, *given, run=run: run(step, *note(type(step), given)))
    load(speech, batch_transform=[T.Gain(), lambda batch: note("own", batch), T.Rescale(2)], num_workers=2)
    assert threads == {T.Gain: {False}, "own": {True}, T.Rescale: {True}}


@pytest.mark.parametrize("workers", [{"num_workers": 2}, {"num_workers": 1, "worker_type": "process"}])
def test_the_rest_goes_on_with_the_same_generators(speech, workers):
    def draw(batch):
        assert type(batch["rng"]) is list
        return batch | {"drawn": torch.tensor([rng.random() for rng in batch["rng"]])}

    steps = [T.Gain(p=0.5), T.WhisperFeatures(4), draw, {"input_features": T.SpecAugment()}]
    expected = load(speech, transform=T.Gain(), batch_transform=[dict, *steps])
    assert_same(load(speech, transform=T.Gain(), batch_transform=steps, **workers), expected)


@pytest.mark.parametrize("inference", [False, True])
def test_no_step_reads_lengths_back_from_the_device(speech, noises, inference):
    """Nothing can be read from the meta device."""
    steps = [T.AddNoise(noises), T.Fbank(), {"features": T.Normalize()}, T.SpecAugment()]
    with torch.inference_mode(inference):
        batches = load(speech, batch_transform=steps if inference else [*steps, dict, *steps], device="meta")
    assert [batch["features"].shape for batch in batches] == [
        batch["features"].shape for batch in load(speech, batch_transform=steps)
    ]


def test_an_added_audio_field_keeps_its_lengths_after_collation(speech):
    def add(sample):
        doubled = sample["audio"].repeat(1, 2)
        return sample | {"v": doubled, "audio_fields": ("audio", "v")}

    steps = {"v": [T.Rescale(2, 1), T.Fbank()]}
    batches = load(speech, transform=add, batch_transform=steps)
    assert all(torch.equal(batch["v_lengths"], 2 * batch["lengths"]) for batch in batches)
    assert_same(batches, load(speech, transform=[add, steps]))


@pytest.mark.parametrize("where", ["transform", "batch_transform"])
class TestViews:
    def gains(self, speech, where, steps):
        """[clips, views]"""
        settings = {"rows": wdsaudio.Views(0.3, 0.3, 0.1), "short": "pad"}
        gains = []
        for changed, clean in zip(
            load(speech, **{where: steps}, **settings), load(speech, **settings), strict=True
        ):
            assert torch.equal(changed["audio"], changed["views"][0])
            pairs = zip(changed["views"], clean["views"], strict=True)
            gains.append(torch.stack([new.norm(dim=(1, 2)) / old.norm(dim=(1, 2)) for new, old in pairs], 1))
        return torch.cat(gains)

    @pytest.mark.parametrize(
        "steps", [T.Gain(), {"views": T.Gain()}, T.Random(lambda audio, rng: audio * rng.random())]
    )
    def test_each_view_draws_for_itself(self, speech, where, steps):
        gains = self.gains(speech, where, steps)
        assert len(gains.round(decimals=5).unique()) == 30 and (gains != 1).all()

    def test_each_view_may_have_its_own_steps_or_none(self, speech, where):
        steps = {"views": [T.Rescale(2), None, [T.Rescale(2), lambda audio: audio * 4]]}
        assert self.gains(speech, where, steps).tolist() == [[2, 1, 8]] * 10

    def test_the_audio_stays_the_first_view(self, speech, where):
        steps = [
            lambda sample: sample | {"audio": sample["audio"] * 2},
            lambda sample: sample | {"views": [view * 2 for view in sample["views"]]},
        ]
        assert self.gains(speech, where, steps).tolist() == [[4, 2, 2]] * 10

    def test_each_view_gets_features_of_its_real_frames(self, speech, where):
        steps = [T.LogMel(), {"features": T.Normalize()}]
        for batch in load(speech, rows=wdsaudio.Views(0.5, 0.1), short="pad", **{where: steps}):
            assert torch.equal(batch["features"], batch["views_features"][0])
            assert torch.equal(batch["views_features_lengths"], 1 + batch["views_lengths"] // 160)
            for view, audio in enumerate(batch["views"]):
                alone = {"audio": audio, "lengths": batch["views_lengths"][:, view], "key": batch["key"]}
                expected = T.Compose(steps)(alone | {"sample_rate": 16000})["features"]
                assert torch.equal(batch["views_features"][view], expected)

    @pytest.mark.parametrize(
        ("entries", "message"),
        [([T.Gain()], "1 entries, but there are 3 views"), ([T.Fbank(), None, None], "Only some")],
    )
    def test_mistakes_are_explained(self, speech, where, entries, message):
        with pytest.raises(wdsaudio.SettingsError, match=message):
            self.gains(speech, where, {"views": entries})

    def test_a_stored_column_may_be_called_views(self, speech, where):
        steps = {"views": [lambda count: count + 1, lambda count: count * 2]}
        batches = load(speech, columns=["views"], **{where: steps})
        assert sorted(torch.cat([batch["views"] for batch in batches]).tolist()) == list(range(2, 22, 2))


def test_no_feature_frame_spans_two_packed_clips(speech):
    packed = {"batch_seconds": 1, "rows": wdsaudio.Packed(), "columns": []}
    with pytest.raises(wdsaudio.SettingsError, match=r"Fbank in batch_transform=.*Move it to transform="):
        wdsaudio.Loader(speech, batch_transform=[dict, T.Fbank()], **packed)
    with wdsaudio.Loader(
        speech, transform=T.Fbank(), batch_transform={"features": T.Rescale(2)}, **packed
    ) as loader:
        batches = list(loader)
    assert sum(len(batch["key"]) for batch in batches) == 10 > len(batches)
    for batch in batches:
        for row, audio in enumerate(batch["audio"][0].split(batch["cu_seqlens"].diff().tolist(), 1)):
            expected = 2 * T.Fbank()({"audio": audio, "sample_rate": 16000})["features"]
            assert torch.equal(batch["features"][row, : batch["features_lengths"][row]], expected)
