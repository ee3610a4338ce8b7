"""Work on threads, with results in order."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

S = TypeVar("S")
T = TypeVar("T")
_CLOSED = "The loader was closed while its loop waited for a batch."
_Jobs = SimpleQueue[tuple[Any, SimpleQueue[tuple[Any, BaseException | None]]] | None]


def in_order(tasks: Iterator[S], submit: Callable[[S], Callable[[], T]], depth: int) -> Iterator[T]:
    """Keep `depth` tasks under way. `submit` starts one and returns the function that waits for it."""
    waiting: deque[Callable[[], T]] = deque()
    for task in tasks:
        waiting.append(submit(task))
        if len(waiting) > depth:
            yield waiting.popleft()()
    while waiting:
        yield waiting.popleft()()


def never_preempt() -> None:
    """Keep the calling thread's share of the cores, but let it take none from a running thread as it wakes.

    Otherwise Linux often gives a worker the core of the training thread that has just handed it a task.
    """
    with suppress(AttributeError, OSError):  # Other systems lack this, and a sandbox may forbid it.
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class Threads(Generic[S, T]):
    """With a count of 0, the calling thread does the work.

    ThreadPoolExecutor's futures are written in Python, and would hold the GIL as long as all else in a batch.
    """

    def __init__(
        self, work: Callable[[S], T], count: int, depth: int, begin: Callable[[], None] | None
    ) -> None:
        self._work, self._depth = work, depth
        self._jobs: _Jobs = SimpleQueue()
        self._threads = [
            threading.Thread(
                target=_serve, args=(self._jobs, work, begin), name="wdsaudio-worker", daemon=True
            )
            for _ in range(count)
        ]
        self._unstarted = self._threads[:]
        # Also runs at exit, while the interpreter can still let a thread finish its batch.
        self._end = weakref.finalize(self, _end, self._jobs, self._threads)

    def run(self, tasks: Iterator[S]) -> Iterator[T]:
        return in_order(tasks, self._submit, self._depth) if self._threads else map(self._work, tasks)

    def close(self) -> None:
        """Waits for the tasks that have begun, and drops the others."""
        self._end()

    def _submit(self, task: S) -> Callable[[], T]:
        answer: SimpleQueue[tuple[T, BaseException | None]] = SimpleQueue()
        self._jobs.put((task, answer))
        if not self._end.alive:  # Asked after the put, so that `_end` either answers the job or is seen here.
            raise RuntimeError(_CLOSED)
        if self._unstarted:
            self._unstarted.pop().start()
        return partial(_result, answer)


def _result(answer: SimpleQueue[tuple[T, BaseException | None]]) -> T:
    result, error = answer.get()
    if error is None:
        return result
    try:
        raise error
    finally:
        del error  # Else it and this frame would keep each other alive, and with them a batch's memory.


def _serve(jobs: _Jobs, work: Callable[[Any], Any], begin: Callable[[], None] | None) -> None:
    never_preempt()
    while job := jobs.get():
        try:
            if begin:
                begin()
                begin = None
            job[1].put((work(job[0]), None))
        except BaseException as error:
            job[1].put((None, error))
        del job


def _end(jobs: _Jobs, threads: list[threading.Thread]) -> None:
    with suppress(Empty):
        while job := jobs.get_nowait():
            job[1].put((None, RuntimeError(_CLOSED)))
    for _ in threads:
        jobs.put(None)
    for thread in threads:
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join()
