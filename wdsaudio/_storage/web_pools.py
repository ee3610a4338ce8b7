"""Connections to web servers: TLS, proxies, and waits that can be cancelled."""

import http.client
import logging
import os
import socket
import ssl
import threading
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3 import exceptions

from .._base.errors import SettingsError
from .cancel import check_cancelled, woken_by
from .client import TLS_FAILED, Fault, Transient
from .options import Options

_CONNECTIONS = 64  # Kept for each host. More are opened if more threads read at once.
_CONNECT_TIMEOUT = 5.0
# What OpenSSL says of an answer in plain HTTP.
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
_CAUSES: dict[type[BaseException], str] = {
    ConnectionRefusedError: "the connection was refused",
    ConnectionError: "the connection was reset",
    socket.gaierror: "the host name was not found",
    TimeoutError: "the server stalled",
    http.client.IncompleteRead: "the answer was cut short",
    ssl.SSLEOFError: "the connection was reset",
}

_own = threading.local()
# urllib3 logs each URL with its query, which may be a signature.
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(lambda _: not getattr(_own, "request", False))


class _Interruptible(http.client.HTTPConnection):
    """Tells its thread's request which socket it waits on, so that a cancellation can end the wait."""

    def getresponse(self) -> Any:
        _own.sockets.append(self.sock)
        check_cancelled()
        return super().getresponse()


def _interruptible(pool: Any) -> Any:
    class Connection(pool.ConnectionCls, _Interruptible):  # type: ignore[misc]
        """urllib3's connection, whose `getresponse` calls that of `_Interruptible`."""

    return type(pool.__name__, (pool,), {"ConnectionCls": Connection})


def _shut_down(sockets: list[Any]) -> None:
    for sock in sockets:
        with suppress(OSError, TypeError):  # Not TLS's own shutdown, which would upset the thread that reads.
            socket.socket.shutdown(sock, socket.SHUT_RDWR)


_POOLS = {
    "http": _interruptible(urllib3.HTTPConnectionPool),
    "https": _interruptible(urllib3.HTTPSConnectionPool),
}


class Connections:
    """Connections by host. It takes those of obstore's `client_options` that say how to reach a server."""

    def __init__(self, options: Options) -> None:
        self._settings = options.client_options
        stall = options.stall_timeout
        self._timeout = urllib3.Timeout(connect=max(_CONNECT_TIMEOUT, stall / 4), read=stall)
        self._agent = {"User-Agent": self._settings.get("user_agent", "wdsaudio")}
        self._proxies = urllib.request.getproxies()
        if proxy := self._settings.get("proxy_url"):
            self._proxies = {"all": proxy, "no": self._settings.get("proxy_excludes", "")}
        # By process, since connections must not cross a fork, and by scheme and host.
        self._managers: dict[tuple[int, str, str], Any] = {}

    @contextmanager
    def request(self, url: str, headers: Mapping[str, str]) -> Iterator[Any]:
        """The response to one GET, with its body unread. Failures, also the block's, become Faults."""
        _own.request, _own.sockets = True, []
        try:
            with woken_by(partial(_shut_down, _own.sockets)):
                response = self._manager(*urlsplit(url)[:2]).urlopen(
                    "GET",
                    url,
                    headers={**self._agent, **headers},
                    timeout=self._timeout,
                    retries=False,
                    redirect=False,
                    preload_content=False,
                    decode_content=False,
                )
                try:
                    yield response
                finally:
                    response.close()  # A body that was read to its end has given its connection back already.
                    response.release_conn()
        except (exceptions.HTTPError, http.client.HTTPException, OSError, ValueError) as error:
            if isinstance(error, SettingsError):
                raise
            raise _fault(error) from None
        finally:
            _own.request, _own.sockets = False, []

    def close(self) -> None:
        self._managers = {}  # urllib3 closes a pool's connections when no thread holds the pool.

    def _manager(self, scheme: str, host: str) -> Any:
        key = os.getpid(), scheme, host
        if manager := self._managers.get(key):
            return manager
        proxy = self._proxies.get(scheme) or self._proxies.get("all")
        if not proxy or urllib.request.proxy_bypass_environment(host, self._proxies):  # type: ignore[attr-defined]
            manager = urllib3.PoolManager(maxsize=_CONNECTIONS, **(self._tls if scheme == "https" else {}))
        else:
            proxy = proxy if "://" in proxy else f"http://{proxy}"
            login = urllib3.util.parse_url(proxy).auth
            headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
            manager = urllib3.ProxyManager(proxy, proxy_headers=headers, maxsize=_CONNECTIONS, **self._tls)
        manager.pool_classes_by_scheme = _POOLS
        return self._managers.setdefault(key, manager)

    @property
    def _tls(self) -> dict[str, Any]:
        if str(self._settings.get("allow_invalid_certificates")).lower() in ("true", "1"):
            return {"cert_reqs": "CERT_NONE"}
        authorities = [self._settings.get(name) for name in ("root_certificate", "proxy_ca_certificate")]
        return {"ssl_context": _tls_context(ssl.get_default_verify_paths(), *filter(None, authorities))}


# Reading the system's authorities takes many milliseconds, and each signed URL has a client of its own.
@lru_cache(maxsize=4)
def _tls_context(system: ssl.DefaultVerifyPaths, *authorities: str | bytes) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        for pem in authorities:
            context.load_verify_locations(cadata=pem.decode() if isinstance(pem, bytes) else pem)
    except (ssl.SSLError, TypeError, ValueError):
        raise SettingsError("A certificate in client_options must be the text of a PEM file.") from None
    return context


def _fault(error: BaseException) -> Fault:
    """Only classes are looked at: the messages hold URLs."""
    if isinstance(error, ValueError):
        return Fault("the URL, a redirect or the proxy's address is malformed. Check them.")
    cause: BaseException | None = error
    while cause:
        for kind, text in _CAUSES.items():
            if isinstance(cause, kind):
                return Transient(text)
        if isinstance(cause, ssl.SSLCertVerificationError) or getattr(cause, "reason", "") in _NOT_TLS:
            return Fault(TLS_FAILED)
        cause = cause.__cause__ or cause.__context__
    return Transient(f"the connection failed ({type(error).__name__})")
