"""The random generators of a batch's clips."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


class Generators:
    """`default_rng([draw, stream])` for each draw, made when a step first needs them."""

    def __init__(self, draws: NDArray[np.uint64], stream: int = 0) -> None:
        self._seeds = [[draw, stream] if stream else draw for draw in draws.tolist()]
        self._made: list[np.random.Generator] = []

    def __iter__(self) -> Iterator[np.random.Generator]:
        self._made = self._made or list(map(np.random.default_rng, self._seeds))
        return iter(self._made)
