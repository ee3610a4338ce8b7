"""Crops that begin in mid-file match the whole decode, and read only their part of the file."""

import ctypes
import io
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

import wdsaudio
from tests.audio.files import Clip, by_ffmpeg, by_libsndfile, example, reference, sound
from tests.doc_examples import run_examples
from wdsaudio._audio import (
    decode,
    decode_bytes,
    decode_span,
    extent_of_span,
    may_gain_table,
    ogg,
    packets,
    probe,
)
from wdsaudio._audio.layout import FFMPEG, PCM, VORBIS
from wdsaudio._audio.samples import as_floats
from wdsaudio._audio.seek_table import HELD_BACK, SeekTable
from wdsaudio._base.errors import DataError
from wdsaudio._kernel import opus as libopus

SECONDS = 10
NO_NOISE = {"aac_pns": "0", "aac_coder": "fast"}
FRAGMENTS = {"movflags": "empty_moov", "frag_duration": "1300000"}


def opus(channels=1, rate=48000, bit_rate=64000, pages=None, **encoding):
    audio = sound(rate * SECONDS, channels)
    if encoding.pop("pauses", False):
        audio[:, rate * 3 : rate * 7] = 0
    encoding["compression_level"] = "0"
    return by_ffmpeg(audio, rate, "ogg", "libopus", bit_rate, encoding, **pages or {})


def m4a(channels=1, rate=16000, encoding=NO_NOISE, encoder="aac", bit_rate=32000, **options):
    return by_ffmpeg(sound(rate * SECONDS, channels), rate, "mp4", encoder, bit_rate, encoding, **options)


def vorbis(channels=1, rate=16000):
    return by_libsndfile(sound(rate * SECONDS, channels), rate, "OGG", "VORBIS")


def with_clock(data, change):
    """An Ogg file whose pages of audio state other times."""
    parts = []
    for page in ogg.pages(lambda start, stop: data[start:stop], len(data)):
        granule = change(page.granule) if page.granule > 0 else page.granule
        parts += data[page.offset : page.offset + 6], struct.pack("<q", granule)
        parts.append(data[page.offset + 14 : page.end])
    return ogg.spliced(b"", b"".join(parts))


def jittered(data):
    last = max(page.granule for page in ogg.pages(lambda start, stop: data[start:stop], len(data)))
    return with_clock(data, lambda granule: granule + (last / 4 < granule < last * 0.7) * (granule % 97 - 48))


FILES = {
    "opus": opus,
    "opus, stereo": lambda: opus(2),
    "opus, 5.1": lambda: opus(6, 16000, 192000, application="lowdelay"),
    "opus, speech mode": lambda: opus(1, 16000, 12000, application="voip"),
    "opus, hybrid mode": lambda: opus(1, 48000, 20000, application="voip"),
    "opus, 5 ms packets": lambda: opus(frame_duration="5"),
    "opus, 120 ms packets": lambda: opus(frame_duration="120"),
    "opus, packets across pages": lambda: opus(2, bit_rate=510000, vbr="off"),
    "opus, a page a packet": lambda: opus(pages={"page_duration": "20000"}),
    "opus, silence": lambda: opus(1, 16000, 12000, application="voip", dtx="1", pauses=True),
    "opus, jittering clock": lambda: jittered(opus()),
    "opus by libsndfile": lambda: by_libsndfile(sound(16000 * SECONDS), 16000, "OGG", "OPUS"),
    "aac": m4a,
    "aac, stereo": lambda: m4a(2, 22050),
    "aac, noise bands": lambda: m4a(rate=24000, encoding={}, bit_rate=24000),
    "aac, fragments": lambda: m4a(**FRAGMENTS),
    "aac, no edit list": lambda: m4a(use_editlist="0"),
    "alac": lambda: m4a(2, encoding={}, encoder="alac"),
    "vorbis": vorbis,
    "vorbis, stereo": lambda: vorbis(2, 44100),
    "vorbis, cut from a stream": lambda: with_clock(vorbis(), lambda granule: granule + 10**7),
    "vorbis, jittering clock": lambda: jittered(vorbis()),
}
# In hybrid mode the steady tone is predicted from the past for long, so an error dies away slowly.
SLOW_TO_SETTLE = ("opus, hybrid mode",)


@cache
def made(name):
    clip = Clip(FILES[name]())
    # Packing measures Opus with FFmpeg, and loading may use libopus.
    whole = decode(clip.layout, clip.read) if name.startswith("opus") else decode_bytes(clip.data)[0]
    return clip, whole.T


def crop(clip, start, stop, exact=True, **changes):
    return as_floats(decode_span(clip.layout._replace(**changes), clip.read, start, stop, exact))


def spans(clip, count):
    """Both ends, the whole, and spans that begin or end at or beside the table's borders."""
    frames, table, rng = clip.layout.frames, SeekTable.of(clip.layout), random.Random(0)
    yield from [(0, 1), (0, frames), (frames - 1, frames), (frames - 5000, frames)]
    for _ in range(count):
        entry = rng.randrange(1, len(table.offsets) - 1)
        border = rng.choice(
            [table.frame(entry), table.frame(entry) - HELD_BACK, rng.randrange(2, frames - 2)]
        )
        border = max(1, min(frames - 1, border + rng.randint(-1, 1)))
        length = rng.choice([1, rng.randint(2, clip.layout.rate)])
        yield rng.choice([(max(0, border - length), border), (border, min(frames, border + length))])


