"""What every built-in transform shares: the column it works on, and the clips that it chooses."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, Self

from ._work import Sample, Work


class Transform:
    """Reads one column and returns a new dict. The dict it was given, and its values, stay as they were."""

    _column = "audio"
    _output: str | None = None  # None: the result replaces the column.
    _p = 1.0

    def __call__(self, sample: Mapping[str, Any]) -> Sample:
        work = Work(sample)
        work.detach()
        self._run(work)
        return work.sample

    def _run(self, work: Work) -> None:
        raise NotImplementedError

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _on(self, column: str) -> Self:
        bound = copy(self)
        bound._column = column
        return bound

    def _leaves(self) -> Iterator[Any]:
        """The steps that may do this one's work."""
        yield self

    def _chosen(self, work: Work, count: int) -> list[int]:
        """The rows that the probability selects."""
        rows = list(range(count)) if work.rows is None else work.rows
        if self._p == 1:
            return rows
        generators = work.generators(self._name)
        return [row for row in rows if generators[row].random() < self._p]


def is_built_in(step: Any) -> bool:
    """A user's subclass may change anything, so it is called like any other function."""
    return isinstance(step, Transform) and type(step).__module__.startswith(f"{__package__}.")
