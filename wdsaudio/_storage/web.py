"""Single attempts on a web server, through urllib3.

obstore can read web servers too, but it follows redirects with every header, spells paths anew and
hides the headers of a refusal.
"""

import base64
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, NoReturn
from urllib.parse import unquote, urljoin, urlsplit

from .._base.errors import SettingsError
from .._base.wording import storage_option
from .backend import FolderEntry
from .client import Answer, Fault, Transient, asked_wait, check_not_a_page, compression, status_fault
from .locations import WEB, Url
from .options import Options
from .web_pools import Connections

_MAX_REDIRECTS = 10
_MAX_TARGETS = 1 << 14
_EXPIRED = (400, 401, 403, 404, 410)  # What servers answer once a signed URL has run out.
_PIECE = 8 << 20
# This many in a row are a habit of the server, and no accident.
_UNRANGED_BEFORE_WARNING = 8
_PAGE_SIGN = 1024  # Bytes that show whether an answer is a web page.
_PORTS = {"http": 80, "https": 443}
_HEADER_NAME = re.compile(r"[!-9;-~]+")
_CONTENT_RANGE = re.compile(r"bytes (\d{1,19})-\d+/(\d{1,19})")

_log = logging.getLogger("wdsaudio")


class WebClient:
    """Reads from one web server. `headers` are sent beside those of the options, and kept as private."""

    def __init__(self, origin: Url, options: Options, headers: Mapping[str, str] | None = None) -> None:
        self._origin = origin._replace(login="", query=origin.query or options.query)
        self._headers = _private_headers(origin, options, headers or {})
        self._targets: dict[str, str] = {}  # Where files were redirected to, by their paths.
        self._connections = Connections(options)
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
                raise status_fault(response.status, wait=asked_wait(response.status, headers))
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

    def entries(self, path: str) -> list[FolderEntry]:
        _need_bucket()

    def delete(self, path: str) -> None:
        _need_bucket()

    def close(self) -> None:
        self._connections.close()

    def forget_redirects(self) -> None:
        self._targets.clear()

    @contextmanager
    def _response(self, path: str, span: tuple[int, int] | None) -> Iterator[Any]:
        """A range is asked for where its file was last redirected to, until that place stops serving it.

        The Hub counts each redirect against its rate limit. A whole read asks afresh, as the file may be new.
        """
        first = self._origin._replace(path=path).reveal()
        url = self._targets.get(path, first) if span else first
        public = {"Accept-Encoding": "identity"}
        if span:
            public["Range"] = f"bytes={span[0]}-{span[1] - 1}"
        is_remembered = url != first
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                # The user's headers go to the first origin alone, and no Referer goes at all.
                headers = self._headers | public if url == first or _may_see_secrets(url, first) else public
                with self._connections.request(url, headers) as response:
                    target = response.get_redirect_location()
                    if is_remembered and response.status in _EXPIRED:
                        target, is_remembered = first, False
                    if not target:
                        self._remember(path, url if span and url != first else None)
                        yield response
                        return
                    _body(response, 0, 1 << 16)  # So that the connection can serve again.
                    url = target if target == first else urljoin(url, target)
                    if urlsplit(url).scheme not in WEB:
                        raise Fault("the server redirects to a place that is not on the web. Check the URL.")
            raise Fault(
                f"the server redirects more than {_MAX_REDIRECTS} times. Check the URL and the login."
            )
        except Fault:  # The next attempt starts from the first URL.
            self._remember(path, None)
            raise

    def _remember(self, path: str, target: str | None) -> None:
        if len(self._targets) > _MAX_TARGETS:
            self._targets.clear()
        if target:
            self._targets[path] = target
        else:
            self._targets.pop(path, None)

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
            check_not_a_page(page_for, piece, response.headers.get("Content-Type", ""))
        pieces.append(piece[max(0, start - position) : stop - position])
        position += len(piece)
    return b"".join(pieces)


def _may_see_secrets(url: str, first: str) -> bool:
    """Whether `url` is of the same origin as `first`, or the same host now reached over TLS."""
    new, old = (
        (part.scheme, part.hostname, part.port or _PORTS[part.scheme]) for part in map(urlsplit, (url, first))
    )
    return new == old or (old, new) == (("http", old[1], 80), ("https", old[1], 443))


def _private_headers(origin: Url, options: Options, further: Mapping[str, str]) -> dict[str, str]:
    given = {**further, **options.client_options.get("default_headers", {}), **options.headers}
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
