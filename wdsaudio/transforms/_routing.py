"""Steps that change no sample themselves: `OneOf` chooses among steps, and `Keep` sets a column aside."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np

from .._base.errors import SettingsError
from .._batch.batch import Batch, main_audio
from . import _arguments as check
from ._base import Scope, Transform, add_column
from ._compose import Branches, run_steps, steps_of
from ._signal import Signal


class OneOf(Branches):
    """Runs one of several transforms on each clip, as in "reverb or noise or music".

    In a batch each clip chooses for itself, so there a function of your own must be wrapped in `Random`.

    Args:
        steps: The choices. Each is anything that `transform=` takes, so a list runs its steps in order, and
            an empty list changes nothing. A step that writes another column, such as `Fbank`, cannot be one.
        weights: How often each is chosen, relative to the others. None chooses all equally often.
        p: The probability that a clip gets any of them.
        record: A column to add, with the place of each clip's choice in `steps`, or -1 for none.
    """

    def __init__(
        self,
        steps: Sequence[Any],
        weights: Iterable[float] | None = None,
        p: float = 1.0,
        *,
        record: str | None = None,
    ) -> None:
        if not isinstance(steps, list | tuple) or not steps:
            raise SettingsError(
                f"OneOf needs a list of at least one transform to choose from, not {steps!r}."
            )
        self._choices = list(steps)
        self._branches = [steps_of([choice]) for choice in steps]
        self._limits = _limits([1] * len(steps) if weights is None else weights, len(steps))
        self._p = check.probability(p)
        self._record = check.record_column(record)
        for leaf in self._leaves():
            if name := leaf._output or leaf._copy:
                raise SettingsError(
                    f"{leaf._name} cannot be inside OneOf, or only some clips would have {name!r}. "
                    "Put it before or after the OneOf."
                )

    def _on(self, columns: tuple[str, ...]) -> Self:
        bound = super()._on(columns)
        bound._branches = [steps_of({columns: choice}) for choice in self._choices]
        return bound

    def _apply(self, batch: Batch, scope: Scope) -> Batch:
        rows, generators = self._chosen(batch, scope), batch.generators()
        choices = [bisect_right(self._limits, generators[row].random()) for row in rows]
        # Every branch runs, if only on no row, so that no column or type depends on the draws.
        for number, steps in enumerate(self._branches):
            takers = [row for row, choice in zip(rows, choices, strict=True) if choice == number]
            batch = run_steps(steps, batch, scope._replace(rows=takers))
        self._note_draws(batch, rows, choices, np.int64)
        return batch


class Keep(Transform):
    """Copies the audio, as it is at this point, to a new column, which later steps for the audio leave alone.

    It reads "audio", or under a mapping any audio field or array. The copy of audio is an audio field too.

    Args:
        name: The column to add, such as "clean".
    """

    _copy: str

    def __init__(self, name: str) -> None:
        self._copy = check.new_column("Keep's name", name)

    def _apply(self, batch: Batch, scope: Scope) -> Batch:
        (name,) = self._columns
        signal = Signal(batch, name, self._name, to_write=False)
        column = signal.copied(batch, self._copy)
        shares_lengths = column.entry.kind == "audio" and name == main_audio(batch.audio_fields)
        entry = column.entry._replace(shows_lengths=not shares_lengths)
        add_column(batch, self._copy, column._replace(entry=entry), self._name)
        return batch


def _limits(weights: Iterable[float], count: int) -> list[float]:
    """Where each choice's share of the numbers from 0 to 1 ends."""
    listed = list(weights) if isinstance(weights, Iterable) and not isinstance(weights, Mapping) else []
    sums = list(accumulate(check.number("A weight", weight, 0, 1e100) for weight in listed))
    if len(sums) != count or not sums[-1]:
        raise SettingsError(
            f"weights must have a number for each of the {count} steps, not all of them 0; got {weights!r}."
        )
    return [total / sums[-1] for total in sums]
