"""One bucket or web server, made dependable: retries, and checks that an object stays the same."""

import io
import logging
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, TypeVar

from .._base.errors import NotFoundError, StorageError
from .._base.wording import storage_option
from .access import WITHHELD_CURE
from .backend import Bytes, CannotSwapError, ConflictError, FolderEntry, Status, Writer, revision_of
from .cancel import check_cancelled, pause
from .client import (
    Answer,
    Client,
    Doubtful,
    Fault,
    Missing,
    PastEnd,
    Refused,
    Transient,
    Unsupported,
    compression,
    decoded,
    no_ranges,
)
from .local import FileWriter
from .locations import Url
from .options import Options
from .reader import RangeReader

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_WARN_AFTER, _WARN_EVERY = 5.0, 60.0
_MAX_REFUSALS = _MAX_DOUBTS = 4
# The waits that a server asks for may add up to this many times the retry deadline.
_ASKED_WAITS = 5
_SPOOL_IN_MEMORY = 8 << 20
_READER_BUFFER = 4 << 20
_REPLACED = "It was replaced or cut short. Restore it, or index it again and open the dataset anew."

_log = logging.getLogger("wdsaudio")
# Not the global generator, whose sequence belongs to the user.
_jitter = random.SystemRandom()


class Tally:
    """A count that the remotes of one store share."""

    count = 0


