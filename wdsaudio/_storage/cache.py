"""Remote bytes kept on local disk by content id, for all the processes of a machine.

An entry is the content and then 8 bytes of xxh3 over content and name. It is written as a draft
and renamed. The draft is also the lock that lets one process load while the others wait for it.

Epochs are scans, and a scan longer than the cache makes LRU evict each entry before its next use.
So a full cache evicts only what no one has used since this Cache was made, and past that admits
nothing: it then serves its share of every epoch, and yet an old dataset gives way to a new one.
"""

import itertools
import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import xxhash

from .backend import Bytes
from .ledger import PATIENCE, Ledger
from .local import locked, read_range
from .locations import Location

_SEAL_SIZE = 8

_log = logging.getLogger("wdsaudio")


def _name(key: str) -> str:
    return f"{xxhash.xxh3_128_hexdigest(key.encode())}.cached"


def _seal(name: str, data: Bytes) -> bytes:
    return xxhash.xxh3_64_digest(data, seed=int(name[:16], 16))


def _touch(descriptor: int) -> None:
    # The kernel's own stamps lag this clock by a tick, and would pass for older than the Cache.
    now = time.time_ns()
    with suppress(OSError):
        os.utime(descriptor, ns=(now, now))


class Cache:
    """At most `size` bytes under `folder`. Thread-safe; pickles; does no I/O until it is used."""

    def __init__(self, folder: Location, size: int) -> None:
        root = os.path.join(os.path.abspath(os.path.expanduser(folder)), "wdsaudio-cache")
        self.__setstate__((root, size, time.time_ns()))

    def __getstate__(self) -> tuple[str, int, int]:
        return self._state

    def __setstate__(self, state: Any) -> None:
        self._state: tuple[str, int, int] = state
        self._ledger = Ledger(*state)
        self._failures = itertools.count()
        self._writable = True

    def fetch(self, key: str, load: Callable[[], Bytes]) -> Bytes:
        """The verified entry, or else what `load` returns, which is kept if there is room."""
        name = _name(key)
        if (data := self._read(name)) is not None:
            return data
        with ExitStack() as claim:
            draft = self._claim(name, claim)
            if draft is None:
                return load()
            kept = False
            try:
                if (data := self._read(name)) is None:
                    data = load()
                    kept = self._keep(name, draft, data)
            finally:
                if not kept:
                    self._abandon(name, draft)
            return data

    def discard(self, key: str) -> None:
        """Forgets an entry whose content the caller found wrong."""
        try:
            self._ledger.remove(f"{self._ledger.entries}/{_name(key)}")
        except OSError as error:
            self._stop_writing(error)

    def _read(self, name: str) -> Bytes | None:
        path = f"{self._ledger.entries}/{name}"
        with suppress(OSError):
            with open(path, "rb", buffering=0) as file:
                stored = memoryview(read_range(file.fileno(), 0, os.fstat(file.fileno()).st_size))
                _touch(file.fileno())
            data = stored[:-_SEAL_SIZE]
            if stored[-_SEAL_SIZE:] == _seal(name, data):
                return data
            self._ledger.remove(path)
        return None

    def _claim(self, name: str, claim: ExitStack) -> int | None:
        if self._writable:
            try:
                os.makedirs(self._ledger.entries, exist_ok=True)
                os.makedirs(self._ledger.drafts, exist_ok=True)
                return claim.enter_context(locked(f"{self._ledger.drafts}/{name}", PATIENCE))
            except OSError as error:
                self._stop_writing(error)
        return None

    def _keep(self, name: str, draft: int, data: Bytes) -> bool:
        try:
            if not self._ledger.reserve(draft, len(data) + _SEAL_SIZE):
                return False
            with open(draft, "wb", closefd=False) as file:
                file.write(data)
                file.write(_seal(name, data))
            _touch(draft)
            # No fsync: an entry torn by a power cut fails its seal.
            os.rename(f"{self._ledger.drafts}/{name}", f"{self._ledger.entries}/{name}")
        except OSError as error:
            self._stop_writing(error)
            return False
        return True

    def _abandon(self, name: str, draft: int) -> None:
        remove = self._ledger.remove if os.fstat(draft).st_size else os.unlink
        with suppress(OSError):
            remove(f"{self._ledger.drafts}/{name}")

    def _stop_writing(self, error: OSError) -> None:
        if isinstance(error, TimeoutError | FileNotFoundError):
            return  # Another job is suspended, or someone is emptying the folder. Both pass.
        self._writable = False
        if next(self._failures) == 0:
            _log.warning(
                "Cannot write to the cache in %s: %s. What it lacks is streamed from now on. Free some "
                "space, lower cache_size or choose another cache_dir.",
                self._state[0],
                error.strerror,
            )
