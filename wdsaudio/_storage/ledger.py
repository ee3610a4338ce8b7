"""Keeps a cache folder under its size, across processes and through kills.

The file `ledger` holds the bytes in use, under a lock. Space is entered before it is taken and
struck out after it is freed, so a kill leaves the number too high, never too low. A process
counts the files once, when it first finds the cache full, and that corrects the number.
"""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .local import locked

# Seconds to wait for a lock. Its holder may be a suspended job.
PATIENCE = 60.0
_OWN_NAME = re.compile(r"[0-9a-f]{32}\.cached")
_TOTAL = struct.Struct("<qq")  # The number and its complement, which shows damage.


def _on_disk(size: int) -> int:
    return -(-size // 4096) * 4096


def _own_files(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for name in filter(_OWN_NAME.fullmatch, os.listdir(folder)):
        with suppress(FileNotFoundError):
            yield name, os.lstat(f"{folder}/{name}")


class Ledger:
    """Evicts only entries last used before `since`, in nanoseconds, and the oldest first."""

    def __init__(self, folder: str, limit: int, since: int) -> None:
        self.entries, self.drafts, self._path = f"{folder}/entries", f"{folder}/drafts", f"{folder}/ledger"
        self._limit, self._since = limit, since
        self._used = 0  # Valid under the lock.
        # Newest first. Entries only get newer, so one count finds all that can ever be evicted.
        self._stale: list[str] | None = None

    def reserve(self, draft: int, size: int) -> bool:
        """Grows the locked file `draft` to `size` bytes, if room can be made."""
        with self._open() as ledger:
            # A draft left by a kill is entered already.
            needed = _on_disk(size) - _on_disk(os.fstat(draft).st_size)
            if _on_disk(size) > self._limit:
                return False
            if self._used + needed > self._limit and self._stale is None:
                self._count()
            while self._used + needed > self._limit and self._stale:
                path = f"{self.entries}/{self._stale.pop()}"
                with suppress(FileNotFoundError):
                    if os.lstat(path).st_mtime_ns < self._since:
                        self._unlink(path)
            if self._used + needed > self._limit:
                return False
            self._used += needed
            self._save(ledger)
            os.ftruncate(draft, size)
            return True

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError), self._open():
            self._unlink(path)

    @contextmanager
    def _open(self) -> Iterator[int]:
        with locked(self._path, PATIENCE) as ledger:
            self._used, check = _TOTAL.unpack(os.pread(ledger, _TOTAL.size, 0).ljust(_TOTAL.size, b"\0"))
            if check != ~self._used or self._used < 0:
                self._count()
            yield ledger
            self._save(ledger)

    def _save(self, ledger: int) -> None:
        os.pwrite(ledger, _TOTAL.pack(self._used, ~self._used), 0)

    def _unlink(self, path: str) -> None:
        size = os.lstat(path).st_size
        os.unlink(path)
        self._used -= _on_disk(size)

    def _count(self) -> None:
        # Drafts come first and go by name, so one that becomes an entry meanwhile counts once.
        sizes = {}
        for name, stat in _own_files(self.drafts):
            try:
                with locked(f"{self.drafts}/{name}", 0):
                    os.unlink(f"{self.drafts}/{name}")  # Its writer was killed.
            except TimeoutError:
                sizes[name] = stat.st_size
        stale = []
        for name, stat in _own_files(self.entries):
            sizes[name] = stat.st_size
            if stat.st_mtime_ns < self._since:
                stale.append((stat.st_mtime_ns, name))
        self._used = sum(map(_on_disk, sizes.values()))
        self._stale = [name for _, name in sorted(stale, reverse=True)]
