"""Opus through libopus in the kernel: its rates, its lengths, its seeks, and FFmpeg in its absence."""

import random
from functools import cache

import numpy as np
import pytest
import soxr

import wdsaudio
from tests.audio.files import Clip, by_ffmpeg, opus_with, sound
from tests.audio.reads import kernel_arguments
from wdsaudio import _kernel
from wdsaudio._audio import decode, decode_bytes, decode_read, decode_span, render_reads
from wdsaudio._base.errors import DataError
from wdsaudio._base.frames import output_frames
from wdsaudio._kernel import opus as binding

needs_libopus = pytest.mark.skipif(not _kernel.decodes_opus(), reason="needs the kernel and libopus")
QUICK = {"compression_level": "0"}


@cache
def voice(seconds):
    """At 16 kHz: vowels of up to 0.7 s whose pitch glides, between hisses, each at a level of its own."""
    rng, parts = np.random.default_rng(0), []
    while sum(map(len, parts)) < 16000 * seconds:
        pitch = np.linspace(*rng.uniform(110, 200, 2), rng.integers(1600, 11000))
        phase = 2 * np.pi * pitch.cumsum() / 16000
        vowel = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 18))
        parts += vowel * np.hanning(len(vowel)) ** 0.3 * rng.uniform(0.03, 0.3), rng.normal(0, 0.01, 2000)
    return np.concatenate(parts)[None, : int(16000 * seconds)].astype(np.float32)


@cache
def made(mode, seconds=8):
    rate, bit_rate, encoding = {
        "speech": (16000, 32000, {"application": "voip", "compression_level": "3"}),
        "speech, 60 ms": (16000, 20000, {"application": "voip", "frame_duration": "60"}),
        "hybrid": (48000, 24000, {"application": "voip"}),
        "music": (48000, 96000, {"application": "lowdelay"}),
    }[mode]
    return by_ffmpeg(
        soxr.resample(voice(seconds).T, 16000, rate).T, rate, "ogg", "libopus", bit_rate, QUICK | encoding
    )


def by_kernel(clip, out_rate, start=0, count=None):
    count = count or output_frames(clip.layout.frames, 48000, out_rate) - start
    arguments = kernel_arguments(clip, out_rate, start, count)
    _kernel.run("fill", *arguments)
    assert arguments[1] == b"\0", "the kernel left the read to Python"
    return arguments[2][0]


def decibels(error, reference):
    return 10 * np.log10(np.square(error).sum() / np.square(reference).sum() + 1e-30)


def packed(folder, *files):
    wdsaudio.pack([{"id": str(number), "audio": data} for number, data in enumerate(files)], folder)
    return folder


def batch_of(source, size, **options):
    with wdsaudio.Loader(source, size, **{"num_workers": 0, "shuffle": False} | options) as loader:
        return next(iter(loader))


@needs_libopus
@pytest.mark.parametrize(
    ("out_rate", "decoder_rate"),
    [(8000, 8000), (11025, 12000), (16000, 16000), (22050, 24000), (24000, 24000), (32000, 48000)],
)
def test_libopus_runs_at_the_loaders_rate_or_the_next_above(out_rate, decoder_rate):
    clip = Clip(made("music"))
    assert kernel_arguments(clip, out_rate, 0, 100)[0]["rate"] == decoder_rate
    expected = soxr.resample(decode_bytes(clip.data)[0][0], 48000, out_rate)
    assert (
        decibels(by_kernel(clip, out_rate)[0] - expected, expected) < -30
    )  # A frame late gives -23 at best.


@needs_libopus
@pytest.mark.parametrize("mode", ["speech", "hybrid", "music"])
def test_libopus_is_as_close_to_the_source_as_ffmpeg(mode):
    source, by_ffmpeg = voice(8)[0], soxr.resample(decode_bytes(made(mode))[0][0], 48000, 16000)
    assert decibels(by_kernel(Clip(made(mode)), 16000)[0] - source, by_ffmpeg - source) < 1


@needs_libopus
@pytest.mark.parametrize("mode", ["speech", "speech, 60 ms", "hybrid", "music"])
def test_a_crops_error_lies_20_db_under_the_codecs_own(mode):
    clip, rng = Clip(made(mode)), random.Random(0)
    whole, source = by_kernel(clip, 16000)[0], voice(8)[0]
    for count in [48000, 16000] * 8:
        span = slice(start := rng.randrange(len(whole) - count), start + count)
        error = by_kernel(clip, 16000, start, count)[0] - whole[span]
        assert decibels(error, whole[span] - source[span]) < -20, span


@needs_libopus
@pytest.mark.parametrize("channels", [1, 2, 6, 8])
def test_gain_lead_in_and_channel_order_are_those_of_ffmpeg(channels):
    audio = sound(9000, channels) * np.linspace(0.2, 1, channels, dtype=np.float32)[:, None]
    data = by_ffmpeg(audio, 48000, "ogg", "libopus", 96000 * channels, QUICK | {"application": "lowdelay"})
    data = opus_with(data, gain_db=-4.5, pre_skip=3840)
    clip, expected = Clip(data), decode_bytes(data)[0]
    assert expected.shape[1] < 6000
    np.testing.assert_allclose(by_kernel(clip, 48000), expected, rtol=0, atol=1e-4)


