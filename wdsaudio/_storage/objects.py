"""Single attempts on S3, Google Cloud Storage and Azure, through obstore."""

import os
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from .backend import FolderEntry, Status
from .cancel import check_cancelled
from .client import Answer, Fault, Missing, Refused, Unsupported, check_not_a_page
from .connect import bucket_config, connect, is_anonymous
from .credentials import AwsProfile, Credentials, Provider
from .faults import classify
from .locations import Url
from .options import Options
from .runtime import check_process, wait

PART_SIZE, _MAX_PARTS, _PARTS_IN_FLIGHT = 8 << 20, 10_000, 4


class ObjectClient:
    """One bucket. obstore's clients are made at the first request, and again when the credentials change."""

    def __init__(self, origin: Url, options: Options) -> None:
        self._origin, self._options = origin, options
        self._lock = threading.Lock()
        self._config: dict[str, Any] | None = None
        self._source: AwsProfile | Provider | None = None
        self._stores: dict[bool, tuple[Credentials | None, Any]] = {}
        self._has_worked = False

    def get(self, path: str, span: tuple[int, int] | None) -> Answer:
        async def fetch() -> tuple[Any, Any, memoryview]:
            result = await obstore.get_async(store, path, options={"range": span} if span else {})
            return result.meta, result.attributes, memoryview(await result.bytes_async())

        with self._store() as store:
            meta, attributes, data = wait(fetch)
        if span is None:
            check_not_a_page(path, data, attributes.get("Content-Type", ""))
        return Answer(
            data, meta["size"], meta["e_tag"], meta["version"], attributes.get("Content-Encoding", "")
        )

    def put(self, path: str, file: IO[bytes], size: int) -> None:
        part_size = max(PART_SIZE, -(-size // _MAX_PARTS))

        def parts() -> Iterator[bytes]:
            # An exception here, Ctrl-C included, makes obstore abort the upload.
            while part := file.read(part_size):
                check_cancelled()
                yield part

        with self._store(uploads=True) as store:
            if size <= part_size:
                data = file.read()
                wait(lambda: obstore.put_async(store, path, data, use_multipart=False))
            else:
                obstore.put(store, path, parts(), chunk_size=part_size, max_concurrency=_PARTS_IN_FLIGHT)

    def put_over(self, path: str, data: bytes, current: Answer | None) -> None:
        """Writes only if the object is still `current`; with None, only if there is no object."""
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
                raise Unsupported("the storage options turn conditional writes off") from None

    def entries(self, path: str) -> list[FolderEntry]:
        if entries := self._list(path):
            return entries
        # A web page served with 200 parses as an empty listing, whereas a ranged read sees through it.
        with suppress(Missing):
            self.get(posixpath.join(path, ".wdsaudio-absent"), (0, 1))
        return self._list(path)

    def delete(self, path: str) -> None:
        with self._store() as store:
            wait(lambda: obstore.delete_async(store, path))

    def close(self) -> None:
        with suppress(Fault):
            if self._stores:
                check_process()  # A forked child shares its sockets with the parent.
                self._stores = {}

    def _list(self, path: str) -> list[FolderEntry]:
        with self._store() as store:
            listing: Any = wait(lambda: obstore.list_with_delimiter_async(store, path or None))
        found = {meta["path"]: Status(meta["size"], meta["e_tag"] or "") for meta in listing["objects"]}
        folders = dict.fromkeys(listing["common_prefixes"])
        return [
            FolderEntry(posixpath.basename(name), status)
            for name, status in (found | folders).items()
            if name != path
        ]

    @contextmanager
    def _store(self, uploads: bool = False) -> Iterator[Any]:
        check_process()
        with self._lock:
            if self._config is None:
                self._config = self._configure()
            credentials = self._source.credentials() if self._source else None
            signer, store = self._stores.get(uploads, (None, None))
            if store is None or signer != credentials:
                store = connect(self._origin, self._options, self._config, credentials, uploads)
                self._stores[uploads] = credentials, store
        try:
            yield store
        except (BaseError, OSError, ValueError) as error:
            raise classify(error, self._options, self._has_worked) from None
        self._has_worked = True

    def _configure(self) -> dict[str, Any]:
        config = bucket_config(self._origin, self._options)
        if (provide := config.pop("credential_provider", None)) is not None:
            self._source = Provider(provide)
            config = getattr(provide, "config", {}) | config  # obstore's own providers know the region.
        name = config.pop("profile", None) if self._origin.scheme == "s3" else None
        if self._origin.scheme == "s3" and AwsProfile.is_set_up(name):
            profile = AwsProfile(name)
            # As in the AWS command line: options come first, then variables, then the files.
            has_keys = "access_key_id" in config or os.getenv("AWS_ACCESS_KEY_ID")
            if not self._source and not is_anonymous(config, "AWS") and (name or not has_keys):
                self._source = profile
            if region := os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION"):
                config.setdefault("region", region)
            config = profile.settings(needs_endpoint="endpoint" not in config) | config
        return config