class Remote:
    """A `Backend` over a `Client`, whose single attempts it repeats and checks."""

    def __init__(self, origin: Url, client: Client, options: Options, retries: Tally) -> None:
        self._origin, self._client, self._retries = origin, client, retries
        self._deadline = options.retry_deadline
        self._hint = f" {WITHHELD_CURE}" if options.withheld else ""
        self._etags: dict[str, str] = {}
        self._next_warning = 0.0

    def read(self, path: str, start: int, stop: int | None, size: int | None) -> Bytes:
        if stop is None:
            answer = self._retry("read", path, partial(self._get_whole, path))
            self._check_size(path, answer.size, size)
            return bytes(answer.data[start:])
        return self._read_range(path, size, self._etags, start, stop)

    def status(self, path: str) -> Status:
        # Not HEAD: a signed URL allows only GET, and an error page served with 200 has a size too.
        answer = self._get_range(path, 0, 1)
        if answer and compression(path, answer.encoding):
            return Status(len(self.read(path, 0, None, None)), answer.etag or "")
        return Status(answer.size, answer.etag or "") if answer else Status(0, "")

    def entries(self, path: str) -> list[FolderEntry]:
        return self._retry("list", path, partial(self._client.entries, path))

    def delete(self, path: str) -> None:
        with suppress(NotFoundError):
            self._retry("delete", path, partial(self._client.delete, path))
        self._etags.pop(path, None)

    @contextmanager
    def writer(self, path: str) -> Iterator[Writer]:
        # Spooled, so that an upload can start over, as it must if the server lost its parts.
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY) as spool:
            yield FileWriter(spool, f"{self._locate(path)} through {tempfile.gettempdir()} (TMPDIR)")
            size = spool.tell()

            def upload() -> None:
                spool.seek(0)
                self._client.put(path, spool, size)

            self._retry("write", path, upload)
        self._etags.pop(path, None)

    def swap(self, path: str, data: bytes, revision: str | None) -> None:
        place, refusals, sent = self._locate(path), 0, False

        def attempt() -> StorageError | None:
            nonlocal refusals, sent
            try:
                current = self._get_whole(path)
            except Missing:
                current = None
            if sent and current and current.data == data:
                return None  # The last attempt arrived, and only its answer was lost.
            if revision_of(current.data if current else None) != revision:
                return ConflictError.at(place)
            if refusals == _MAX_REFUSALS:
                return CannotSwapError.at(place, "the server refuses conditional writes that it should take")
            sent = True
            try:
                self._client.put_over(path, data, current)
            except Unsupported as fault:
                return CannotSwapError.at(place, str(fault))
            except Refused:
                # S3 also refuses while a rival's write is under way, which may yet fail. So look again.
                refusals += 1
                raise Transient("another writer is at work") from None
            return None

        if error := self._retry("write", path, attempt):
            raise error
        self._etags.pop(path, None)

    def link(self, path: str, new_path: str) -> bool:
        return False

    def reader(self, path: str) -> BinaryIO:
        answer = self._get_range(path, 0, 1)
        if answer and compression(path, answer.encoding):
            return io.BytesIO(self.read(path, 0, None, None))
        size = answer.size if answer else 0
        return io.BufferedReader(RangeReader(partial(self._read_range, path, size, {}), size), _READER_BUFFER)

    def close(self) -> None:
        self._client.close()

    def _locate(self, path: str) -> str:
        return str(self._origin._replace(path=path))

    def _read_range(self, path: str, size: int | None, etags: dict[str, str], start: int, stop: int) -> Bytes:
        if stop <= start:
            return b""
        answer = self._get_range(path, start, stop)
        if answer is None:
            if size is not None:
                self._check_size(path, self.status(path).size, size)
            return b""
        if method := compression(path, answer.encoding):
            raise StorageError(f"Cannot read {self._locate(path)}: {no_ranges(method)}")
        self._check_size(path, answer.size, size)
        # Compared here and not by If-Match, which some servers ignore and which no weak ETag passes.
        if answer.etag and etags.setdefault(path, answer.etag) != answer.etag:
            raise StorageError(f"{self._locate(path)} changed while it was being read. {_REPLACED}")
        return answer.data

    def _get_whole(self, path: str) -> Answer:
        answer = self._client.get(path, None)
        data = decoded(path, answer)
        return answer._replace(data=data, size=len(data))

    def _get_range(self, path: str, start: int, stop: int) -> Answer | None:
        def attempt() -> Answer | None:
            try:
                answer = self._client.get(path, (start, stop))
            except PastEnd:
                return None
            if len(answer.data) != max(0, min(stop, answer.size) - start):
                raise Transient("the answer had the wrong length")
            return answer

        return self._retry("read", path, attempt)

    def _check_size(self, path: str, found: int, expected: int | None) -> None:
        if expected not in (None, found):
            raise StorageError(f"{self._locate(path)} has {found:,} bytes, not {expected:,}. {_REPLACED}")

    def _retry(self, verb: str, path: str, attempt: Callable[[], T]) -> T:
        first_failure, longest = None, _FIRST_PAUSE
        doubts, allowance = 0, _ASKED_WAITS * self._deadline
        while True:
            check_cancelled()
            try:
                return attempt()
            except Fault as fault:
                kind, cause, asked = type(fault), str(fault), getattr(fault, "wait", 0)
            # Raised outside the handler, so that not even __context__ holds the library's message.
            place, now = self._locate(path), time.monotonic()
            if kind is Missing:
                raise NotFoundError(f"{place} does not exist ({cause}). Check the URL.{self._hint}")
            if kind is Doubtful and (doubts := doubts + 1) < _MAX_DOUBTS:
                self._retries.count += 1
                pause(_jitter.uniform(1, 2) * _FIRST_PAUSE * 3 ** (doubts - 1))
                continue
            if kind is not Transient:
                raise StorageError(f"Cannot {verb} {place}: {cause}{self._hint}")
            first_failure = first_failure or now
            left = first_failure + self._deadline - now
            if left <= 0:
                raise StorageError(
                    f"Cannot {verb} {place} after retrying for {self._deadline:g} s: {cause}. Check the "
                    f"endpoint and the network, or raise {storage_option('retry_deadline')}.{self._hint}"
                )
            asked = min(asked, allowance)
            allowance -= asked
            if now + asked - first_failure > _WARN_AFTER and now > self._next_warning:
                self._next_warning = now + _WARN_EVERY
                plan = f"Waiting {asked:.0f} s, as it asks" if asked else f"Retrying for {left:.0f} s more"
                _log.warning("Cannot %s %s: %s. %s.", verb, place, cause, plan)
            self._retries.count += 1
            pause(asked + min(left, _jitter.uniform(longest / 4, longest)))
            first_failure += asked  # That wait does not count towards the deadline.
            longest = min(2 * longest, _LONGEST_PAUSE)
