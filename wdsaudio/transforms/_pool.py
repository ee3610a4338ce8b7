"""Noises or impulse responses from another dataset, of which a bounded part is kept in memory."""

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from .._base.arguments import checked_int
from .._base.errors import DataError, SettingsError
from .._base.extensions import is_audio_name
from .._base.threads import map_reads
from .._dataset.dataset import Dataset
from .._format.index import INDEX_NAME
from .._storage import Access
from . import _arguments as check
from ._convolution import Wave

_PIECE_SECONDS = 5  # A noise is read and kept in pieces of one to two times this.
_MARGIN_SECONDS = 0.01  # Rounding must not leave a piece shorter than its clip.
_BYTES_A_WAVE = 400  # What keeping a wave takes beside its samples.
_REMOTE_READS_AT_ONCE = 32
_SILENT_PEAK = 1e-6  # Far below 16 bits: digital silence, and what a codec or a resampler makes of it.
_MOST_DRAWS = 200  # Where nine draws in ten are silent, so many in a row come once in a billion clips.


class Drawn(NamedTuple):
    """One clip's draw."""

    wave: Wave  # [channels, frames]. It must not be written to.
    start: int  # The frame of it that meets the clip's first.
    position: int  # In the dataset.


class _Piece(NamedTuple):
    """The `number`th of so many equal `parts` of a clip of the dataset, for clips of a rate and channels."""

    position: int
    number: int
    parts: int
    rate: int
    channels: int


