"""Files that real programs write against the letter of their format."""

import struct

import numpy as np
import pytest

from tests.audio.files import Clip, by_ffmpeg, by_libsndfile, example, reference, sound
from tests.audio.test_formats import assert_spans_are_slices
from wdsaudio._audio import cut, decode, decode_bytes, probe
from wdsaudio._base.errors import DataError

ID3V1 = b"TAG" + bytes(125)


def wav(samples, bits, frame_size, channels=1, before=b"", tag=1, extension=b""):
    fmt = struct.pack("<HHIIHH", tag, channels, 8000, 8000 * frame_size, frame_size, bits) + extension
    body = b"WAVE" + chunk(b"fmt ", fmt) + before + chunk(b"data", samples)
    return chunk(b"RIFF", body)


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body


def cut_from(tmp_path, data, start, stop):
    (tmp_path / "recording").write_bytes(data)
    [part] = cut(tmp_path / "recording", [(start, stop, True, None)], "wav", None)
    return decode_bytes(part)[0]


@pytest.mark.parametrize("pad", [b"\0", b"", b" ", b"x"])
@pytest.mark.parametrize("then", [b"", chunk(b"LIST", b"INFO")], ids=["data", "another chunk"])
@pytest.mark.parametrize(("tag", "bits"), [(1, 16), (7, 8)], ids=["PCM", "mu-law"])
def test_wav_with_an_odd_chunk(pad, then, tag, bits):
    samples = np.random.default_rng(0).bytes(1000)
    data = wav(samples, bits, bits // 8, before=chunk(b"note", b"odd") + pad + then, tag=tag)
    assert np.array_equal(decode_bytes(data)[0], reference(wav(samples, bits, bits // 8, tag=tag)))


@pytest.mark.parametrize("pad", [b"\0", b""])
def test_the_pad_after_odd_audio_is_no_sample(pad):
    data = wav(bytes([0, 128, 192]), 8, 1) + pad + chunk(b"LIST", b"INFO")
    assert decode_bytes(data)[0].tolist() == [[-1, 0, 0.5]]


@pytest.mark.parametrize("size", [2 * 10**9, 2 * 10**9 - 36, 10**9, 2**30, 2**31 - 1])
@pytest.mark.parametrize("kind", ["wav", "ulaw"])
def test_wav_with_a_streaming_writers_round_size(kind, size):
    data = bytearray(example(kind))
    struct.pack_into("<I", data, 4, size + 36)
    struct.pack_into("<I", data, data.index(b"data") + 4, size)
    assert np.array_equal(decode_bytes(bytes(data))[0], reference(example(kind)))
    struct.pack_into("<I", data, data.index(b"data") + 4, size - 1_234_568)
    with pytest.raises(DataError, match="truncated"):
        probe(bytes(data))


@pytest.mark.parametrize("place", ["extensible", "upper", "lower, signed", "lower, zeros above"])
@pytest.mark.parametrize("peak", [2**23, 2**10])
def test_24_bits_in_a_32_bit_container(place, peak, tmp_path):
    values = np.random.default_rng(0).integers(-peak, peak, (70_000, 2), dtype="<i4")
    words = {"lower, signed": values, "lower, zeros above": values & 0xFFFFFF}.get(place, values << 8)
    data = wav(words.tobytes(), 24, 8, channels=2)
    if place == "extensible":
        extension = struct.pack("<HHI", 22, 24, 3) + bytes.fromhex("0100000000001000800000aa00389b71")
        data = wav(words.tobytes(), 32, 8, channels=2, tag=0xFFFE, extension=extension)
    assert np.array_equal(assert_spans_are_slices(data, count=2), values.T / 2**23)
    assert np.array_equal(cut_from(tmp_path, data, 100, 900), values.T[:, 100:900] / 2**23)


def test_a_24_bit_header_on_other_samples_is_refused():
    with pytest.raises(DataError, match="24 bits in 4 bytes"):
        probe(wav(sound(1000).tobytes(), 24, 4))


def id3v2(body):
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


@pytest.mark.parametrize("header", ["1", "0"])
@pytest.mark.parametrize("joint", ["ID3v2", "ID3v1 and ID3v2", "a tag that holds frames"])
def test_joined_mp3_files_give_every_part(header, joint, tmp_path):
    options = {"write_xing": header, "id3v2_version": "0"}
    parts = [by_ffmpeg(sound(20000, seed=seed), 22050, "mp3", "libmp3lame", **options) for seed in range(3)]
    tag = {"ID3v2": id3v2(b"title"), "ID3v1 and ID3v2": ID3V1 + id3v2(b"title")}.get(joint, id3v2(parts[0]))
    data = id3v2(b"title") + tag.join(parts) + ID3V1
    whole = assert_spans_are_slices(data, count=40)
    # Each part fills 37 frames of 576 samples. Only the outer ends lose the encoder's delay and padding.
    alone = [decode_bytes(part)[0] for part in parts]
    assert whole.shape[1] == 2 * 37 * 576 + alone[2].shape[1]
    for number, part in enumerate(alone):
        np.testing.assert_allclose(
            whole[:, number * 37 * 576 :][:, 1200:19000], part[:, 1200:19000], atol=1e-5
        )
    np.testing.assert_allclose(cut_from(tmp_path, data, 15000, 50000), whole[:, 15000:50000], atol=1e-6)


def test_joined_mp3_files_of_which_one_is_cut_or_of_another_rate_are_refused():
    part = example("mp3")
    with pytest.raises(DataError, match="truncated"):
        probe(part[: probe(part).layout.seek[9]] + part)
    with pytest.raises(DataError):
        probe(part + by_ffmpeg(sound(20000), 22050, "mp3", "libmp3lame"))


@pytest.mark.parametrize(("coding", "name"), [("ulaw", "µ-law"), ("alaw", "A-law")])
def test_sphere_that_ffmpeg_cannot_unpack_names_the_cure(coding, name, tmp_path):
    data = by_libsndfile(sound(800), 8000, "NIST", coding.upper())
    packed = f"-s27 {coding},embedded-shorten-v2.00".encode()
    data = data[:1024].replace(f"-s4 {coding}".encode(), packed)[:1024] + data[1024:]
    with pytest.raises(DataError, match=f"{name} shorten.*sph2pipe"):
        probe(data)
    (tmp_path / "a.sph").write_bytes(data)
    assert "sph2pipe" in str(next(cut(tmp_path / "a.sph", [(0, 0.1, False, None)], "keep", None)))


def test_webm_whose_container_states_too_short_a_lead_in(tmp_path):
    right = example("webm")
    delay = b"\x56\xaa\x83" + (6_500_000).to_bytes(3)  # CodecDelay: 312 frames, in nanoseconds.
    assert right.count(delay) == 1
    data = right.replace(delay, delay[:3] + (6_500_000 // 3).to_bytes(3))
    whole = assert_spans_are_slices(data, count=3)
    assert np.array_equal(whole, decode_bytes(right)[0])
    np.testing.assert_allclose(cut_from(tmp_path, data, 100, 900), whole[:, 100:900], atol=1e-6)
    # An index that was made without this correction counts the extra frames, and still gets them.
    clip = Clip(data)
    extra = clip.layout.detail >> 8  # Older versions of FFmpeg make the correction themselves.
    earlier = clip.layout._replace(detail=0, frames=clip.layout.frames + extra)
    assert np.array_equal(decode(earlier, clip.read)[:, extra:], whole)
