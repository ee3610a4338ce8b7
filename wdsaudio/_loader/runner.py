"""Running a loader's loops: from the cursor through the pipeline, in step with the other ranks."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from copy import copy
from typing import Any

from .._base.arguments import checked_choice
from .._base.errors import SettingsError, StateError
from .._plan.cursor import Cursor
from .._runtime.agreement import RollCall
from .._runtime.pipeline import Pipeline
from .._runtime.ranks import Ranks
from .._runtime.stats import Stats
from .class_ids import Numbering
from .loops import Loops

Facts = Callable[[], dict[str, Any]]  # Gives all that the ranks must agree on.
_ROLL_CALL_STEPS = 100  # An endless loop has no end at which to wait for the other ranks.
_ALONE = "To load everything on one rank, give that Loader world_size=1."
_LEFT_ALONE = (
    "This rank left its last loop early, and so went on to a new epoch without the others. Leave the loop on "
    "all ranks, or call set_epoch before each. A loader for one rank alone needs world_size=1."
)
_inherited: list[Any] = []  # What a forked child must not close or free, because its parent still uses it.


class Runner:
    """Runs one loop at a time, and ends it when the position is moved."""

    # A script that ends mid-epoch closes its generators after the threads, when modules are half gone.
    _is_python_ending = staticmethod(sys.is_finalizing)

    def __init__(self, cursor: Cursor, pipeline: Pipeline, ranks: Ranks, numbering: Numbering) -> None:
        self._cursor, self.pipeline, self._ranks, self._numbering = cursor, pipeline, ranks, numbering
        self._loops = Loops(cursor, cursor.planner.batching.rules.shuffle)
        self._origin = cursor.planner.origin  # Tells this loader's roll calls from those of others.
        self._running: ExitStack | None = None
        self._loops_begun = 0
        self._process = os.getpid()
        self._ranks_agreed = False

    def __getstate__(self) -> dict[str, Any]:
        loops = copy(self._loops)
        if self._running:  # A copy that is made inside a loop goes on from there, like a loaded state.
            loops.resume()
        return vars(self) | {"_running": None, "_loops": loops}

    def set_epoch(self, epoch: int) -> None:
        if self._loops.set_epoch(epoch, in_a_loop=self._running is not None):
            self._stop()

    def seek(self, epoch: int, step: int) -> None:
        self._loops.seek(epoch, step)
        self._stop()

    def resume(self) -> None:
        """For after the cursor has loaded a state, which the ranks must then agree on."""
        self._stop()
        self._loops.resume()
        self._ranks_agreed = False

    def close(self) -> None:
        if not self._is_python_ending():
            self._stop()
            self.pipeline.close()
            self._numbering.close()

    def at_next_batch(self) -> AbstractContextManager[None]:
        return self._loops.at_next_batch(in_a_loop=self._running is not None)

    def peek(self, which: str, pipeline: Pipeline, packed: bool) -> Any:
        """`pipeline` is a copy of `self.pipeline`."""
        cursor = self._cursor
        is_next = checked_choice("which", which, ("next", "largest")) == "next"
        with self.at_next_batch(), ExitStack() as resources:
            planned = (
                next(cursor.batches(more_epochs=False), None) if is_next else cursor.largest_batch(packed)
            )
            if planned is None:
                raise SettingsError("This rank has no batch to look at, as there are fewer clips than ranks.")
            # The workers may be busy with a loop.
            pipeline.workers, pipeline.in_processes, pipeline.counts = 0, False, Stats()
            pipeline.fetch_rules = None
            pipeline.forget_skips()
            # A running loop shares the open files, and closes them when it ends.
            (built,) = pipeline.run(
                iter([planned]), math.inf, 1, cursor.stand_ins, self._running or resources
            )
            return pipeline.deliver(built)

    def _stop(self) -> None:
        """Ends the running loop's work."""
        running, self._running = self._running, None
        if self._process != os.getpid():
            _inherited.append((running, self.pipeline))
            self.pipeline, self._process = copy(self.pipeline), os.getpid()  # A copy holds no workers.
        elif running:
            running.close()

    def iterate(self, endless: bool, facts: Facts) -> Iterator[Any]:
        asked = time.perf_counter()
        self._stop()
        self._begin(endless, facts)
        cursor, pipeline, epoch, process = self._cursor, self.pipeline, self._cursor.epoch, self._process
        planned = cursor.batches(more_epochs=endless or pipeline.fetch_rules is not None)
        self._running = resources = ExitStack()
        self._loops_begun = number = self._loops_begun + 1
        delivered, roll_call = 0, None
        try:
            pipeline.forget_skips()
            last_epoch = math.inf if endless else epoch
            built_batches = pipeline.run(
                planned, last_epoch, cursor.plan().neighbour_steps, cursor.stand_ins, resources
            )
            for built in built_batches:
                pipeline.counts.wait_seconds += time.perf_counter() - asked
                if built.planned.epoch != cursor.epoch:
                    pipeline.forget_skips()
                batch = pipeline.deliver(built)
                cursor.passed(built.planned)
                if not built.is_empty:
                    yield batch
                asked, delivered = time.perf_counter(), delivered + 1
                if process != os.getpid():
                    _inherited.append(built_batches)
                    raise StateError(
                        "This iterator was begun before a fork, and its workers stayed in the parent. Start "
                        "a new loop in this process, or make the Loader here."
                    )
                if self._running is not resources:
                    if cursor.epoch > built.planned.epoch and not endless and number == self._loops_begun:
                        return  # set_epoch has moved on to a later epoch.
                    raise StateError(
                        "This iterator has ended, because the loader was since closed, moved or iterated "
                        "again. A loader has one position: to look at a batch inside a loop, call "
                        "loader.peek(), and for a second iteration make a second loader."
                    )
                if delivered == 1:
                    roll_call = self._confirm(epoch)
                elif roll_call and not roll_call.complete() and endless and delivered == _ROLL_CALL_STEPS:
                    roll_call.require_all(_ALONE)
            if roll_call := (roll_call if delivered else self._confirm(epoch)):
                roll_call.require_all(_ALONE)
            cursor.move_to(epoch + 1)
        finally:
            if self._running is resources and not self._is_python_ending():
                self._stop()

    def _begin(self, endless: bool, facts: Facts) -> None:
        self._ranks.require_own_process()
        self._numbering.reopen()
        self._loops.begin(endless)
        if not self._ranks_agreed:
            self._ranks.require_agreement(facts())
            self._ranks_agreed = True

    def _confirm(self, epoch: int) -> RollCall | None:
        """The checks that a look at one batch is spared."""
        self._ranks.require_split()
        left_early = self._loops.confirm()
        roll_call = self._ranks.roll_call(self._origin, epoch)
        if roll_call and left_early:
            roll_call.require_all(_LEFT_ALONE)
        return roll_call
