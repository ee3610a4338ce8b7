"""What a Store needs from each kind of storage."""

from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

Bytes = bytes | memoryview


class Status(NamedTuple):
    """What is known of a file without reading it."""

    size: int
    stamp: str  # Changes when the file does, where the storage tells.


class Entry(NamedTuple):
    """A name in a folder."""

    name: str
    status: Status | None  # None for a folder.


class Writer(Protocol):
    """A file that is being written."""

    def write(self, data: Bytes, /) -> int: ...
    def tell(self) -> int: ...


class Backend(Protocol):
    """The local disk, one bucket or one web server. Paths start at its root."""

    def read(self, path: str, start: int, stop: int | None, size: int | None) -> Bytes: ...
    def status(self, path: str) -> Status: ...
    def entries(self, path: str) -> list[Entry]: ...
    def delete(self, path: str) -> None: ...
    def writer(self, path: str) -> AbstractContextManager[Writer]: ...
    def swap(self, path: str, data: bytes, revision: str | None) -> None: ...
    def link(self, path: str, new_path: str) -> bool: ...
    def reader(self, path: str) -> BinaryIO: ...
    def close(self) -> None: ...
