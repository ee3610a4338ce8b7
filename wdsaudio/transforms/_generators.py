"""The random generators of a batch's clips.

Most of the time that `numpy.random.default_rng` takes, with the GIL held, goes on hashing its seed. NumPy
promises never to change that hash, so here it is computed for all of a batch's seeds at once.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import NDArray

Words = NDArray[np.uint32]


def _powers(first: int, factor: int, count: int) -> Words:
    return np.array([[first * factor**at % 2**32] for at in range(count)], np.uint32)


# SeedSequence's constants. Each word that it hashes meets the next two keys of a series.
_KEYS_IN, _KEYS_OUT = _powers(0x43B0D7E5, 0x931E8875, 17), _powers(0x8B51F9DD, 0x58F38DED, 9)
_OWN_FACTOR, _OTHER_FACTOR, _HALF = np.uint32(0xCA01F9DD), np.uint32(0x4973F715), np.uint32(16)
_OTHERS = [np.delete(np.arange(4), word) for word in range(4)]


def _folded(words: Words) -> Words:
    return words ^ words >> _HALF


def _keyed(words: Words, keys: Words) -> Words:
    return _folded((words ^ keys[:-1]) * keys[1:])


def _states(draws: NDArray[np.uint64], stream: int) -> NDArray[np.uint64]:
    """For each draw, `SeedSequence([draw, stream]).generate_state(4, np.uint64)`."""
    pool = np.zeros((4, len(draws)), np.uint32)
    pool[:2] = draws.astype("<u8").view("<u4").reshape(-1, 2).T
    # A small draw is one word and not two, so the stream follows it sooner.
    pool[1 + (pool[1] > 0), np.arange(len(draws))] = stream
    pool = _keyed(pool, _KEYS_IN[:5])
    for word, others in enumerate(_OTHERS):
        keyed = _keyed(pool[word], _KEYS_IN[4 + 3 * word : 8 + 3 * word])
        pool[others] = _folded(pool[others] * _OWN_FACTOR - keyed * _OTHER_FACTOR)
    words = _keyed(np.concatenate([pool, pool]), _KEYS_OUT)
    return words.T.astype("<u4", order="C").view("<u8").astype(np.uint64)


class _HashedSeed(ISeedSequence):
    def __init__(self, state: NDArray[np.uint64]) -> None:
        self._state = state

    def generate_state(self, n_words: int, dtype: Any = np.uint64) -> NDArray[np.uint64]:
        return self._state


class Generators:
    """Generators that draw like `default_rng([draw, stream])`, made when a step first needs them."""

    def __init__(self, draws: NDArray[np.uint64], stream: int = 0) -> None:
        self._draws = draws
        self._stream = stream
        self._made: list[Generator] = []
        self._are_for_users = False

    def __iter__(self) -> Iterator[Generator]:
        if not self._made:
            seeds: Iterator[Any] = map(_HashedSeed, _states(self._draws, self._stream))
            self._made = [Generator(PCG64(seed)) for seed in seeds]
        return iter(self._made)

    def for_users(self) -> list[Generator]:
        """The same streams from here on, in generators that also know their seeds and can spawn."""
        if not self._are_for_users:
            made = [
                np.random.default_rng([draw, self._stream] if self._stream else draw)
                for draw in self._draws.tolist()
            ]
            for new, old in zip(made, self._made, strict=False):
                new.bit_generator.state = old.bit_generator.state
            self._made, self._are_for_users = made, True
        return list(self._made)
