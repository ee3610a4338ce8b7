"""The commands that are stopped. Each module here lists some in `OPERATIONS`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import wdsaudio


def whole_dataset(folder):
    """Every field of every clip, read with all checks; None if the folder holds no dataset."""
    if not (folder / "index.json").exists():
        return None
    return [
        {name: np.asarray(value).tolist() for name, value in clip.items()}
        for clip in wdsaudio.Dataset(folder)
    ]


@dataclass
class Operation:
    """`prepare` and `run` take the folder that is written, and one for their input that is always the same.

    `prepare` makes what is there before, and `state` gives what a user finds in the folder.
    """

    name: str
    prepare: Callable
    run: Callable
    state: Callable = whole_dataset
