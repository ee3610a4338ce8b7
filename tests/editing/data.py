"""A dataset with a column of every type, whose values can be recomputed."""

from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.loading.data import row
from wdsaudio._cli.app import main

TESTS = Path(__file__).parents[1]
OLD_DATASETS = [
    TESTS / "compatibility/format_1/packed",
    TESTS / "compatibility/format_1/foreign",
    TESTS / "pinned/data/lossy",
    TESTS / "pinned/data/pairs",
]


def key(number):
    return f"clip{number:05d}"


def fields(number):
    return {
        "speaker": f"s{number % 7}",
        "text": f"wörds {number}",
        "snr": number / 4,
        "take": number % 5,
        "clean": number % 2 == 0,
        "age": None if number % 3 else 20 + number,
        "tokens": list(range(1 + number % 4)),
        "notes": {"by": [number, "x"]},
    }


def codes(number):
    return np.full((3 + number % 6, 8), number, np.uint16)


def make(folder, numbers, **options):
    numbers = range(numbers) if isinstance(numbers, int) else numbers
    rows = [row(number, codes=codes(number), **fields(number)) for number in numbers]
    wdsaudio.pack(rows, folder, **{"shard_clips": 11, "shuffle": False, **options})
    return folder


def keys(dataset):
    return dataset.column("key").tolist()


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def run(*arguments):
    """The command's exit status."""
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def assert_same_clips(dataset, expected, tolerance=0):
    assert dataset.labels == expected.labels
    clips = {clip["key"]: clip for clip in dataset}
    wanted = {clip["key"]: clip for clip in expected}
    for name in wanted if tolerance else ():
        np.testing.assert_allclose(clips[name].pop("audio"), wanted[name].pop("audio"), 0, tolerance)
    np.testing.assert_equal(clips, wanted)
