"""The resampler, against soxr at its HQ setting."""

import numpy as np
import pytest
import soxr

from wdsaudio import _kernel
from wdsaudio._base.frames import output_frames

from .clips import by_libsndfile, decoded, signal
from .reads import Read, fill, needs_kernel, random_span

pytestmark = needs_kernel

RATES = [(rate, 16000) for rate in (8000, 11025, 12000, 22050, 24000, 32000, 44100, 48000, 96000, 192000)]
RATES += [(16000, rate) for rate in (8000, 22050, 24000, 44100, 48000)]
RATES += [(44100, 48000), (48000, 44100), (44100, 24000), (44100, 32000), (44100, 8000), (4000, 48000)]
SPEEDS = [(round(16000 * speed), 16000) for speed in (0.9, 0.95, 1.05, 1.1)] + [(8800, 16000), (43200, 16000)]


def check(reads):
    for read, audio in zip(reads, fill(reads), strict=True):
        source = decoded(read.data)[:, read.fields.get("origin", 0) :][:, : read.fields.get("frames")]
        whole = np.pad(
            soxr.resample(source.T, *read.rates).T, [(0, 0), (0, 1)]
        )  # soxr may end a frame early.
        expected = whole[:, read.start :][:, : audio.shape[1]]
        np.testing.assert_allclose(audio, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("rates", RATES + SPEEDS, ids=str)
def test_full_scale_signals_from_start_to_end(rates):
    random = np.random.default_rng(rates)
    reads = []
    for name in "noise", "square", "steps":
        data = by_libsndfile(signal(name, 16, 1, int(random.integers(9000, 12_000)), random), 16, "WAV")
        total = output_frames(decoded(data).shape[1], *rates)
        spans = [(0, total), (0, 1), (3, 40), (60, 300), (total - 200, 200), (total - 1, 1)]
        reads += [random_span(data, random, rates=rates), *(Read(data, *span, rates) for span in spans)]
    check(reads)


@pytest.mark.parametrize("rates", [(8000, 16000), (44100, 16000), (32000, 16000), (14400, 16000)], ids=str)
def test_clips_shorter_than_the_filter(rates):
    random = np.random.default_rng(0)
    files = [by_libsndfile(signal("noise", 16, 1, frames, random), 16, "WAV") for frames in range(1, 400, 7)]
    check([Read(data, rates=rates) for data in files])


@pytest.mark.parametrize(("format", "channels", "frames"), [("FLAC", 2, 600_000), ("WAV", 40, 40_000)])
def test_long_reads_are_cut_into_pieces(format, channels, frames):
    data = by_libsndfile(signal("noise", 16, channels, frames, np.random.default_rng(0)), 16, format)
    check([Read(data, rates=(44100, 16000)), Read(data, 1001, rates=(17600, 16000))])


def test_a_segment_hears_nothing_of_the_audio_around_it():
    data = by_libsndfile(signal("noise", 16, 2, 20_000, np.random.default_rng(0)), 16)
    check([Read(data, rates=rates, fields={"origin": 5001, "frames": 7000}) for rates in RATES[:3]])


@pytest.mark.parametrize("rates", [(16001, 16000), (17 * 1000, 16000), (768_000, 8000)], ids=str)
def test_awkward_rates_are_left_to_soxr(rates):
    assert _kernel.resampling_filter(*rates) is None
