"""Building batches in worker processes.

The training process only sends a task and maps a result, in the calling thread: with no thread of ours
running Python there, a training step that holds the GIL delays nothing.
"""

import errno
import multiprocessing
import os
import pickle
import random
import signal
import socket
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np
import torch

from .._base.errors import SettingsError, WorkerError
from .._base.hashing import seed_of
from .._batch.builder import Builder, Built, WorkerTask
from .._batch.locate import Fetched
from .._format import Held
from .._plan import PlannedBatch
from .._storage import revealing
from .shared_memory import Arena, Arenas, Parts, Slot, read_copy, store
from .stats import Traffic, traffic
from .threads import in_order, never_preempt

_KEPT_IN_PLACE = 16  # Further batches that the user keeps are copied out, since a slot takes two descriptors.


def pickled(builder: Builder) -> bytes:
    try:
        with revealing():
            return pickle.dumps(builder)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise SettingsError(
            f'With worker_type="process", stages, transform and collate_fn must pickle, and one does '
            f"not: {error}. "
            'Define it at the top level of a module (no lambda), or use worker_type="thread".'
        ) from None


@contextmanager
def _needing_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EMFILE, errno.ENFILE):
            raise
        raise WorkerError(
            "Worker processes need more open files than the system allows: about three for each worker and "
            "two for each batch in use. Raise the limit (ulimit -n), lower num_workers or prefetch, or use "
            'worker_type="thread".'
        ) from None


class Processes:
    """Stays alive between epochs, since starting a process that imports torch takes seconds."""

    @_needing_files()
    def __init__(
        self, builder: Builder, count: int, depth: int, on_traffic: Callable[[Traffic], None]
    ) -> None:
        self._builder, self._depth, self._on_traffic = builder, depth, on_traffic
        self._slots: list[Slot] = []
        self._workers: list[tuple[BaseProcess, Connection]] = []
        self.under_way = 0
        self.close = weakref.finalize(self, _end, self._workers, os.getpid())
        self._recipe = Slot()
        parts = store(self._recipe.descriptor, pickled(builder))
        context = multiprocessing.get_context("spawn")
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs,), daemon=True, name="wdsaudio-worker")
            with theirs:
                process.start()
            self._workers.append((process, ours))
            self._send(len(self._workers) - 1, self._recipe, parts)

    def run(self, tasks: Iterator[WorkerTask]) -> Iterator[Built]:
        turns = cycle(range(len(self._workers)))
        return in_order(tasks, lambda task: self._submit(next(turns), task), self._depth)

    @_needing_files()
    def _submit(self, worker: int, task: WorkerTask) -> Callable[[], Built]:
        if (slot := next((slot for slot in self._slots if slot.is_free), None)) is None:
            self._slots.append(slot := Slot())
        slot.is_under_way = True
        fetched = self._as_arrays(task.fetched()) if task.fetched else None
        self.under_way += 1
        self._send(worker, slot, store(slot.descriptor, (task.planned, fetched)))
        return partial(self._receive, worker, slot)

    def _as_arrays(self, fetched: Sequence[Fetched]) -> list[Fetched]:
        """As arrays, the clips' bytes stay out of the pickle."""

        def as_array(held: Held) -> Held:
            return Held(held.offset, np.frombuffer(held.data, np.uint8))  # type: ignore[arg-type]

        return [
            ahead and (ahead[0], {member: as_array(held) for member, held in ahead[1].items()})
            for ahead in fetched
        ]

    def _send(self, worker: int, slot: Slot, parts: Parts) -> None:
        process, connection = self._workers[worker]
        try:
            connection.send(parts)
            with _as_socket(connection) as channel:
                socket.send_fds(channel, [b"\0"], [slot.descriptor])
        except ConnectionError:
            raise _died(process) from None

    @_needing_files()
    def _receive(self, worker: int, slot: Slot) -> Built:
        process, connection = self._workers[worker]
        try:
            # A process that the worker started may keep the pipe open after the worker's death.
            while not connection.poll(1):
                if not process.is_alive():
                    raise EOFError
            parts = connection.recv()
        except (EOFError, OSError):
            raise _died(process) from None
        is_crowded = sum(not slot.is_free for slot in self._slots) > self._depth + _KEPT_IN_PLACE
        built, moved, trace = read_copy(slot.descriptor, parts) if is_crowded else slot.view(parts)
        slot.is_under_way = False
        self._on_traffic(moved)
        if isinstance(built, BaseException):
            raise built from WorkerError(f"In a worker process:\n{trace}")
        self.under_way -= 1
        assert isinstance(built, Built)
        return built


