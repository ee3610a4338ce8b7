"""Waits for obstore's requests in a way that can be interrupted, and guards against forks.

obstore's blocking calls ignore both Ctrl-C and cancellation until they time out. So its asynchronous calls
are used, on one event loop that has a thread of its own. The requests themselves run on Rust threads.
"""

import asyncio
import atexit
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from typing import TypeVar

import obstore
from obstore.store import MemoryStore

from .cancel import check_cancelled, woken_by
from .client import Fault

T = TypeVar("T")

PROBE_TIMEOUT = 10.0
_QUIET = 0.15  # Seconds after a request's end by which its Rust thread has left the interpreter.
_FORKED = (
    "this process was forked after its parent used object storage, and the client does not survive "
    'a fork. Start processes with "spawn" (for a DataLoader, multiprocessing_context="spawn").'
)

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop
_home: int | None = None  # The process in which the loop and obstore's threads run.
_last_end = -math.inf
_exiting = False


def wait(request: Callable[[], Awaitable[T]], timeout: float | None = None) -> T:
    """Starts `request` and returns its result. Leaving early closes its connection."""

    async def run() -> T:
        global _last_end
        try:
            return await request()
        finally:
            _last_end = time.monotonic()

    _check_wanted()
    future = asyncio.run_coroutine_threadsafe(run(), _loop)
    try:
        with woken_by(future.cancel):
            return future.result(timeout)
    except CancelledError:
        _check_wanted()
        raise
    finally:
        future.cancel()
        del future  # Otherwise a cycle through its exception keeps the caller's buffers alive.


def check_process() -> None:
    """Starts the loop. Fails in a forked child, where a request would wait for threads that are gone."""
    global _home, _loop
    if _home is None:
        with _starting:
            if _home is None:
                _loop = asyncio.new_event_loop()
                _loop.set_exception_handler(lambda *_: None)  # Nobody waits for a request that was abandoned.
                threading.Thread(target=_loop.run_forever, name="wdsaudio-requests", daemon=True).start()
                # The parent may have used obstore without us, so see whether its threads answer.
                try:
                    wait(lambda: obstore.list_with_delimiter_async(MemoryStore()), PROBE_TIMEOUT)
                    _home = os.getpid()
                except TimeoutError:
                    _home = os.getppid()
    if _home != os.getpid():
        raise Fault(_FORKED)


def _check_wanted() -> None:
    check_cancelled()
    if _exiting and threading.current_thread() is not threading.main_thread():
        raise SystemExit  # Ends a daemon thread without a word.


@atexit.register
def _settle() -> None:
    """Ends all requests, and lets the Rust threads finish: one that enters a dying interpreter aborts it."""
    global _exiting
    _exiting = True
    for _ in range(20 if _home == os.getpid() else 0):
        tasks = asyncio.all_tasks(_loop)
        if not tasks and time.monotonic() - _last_end > _QUIET:
            break
        for task in tasks:
            _loop.call_soon_threadsafe(task.cancel)
        time.sleep(_QUIET / 3)
