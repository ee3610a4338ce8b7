"""Turns what a user passes as `transform=` into one callable over samples."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._base.errors import SettingsError
from ._base import Sample, Transform, require, subject


class Compose:
    """Runs steps in order: callables over the sample, mappings from column to callables, or lists of them."""

    def __init__(self, *steps: Any) -> None:
        self._given = steps
        self._steps = list(_over_samples(steps))

    def __call__(self, sample: Sample) -> Sample:
        for step in self._steps:
            result = step(sample)
            if not isinstance(result, Mapping):
                found = "None" if result is None else f"a {type(result).__name__}"
                raise SettingsError(
                    f"The transform {_name(step)} returned {found} for {subject(sample)}. A transform "
                    "returns the dict it was given, or a new one. To drop clips, use Dataset.filter; "
                    "to work on one column, pass {column: function}."
                )
            sample = result if isinstance(result, dict) else dict(result)
        return sample


def as_transform(spec: Any) -> Callable[[Sample], Sample]:
    return Compose(spec)


class _OnValue:
    """A plain callable under a column's name."""

    def __init__(self, column: str, function: Callable[[Any], Any]) -> None:
        self.column = column
        self.function = function

    def __call__(self, sample: Sample) -> Sample:
        user = f"The transform {_name(self.function)}"
        value = self.function(require(sample, self.column, user))
        if value is None:
            raise SettingsError(
                f"{user} returned None for {self.column!r} of {subject(sample)}. "
                "Return the column's new value."
            )
        return {**sample, self.column: value}


def _name(step: Any) -> str:
    return getattr(step, "__qualname__", type(step).__name__)


def _flattened(spec: Any) -> Iterator[Any]:
    if isinstance(spec, Compose):
        yield from _flattened(spec._given)
    elif isinstance(spec, list | tuple):
        for step in spec:
            yield from _flattened(step)
    elif isinstance(spec, type) and issubclass(spec, Transform):
        raise SettingsError(f"{spec.__name__} is a class. Pass an instance: {spec.__name__}(...).")
    elif callable(spec) or isinstance(spec, Mapping):
        yield spec
    else:
        raise SettingsError(
            f"A transform is a callable, a mapping from column to callables, or a list of them, not {spec!r}."
        )


def _over_samples(spec: Any) -> Iterator[Callable[[Sample], Any]]:
    for step in _flattened(spec):
        if isinstance(step, Mapping):
            for column, chain in step.items():
                yield from _over_column(column, chain)
        else:
            yield step


def _over_column(column: Any, chain: Any) -> Iterator[Callable[[Sample], Any]]:
    if not isinstance(column, str):
        raise SettingsError(f"The keys of a mapping of transforms are column names, not {column!r}.")
    for step in _flattened(chain):
        if isinstance(step, Mapping):
            raise SettingsError(f"The transforms of {column!r} hold a mapping. Move it to the top level.")
        if isinstance(step, Transform):
            yield step._on(column)
            # A chain is a pipeline: what follows LogMel or Tokenize gets their result.
            column = step._output or column
        else:
            yield _OnValue(column, step)
