"""Turns what a user passes as `transform=` into one list of steps."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from .._base.errors import SettingsError
from ._base import Transform, is_built_in
from ._repairs import first_view_repairs, length_repairs, snapshot
from ._views import has_views, run_on_views, viewed_columns
from ._work import Sample, Work


class Compose:
    """Runs transforms in order, as a `Loader` does with a list. Use it to call them outside a loader.

    Args:
        *steps: Callables that take and return the sample's dict, mappings from a column to the steps for that
            column, or lists of these. Under a column, a plain callable gets and returns the column's value.
    """

    def __init__(self, *steps: Any) -> None:
        self._given = steps
        self._steps = list(_over_samples(steps))
        self._have_users_code = [not all(map(is_built_in, leaves([step]))) for step in self._steps]

    def __call__(self, sample: Sample) -> Sample:
        work = Work(sample)
        self._run(work)
        return work.sample

    def _run(self, work: Work) -> None:
        for step, has_users_code in zip(self._steps, self._have_users_code, strict=True):
            if work.before_users_code and is_built_in(step):
                repair_lengths(work)
            if has_users_code and not (work.is_batch or work.before_users_code):
                work.before_users_code = snapshot(work.sample)
            if has_views(work.sample):
                _run_with_views(step, work)
            else:
                _run(step, work)


def leaves(steps: Iterable[Any]) -> Iterator[Any]:
    """The steps, with those that only choose among others replaced by these."""
    for step in steps:
        yield from step._leaves() if is_built_in(step) else [step]


def column_of(leaf: Any) -> str:
    """The column that a step reads. For a function of the whole dict, that is taken to be the audio."""
    return leaf._column if isinstance(leaf, Transform | _OnValue) else "audio"


def outputs_of(step: Any) -> list[str]:
    """The columns that it adds."""
    steps = step._steps if isinstance(step, Compose) else [step]
    return [leaf._output for leaf in leaves(steps) if isinstance(leaf, Transform) and leaf._output]


def columns_needed(steps: Compose) -> Iterator[tuple[str, str]]:
    """Each step's name and the column that it reads, up to a function of the dict, which may add any."""
    written = set()
    for leaf in leaves(steps._steps):
        if not isinstance(leaf, Transform | _OnValue):
            return
        if leaf._column not in written:
            yield name_of(leaf), leaf._column
        written |= {*outputs_of(leaf)}


def name_of(step: Any) -> str:
    step = step.function if isinstance(step, _OnValue) else step
    return getattr(step, "__qualname__", type(step).__name__)


def _run(step: Any, work: Work) -> None:
    if is_built_in(step):
        work.detach()
        step._run(work)
        return
    result = step(work.hand_over())
    if not isinstance(result, Mapping):
        found = "None" if result is None else f"a {type(result).__name__}"
        raise SettingsError(
            f"The transform {name_of(step)} returned {found} for {work.subject}. A transform "
            "returns the dict it was given, or a new one. To drop clips, use Dataset.filter; "
            "to work on one column, pass {column: function}."
        )
    work.take_back(result)


def repair_lengths(work: Work) -> None:
    """Not between the user's steps, of which one may change the audio and the next its length."""
    before, work.before_users_code = work.before_users_code, None
    if before and (repairs := length_repairs(work.sample, before)):
        work.detach()
        work.sample |= repairs


def _run_with_views(step: Any, work: Work) -> None:
    """A step for one column runs on each view of that column. A function of the whole dict runs once."""
    viewed = viewed_columns(work.sample)
    if isinstance(step, _OnViews):
        step._run(work)
    elif isinstance(step, Transform | _OnValue) and any(column_of(leaf) in viewed for leaf in leaves([step])):
        run_on_views([partial(_run, step)] * len(work.sample["views"]), outputs_of(step), work)
    else:
        before = snapshot(work.sample)
        _run(step, work)
        work.detach()
        work.sample |= first_view_repairs(work.sample, before)


class _OnViews(Transform):
    """What stands under "views": a list with an entry for each view, or one entry for all."""

    def __init__(self, given: Any) -> None:
        self._is_for_all = not isinstance(given, list | tuple)
        entries: list[Any] = [
            [] if entry is None else entry for entry in ([given] if self._is_for_all else given)
        ]
        self._chains = [Compose({"audio": entry}) for entry in entries]
        # Without Views, "views" is a column like any other.
        self._as_column = list(_over_column("views", entries))

    def _leaves(self) -> Iterator[Any]:
        for chain in self._chains:
            yield from leaves(chain._steps)

    def _run(self, work: Work) -> None:
        if not has_views(work.sample):
            for step in self._as_column:
                _run(step, work)
            return
        count = len(work.sample["views"])
        chains = self._chains * count if self._is_for_all else self._chains
        if len(chains) != count:
            raise SettingsError(
                f"The list under 'views' has {len(chains)} entries, but there are {count} views. "
                "Give each view one entry: a step, a list of steps, or None to leave it as it is."
            )
        run_on_views([chain._run for chain in chains], outputs_of(self), work)


class _OnValue:
    """A plain callable under a column's name."""

    def __init__(self, column: str, function: Callable[[Any], Any]) -> None:
        self._column = column
        self.function = function

    def __call__(self, sample: Sample) -> Sample:
        if self._column not in sample:
            Work(sample).require(self._column, f"The transform {name_of(self)}")
        value = self.function(sample[self._column])
        if value is None:
            raise SettingsError(
                f"The transform {name_of(self)} returned None for {self._column!r} of "
                f"{Work(sample).subject}. Return the column's new value."
            )
        return {**sample, self._column: value}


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


def _over_samples(spec: Any) -> Iterator[Any]:
    for step in _flattened(spec):
        if isinstance(step, Mapping):
            for column, chain in step.items():
                yield from [_OnViews(chain)] if column == "views" else _over_column(column, chain)
        else:
            yield step


def _over_column(column: Any, chain: Any) -> Iterator[Any]:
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
