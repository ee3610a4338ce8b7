"""A rendered span is the same stretch of the whole clip, mixed, resampled and fitted."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr

from tests.audio.files import Clip, by_libsndfile, example, sound
from wdsaudio._audio import decode, decode_span, render_reads
from wdsaudio._audio.rendering import render_plainly
from wdsaudio._audio.samples import as_floats
from wdsaudio._base.frames import output_frames
from wdsaudio._batch.cropping import Crops, aim, crops_of
from wdsaudio._kernel import READ


def rendered(clip, length, start=0, channels=1, rates=None, repeat=False):
    """By the kernel where it can, and checked against the plain Python path."""
    rate, out_rate = rates or (clip.layout.rate,) * 2
    total = output_frames(clip.layout.frames, rate, out_rate)
    reads = np.zeros(1, READ)
    crops = Crops(*np.array([[total], [start], [length if repeat else min(length, total)]]))
    aim(reads, np.array([clip.layout.frames]), np.array([rate]), out_rate, crops, np.array([length]))
    # Rows are padded by 2 frames, and the 3 after those are not the read's to touch.
    reads["width"], reads["out_stride"], reads["out_channels"], reads["pad"] = (
        length + 2,
        length + 5,
        channels,
        -7,
    )
    samples = decode_span(
        clip.layout, clip.read, int(reads[0]["source_start"]), int(reads[0]["source_stop"]), True
    )
    batch, plain = np.full((2, channels, length + 5), np.nan, np.float32)
    render_reads(reads, [samples], [batch], out_rate)
    render_plainly(reads[0], as_floats(samples), plain, out_rate)
    np.testing.assert_allclose(batch, plain, rtol=0, atol=0 if rate == out_rate else 5e-6)
    assert np.isnan(batch[:, length + 2 :]).all() and (batch[:, length : length + 2] == -7).all()
    return batch[:, :length], length if repeat else int(reads[0]["count"])


@pytest.mark.parametrize(
    "rates",
    [
        *[(rate, 16000) for rate in (8000, 11025, 14400, 17600, 22050, 24255, 35467, 39690, 44100, 48000)],
        *[(16000, 44100), (44100, 48000), (1000, 8001), (768000, 8000), (192000, 11025), (16001, 16000)],
    ],
    ids=str,
)
def test_resampled_spans_match_the_whole(rates):
    frames = min(300_000, 300_000 * rates[0] // rates[1])
    audio = np.random.default_rng(0).uniform(-1, 1, (1, frames)).astype(np.float32)
    clip = Clip(by_libsndfile(audio, subtype="FLOAT"))
    whole = soxr.resample(audio[0], *rates, quality="HQ")
    assert len(whole) == output_frames(frames, *rates)
    rng = random.Random(0)
    spare = len(whole) - 1000
    for start in (0, 1, 127, spare - 1, spare, *(rng.randrange(spare) for _ in range(5))):
        out, count = rendered(clip, 1000, start, rates=rates)
        assert count == 1000
        np.testing.assert_allclose(out[0], whole[start : start + 1000], rtol=0, atol=5e-6)


@pytest.mark.parametrize("kind", ["wav", "wav24", "flac", "mp3", "m4a", "ogg"])
@pytest.mark.parametrize("channels", [1, 2])
def test_every_decoder_mixes_and_resamples(kind, channels):
    clip = Clip(example(kind, channels=2))
    audio = decode(clip.layout, clip.read)
    audio = audio.mean(axis=0, keepdims=True) if channels == 1 else audio
    np.testing.assert_allclose(rendered(clip, 9000, 777, channels)[0], audio[:, 777:9777], rtol=0, atol=1e-7)
    whole = soxr.resample(audio.T, clip.layout.rate, 22050).T
    out, _ = rendered(clip, 9000, 30001, channels, (clip.layout.rate, 22050))
    np.testing.assert_allclose(out, whole[:, 30001:39001], rtol=0, atol=5e-6)


@pytest.mark.parametrize("rates", [(8000, 8000), (8000, 16000), (48000, 8000)])
def test_short_clips_are_tiled_or_padded(rates):
    rng = random.Random(0)
    for frames in (1, 2, 3, 100, 999):
        audio = sound(frames + 3000, 2)[:, 3000:]
        clip = Clip(by_libsndfile(audio))
        total = output_frames(frames, *rates)
        whole = np.zeros((2, total), np.float32)
        known = soxr.resample(audio.T, *rates).T
        whole[:, : known.shape[1]] = known
        for start in (0, 0, rng.randrange(total), total):
            length = rng.randint(1, 4 * total)
            out, _ = rendered(clip, length, 0, 2, rates, repeat=True)
            np.testing.assert_allclose(out, whole[:, np.arange(length) % total], rtol=0, atol=5e-6)
            out, count = rendered(clip, length, start, 2, rates)
            assert count == whole[:, start : start + length].shape[1]
            np.testing.assert_allclose(out[:, :count], whole[:, start:][:, :count], rtol=0, atol=5e-6)
            assert not out[:, count:].any()


@pytest.mark.parametrize(
    ("source", "weights"),
    [
        (1, [[1], [1], [1]]),
        (2, [[1, 0], [0, 1]]),
        (2, [[1, 0], [0, 1], [1, 0]]),
        (6, [[1 / 6] * 6]),
        (3, [[2 / 3, 0, 1 / 3], [0, 2 / 3, 1 / 3]]),
        (6, [[1 / 3, 0, *[1 / 6] * 4], [0, 1 / 3, *[1 / 6] * 4]]),
    ],
)
@pytest.mark.parametrize("container", ["WAV", "FLAC"])
def test_channel_rule(source, weights, container):
    audio = sound(6000, source)
    out, _ = rendered(Clip(by_libsndfile(audio, container=container)), 6000, channels=len(weights))
    np.testing.assert_allclose(out, np.array(weights) @ audio, rtol=0, atol=2e-7)


def test_threads_and_order_change_no_bit():
    clips = [Clip(example(kind, channels)) for kind in ("wav", "flac", "mp3", "ogg") for channels in (1, 2)]
    jobs = [(clip, start, rate) for clip in clips for start in (0, 9999) for rate in (16000, 22050)]

    def run(job):
        clip, start, rate = job
        return rendered(clip, 8000, start, rates=(clip.layout.rate, rate))[0].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, jobs[::-1]))[::-1] == [run(job) for job in jobs]


def test_output_frames():
    frames, rates = np.array([1, 3, 44100, 2**32 - 1]), np.array([48000, 32000, 44100, 1000])
    expected = [1, 2, 16000, (2**32 - 1) * 16]
    assert output_frames(frames, rates, 16000).tolist() == expected
    assert [
        output_frames(int(n), int(rate), 16000) for n, rate in zip(frames, rates, strict=True)
    ] == expected


def crop_start(rule, spare, draw, step=1):
    return crops_of(np.array([100 + spare]), 100, np.array([draw], np.uint64), rule, step, True).starts[0]


def test_crop_start():
    assert {crop_start("random", 3, draw) for draw in range(2**64 - 50, 2**64)} == {0, 1, 2, 3}
    assert {crop_start("random", 11, draw, step=4) for draw in range(50)} == {0, 4, 8}
    assert (crop_start("center", 11, 7), crop_start("center", 11, 7, step=4)) == (5, 4)
    assert crop_start("start", 11, 7) == crop_start("random", 0, 7) == 0
