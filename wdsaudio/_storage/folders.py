"""One way to list and open the files of a corpus, wherever it lies.

An address is an absolute path or a URL, with its secrets. An archive may be one step of it, as in
"/data/corpus.tar.gz/es/a.mp3".
"""

import copy
import os
import posixpath
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, BinaryIO, Self, cast
from urllib.parse import unquote

from .._base.errors import NotFoundError, StorageError
from .._base.scratch import DiskTable
from .archives import ARCHIVE_ENDING, Archive, Listings, StreamedTar, open_archive
from .backend import FolderEntry, Status
from .local import local_status
from .locations import WEB, Location, Url, is_url, redact
from .reader import RangeReader
from .store import Store

_ARCHIVE_STEP = re.compile(f"{ARCHIVE_ENDING}(?=/|$)", re.IGNORECASE)
_RECENT_ADDRESSES = 256
_UNKNOWN = Status(0, "")


class _Shared:
    """What all the Folders that derive from one have in common: connections, listings and open archives."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._lock = threading.RLock()
        self._archives: dict[str, Archive | None] = {}
        self._recent: dict[str, tuple[Archive | None, str]] = {}
        self._listings: Listings | None = None
        self._remote_files: DiskTable[Status | bool] | None = None

    def archive_of(self, address: str) -> tuple[Archive | None, str]:
        """The archive that this address leads into, and the rest of its path."""
        # Each row asks this several times, of its folder and of its file.
        if (found := self._recent.get(address)) is None:
            if len(self._recent) > _RECENT_ADDRESSES:
                self._recent = {}
            found = self._recent[address] = self._archive_of(address)
        return found

    def _archive_of(self, address: str) -> tuple[Archive | None, str]:
        if not _ARCHIVE_STEP.search(address.partition("?")[0] if is_url(address) else address):
            return None, ""
        url = Url.parse(address) if is_url(address) else None
        path = url.path if url else address
        for step in _ARCHIVE_STEP.finditer(path):
            outer, inner = path[: step.end()], path[step.end() :].lstrip("/")
            if archive := self._archive(url._replace(path=outer).reveal() if url else outer):
                inner = posixpath.normpath(unquote(inner) if url and url.scheme in WEB else inner)
                return archive, "" if inner == "." else inner
        return None, ""

    def _archive(self, address: str) -> Archive | None:
        with self._lock:
            if address not in self._archives:
                self._listings = self._listings or Listings()
                self._archives[address] = open_archive(self.store, address, self._listings)
            return self._archives[address]

    def listed_status(self, address: str) -> Status | None:
        """From one listing of a remote file's folder. None if it is absent, _UNKNOWN if none can be had."""
        url = Url.parse(address)
        if url.scheme in WEB:
            return _UNKNOWN
        folder = url._replace(path=posixpath.dirname(url.path))
        with self._lock:
            if self._remote_files is None:
                self._remote_files = DiskTable()
            if f"{folder}/" not in self._remote_files:
                try:
                    entries = self.store.entries(folder.reveal())
                except StorageError:  # A bucket may let its objects be read and not be listed.
                    entries = None
                files = (entry for entry in entries or () if entry.status)
                self._remote_files.extend((str(folder.join(e.name)), e.status or _UNKNOWN) for e in files)
                self._remote_files.add(f"{folder}/", entries is not None)
            if not self._remote_files.get(f"{folder}/")[0]:
                return _UNKNOWN
            return next(
                (found for found in self._remote_files.get(str(url)) if isinstance(found, Status)), None
            )

    def close(self) -> None:
        for owned in (*self._archives.values(), self._listings, self._remote_files):
            if owned is not None:
                owned.close()
        self._archives, self._recent, self._listings, self._remote_files = {}, {}, None, None
        self.store.close()


