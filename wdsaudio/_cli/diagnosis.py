"""Timing a loader on the user's own data, with and without the cost of storage."""

import tempfile
import time
from collections import deque
from itertools import islice
from typing import Any, NamedTuple

from .._dataset.dataset import Dataset
from .._loader.loader import Loader

_WARM_BYTES = 64 << 20
_MOST_WARM_CLIPS = 4096
_FEWEST_BATCHES = 16  # Workers deliver in bursts, which a shorter run would catch or miss by chance.
_STORAGE_LIMITS_BELOW = 0.8


class Speed(NamedTuple):
    """How quickly one run of a loader delivered."""

    first_batch_seconds: float
    clips_a_second: float
    audio_seconds_a_second: float
    bytes_a_second: float


class Diagnosis(NamedTuple):
    """Two runs, whose difference is the cost of storage."""

    stored: Speed
    warm: Speed  # The same work on clips that were just read.

    @property
    def limit(self) -> str:
        slowed = self.stored.clips_a_second < _STORAGE_LIMITS_BELOW * self.warm.clips_a_second
        return "storage" if slowed else "decoding"


def diagnose(dataset: Dataset, duration: float, **settings: Any) -> Diagnosis:
    """Runs a loader with these settings twice, for `duration` seconds each time."""
    stored = _time(dataset, duration, settings, warm=False)
    indexes = [selection.index for selection in dataset._selections]
    fitting = _WARM_BYTES * len(dataset) // sum(index.size for index in indexes)
    clips = min(len(dataset), max(min(fitting, _MOST_WARM_CLIPS), settings["batch_size"] or 1))
    # Without shuffling, every epoch reads the same bytes, which the page cache then holds.
    settings |= {"num_samples": clips, "shuffle": False}
    with tempfile.TemporaryDirectory() as cache:
        if any(index.remote for index in indexes):
            settings |= {"cache_dir": cache, "cache_size": 16 * _WARM_BYTES}
        return Diagnosis(stored, _time(dataset, duration, settings, warm=True))


def _time(dataset: Dataset, duration: float, settings: dict[str, Any], warm: bool) -> Speed:
    made = time.perf_counter()
    with Loader(dataset, world_size=1, **settings) as loader:
        batches = loader.endless()
        next(batches)
        first_batch = time.perf_counter() - made
        deque(islice(batches, len(loader) if warm else 0), maxlen=0)
        before, start = loader.stats, time.perf_counter()
        for count, _ in enumerate(batches, 1):
            if (elapsed := time.perf_counter() - start) >= duration and count >= _FEWEST_BATCHES:
                break
        after = loader.stats
    return Speed(
        first_batch,
        (after.clips - before.clips) / elapsed,
        (after.audio_seconds - before.audio_seconds) / elapsed,
        (after.bytes_read - before.bytes_read) / elapsed,
    )
