"""Lets the owner of a thread end that thread's requests."""

import concurrent.futures.thread  # noqa: F401  # Its exit hook must be registered before ours.
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .._base.errors import StorageError

_event: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)
_blocked: dict[object, tuple[threading.Event, Callable[[], object]]] = {}  # Each with what wakes it.
_exiting = False


class Cancellation(threading.Event):
    """An event that also wakes the threads which wait for a server under `cancelled_by`."""

    def set(self) -> None:
        super().set()
        for event, wake in _blocked.copy().values():
            if event is self:
                wake()


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Ends this thread's requests and pauses with a StorageError once `event` is set, or Python exits."""
    token = _event.set(event)
    try:
        yield
    finally:
        _event.reset(token)


def check_cancelled() -> None:
    event = _event.get()
    if event is not None and (event.is_set() or _exiting):
        raise StorageError("The request was cancelled, because its reader was closed.")


@contextmanager
def woken_by(wake: Callable[[], object]) -> Iterator[None]:
    """Around a wait that `wake` ends. The thread that cancels calls it."""
    ticket = object()
    if event := _event.get():
        _blocked[ticket] = event, wake
    try:
        check_cancelled()
        yield
    finally:
        _blocked.pop(ticket, None)


def pause(seconds: float) -> None:
    if (event := _event.get()) is None:
        return time.sleep(seconds)
    with woken_by(lambda: threading.Event.set(event)):
        event.wait(seconds)
    check_cancelled()


def _cancel_all() -> None:
    global _exiting
    _exiting = True
    for _, wake in _blocked.copy().values():
        wake()


# At exit Python waits for the threads of every pool before it runs `atexit` or closes a generator, so a
# script that ends mid-epoch would sit out stalls and retries. Only these hooks run earlier, newest first.
threading._register_atexit(_cancel_all)  # type: ignore[attr-defined]
