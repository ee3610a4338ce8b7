"""Servers on loopback, for tests and benchmarks.

with S3Server(folder) as server:
    wdsaudio.pack(manifest, f"s3://{server.bucket}/set", storage_options=server.options)
"""

import base64
import hmac
import http.client
import json
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session

ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"

# Moto keeps objects in memory, so a restart closes and opens its port while the process lives on.
_MOTO = """
import signal, sys
from moto.server import ThreadedMotoServer
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2])
while True:
    server = ThreadedMotoServer("127.0.0.1", int(sys.argv[1]))
    server.start()
    signal.sigwait([signal.SIGUSR2])
    server.stop()
    signal.sigwait([signal.SIGUSR1])
"""


def free_ports(count):
    """Ports below the ephemeral range, so that no client takes one while its server restarts."""
    ports = set()
    while len(ports) < count:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(12000, 32000)))
            ports.add(probe.getsockname()[1])
    return list(ports)


class _Server:
    """Starts when entered. `stop` kills it, and `start` brings it back on the same port."""

    def __init__(self, command, port, log):
        self.endpoint = f"http://127.0.0.1:{port}"
        self._command, self._port, self._log, self._process = command, port, log, None

    def start(self):
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while not self._ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                _Server.stop(self)
                raise RuntimeError(f"{self._command[0]} did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.05)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        _Server.stop(self)

    def _ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


class WebServer(_Server):
    """Serves `folder`. With `secret`, only to requests that carry it: see web.py."""

    def __init__(self, folder, secret="", certificate=""):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        (port,) = free_ports(1)
        command = [
            sys.executable,
            "-I",
            str(Path(__file__).with_name("web.py")),
            str(folder),
            str(port),
            secret,
            str(certificate),
        ]
        super().__init__(command, port, self.folder.with_name(f"{self.folder.name}.log"))
        if certificate:
            self.endpoint = self.endpoint.replace("http", "https")


class _Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers)))
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = self.server.answer(self.path)
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    do_PUT = do_GET


@contextmanager
def scripted_server(answer):
    """Gives each request `answer(path)`: a status, headers and a body. `seen` has the paths and headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Scripted) as server:
        server.answer, server.seen, server.url = answer, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


class AzureServer(_Server):
    """Azurite, with an empty `container`. Needs `azurite-blob` on PATH."""

    container = "audio"

    def __init__(self, folder):
        (port,) = free_ports(1)
        self._key = b"dummy-account-key"
        key = base64.b64encode(self._key).decode()
        command = [
            *("env", f"AZURITE_ACCOUNTS=dummy:{key}", "azurite-blob", "--silent", "--inMemoryPersistence"),
            *("--blobHost", "127.0.0.1", "--blobPort", str(port)),
        ]
        super().__init__(command, port, folder / "server.log")
        self.options = {
            "endpoint": f"{self.endpoint}/dummy",
            "account_name": "dummy",
            "account_key": key,
            "retry_deadline": 5,
        }

    def start(self):
        super().start()
        # obstore cannot make a container, so this one request is signed by hand.
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        signed = ["PUT", *[""] * 11, *map(":".join, headers.items())]
        signed += [f"/dummy/dummy/{self.container}", "restype:container"]
        signature = base64.b64encode(hmac.digest(self._key, "\n".join(signed).encode(), "sha256")).decode()
        headers["Authorization"] = f"SharedKey dummy:{signature}"
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("PUT", f"/dummy/{self.container}?restype=container", headers=headers)
            if (status := connection.getresponse().status) != 201:
                self.stop()
                raise RuntimeError(f"Azurite answered {status} when asked for a container.")


class S3Server(_Server):
    """SeaweedFS if `weed` is on PATH, else moto. Objects outlive a restart.

    `options` are the storage options that reach it, and `client` is a botocore client.
    """

    bucket = "audio"

    def __init__(self, folder, kind=None):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.kind = kind or ("seaweedfs" if shutil.which("weed") else "moto")
        port, *others = free_ports(8)
        if self.kind == "seaweedfs":
            command = _seaweed_command(folder, [port, *others])
        else:
            command = [sys.executable, "-c", _MOTO, str(port)]
        super().__init__(command, port, folder / "server.log")
        self.options = {
            "endpoint": self.endpoint,
            "access_key_id": ACCESS_KEY,
            "secret_access_key": SECRET_KEY,
            "region": "us-east-1",
        }
        self.client = _s3_client(self.endpoint)

    def signed_url(self, key, endpoint):
        """A presigned URL that reads the object through `endpoint`, such as a proxy's."""
        with closing(_s3_client(endpoint)) as client:
            return client.generate_presigned_url("get_object", {"Bucket": self.bucket, "Key": key})

    def start(self):
        if self.kind == "moto" and self._process:
            self._tell_moto(signal.SIGUSR1, listening=True)
        else:
            super().start()

    def stop(self):
        if self.kind == "moto":
            self._tell_moto(signal.SIGUSR2, listening=False)
        else:
            super().stop()

    def _tell_moto(self, number, listening):
        self._process.send_signal(number)
        while super()._ready() != listening and self._process.poll() is None:
            time.sleep(0.02)

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()

    def _ready(self):
        if not super()._ready():
            return False
        try:
            with suppress(
                self.client.exceptions.BucketAlreadyOwnedByYou, self.client.exceptions.BucketAlreadyExists
            ):
                self.client.create_bucket(Bucket=self.bucket)
            # SeaweedFS takes one write at once, and then holds all others until it is 15 s old.
            for _ in range(2):
                self.client.put_object(Bucket=self.bucket, Key=".ready", Body=bytes(4096))
        except (botocore.exceptions.ClientError, botocore.exceptions.BotoCoreError):
            return False
        return True


def _s3_client(endpoint):
    return botocore.session.Session().create_client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        region_name="us-east-1",
        config=botocore.config.Config(signature_version="s3v4", retries={"total_max_attempts": 1}),
    )


def _seaweed_command(folder, ports):
    identity = {
        "name": "test",
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    return [
        *(
            "weed",
            "server",
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ),
        *("-master.volumeSizeLimitMB=1024", "-volume.max=40", "-s3", "-s3.port.iceberg=0"),
        f"-s3.config={folder / 's3.json'}",
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]
