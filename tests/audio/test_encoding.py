"""Transcoding keeps every bit, or says why it cannot; segments are exact."""

import io
import random

import numpy as np
import pytest
import soundfile
import soxr

from tests.audio.files import by_libsndfile, example, reference, sound
from wdsaudio._audio import cut, decode_bytes, encode_array, probe, transcode
from wdsaudio._base.errors import DataError, SettingsError


def stored_as(data):
    info = soundfile.info(io.BytesIO(data))
    return f"{info.format} {info.subtype}"


def exact(data):
    return soundfile.read(io.BytesIO(data), dtype="float64")[0]


def noise(subtype, channels=1):
    return by_libsndfile(np.random.default_rng(0).uniform(-0.5, 0.5, (channels, 5001)), subtype=subtype)


def test_a_file_that_is_as_asked_is_untouched():
    for kind, codec, rate in [("mp3", "keep", None), ("mp3", "keep", 48000), ("flac", "flac", 16000)]:
        assert transcode(example(kind), codec, rate) is example(kind)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_round_trip_through_flac_keeps_every_bit(subtype):
    flac = transcode(noise(subtype, 3), "flac", None)
    wav = transcode(flac, "wav", None)
    assert (stored_as(flac), stored_as(wav)) == (f"FLAC {subtype}", f"WAV {subtype}")
    assert np.array_equal(exact(wav), exact(noise(subtype, 3)))


@pytest.mark.parametrize("subtype", ["PCM_32", "FLOAT", "DOUBLE"])
def test_deep_samples_are_refused_by_flac_and_kept_by_wav(subtype):
    with pytest.raises(DataError, match=r"dropping bits.*'wav'"):
        transcode(noise(subtype), "flac", None)
    wav = transcode(by_libsndfile(exact(noise(subtype)), container="CAF", subtype=subtype), "wav", None)
    assert stored_as(wav) == f"WAV {subtype}"
    assert np.array_equal(exact(wav), exact(noise(subtype)))


@pytest.mark.parametrize(
    ("kind", "stored", "error"),
    [("wav", "FLAC PCM_16", 2**-16), ("mp3", "FLAC PCM_24", 2**-24)],
)
def test_a_new_rate_keeps_the_depth(kind, stored, error):
    audio, rate = decode_bytes(example(kind, 2))
    data = transcode(example(kind, 2), "keep", 22050)
    assert stored_as(data) == stored
    np.testing.assert_allclose(reference(data), soxr.resample(audio.T, rate, 22050).T, rtol=0, atol=error)


def test_overshoot_is_never_clipped():
    square = by_libsndfile((np.sign(sound(3000)) * 32767).astype(np.int16))
    for codec in ("keep", "wav"):
        assert probe(transcode(square, codec, 44100)).peak > 1.1
    with pytest.raises(DataError, match=r"clipping.*'keep'"):
        transcode(square, "flac", 44100)


@pytest.mark.parametrize(("channels", "rate"), [(9, 16000), (1, 768000), (1, 70001)])
def test_what_flac_cannot_hold_is_kept_as_wav(channels, rate):
    audio = sound(4000, channels)
    assert np.array_equal(reference(encode_array(audio, rate, "keep", None)), audio)
    with pytest.raises(DataError, match="FLAC cannot hold"):
        encode_array(audio, rate, "flac", None)


@pytest.mark.parametrize("frames", [1, 100, 16000, 30001])
@pytest.mark.parametrize("channels", [1, 2])
def test_opus_keeps_length_and_timing(frames, channels):
    tone = np.tile(0.5 * np.sin(np.arange(frames) / 9), (channels, 1))
    audio, rate = decode_bytes(encode_array(tone, 16000, "opus", None))
    assert (audio.shape, rate) == ((channels, 3 * frames), 48000)
    assert np.abs(audio[:, ::3] - tone).mean() < 0.02


@pytest.mark.parametrize("codec", ["keep", "flac", "wav", "opus"])
def test_equal_input_gives_equal_bytes(codec):
    assert transcode(example("m4a"), codec, 8000) == transcode(example("m4a"), codec, 8000)


def test_float_wav_has_no_timestamp():
    assert len(encode_array(np.float32([0.1, 0.2]), 8000, "wav", None)) == 44 + 8