@pytest.mark.parametrize("name", FILES)
def test_exact_crops_are_slices_of_the_whole_decode(name):
    clip, whole = made(name)
    assert len(clip.layout.seek) > 12
    for start, stop in spans(clip, 2):
        assert np.array_equal(crop(clip, start, stop), whole[start:stop]), (start, stop)


@pytest.mark.parametrize("name", FILES)
def test_quick_crops_lie_at_the_exact_position(name):
    clip, whole = made(name)
    for start, stop in spans(clip, 12):
        quick = crop(clip, start, stop, exact=False)
        assert quick.shape == whole[start:stop].shape
        if name not in ("aac, noise bands", *SLOW_TO_SETTLE):  # A shift by one frame gives 0.03 or more.
            assert abs(quick - whole[start:stop]).max() <= (2e-3 if name.startswith("opus") else 0)


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("opus")])
def test_without_libopus_ffmpeg_seeks(name, monkeypatch):
    clip, by_libopus = made(name)
    monkeypatch.setattr(libopus, "_addresses", lambda: None)
    whole = decode_bytes(clip.data)[0].T
    assert whole.shape == by_libopus.shape
    assert np.std(whole) == pytest.approx(np.std(by_libopus), rel=0.05)
    for start, stop in list(spans(clip, 4))[4:]:
        if name not in SLOW_TO_SETTLE:
            assert abs(crop(clip, start, stop, exact=False) - whole[start:stop]).max() <= 2e-3
    assert np.array_equal(crop(clip, 100_000, 110_000), whole[100_000:110_000])


@pytest.mark.parametrize("name", ["aac, noise bands", "opus, hybrid mode"])
def test_quick_crops_that_differ_most_keep_their_position_and_power(name):
    clip, whole = made(name)
    quick, exact = crop(clip, 183_688, 231_688, exact=False), whole[183_688:231_688]
    assert not np.array_equal(quick, exact)
    assert quick.std() == pytest.approx(exact.std(), rel=0.02)
    errors = [np.std(quick - np.roll(exact, shift, axis=0)) for shift in range(-3, 4)]
    assert np.argmin(errors) == 3


@pytest.mark.parametrize("name", ["opus, speech mode", "aac, noise bands"])
def test_quick_crops_do_not_depend_on_order_or_thread(name):
    clip, _ = made(name)
    wanted = list(spans(clip, 6))[2:]
    alone = [crop(clip, *span, exact=False).tobytes() for span in wanted]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda span: crop(clip, *span, exact=False).tobytes(), wanted[::-1]))
    assert together[::-1] == alone


@pytest.mark.parametrize("name", [name for name in FILES if "across pages" not in name])
def test_a_late_crop_reads_only_its_own_part(name):
    clip, _ = made(name)
    span = 8 * clip.layout.rate, 8 * clip.layout.rate + 1000
    low, high = extent_of_span(clip.layout, *span)

    def read(start, stop):
        assert low <= start < stop <= high
        return clip.read(start, stop)

    clip.bytes_read = 0
    decode_span(clip.layout, read, *span)
    assert clip.bytes_read < len(clip.data) / 2


@pytest.mark.parametrize("name", ["opus", "aac", "vorbis"])
def test_stored_tables_serve_whatever_their_unused_bits_hold(name):
    clip, _ = made(name)
    seek, entries = np.array(clip.layout.seek), len(SeekTable.of(clip.layout).offsets)
    seek[2 : 3 * entries : 3] = 0xDEADBEEF
    found = crop(clip, 100_000, 110_000, False, seek=seek, detail=clip.layout.detail | 1 << 8)
    assert np.array_equal(found, crop(clip, 100_000, 110_000, False))


