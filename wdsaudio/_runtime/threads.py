"""Building batches on threads, or in the calling thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from .._batch.assemble import Built
from .._batch.builder import BatchBuilder, Task

S = TypeVar("S")
T = TypeVar("T")


def in_order(tasks: Iterator[S], submit: Callable[[S], Callable[[], T]], depth: int) -> Iterator[T]:
    """Keep `depth` tasks under way. `submit` starts one and returns the function that waits for it."""
    waiting: deque[Callable[[], T]] = deque()
    for task in tasks:
        waiting.append(submit(task))
        if len(waiting) > depth:
            yield waiting.popleft()()
    while waiting:
        yield waiting.popleft()()


class Threads:
    def __init__(self, builder: BatchBuilder, count: int, depth: int, stop: threading.Event) -> None:
        self._build = partial(builder.build, stop=stop)
        self._pool = ThreadPoolExecutor(count, "wdsaudio-worker") if count else None
        self._depth = depth

    def run(self, tasks: Iterator[Task]) -> Iterator[Built]:
        pool = self._pool
        if pool is None:
            return map(self._build, tasks)
        return in_order(tasks, lambda task: pool.submit(self._build, task).result, self._depth)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
