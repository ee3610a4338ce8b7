"""Single attempts on S3, Google Cloud Storage, Azure and web servers, through obstore."""

import logging
import posixpath
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, NotSupportedError, PreconditionError

from .aws import Keys, Profile, wants_profile
from .cancel import check_cancelled
from .client import Answer, Fault, Missing, Refused, Transient, Unsupported
from .connect import bucket_config, connect
from .faults import classify
from .locations import WEB, Url
from .options import Options
from .runtime import check_process, wait

PART_SIZE, _MAX_PARTS, _PARTS_IN_FLIGHT = 8 << 20, 10_000, 4
_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
_MARKUP = re.compile(rb"\s*<")
# This many in a row are a habit of the server, and no accident.
_UNRANGED_BEFORE_WARNING = 8

_log = logging.getLogger("wdsaudio")


def _refuse_page(path: str, head: memoryview, attributes: Any) -> None:
    # The type alone is no proof, since some servers give it to every file.
    sign = _MARKUP if "text/html" in attributes.get("Content-Type", "") else _PAGE
    if sign.match(head) and not path.lower().endswith((".html", ".htm")):
        raise Transient("the server sent a web page in place of the object, such as a login or error page")


class ObjectClient:
    def __init__(self, origin: Url, options: Options) -> None:
        self._origin, self._options, self._web = origin, options, origin.scheme in WEB
        self._lock = threading.Lock()
        self._config: dict[str, Any] | None = {} if self._web else None
        self._profile: Profile | None = None
        self._stores: dict[bool, tuple[Keys | None, Any]] = {}
        self._has_worked = False
        self._unranged, self._warned = 0, False

    def get(self, path: str, span: tuple[int, int] | None) -> Answer:
        with self._store() as store:
            try:
                result = wait(lambda: obstore.get_async(store, path, options={"range": span} if span else {}))
            except NotSupportedError:
                if span is None:
                    raise
                return self._get_unranged(store, path, *span)
            meta, attributes = result.meta, result.attributes
            data = memoryview(wait(result.bytes_async))
        if span is None:
            _refuse_page(path, data, attributes)
        else:
            self._unranged = 0
        return Answer(data, meta["size"], meta["e_tag"], meta["version"])

    def put(self, path: str, file: IO[bytes], size: int) -> None:
        self._need_bucket()
        part_size = max(PART_SIZE, -(-size // _MAX_PARTS))

        def parts() -> Iterator[bytes]:
            # An exception here, Ctrl-C included, makes obstore abort the upload.
            while part := file.read(part_size):
                check_cancelled()
                yield part

        with self._store(uploads=True) as store:
            if size <= part_size:
                wait(lambda: obstore.put_async(store, path, file.read(), use_multipart=False))
            else:
                obstore.put(store, path, parts(), chunk_size=part_size, max_concurrency=_PARTS_IN_FLIGHT)

    def put_over(self, path: str, data: bytes, current: Answer | None) -> None:
        """Writes only if the object is still `current`; with None, only if there is no object."""
        self._need_bucket()
        mode: Any = "create"
        if current:
            name, tag = (
                ("version", current.version) if self._origin.scheme == "gs" else ("e_tag", current.etag)
            )
            if not tag:
                raise Unsupported("the server does not say which version of an object it sends")
            mode = {name: tag}
        # Not the client for uploads, whose own retry of a write that arrived would look like a rival.
        with self._store() as store:
            try:
                wait(lambda: obstore.put_async(store, path, data, mode=mode))
            except (AlreadyExistsError, PreconditionError):
                raise Refused from None
            except NotImplementedError:
                raise Unsupported("storage_options turn conditional writes off") from None

    def names(self, path: str) -> list[str]:
        self._need_bucket()
        if names := self._list(path):
            return names
        # A web page served with 200 parses as an empty listing, whereas a ranged read sees through it.
        with suppress(Missing):
            self.get(posixpath.join(path, ".wdsaudio-absent"), (0, 1))
        return self._list(path)

    def delete(self, path: str) -> None:
        self._need_bucket()
        with self._store() as store:
            wait(lambda: obstore.delete_async(store, path))

    def close(self) -> None:
        with suppress(Fault):
            if self._stores:
                check_process()  # A forked child shares its sockets with the parent.
                self._stores = {}

    def _list(self, path: str) -> list[str]:
        with self._store() as store:
            listing: Any = wait(lambda: obstore.list_with_delimiter_async(store, path or None))
        paths = {*listing["common_prefixes"], *(meta["path"] for meta in listing["objects"])}
        return [posixpath.basename(found) for found in paths - {path}]

    def _get_unranged(self, store: Any, path: str, start: int, stop: int) -> Answer:
        """For a web server that ignores Range: reads from the top and keeps only the range."""
        result = wait(lambda: obstore.get_async(store, path))
        meta, attributes, stream = result.meta, result.attributes, result.stream(1 << 20)
        data, position = bytearray(), 0
        while position < min(stop, meta["size"]):
            chunk = memoryview(wait(partial(anext, stream)))
            if position == 0:
                _refuse_page(path, chunk, attributes)
            data += chunk[max(0, start - position) : stop - position]
            position += len(chunk)
        self._unranged += 1
        if self._unranged >= _UNRANGED_BEFORE_WARNING and not self._warned:
            self._warned = True
            _log.warning(
                "%s ignores Range, so each read downloads its file from the start. Use a server that "
                "supports ranges, or copy the files to disk.",
                self._origin,
            )
        return Answer(memoryview(data), meta["size"], meta["e_tag"])

    def _need_bucket(self) -> None:
        if self._web:
            raise Fault("a web server can only be read, and by a file's name. Use a folder or a bucket.")

    @contextmanager
    def _store(self, uploads: bool = False) -> Iterator[Any]:
        check_process()
        with self._lock:
            if self._config is None:
                self._config = self._configure()
            keys = self._profile.keys() if self._profile else None
            signer, store = self._stores.get(uploads, (None, None))
            if store is None or signer != keys:
                store = connect(self._origin, self._options, self._config, keys, uploads)
                self._stores[uploads] = keys, store
        try:
            yield store
        except (BaseError, OSError, ValueError) as error:
            raise classify(error, self._options, self._has_worked) from None
        self._has_worked = True

    def _configure(self) -> dict[str, Any]:
        config = bucket_config(self._origin, self._options)
        if self._origin.scheme == "s3" and wants_profile(config):
            self._profile = Profile(config.get("profile"))
            config = self._profile.settings() | config
        config.pop("profile", None)
        return config
