"""A random choice among transforms."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Self

from .._base.errors import SettingsError
from . import _arguments as check
from ._base import Transform, is_built_in
from ._compose import Compose, leaves, name_of
from ._work import Work


class OneOf(Transform):
    """Runs one of several transforms on each clip, as in "reverb or noise or music".

    In a batch each clip chooses for itself, so there a function of your own must be wrapped in `Random`.

    Args:
        steps: The choices. Each is anything that `transform=` takes, so a list runs its steps in order, and
            an empty list changes nothing. A step that writes another column, such as `Fbank`, cannot be one.
        weights: How often each is chosen, relative to the others. None chooses all equally often.
        p: The probability that a clip gets any of them.
    """

    def __init__(self, steps: Sequence[Any], weights: Iterable[float] | None = None, p: float = 1.0) -> None:
        if not isinstance(steps, list | tuple) or not steps:
            raise SettingsError(
                f"OneOf needs a list of at least one transform to choose from, not {steps!r}."
            )
        self._choices = [Compose(step) for step in steps]
        self._limits = _limits([1] * len(steps) if weights is None else weights, len(steps))
        self._p = check.probability(p)
        for step in self._leaves():
            if isinstance(step, Transform) and step._output:
                raise SettingsError(
                    f"{step._name} cannot be inside OneOf, or only some clips would have {step._output!r}. "
                    "Put it after the OneOf."
                )

    def _on(self, column: str) -> Self:
        bound = super()._on(column)
        bound._choices = [Compose({column: choice}) for choice in self._choices]
        return bound

    def _leaves(self) -> Iterator[Any]:
        for choice in self._choices:
            yield from leaves(choice._steps)

    def _run(self, work: Work) -> None:
        if work.is_batch:
            self._refuse_whole_batch_steps()
        generators = work.generators(self._name)
        takers: list[list[int]] = [[] for _ in self._choices]
        for row in self._chosen(work, len(generators)):
            takers[bisect_right(self._limits, generators[row].random())].append(row)
        outer = work.rows
        for choice, rows in zip(self._choices, takers, strict=True):
            # In a batch every choice runs, so that a column's type does not depend on the draws.
            if rows or work.is_batch:
                work.rows = rows
                choice._run(work)
        work.rows = outer

    def _refuse_whole_batch_steps(self) -> None:
        for step in self._leaves():
            if not is_built_in(step):
                raise SettingsError(
                    f"In a batch, {name_of(step)} would change all clips, not only those that OneOf chose "
                    "for it. Wrap a function of (value, rng) in Random, or move the OneOf to transform=."
                )


def _limits(weights: Iterable[float], count: int) -> list[float]:
    """Where each choice's share of the numbers from 0 to 1 ends."""
    listed = list(weights) if isinstance(weights, Iterable) and not isinstance(weights, Mapping) else []
    sums = list(accumulate(check.number("A weight", weight, 0, 1e100) for weight in listed))
    if len(sums) != count or not sums[-1]:
        raise SettingsError(
            f"weights must have a number for each of the {count} steps, not all of them 0; got {weights!r}."
        )
    return [total / sums[-1] for total in sums]
