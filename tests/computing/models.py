"""Functions whose results can be worked out from a clip's key."""

import numpy as np
import torch

import wdsaudio
from tests.loading.data import frames_of

HOP = 40
FIELDS = {"units": wdsaudio.Field(dtype="int16", rate=8000 / HOP)}
OPTIONS = {"batch_size": 4, "num_workers": 0, "fields": FIELDS}


def units_of(key):
    number = int(key[4:])
    return (np.arange(frames_of(number) // HOP)[:, None] + [100 * number, 0]).astype(np.int16)


def encode(batch):
    numbers = torch.tensor([int(key[4:]) for key in batch["key"]])
    steps = torch.arange(batch["audio"].shape[-1] // HOP).expand(len(numbers), -1)
    return {
        "units": torch.stack([steps + 100 * numbers[:, None], steps], dim=2),
        "units_lengths": batch["lengths"] // HOP,
        "voice": numbers[:, None].expand(-1, 3).float(),
        "score": numbers / 2,
        "said": [f"heard {key}" for key in batch["key"]],
    }


class Watched:
    """Notes its batches, and stops the job at the first clip that it must not reach."""

    def __init__(self, stop_at=None):
        self.batches, self._stop_at = [], stop_at

    def __call__(self, batch):
        if self._stop_at in batch["key"]:
            raise KeyboardInterrupt
        self.batches.append(tuple(batch["key"]))
        return encode(batch)

    @property
    def keys(self):
        return sorted(key for batch in self.batches for key in batch)


def assert_encoded(source, keys=None):
    """The clips with these keys have their values, and the others none."""
    for clip in wdsaudio.Dataset(source):
        key = clip["key"]
        if keys is None or key in keys:
            np.testing.assert_array_equal(clip["units"], units_of(key), strict=True)
            assert clip["voice"].tolist() == [int(key[4:])] * 3
            assert (clip["score"], clip["said"]) == (int(key[4:]) / 2, f"heard {key}")
        else:
            assert (clip["units"].shape, clip["voice"].shape, clip["score"]) == ((0, 2), (0,), None)
