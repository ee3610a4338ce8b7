"""FLAC and PCM, bit for bit as soundfile reads them."""

import shutil
from itertools import product

import numpy as np
import pytest

from wdsaudio import _kernel

from .clips import SIGNALS, by_ffmpeg, by_flac_program, by_libsndfile, decoded, signal
from .flac_writer import INDEPENDENT, KINDS, LEFT_SIDE, MID_SIDE, SIDE_RIGHT, write_flac
from .reads import Read, arguments, assert_same_bits, fill, needs_kernel, random_span

pytestmark = needs_kernel
STREAMED = 1 << 19  # This many floats make an output so large that it is written past the cache.


@pytest.fixture
def random():
    return np.random.default_rng(0)


def check(files, random, expected=None):
    """Whole files and spans of them in one batch, with and without the index's checksums."""
    expected = dict(zip(files, expected or map(decoded, files), strict=True))
    reads = [Read(data, checked=False) for data in files] + [random_span(data, random) for data in files]
    for batch, spare in (reads, 0), (random.permutation(reads), STREAMED):
        for read, audio in zip(batch, fill(batch, spare), strict=True):
            assert_same_bits(audio, expected[read.data][:, read.start :][:, : read.count])


def check_written(cases, random, frames=600, block=256, **choices):
    """Each case is a signal's name, a depth and a number of channels."""
    files, expected = [], []
    for name, depth, channels in cases:
        samples = signal(name, depth, channels, frames, random)
        files.append(write_flac(samples, depth, block, random, **choices))
        expected.append(np.float32(samples / 2 ** (depth - 1)))
        if depth in (8, 16, 24):  # libsndfile opens no others. This also tests the writer.
            assert_same_bits(decoded(files[-1]), expected[-1])
    check(files, random, expected)


@pytest.mark.parametrize("depth", [4, 8, 12, 15, 16, 17, 20, 23, 24])
def test_depths(depth, random):
    check_written(product(SIGNALS, [depth], [1, 2]), random)


@pytest.mark.parametrize("stereo", [INDEPENDENT, LEFT_SIDE, SIDE_RIGHT, MID_SIDE])
def test_stereo_modes(stereo, random):
    check_written(product(SIGNALS, [16, 24], [2]), random, stereo=stereo)


def test_channels(random):
    check_written(product(["tones"], [8, 16, 24], range(1, 9)), random, frames=300)


@pytest.mark.parametrize("block", [16, 17, 18, 63, 192, 255, 257, 576, 1000, 4096])
def test_block_sizes(block, random):
    for last in 1, 3, block:
        check_written([("tones", 16, 1), ("bursts", 24, 2)], random, block + last, block)


def test_frame_numbers_of_several_bytes(random):
    check_written([("silence", 16, 1)], random, 16 * 2100, 16, kind="constant")


@pytest.mark.parametrize(
    ("kind", "order"), [*product(["fixed"], range(5)), *product(["linear"], range(1, 33))]
)
def test_predictor_orders(kind, order, random):
    for depth in 16, 24:  # Apart, since the lanes of a batch share the widest arithmetic that any needs.
        check_written([("tones", depth, 1), ("opposed", depth, 2)], random, 300, 128, kind=kind, order=order)


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_subframe(kind, random):
    check_written(product(["steps", "coarse", "noise"], [16, 24], [2]), random, kind=kind)


@pytest.mark.parametrize(("escaped", "parameter_bits"), list(product([0, 1], [4, 5])))
def test_codes_of_residuals(escaped, parameter_bits, random):
    cases = product(SIGNALS, [16, 24], [1])
    check_written(cases, random, kind="fixed", escaped=escaped, parameter_bits=parameter_bits)


@pytest.mark.parametrize("level", [0, 0.6, 1])
def test_libsndfile(level, random):
    files = [
        by_libsndfile(signal(name, depth, channels, 9000, random), depth, compression_level=level)
        for name, depth, channels in product(SIGNALS, [8, 16, 24], [1, 2])
    ]
    check(files, random)


@pytest.mark.parametrize(
    "options",
    [
        {"compression_level": 0},
        {"compression_level": 5},
        {"compression_level": 10, "frame_size": 4608},
        {"min_prediction_order": 32, "max_prediction_order": 32, "lpc_coeff_precision": 15},
        {"ch_mode": "mid_side", "min_partition_order": 8, "max_partition_order": 8, "frame_size": 4608},
    ],
    ids=str,
)
def test_ffmpeg(options, random):
    cases = product(SIGNALS, [16, 24], [1, 2])
    files = [by_ffmpeg(signal(*case, 6000, random), case[1], **options) for case in cases]
    check(files, random)


