"""One attempt at one request: what a client offers, and the ways in which it fails.

Libraries put signed URLs and servers' echoes of credentials into their exceptions. So a client
describes each failure in its own words, and `Remote` raises it with no cause attached.
"""

import gzip
import io
import re
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import IO, NamedTuple, Protocol

from .backend import Bytes, FolderEntry


class Answer(NamedTuple):
    """What a read brought."""

    data: Bytes
    size: int  # Of the whole object.
    etag: str | None
    version: str | None = None  # Google makes a write depend on this, and not on the ETag.
    encoding: str = ""  # The header Content-Encoding.


class Fault(Exception):
    """Another attempt would fail too. The message gives the cause and the cure."""


class Transient(Fault):
    """Another attempt may work. The message gives the cause, and `wait` any seconds asked for."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Doubtful(Fault):
    """A blip looks just like a wrong setup, so it gets a few attempts. The message gives cause and cure."""


class Missing(Fault):
    """There is no such object."""


class PastEnd(Fault):
    """The range starts where the object has ended."""


class Refused(Fault):
    """The condition of a write did not hold."""


class Unsupported(Fault):
    """The storage cannot do this. The message gives the reason."""


class Client(Protocol):
    """One kind of remote storage. Each method is one attempt, and fails with a Fault."""

    def get(self, path: str, span: tuple[int, int] | None) -> Answer: ...
    def put(self, path: str, file: IO[bytes], size: int) -> None: ...
    def put_over(self, path: str, data: bytes, current: Answer | None) -> None: ...
    def entries(self, path: str) -> list[FolderEntry]: ...
    def delete(self, path: str) -> None: ...
    def close(self) -> None: ...


TLS_FAILED = (
    "the TLS handshake failed. Check http:// against https://, and for a private authority set "
    "SSL_CERT_FILE, or root_certificate in the storage option client_options."
)
_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)
_MARKUP = re.compile(rb"\s*<")
# S3 sends these with a status of 400 or 404. The last follows a finished upload whose answer was lost.
_TRANSIENT_CODES = ("RequestTimeout", "IncompleteBody", "NoSuchUpload")


def check_not_a_page(path: str, head: Bytes, content_type: str) -> None:
    # The type alone is no proof, since some servers give it to every file.
    sign = _MARKUP if "text/html" in content_type else _PAGE
    if sign.match(head) and not path.lower().endswith((".html", ".htm")):
        raise Transient("the server sent a web page in place of the object, such as a login or error page")


def asked_wait(status: int, headers: Mapping[str, str]) -> float:
    """The seconds that Retry-After asks for; or RateLimit, which the Hub sends as `"api";r=0;t=55`."""
    text = headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        return max(
            0, float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
        )
    limits = headers.get("RateLimit", "").split(",") if status == 429 else []
    spent = [limit for limit in limits if re.search(r"\br=0\b", limit)] or limits
    resets = re.findall(r"\b(?:t|reset)=([0-9]{1,9})", " ".join(spent))
    # The header rounds down to whole seconds.
    return max(map(int, resets)) + 1 if resets else 0


def status_fault(status: int, code: str = "", wait: float = 0) -> Fault:
    """What an HTTP status means, with the error code from the answer's body if there is one."""
    answer = f"the server answered {status} {code}".rstrip()
    if status in (408, 429) or (status >= 500 and status != 501) or code in _TRANSIENT_CODES:
        return Transient(answer, wait)
    if status == 404:
        return Missing(answer)
    if status == 416:
        return PastEnd(answer)
    if status == 412:
        return Refused(answer)
    if status == 501:
        return Unsupported(answer)
    if status in (401, 403):
        return Fault(
            f"{answer}. The credentials or the signed URL are missing, wrong or expired, or lack the "
            "permission. S3 also answers so for a missing object if you may not list the bucket."
        )
    return Fault(f"{answer}. Check the URL, the endpoint, the region and the credentials.")


# Some servers send an object with a Content-Encoding, though none was asked for.
MAX_DECODED_BYTES = 1 << 29
_GZIP = ("gzip", "x-gzip")
# Other values, such as "aws-chunked" and "utf-8", are common in buckets and leave the bytes as they are.
_COMPRESSIONS = (*_GZIP, "br", "compress", "deflate", "zstd")
_CURE = "Store it plain, or turn off the server's compression for it."


def compression(path: str, encoding: str) -> str:
    """What the bytes of an answer were compressed with on top of the object's own; "" if nothing."""
    names = [name for name in encoding.lower().replace(",", " ").split() if name in _COMPRESSIONS]
    if len(names) == 1 and names[0] in _GZIP and path.lower().endswith((".gz", ".tgz")):
        return ""  # Many servers describe a .gz file so, and send it as it is.
    return ", ".join(names)


def decoded(path: str, answer: Answer) -> Bytes:
    """The object, from an answer that holds all of it."""
    method = compression(path, answer.encoding)
    if not method:
        return answer.data
    if method not in _GZIP:
        raise Fault(f"the server compresses it with {method} (Content-Encoding). {_CURE}")
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(answer.data)).read(MAX_DECODED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Transient("the answer is not the gzip that its Content-Encoding claims") from None
    if len(data) > MAX_DECODED_BYTES:
        raise Fault(
            f"the server compresses it, and it is over the limit of {MAX_DECODED_BYTES:,} bytes. {_CURE}"
        )
    return data


def no_ranges(method: str) -> str:
    return (
        f"the server compresses it with {method} (Content-Encoding), so it cannot be read by range. {_CURE}"
    )
