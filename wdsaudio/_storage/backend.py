"""What a Store needs from each kind of storage, and the ways in which a swap of a file can fail."""

from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

import xxhash

from .._base.errors import StorageError

Bytes = bytes | memoryview


class Status(NamedTuple):
    """What is known of a file without reading it."""

    size: int
    stamp: str  # Changes when the file does, where the storage tells.


class FolderEntry(NamedTuple):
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
    def entries(self, path: str) -> list[FolderEntry]: ...
    def delete(self, path: str) -> None: ...
    def writer(self, path: str) -> AbstractContextManager[Writer]: ...
    def swap(self, path: str, data: bytes, revision: str | None) -> None: ...
    def link(self, path: str, new_path: str) -> bool: ...
    def reader(self, path: str) -> BinaryIO: ...
    def close(self) -> None: ...


class ConflictError(StorageError):
    """Another writer came first. Nothing was written."""

    @classmethod
    def at(cls, location: str) -> "ConflictError":
        return cls(
            f"Another writer changed {location} while this one was at work, so this change was not "
            "applied. Wait until the other has ended, and run this one again."
        )


class CannotSwapError(StorageError):
    """The storage cannot make a write depend on what it replaces. Nothing was written."""

    @classmethod
    def at(cls, location: str, reason: str) -> "CannotSwapError":
        return cls(
            f"{location} cannot be changed safely, because {reason}: a second writer's work could be lost. "
            "Copy the dataset to a local disk, S3, Google Cloud Storage or Azure, and change it there."
        )


def revision_of(content: Bytes | None) -> str | None:
    """Names a file's content; None for a file that does not exist."""
    return None if content is None else xxhash.xxh3_128_hexdigest(content)
