"""Turns what a user passes as `transform=` into one list of steps, and places those in a loader."""

import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._batch.batch import Batch, Sample, Step
from .._batch.samples import require_dict
from ._base import Scope, Transform, call_with_dict, on_each_view
from ._functions import Function, run_functions


class Compose:
    """Runs transforms in order, as a `Loader` does with a list. Use it to call them outside a loader.

    Args:
        *steps: Callables that take and return the sample's dict, mappings from a column to the steps for that
            column, or lists of these. Under a column, a plain callable gets and returns the column's value.
            Under a tuple of columns, a step treats them all with one draw, and with the first one's gain.
    """

    def __init__(self, *steps: Any) -> None:
        self._given = steps
        self._steps = steps_of(steps)
        _refuse_lost_outputs(self._steps)

    def __call__(self, sample: Sample) -> Sample:
        return call_with_dict(partial(run_steps, self._steps), sample)


class PlacedSteps(NamedTuple):
    """A loader's transforms, by where they run."""

    on_clips: list[Step]  # Before collation.
    in_worker: list[Step]
    in_training_thread: list[Step]
    runs_users_code: bool  # In the workers.
    packed: list[str]  # The columns that Packed lays end to end, with the copies that steps make of them.


def loader_steps(
    transform: Any,
    batch_transform: Any,
    *,
    on_cpu: bool,
    in_processes: bool,
    packed: Collection[str],
    has_stems: bool,
) -> PlacedSteps:
    """On the CPU, the built-in steps that lead `batch_transform` move to the workers."""
    per_clip, per_batch = steps_of(transform), steps_of(batch_transform)
    _refuse_lost_outputs([*per_clip, *per_batch])
    if has_stems:
        _refuse_lost_mixtures([*per_clip, *per_batch])
    packed = list(packed)
    for leaf in leaves(per_clip):
        if leaf._copy and leaf._columns[0] in packed:
            packed.append(leaf._copy)
    for leaf in leaves(per_batch):
        if not isinstance(leaf, Function) and set(packed).intersection(leaf._reads()):
            raise SettingsError(
                f"Packed() lays the clips end to end in one row, so {leaf._name} in batch_transform= "
                "would cross their borders. Move it to transform=, which runs on each clip before packing."
            )
    leading = list(takewhile(lambda step: not _calls_users_code([step]), per_batch)) if on_cpu else []
    if in_processes and not _pickles(leading):
        leading = []
    rest = per_batch[len(leading) :]
    return PlacedSteps(
        [partial(run_steps, per_clip, scope=Scope(per_clip=True))] if per_clip else [],
        [partial(_on_whole_batch, leading)] if leading else [],
        [partial(_on_whole_batch, rest)] if rest else [],
        _calls_users_code(per_clip),
        packed,
    )


def steps_of(given: Any) -> list[Transform]:
    return [] if given is None else list(_over_samples(given))


def run_steps(steps: Sequence[Transform], batch: Batch, scope: Scope) -> Batch:
    """Users' functions that follow one another run as one, so that no length is repaired between them."""
    for are_functions, group in groupby(steps, lambda step: isinstance(step, Function)):
        if are_functions:
            batch = run_functions([step for step in group if isinstance(step, Function)], batch, scope)
        else:
            for step in group:
                batch = step._run(batch, scope)
    return batch


def leaves(steps: Iterable[Transform]) -> Iterator[Transform]:
    """The steps, with those that only choose among others replaced by these."""
    for step in steps:
        yield from step._leaves()


def columns_needed(steps: Iterable[Transform]) -> Iterator[tuple[str, str]]:
    """A step's name with each column that it reads, up to a function of the dict, which may add any."""
    added: set[str] = set()
    for leaf in takewhile(lambda leaf: leaf._reads(), leaves(steps)):
        yield from ((leaf._name, name) for name in leaf._reads() if name not in added)
        added.update(leaf._adds())


class Branches(Transform):
    """A step that is made of several lists of steps."""

    _branches: list[list[Transform]]

    def _leaves(self) -> Iterator[Transform]:
        return leaves(step for branch in self._branches for step in branch)

    def _reads(self) -> list[str]:
        return [name for branch in self._branches for step in branch for name in step._reads()]

    def _adds(self) -> list[str]:
        return [
            *super()._adds(),
            *(name for steps in self._branches for step in steps for name in step._adds()),
        ]