def test_a_stored_table_that_follows_a_jittering_clock_does_not_shift_a_crop():
    clip, whole = made("vorbis")
    seek = np.array(clip.layout.seek)
    seek[4:-3:3] += np.arange(1, len(seek) // 3 - 1, dtype=np.uint32)
    assert np.array_equal(crop(clip, 100_000, 110_000, False, seek=seek), whole[100_000:110_000])


@pytest.mark.parametrize("name", ["opus", "aac", "alac", "vorbis"])
def test_clips_without_a_table_or_with_an_unknown_route_are_decoded_from_the_start(name):
    clip = made(name)[0]
    whole = decode_bytes(clip.data)[0].T
    assert clip.layout.codec == (VORBIS if name == "vorbis" else FFMPEG)
    assert not may_gain_table(clip.layout.codec, clip.layout.detail, len(clip.layout.seek))
    assert may_gain_table(clip.layout.codec, 0, 0)
    for changes in ({"detail": 0, "seek": ()}, {"detail": 255}):
        assert np.array_equal(crop(clip, 70_000, 80_000, False, **changes), whole[70_000:80_000])


@pytest.mark.parametrize("name", ["opus", "opus, a page a packet", "aac", "vorbis, stereo"])
def test_a_table_takes_about_twenty_bytes_a_second(name):
    assert 4 * len(made(name)[0].layout.seek) < 24 * SECONDS


def aac_run(count):
    with av.open(io.BytesIO(by_ffmpeg(sound(16000, 1), 16000, "mp4", "aac"))) as file:
        stream = file.streams.audio[0]
        track = packets.Track("aac", stream.codec_context.extradata, 16000, 1)
        return track, b"".join([bytes(packet) for packet in file.demux(stream)][:count])


def test_a_decoder_finds_the_zeros_that_it_may_read_after_a_packet(monkeypatch):
    (track, run), seen = aac_run(4), []

    def decode(packet):
        seen.extend([ctypes.string_at(packet.buffer_ptr, packet.size + 64)] if packet else [])
        return []

    monkeypatch.setattr(av, "CodecContext", SimpleNamespace(create=lambda *_: SimpleNamespace(decode=decode)))
    packets.decode(track, [run], 4096)
    assert seen == [run + bytes(64)]


def test_aac_packets_that_are_padded_with_zeros_get_no_table():
    source, file = av.open(io.BytesIO(example("m4a"))), io.BytesIO()
    with source, av.open(file, "w", format="mp4") as output:
        track = output.add_stream("aac", rate=16000, layout="mono")
        for number, packet in enumerate(packet for packet in source.demux() if packet.size):
            padded = av.Packet(bytes(packet) + bytes(3 * (number == 40)))
            padded.stream, padded.time_base = track, packet.time_base
            padded.pts, padded.dts = packet.pts, packet.dts
            output.mux(padded)
    layout = probe(file.getvalue()).layout
    assert layout.frames >= 48000
    assert (layout.detail, len(layout.seek)) == (0, 0)


@pytest.mark.parametrize("name", ["opus", "aac", "alac", "vorbis", "mp3"])
def test_other_bytes_than_were_packed_give_audio_or_a_data_error(name, capfd):
    clip, rng = Clip(example("mp3")) if name == "mp3" else made(name)[0], random.Random(1)
    for _ in range(8):
        data = bytearray(clip.data)
        for _ in range(40):
            data[rng.randrange(len(data))] = rng.randrange(256)
        start = rng.randrange(clip.layout.frames - 9000)
        try:
            found = decode_span(clip.layout, lambda a, b, data=data: bytes(data[a:b]), start, start + 9000)
        except DataError:
            continue
        assert found.shape == (9000, clip.layout.channels)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("container", "subtype", "endian"),
    [
        *[(name, subtype, "FILE") for name in ("WAV", "NIST", "AU", "AIFF") for subtype in ("ULAW", "ALAW")],
        *[("NIST", subtype, order) for subtype in ("PCM_16", "PCM_24") for order in ("LITTLE", "BIG")],
        *[("AIFF", subtype, "FILE") for subtype in ("PCM_S8", "PCM_16", "PCM_24", "FLOAT")],
        *[(container, "PCM_16", "FILE") for container in ("AU", "CAF", "W64")],
    ],
)
def test_uncompressed_audio_is_read_by_offset(container, subtype, endian):
    # A ramp through every 16-bit value, and so through every 8-bit code.
    ramp = np.arange(-32768, 32768, dtype=np.int16)
    audio = np.stack([ramp, ramp[::-1]]) if subtype != "FLOAT" else sound(65536, 2)
    data = by_libsndfile(audio, 8000, container, subtype, endian=endian)
    clip, whole = Clip(data), reference(data).T
    assert clip.layout.codec == (FFMPEG if subtype in ("ULAW", "ALAW", "PCM_S8") else PCM)
    assert np.array_equal(crop(clip, 60_000, 60_100), whole[60_000:60_100])
    assert clip.bytes_read <= 100 * 2 * 4
    assert np.array_equal(crop(clip, 0, 65536), whole)
    assert np.array_equal(crop(clip, 0, 65536, codec=FFMPEG, detail=0), whole)


def test_the_loader_gives_exact_crops_on_request(tmp_path, monkeypatch):
    clip, whole = made("aac, noise bands")
    monkeypatch.chdir(tmp_path)
    Path("a.m4a").write_bytes(clip.data)
    wdsaudio.pack([{"id": str(number), "audio": "a.m4a"} for number in range(8)], "shards")
    example_names = run_examples("docs/audio.md", "Exact crops", wdsaudio=wdsaudio)
    example_names["loader"].close()
    exact = example_names["batch"]
    with wdsaudio.Loader("shards", 8, seconds=3, num_workers=0) as loader:
        quick = next(iter(loader))
    slices = np.stack([whole[start : start + 72_000].T for start in exact["start"].tolist()])
    assert np.array_equal(exact["audio"], slices)
    assert quick["start"].tolist() == exact["start"].tolist()
    assert not np.array_equal(quick["audio"], slices)