@needs_libopus
@pytest.mark.parametrize("pre_skip", [312, 313, 356])
@pytest.mark.parametrize("frames", [1, 5, 1606, 1607, 1608])  # The last fills its packets with no padding.
def test_any_length_and_lead_in_give_the_stored_length_at_every_rate(frames, pre_skip):
    data = by_ffmpeg(sound(frames + pre_skip - 312), 48000, "ogg", "libopus", encoding=QUICK)
    clip = Clip(opus_with(data, pre_skip=pre_skip))
    assert clip.layout.frames == frames
    for out_rate in 8000, 16000, 22050:
        audio = by_kernel(clip, out_rate)
        assert audio.shape == (1, output_frames(frames, 48000, out_rate))
        assert frames < 100 or audio[0, -3:].any()


@needs_libopus
@pytest.mark.parametrize("out_rate", [16000, 22050, 44100])
def test_python_gives_the_kernels_bits_for_a_read_that_the_kernel_left(out_rate):
    clip = Clip(made("speech", 12))  # At 48 kHz, the whole is more than the resampler takes at once.
    for start, count in (0, 12 * out_rate), (7 * out_rate + 1, 3 * out_rate), (out_rate // 3, 10):
        reads, _, outputs, *_ = kernel_arguments(clip, out_rate, start, count)
        render_reads(reads, [decode_read(reads[0], clip.layout, clip.read, False)], outputs, out_rate)
        assert np.array_equal(outputs[0], by_kernel(clip, out_rate, start, count))


@needs_libopus
def test_damage_is_a_data_error_or_other_audio():
    clip, rng, refused = Clip(made("speech")), random.Random(0), 0
    first_page = clip.layout.seek[0]
    for turn in range(40):
        data = bytearray(clip.data)
        for _ in range(30):
            data[rng.randrange(first_page, first_page + 4000)] = rng.randrange(256)
        try:
            assert (
                decode(clip.layout, lambda a, b, d=data: d[a:b], 1000 * turn, 50000).shape[1]
                == 50000 - 1000 * turn
            )
        except DataError:
            refused += 1
    assert refused


@pytest.mark.parametrize("rate", [16000, 22050])
@pytest.mark.parametrize("library", ["libopus", "FFmpeg"])
def test_the_loader_seeks_unless_crops_must_be_exact(library, rate, tmp_path, monkeypatch):
    if library == "FFmpeg":
        monkeypatch.setattr(binding, "_addresses", lambda: None)
    folder = packed(tmp_path, *[made("speech")] * 3)
    whole = batch_of(folder, 1, sample_rate=rate)["audio"][0, 0].numpy()
    assert len(whole) == 8 * rate
    quick, exact = (
        batch_of(folder, 3, sample_rate=rate, seconds=2, **e) for e in ({}, {"exact_crops": True})
    )
    assert quick["start"].tolist() == exact["start"].tolist()
    slices = np.stack([whole[None, start : start + 2 * rate] for start in exact["start"].tolist()])
    is_resampled = rate != 16000 or not _kernel.decodes_opus()
    np.testing.assert_allclose(exact["audio"], slices, rtol=0, atol=1e-5 * is_resampled)
    assert decibels(quick["audio"].numpy() - slices, slices) < -40


@pytest.mark.parametrize("speed", [0.9, 1.1])
def test_speeds_lose_no_band(speed, tmp_path):
    data = by_ffmpeg(sound(48000), 48000, "ogg", "libopus", 128000, QUICK)
    found = batch_of(packed(tmp_path, data), 1, sample_rate=16000, speed=(speed,))["audio"][0, 0].numpy()
    expected = soxr.resample(decode_bytes(data)[0][0], round(48000 * speed), 16000)
    assert found.shape == expected.shape and decibels(found - expected, expected) < -30


def test_segments_of_a_long_recording_lie_where_they_should(tmp_path):
    folder = packed(tmp_path, made("music", 20))
    whole = batch_of(folder, 1, sample_rate=16000)["audio"][0, 0].numpy()
    spans = [(0, 1.5), (11.25, 12.75), (18.5, 20)]
    segments = wdsaudio.Dataset(folder).segments([{"key": "0", "start": a, "end": b} for a, b in spans])
    for row, (start, end) in zip(
        batch_of(segments, 3, sample_rate=16000)["audio"].numpy(), spans, strict=True
    ):
        expected = whole[int(16000 * start) : int(16000 * end)]
        assert decibels((row[0] - expected)[100:-100], expected) < -60


@needs_libopus
def test_a_crop_at_the_end_of_an_hour_reads_and_decodes_only_its_own_part():
    """The table's positions are moved an hour on, which spares encoding and packing one."""
    clip, hour = Clip(made("speech")), 3600 * 48000
    expected = decode_span(clip.layout, clip.read, 200_000, 344_000)
    seek = np.array(clip.layout.seek)
    seek[1:-5:3] += hour  # The last five words are the setup.
    clip.layout, clip.bytes_read = clip.layout._replace(frames=clip.layout.frames + hour, seek=seek.data), 0
    assert np.array_equal(decode_span(clip.layout, clip.read, hour + 200_000, hour + 344_000), expected)
    assert clip.bytes_read < len(clip.data) * 0.7


@pytest.mark.parametrize("exact", [False, True])
def test_segments_that_are_fetched_ahead_have_the_same_bits(exact, tmp_path):
    segments = wdsaudio.Dataset(packed(tmp_path, made("music", 20))).segments(
        [{"key": "0", "start": 15, "end": 17}]
    )
    options = {"sample_rate": 16000, "exact_crops": exact}
    with wdsaudio.Loader(segments, 1, fetch="blocks", **options) as loader:
        [batch] = loader
        assert loader.stats.retries == 0
        assert exact or loader.stats.bytes_read < len(made("music", 20)) / 2
    assert np.array_equal(batch["audio"], batch_of(segments, 1, **options)["audio"])
