"""Cases whose results commit 8258e47 recorded in pinned.npz. Never record them again."""

import numpy as np

from tests.transforms.samples import batch, clips
from wdsaudio import transforms as T

CASES = {
    "gain": lambda noises, rooms: T.Gain(p=0.6),
    "rescale": lambda noises, rooms: T.Rescale(3, 1),
    "standard": lambda noises, rooms: T.Normalize(),
    "mean": lambda noises, rooms: T.Normalize("mean"),
    "peak": lambda noises, rooms: T.Normalize("peak", db=-3),
    "rms": lambda noises, rooms: T.Normalize("rms", db=-20),
    "noise": lambda noises, rooms: T.AddNoise(noises, p=0.8),
    "reverb": lambda noises, rooms: T.Reverb(rooms, p=0.8),
    "logmel": lambda noises, rooms: T.LogMel(),
    "slaney": lambda noises, rooms: T.LogMel(23, window_ms=20.1, n_fft=480, mel_scale="slaney"),
    "fbank": lambda noises, rooms: T.Fbank(),
    "dither": lambda noises, rooms: [T.Rescale(100), T.Fbank(40, dither=1.0, window="hamming")],
    "speaker": lambda noises, rooms: [
        T.Reverb(rooms, p=0.4),
        T.AddNoise(noises, p=0.6),
        T.Fbank(),
        {"features": T.Normalize("mean")},
    ],
    "recognition": lambda noises, rooms: [T.Fbank(), {"features": T.Normalize()}, T.SpecAugment(p=0.9)],
}
LENGTHS = [32000, 150, 2777, 9000, 20001, 5000]


def results(name, noises, rooms):
    """Values spread over a mono and a stereo batch, and what each generator would draw next."""
    transform, values, draws = T.Compose(CASES[name](noises, rooms)), [], []
    for channels in (1, 2):
        result = transform(batch(clips(LENGTHS, channels)))
        flat = result.get("features", result["audio"]).numpy().ravel()
        values.append(flat[np.linspace(0, len(flat) - 1, 499).astype(int)])
        draws += [rng.integers(1 << 30) for rng in result["rng"]]
    return np.concatenate(values), np.array(draws)
