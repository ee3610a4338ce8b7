"""Single attempts on any other kind of URL, through fsspec."""

import os
import posixpath
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from .._base.errors import SettingsError
from .._base.wording import storage_option
from .backend import FolderEntry, Status
from .client import Answer, Fault, Missing, PastEnd, Transient, Unsupported, asked_wait, status_fault
from .locations import Url
from .options import Options
from .web import WebClient

_LASTING = (PermissionError, IsADirectoryError, NotImplementedError, TypeError, ValueError)
_MAX_INSTANCES = 8  # Each may be a connection, and sshd by default drops logins when ten are under way.


class FsspecClient:
    """Lends each request a file system of its own, since some, like SFTP's, hang if threads share them."""

    def __init__(self, origin: Url, options: Options) -> None:
        self._origin, self._options = origin, options
        # By process: connections must not cross a fork.
        self._pools: dict[int, tuple[threading.Semaphore, list[Any]]] = {}

    def get(self, path: str, span: tuple[int, int] | None) -> Answer:
        with self._place(path) as (fs, place):
            import fsspec

            if span is None:
                fs.invalidate_cache(place)
                data = fs.cat_file(place)
                return Answer(data, len(data), None)
            size = fs.size(place)
            if span[0] < size:
                # fsspec's own cat_file opens a file, which reads a block ahead unless it is told not to.
                exact = (
                    {"cache_type": "none"} if type(fs).cat_file is fsspec.AbstractFileSystem.cat_file else {}
                )
                return Answer(fs.cat_file(place, start=span[0], end=min(span[1], size), **exact), size, None)
        raise PastEnd

    def put(self, path: str, file: IO[bytes], size: int) -> None:
        with self._place(path) as (fs, place):
            folder = posixpath.dirname(place)
            draft = posixpath.join(folder, f".wdsaudio-{secrets.token_hex(8)}.tmp")
            fs.makedirs(folder, exist_ok=True)
            try:
                with fs.open(draft, "wb") as target:
                    shutil.copyfileobj(file, target)
                fs.mv(draft, place)
            except BaseException:
                with suppress(Exception):
                    fs.rm_file(draft)
                raise
        self._forget(place)

    def put_over(self, path: str, data: bytes, current: Answer | None) -> None:
        raise Unsupported(f"{self._origin.scheme}:// has no conditional write")

    def entries(self, path: str) -> list[FolderEntry]:
        with suppress(Missing), self._place(path) as (fs, place):
            fs.invalidate_cache(place)
            found = {info["name"].rstrip("/"): info for info in fs.ls(place, detail=True)}
            return [
                FolderEntry(posixpath.basename(name), None if info["type"] == "directory" else _status(info))
                for name, info in found.items()
                if name != place.rstrip("/")  # A file lists itself.
            ]
        return []

    def delete(self, path: str) -> None:
        with self._place(path) as (fs, place):
            if fs.exists(place):
                fs.rm_file(place)
        self._forget(place)

    def close(self) -> None:
        self._pools = {}  # A file system closes its connection when it is collected.

    def _forget(self, place: str) -> None:
        """The other file systems may have the folder's listing cached."""
        for fs in list(self._pool()[1]):
            fs.invalidate_cache(place)

    def _pool(self) -> tuple[threading.Semaphore, list[Any]]:
        """What bounds the file systems in use, and those that are idle."""
        return self._pools.setdefault(os.getpid(), (threading.Semaphore(_MAX_INSTANCES), []))

    @contextmanager
    def _place(self, path: str) -> Iterator[tuple[Any, str]]:
        kind, (permits, idle), fs = self._kind(), self._pool(), None
        with permits:
            try:
                with suppress(IndexError):
                    fs = idle.pop()
                if fs is None:
                    # Not url_to_fs, which would take "::" in a name for a chain of file systems.
                    from_url = kind._get_kwargs_from_urls(self._origin.reveal())
                    fs = kind(**{**from_url, **self._options.native, "skip_instance_cache": True})
                yield fs, kind._strip_protocol(str(self._origin._replace(path=path)))
            except Exception as error:  # Each file system has exceptions of its own.
                fault = self._fault(error)
                if isinstance(fault, Transient):
                    fs = None  # Its connection may be dead.
                raise fault from None
            finally:
                if fs is not None:
                    idle.append(fs)

    def _fault(self, error: Exception) -> Fault:
        if isinstance(error, FileNotFoundError):
            return Missing("no such file")
        response = getattr(error, "response", error)
        if isinstance(status := getattr(response, "status_code", getattr(error, "status", None)), int):
            return status_fault(status, wait=asked_wait(status, getattr(response, "headers", None) or {}))
        cause = f"{type(error).__name__}: {self._options.scrub(error)}"
        if isinstance(error, _LASTING) or "Authentication" in type(error).__name__:
            return Fault(f"{cause}. Check the URL, its permissions and {storage_option()}.")
        return Transient(cause)

    def _kind(self) -> Any:
        scheme = self._origin.scheme
        try:
            import fsspec
        except ImportError:
            raise SettingsError(f"{scheme}:// needs fsspec. Run pip install 'wdsaudio[fsspec]'.") from None
        try:
            return fsspec.get_filesystem_class(scheme)
        except (ImportError, ValueError) as error:
            raise SettingsError(
                f"Cannot open {self._origin}: {error}. Built in are s3://, gs://, az:// and http(s)://; "
                "any other scheme needs its fsspec package."
            ) from None


class HubClient(FsspecClient):
    """Hugging Face's own client lists, writes and finds the token. Files are read as from any web server.

    Its reads would cost a call to the Hub's API for each file, and a redirect for each range.
    """

    def __init__(self, origin: Url, options: Options) -> None:
        super().__init__(origin, options)
        self._web: WebClient | None = None
        self._paths: dict[str, str] = {}  # On the web server, by the path on the Hub.
        self._resolving = threading.Lock()  # So that one file system, with its cache, asks the API.

    def get(self, path: str, span: tuple[int, int] | None) -> Answer:
        with self._resolving:
            if path not in self._paths:
                self._resolve(path)
            web, web_path = self._web, self._paths[path]
        assert web
        return web.get(web_path, span)

    def close(self) -> None:
        if self._web:
            self._web.close()

    def _forget(self, place: str) -> None:
        super()._forget(place)
        if self._web:
            self._web.forget_redirects()

    def _resolve(self, path: str) -> None:
        with self._place(path) as (fs, place):
            from huggingface_hub import hf_hub_url
            from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

            found = fs.resolve_path(place)
            if hasattr(found, "repo_id"):
                where = {"repo_type": found.repo_type, "revision": found.revision, "endpoint": fs.endpoint}
                url = Url.parse(hf_hub_url(found.repo_id, found.path_in_repo, **where))
            else:  # A storage bucket on the Hub.
                url = Url.parse(fs.url(place))
            headers = build_hf_headers(token=fs.token)
        self._web = self._web or WebClient(url._replace(path=""), self._options, headers)
        if len(self._paths) > 1 << 16:
            self._paths.clear()
        self._paths[path] = url.path


def _status(info: dict[str, Any]) -> Status:
    """Each file system has its own name for what changes with a file."""
    stamps = (info.get(name) for name in ("blob_id", "ETag", "etag", "mtime"))
    return Status(info.get("size") or 0, str(next(filter(None, stamps), "")))
