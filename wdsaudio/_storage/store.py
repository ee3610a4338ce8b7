"""A folder, local or remote, that sends each name to the storage that holds it."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

from .._base.errors import NotFoundError
from .access import Access
from .backend import Backend, Bytes, CannotSwapError, ConflictError, FolderEntry, Status, Writer, revision_of
from .client import Client
from .local import Descriptor, LocalDisk
from .locations import WEB, Location, Url, is_url
from .options import Options, for_scheme, without_web_secrets
from .remote import Remote, Tally

# A manifest may name millions of files, each under a signed URL of its own.
_MAX_ROUTE_BYTES, _MAX_REMOTES = 16 << 20, 64
_ROUTE_OVERHEAD = 200


def _parse(location: str) -> Url | str:
    if not is_url(location):
        return location
    url = Url.parse(location)
    return f"/{url.path}" if url.scheme == "file" else url


def _client(origin: Url, options: Options) -> Client:
    # Imported here, so that work on local files never loads them.
    if origin.scheme in WEB:
        from .web import WebClient

        return WebClient(origin, options)
    if origin.scheme in ("s3", "gs", "az"):
        from .objects import ObjectClient

        return ObjectClient(origin, options)
    from .filesystems import FsspecClient, HubClient

    return (HubClient if origin.scheme == "hf" else FsspecClient)(origin, options)


class Store:
    """A folder. A name is relative to it, or an absolute path or URL. Thread-safe. It pickles as `Access`."""

    def __init__(self, location: Location, options: Mapping[str, Any] | None = None) -> None:
        folder = _parse(os.fspath(location))
        # Absolute, so that the store survives a change of working directory.
        self._folder = str(Path(os.path.expanduser(folder)).absolute()) if isinstance(folder, str) else folder
        self._options = dict(options or {})
        self._disk = LocalDisk()
        self._remotes: dict[Url, Backend] = {}
        self._routes: dict[str, tuple[Backend, str]] = {}
        self._route_bytes = 0
        self._retries = Tally()
        self.local = isinstance(folder, str)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.access,)

    @property
    def access(self) -> Access:
        folder = self._folder
        return Access(folder if isinstance(folder, str) else folder.reveal(), self._options)

    def __repr__(self) -> str:
        return f"Store({str(self._folder)!r})"

    @property
    def retries(self) -> int:
        return self._retries.count

    def locate(self, name: str) -> str:
        """The path or URL of `name`, free of secrets."""
        return str(self._resolve(name))

    def read(self, name: str, start: int = 0, stop: int | None = None, *, size: int | None = None) -> Bytes:
        """Bytes `start` to `stop`, fewer only where the object ends.

        A remote object that is not `size` bytes long, or that changed since the first ranged read, is
        an error. With `stop=None` the read is of whatever the object holds now.
        """
        backend, path = self._routes.get(name) or self._route(name)
        return backend.read(path, start, stop, size)

    def kernel_file(self, name: str) -> Descriptor | bytes | None:
        """For the kernel: a local file, open or by its path. None for a remote one."""
        backend, path = self._routes.get(name) or self._route(name)
        return self._disk.kernel_file(path) if backend is self._disk else None

    def size(self, name: str) -> int:
        return self.status(name).size

    def status(self, name: str) -> Status:
        backend, path = self._route(name)
        return backend.status(path)

    def exists(self, name: str) -> bool:
        try:
            self.size(name)
        except NotFoundError:
            return False
        return True

    def names(self) -> list[str]:
        """The files and folders directly in this folder, sorted."""
        return sorted(entry.name for entry in self.entries(""))

    def entries(self, name: str) -> list[FolderEntry]:
        """What lies directly in a folder; nothing if it does not exist."""
        backend, path = self._route(name)
        return backend.entries(path)

    def delete(self, name: str) -> None:
        """Removes `name` if it exists."""
        backend, path = self._route(name)
        backend.delete(path)

    def write(self, name: str, data: Bytes) -> None:
        with self.writer(name) as writer:
            writer.write(data)

    def writer(self, name: str) -> AbstractContextManager[Writer]:
        """The object appears whole when the block ends, and not at all if it fails."""
        backend, path = self._route(name)
        return backend.writer(path)

    def revision(self, name: str) -> str | None:
        """Names what `name` holds now; None if it does not exist. Take it before reading the file."""
        try:
            return revision_of(self.read(name))
        except NotFoundError:
            return None

    def swap(self, name: str, data: bytes, revision: str | None, *, insist: bool = True) -> str | None:
        """Writes `name` if it is still at `revision`, and returns its new revision.

        Of several writers that start from one revision, one succeeds and the others get ConflictError.
        Storage that cannot promise this raises CannotSwapError. With `insist=False` it compares and then
        writes, which misses only a writer that comes between the two.
        """
        backend, path = self._route(name)
        try:
            backend.swap(path, data, revision)
        except CannotSwapError:
            if insist:
                raise
            if self.revision(name) != revision:
                raise ConflictError.at(self.locate(name)) from None
            self.write(name, data)
        return revision_of(data)

    def link(self, name: str, new_name: str) -> bool:
        """Gives a file of this folder a second name. False on storage that has no hard links."""
        backend, path = self._route(name)
        return backend.link(path, self._route(new_name)[1])

    def reader(self, name: str) -> BinaryIO:
        backend, path = self._route(name)
        return backend.reader(path)

    def close(self) -> None:
        """Drops descriptors and connections. The store stays usable."""
        for backend in (self._disk, *self._remotes.values()):
            backend.close()

    def _resolve(self, name: str) -> Url | str:
        if is_url(name) or os.path.isabs(name):
            return _parse(name)
        if isinstance(self._folder, Url):
            return self._folder.join(name)
        return os.path.join(self._folder, name) if name else self._folder

    def _route(self, name: str) -> tuple[Backend, str]:
        place = self._resolve(name)
        route = (self._disk, place) if isinstance(place, str) else (self._remote(place), place.path)
        if name not in self._routes:
            self._route_bytes += len(name) + len(route[1]) + _ROUTE_OVERHEAD
        if self._route_bytes > _MAX_ROUTE_BYTES:
            self._routes, self._route_bytes = {}, 0
        self._routes[name] = route
        return route

    def _remote(self, url: Url) -> Backend:
        origin, options, home = url._replace(path=""), for_scheme(self._options, url.scheme), self._folder
        if isinstance(home, Url) and home.scheme in WEB:
            # An index on the web may name any host, and only its own gets the user's secrets.
            if (home.scheme, home.host) == (url.scheme, url.host):
                origin = origin._replace(login=url.login or home.login, query=url.query or home.query)
            else:
                options = without_web_secrets(options)
        if remote := self._remotes.get(origin):
            return remote
        if len(self._remotes) >= _MAX_REMOTES:
            self._remotes.clear()
            self._routes.clear()
        settings = Options(options)
        remote = Remote(origin, _client(origin, settings), settings, self._retries)
        return self._remotes.setdefault(origin, remote)


def _reopen(access: Access) -> Store:
    return Store(access.location, access.options)


def open_store(location: Location, options: Mapping[str, Any] | None = None) -> Store:
    """The folder at a path or URL. Does no I/O."""
    return Store(location, options)
