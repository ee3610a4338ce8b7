"""The exception tree. Every message says what is wrong, where, and the cure."""

from .escaping import printable_lines


class Error(Exception):
    """The base of every error that wdsaudio raises."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


class SettingsError(Error, ValueError):
    """An argument or flag has a value that cannot work, alone or with the others."""


class ManifestError(Error):
    """A manifest, a file that it names, or a table of annotations cannot be used."""


class DataError(Error):
    """Audio, a shard or an index is damaged or past a limit. A loader can skip no other error."""


class StorageError(Error):
    """Storage refused a request or stayed unreachable, or the dataset was replaced while in use."""


class NotFoundError(StorageError):
    """A file or object does not exist."""


class StateError(Error):
    """A saved state does not fit the loader, ranks disagree, or an iterator that has ended is used."""


class WorkerError(Error):
    """A worker process died or could not start."""
