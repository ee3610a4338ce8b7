import pickle
import shutil
from functools import partial

import numpy as np
import pytest
import torch

import wdsaudio
from tests.storage.servers import WebServer
from tests.transforms.samples import RATE, batch, clip, clips, decibels
from wdsaudio import transforms as T
from wdsaudio.transforms import _pool
from wdsaudio.transforms._pool import Pool


def added(transform, sample):
    return (transform(sample)["audio"] - sample["audio"])[:, : sample["lengths"]]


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
def test_a_silent_clip_stays_silent_and_a_silent_source_is_refused(kind, pack_waves, noises):
    assert not kind(noises)(clip(audio=torch.zeros(1, 4000)))["audio"].any()
    with pytest.raises(wdsaudio.SettingsError, match="digital silence"):
        kind(pack_waves([np.zeros(1), np.zeros(500)], 48000))(clip())


def test_digital_silence_in_a_noise_is_drawn_again(pack_waves):
    bark = np.concatenate([np.random.default_rng(0).normal(0, 0.1, 5000), np.zeros(50000)])
    transform = T.AddNoise(pack_waves([bark, np.zeros(9000)], 22050), 10)
    for seed in range(40):
        sample = clip(seed=seed)
        assert decibels(sample["audio"]) - decibels(added(transform, sample)) == pytest.approx(10, abs=1e-3)


@pytest.mark.parametrize("length", [1, 30, 700, 5000])
def test_reverb_is_a_convolution_aligned_at_the_peak(pack_waves, length):
    response = np.random.default_rng(0).normal(0, 0.05, 1000)
    response[200] = -0.9
    dry = clip(length, channels=2)["audio"]
    wet = np.stack([np.convolve(channel, response)[200 : 200 + length] for channel in dry.numpy()])
    wet *= np.sqrt(dry.square().mean().item() / np.mean(wet**2))
    found = T.Reverb(pack_waves([response]))(clip(length, channels=2))["audio"]
    np.testing.assert_allclose(found, wet, atol=1e-5)


def test_a_pickle_holds_no_audio(noises):
    for source in (noises, wdsaudio.Dataset(noises)):
        transform = T.AddNoise(source)
        for seed in range(20):
            transform(clip(seed=seed))
        assert len(pickle.dumps(transform)) < 10_000


@pytest.mark.parametrize("kind", [T.AddNoise, T.Reverb])
def test_a_pickle_holds_no_secret(kind):
    options = {"endpoint": "http://127.0.0.1:9", "access_key_id": "dummy", "secret_access_key": "hunter2"}
    assert b"hunter2" not in pickle.dumps(kind("s3://bucket/noise", storage_options=options))
    assert b"hunter2" not in pickle.dumps(kind("http://ann:hunter2@127.0.0.1:9/noise"))


def test_a_remote_source_gives_the_same_bits(noises, tmp_path):
    with WebServer(tmp_path / "root") as server:
        shutil.copytree(noises, server.folder / "noises")
        found = T.AddNoise(f"{server.endpoint}/noises", pool_clips=1)(batch(clips([900] * 8)))["audio"]
    assert torch.equal(found, T.AddNoise(noises)(batch(clips([900] * 8)))["audio"])


def test_the_source_is_opened_on_first_use(tmp_path):
    transform = T.Reverb(tmp_path / "absent")
    with pytest.raises(wdsaudio.Error, match="absent"):
        transform(clip())


def test_a_folder_of_loose_files_is_told_how_to_pack_it(noises):
    with pytest.raises(wdsaudio.SettingsError, match=r"must be packed. Pass wdsaudio.pack\("):
        T.AddNoise(noises.parent)(clip())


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
def test_one_epoch_draws_every_clip_and_the_limits_change_no_bit(kind, pack_waves):
    source = pack_waves(list(np.random.default_rng(0).normal(0, 0.1, (300, 64))))
    kind = partial(kind, snr_db=0) if kind is T.AddNoise else kind
    few, brief, usual = kind(source, pool_clips=3), kind(source, pool_seconds=0.1), kind(source)

    def changed(transform, count):
        rngs = list(map(np.random.default_rng, range(count)))
        audio = clip(64)["audio"].repeat(count, 1, 1)
        return transform({"audio": audio, "rng": rngs, "sample_rate": RATE, "epoch_seed": 0})["audio"]

    results = changed(usual, 3000)
    assert len(results.unique(dim=0)) == 300
    assert torch.equal(changed(few, 50), results[:50]) and torch.equal(changed(brief, 50), results[:50])
    assert len(few._pool._waves) == 3
    assert 0 < sum(wave.size for wave in brief._pool._waves.values()) <= 0.1 * RATE


@pytest.mark.parametrize(("frames", "most"), [(8000, 10 * RATE), (12 * RATE, 40 * RATE)])
def test_all_of_a_long_noise_is_drawn_but_only_a_piece_is_read(pack_waves, frames, most):
    ramp = np.linspace(0.1, 1, 60 * RATE, dtype=np.float32)
    drawn = Pool(pack_waves([ramp]), None, 1, None).draw(
        [np.random.default_rng(0)] * 60, RATE, 1, [frames] * 60
    )
    starts = [int(np.searchsorted(ramp, wave[0, start])) for wave, start, _ in drawn]
    for place, (wave, start, _) in zip(starts, drawn, strict=True):
        assert wave.size <= most and np.array_equal(
            wave[0, start : start + frames], ramp[place : place + frames]
        )
    assert min(starts) < 5 * RATE and max(starts) + frames > 55 * RATE


def test_a_source_that_fits_is_read_once(noises, monkeypatch):
    reads, read = [], _pool._read
    monkeypatch.setattr(_pool, "_read", lambda *given: reads.append(given[1]) or read(*given))
    transform = T.AddNoise(noises)
    for seed in range(60):
        transform(clip(seed=seed, epoch_seed=seed))
    assert len(reads) == 6
