"""Finding things by name in tables that stay on disk, at about 20 bytes of memory a row."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from ..._base.errors import ManifestError
from ..._base.scratch import Spool


class Positions:
    """Where each of some keys stands. It compares hashes, so callers check what they find there."""

    def __init__(self, keys: Iterable[Hashable]) -> None:
        hashes = np.frombuffer(array("q", map(hash, keys)), np.int64)
        self._order = np.argsort(hashes, kind="stable").astype(np.uint32)
        self._hashes = hashes[self._order]
        self._view = self._hashes.data  # Several times faster than NumPy for one key.

    def of(self, key: Hashable) -> list[int]:
        wanted = hash(key)
        start = bisect_left(self._view, wanted)
        found: list[int] = self._order[start : bisect_right(self._view, wanted, start)].tolist()
        return found

    def repeats(self) -> Iterator[int]:
        """The positions whose hash has come before, in order."""
        return map(int, np.sort(self._order[1:][self._hashes[1:] == self._hashes[:-1]]))


class Lookup:
    """Values by their unique ids. Each entry is an id, its place for messages, and the value."""

    def __init__(self, spool: Spool[tuple[str, str, Any]], entries: Iterable[tuple[str, str, Any]]) -> None:
        self.entries = spool
        self._positions = Positions(map(self._kept, entries))
        self._used = bytearray(len(spool))
        for position in self._positions.repeats():
            key, place, _ = spool[position]
            if any(other < position and spool[other][0] == key for other in self._positions.of(key)):
                raise ManifestError(f"{place}: the id {key!r:.200} comes twice. Make the ids unique.")

    def _kept(self, entry: tuple[str, str, Any]) -> str:
        self.entries.append(entry)
        return entry[0]

    def get(self, key: str) -> Any:
        for position in self._positions.of(key):
            found, _, value = self.entries[position]
            if found == key:
                self._used[position] = 1
                return value
        return None

    def unused(self) -> str | None:
        """How many entries nobody asked for, and the first of them, in words."""
        if (first := self._used.find(0)) < 0:
            return None
        key, place, _ = self.entries[first]
        return f"{self._used.count(0):,} of {len(self._used):,}, such as {key!r:.200} ({place})"