@pytest.mark.parametrize(
    "array",
    [
        np.uint8([0, 128, 192]),
        np.int8([-128, 0, 64]),
        np.array([-32768, 0, 16384], ">i2"),
        np.array([0, 32768, 49152], ">u2"),
        np.int32([-(2**31), 0, 2**30]),
        np.float16([-1, 0, 0.5]),
        [[-1, 0, 0.5]],
    ],
)
@pytest.mark.parametrize("codec", ["keep", "wav"])
def test_arrays_of_any_pcm_type(array, codec):
    assert reference(encode_array(array, 8000, codec, None)).tolist() == [[-1, 0, 0.5]]


@pytest.mark.parametrize(
    ("array", "rate", "cause"),
    [
        (np.zeros((8000, 2)), 8000, "transpose"),
        (np.zeros((1, 1, 5)), 8000, "shape"),
        (np.zeros(0), 8000, "empty"),
        ([1, 2, 3], 8000, "int64"),
        (["a"], 8000, "type"),
        ([[0.0], [0.0, 0.0]], 8000, "not an array"),
        ([0.0, np.nan], 8000, "non-finite"),
        ([0.0], 16, "16 Hz"),
    ],
)
def test_bad_arrays(array, rate, cause):
    with pytest.raises(DataError, match=cause):
        encode_array(array, rate, "keep", None)


def test_unknown_codec():
    with pytest.raises(SettingsError, match="mp3"):
        transcode(example("wav"), "mp3", None)


def segments(tmp_path, data, cuts, codec="keep", sample_rate=None):
    (tmp_path / "recording").write_bytes(data)
    return list(cut(tmp_path / "recording", cuts, codec, sample_rate))


@pytest.mark.parametrize("kind", ["wav", "wav24", "flac", "sph", "mp3", "m4a", "ogg"])
def test_segments_are_exact_in_any_order(tmp_path, kind):
    whole, _ = decode_bytes(example(kind, 2))
    rng = random.Random(0)
    starts = [rng.randrange(whole.shape[1] - 9000) for _ in range(10)]
    cuts = [(start, start + rng.randint(1, 9000), True, rng.choice([None, (1,), (1, 0)])) for start in starts]
    cuts += [(0, None, True, None), cuts[0]]
    for (start, stop, _, channels), data in zip(
        cuts, segments(tmp_path, example(kind, 2), cuts), strict=True
    ):
        expected = whole[list(channels or (0, 1)), start:stop]
        # `whole` is MP3 as the kernel decodes it, and cuts come from FFmpeg.
        error = {"mp3": 1e-5, "m4a": 2**-24, "ogg": 2**-24}.get(kind, 0)
        np.testing.assert_allclose(reference(data), expected, rtol=0, atol=error)


def test_segments_in_seconds_round_to_the_nearest_frame(tmp_path):
    inside, past = segments(tmp_path, example("wav"), [(0.29, 1.001, False, None), (2.5, 3.01, False, None)])
    assert np.array_equal(reference(inside), sound(48000)[:, 4640:16016])
    assert np.array_equal(reference(past), sound(48000)[:, 40000:])


def test_a_bad_segment_spoils_no_other(tmp_path):
    bad = {
        (2, 4, False, None): "past the end",
        (3, None, False, None): "past the end",
        (2, 1, False, None): "start < end",
        (-1, 1, False, None): "start < end",
        (float("nan"), 1, False, None): "start < end",
        (1, 1.00001, False, None): "empty",
        (0, 1, False, (1,)): "channels",
    }
    *errors, good = segments(tmp_path, example("flac"), [*bad, (0.5, 1, False, None)], "wav", 8000)
    assert probe(good).layout.frames == 4000
    for error, cause in zip(errors, bad.values(), strict=True):
        assert isinstance(error, DataError) and cause in str(error)


def test_segments_after_a_lost_frame_are_refused_not_shifted(tmp_path):
    data = example("flac")
    offsets = probe(data).layout.seek
    cuts = [(2.5, 2.6, False, None), (0, 0.5, False, None)]
    late, early = segments(tmp_path, data[: offsets[6]] + data[offsets[7] :], cuts)
    assert isinstance(late, DataError)
    assert np.array_equal(reference(early), sound(48000)[:, :8000])


def test_an_unreadable_recording_fails_each_segment(tmp_path):
    cuts = [(0, 1, False, None)] * 2
    results = [*cut(tmp_path / "missing", cuts, "keep", None), *segments(tmp_path, b"text", cuts)]
    assert [type(result) for result in results + segments(tmp_path, b"", cuts)] == [DataError] * 6
