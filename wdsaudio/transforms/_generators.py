"""The random generators of a batch's clips."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


class Generators:
    """Each clip's `numpy.random.default_rng`, made when a step first draws from it.

    Stream 0 is seeded with the clip's draw, and any other with the draw and its own number.
    """

    def __init__(self, draws: NDArray[np.uint64], stream: int = 0) -> None:
        self._draws = draws
        self._stream = stream
        self._made: list[np.random.Generator] | None = None

    def __len__(self) -> int:
        return len(self._draws)

    def __iter__(self) -> Iterator[np.random.Generator]:
        if self._made is None:
            draws = self._draws.tolist()
            seeds = [[draw, self._stream] for draw in draws] if self._stream else draws
            self._made = list(map(np.random.default_rng, seeds))
        return iter(self._made)
