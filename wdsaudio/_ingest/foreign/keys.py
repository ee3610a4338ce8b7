"""Keys that are distinct across tars, which often number their samples from 0 each."""

import os
from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from ..._format import value_hash


class Keys:
    """Makes keys distinct: one that comes more than once becomes "NAME.tar/KEY". Add all, then `settle`."""

    def __init__(self, locations: Sequence[str]) -> None:
        # Less the folders that all share, so that keys are the same wherever the tars are mounted.
        shared = os.path.commonprefix(list(locations)).rfind("/") + 1  # noqa: RUF071  # URLs too.
        self._prefixes = [location[shared:] for location in locations]
        self._hashes = array("Q")

    def add(self, keys: Iterable[str]) -> None:
        self._hashes.extend(map(value_hash, keys))

    def settle(self) -> None:
        self._sorted = np.frombuffer(self._hashes, np.uint64)
        self._sorted.sort()

    def distinct(self, tar: int, keys: Iterable[str]) -> list[str]:
        """The final keys of one tar's clips."""
        final: list[str] = []
        copies: dict[str, int] = {}
        for key in keys:
            if self._count(key) > 1:
                base = key = f"{self._prefixes[tar]}/{key}"
                while key in copies or self._count(key):
                    copies[base] = copies.get(base, 1) + 1
                    key = f"{base}~{copies[base]}"
                copies[key] = 1
            final.append(key)
        return final

    def _count(self, key: str) -> int:
        wanted = np.uint64(value_hash(key))
        return int(self._sorted.searchsorted(wanted, "right") - self._sorted.searchsorted(wanted))
