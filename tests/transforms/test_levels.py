import numpy as np
import pytest
import torch

from tests.transforms.samples import batch, bursts, clip, clips, decibels, reference_loudness
from wdsaudio import transforms as T


def test_gain_covers_its_range_at_its_probability():
    gain = T.Gain((-12, -2), p=0.25)
    samples = [clip(50, seed=seed) for seed in range(400)]
    changes = np.array([decibels(gain(sample)["audio"]) - decibels(sample["audio"]) for sample in samples])
    applied = changes[changes != 0]
    assert 75 < len(applied) < 125
    assert -12 <= applied.min() < -11
    assert -3 < applied.max() <= -2


def test_probability_zero_changes_nothing():
    assert torch.equal(T.Gain(p=0)(clip())["audio"], clip()["audio"])


def test_rescale():
    assert torch.equal(T.Rescale(32768, -1)(clip())["audio"], clip()["audio"] * 32768 - 1)


def test_levels_are_set_for_the_clip_as_a_whole():
    audio = clip(channels=2)["audio"] * torch.tensor([[1], [0.1]])
    peak = T.Normalize("peak")(clip(audio=audio))["audio"]
    assert torch.equal(peak, audio / audio.abs().max())
    rms = T.Normalize("rms", db=-23)(clip(audio=audio))["audio"]
    assert decibels(rms) == pytest.approx(-23, abs=1e-4)
    assert decibels(rms[0]) - decibels(rms[1]) == pytest.approx(decibels(audio[0]) - decibels(audio[1]))


@pytest.mark.parametrize("shape", [(50,), (50, 8), (50, 2, 4)])
def test_arrays_are_standardised_over_time(shape):
    array = np.random.default_rng(0).normal(5, 3, shape)
    array.flags.writeable = False
    result = T.Compose({"array": T.Normalize()})({"array": array})["array"]
    np.testing.assert_allclose(result, (array - array.mean(0)) / array.std(0), atol=1e-5)


@pytest.mark.parametrize("mode", ["standard", "mean", "peak", "rms"])
def test_silence_stays_silent(mode):
    assert not T.Normalize(mode)({"audio": np.zeros((1, 100), np.float32)})["audio"].any()


def test_the_features_of_silence_normalise_to_zero():
    transform = T.Compose({"audio": [T.Fbank(), T.Normalize()]})
    assert not transform(clip(48000, audio=torch.zeros(1, 48000)))["features"].any()


@pytest.mark.parametrize("mode", ["peak", "rms", "lufs"])
def test_near_silence_is_not_raised_unless_that_is_asked_for(mode):
    hiss = clip(16000)["audio"] * 0.002  # Its peak is -62 dB.
    assert torch.equal(T.Normalize(mode)(clip(16000, audio=hiss))["audio"], hiss)
    assert decibels(T.Normalize(mode)(clip(16000, audio=hiss * 4))["audio"]) > -30
    assert T.Normalize("peak", silence_db=None)(clip(16000, audio=hiss))["audio"].abs().max() == 1


def test_a_level_is_drawn_from_its_range_and_peaks_are_limited():
    levels = T.Normalize("rms", db=(-30, -10), record="level")(batch(clips([900] * 30)))
    assert list(map(decibels, levels["audio"])) == pytest.approx(levels["level"].tolist(), abs=1e-3)
    assert -30 <= levels["level"].min() < -26 and -14 < levels["level"].max() <= -10
    assert T.Normalize("lufs", db=-5, max_peak_db=-6)(clip())["audio"].abs().max() == pytest.approx(10**-0.3)


@pytest.mark.parametrize(("rate", "channels"), [(48000, 2), (44100, 1), (16000, 5), (8000, 1)])
def test_loudness_agrees_with_a_reference_meter(rate, channels, engine):
    audio = torch.from_numpy(bursts(rate, channels))
    found = T.Normalize("lufs")(clip(audio.shape[1], rate=rate, audio=audio))["audio"]
    assert reference_loudness(found.numpy(), rate) == pytest.approx(-23, abs=0.1)


def test_the_standards_own_tone_and_a_clip_shorter_than_a_block():
    """A sine of 997 Hz at full scale in one channel has -3.01 LUFS."""
    for frames in 48000, 10000:
        tone = torch.sin(2 * torch.pi * 997 / 48000 * torch.arange(frames))[None]
        found = T.Normalize("lufs", db=-3.01)(clip(frames, rate=48000, audio=tone))["audio"]
        assert found.abs().max() == pytest.approx(1, abs=0.002)
