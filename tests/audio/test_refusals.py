"""Damaged, hostile and oversized audio gets a DataError and nothing else."""

import random
import socket
import struct
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests.audio.files import KINDS, by_libsndfile, example, sound
from tests.audio.test_rendering import rendered
from wdsaudio._audio import decode_bytes, probe
from wdsaudio._base.errors import DataError

# ADTS and MP2 are bare runs of frames, so a shorter run is a valid file.
STATE_THEIR_LENGTH = [kind for kind in KINDS if kind not in ("aac", "mp2")]


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1 :]


def with_no_length(flac):
    return flac[:22] + bytes(4) + flac[26:]


def wav_header(rate=16000, channels=1, size=4):
    fmt = struct.pack("<IHHIIHH", 16, 1, channels, rate, 0, 2 * channels % 65536, 16)
    return b"RIFF" + struct.pack("<I", 36 + size) + b"WAVEfmt " + fmt + b"data" + struct.pack("<I", size)


def flac_claiming(frames, rate=16000, channels=1):
    info = rate << 44 | channels - 1 << 41 | 15 << 36 | frames
    data = example("flac", channels)
    return data[:18] + info.to_bytes(8) + data[26:]


@pytest.mark.parametrize("kind", STATE_THEIR_LENGTH)
def test_truncated_files_are_refused(kind):
    data = example(kind)
    for share in (0.31, 0.6, 0.85):
        for check in (probe, decode_bytes):
            with pytest.raises(DataError):
                check(data[: int(len(data) * share)])


def test_flac_cut_anywhere_is_refused():
    data = example("flac")
    for end in [*probe(data).layout.seek, len(data) - 1]:
        with pytest.raises(DataError):
            probe(data[:end])
    with pytest.raises(DataError):
        probe(with_no_length(data)[:-1])


@pytest.mark.parametrize("prepare", [bytes, with_no_length])
def test_one_flipped_bit_in_any_flac_frame_is_refused(prepare):
    data = prepare(example("flac"))
    for offset in probe(data).layout.seek:
        for inside in (1, 4, 300):
            with pytest.raises(DataError):
                probe(flipped(data, offset + inside))


@pytest.mark.parametrize("kind", ["ogg", "opus", "oga"])
def test_one_flipped_bit_in_ogg_is_refused(kind):
    data = example(kind)
    for offset in (len(data) // 2, len(data) - 1):
        with pytest.raises(DataError, match="checksum"):
            probe(flipped(data, offset))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "0 bytes"),
        (wav_header(size=0), "0 frames"),
        (wav_header(rate=1) + bytes(4), "1 Hz"),
        (wav_header(rate=768001) + bytes(4), "768,001 Hz"),
        (wav_header(channels=0) + bytes(4), "0 channels"),
        (wav_header(channels=257) + bytes(4), "257 channels"),
        (wav_header(size=100) + bytes(99), "truncated"),
        (by_libsndfile(sound(99), 999, "AIFF"), "999 Hz"),
        (b"<html>Not found</html>", "supported format"),
        *[
            (by_libsndfile(np.array([[0, value, 0]]), container=container, subtype="DOUBLE"), "non-finite")
            for value in (np.nan, np.inf, -np.inf, 1e300)
            for container in ("WAV", "CAF")
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, cause):
    for check in (probe, decode_bytes):
        with pytest.raises(DataError, match=cause):
            check(data)


@pytest.mark.parametrize("rate", [1000, 768000])
def test_rates_at_the_limits_are_taken(rate):
    assert probe(wav_header(rate=rate) + bytes(4)).layout.rate == rate


def test_playlists_open_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.aac").write_bytes(example("aac"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("other.aac", f"http://127.0.0.1:{server.getsockname()[1]}/other.aac"):
            for text in (
                f"ffconcat version 1.0\nfile '{target}'\n",
                f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{target}\n#EXT-X-ENDLIST\n",
            ):
                with pytest.raises(DataError):
                    probe(text.encode())
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("kind", KINDS)
def test_fuzzed_files_give_audio_or_a_data_error(kind, capfd, rounds=40):
    original = example(kind, channels=2, seconds=1)
    rng = random.Random(kind)
    refused = 0
    for _ in range(rounds):
        data = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(min(len(data), rng.choice([64, 700, len(data)]))) * rng.choice([1, 1, -1])
            data[at : at + rng.choice([1, 1, 1, 4, 200])] = rng.choice([rng.randbytes(1), b"\xff" * 4, b"\0"])
        data = bytes(data)
        try:
            layout = probe(data).layout
        except DataError:
            refused += 1
            continue
        clip = SimpleNamespace(layout=layout, read=lambda a, b, data=data: data[a:b])
        start = layout.frames // 2 * 16000 // layout.rate
        assert np.isfinite(rendered(clip, 4000, start, rates=(layout.rate, 16000))[0]).all()
    assert refused
    assert capfd.readouterr() == ("", "")


CAPPED = """
import pathlib, resource, sys
import av, numpy as np, soundfile
from wdsaudio._audio import *
from wdsaudio._base.errors import DataError
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
path = sys.argv[1]
data = pathlib.Path(path).read_bytes()
try:
"""


def under_memory_cap(tmp_path, data, statement):
    """What a statement prints, or its DataError, in a process that may grow by 100 MB."""
    if sys.platform != "linux":
        pytest.skip("the cap needs Linux")
    (tmp_path / "audio").write_bytes(data)
    code = f"{CAPPED}    {statement}\nexcept DataError as error:\n    print(error)"
    return subprocess.check_output([sys.executable, "-c", code, tmp_path / "audio"], text=True)


@pytest.mark.parametrize(
    ("data", "statement", "limit"),
    [
        (flac_claiming(2**36 - 1), "decode_bytes(data)", "24 hours"),
        (flac_claiming(2**32, rate=96000), "probe(data)", "4,294,967,295 frames"),
        (flac_claiming(2**30, channels=2), "decode_bytes(data)", "in memory"),
        (
            wav_header(rate=1000, size=4_000_000) + bytes(4_000_000),
            "transcode(data, 'wav', 768000)",
            "in memory",
        ),
        (b"", "probe(np.broadcast_to(np.uint8(0), 2**32).data)", "4 GiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits_are_enforced_before_memory_is_spent(tmp_path, data, statement, limit):
    assert limit in under_memory_cap(tmp_path, data, statement)


@pytest.mark.parametrize("has_table", [True, False])
def test_an_hour_is_probed_cropped_and_cut_in_bounded_memory(tmp_path, has_table):
    frames = 3600 * 8000
    data = by_libsndfile(np.zeros((1, frames), np.int16), 8000, "FLAC", "PCM_24")
    if not has_table:
        data = data[data.index(b"\xff\xf8", 42) :]
    statement = (
        "layout = probe(data).layout; "
        "count = len(decode_span(layout, lambda a, b: data[a:b], 3590 * 8000, 3596 * 8000)); "
        "parts = cut(path, [(3500, 3501, False, None), (1, 3, False, None)], 'keep', None); "
        "print(layout.frames, count, *(probe(part).layout.frames for part in parts))"
    )
    assert under_memory_cap(tmp_path, data, statement).split() == [str(frames), "48000", "8000", "16000"]
