"""Single attempts on a web server, through urllib3.

obstore can read web servers too, but it follows redirects with every header, spells paths anew and
hides the headers of a refusal.
"""

import base64
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NoReturn
from urllib.parse import unquote, urljoin, urlsplit

import urllib3

from .._base.errors import SettingsError
from .._base.wording import storage_option
from .backend import Entry
from .client import Answer, Fault, Transient, refuse_page, status_fault
from .compression import compression
from .locations import WEB, Url
from .options import Options
from .web_pools import Pools

_MAX_REDIRECTS = 10
_PIECE = 8 << 20
# This many in a row are a habit of the server, and no accident.
_UNRANGED_BEFORE_WARNING = 8
_PAGE_SIGN = 1024  # Bytes that show whether an answer is a web page.
_PORTS = {"http": 80, "https": 443}
_HEADER_NAME = re.compile(r"[!-9;-~]+")
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-\d+/(\d{1,19})")

_log = logging.getLogger("wdsaudio")


class WebClient:
    def __init__(self, origin: Url, options: Options) -> None:
        self._origin = origin._replace(login="", query=origin.query or options.query)
        self._headers = _private_headers(origin, options)
        self._pools = Pools(options)
        self._unranged, self._warned = 0, False

    def get(self, path: str, span: tuple[int, int] | None) -> Answer:
        with self._response(path, span) as response:
            headers, length = response.headers, response.length_remaining
            etag, encoding = headers.get("ETag"), headers.get("Content-Encoding", "")
            if span and response.status == 206:
                found = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
                if not found or int(found[1]) != span[0]:
                    raise Transient("the server sent another range than was asked for")
                self._unranged = 0
                return Answer(_body(response, 0, span[1] - span[0]), int(found[2]), etag, encoding=encoding)
            if response.status != 200:
                raise status_fault(response.status, wait=_asked_wait(headers.get("Retry-After")))
            if span and compression(path, encoding):
                return Answer(b"", 0, etag, encoding=encoding)
            if length is None and (span or not response.chunked):
                raise Transient("the answer had no Content-Length, so its end could not be checked")
            data = _body(response, *(span or (0, sys.maxsize)), page_for=path)
        if span:
            self._count_unranged()
        return Answer(data, length or len(data), etag, encoding=encoding)

    def put(self, path: str, file: IO[bytes], size: int) -> None:
        _need_bucket()

    def put_over(self, path: str, data: bytes, current: Answer | None) -> None:
        _need_bucket()

    def entries(self, path: str) -> list[Entry]:
        _need_bucket()

    def delete(self, path: str) -> None:
        _need_bucket()

    def close(self) -> None:
        self._pools.close()

    @contextmanager
    def _response(self, path: str, span: tuple[int, int] | None) -> Iterator[Any]:
        """Follows redirects. The user's headers go to the first origin alone, and no Referer goes at all."""
        url = first = self._origin._replace(path=path).reveal()
        public = {"Accept-Encoding": "identity"}
        if span:
            public["Range"] = f"bytes={span[0]}-{span[1] - 1}"
        headers = self._headers | public
        for _ in range(_MAX_REDIRECTS + 1):
            with self._pools.request(url, headers) as response:
                if not (target := response.get_redirect_location()):
                    yield response
                    return
                _body(response, 0, 1 << 16)  # So that the connection can serve again.
                url = urljoin(url, target)
                if urlsplit(url).scheme not in WEB:
                    raise Fault("the server redirects to a place that is not on the web. Check the URL.")
                headers = self._headers | public if _may_see_secrets(url, first) else public
        raise Fault(f"the server redirects more than {_MAX_REDIRECTS} times. Check the URL and the login.")

    def _count_unranged(self) -> None:
        self._unranged += 1
        if self._unranged >= _UNRANGED_BEFORE_WARNING and not self._warned:
            self._warned = True
            _log.warning(
                "%s ignores Range, so each read downloads its file from the start. Use a server that "
                "supports ranges, or copy the files to disk.",
                self._origin,
            )


def _need_bucket() -> NoReturn:
    raise Fault("a web server can only be read, and by a file's name. Use a folder or a bucket.")


def _body(response: Any, start: int, stop: int, page_for: str | None = None) -> bytes:
    """These bytes of the body. With `page_for`, a web page in place of that file is refused."""
    pieces, position = [], 0
    while position < stop and (piece := response.read(min(_PIECE, max(stop - position, _PAGE_SIGN)))):
        if page_for and position == 0:
            refuse_page(page_for, piece, response.headers.get("Content-Type", ""))
        pieces.append(piece[max(0, start - position) : stop - position])
        position += len(piece)
    return b"".join(pieces)


def _asked_wait(retry_after: str | None) -> float:
    with suppress(urllib3.exceptions.InvalidHeader, OverflowError, ValueError):
        return urllib3.Retry().parse_retry_after(retry_after or "0")
    return 0


def _may_see_secrets(url: str, first: str) -> bool:
    """Whether `url` is of the same origin as `first`, or the same host now reached over TLS."""
    new, old = (
        (part.scheme, part.hostname, part.port or _PORTS[part.scheme]) for part in map(urlsplit, (url, first))
    )
    return new == old or (old, new) == (("http", old[1], 80), ("https", old[1], 443))


def _private_headers(origin: Url, options: Options) -> dict[str, str]:
    given = {**options.client_options.get("default_headers", {}), **options.headers}
    headers = {name.title(): value for name, value in given.items()}
    if origin.login:
        user, _, password = origin.login.partition(":")
        headers["Authorization"] = (
            f"Basic {base64.b64encode(unquote(f'{user}:{password}').encode()).decode()}"
        )
    for name, value in headers.items():
        text = value.decode("latin-1") if isinstance(value, bytes) else value
        if not (isinstance(text, str) and text.isprintable() and _HEADER_NAME.fullmatch(name)):
            raise SettingsError(
                f"A header for {origin} is not plain text on one line. Check {storage_option('headers')}."
            )
    return headers
