"""A bounded set of noises or impulse responses from another dataset, chosen anew each epoch."""

import os
import threading
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import soxr
from numpy.typing import NDArray

from .._base.arguments import whole
from .._base.errors import DataError, SettingsError
from .._dataset.dataset import Dataset
from . import _arguments as check

if TYPE_CHECKING:
    from .._dataset.dataset import Dataset

Wave = NDArray[np.float32]


class Pool:
    """What it gives depends on the seed, the rate and the generator alone. What it holds is only a cache."""

    def __init__(
        self,
        source: "str | os.PathLike[str] | Dataset",
        clips: int,
        seconds: float,
        storage_options: Mapping[str, Any] | None,
        from_start: bool,
    ) -> None:
        self._clips = whole("pool_clips", clips, 1)
        self._seconds = check.number("pool_seconds", seconds, 0.01)
        self._from_start = from_start
        self._given = (source, clips, seconds, storage_options, from_start)
        self._dataset: Dataset | None = None
        if isinstance(source, str | os.PathLike):
            self._open = partial(Dataset, source, storage_options=storage_options)
        elif not isinstance(source, Dataset):
            raise SettingsError(
                f"source must be a packed dataset's path or URL, or a Dataset, not a {type(source).__name__}."
            )
        elif storage_options:
            raise SettingsError("The source is already a Dataset. Pass storage_options to that Dataset.")
        else:
            self._dataset = source
        self._lock = threading.Lock()
        self._selection: _Selection | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, self._given

    def draw(self, seed: int, rate: int, rng: np.random.Generator) -> Wave:
        """One of the epoch's clips: its first channel, at `rate`. Callers must not write into it."""
        try:
            with self._lock:
                if self._dataset is None:
                    self._dataset = self._open()
                if self._selection is None or (self._selection.seed, self._selection.rate) != (seed, rate):
                    self._selection = _Selection(
                        self._dataset, seed, rate, self._clips, self._seconds, self._from_start
                    )
                selection = self._selection
            return selection.draw(rng)
        except DataError as error:
            # As a DataError, on_error="skip" would drop a sound training clip for the pool's fault.
            raise SettingsError(f"The dataset of noises or impulse responses is damaged: {error}") from error


class _Selection:
    """One epoch's clips. Each is read when first drawn, so that an epoch starts without a pause."""

    def __init__(
        self, dataset: "Dataset", seed: int, rate: int, clips: int, seconds: float, from_start: bool
    ) -> None:
        if not len(dataset):
            raise SettingsError("The dataset of noises or impulse responses is empty. Loosen its filter.")
        self.seed = seed
        self.rate = rate
        self._dataset = dataset
        rng = np.random.default_rng(seed)
        count = min(clips, len(dataset))
        self._positions = rng.choice(len(dataset), count, replace=False)
        self._durations = np.asarray(dataset.durations[self._positions], np.float64)
        self._longest = _longest_within(self._durations, seconds)
        self._offsets = np.zeros(count) if from_start else rng.random(count)
        self._waves: dict[int, Wave] = {}

    def draw(self, rng: np.random.Generator) -> Wave:
        slot = int(rng.integers(len(self._positions)))
        if slot not in self._waves:
            # Two threads may both read it, and get the same. A lock would make every read wait in line.
            self._waves[slot] = self._read(slot)
        return self._waves[slot]

    def _read(self, slot: int) -> Wave:
        position = int(self._positions[slot])
        spare = self._durations[slot] - self._longest
        if spare <= 0:
            clip = self._dataset.read(position)
        else:
            rate = self._dataset.read(position, 0, 1)["sample_rate"]
            start = int(self._offsets[slot] * spare * rate)
            clip = self._dataset.read(position, start, start + max(1, int(self._longest * rate)))
        wave: Wave = clip["audio"][0].copy()
        if clip["sample_rate"] != self.rate:
            wave = soxr.resample(wave, clip["sample_rate"], self.rate)
        return wave if len(wave) else np.zeros(1, np.float32)


def _longest_within(durations: NDArray[np.float64], seconds: float) -> float:
    """The length to cut the longest clips to, so that all together last at most `seconds`."""
    ascending = np.sort(durations)
    shorter = np.cumsum(ascending) - ascending
    # Keeping the k shortest whole and sharing the rest equally fits for every k. Take the most generous.
    return float(np.max((seconds - shorter) / np.arange(len(ascending), 0, -1)))
