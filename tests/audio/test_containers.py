"""What a container says: the length of an MP4, the links of an Ogg file, and channel order."""

import numpy as np
import pytest

from tests.audio.files import Clip, by_ffmpeg, by_libsndfile, opus_with, sound
from tests.audio.test_formats import assert_spans_are_slices
from tests.audio.test_irregular_files import cut_from
from wdsaudio._audio import agrees_with_index, decode, decode_bytes, probe
from wdsaudio._base.errors import DataError


@pytest.mark.parametrize(("encoder", "rate"), [("aac", 16000), ("libmp3lame", 32000), ("libopus", 48000)])
def test_an_mp4_is_as_long_as_its_container_states(encoder, rate, tmp_path):
    data = by_ffmpeg(sound(rate * 5 // 4), rate, "mp4", encoder)
    whole = assert_spans_are_slices(data, count=2)
    assert whole.shape[1] == rate * 5 // 4
    assert cut_from(tmp_path, data, rate, None).shape[1] == rate // 4
    assert cut_from(tmp_path, data, rate, rate * 5 // 4 + 100).shape[1] == rate // 4


@pytest.mark.parametrize("table", [{}, {"detail": 0, "seek": ()}], ids=["with a table", "without"])
def test_an_mp4_whose_stored_length_includes_its_padding_loads(table):
    data = by_ffmpeg(sound(20000), 16000, "mp4", "aac")
    clip = Clip(data)
    padded = decode(clip.layout._replace(frames=20480, **table), clip.read)
    assert padded.shape == (1, 20480) and padded[0, 20000:].any()
    assert np.array_equal(padded[:, :20000], decode_bytes(data)[0])
    assert [agrees_with_index(probe(data), n, 16000, 1) for n in (19999, 20480, 30000)] == [
        False,
        True,
        False,
    ]


def test_tags_that_are_not_utf_8_do_not_matter():
    data = by_ffmpeg(sound(16000), 16000, "mp4", "aac")
    assert b"Lavf" in data
    assert probe(data.replace(b"Lavf", b"L\xe4\xffv")).digest == probe(data).digest


@pytest.mark.parametrize(
    "speakers",  # In the order of the Vorbis specification, each as its place in WAV's order.
    [
        (0, 2, 1),
        (0, 1, 2, 3),
        (0, 2, 1, 3, 4),
        (0, 2, 1, 4, 5, 3),
        (0, 2, 1, 5, 6, 4, 3),
        (0, 2, 1, 6, 7, 4, 5, 3),
    ],
    ids=len,
)
def test_vorbis_has_the_channel_order_of_wav(speakers):
    hertz = 100 + 20 * np.arange(len(speakers))
    tones = (0.3 * np.sin(2 * np.pi * hertz[:, None] * np.arange(16000) / 16000)).astype(np.float32)
    whole = assert_spans_are_slices(by_libsndfile(tones[list(speakers)], 16000, "OGG", "VORBIS"), count=1)
    assert abs(np.fft.rfft(whole)).argmax(axis=1).tolist() == hertz.tolist()


@pytest.mark.parametrize("codec", ["vorbis", "opus"])
def test_chained_ogg_is_its_links_end_to_end(codec, tmp_path):
    sounds = [sound(30011, seed=seed) for seed in range(3)]
    if codec == "vorbis":
        links = [by_libsndfile(audio, 44100, "OGG", "VORBIS") for audio in sounds]
    else:
        links = [by_ffmpeg(audio, 48000, "ogg", "libopus") for audio in sounds]
        quieter = opus_with(links[1], gain_db=-6)
        assert probe(quieter).peak == pytest.approx(probe(links[1]).peak / 2, rel=0.01)
        links[1] = quieter
    data, alone = b"".join(links), np.hstack([decode_bytes(link)[0] for link in links])
    assert alone.shape[1] == 3 * 30011
    assert np.array_equal(assert_spans_are_slices(data, count=3), alone)
    np.testing.assert_allclose(cut_from(tmp_path, data, 25000, 70000), alone[:, 25000:70000], atol=1e-6)


def test_chained_ogg_whose_rate_changes_is_refused():
    with pytest.raises(DataError, match="change in mid-stream"):
        probe(b"".join(by_libsndfile(sound(9000), rate, "OGG", "VORBIS") for rate in (16000, 22050)))
