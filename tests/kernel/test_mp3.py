"""The kernel's MP3 against FFmpeg and the standard's conformance streams."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soxr

from wdsaudio import DataError, Loader, _kernel, pack
from wdsaudio._audio import decode, mp3, probe

from .clips import by_lame, decoded_by_ffmpeg, signal
from .mp3_writer import MODES, RATES, write_mp3
from .reads import Read, assert_same_bits, attempt, fill, flipped, layout_of, needs_kernel, random_span

pytestmark = needs_kernel

CONFORMANCE = sorted(Path(__file__).parents[3].glob("shared/audio/mp3-conformance/*.bit"))
SIGNALS = ("tones", "noise", "square", "opposed", "steps", "bursts", "silence")


@cache
def encoded():
    """Files of every rate, each with FFmpeg's decode. Bit rates, modes, signals and lengths vary."""
    random, files = np.random.default_rng(0), []
    for number, (rate, channels) in enumerate(product(RATES * 2, (1, 2))):
        samples = signal(SIGNALS[number % len(SIGNALS)], 16, channels, random.integers(300, 24_000), random)
        options = {"joint_stereo": random.integers(2), "reservoir": int(random.random() < 0.8)}
        if random.random() < 0.4:
            options |= {"flags": "+qscale", "global_quality": 118 * random.integers(10)}
        else:
            options["b"] = 1000 * random.choice([32, 64, 128, 320] if rate >= 32000 else [8, 24, 64])
        files.append(by_lame(samples, rate, **options))
    return [(data, decoded_by_ffmpeg(data)) for data in files]


def reader(data):
    return lambda start, stop: data[start:stop]


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.skipif(not CONFORMANCE, reason="needs the conformance streams in ../shared/audio")
@pytest.mark.parametrize("path", CONFORMANCE, ids=lambda path: path.stem)
def test_conformance_streams_are_within_one_step(path):
    data = path.read_bytes()
    expected = np.fromfile(path.with_suffix(".pcm"), "<i2").reshape(-1, layout_of(data).channels).T
    (audio,) = fill([Read(data, 0, expected.shape[1])])
    assert_close((audio * 32768).clip(-32768, 32767), expected, 1)


def test_whole_files_are_ffmpegs():
    for audio, (_, expected) in zip(fill([Read(data) for data, _ in encoded()]), encoded(), strict=True):
        assert_close(audio, expected, 1e-5)


@pytest.mark.parametrize("rate", RATES)
def test_every_kind_of_block_and_stereo_is_ffmpegs(rate):
    random = np.random.default_rng(rate)
    for mode in MODES:
        data = write_mp3(rate, mode, 60, random)
        audio, mono = fill([Read(data), Read(data, fields={"out_channels": 1})])
        assert_close(mono[0], audio.mean(0), 4e-6)
        # Random bits may end in half a code. FFmpeg keeps such a one if it holds the very highest lines.
        errors = audio - decoded_by_ffmpeg(data)
        assert_close(soxr.resample(errors.T, 10, 9)[:-200], 0, 1e-5)
        assert np.quantile(abs(errors), 0.8) < 1e-6


@pytest.mark.parametrize("channels", [1, 2])
def test_a_crop_equals_its_slice_of_the_whole(channels):
    random, fields = np.random.default_rng(1), {"out_channels": channels}
    files = [data for data, _ in encoded()] + [write_mp3(rate, "joint", 40, random) for rate in RATES]
    wholes = fill([Read(data, fields=fields) for data in files])
    crops = [random_span(data, random, fields=fields) for data in files * 8]
    for crop, audio, whole in zip(crops, fill(crops), wholes * 8, strict=True):
        assert_same_bits(audio, whole[:, crop.start : crop.start + crop.count])


def test_resampled_mixed_and_cut_in_one_batch():
    random, reads, expected = np.random.default_rng(2), [], []
    for (data, audio), out_rate, speed in product(encoded(), (8000, 16000, 22050), (10, 11)):
        rates = layout_of(data).rate * speed // 10, out_rate
        if not _kernel.resampling_filter(*rates):
            continue
        # Every second read is of a segment, whose ends lie in the midst of the sound.
        origin, stop = (
            sorted(random.integers(audio.shape[1], size=2)) if len(reads) % 4 else (0, audio.shape[1])
        )
        channels = int(random.integers(1, len(audio) + 1))
        source = (
            audio[:, origin:stop] if channels == len(audio) else audio[:, origin:stop].mean(0, keepdims=True)
        )
        whole = soxr.resample(source.T, *rates).T if rates[0] != out_rate else source
        if not whole.size:
            continue
        start = int(random.integers(whole.shape[1]))
        fields = {"out_channels": channels, "origin": origin, "frames": stop - origin}
        for first, count in (0, whole.shape[1]), (start, int(random.integers(whole.shape[1] - start)) + 1):
            reads.append(Read(data, first, count, rates, fields=fields))
            expected.append(whole[:, first : first + count])
    assert len(reads) > 200
    for audio, wanted in zip(fill(reads), expected, strict=True):
        assert_close(audio, wanted, 1e-4)