class _OnViews(Branches):
    """What stands under "views": a list with an entry for each view, or one entry for all."""

    def __init__(self, given: Any) -> None:
        self._is_for_all = not isinstance(given, list | tuple)
        entries: list[Any] = [
            [] if entry is None else entry for entry in ([given] if self._is_for_all else given)
        ]
        self._branches = [steps_of({"audio": entry}) for entry in entries]
        self._as_column = list(_over_columns(("views",), entries))  # Without Views, it is a column's name.

    def _run(self, batch: Batch, scope: Scope) -> Batch:
        further = batch.padded("audio").views if "views_start" in batch and "audio" in batch else None
        if further is None:
            return run_steps(self._as_column, batch, scope)
        branches = self._branches * (1 + len(further)) if self._is_for_all else self._branches
        if len(branches) != 1 + len(further):
            raise SettingsError(
                f"The list under 'views' has {len(branches)} entries, but there are {1 + len(further)} "
                "views. Give each view one entry: a step, a list of steps, or None to leave it as it is."
            )
        return on_each_view(
            batch, self, [partial(run_steps, steps, scope=scope) for steps in branches], scope
        )


def _refuse_lost_outputs(steps: Iterable[Transform]) -> None:
    sources: dict[str, str] = {}
    for leaf in leaves(steps):
        if not leaf._reads():  # A function of the dict may have moved any column.
            sources.clear()
        elif leaf._output and sources.setdefault(leaf._output, source := leaf._columns[0]) != source:
            refuse_if(
                source != leaf._output,
                f"{leaf._name} on {source!r} would replace the {leaf._output!r} of "
                f"{sources[leaf._output]!r}. Give it another name, as in output='{source}_{leaf._output}'.",
            )


def _refuse_lost_mixtures(steps: Iterable[Transform]) -> None:
    changer = None
    for leaf in leaves(steps):
        if leaf._output or leaf._copy:
            continue
        refuse_if(
            changer and leaf._columns[:1] == ("stems",),
            f"{leaf._name} on 'stems' makes the audio their sum again, which would undo {changer}. Put the "
            "steps on the stems first.",
        )
        if "audio" in leaf._columns and not leaf._is_gain:
            changer = leaf._name


def _on_whole_batch(steps: Sequence[Transform], batch: Batch) -> Batch:
    return run_steps(steps, require_dict(batch), Scope(per_clip=False))


def _calls_users_code(steps: Iterable[Transform]) -> bool:
    return any(leaf._calls_users_code for leaf in leaves(steps))


def _pickles(steps: list[Transform]) -> bool:
    try:
        pickle.dumps(steps)
    except Exception:
        return False
    return True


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


def _as_step(step: Callable[..., Any]) -> Transform:
    """A user's subclass may change anything, so it is called like any other function."""
    is_built_in = type(step).__module__.startswith(f"{__package__}.")
    return step if isinstance(step, Transform) and is_built_in else Function(step)


def _over_samples(spec: Any) -> Iterator[Transform]:
    for step in _flattened(spec):
        if not isinstance(step, Mapping):
            yield _as_step(step)
            continue
        for key, chain in step.items():
            columns = key if isinstance(key, tuple) else (key,)
            if not all(isinstance(name, str) for name in columns) or not 0 < len({*columns}) == len(columns):
                raise SettingsError(
                    f"A key in a mapping of transforms is a column's name, or a tuple of such, not {key!r}."
                )
            yield from [_OnViews(chain)] if key == "views" else _over_columns(columns, chain)


def _over_columns(columns: tuple[str, ...], chain: Any) -> Iterator[Transform]:
    for step in _flattened(chain):
        if isinstance(step, Mapping):
            raise SettingsError(f"The transforms of {columns[0]!r} hold a mapping. Move it to the top level.")
        if isinstance(step, Transform):
            yield _as_step(step._on(columns))
            # A chain is a pipeline: what follows LogMel or Tokenize gets their result.
            columns = (step._output,) if step._output else columns
        else:
            yield Function(step, columns)
