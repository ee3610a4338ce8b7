"""Every format decodes whole and by span, to the right samples."""

import csv
import hashlib
import random
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.audio.files import BY_LIBSNDFILE, KINDS, Clip, by_ffmpeg, by_libsndfile, example, reference, sound
from wdsaudio._audio import decode, decode_bytes, decode_span, probe
from wdsaudio._audio.layout import OGG_OPUS
from wdsaudio._audio.samples import as_floats
from wdsaudio._base.errors import DataError, StorageError

FORMATS = Path(__file__).parents[3] / "shared/audio/formats"


def real_files():
    if not FORMATS.exists():
        return []
    rows = csv.DictReader((FORMATS / "EXPECTED.tsv").read_text().splitlines(), delimiter="\t")
    return [pytest.param(row, id=row["file"]) for row in rows]


def assert_spans_are_slices(data, count):
    clip = Clip(data)
    whole, rate = decode_bytes(data)
    frames = clip.layout.frames
    assert (whole.shape, whole.dtype, rate) == ((clip.layout.channels, frames), np.float32, clip.layout.rate)
    assert whole.flags.writeable and whole.flags.c_contiguous
    expected = whole
    if clip.layout.route == OGG_OPUS:  # Packing measures it with FFmpeg, and loading may use libopus.
        expected = decode(clip.layout, clip.read)
        assert np.std(expected - whole) <= 0.5 * np.std(whole) + 1e-4
    rng = random.Random(0)
    starts = [0, frames - 1, *(rng.randrange(frames) for _ in range(count))]
    for start, stop in [(0, frames), *((at, min(frames, at + rng.randint(1, 6000))) for at in starts)]:
        span = as_floats(decode_span(clip.layout, clip.read, start, stop, exact=True))
        assert np.array_equal(span.T, expected[:, start:stop]), (start, stop)
    return whole


