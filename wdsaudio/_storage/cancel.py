"""Lets the owner of a thread end that thread's requests."""

import concurrent.futures.thread  # noqa: F401  # Its exit hook must be registered before ours.
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._base.errors import StorageError

# A blocked thread looks at its event this often, in seconds.
POLL = 0.1

_event: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)
# At exit Python waits for the threads of every pool before it runs `atexit` or closes a generator, so a
# script that ends mid-epoch would sit out stalls and retries. Only these hooks run earlier, newest first.
_exiting = threading.Event()
threading._register_atexit(_exiting.set)  # type: ignore[attr-defined]


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Ends this thread's requests and waits with a StorageError once `event` is set, or Python exits."""
    token = _event.set(event)
    try:
        yield
    finally:
        _event.reset(token)


def check_cancelled() -> None:
    event = _event.get()
    if event is not None and (event.is_set() or _exiting.is_set()):
        raise StorageError("The request was cancelled, because its reader was closed.")


def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, POLL))
        check_cancelled()


class Cancellation(threading.Event):
    """The event to give to `cancelled_by`."""
