"""Where each loop over a loader starts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple

from .._base.errors import StateError
from .._plan.cursor import Cursor, Mark

_log = logging.getLogger("wdsaudio")
# More looks in a row than this are a training loop that calls next(iter(loader)), and needs new batches.
_MOST_LOOKS = 3
_TOO_MANY_LOOKS = (
    "Several loops in a row took one batch each. That counts as training, so each now moves the loader on. "
    "To look without moving, call loader.peek()."
)


class _Look(NamedTuple):
    """How things stood before a loop that has not asked for a second batch."""

    mark: Mark
    resuming: bool


class Loops:
    """Moves the cursor to the start of each loop.

    A loop goes on from a position that was loaded or sought. Otherwise it starts at the top of an epoch: the
    one that `set_epoch` named, or else the one after the last loop's. Without shuffling all epochs are
    alike, so one that was left early is only started again. A loop that takes a single batch is a look, and
    the next loop starts where the look did.
    """

    def __init__(self, cursor: Cursor, shuffle: bool) -> None:
        self._cursor, self._shuffle = cursor, shuffle
        self._resuming = False  # The position was loaded or sought, and no loop has gone on from it.
        self._named = False  # set_epoch was called since the last loop began.
        self._look: _Look | None = None
        self._looks = 0
        self._left_early = self._was_endless = False

    def seek(self, epoch: int, step: int) -> None:
        self._cursor.require_step(epoch, step)
        if self._look:
            self._cursor.back_to(self._look.mark)  # So that its batch is not counted among the steps.
        self._cursor.move_to(epoch, step)
        self.resume()

    def resume(self) -> None:
        """The next loop goes on from the cursor's position."""
        self._forget()
        self._resuming = True

    def set_epoch(self, epoch: int, in_a_loop: bool) -> bool:
        """Whether the cursor was moved, so that a running loop must end."""
        cursor = self._cursor
        if epoch == cursor.epoch:
            if in_a_loop and not cursor.finished():
                self._named = True
                return False
            self._looks = 0
            self._undo_look()
            if self._resuming:
                return in_a_loop
        elif epoch < cursor.epoch and (self._resuming or (self._look and self._look.resuming)):
            raise StateError(
                f"The loader has resumed in epoch {cursor.epoch}, so set_epoch({epoch}) would train on "
                "earlier epochs again. Loop with `for epoch in range(loader.epoch, n)`. To go back on "
                f"purpose, call loader.seek({epoch})."
            )
        elif self._resuming and cursor.step and cursor.steps_left():
            _log.warning("set_epoch(%d) drops the rest of epoch %d, where it resumed.", epoch, cursor.epoch)
        cursor.move_to(epoch)
        self._forget()
        return True

    def begin(self, endless: bool) -> None:
        cursor = self._cursor
        if endless and self._was_endless:
            self._look = None  # Endless loops go on from each other, however few batches each takes.
        self._undo_look()
        if not self._resuming and not endless:
            finished = cursor.finished()
            moves_on = bool(cursor.step) and not finished and self._shuffle and not self._named
            self._left_early |= moves_on
            cursor.move_to(cursor.epoch + (finished or moves_on))
        self._look = _Look(cursor.mark(), self._resuming)
        self._resuming = self._named = False
        self._was_endless = endless

    @contextmanager
    def at_next_batch(self, in_a_loop: bool) -> Iterator[None]:
        """Holds the cursor where the next batch will come from, and then puts it back."""
        mark, cursor = self._cursor.mark(), self._cursor
        try:
            if not in_a_loop:
                loops = copy(self)
                loops._looks += loops._looks == _MOST_LOOKS  # The next loop logs that, and not a peek.
                loops.begin(self._was_endless and not self._named)
            if cursor.finished():
                cursor.move_to(cursor.epoch + 1)
            yield
        finally:
            cursor.back_to(mark)

    def confirm(self) -> bool:
        """The loop wants more than one batch. Gives whether it is in a new epoch because of a `break`."""
        left_early, self._left_early = self._left_early, False
        self._look, self._looks = None, 0
        return left_early

    def _undo_look(self) -> None:
        look, self._look = self._look, None
        if look:
            self._looks += 1
            self._resuming = look.resuming and not (self._looks > _MOST_LOOKS and self._cursor.finished())
            if self._looks <= _MOST_LOOKS:
                self._cursor.back_to(look.mark)
            elif self._looks == _MOST_LOOKS + 1 and (self._shuffle or look.resuming):
                _log.warning(_TOO_MANY_LOOKS)

    def _forget(self) -> None:
        self._resuming = self._named = self._left_early = False
        self._look, self._looks = None, 0
