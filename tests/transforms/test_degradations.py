import numpy as np
import pytest
import torch

from tests.transforms.samples import RATE, batch, clip, clips, decibels
from wdsaudio import SettingsError
from wdsaudio import transforms as T


def voice(rate, channels=1):
    """Half a second of a gliding buzz, which has no period that a wrong delay could match."""
    time = np.arange(rate // 2 + 7) / rate
    phases = [2 * np.pi * (130 + 40 * channel + 150 * time) * time for channel in range(channels)]
    wave = np.array([sum(np.sin(k * phase) / k for k in range(1, 9)) for phase in phases]) * 0.15
    return clip(len(time), rate=rate, audio=torch.from_numpy(wave).float())


def test_clipping_is_at_a_drawn_level_below_the_peak():
    dry, found = clip()["audio"], T.Clipping((-12, -6), record="db")(clip())
    limit = dry.abs().max() * 10 ** (found["db"] / 20)
    assert -12 <= found["db"] <= -6
    torch.testing.assert_close(found["audio"], dry.clamp(-limit, limit))


@pytest.mark.parametrize("length", [50, 5000])
def test_low_pass_is_scipys_filter_without_its_delay(length, engine):
    signal = pytest.importorskip("scipy.signal")
    found = T.LowPass((2000, 7000), record="hz")(clip(length, channels=2))
    taps = signal.firwin(257, found["hz"], window=("kaiser", 8), fs=RATE)
    expected = [np.convolve(dry, taps)[128 : 128 + length] for dry in clip(length, channels=2)["audio"]]
    np.testing.assert_allclose(found["audio"], expected, atol=1e-6)


def test_low_pass_stops_what_it_says_and_nothing_past_the_rate():
    tone = torch.sin(2 * torch.pi * 3170 / RATE * torch.arange(4000.0, dtype=torch.float64))[None].float()
    assert decibels(T.LowPass(3000)(clip(audio=tone))["audio"][:, 200:-200]) < -80
    torch.testing.assert_close(T.LowPass(9000)(clip())["audio"], clip()["audio"])


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (8000, 2), (44100, 2), (20000, 3), (96000, 1)])
@pytest.mark.parametrize("codec", ["mp3", "opus"])
def test_a_codec_keeps_length_and_timing_to_the_sample(codec, rate, channels):
    dry = voice(rate, channels)["audio"]
    found = T.Codec(codec, 96)(voice(rate, channels))["audio"]
    assert found.shape == dry.shape and found.dtype == torch.float32
    errors = {lag: decibels((found.roll(lag, 1) - dry)[:, 50:-50]) - decibels(dry) for lag in range(-3, 4)}
    assert min(errors, key=errors.get) == 0 and -80 < errors[0] < -18
    assert decibels(found[:, -100:]) == pytest.approx(decibels(dry[:, -100:]), abs=2)


@pytest.mark.parametrize("codec", ["mp3", "opus"])
def test_fewer_bits_do_more_harm(codec):
    low, high = (
        decibels(T.Codec(codec, kbps)(voice(RATE))["audio"] - voice(RATE)["audio"]) for kbps in (8, 64)
    )
    assert low > high + 3


@pytest.mark.parametrize(("rate", "kbps"), [(16000, 64), (16000, 320), (44100, 192), (44100, 320)])
def test_mp3_keeps_the_level(rate, kbps):
    assert decibels(T.Codec("mp3", kbps)(voice(rate))["audio"]) == pytest.approx(
        decibels(voice(rate)["audio"]), abs=0.05
    )


def test_mu_law_is_g711(tmp_path):
    soundfile = pytest.importorskip("soundfile")
    samples = np.arange(-32764, 32768, 4, dtype=np.int16)  # G.711 has 14 bits.
    soundfile.write(tmp_path / "a.wav", samples, 8000, "ULAW")
    audio = torch.from_numpy(samples / np.float32(32768))[None]
    found = T.Codec("mulaw")(clip(len(samples), audio=audio))["audio"][0]
    np.testing.assert_array_equal(found, soundfile.read(tmp_path / "a.wav", dtype="float32")[0])


@pytest.mark.parametrize("codec", ["mp3", "opus", "mulaw"])
def test_a_codec_gives_a_batch_what_it_gives_its_clips(codec):
    step, lengths = T.Codec(codec, p=0.9), [1, 900, 3000]
    assert torch.equal(step(batch(clips(lengths)))["audio"], batch(list(map(step, clips(lengths))))["audio"])
    assert step(clip(audio=torch.zeros(1, 4000)))["audio"].abs().max() < 1e-3
    with pytest.raises(SettingsError, match="runs on the CPU"):
        T.Codec(codec)(clip(audio=torch.zeros(1, 4000, device="meta")))
