"""A loopback HTTP proxy that injects faults, adds delay, caps bandwidth and counts traffic.

It runs in a process of its own, so it takes neither the GIL nor threads from what is measured.

    with Proxy(server.endpoint, failure_rate=0.2, delay=0.1) as proxy:
        options = {**server.options, "endpoint": proxy.endpoint}
        proxy.set(script=["reset", "503"])    # the next two requests fail so
        proxy.traffic()                       # one Request for each, oldest first
"""

import http.client
import io
import json
import random
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

FAULTS = ("reset", "short", "stall", "429", "503", "flip", "html")
PAGE = b"<!DOCTYPE html>\n<html><body>Down for maintenance.</body></html>"
CHUNK = 1 << 18


@dataclass
class Settings:
    """Beside FAULTS there are "silence" (no answer), "drop" (no answer, closed), "lose" (done by the
    server, but no answer) and any status.
    """

    failure_rate: float = 0.0
    faults: tuple = FAULTS
    script: list = field(default_factory=list)  # Faults of the next requests; None lets one pass.
    match: str = ""  # Only requests whose "METHOD /path?query" holds this text fail.
    header: str = ""  # Only requests with a header whose name starts so fail.
    seed: int = 0
    delay: float = 0.0  # Seconds added to each request.
    bandwidth: float | None = None  # Bytes a second, for each connection.
    ignore_range: bool = False  # Breaks the signature of a signed request.


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict
    fault: str | None
    bytes: int = 0  # Of the answer's body, as far as it was sent.

    @property
    def name(self):
        return self.path.rpartition("/")[2]


class Proxy:
    """Starts at once. Keyword arguments are the fields of Settings."""

    def __init__(self, upstream, **settings):
        self._process = subprocess.Popen(
            [sys.executable, "-I", __file__, upstream],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.endpoint = f"http://127.0.0.1:{self._process.stdout.readline().strip()}"
        self.set(**settings)

    def set(self, **settings):
        """Replaces all settings: those left out go back to their defaults."""
        self._ask("set", vars(Settings(**settings)))

    def traffic(self, clear=False):
        return [Request(**fields) for fields in self._ask("traffic", clear)]

    def counts(self, clear=False):
        """{object name: (requests, bytes)}"""
        totals = {}
        for request in self.traffic(clear):
            requests, sent = totals.get(request.name, (0, 0))
            totals[request.name] = (requests + 1, sent + request.bytes)
        return totals

    def close(self):
        self._process.kill()
        self._process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _ask(self, command, argument):
        print(json.dumps([command, argument]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.lock, self.log = urlsplit(upstream).netloc, threading.Lock(), []
        self.configure(Settings())

    def configure(self, settings):
        with self.lock:
            self.settings, self.random = settings, random.Random(settings.seed)

    def admit(self, method, target, headers):
        with self.lock:
            settings, fault = self.settings, None
            if settings.match in f"{method} {target}" and any(n.startswith(settings.header) for n in headers):
                if settings.script:
                    fault = settings.script.pop(0)
                elif self.random.random() < settings.failure_rate:
                    fault = self.random.choice(settings.faults)
            path, _, query = target.partition("?")
            self.log.append(Request(method, unquote(path), query, headers, fault))
            return settings, self.log[-1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # A dead upstream or a client that left just ends the connection, as it would without a proxy.
        with (
            closing(http.client.HTTPConnection(self.server.upstream)) as self.upstream,
            suppress(OSError, http.client.HTTPException),
        ):
            super().handle()

    def relay(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        settings, request = self.server.admit(self.command, self.path, dict(headers))
        fault = request.fault or ""
        time.sleep(settings.delay)
        if fault == "html" or fault.isdigit():
            page = PAGE if fault == "html" else b""
            self.start(
                200 if page else int(fault), [("Content-Type", "text/html"), ("Content-Length", len(page))]
            )
            self.wfile.write(b"" if self.command == "HEAD" else page)
        elif fault in ("silence", "drop"):
            self.break_off(fault)
        else:
            if settings.ignore_range:
                headers.pop("range", None)
            # The Host header passes unchanged, so that signatures stay valid.
            self.upstream.request(self.command, self.path, body or None, headers)
            if fault == "lose":
                self.upstream.getresponse().read()
                self.break_off(fault)
            self.pass_on(self.upstream.getresponse(), request, settings.bandwidth)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def pass_on(self, answer, request, bandwidth):
        headers = [
            pair for pair in answer.getheaders() if pair[0].lower() not in ("connection", "transfer-encoding")
        ]
        source, length = answer, answer.length
        if length is None:
            source = io.BytesIO(answer.read())
            length = len(source.getvalue())
            headers.append(("Content-Length", length))
        breaks = request.fault in ("reset", "short", "stall")
        # Only object bodies get flipped bits: nothing could catch one in a listing or an upload's id.
        flips = request.fault == "flip" and self.command == "GET" and "list" not in request.query
        if length or not breaks:
            self.start(answer.status, headers)
        stop, began = length // 2 if breaks else length, time.monotonic()
        step = min(CHUNK, max(1, int(bandwidth / 50))) if bandwidth else CHUNK
        while request.bytes < stop:
            chunk = source.read(min(step, stop - request.bytes))
            if not chunk:
                raise ConnectionError
            if flips and 0 <= (middle := length // 2 - request.bytes) < len(chunk):
                chunk = bytearray(chunk)
                chunk[middle] ^= 1
            request.bytes += len(chunk)
            if bandwidth:
                time.sleep(max(0, began + request.bytes / bandwidth - time.monotonic()))
            self.wfile.write(chunk)
        if breaks:
            self.break_off(request.fault)
        answer.close()

    def start(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def break_off(self, fault):
        if fault in ("stall", "silence"):
            self.connection.recv(1)  # Until the client gives up.
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        raise ConnectionError


def _serve(upstream):
    """Obeys commands on stdin, and so ends with its parent."""
    server = _Server(upstream)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    for line in sys.stdin:
        command, argument = json.loads(line)
        reply = None
        if command == "set":
            server.configure(Settings(**argument))
        else:
            with server.lock:
                reply = [vars(request) for request in server.log]
                if argument:
                    server.log = []
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
