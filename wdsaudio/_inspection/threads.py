"""Work on threads, in order."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from .._base.threads import map_in_order, worker_count

T = TypeVar("T")
R = TypeVar("R")
_LEAST_THREADS = 4  # Most of this work waits for storage.


def in_order(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    return map_in_order(work, ((item, 0) for item in items), max(_LEAST_THREADS, worker_count(None)))