class Pool:
    """Draws from all clips of a dataset. A draw depends on its generator alone, never on what is kept.

    Every clip is drawn equally often, so any that are kept save equally many reads. Hence the pool keeps the
    first that fit and never replaces one.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Dataset,
        clips: int | None,
        seconds: float,
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        if not isinstance(source, str | os.PathLike | Dataset):
            raise SettingsError(
                f"source must be a packed dataset's path or URL, or a Dataset, not a {type(source).__name__}."
            )
        if isinstance(source, Dataset) and storage_options:
            raise SettingsError("The source is already a Dataset. Pass storage_options to that Dataset.")
        self._access = Access(source, storage_options)
        self._most_waves = None if clips is None else checked_int("pool_clips", clips, 1)
        self._most_seconds = check.number("pool_seconds", seconds, 0.01)
        self._empty()

    def _empty(self) -> None:
        self._lock = threading.Lock()
        self._dataset: Dataset | None = None
        self._waves: dict[_Piece, Wave] = {}
        self._held_seconds = 0.0

    def __getstate__(self) -> tuple[Any, ...]:
        return self._access, self._most_waves, self._most_seconds

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._access, self._most_waves, self._most_seconds = state
        self._empty()

    def draw(
        self, generators: Sequence[np.random.Generator], rate: int, channels: int, lengths: Sequence[int] = ()
    ) -> list[Drawn]:
        """For each generator an audible stretch of so many frames, or without `lengths` a whole clip."""
        try:
            dataset = self._opened()
            durations, rows, found = dataset.durations, list(range(len(generators))), {}
            wanted: Sequence[int | None] = lengths or [None for _ in rows]
            needs = list(zip(generators, wanted, strict=True))
            for _ in range(_MOST_DRAWS):
                pieces = [_piece(durations, *needs[row], rate, channels) for row in rows]
                for row, piece, wave in zip(rows, pieces, self._waves_of(dataset, pieces), strict=True):
                    if (start := _audible_start(wave, *needs[row])) is not None:
                        found[row] = Drawn(wave, start, piece.position)
                if not (rows := [row for row in rows if row not in found]):
                    return [found[row] for row in range(len(generators))]
        except DataError as error:
            # As a DataError, on_error="skip" would drop a sound training clip for the pool's fault.
            raise SettingsError(f"The dataset of noises or impulse responses is damaged: {error}") from error
        raise SettingsError(
            f"{_MOST_DRAWS} draws in a row from {dataset!r} were digital silence. Give a dataset of noises "
            "or impulse responses that can be heard."
        )

    def _opened(self) -> Dataset:
        """Not before the first draw, since a program may make its transforms before it packs their data."""
        with self._lock:
            if self._dataset is None:
                _refuse_loose_files(self._access.location)
                self._dataset = Dataset(self._access.location, self._access.options)
            if not len(self._dataset.durations):
                raise SettingsError("The dataset of noises or impulse responses is empty. Loosen its filter.")
            return self._dataset

    def _waves_of(self, dataset: Dataset, pieces: list[_Piece]) -> list[Wave]:
        with suppress(KeyError):
            return [self._waves[piece] for piece in pieces]
        # Two threads may both read a piece, and get the same. Under the lock, every read would wait in line.
        missing = list({piece for piece in pieces if piece not in self._waves})
        if len(missing) > 1 and any(each.index.remote for each in dataset._selections):
            waves = list(map_reads(partial(_read, dataset), missing, _REMOTE_READS_AT_ONCE))
        else:
            waves = [_read(dataset, piece) for piece in missing]
        read = dict(zip(missing, waves, strict=True))
        for piece, wave in read.items():
            self._keep(piece, wave)
        return [read[piece] if piece in read else self._waves[piece] for piece in pieces]

    def _keep(self, piece: _Piece, wave: Wave) -> None:
        seconds = (wave.nbytes + _BYTES_A_WAVE) / wave.itemsize / piece.rate
        with self._lock:
            is_full = (
                len(self._waves) == self._most_waves or self._held_seconds + seconds > self._most_seconds
            )
            if not is_full and self._waves.setdefault(piece, wave) is wave:
                self._held_seconds += seconds


def _refuse_loose_files(source: Any) -> None:
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        files = (name for _, _, names in os.walk(Path(source)) for name in names)
        if not os.path.exists(os.path.join(source, INDEX_NAME)) and any(map(is_audio_name, files)):
            raise SettingsError(
                f"{source} holds audio files, and noises or impulse responses must be packed. Pass "
                f'wdsaudio.pack({os.fspath(source)!r}, "shards/{Path(source).name}") in its place.'
            )


def _piece(
    durations: NDArray[Any], rng: np.random.Generator, frames: int | None, rate: int, channels: int
) -> _Piece:
    position, parts = int(rng.integers(len(durations))), 1
    if frames is not None:
        # Longer clips need longer pieces. Doubling leaves few sizes, so that clips of any length share them.
        seconds = _PIECE_SECONDS << int((frames / rate + _MARGIN_SECONDS) / _PIECE_SECONDS).bit_length()
        parts = max(1, int(durations.item(position) / seconds))
    return _Piece(position, int(rng.integers(parts)) if parts > 1 else 0, parts, rate, channels)


def _read(dataset: Dataset, piece: _Piece) -> Wave:
    """With all its channels if the clip has as many, and else with its first."""
    start, stop = 0, None
    if piece.parts > 1:
        frames = round(dataset.durations[piece.position] * dataset._read_audio(piece.position, 0, 0)[1])
        start, stop = (frames * number // piece.parts for number in (piece.number, piece.number + 1))
    audio, rate = dataset._read_audio(piece.position, start, stop)
    audio = audio if len(audio) == piece.channels else audio[:1]
    return np.array(audio if rate == piece.rate else soxr.resample(audio.T, rate, piece.rate).T, order="C")


def _audible_start(wave: Wave, rng: np.random.Generator, frames: int | None) -> int | None:
    """None if the stretch that was drawn is silent."""
    size, start = wave.shape[1], 0
    if not size:
        return None
    if frames:
        start = -int(rng.integers(size)) % size if size < frames else int(rng.integers(size - frames + 1))
    first, stop = (start, start + frames) if frames and size >= frames else (0, size)
    # The first test spares nearly every draw the second.
    is_audible = abs(wave.item(first)) > _SILENT_PEAK or abs(wave[:, first:stop]).max() > _SILENT_PEAK
    return start if is_audible else None
