import pickle
import shutil

import numpy as np
import pytest
import torch

import wdsaudio
from tests.transforms.samples import RATE, clip, decibels
from wdsaudio import transforms as T
from wdsaudio.transforms._pool import Pool


def added(transform, sample):
    return (transform(sample)["audio"] - sample["audio"])[:, : sample["lengths"]]


def pooled(pool, seed):
    rng = np.random.default_rng(0)
    return {wave.tobytes(): wave for wave in (pool.drawing(seed, RATE)(rng, RATE) for _ in range(100))}


def test_the_ratio_is_measured_on_real_frames(noises):
    fixed, ranged = T.AddNoise(noises, 10), T.AddNoise(wdsaudio.Dataset(noises), (0, 20))
    ratios = []
    for seed in range(60):
        sample = clip(3000, 9000, channels=2, seed=seed)
        signal = decibels(sample["audio"][:, :3000])
        assert signal - decibels(added(fixed, sample)) == pytest.approx(10, abs=1e-3)
        ratios.append(signal - decibels(added(ranged, sample)))
    assert 0 <= min(ratios) < 3
    assert 17 < max(ratios) <= 20


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_noise_keeps_its_pitch_at_any_rate(pack_waves, rate):
    tone = pack_waves([0.5 * np.sin(2 * np.pi * 1000 * np.arange(44100) / 22050)], 22050)
    noise = added(T.AddNoise(tone), clip(rate, rate=rate))
    assert torch.fft.rfft(noise[0]).abs().argmax() == 1000


def test_short_noise_is_repeated(pack_waves):
    noise = added(T.AddNoise(pack_waves([np.linspace(-0.5, 0.5, 100)])), clip())
    torch.testing.assert_close(noise[:, 100:], noise[:, :-100])
    assert noise.std() > 0


@pytest.mark.parametrize("kind", [T.AddNoise, T.Reverb])
def test_silence_on_either_side_changes_nothing(kind, pack_waves, noises):
    assert not kind(noises)(clip(audio=torch.zeros(1, 4000)))["audio"].any()
    silent = pack_waves([np.zeros(1), np.zeros(500)], 48000)
    for seed in range(6):
        assert added(kind(silent), clip(seed=seed)).abs().max() < 1e-6


@pytest.mark.parametrize("length", [1, 30, 700, 5000])
def test_reverb_is_a_convolution_aligned_at_the_peak(pack_waves, length):
    response = np.random.default_rng(0).normal(0, 0.05, 1000)
    response[200] = -0.9
    dry = clip(length, channels=2)["audio"]
    wet = np.stack([np.convolve(channel, response)[200 : 200 + length] for channel in dry.numpy()])
    wet *= np.sqrt(dry.square().mean().item() / np.mean(wet**2))
    found = T.Reverb(pack_waves([response]))(clip(length, channels=2))["audio"]
    np.testing.assert_allclose(found, wet, atol=1e-5)


def test_the_pool_is_bounded_and_follows_the_seed(pack_waves):
    rng = np.random.default_rng(0)
    source = pack_waves([rng.normal(0, 0.1, length) for length in [800, 4000, 16000, 40000] * 3])
    pool = Pool(source, 5, 1.5, None, from_start=False)
    first = pooled(pool, 0)
    for seed in range(1, 6):
        waves = pooled(pool, seed)
        assert len(waves) == 5
        assert sum(map(len, waves.values())) <= 1.5 * RATE
        assert waves.keys() != first.keys()
    assert pooled(pool, 0).keys() == first.keys()


def test_only_the_longest_clips_are_cut_and_responses_keep_their_start(pack_waves):
    ramps = [np.linspace(0.5, 0, length, dtype=np.float32) for length in (1600, 32000, 48000)]
    waves = pooled(Pool(pack_waves(ramps), 10, 2.1, None, from_start=True), 0)
    assert waves.keys() == {ramp[:16000].tobytes() for ramp in ramps}


def test_a_pickle_holds_no_audio(noises):
    for source in (noises, wdsaudio.Dataset(noises)):
        transform = T.AddNoise(source)
        for seed in range(20):
            transform(clip(seed=seed))
        assert len(pickle.dumps(transform)) < 10_000


def test_the_source_is_opened_on_first_use(tmp_path):
    transform = T.Reverb(tmp_path / "absent")
    with pytest.raises(wdsaudio.Error, match="absent"):
        transform(clip())


def test_an_empty_source_is_explained(noises):
    with pytest.raises(wdsaudio.SettingsError):
        T.AddNoise(wdsaudio.Dataset(noises).filter(min_seconds=100))(clip())


def test_a_damaged_source_is_not_skippable(pack_waves, tmp_path):
    source = shutil.copytree(pack_waves([np.full(20000, 0.5)]), tmp_path / "copy")
    (shard,) = source.glob("*.tar")
    data = bytearray(shard.read_bytes())
    data[40000] ^= 1
    shard.write_bytes(data)
    with pytest.raises(wdsaudio.SettingsError, match=shard.name):
        T.AddNoise(source)(clip())


@pytest.mark.parametrize("kind", [T.AddNoise, T.Reverb])
def test_without_a_pool_every_clip_is_drawn_within_the_memory(kind, pack_waves):
    source = pack_waves(list(np.random.default_rng(0).normal(0, 0.1, (40, 1600))))
    small, large = kind(source, pool_clips=None, pool_seconds=0.5), kind(source, pool_clips=None)
    results = set()
    for seed in range(300):
        sample = clip(1600) | {"rng": np.random.default_rng(seed), "epoch_seed": seed // 100}
        result = small(sample)["audio"]
        assert sum(map(len, small._pool._waves.values())) <= 0.5 * RATE
        assert torch.equal(result, large(sample | {"rng": np.random.default_rng(seed)})["audio"])
        change = result - sample["audio"]
        results.add(change.sign().numpy().tobytes()[:400])
    assert len(results) == 40


def test_without_a_pool_only_a_stretch_of_a_long_noise_is_read(pack_waves):
    ramp = np.linspace(0, 1, 60 * RATE, dtype=np.float32)
    pool, rng = Pool(pack_waves([ramp]), None, 1, None, from_start=False), np.random.default_rng(0)
    stretches = [pool.drawing(0, RATE)(rng, 8000) for _ in range(60)]
    starts = [int(np.searchsorted(ramp, stretch[0])) for stretch in stretches]
    for start, stretch in zip(starts, stretches, strict=True):
        assert 8000 <= len(stretch) < 8200 and np.array_equal(stretch, ramp[start : start + len(stretch)])
    assert min(starts) < 5 * RATE and max(starts) > 55 * RATE


def test_a_pool_is_read_once_while_it_fits(noises, monkeypatch):
    reads, read = [], wdsaudio.Dataset.read
    monkeypatch.setattr(wdsaudio.Dataset, "read", lambda *given: reads.append(given[1:]) or read(*given))
    whole, cut = Pool(noises, 256, 1800, None, from_start=False), Pool(noises, 256, 2, None, from_start=False)
    assert [len(pooled(whole, seed)) for seed in range(3)] == [6] * 3 and len(reads) == 6
    pooled(cut, 0)
    reads.clear()
    assert len(pooled(cut, 0)) == 6 and not reads
