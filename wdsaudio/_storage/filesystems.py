"""Single attempts on any other kind of URL, through fsspec."""

import os
import posixpath
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from .._base.errors import SettingsError
from .._base.wording import storage_option
from .backend import Entry, Status
from .client import Answer, Fault, Missing, PastEnd, Transient, Unsupported, status_fault
from .locations import Url
from .options import Options

_LASTING = (PermissionError, IsADirectoryError, NotImplementedError, TypeError, ValueError)


def _status(info: dict[str, Any]) -> Status:
    """Each file system has its own name for what changes with a file."""
    stamps = (info.get(name) for name in ("blob_id", "ETag", "etag", "mtime"))
    return Status(info.get("size") or 0, str(next(filter(None, stamps), "")))


class FsspecClient:
    def __init__(self, origin: Url, options: Options) -> None:
        self._origin, self._options = origin, options
        self._opened: dict[int, Any] = {}  # By process: connections must not cross a fork.

    def get(self, path: str, span: tuple[int, int] | None) -> Answer:
        with self._place(path) as (fs, place):
            if span is None:
                fs.invalidate_cache(place)
                data = fs.cat_file(place)
                return Answer(data, len(data), None)
            size = fs.size(place)
            if span[0] < size:
                return Answer(fs.cat_file(place, start=span[0], end=min(span[1], size)), size, None)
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

    def put_over(self, path: str, data: bytes, current: Answer | None) -> None:
        raise Unsupported(f"{self._origin.scheme}:// has no conditional write")

    def entries(self, path: str) -> list[Entry]:
        with suppress(Missing), self._place(path) as (fs, place):
            fs.invalidate_cache(place)
            found = {info["name"].rstrip("/"): info for info in fs.ls(place, detail=True)}
            return [
                Entry(posixpath.basename(name), None if info["type"] == "directory" else _status(info))
                for name, info in found.items()
                if name != place.rstrip("/")  # A file lists itself.
            ]
        return []

    def delete(self, path: str) -> None:
        with self._place(path) as (fs, place):
            if fs.exists(place):
                fs.rm_file(place)

    def close(self) -> None:
        """Connections belong to fsspec, which shares them across the process."""

    @contextmanager
    def _place(self, path: str) -> Iterator[tuple[Any, str]]:
        kind = self._kind()
        try:
            if os.getpid() not in self._opened:
                # Not url_to_fs, which would take "::" in a name for a chain of file systems.
                from_url = kind._get_kwargs_from_urls(self._origin.reveal())
                self._opened[os.getpid()] = kind(**{**from_url, **self._options.native})
            yield self._opened[os.getpid()], kind._strip_protocol(str(self._origin._replace(path=path)))
        except FileNotFoundError:
            raise Missing("no such file") from None
        except Exception as error:  # Each file system has exceptions of its own.
            status = getattr(getattr(error, "response", None), "status_code", getattr(error, "status", None))
            if isinstance(status, int):
                raise status_fault(status) from None
            cause = f"{type(error).__name__}: {self._options.scrub(error)}"
            if isinstance(error, _LASTING):
                raise Fault(f"{cause}. Check the URL, its permissions and {storage_option()}.") from None
            raise Transient(cause) from None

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
