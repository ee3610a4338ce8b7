"""Replacing a file only if no one else has: how two writers avoid losing each other's work."""

import xxhash

from .._base.errors import StorageError
from .backend import Bytes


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
