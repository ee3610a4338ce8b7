"""Users' own functions as steps: of the whole dict, of a column's value, and `Random`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import torch

from .._base.errors import SettingsError
from .._batch.batch import Batch, Sample, viewed_columns, views_key
from .._batch.column import Column, Entry
from .._batch.samples import on_dict, on_samples
from .._dataset.transcripts import is_transcript
from . import _arguments as check
from ._base import Scope, Transform, missing_column, require_column, subject, without_unset
from ._signal import as_tensor, real_frames

_KEYS_TO_NAME = 8


class Function(Transform):
    """A plain callable: of the whole dict, or of the value of each of some columns and of their views."""

    _calls_users_code = True

    def __init__(self, function: Callable[[Any], Any], columns: tuple[str, ...] = ()) -> None:
        self._function, self._columns = function, columns

    @property
    def _name(self) -> str:
        return getattr(self._function, "__qualname__", type(self._function).__name__)

    def _call(self, sample: Sample) -> Sample:
        key = sample.get("key")
        try:
            return self._of_values(sample) if self._columns else self._of_dict(sample)
        except Exception as error:
            name = error.args[0] if isinstance(error, KeyError) and error.args else None
            if isinstance(name, str) and is_transcript(name) and name not in sample:
                raise missing_column(f"The transform {self._name}", name, _subject(key), sample) from error
            _name_the_clip(error, self._name, _subject(key))
            raise

    def _of_dict(self, sample: Sample) -> Sample:
        result = self._function(sample)
        if not isinstance(result, Mapping):
            found = "None" if result is None else f"a {type(result).__name__}"
            raise SettingsError(
                f"The transform {self._name} returned {found} for {_subject(sample.get('key'))}. A transform "
                "returns the dict it was given, or a new one. To drop clips, use Dataset.filter; "
                "to work on one column, pass {column: function}."
            )
        return result if isinstance(result, dict) else dict(result)

    def _of_values(self, sample: Sample) -> Sample:
        result, viewed, key = dict(sample), viewed_columns(sample), sample.get("key")
        for name in self._columns:
            if name not in sample:
                raise missing_column(f"The transform {self._name}", name, _subject(key), sample)
            values = list(map(self._function, sample[views_key(name)] if name in viewed else [sample[name]]))
            if any(value is None for value in values):
                raise SettingsError(
                    f"The transform {self._name} returned None for {name!r} of {_subject(key)}. "
                    "Return the column's new value."
                )
            result |= {name: values[0]} | ({views_key(name): values} if name in viewed else {})
        return result


def run_functions(functions: Sequence[Function], batch: Batch, scope: Scope) -> Batch:
    def call(function: Function, is_chosen: Iterator[bool], sample: Sample) -> Sample:
        return function._call(without_unset(sample, scope)) if next(is_chosen) else sample

    if scope.per_clip:
        chosen = [scope.rows is None or row in scope.rows for row in range(len(batch))]
        return on_samples(batch, [partial(call, function, iter(chosen)) for function in functions])
    for function in functions:
        if scope.rows is not None:
            raise SettingsError(
                f"In a batch, {function._name} would change all clips, not only those that OneOf chose "
                "for it. Wrap a function of (value, rng) in Random, or move the OneOf to transform=."
            )
        batch = on_dict(batch, partial(call, function, repeat(True)))
    return batch


class Random(Transform):
    """With probability `p`, replaces each clip's value with `function(value, rng)`.

    It works on "audio", or under a mapping on any column. Even in a batch, each clip gets its own call. Under
    a tuple of columns, the generator gives each of them the same numbers.

    Args:
        function: Takes the value and the clip's `numpy.random.Generator`, and returns the new value. Of
            audio, and of any tensor in a batch, it gets a copy of the real frames and must keep their shape.
        p: The probability that a clip is changed.
    """

    _calls_users_code = True

    def __init__(self, function: Callable[[Any, np.random.Generator], Any], *, p: float = 1.0) -> None:
        if not callable(function):
            raise SettingsError(f"Random needs a function of (value, rng), not {function!r}.")
        self._function = function
        self._p = check.probability(p)

    def _apply(self, batch: Batch, scope: Scope) -> Batch:
        rows, generators = self._chosen(batch, scope), batch.generators()
        states = {row: generators[row].bit_generator.state for row in rows if len(self._columns) > 1}
        for name in self._columns:
            require_column(batch, name, self._name)
            for row, state in states.items():
                generators[row].bit_generator.state = state
            as_it_is = scope.per_clip and batch.entry(name).kind != "audio"
            column = batch.columns[name].split() if as_it_is else batch.padded(name)
            change = self._in_tensor if column.is_joined else self._in_list
            batch.columns[name] = change(batch, name, column, rows)
        return batch

    def _in_list(self, batch: Batch, name: str, column: Column, rows: list[int]) -> Column:
        values = list(column.values)
        for row in rows:
            values[row] = self._call(batch, name, row, values[row])
        # Text may have become numbers, which are collated.
        return column._replace(
            values=values, entry=Entry() if column.entry.kind == "object" else column.entry
        )

    def _in_tensor(self, batch: Batch, name: str, column: Column, rows: list[int]) -> Column:
        values, axis = as_tensor(column.values).clone(), column.entry.time_axis
        lengths = real_frames(batch, name, column) if values.ndim > 1 else None
        for row in rows:
            real = values[row] if lengths is None else values[row].narrow(axis, 0, lengths[row])
            result = torch.as_tensor(self._call(batch, name, row, real.clone()), device=real.device)
            if result.shape != real.shape:
                raise SettingsError(
                    f"The function of Random turned {name!r} of {subject(batch, row)} from shape "
                    f"{list(real.shape)} into {list(result.shape)}. To change a length, write a "
                    "transform of the whole sample that also sets the lengths."
                )
            real.copy_(result)
        return column._replace(values=values, is_private=True)

    def _call(self, batch: Batch, name: str, row: int, value: Any) -> Any:
        with naming_the_clip(self._name, batch, row):
            result = self._function(value, batch.generators()[row])
        if result is None:
            raise SettingsError(
                f"The function of Random returned None for {name!r} of {subject(batch, row)}. "
                "Return the column's new value."
            )
        return result


@contextmanager
def naming_the_clip(step: str, batch: Batch, row: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _name_the_clip(error, step, subject(batch, row))
        raise


def _name_the_clip(error: Exception, step: str, whose: str) -> None:
    """In a note, which the traceback shows, so that the exception keeps its type."""
    if whose not in str(error):
        error.add_note(f"This happened in the transform {step}, on {whose}.")


def _subject(key: Any) -> str:
    if isinstance(key, list):
        return f"the batch of {', '.join(map(repr, key[:_KEYS_TO_NAME]))}" + ", ..." * (
            len(key) > _KEYS_TO_NAME
        )
    return "the sample" if key is None else f"clip {key!r}"
