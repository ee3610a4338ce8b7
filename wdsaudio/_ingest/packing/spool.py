"""A list that lives on disk, so that memory does not grow with the manifest."""

import os
import pickle
import tempfile
import threading
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ..._base.errors import StorageError

T = TypeVar("T")


@contextmanager
def temporary_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot use the temporary folder {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from error


class Spool(Generic[T]):
    """Safe between threads. Its file has no name: a kill leaves nothing, and nobody else can write to it."""

    def __init__(self) -> None:
        with temporary_space():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._ends = array("Q", [0])
        self._lock = threading.Lock()

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, item: T) -> int:
        """Returns the item's position."""
        data = memoryview(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        with self._lock, temporary_space():
            end = self._ends[-1] + len(data)
            while data:
                data = data[self._file.write(data) :]
            self._ends.append(end)
            return len(self) - 1

    def size(self, position: int) -> int:
        return self._ends[position + 1] - self._ends[position]

    def __getitem__(self, position: int) -> T:
        start, stop = self._ends[position], self._ends[position + 1]
        data = b""
        while (done := start + len(data)) < stop:  # One call gives 2 GB at most.
            data += os.pread(self._file.fileno(), stop - done, done)
        item: T = pickle.loads(data)
        return item

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))