@pytest.mark.parametrize("rate", [48000, 44100, 32000, 24000])
def test_subbands_that_are_left_out_leak_little_even_at_full_scale(rate):
    time = np.arange(2 * rate) / (2 * rate)
    sweep = 32767 * np.sin(np.pi * rate * time**2)
    data = by_lame(sweep[None], rate, b=320_000 if rate >= 32000 else 160_000, cutoff=rate // 2)
    expected, out_rates = decoded_by_ffmpeg(data)[0], (8000, 12000, 16000, 22050)
    for out_rate, audio in zip(
        out_rates, fill([Read(data, rates=(rate, to)) for to in out_rates]), strict=True
    ):
        assert_close(audio[0], soxr.resample(expected, rate, out_rate), 1e-4)


def test_a_long_file_is_decoded_in_parts():
    data = write_mp3(48000, "mono", 20, np.random.default_rng(3)) * 70
    whole, halved = fill([Read(data), Read(data, rates=(48000, 16000))], spare=1 << 19)
    assert_same_bits(whole[0, 23040:].reshape(69, -1), np.tile(whole[0, 23040:46080], (69, 1)))
    assert_close(halved[0], soxr.resample(whole[0], 48000, 16000), 1e-4)


def test_a_span_needs_only_the_bytes_of_its_extent():
    random = np.random.default_rng(4)
    for data, expected in encoded():
        crop, layout = random_span(data, random), layout_of(data)
        start, stop = crop.start, crop.start + crop.count
        low, high = mp3.extent_of_span(layout, start, stop)
        assert_close(
            _kernel.decode_span(layout, data[low:high], low, start, stop).T, expected[:, start:stop], 1e-5
        )


@pytest.mark.parametrize("rate", [44100, 24000])
def test_frames_whose_reservoir_is_gone_are_silent_as_in_ffmpeg(rate):
    data = by_lame(signal("bursts", 16, 2, 40_000, np.random.default_rng(5)), rate, b=96_000)
    offsets = layout_of(data).seek
    for spliced in data[offsets[2] :], data[offsets[0] : offsets[2]] + data[offsets[5] :]:
        assert_close(fill([Read(spliced)])[0], decoded_by_ffmpeg(spliced), 1e-5)


@pytest.mark.parametrize("kept", [4, 23, 150])
def test_a_partial_last_frame_is_left_to_ffmpeg_alone(kept):
    whole = by_lame(signal("tones", 16, 1, 20_000, np.random.default_rng(6)), 48000, b=64_000)
    offsets = layout_of(whole).seek
    data = whole[offsets[0] : offsets[3] + kept]
    layout = probe(data).layout
    audio = decode(layout, reader(data))
    assert_close(audio, decoded_by_ffmpeg(data), 1e-5)
    assert_same_bits(audio[:, :-1152], fill([Read(data, 0, 12 * 1152)])[0])
    assert attempt([Read(data)]) == [None]


def outcome(data):
    try:
        return probe(data).layout.frames
    except DataError:
        return None


def test_damage_is_found_as_without_the_kernel(monkeypatch):
    random = np.random.default_rng(7)
    files = [by_lame(signal("bursts", 16, 2, 9000, random), rate, b=32_000) for rate in (44100, 24000)]
    # Headers and side information are the only parts in which damage can show.
    damaged = [
        flipped(data, 8 * int(random.choice(layout_of(data).seek)) + random.integers(8 * 21))
        for data in files
        for _ in range(100)
    ]
    found = list(map(outcome, damaged))
    monkeypatch.setattr(_kernel, "decode_span", lambda *_: None)
    assert found == list(map(outcome, damaged))
    assert 10 < found.count(None) < 100


def test_a_failed_checksum_or_a_wrong_index_leaves_the_read():
    data = encoded()[1][0]
    wrong = [{"stored_rate": 48000}, {"stored_rate": 0}, {"channels": 1}, {"seek_words": 0}, {"detail": 1105}]
    reads = [Read(data, fields=fields) for fields in wrong]
    reads += [
        Read(data, source=flipped(data, 8 * len(data) - 99)),
        Read(data, source=data[:-9], checked=False),
    ]
    assert attempt(reads) == [None] * len(reads)
    assert fill([Read(data)])


@pytest.mark.parametrize("sample_rate", [16000, 44100])
def test_a_loader_gives_the_same_bits_where_python_fetches_the_bytes(tmp_path, monkeypatch, sample_rate):
    pack([{"id": str(at), "audio": data} for at, (data, _) in enumerate(encoded()[:12])], tmp_path)

    def audio():
        (batch,) = Loader(tmp_path, 12, seconds=0.2, sample_rate=sample_rate, num_workers=0)
        return batch["audio"].numpy()

    def with_no_bytes(name, reads, *arguments):
        if name == "fill" and len(reads) == 12:
            reads = reads.copy()
            reads["offset"] = -1
        return run(name, reads, *arguments)

    run, fill_row, asked = _kernel.run, mp3.fill_row, []
    monkeypatch.setattr(mp3, "fill_row", lambda *arguments: asked.append(1) or fill_row(*arguments))
    expected = audio()
    assert not asked
    monkeypatch.setattr(_kernel, "run", with_no_bytes)
    assert_same_bits(audio(), expected)
    assert len(asked) == 12