@contextmanager
def _as_socket(connection: Connection) -> Iterator[socket.socket]:
    """For passing descriptors. multiprocessing's own way may wait for an answer, among the results."""
    channel = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, connection.fileno())
    try:
        if socket.getdefaulttimeout() is not None:
            channel.setblocking(True)
        yield channel
    finally:
        channel.detach()


def _next_task(connection: Connection) -> tuple[int, Parts]:
    parts = connection.recv()
    with _as_socket(connection) as channel:
        descriptors = socket.recv_fds(channel, 1, 1)[1]
    if not descriptors:
        raise EOFError
    return descriptors[0], parts


def _died(process: BaseProcess) -> WorkerError:
    process.join(5)
    return WorkerError(
        f"A worker process (pid {process.pid}) ended with exit code {process.exitcode}. Code -9 usually "
        "means that memory ran out: lower num_workers or prefetch. If it ended at the start, keep the "
        'script\'s work under `if __name__ == "__main__":`.'
    )


def _end(workers: list[tuple[BaseProcess, Connection]], owner: int) -> None:
    if os.getpid() != owner:
        return
    for process, connection in workers:
        process.kill()
        connection.close()
    for process, _ in workers:
        process.join()
        process.close()


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The training process decides what Ctrl-C does.
    torch.set_num_threads(1)
    never_preempt()
    with suppress(EOFError, OSError):  # The training process is gone.
        descriptor, parts = _next_task(connection)
        worker = _Worker(read_copy(descriptor, parts))
        while True:
            os.close(descriptor)
            descriptor, parts = _next_task(connection)
            connection.send(worker.answer(descriptor, parts))


class _Worker:
    """What a worker process keeps from one task to the next."""

    def __init__(self, recipe: bytes) -> None:
        self._recipe = recipe
        self._builder: Builder | None = None
        self._reported = Traffic(0, 0)
        self._arenas = Arenas()

    def answer(self, descriptor: int, parts: Parts) -> Parts:
        try:
            builder = self._builder = self._builder or self._unpickle()
            planned, fetched = read_copy(descriptor, parts)
            # The user's code could keep a view of the slot, which is then used for another batch.
            arena = None if builder.runs_users_code else self._arenas.of(descriptor)
            builder.buffers.shared = arena.take if arena else None
            if builder.runs_users_code:
                _seed_global_generators(planned)
            built = builder.build(WorkerTask(planned, fetched and (lambda: fetched)), threading.Event())
            before, self._reported = self._reported, traffic(builder.resolver.locator.readers)
            return _store_batch(descriptor, (built, self._reported.minus(before), ""), arena)
        except Exception as error:
            return store(descriptor, (_portable(error), Traffic(0, 0), traceback.format_exc()))

    def _unpickle(self) -> Builder:
        try:
            builder: Builder = pickle.loads(self._recipe)
        except (AttributeError, ImportError) as error:
            raise SettingsError(
                f"A worker process cannot import the transform or collate_fn: {error}. Define it at "
                'the top level of a module, not in a notebook, or use worker_type="thread".'
            ) from None
        return builder


def _seed_global_generators(planned: PlannedBatch) -> None:
    """Each process imports the script anew, so a seed at its top would make all of them draw alike."""
    seed = seed_of(int(planned.draws[0]), planned.epoch, "global")
    random.seed(seed)
    np.random.seed(seed >> 32)
    torch.default_generator.manual_seed(seed >> 1)


def _store_batch(descriptor: int, answer: Any, arena: Arena | None) -> Parts:
    try:
        return store(descriptor, answer, arena)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise SettingsError(
            f'With worker_type="process", batches must pickle, and this one does not: {error}.'
        ) from None


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return WorkerError(f"{type(error).__name__}: {error}")
    return error
