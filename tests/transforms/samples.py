"""Samples and batches shaped as a Loader hands them to transforms."""

import numpy as np
import pytest
import torch

RATE = 16000
PAD = 0.25  # Not zero, so that padding which leaks or changes shows.


def clip(length=4000, frames=None, channels=1, seed=0, epoch_seed=7, rate=RATE, **columns):
    audio = torch.full((channels, frames or length), PAD)
    wave = np.random.default_rng([seed, 1]).normal(0.01, 0.1, (channels, length))
    audio[:, :length] = torch.from_numpy(wave)
    context = {"sample_rate": rate, "epoch_seed": epoch_seed, "audio_fields": ("audio",)}
    own = {"audio": audio, "lengths": length, "key": f"clip{seed}", "rng": np.random.default_rng(seed)}
    return own | context | columns


def clips(lengths, channels=1):
    return [clip(length, max(lengths), channels, seed) for seed, length in enumerate(lengths)]


def batch(samples):
    return samples[0] | {
        "audio": torch.stack([sample["audio"] for sample in samples]),
        "lengths": torch.tensor([sample["lengths"] for sample in samples]),
        "key": [sample["key"] for sample in samples],
        "rng": [sample["rng"] for sample in samples],
    }


def decibels(audio):
    return 10 * audio.double().square().mean().log10().item()


def bursts(rate, channels):
    """Four seconds of a hum with noise: loud, silent, too soft for the relative gate, and loud again."""
    rng, time = np.random.default_rng(0), np.arange(4 * rate) / rate
    levels = np.array([0.3, 0.2, 0, 0, 0.02, 0.02, 0.1, 0.3])[(time * 2).astype(int)]
    noise = rng.normal(0, 0.3, (channels, len(time)))
    return ((noise + np.sin(2 * np.pi * 60 * time)) * levels / np.arange(1, channels + 1)[:, None]).astype(
        "f4"
    )


def reference_loudness(audio, rate):
    """pyloudnorm's meter, at the one rate for which the standard gives its filters."""
    meter = pytest.importorskip("pyloudnorm").Meter(48000, filter_class="DeMan")
    resample = pytest.importorskip("scipy.signal").resample  # By FFT, which loses nothing of the top.
    return meter.integrated_loudness(resample(audio.T.astype(np.float64), audio.shape[1] * 48000 // rate))