class Folder:
    """A directory, a bucket's prefix, a web address, a repository on the Hub, or a folder in an archive.

    Making one does no I/O. A name is relative to it, or an absolute path or URL; "" is the folder itself.
    From a folder in an archive, no name leads out of that archive. Folders that derive from one by `/` and
    `parent` share its connections and listings, and closing one closes all. Thread-safe.
    """

    def __init__(self, location: Location = ".", storage_options: Mapping[str, Any] | None = None) -> None:
        self._address = os.getcwd() if not is_url(location) else ""
        self._address = self._joined(os.fspath(location))
        self._shared = _Shared(Store(self._address, storage_options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._shared.close()

    def __str__(self) -> str:
        return redact(self._address)

    def __repr__(self) -> str:
        return f"Folder({str(self)!r})"

    def __truediv__(self, name: Location) -> "Folder":
        return self._at(self._joined(os.fspath(name)))

    @property
    def parent(self) -> "Folder":
        if is_url(self._address):
            return self / ".."
        head, name = os.path.split(self._address)
        return self / ".." if name == ".." else self._at(head)

    @property
    def name(self) -> str:
        if not is_url(self._address):
            return os.path.basename(self._address)
        url = Url.parse(self._address)
        name = posixpath.basename(url.path)
        return unquote(name) if url.scheme in WEB else name

    @property
    def is_local(self) -> bool:
        """Whether it is a plain directory, whose files' addresses are paths."""
        return self.is_path(self._address)

    @property
    def is_streamed(self) -> bool:
        return self.stream_of(self._address) is not None

    @property
    def can_list(self) -> bool:
        on_the_web = is_url(self._address) and Url.parse(self._address).scheme in WEB
        return not on_the_web or self._shared.archive_of(self._address)[0] is not None

    def address(self, name: str = "") -> str:
        """Absolute, with any login or signed query. For requests, never for messages."""
        address = self._joined(name)
        if (home := self._shared.archive_of(self._address)[0]) is not None:
            archive, inner = self._shared.archive_of(address)
            if archive is not home or inner.partition("/")[0] == "..":
                raise NotFoundError(f"{redact(name)!r} lies outside {home.location}. Name a member of it.")
        return address

    def locate(self, name: str = "") -> str:
        """The path or URL, free of secrets."""
        return redact(self._joined(name))

    def is_path(self, address: str) -> bool:
        """Whether the operating system can open this address."""
        return not is_url(address) and self._shared.archive_of(address)[0] is None

    def stream_of(self, address: str) -> tuple[StreamedTar, str] | None:
        """The tar that must be read from its start to reach this address, and the member's name in it."""
        archive, inner = self._shared.archive_of(address)
        return (archive, inner) if isinstance(archive, StreamedTar) else None

    def open(self, name: str = "", *, buffered: bool = True) -> BinaryIO:
        """A seekable file. Unless it is `buffered`, a remote one fetches exactly what is asked of it."""
        address, store = self.address(name), self._shared.store
        archive, inner = self._shared.archive_of(address)
        if archive and inner:
            return archive.open(inner)
        if buffered or not is_url(address):
            return store.reader(address)
        size = store.size(address)
        return cast(
            BinaryIO, RangeReader(lambda start, stop: store.read(address, start, stop, size=size), size)
        )

    def read(self, name: str) -> bytes:
        """A whole file, in one request."""
        address = self.address(name)
        archive, inner = self._shared.archive_of(address)
        if archive and inner:
            with archive.open(inner) as file:
                return file.read()
        return bytes(self._shared.store.read(address))

    def size(self, name: str = "") -> int:
        address = self.address(name)
        archive, inner = self._shared.archive_of(address)
        if not (archive and inner):
            return self._shared.store.size(address)
        if member := archive.find(inner):
            return member.size
        raise NotFoundError(f"{redact(address)} does not exist. Check the path.")

    def position(self, name: str) -> int:
        """A number that sorts an archive's members as it holds them. It is 0 for any other file."""
        archive, inner = self._shared.archive_of(self.address(name))
        return archive.position(inner) if archive else 0

    def status(self, name: str) -> Status:
        """What is known of a file without a request of its own or a pass over an archive; else size 0."""
        address = self.address(name)
        archive, inner = self._shared.archive_of(address)
        if archive:
            member = None if isinstance(archive, StreamedTar) else archive.find(inner)
            return Status(member.size if member else 0, archive.stamp)
        if is_url(address):
            return self._shared.listed_status(address) or _UNKNOWN
        try:
            return local_status(address)
        except (OSError, ValueError):
            return _UNKNOWN

    def stamp(self, name: str) -> Status:
        """As `status`, but it may cost a request."""
        status, address = self.status(name), self.address(name)
        return self._shared.store.status(address) if status == _UNKNOWN else status

    def is_file(self, name: str = "") -> bool:
        """An archive counts as a folder, and not as a file."""
        with suppress(NotFoundError):
            address = self.address(name)
            archive, inner = self._shared.archive_of(address)
            if archive:
                return bool(inner) and archive.find(inner) is not None
            return self._shared.store.exists(address) if is_url(address) else os.path.isfile(address)
        return False

    def may_hold(self, name: str) -> bool:
        """False only if the file is known to be absent. It is cheap enough to ask for every row of a list."""
        with suppress(NotFoundError):
            address = self.address(name)
            archive, inner = self._shared.archive_of(address)
            if isinstance(archive, StreamedTar) and not archive.is_listed:
                return bool(inner)
            if archive:
                return archive.find(inner) is not None
            if is_url(address):
                return self._shared.listed_status(address) is not None
            return os.path.isfile(address)
        return False

    def is_folder(self, name: str = "") -> bool:
        """On a web server, only an archive and its folders are known to be folders."""
        with suppress(NotFoundError):
            address = self.address(name)
            archive, inner = self._shared.archive_of(address)
            if archive:
                return archive.has_folder(inner)
            if not is_url(address):
                return os.path.isdir(address)
            return self._at(address).can_list and bool(self._shared.store.entries(address))
        return False

    def entries(self, name: str = "") -> Iterator[tuple[str, bool]]:
        """Each name in a folder, sorted, and whether it is a folder. An archive is listed as a file."""
        address = self.address(name)
        archive, inner = self._shared.archive_of(address)
        if archive:
            steps = (path.partition("/") for path in archive.walk(inner))
            return iter(sorted({(first, bool(slash)) for first, slash, _ in steps}))
        return iter(sorted((entry.name, entry.status is None) for entry in self._entries(address)))

    def walk(self, name: str = "") -> Iterator[str]:
        """The files at any depth, by their paths from the folder. Links are followed, but not in a circle."""
        address = self.address(name)
        archive, inner = self._shared.archive_of(address)
        return archive.walk(inner) if archive else self._at(address)._walk("", ())

    def _walk(self, below: str, above: tuple[str, ...]) -> Iterator[str]:
        address = self._joined(below)
        real = address if is_url(address) else os.path.realpath(address)
        if real not in above:
            for name, status in sorted(self._entries(address), key=lambda entry: entry.name):
                if status:
                    yield below + name
                else:
                    yield from self._walk(f"{below}{name}/", (*above, real))

    def _entries(self, address: str) -> list[FolderEntry]:
        return self._shared.store.entries(address)

    def _at(self, address: str) -> "Folder":
        folder = copy.copy(self)
        folder._address = address
        return folder

    def _joined(self, name: str) -> str:
        if is_url(name):
            url = Url.parse(name)
            return (
                f"/{url.path}" if url.scheme == "file" else url._replace(path=url.path.rstrip("/")).reveal()
            )
        if name.startswith(("/", "~/")):
            return os.path.expanduser(name).rstrip("/") or "/"
        if name in ("", "."):
            return self._address
        if is_url(self._address):
            return Url.parse(self._address).join(name).reveal()
        # ".." stays, since after a link it does not undo the step before it.
        return f"{self._address.rstrip('/')}/{name.removeprefix('./').rstrip('/')}"
