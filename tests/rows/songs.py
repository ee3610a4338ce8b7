"""Songs in which every sample says which stem of which song it is from, and where it stood there."""

import numpy as np

import wdsaudio
from tests.loading.data import RATE, encoded

SONGS, NAMES = 12, ("drums", "bass", "vocals")
_PERIOD = 800


def frames_of(song):
    return 500 + 25 * song


def stem(song, name):
    """As stored, for `name` in NAMES or "audio"."""
    first = (4 * song + ("audio", *NAMES).index(name) - 24) * _PERIOD
    return (first + np.arange(frames_of(song))).astype(np.int16)


def origin(audio):
    """The song, the stem and the first frame of a crop `[channels, frames]`."""
    track, start = divmod(round(float(audio[0, 0]) * 32768), _PERIOD)
    song, name = divmod(track + 24, 4)
    return song, ("audio", *NAMES)[name], start


def active(song, name):
    """The first and last frame of the stretch in which the stem counts as heard."""
    first = 100 * ("audio", *NAMES).index(name) + 5 * song
    return first, first + 150


def make_songs(folder, songs=range(SONGS), names=NAMES):
    def row(song):
        audio = {
            name: encoded(stem(song, name), format=("WAV", "FLAC")[song % 2]) for name in ("audio", *names)
        }
        events = {
            f"{name}_active".removeprefix("audio_"): [[frame / RATE for frame in active(song, name)]]
            for name in audio
        }
        return {"id": f"song{song:02d}", "genre": f"genre{song % 3}", **audio, **events}

    wdsaudio.pack(map(row, songs), folder, audio_column=["audio", *names], shard_clips=5, num_workers=1)
    return wdsaudio.Dataset(folder)


def assert_true_stems(batch, names=NAMES):
    """Every stem is a crop of what the batch says it is, and the audio is their sum."""
    assert np.array_equal(batch["audio"], sum(batch["stems"].unbind(1)))
    for at, key in enumerate(batch["key"]):
        keys = batch["stems_key"][at] if "stems_key" in batch else [key] * len(names)
        for audio, name, source, is_present in zip(
            batch["stems"][at], names, keys, batch["present"][at], strict=True
        ):
            if not is_present:
                assert not audio.any()
                continue
            song, found, start = origin(audio)
            assert (f"song{song:02d}", found) == (source, name)
            assert source != key or start == batch["start"][at]
            expected = stem(song, name)[start:][: batch["lengths"][at]] / np.float32(32768)
            assert np.array_equal(audio[0, : len(expected)], expected)
