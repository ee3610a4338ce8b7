"""What the storage tests share."""

import os
import random
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.storage.proxy import Proxy
from wdsaudio._storage import open_store

DATA = random.Random(0).randbytes(300_000)


@dataclass
class Site:
    url: str
    options: dict
    proxy: Proxy
    put: Callable  # Writes an object behind the store's back.
    folder: Path | None = None  # Where a web server's files lie.

    def open(self, **options):
        return open_store(self.url, {**self.options, **options})


def everything_in(error):
    """All text that an error reporter could reach, hidden causes included."""
    if error is None:
        return ""
    own = "".join(traceback.format_exception_only(error)) + repr(error)
    return own + everything_in(error.__cause__) + everything_in(error.__context__)


def open_files(folder):
    links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return [link for link in links if link.startswith(str(folder))]


def run_python(code, *arguments):
    """The output of a fresh interpreter, which must end well and in silence."""
    command = [
        sys.executable,
        "-W",
        "ignore:This process:DeprecationWarning",
        "-c",
        code,
        *map(str, arguments),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