@pytest.mark.skipif(not shutil.which("flac"), reason="needs the flac program")
@pytest.mark.parametrize("flags", ["-0", "-8", "-l 32 -q 15 -r 15", "-b 65535", "-b 33 -l 8"])
def test_flac_program(flags, random, tmp_path):
    frames = 70_000 if "65535" in flags else 5000
    cases = [("tones", 16, 1), ("bursts", 16, 2), ("opposed", 24, 2), ("coarse", 24, 3), ("noise", 24, 8)]
    files = [
        by_flac_program(signal(*case, frames, random), case[1], tmp_path, *flags.split()) for case in cases
    ]
    check(files, random)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_pcm(subtype, random):
    shapes = [(1, 1), (1, 140_000), (2, 5000), (3, 3000), (256, 300)]
    files = [
        by_libsndfile(signal(name, 32, *shape, random), 32, "WAV", subtype, endian=endian)
        for name, shape, endian in zip(
            ["noise", "opposed"] * 5, shapes * 2, ["LITTLE"] * 5 + ["BIG"] * 5, strict=True
        )
    ]
    check(files, random)


@pytest.mark.parametrize("order", "<>")
def test_pcm_of_64_bits(order, random):
    samples = random.integers(-(2**63), 2**63, 500)
    header = by_libsndfile(np.zeros((1, 500), np.int32), 32, "WAV", "DOUBLE")[: -8 * 500]
    data = header + samples.astype(order + "i8").tobytes()
    (audio,) = fill([Read(data, fields={"detail": len(header) << 8 | 32 * (order == ">") | 8})])
    assert_same_bits(audio[0], samples.astype(np.float32) / 2**63)


def mixed_files(random):
    files = [write_flac(signal(name, 20, 2, 500, random), 20, 100, random) for name in SIGNALS[:3]]
    for name, depth, channels in zip(SIGNALS, [16, 24] * 4, [1, 2, 2, 1, 6, 1, 2, 1], strict=True):
        samples = signal(name, depth, channels, int(random.integers(1, 30_000)), random)
        files += [by_libsndfile(samples, depth, format) for format in ("FLAC", "WAV")]
    return files


def test_a_read_does_not_depend_on_its_neighbours(random):
    reads = [
        random_span(data, random, rates=rates, fields={"out_channels": int(random.integers(1, 4))})
        for data, rates in product(mixed_files(random), [(1, 1), (8000, 16000), (17600, 16000)])
    ]
    alone = [fill([read])[0] for read in reads]
    for spare in 0, STREAMED:
        order = random.permutation(len(reads))
        for at, audio in zip(order, fill([reads[at] for at in order], spare), strict=True):
            assert_same_bits(audio, alone[at])


@pytest.mark.parametrize("format", ["FLAC", "WAV"])
@pytest.mark.parametrize(("stored", "wanted"), [(2, 1), (3, 1), (6, 2), (5, 3), (1, 2), (2, 5)])
@pytest.mark.parametrize("depth", [16, 24])
def test_channels_are_mixed_down_or_repeated(format, stored, wanted, depth, random):
    for name in "tones", "noise", "opposed":
        data = by_libsndfile(signal(name, depth, stored, 5000, random), depth, format)
        rows = decoded(data)
        if wanted < stored:
            expected = (rows[:wanted] + sum(rows[wanted:]) / wanted) * np.float32(wanted / stored)
        else:
            expected = rows[np.arange(wanted) % stored]
        assert_same_bits(fill([Read(data, 77, fields={"out_channels": wanted})])[0], expected[:, 77:])


@pytest.mark.parametrize("spare", [0, STREAMED])
@pytest.mark.parametrize("format", ["FLAC", "WAV"])
def test_zeros_repeats_and_padding_follow_the_frames(format, spare, random):
    data = by_libsndfile(signal("tones", 16, 2, 5000, random), 16, format)
    fields = {"origin": 4000, "frames": 900, "period": 310, "length": 1000, "width": 1234, "pad": -2.5}
    (audio,) = fill([Read(data, 10, 300, fields=fields)], spare)
    period = np.pad(decoded(data)[:, 4010:4310], [(0, 0), (0, 10)])
    assert_same_bits(audio, np.pad(np.tile(period, 4)[:, :1000], [(0, 0), (0, 234)], constant_values=-2.5))


@pytest.mark.parametrize("format", ["FLAC", "WAV"])
def test_files_are_read_by_descriptor_or_path_and_only_where_needed(format, random, tmp_path):
    data = by_libsndfile(signal("noise", 16, 1, 400_000, random), 16, format)
    path = tmp_path / "shard.tar"
    path.write_bytes(bytes(512) + data + bytes(99))
    with path.open("rb") as file:
        for descriptor, source in (file.fileno(), b""), (_kernel.BY_PATH, bytes(path) + b"\0"):
            place = {"source": source, "fields": {"descriptor": descriptor, "offset": 512}}
            assert_same_bits(fill([Read(data, **place)])[0], decoded(data))
            assert 2000 < _kernel.run("fill", *arguments([Read(data, 200_000, 1000, **place)])) <= 2 * 16384
