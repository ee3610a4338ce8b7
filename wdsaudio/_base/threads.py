"""Work on threads, with results in order. The decoders release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from .arguments import checked_int
from .wording import option_name

T = TypeVar("T")
R = TypeVar("R")

MAX_WORKERS = 1024
_TASKS_A_WORKER = 16  # Enough to keep decoding while a finished shard is flushed.
_BYTES_A_WORKER = 32 << 20
_FEWEST_READERS = 4


def worker_count(num_workers: int | None) -> int:
    if num_workers is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, checked_int(option_name("num_workers"), num_workers, 0, MAX_WORKERS))


def map_reads(
    work: Callable[[T], R], items: Iterable[T], threads: int | None = None
) -> Generator[R, None, None]:
    """`map_in_order` for work that mostly waits for storage, and whose results are small."""
    return map_in_order(
        work, ((item, 0) for item in items), threads or max(_FEWEST_READERS, worker_count(None))
    )


def map_in_order(
    work: Callable[[T], R], tasks: Iterable[tuple[T, int]], workers: int
) -> Generator[R, None, None]:
    """Each task comes with the bytes that its result may hold, which bounds how far the workers run ahead."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="wdsaudio-pack")
    running: deque[tuple[Future[R], int]] = deque()
    held = 0
    try:
        for task, size in tasks:
            running.append((pool.submit(work, task), size))
            held += size
            while len(running) > workers and (
                len(running) > workers * _TASKS_A_WORKER or held > workers * _BYTES_A_WORKER
            ):
                held -= running[0][1]
                yield running.popleft()[0].result()
        while running:
            yield running.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)
