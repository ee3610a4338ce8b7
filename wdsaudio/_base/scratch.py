"""A list, a dict and a table in the temporary folder, so that memory does not grow with a corpus."""

import os
import pickle
import sqlite3
import tempfile
import threading
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, KeysView
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from .errors import StorageError

T = TypeVar("T")
_ROWS_A_QUERY = 1024


@contextmanager
def temporary_space() -> Iterator[None]:
    """Explains a failure to write to the temporary folder."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise StorageError(
            f"Cannot use the temporary folder {tempfile.gettempdir()}: {getattr(error, 'strerror', error)}. "
            "Set TMPDIR to a folder with more room."
        ) from error


class Spool(Generic[T]):
    """A list on disk, which only grows. Safe between threads.

    Its file has no name: a kill leaves nothing, and nobody else can write to it.
    """

    def __init__(self) -> None:
        with temporary_space():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._ends = array("Q", [0])
        self._lock = threading.Lock()

    def close(self) -> None:
        self._file.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()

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

    @property
    def nbytes(self) -> int:
        return self._ends[-1]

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


class Shelf(Generic[T]):
    """A dict on disk that gives space back: it is spread over files, each of which goes with its last item.

    `room` is about the bytes that it will hold at once.
    """

    def __init__(self, room: int) -> None:
        self._file_bytes = room // 16
        self._places: dict[Any, tuple[Spool[T], int]] = {}
        self._items = Counter[Spool[T]]()  # How many each file still holds.
        self._last: Spool[T] | None = None

    def close(self) -> None:
        for spool in self._items:
            spool.close()

    @property
    def nbytes(self) -> int:
        return sum(spool.nbytes for spool in self._items)

    def keys(self) -> KeysView[Any]:
        return self._places.keys()

    def put(self, key: Hashable, item: T) -> None:
        if self._last is None or self._last not in self._items or self._last.nbytes > self._file_bytes:
            self._last = Spool()
        self._items[self._last] += 1
        self._places[key] = self._last, self._last.append(item)

    def get(self, key: Hashable) -> T:
        spool, position = self._places[key]
        return spool[position]

    def remove(self, key: Hashable) -> None:
        spool, _ = self._places.pop(key)
        self._items[spool] -= 1
        if not self._items[spool]:
            del self._items[spool]
            spool.close()


class DiskTable(Generic[T]):
    """Values by a key that may repeat, in a temporary SQLite file: how tables are joined. Thread-safe."""

    def __init__(self, pairs: Iterable[tuple[str, T]] = ()) -> None:
        self._lock = threading.Lock()
        self._length = 0
        self._database = sqlite3.connect("", check_same_thread=False)
        try:
            self._run("PRAGMA journal_mode = OFF")
            self._run("CREATE TABLE rows (key BLOB, value BLOB, used INTEGER)")
            self._run("CREATE INDEX by_key ON rows (key)")
            self.extend(pairs)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    __del__ = close

    def __len__(self) -> int:
        return self._length

    def __contains__(self, key: str) -> bool:
        return bool(self._run("SELECT 1 FROM rows WHERE key = ? LIMIT 1", _encoded(key)))

    def add(self, key: str, value: T) -> None:
        self._run("INSERT INTO rows VALUES (?, ?, 0)", _encoded(key), pickle.dumps(value))
        self._length += 1

    def extend(self, pairs: Iterable[tuple[str, T]]) -> None:
        for key, value in pairs:
            self.add(key, value)

    def get(self, key: str) -> list[T]:
        """The values of this key, in the order in which they were added."""
        found = self._run("SELECT value FROM rows WHERE key = ? ORDER BY rowid", _encoded(key))
        return [pickle.loads(value) for (value,) in found]

    def position(self, key: str) -> int:
        """Grows with the order in which keys were first added."""
        return int(self._run("SELECT min(rowid) FROM rows WHERE key = ?", _encoded(key))[0][0] or 0)

    def take(self, key: str) -> list[T]:
        """As `get`, and the values no longer count as `unused`."""
        self._run("UPDATE rows SET used = 1 WHERE key = ?", _encoded(key))
        return self.get(key)

    def is_taken(self, key: str) -> bool:
        return bool(self._run("SELECT 1 FROM rows WHERE key = ? AND used LIMIT 1", _encoded(key)))

    def items(self, start: int = 0) -> Iterator[tuple[str, T]]:
        """In the order in which they were added, from this position on."""
        return self._in_order("1", start)

    def unused(self) -> Iterator[tuple[str, T]]:
        return self._in_order("NOT used", 0)

    def first_repeat(self) -> tuple[str, T] | None:
        """The first entry whose key has come before."""
        earlier = (
            "EXISTS (SELECT 1 FROM rows AS other WHERE other.key = rows.key AND other.rowid < rows.rowid)"
        )
        return next(self._in_order(earlier, 0, 1), None)

    def starting_with(self, prefix: str) -> Iterator[tuple[str, T]]:
        """The entries whose keys start so, sorted by key."""
        query = (
            "SELECT key, rowid, value FROM rows WHERE (key, rowid) > (?, ?) AND key < ? ORDER BY 1, 2 LIMIT ?"
        )
        key, number = _encoded(prefix), 0
        end = key + b"\xff"  # No UTF-8 text holds this byte.
        while rows := self._run(query, key, number, end, _ROWS_A_QUERY):
            for key, number, value in rows:  # noqa: B007  # The next query goes on from the last row.
                yield _decoded(key), pickle.loads(value)

    def _in_order(self, condition: str, after: int, step: int = _ROWS_A_QUERY) -> Iterator[tuple[str, T]]:
        query = f"SELECT rowid, key, value FROM rows WHERE rowid > ? AND {condition} ORDER BY rowid LIMIT ?"
        while rows := self._run(query, after, step):
            after = rows[-1][0]
            for _, key, value in rows:
                yield _decoded(key), pickle.loads(value)

    def _run(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            try:
                return self._database.execute(query, values).fetchall()
            except sqlite3.OperationalError:
                with temporary_space():  # Entered only now, since that costs as much as a query.
                    raise


def _encoded(key: str) -> bytes:
    return key.encode(errors="surrogatepass")  # SQLite's text must be Unicode, and file names need not be.


def _decoded(key: bytes) -> str:
    return key.decode(errors="surrogatepass")
