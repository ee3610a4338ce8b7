"""Whatever is wrong with the bytes or the index, a read gives the right samples or is left to Python."""

import numpy as np
import pytest

from wdsaudio import _kernel

from .clips import by_libsndfile, decoded, signal
from .flac_writer import write_flac
from .reads import (
    CHUNK,
    DONE,
    Read,
    arguments,
    assert_same_bits,
    attempt,
    fill,
    flipped,
    layout_of,
    needs_kernel,
)

pytestmark = needs_kernel


def test_checksums_of_every_size_are_those_of_xxhash():
    """The last chunk of a file can have any size, and XXH3 has another method for each range of sizes."""
    random = np.random.default_rng(0)
    header = by_libsndfile(np.zeros((1, 1), np.int32), 8, "WAV", "PCM_U8")
    reads = []
    for size in [*range(1, 330), *range(1020, 1030), 1088, 1089, 2048, 2049, CHUNK - 1, CHUNK]:
        data = header + random.bytes(CHUNK + size - len(header))
        fields = {"detail": CHUNK << 8 | 1, "stored_frames": size, "frames": size}
        damaged = flipped(data, 8 * CHUNK + random.integers(8 * size))
        reads += [Read(data, fields=fields), Read(data, fields=fields, source=damaged)]
    assert [audio is not None for audio in attempt(reads)] == [True, False] * (len(reads) // 2)


def test_the_crc_of_flac_catches_every_flipped_bit():
    random = np.random.default_rng(0)
    data = write_flac(signal("tones", 16, 2, 70, random), 16, 32, random)
    bits = range(8 * layout_of(data).seek[0], 8 * len(data))
    results = attempt([Read(data, checked=False, source=flipped(data, bit)) for bit in bits])
    assert [bit for bit, audio in zip(bits, results, strict=True) if audio is not None] == []


@pytest.mark.parametrize("checked", [False, True])
def test_damage_spares_the_other_lanes(checked):
    random = np.random.default_rng(0)
    data = by_libsndfile(signal("tones", 16, 2, 9000, random), 16)
    reads = []
    for _ in range(40):
        at, size = random.integers(layout_of(data).seek[0], len(data) - 600), random.integers(4, 600)
        for junk in random.bytes(size), bytes(size), b"\xff" * size:
            reads += [Read(data, checked=checked, source=data[:at] + junk + data[at + size :])]
        reads += [Read(data, checked=checked, source=data[:at]), Read(data, checked=checked)]
    for read, audio in zip(reads, attempt(reads), strict=True):
        if read.source is None:
            assert_same_bits(audio, decoded(data))
        else:
            assert audio is None


def test_a_wrong_seek_table_is_noticed():
    data = by_libsndfile(signal("tones", 16, 1, 4 * 4096, np.random.default_rng(0)), 16)
    a, b, c, d = layout_of(data).seek
    tables = [[a, c, b, d], [a, b, b, d], [a, b + 1, c, d], [a, b - 1, c, d], [a, b, c, 2**32 - 1], [a, b, c]]
    reads = [Read(data, seek=table) for table in tables] + [Read(data, 4096, 10, seek=[b, c, d, d])]
    assert attempt(reads) == [None] * len(reads)


@pytest.mark.parametrize("depth", [8, 16, 24])
def test_samples_beyond_the_depth_are_refused(depth):
    random = np.random.default_rng(0)
    samples = signal("tones", depth, 1, 300, random)
    samples[0, 299] = 1 << depth - 1
    assert attempt([Read(write_flac(samples, depth, 300, random, kind="fixed"))]) == [None]


@pytest.mark.parametrize("format", ["FLAC", "WAV"])
@pytest.mark.parametrize("rates", [(1, 1), (8000, 16000)], ids=str)
def test_impossible_numbers_in_the_table_are_refused(format, rates):
    read = Read(by_libsndfile(signal("tones", 16, 1, 500, np.random.default_rng(0)), 16, format), rates=rates)
    fill([read])
    unused = {"descriptor", "stored_rate", "rate", "pad", "clip", "member"}
    unused |= {"seek_at", "seek_words"} if format == "WAV" else set()
    for name in set(_kernel.READ.names) - unused:
        for value in -(2**63), -3, 2**62, 2**63 - 1:
            given = arguments([read])
            given[0][name] = value
            _kernel.run("fill", *given)
            assert given[1][0] != DONE, (name, value)


def test_a_missing_file_is_left_to_python(tmp_path):
    data = by_libsndfile(np.zeros((1, 9), np.int32), 16)
    source = bytes(tmp_path / "gone.tar") + b"\0"
    assert attempt([Read(data, source=source, fields={"descriptor": _kernel.BY_PATH})]) == [None]
