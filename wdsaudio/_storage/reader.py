"""Files over other sources of bytes: ranged reads, and a stream of pieces."""

import io
from collections.abc import Callable, Iterable
from typing import Any

from .backend import Bytes


class RangeReader(io.RawIOBase):
    """A seekable file of `size` bytes, which `read(start, stop)` gives."""

    def __init__(self, read: Callable[[int, int], Bytes], size: int) -> None:
        self._read, self._size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("Cannot seek to before the start of a file.")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read(self, size: int | None = -1) -> bytes:
        """The inherited one would copy twice."""
        return self.readall() if size is None or size < 0 else bytes(self._take(size))

    def readall(self) -> bytes:
        # The inherited one would send a request for every 8 kB.
        return bytes(self._take(self._size))

    def _take(self, count: int) -> Bytes:
        data = self._read(self._position, min(self._position + count, self._size))
        self._position += len(data)
        return data


class PieceReader(io.RawIOBase):
    """A file that holds these pieces, one after another. None may be empty but the last."""

    def __init__(self, pieces: Iterable[Bytes]) -> None:
        self._pieces = iter(pieces)
        self._rest, self._position = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> Any:
        """A view, which copies nothing."""
        if size < 0:
            return self.readall()
        rest = self._rest or memoryview(next(self._pieces, b""))
        self._rest = rest[size:]
        self._position += len(rest[:size])
        return rest[:size]

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
