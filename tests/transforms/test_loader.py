"""The transforms inside a real Loader, and the examples of the manual."""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import wdsaudio
from wdsaudio import transforms as T
from wdsaudio._batch.batch import generators_of

MANUAL = Path(__file__).parents[2] / "docs" / "transforms.md"


@pytest.fixture(scope="module")
def speech(pack_waves):
    rng = np.random.default_rng(2)
    waves = [rng.normal(0, 0.1, length) for length in rng.integers(2000, 40000, 8)]
    return pack_waves(waves, text=["Yes no", "maybe"] * 4)


def load(source, **settings):
    loader = wdsaudio.Loader(source, batch_size=4, seconds=None, sample_rate=16000, **settings)
    return [(batch["features"], batch["features_lengths"]) for _ in range(2) for batch in loader]


def test_workers_change_no_bit(speech, noises, rooms):
    augment = [T.Reverb(rooms, p=0.7), T.AddNoise(wdsaudio.Dataset(noises), pool_clips=3), T.Gain()]
    transform = [augment, T.Fbank(dither=0.001), {"features": T.Normalize()}, T.SpecAugment()]
    expected = load(speech, transform=transform, num_workers=0)
    for workers in ({"num_workers": 3}, {"num_workers": 1, "worker_type": "process"}):
        torch.testing.assert_close(load(speech, transform=transform, **workers), expected, rtol=0, atol=0)


def test_generators_differ_by_row_and_stream_and_can_spawn_and_be_pickled():
    def firsts(generators):
        return [rng.random() for rng in generators]

    draws = np.array([0, 1, 2**32, 2**64 - 1], np.uint64)
    rngs = generators_of(draws) + generators_of(draws, 1)
    assert firsts(pickle.loads(pickle.dumps(rngs))) == firsts(rngs) != firsts(rngs)
    assert len({*firsts(rngs), *firsts(rngs[0].spawn(2) + rngs[0].spawn(2))}) == 12
    assert firsts(generators_of(draws)[3].spawn(2)) == firsts(generators_of(draws[3:])[0].spawn(2))


def test_features_are_the_same_before_and_after_collation(speech):
    transform = {"audio": [T.Normalize("rms"), T.LogMel(), T.Normalize()]}
    after = load(speech, batch_transform=transform, collate_fn=wdsaudio.Collate({"audio": 0.5}))
    torch.testing.assert_close(after, load(speech, transform=transform), rtol=0, atol=0)


def test_the_manuals_examples(speech, noises, rooms, tmp_path, monkeypatch):
    for name, source in {"speech": speech, "noises": noises, "rooms": rooms}.items():
        shutil.copytree(source, tmp_path / "shards" / name)
    monkeypatch.chdir(tmp_path)
    loading, mapping, one_of, pairs, views, own = re.findall(
        r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL
    )
    names = {}

    def run(example, **settings):
        exec(example, names)
        loader = wdsaudio.Loader(
            speech, batch_size=8, transform=names["transform"], **settings or {"seconds": 1}
        )
        return next(iter(loader))

    exec(loading, names)
    assert names["batch"]["features"].shape == (8, 298, 80)
    assert sorted(run(mapping, seconds=None)["tokens"].tolist()) == [[0, 0]] * 4 + [[1, 2]] * 4
    changed, clean = run(one_of)["audio"], run("transform = None")["audio"]
    assert 4 <= (changed != clean).any(2).sum() <= 8
    viewed = run(views, rows=wdsaudio.Views(1, 0.5))
    assert torch.equal(viewed["audio"], clean)
    assert [features.shape for features in viewed["views_features"]] == [(8, 98, 80), (8, 48, 80)]
    assert run(pairs)["snr"].shape == (8,)
    assert run(own)["backwards"].shape == (8, 1, 16000)
