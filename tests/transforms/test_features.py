import numpy as np
import pytest
import torch
import torchaudio

from tests.transforms.samples import batch, clip, clips
from wdsaudio import transforms as T


@pytest.mark.parametrize("length", [1030, 4000, 4159, 4160])
@pytest.mark.parametrize(
    ("rate", "ours", "theirs"),
    [
        (16000, {}, {"n_fft": 512, "win_length": 400, "hop_length": 160}),
        (8000, {}, {"n_fft": 256, "win_length": 200, "hop_length": 80}),
        (
            16000,
            {"n_fft": 401, "low_hz": 50},
            {"n_fft": 401, "win_length": 400, "hop_length": 160, "f_min": 50},
        ),
        (24000, *[{"win_length": 1000, "hop_length": 256, "n_fft": 1024, "power": 1}] * 2),
        (
            22050,
            {"window_ms": 1024 / 22.05, "hop_ms": 256 / 22.05, "high_hz": 8000, "mel_scale": "slaney"},
            {"n_fft": 1024, "hop_length": 256, "f_max": 8000, "mel_scale": "slaney", "norm": "slaney"},
        ),
    ],
)
def test_log_mel_is_torchaudios(rate, ours, theirs, length):
    sample = clip(length, rate=rate)
    expected = torchaudio.transforms.MelSpectrogram(rate, n_mels=80, **theirs)(sample["audio"][0]).T
    torch.testing.assert_close(T.LogMel(**ours)(sample)["features"].exp(), expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("window", ["povey", "hamming", "hanning", "rectangular"])
@pytest.mark.parametrize(
    ("rate", "length"), [(16000, 400), (16000, 4079), (16000, 4080), (22050, 5000), (8000, 900)]
)
def test_fbank_is_kaldis(window, rate, length):
    sample = T.Rescale(32768)(clip(length, rate=rate))
    expected = torchaudio.compliance.kaldi.fbank(
        sample["audio"], num_mel_bins=80, sample_frequency=rate, window_type=window
    )
    torch.testing.assert_close(T.Fbank(window=window)(sample)["features"], expected, rtol=0, atol=5e-3)


def test_dither_has_kaldis_level():
    silence = torch.zeros(1, 48000)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        expected = torchaudio.compliance.kaldi.fbank(silence, num_mel_bins=80, dither=2.0)
    found = T.Fbank(dither=2.0)(clip(48000, audio=silence))["features"]
    assert found.mean().item() == pytest.approx(expected.mean().item(), abs=0.05)


def test_lengths_of_a_batch():
    sample = batch(clips([399, 400, 559, 560, 1600]))
    assert T.Fbank()(sample)["features_lengths"].tolist() == [0, 1, 1, 2, 8]
    result = T.LogMel(40, output="mel")(sample)
    assert result["mel_lengths"].tolist() == [3, 3, 4, 4, 11]
    assert result["mel"].shape == (5, 11, 40)


def test_channels_are_averaged():
    stereo = clip(channels=2)
    mono = clip(audio=stereo["audio"].mean(0, keepdim=True))
    assert torch.equal(T.Fbank()(stereo)["features"], T.Fbank()(mono)["features"])


def test_one_instance_serves_several_rates():
    shared = T.LogMel()
    for rate in (16000, 8000, 16000):
        assert torch.equal(shared(clip(rate=rate))["features"], T.LogMel()(clip(rate=rate))["features"])


def test_masks_are_whole_stripes_of_every_allowed_width_and_place():
    augment = T.SpecAugment(freq_masks=1, freq_width=3, time_masks=1, time_fraction=0.25, fill=0)
    bands, runs = [], []
    for seed in range(300):
        masked = augment(clip(1, seed=seed, features=torch.ones(20, 8)))["features"].numpy() == 0
        bands.append(masked.all(0))
        runs.append(masked.all(1))
        assert (masked == bands[-1] | runs[-1][:, None]).all()
    assert set(np.sum(bands, 1)) == set(range(4))
    assert set(np.sum(runs, 1)) == set(range(6))
    assert np.any(bands, 0).all()
    assert np.any(runs, 0).all()


def test_masks_are_filled_with_the_mean():
    features = torch.arange(400.0).reshape(50, 8)
    result = T.SpecAugment()(clip(features=features))["features"]
    assert result[result != features].unique().tolist() == [199.5]
