"""What holds for every transform of audio and features."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tests.transforms.samples import PAD, batch, clip, clips
from wdsaudio import transforms as T
from wdsaudio.transforms import _signal


def invert(audio, rng):
    return audio * -rng.random()


MAKERS = {
    "gain": lambda pool: T.Gain(p=0.6),
    "rescale": lambda pool: T.Rescale(3, 1),
    "standard": lambda pool: T.Normalize(),
    "mean": lambda pool: T.Normalize("mean"),
    "peak": lambda pool: T.Normalize("peak", db=-3),
    "rms": lambda pool: T.Normalize("rms", db=-20),
    "lufs": lambda pool: T.Normalize("lufs", db=(-30, -20), max_peak_db=-12),
    "clipping": lambda pool: T.Clipping(p=0.8),
    "low_pass": lambda pool: T.LowPass((1000, 7000), p=0.8),
    "random": lambda pool: T.Random(invert, p=0.6),
    "noise": lambda pool: T.AddNoise(pool("noises"), p=0.8, pool_clips=4, pool_seconds=2),
    "reverb": lambda pool: T.Reverb(pool("rooms"), p=0.8),
    "one_of": lambda pool: T.OneOf(
        [T.Reverb(pool("rooms")), [T.Gain(), T.OneOf([T.Random(invert), T.AddNoise(pool("noises"))])]], p=0.9
    ),
    "whisper": lambda pool: T.WhisperFeatures(8, output="features"),
    "logmel": lambda pool: T.LogMel(),
    "vocoder": lambda pool: T.LogMel(20, win_length=256, hop_length=64, power=1, floor=1e-5),
    "odd_fft": lambda pool: T.LogMel(20, n_fft=401, mel_scale="slaney"),
    "fbank": lambda pool: T.Fbank(dither=0.01),
    "cmvn": lambda pool: T.Compose(T.Fbank(), {"features": T.Normalize()}),
    "specaugment": lambda pool: T.Compose(T.Gain(), T.LogMel(), T.SpecAugment(p=0.7)),
}
LENGTHS = [4000, 1, 150, 399, 400, 560, 2777, 3999]


@pytest.fixture(params=MAKERS)
def transform(request, engine):
    return MAKERS[request.param](request.getfixturevalue)


def outcome(sample):
    return sample.get("features", sample["audio"])


def assert_batch_equals_clips(transform, lengths, channels):
    together = transform(batch(clips(lengths, channels)))
    for row, sample in enumerate(clips(lengths, channels)):
        result = transform(sample)
        alone, padded = outcome(result), outcome(together)[row]
        if "features" in together:
            assert together["features_lengths"][row] == result.get("features_lengths", len(alone))
            assert not padded[len(alone) :].any()
        torch.testing.assert_close(padded[: len(alone)], alone, rtol=0, atol=0)


def test_a_batch_equals_its_clips_bit_for_bit(transform):
    rng = random.Random(0)
    for lengths in [LENGTHS, [1, 2], *([rng.randint(1, 5000) for _ in range(3)] for _ in range(3))]:
        assert_batch_equals_clips(transform, lengths, rng.choice([1, 2]))


@pytest.mark.parametrize("lengths", [LENGTHS, [2000, 2000], [900], [1, 2]])
def test_the_accelerator_path_agrees(transform, lengths, monkeypatch):
    monkeypatch.setattr(_signal, "uses_numpy", lambda tensor: False)
    together = transform(batch(clips(lengths, 2)))
    monkeypatch.undo()
    expected = transform(batch(clips(lengths, 2)))
    # The log of a bin that holds only rounding error, as in the spectrum of one sample, is not comparable.
    view = torch.exp if "features" in expected else torch.clone
    torch.testing.assert_close(view(outcome(together)), view(outcome(expected)), rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("name", MAKERS)
def test_the_work_stays_on_the_batchs_device(name, request):
    """The meta device refuses to mix with the CPU. And no lengths can be read back from it."""
    transform, sample = MAKERS[name](request.getfixturevalue), batch(clips(LENGTHS))
    result = outcome(transform(sample | {"audio": sample["audio"].to("meta")}))
    assert result.is_meta
    assert result.shape == outcome(transform(sample)).shape


def test_gradients_reach_the_real_frames(transform):
    sample = batch(clips([2000, 900, 600]))
    sample["audio"][2] = 0
    audio = sample["audio"].requires_grad_()
    result = outcome(transform(sample))
    (result * torch.linspace(0, 1, result.numel()).reshape(result.shape).square()).sum().backward()
    assert audio.grad.isfinite().all() and audio.grad[0].any() and audio.grad[1, :, :900].any()


def test_padding_neither_changes_nor_leaks(transform):
    bare, padded = transform(clip(3000, seed=4)), transform(clip(3000, 5000, seed=4))
    assert padded["lengths"] == 3000
    assert (padded["audio"][:, 3000:] == PAD).all()
    assert torch.equal(outcome(bare), outcome(padded)[:, :3000])


def test_input_and_global_generators_are_untouched(transform):
    sample = clip(seed=3)  # Its first draw is below every p.
    sample["clean"] = sample["audio"]
    states = torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()
    result = transform(sample)
    assert not torch.equal(outcome(result), sample["audio"])
    assert torch.equal(result["clean"], clip(seed=3)["audio"])
    assert sample["audio"] is sample["clean"]
    assert "features" not in sample
    assert torch.equal(states[0], torch.get_rng_state())
    np.testing.assert_equal(states[1], np.random.get_state()[1:3])
    assert states[2] == random.getstate()


@pytest.mark.parametrize("level", [0.0, 1e-40, 1e-22, 32767.0])
def test_silence_and_extremes_stay_finite(transform, level):
    result = outcome(transform(clip(audio=torch.full((1, 4000), level))))
    assert result.dtype == torch.float32
    assert result.isfinite().all()


@pytest.mark.parametrize("name", MAKERS)
def test_no_default_of_torchs_matters(name, request, engine):
    default, changed = (MAKERS[name](request.getfixturevalue) for _ in range(2))
    expected, sample = outcome(default(clip(seed=3))), clip(seed=3)
    torch.set_default_dtype(torch.float16)
    try:
        with torch.device("meta"), torch.autocast("cpu"):
            found = outcome(changed(sample))
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(found, expected)


def test_threads_and_pickling_change_no_bit(transform):
    def run(function, seed):
        return outcome(function(clip(100_003, seed=seed, epoch_seed=seed % 2)))

    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = [run(transform, seed) for seed in range(4)]
        torch.set_num_threads(3)
        copy = pickle.loads(pickle.dumps(transform))
        with ThreadPoolExecutor(4) as executor:
            found = list(executor.map(run, [copy] * 4, [3, 2, 1, 0]))
    finally:
        torch.set_num_threads(threads)
    assert all(map(torch.equal, found[::-1], expected))
