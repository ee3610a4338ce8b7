"""Datasets in which every sample and every token says which clip it is from, and where it stood there."""

import random

import numpy as np
import torch

import wdsaudio
from tests.loading.data import RATE, encoded

PERIOD = 1024  # A sample is its frame's number within this period, plus so many for each clip before it.
CLIPS, SPEAKERS = 60, 7
HOP = 40  # Frames of audio for a token.
LONG_FRAMES = (20_000, 9_137, 700, 31_003)


def key(number):
    return f"clip{number:02d}"


def number_of(name):
    return int(name[4:6])


def speaker_of(name):
    return f"s{number_of(name) % SPEAKERS}"


def frames_of(number):
    return random.Random(number).randint(90, 1000)


def samples(number, frames):
    return ((number - 32) * PERIOD + np.arange(frames) % PERIOD).astype(np.int16)


def codes(number, frames=None):
    """A token for each HOP frames: its clip and its place."""
    count = -(-(frames or frames_of(number)) // HOP)
    return np.column_stack([np.full(count, number), np.arange(count)]).astype(np.uint16)


def row(number, frames=None, **columns):
    frames = frames or frames_of(number)
    return {
        "id": key(number),
        "audio": encoded(samples(number, frames), format=("WAV", "FLAC")[number % 2]),
        "label": f"class{number % 3}",
        "speaker": speaker_of(key(number)),
        "score": 1 + number % 4,
        "codes": codes(number, frames),
        **columns,
    }


def make(folder, numbers=range(CLIPS), **options):
    wdsaudio.pack(map(row, numbers), folder, **{"shard_clips": 17, "num_workers": 1} | options)
    return folder


def make_long(folder, **options):
    """Recordings in which speaker "a" has the first 0.05 s of every 0.1 s, and "b" 0.04 s to 0.08 s."""

    def turns(frames):
        starts = range(0, frames - 640, 800)
        return [
            [(start + begin) / RATE, (start + end) / RATE, name]
            for start in starts
            for begin, end, name in ((0, 400, "a"), (320, 640, "b"))
        ]

    rows = [row(number, frames, turns=turns(frames)) for number, frames in enumerate(LONG_FRAMES)]
    wdsaudio.pack(rows, folder, num_workers=1, **options)
    return folder


def waveform(name):
    """The samples that a clip, a window or a segment must have."""
    number, (_, _, times) = number_of(name), name.partition("@")
    audio = samples(number, LONG_FRAMES[number] if times else frames_of(number)) / np.float32(32768)
    if times:
        begin, end = (int(time) * RATE // 1000 for time in times.partition("~")[0].split("-"))
        audio = audio[begin : end if len(audio) - end > RATE // 2000 else None]
    return audio


def assert_crop(audio, name, start, length):
    """`audio` is one row `[1, frames]`: the clip from `start` on, round and round, and then zeros."""
    source = waveform(name)
    assert start + length <= len(source) or start == 0
    assert np.array_equal(audio[0, :length], np.resize(source[start:], length)), name
    assert not audio[0, length:].any()


def assert_some_crop(audio, name, length):
    """The same where the batch does not tell the start, which the first sample then does."""
    starts = np.flatnonzero(waveform(name) == audio[0, 0].item())
    assert len(starts), f"This is not from {name}."
    assert_crop(audio, name, int(starts[0]), length)


def own_rows(batch):
    """Each clip's audio `[1, frames]`, whether the batch is packed or padded."""
    if len(batch["audio"]) == len(batch["key"]):
        return list(batch["audio"])
    return batch["audio"][0].split(batch["cu_seqlens"].diff().tolist(), dim=1)


def assert_true_to_source(batch):
    """Every piece of audio is what the batch says it is. Rows at another speed are passed over."""
    speeds = batch["speed"].tolist() if "speed" in batch else [1] * len(batch["key"])
    partners = [name.removesuffix("_key") for name in batch if name.endswith("_key")]
    for at, (name, audio) in enumerate(zip(batch["key"], own_rows(batch), strict=True)):
        if speeds[at] != 1:
            continue
        assert_crop(audio, name, int(batch["start"][at]), int(batch["lengths"][at]))
        for number, view in enumerate(batch.get("views", ())):
            place = (int(batch[f"views_{part}"][at, number]) for part in ("start", "lengths"))
            assert_crop(view[at], name, *place)
        for partner in partners:
            length = int(batch[f"{partner}_lengths"][at])
            assert_some_crop(batch[partner][at], batch[f"{partner}_key"][at], length)


def plain(value):
    """A batch, or a list of them, as values that compare bit for bit."""
    if torch.is_tensor(value):
        return value.dtype, value.shape, value.contiguous().numpy().tobytes()
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    return list(map(plain, value)) if isinstance(value, list | wdsaudio.Loader) else value


def load(source, *arguments, **options):
    return wdsaudio.Loader(source, *arguments, **{"num_workers": 0} | options)


def unchanged(sample):
    return sample


def _kinds_of_row():
    """For each kind, the options of a loader. Those under "windows" are for the long recordings."""
    prompt = wdsaudio.Partner("speaker", 0.02, "prompt")
    timed = {"codes": wdsaudio.Field(rate=RATE / HOP), "turns": wdsaudio.Field(kind="spans", rate=50)}
    return {
        "views": {"batch_size": 8, "rows": wdsaudio.Views(0.03, 0.01)},
        "groups": {"batch_size": 8, "seconds": 0.02, "rows": wdsaudio.Groups("speaker", 4)},
        "partners": {"batch_size": 8, "sort": "descending", "rows": [prompt, wdsaudio.Partner(None)]},
        "packed": {"batch_seconds": 0.6, "rows": [wdsaudio.Packed(), prompt], "pad_to_multiple": 8},
        "tokens": {"batch_tokens": 120, "length": "codes", "rows": wdsaudio.Packed(), "audio": False},
        "windows": {"batch_size": 8, "seconds": 0.1, "fields": timed, "rows": wdsaudio.Partner(None, 0.02)},
    }


KINDS = _kinds_of_row()


def source_for(kind, clips, recordings):
    return recordings.windows(0.25, hop=0.2) if kind == "windows" else clips
