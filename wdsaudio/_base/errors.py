"""The exception tree. Every message says what is wrong, where, and the cure."""

from .escaping import printable_lines


class Error(Exception):
    """The base of every error that wdsaudio raises."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class SettingsError(Error, ValueError):
    """An argument or flag has a value that cannot work."""


class ManifestError(Error):
    """A manifest, or a file that it names, cannot be packed."""


class DataError(Error):
    """Audio, a shard or an index is damaged or past a limit. Only these can be skipped."""


class StorageError(Error):
    """Storage refused a request or stayed unreachable. Never skipped."""


class NotFoundError(StorageError):
    """A file or object does not exist."""


class StateError(Error):
    """A saved state does not fit the loader, or ranks disagree."""


class WorkerError(Error):
    """A worker process died or could not start."""
