"""Features, convolution, noise, levels and masks."""

from unittest import mock

import numpy as np
import torch

from wdsaudio import transforms as T
from wdsaudio.transforms._pool import Pool


def _batch(lengths, channels):
    audio = np.random.default_rng(0).normal(0, 0.1, (len(lengths), channels, max(lengths))).astype(np.float32)
    rngs = [np.random.default_rng(row) for row in range(len(lengths))]
    return {
        "audio": torch.from_numpy(audio),
        "lengths": lengths,
        "rng": rngs,
        "sample_rate": 16000,
        "epoch_seed": 0,
    }


def _waves(pool, dataset, pieces):
    rng = np.random.default_rng(pieces[0].position)
    shapes = [(rng.choice([1, piece.channels]), int(40000 ** rng.random())) for piece in pieces]
    return [rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]


def make_calls():
    small = {"bins": 5, "window_ms": 2.1, "hop_ms": 1}
    levels = [T.Gain(), *map(T.Normalize, ["standard", "mean"])]
    on_features = {"features": [*levels, T.SpecAugment(), T.SpecAugment(fill=0)]}
    mixing = [T.AddNoise("noises"), T.Keep("dry"), T.Reverb("rooms", early={"dry": 0.001})]
    source = mock.Mock(durations=np.ones(1000))
    with (
        mock.patch.object(np, "empty", np.zeros),
        mock.patch.multiple(Pool, _opened=lambda _: source, _waves_of=_waves),
    ):
        for channels in 1, 2:
            features = [
                T.LogMel(**small, n_fft=42, power=channels),
                T.Fbank(**small, dither=0.1),
                T.Fbank(**small),
            ]
            T.Compose(mixing, levels, features, on_features)(_batch([201, 1, 50], channels))
        T.WhisperFeatures(4)(_batch([300], 1))
        T.Compose(mixing, levels, T.LogMel(), T.Fbank(), on_features)(_batch([20001, 700], 1))
        T.WhisperFeatures()(_batch([5000], 2))
