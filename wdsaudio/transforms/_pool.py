"""Noises or impulse responses from another dataset, within a bounded memory."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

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
# Gives a wave, which must not be written to, for a clip of so many frames.
Draw = Callable[[np.random.Generator, int], Wave]

# Without a pool, a longer noise than this is not read whole for the sake of one stretch.
_WHOLE_SECONDS = 10.0
_MARGIN_SECONDS = 0.01  # Rounding must not leave a stretch shorter than its clip.
_BYTES_A_WAVE = 400  # What keeping a wave takes beside its samples.


class _Part(NamedTuple):
    position: int
    rate: int
    start: float = 0.0  # In seconds.
    seconds: float | None = None  # None: the whole clip.


class Pool:
    """What it gives depends on the seed, the rate and the generator alone. What it holds is only a cache."""

    def __init__(
        self,
        source: "str | os.PathLike[str] | Dataset",
        clips: int | None,
        seconds: float,
        storage_options: Mapping[str, Any] | None,
        from_start: bool,
    ) -> None:
        self._clips = None if clips is None else whole("pool_clips", clips, 1)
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
        self._epoch: tuple[tuple[int, int], Draw] | None = None
        self._waves: OrderedDict[_Part, Wave] = OrderedDict()
        self._held_bytes = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, self._given

    def drawing(self, seed: int, rate: int) -> Draw:
        """How the epoch with this seed draws a clip: its first channel, at `rate`."""
        with self._lock:
            if self._epoch is None or self._epoch[0] != (seed, rate):
                try:
                    self._epoch = (seed, rate), self._begin_epoch(seed, rate)
                except DataError as error:
                    raise _damaged(error) from error
            return self._epoch[1]

    def _begin_epoch(self, seed: int, rate: int) -> Draw:
        if self._dataset is None:
            self._dataset = self._open()
        if not len(self._dataset):
            raise SettingsError("The dataset of noises or impulse responses is empty. Loosen its filter.")
        if self._clips is None:
            return partial(self._draw_from_all, self._dataset.durations, rate)
        rng = np.random.default_rng(seed)
        count = min(self._clips, len(self._dataset))
        positions = rng.choice(len(self._dataset), count, replace=False)
        durations = np.asarray(self._dataset.durations[positions], np.float64)
        longest = _longest_within(durations, self._seconds)
        starts = (0 if self._from_start else rng.random(count)) * (durations - longest)
        parts = [
            _Part(position, rate, start, longest) if duration > longest else _Part(position, rate)
            for position, start, duration in zip(positions.tolist(), starts.tolist(), durations, strict=True)
        ]
        return partial(self._draw_from_pool, parts)

    def _draw_from_pool(self, parts: list[_Part], rng: np.random.Generator, frames: int) -> Wave:
        return self._kept(parts[rng.integers(len(parts))])

    def _draw_from_all(
        self, durations: NDArray[Any], rate: int, rng: np.random.Generator, frames: int
    ) -> Wave:
        position = int(rng.integers(len(durations)))
        duration, needed = float(durations[position]), frames / rate + _MARGIN_SECONDS
        if self._from_start or duration <= max(needed, _WHOLE_SECONDS):
            return self._kept(_Part(position, rate))
        return self._read(_Part(position, rate, rng.random() * (duration - needed), needed))

    def _kept(self, part: _Part) -> Wave:
        """A part is read when first drawn, so that an epoch starts without a pause. The oldest make room."""
        if (wave := self._waves.get(part)) is not None:
            return wave
        # Two threads may both read it, and get the same. Under the lock, every read would wait in line.
        wave = self._read(part)
        most_bytes = 4 * self._seconds * part.rate + 2 * _BYTES_A_WAVE * (self._clips or 0)
        with self._lock:
            if self._waves.setdefault(part, wave) is wave:
                self._held_bytes += wave.nbytes + _BYTES_A_WAVE
            while self._held_bytes > most_bytes:
                self._held_bytes -= self._waves.popitem(last=False)[1].nbytes + _BYTES_A_WAVE
        return wave

    def _read(self, part: _Part) -> Wave:
        assert self._dataset is not None
        try:
            if part.seconds is None:
                clip = self._dataset.read(part.position)
            else:
                rate = self._dataset.read(part.position, 0, 1)["sample_rate"]
                start = int(part.start * rate)
                clip = self._dataset.read(part.position, start, start + max(1, int(part.seconds * rate)))
        except DataError as error:
            raise _damaged(error) from error
        wave: Wave = clip["audio"][0].copy()
        if clip["sample_rate"] != part.rate:
            wave = soxr.resample(wave, clip["sample_rate"], part.rate)
        return wave if len(wave) else np.zeros(1, np.float32)


def _damaged(error: DataError) -> SettingsError:
    """As a DataError, on_error="skip" would drop a sound training clip for the pool's fault."""
    return SettingsError(f"The dataset of noises or impulse responses is damaged: {error}")


def _longest_within(durations: NDArray[np.float64], seconds: float) -> float:
    """The length to cut the longest clips to, so that all together last at most `seconds`."""
    ascending = np.sort(durations)
    shorter = np.cumsum(ascending) - ascending
    # Keeping the k shortest whole and sharing the rest equally fits for every k. Take the most generous.
    return float(np.max((seconds - shorter) / np.arange(len(ascending), 0, -1)))
