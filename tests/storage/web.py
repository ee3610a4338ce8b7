"""Serves a folder on loopback, with ranges and ETags: python web.py FOLDER PORT SECRET CERTIFICATE

A request must carry SECRET, unless that is empty, in its Authorization header or its query. With
CERTIFICATE, a PEM file that also holds the key, the server speaks HTTPS.
"""

import os
import re
import ssl
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class Server(ThreadingHTTPServer):
    request_queue_size = 512


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        name, _, query = self.path.partition("?")
        path = Path(FOLDER, unquote(name).lstrip("/"))
        shown = f"{self.headers.get('Authorization')} {query}"
        if SECRET not in shown:
            self.reply(403, body=f"Refused: {shown}".encode())  # Real servers echo credentials too.
        elif not path.is_file():
            self.reply(404)
        else:
            self.get(path)

    def get(self, path):
        with path.open("rb") as file:
            stat = os.fstat(file.fileno())
            headers = {
                "ETag": f'"{stat.st_ino}-{stat.st_mtime_ns}"',
                "Last-Modified": self.date_time_string(stat.st_mtime),
            }
            start, stop = 0, stat.st_size
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
                start, stop = int(wanted[1]), min(stop, int(wanted[2] or stop) + 1)
                if start >= stop:
                    return self.reply(416)
                headers["Content-Range"] = f"bytes {start}-{stop - 1}/{stat.st_size}"
            self.reply(206 if wanted else 200, {**headers, "Content-Length": stop - start})
            if stop:
                self.connection.sendfile(file, start, stop - start)

    def reply(self, status, headers=(), body=b""):
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    FOLDER, port, SECRET, certificate = sys.argv[1:]
    server = Server(("127.0.0.1", int(port)), Handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()