def flac_md5(audio, bits):
    """The signature that a FLAC encoder makes of its input."""
    integers = np.ascontiguousarray(audio.T * 2 ** (bits - 1), "<i4")
    return hashlib.md5(integers.view(np.uint8).reshape(-1, 4)[:, : (bits + 7) // 8].tobytes()).digest()


@pytest.mark.parametrize("row", real_files())
def test_real_file_decodes_whole_and_silently(row, capfd):
    data = (FORMATS / row["file"]).read_bytes()
    if row["seconds"]:
        whole = assert_spans_are_slices(data, count=2)
        rate, padding = probe(data).layout.rate, 1024 * row["file"].endswith(".m4a")  # The table counts it.
        assert -1e-4 < float(row["seconds"]) - whole.shape[1] / rate < 1e-4 + padding / rate
        assert len(whole) == int(row["channels"])
        if data.startswith(b"fLaC") and any(data[26:42]):
            assert flac_md5(whole, bits=(int.from_bytes(data[20:22]) >> 4 & 31) + 1) == data[26:42]
        elif row["file"].endswith((".aiff", ".ogg", "pcm.wav", "float.wav", "bytes.wav", "24bit.wav")):
            np.testing.assert_allclose(whole, reference(data), atol=1e-6)
    else:
        with pytest.raises(DataError, match=";"):
            probe(data)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_spans_are_slices_of_the_whole(kind, channels):
    data = example(kind, channels)
    whole = assert_spans_are_slices(data, count=4)
    if kind == "adpcm":  # Older versions of FFmpeg round its steps otherwise than libsndfile.
        np.testing.assert_allclose(whole, reference(data), atol=5e-3)
    elif kind in BY_LIBSNDFILE:
        assert np.array_equal(whole, reference(data))
    elif kind in ("alac", "oga"):
        assert np.array_equal(whole, sound(48000, channels))


@pytest.mark.parametrize(
    ("kind", "extension"),
    [("wav24", "wav"), ("ulaw", "wav"), ("alac", "m4a"), ("oga", "ogg")]
    + [(kind, kind) for kind in ("flac", "mp3", "mp2", "m4a", "aac", "webm", "opus", "ogg", "wma", "sph")],
)
def test_extension_comes_from_the_content(kind, extension):
    assert probe(example(kind)).extension == extension


@pytest.mark.parametrize("endian", ["LITTLE", "BIG"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_pcm_type(subtype, endian):
    data = by_libsndfile(sound(7001, 3) * 0.9, subtype=subtype, endian=endian)
    assert np.array_equal(assert_spans_are_slices(data, count=3), reference(data))


@pytest.mark.parametrize("header", [{}, {"write_xing": "0"}])
@pytest.mark.parametrize(
    ("rate", "channels", "bit_rate"),
    [(48000, 2, 32000), (44100, 1, 320000), (32000, 1, 32000), (24000, 2, 8000), (8000, 1, 8000)],
)
def test_mp3_spans_at_any_depth_of_bit_reservoir(rate, channels, bit_rate, header):
    data = by_ffmpeg(sound(60000, channels), rate, "mp3", "libmp3lame", bit_rate, **header)
    assert len(probe(data).layout.seek) > 10
    whole = assert_spans_are_slices(data, count=30)
    # Bytes after the last frame cost the file its table, so this is FFmpeg's own reading.
    assert len(probe(data + b"junk").layout.seek) == 0
    np.testing.assert_allclose(decode_bytes(data + b"junk")[0], whole, rtol=0, atol=1e-5)
    # Below 32 kHz, the newest FFmpeg writes a header that leaves out 529 frames of the encoder's delay.
    assert whole.shape[1] in (60000, 60000 + 529 * (rate < 32000)) if not header else whole.shape[1] > 60000


def test_mp3_is_not_clipped():
    square = np.sign(sound(20000))
    assert probe(by_ffmpeg(square, 44100, "mp3", "libmp3lame")).peak > 1.05


def test_short_vorbis_keeps_its_tail():
    assert probe(by_libsndfile(sound(4410), 44100, "OGG", "VORBIS")).layout.frames == 4410


@pytest.mark.parametrize(
    ("container", "encoder", "options"),
    [
        ("ac3", "ac3", {}),
        ("tta", "tta", {}),
        ("matroska", "flac", {}),
        ("webm", "libopus", {"live": "1"}),
        ("mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_other_containers_decode_whole(container, encoder, options):
    frames = probe(by_ffmpeg(sound(48000), 48000, container, encoder, **options)).layout.frames
    assert 48000 <= frames < 51000


@pytest.mark.parametrize("kind", ["wav", "float", "flac", "mp3"])
def test_a_span_reads_only_its_own_bytes(kind):
    clip = Clip(example(kind, seconds=30))
    middle = clip.layout.frames // 2
    decode(clip.layout, clip.read, middle, middle + clip.layout.rate // 2)
    assert clip.bytes_read < len(clip.data) / 25


@pytest.mark.parametrize("kind", ["ogg", "oga"])
def test_a_stream_stops_at_the_end_of_the_span(kind):
    clip = Clip(example(kind, channels=2, seconds=60))

    def read(start, stop):
        assert not start <= len(clip.data) // 2 < stop
        return clip.read(start, stop)

    assert decode(clip.layout, read, 0, 16000).shape == (2, 16000)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000])
@pytest.mark.parametrize("kind", ["wav", "ulaw"])
def test_wav_written_to_a_pipe(kind, size):
    data = bytearray(example(kind))
    struct.pack_into("<I", data, 4, size)
    struct.pack_into("<I", data, data.index(b"data") + 4, size)
    assert probe(bytes(data)).digest == probe(example(kind)).digest


def test_flac_with_no_length_still_has_a_table():
    data = example("flac")
    found = probe(data[:22] + bytes(4) + data[26:])
    assert found == probe(data)
    assert len(found.layout.seek) == 12
    whole_blocks = by_libsndfile(sound(8192), container="FLAC")
    for tag in (b"", b"TAG" + bytes(125)):
        assert len(probe(whole_blocks[:22] + bytes(4) + whole_blocks[26:] + tag).layout.seek) == 2


@pytest.mark.parametrize(("host", "copied"), [(3, 4), (3, 3), (3, 9), (9, 3), (11, 11)])
def test_a_false_flac_header_never_gives_a_wrong_span(host, copied):
    # Noise cannot be compressed, so it is stored verbatim, along with a frame header planted in it.
    noise = np.random.default_rng(0).integers(-32768, 32768, (1, 12 * 4096), dtype=np.int16)
    clean = by_libsndfile(noise, container="FLAC")
    offset = probe(clean).layout.seek[copied]
    header = clean[offset : offset + 6]
    noise[0, host * 4096 + 100 :][:3] = np.frombuffer(header, ">i2")
    data = by_libsndfile(noise, container="FLAC")
    assert data.count(header) == 2
    ambiguous = copied in (host, host + 1)
    assert len(probe(data).layout.seek) == (0 if ambiguous else 12)
    assert np.array_equal(assert_spans_are_slices(data, count=10), noise / 32768)


def test_digest_is_of_the_audio_not_the_file():
    same = {
        probe(example(kind)).digest for kind in ("wav", "wav24", "float", "flac", "flac24", "aiff", "alac")
    }
    audio = sound(48000)
    others = [by_libsndfile(audio, 8000), by_libsndfile(audio.reshape(-1, 2).T), by_libsndfile(audio[:, 1:])]
    assert len(same) == 1
    assert len(same | {probe(data).digest for data in others}) == 4


@pytest.mark.parametrize("container", ["WAV", "FLAC"])
def test_peak_of_silence_and_of_full_scale(container):
    audio = np.zeros((1, 100), np.int16)
    assert probe(by_libsndfile(audio, container=container)).peak == 0
    audio[0, 50] = -32768
    assert probe(by_libsndfile(audio, container=container)).peak == 1


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "ogg", "alac", "oga"])
def test_read_errors_pass_through_untouched(kind, capfd):
    clip = Clip(example(kind, channels=2, seconds=30))
    error = StorageError("gone")
    for bad_byte in (len(clip.data) // 50, len(clip.data) // 2):

        def read(start, stop, bad_byte=bad_byte):
            if start <= bad_byte < stop:
                raise error
            return clip.read(start, stop)

        with pytest.raises(StorageError) as caught:
            decode(clip.layout, read)
        assert caught.value is error
    assert capfd.readouterr().err == ""


def test_unknown_codec_number():
    clip = Clip(example("wav"))
    with pytest.raises(DataError, match="upgrade"):
        decode(clip.layout._replace(codec=99), clip.read)


def test_wav_and_flac_need_neither_av_nor_torch():
    code = (
        "import sys; from wdsaudio._audio import *; data = encode_array([0.5] * 99, 8000, 'flac', None); "
        "probe(data); probe(transcode(data, 'wav', None)); print({'av', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
