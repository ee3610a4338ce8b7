"""`Transform`: a step over a `Batch`, which runs on each view or stem and can be called with a dict."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import torch

from .._base.arguments import refuse_if
from .._base.errors import SettingsError
from .._batch.batch import Batch, Sample, Step, send, sum_of_stems
from .._batch.column import AUDIO, NUMBER, Column
from .._dataset.columns import CONTEXT_KEYS
from .._dataset.transcripts import is_transcript


class Scope(NamedTuple):
    """Where a step runs."""

    per_clip: bool  # As `transform=`, where users' code gets a dict for each clip and not one for the batch.
    rows: list[int] | None = None  # Inside OneOf, the rows that chose this branch.
    unset: frozenset[str] = frozenset()  # Outside a loader, the keys of the context that the dict lacked.


class Transform:
    """Returns a new dict. The dict it was given, and its values, stay as they were."""

    _columns: tuple[str, ...] = ("audio",)  # Several under a tuple. The first decides the draws.
    _output: str | None = None  # None: the result replaces the column.
    _copy: str | None = None  # The column that gets a copy, while the steps that follow keep the original.
    _record: str | None = None  # The column that gets each clip's draw.
    _p = 1.0
    _calls_users_code = False
    _is_gain = False  # It only scales each clip, so a sum of stems stays their sum if they are scaled alike.

    def __call__(self, sample: Mapping[str, Any]) -> Sample:
        return call_with_dict(self._run, sample)

    def _apply(self, batch: Batch, scope: Scope) -> Batch:
        """The step's own work, on columns without views or stems."""
        raise NotImplementedError

    def _run(self, batch: Batch, scope: Scope) -> Batch:
        if "present" in batch and self._columns:
            first, *others = (name in batch and _has_stems(batch.padded(name)) for name in self._columns)
            if first:
                refuse_if(
                    not all(others),
                    f"Each stem draws for itself, so {self._columns} have no one draw to share. Put the "
                    "column without stems first.",
                )
                return _on_each_stem(batch, self, scope)
            scales_mixture = self._is_gain and self._columns[0] == "audio" and "stems" not in self._columns
            if scales_mixture and "stems" in batch and _has_stems(batch.padded("stems")):
                return self._on((*self._columns, "stems"))._apply(batch, scope)
        if "views_start" in batch:
            for views in (batch.padded(name).views for name in self._reads() if name in batch):
                if views is not None:
                    runs: list[Step] = [lambda view: self._apply(view, scope)] * (1 + len(views))
                    return on_each_view(batch, self, runs, scope)
        return self._apply(batch, scope)

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _on(self, columns: tuple[str, ...]) -> Self:
        if len(columns) > 1 and (added := self._output or self._copy):
            raise SettingsError(
                f"{self._name} would write {added!r} for each of {columns}. Put it under one column."
            )
        bound = copy(self)
        bound._columns = columns
        return bound

    def _leaves(self) -> Iterator["Transform"]:
        """The step itself, or else those that it chooses among."""
        yield self

    def _reads(self) -> Sequence[str]:
        return self._columns

    def _adds(self) -> Sequence[str]:
        return [name for name in (self._output, self._copy, self._record) if name]

    def _chosen(self, batch: Batch, scope: Scope) -> list[int]:
        """The rows that the probability selects."""
        rows = list(range(len(batch))) if scope.rows is None else scope.rows
        if self._p == 1:
            return rows
        generators = batch.generators()
        return [row for row in rows if generators[row].random() < self._p]

    def _note_draws(self, batch: Batch, rows: list[int], draws: Sequence[float], dtype: type) -> None:
        """For `record=`. A row that the step passed over gets NaN, or -1 among whole numbers."""
        if self._record:
            values: Any = np.full(len(batch), -1 if dtype is np.int64 else np.nan, dtype)
            values[rows] = draws
            tensors = (value for value in (batch.collated or {}).values() if isinstance(value, torch.Tensor))
            device = next((tensor.device for tensor in tensors), torch.device("cpu"))
            add_column(batch, self._record, Column(NUMBER, send(values, device)), self._name)


def on_each_view(batch: Batch, step: Transform, runs: Sequence[Step], scope: Scope) -> Batch:
    """Gives each run a batch with its own view in the place of the first. They draw one after another."""
    read = {name: batch.padded(name) for name in step._reads() if name in batch}
    viewed = [name for name, column in read.items() if column.views is not None]
    rngs, results = batch.generators(), []
    for view, run in enumerate(runs):
        columns = dict(batch.columns) if scope.per_clip else {}
        for name, whole in read.items():
            own = (whole, *(whole.views or ()))[view] if name in viewed else whole._replace(is_private=False)
            columns[name] = own._replace(views=None, entry=own.entry._replace(shows_lengths=True))
        results.append(run(replace(batch, columns=columns, rngs=rngs, collated=None, entries={})))
    batch.columns |= results[0].columns  # Of the columns without views, only the first view's changes count.
    for name in dict.fromkeys([*viewed, *step._adds()]):
        if not all(name in result for result in results):
            raise SettingsError(
                f"Only some views get {name!r}. Put the step that writes it after the mapping."
            )
        views = [result.columns.get(name) or result.padded(name) for result in results]
        first, *further = views if all(view.is_joined for view in views) else map(Column.split, views)
        shows_lengths = read[name].entry.shows_lengths if name in read else True
        entry = first.entry._replace(shows_lengths=shows_lengths)
        batch.columns[name] = first._replace(entry=entry, views=tuple(further))
    return batch


def _has_stems(column: Column) -> bool:
    return column.entry.kind == "audio" and getattr(column.values, "ndim", 0) == 4


def _on_each_stem(batch: Batch, step: Transform, scope: Scope) -> Batch:
    """Each stem draws for itself. The audio stays their sum."""
    refuse_if(step._output, f"{step._name} works on one signal a row, and not on stems. Use it on 'audio'.")
    read = {name: batch.padded(name)._replace(is_private=False) for name in step._reads() if name in batch}
    split = {name: column.values.unbind(1) for name, column in read.items() if _has_stems(column)}
    rngs, results = batch.generators(), []
    for stems in zip(*split.values(), strict=True):
        own = {name: read[name]._replace(values=stem) for name, stem in zip(split, stems, strict=True)}
        columns = (batch.columns if scope.per_clip else {}) | read | own
        part = replace(batch, columns=columns, rngs=rngs, collated=None, entries={})
        results.append(step._apply(part, scope))
    batch.columns |= results[0].columns
    for name in (*split, *step._adds()):
        parts = [result.padded(name) for result in results]
        batch.columns[name] = parts[0]._replace(values=torch.stack([part.values for part in parts], 1))
    if "stems" in split and "audio" in batch:
        summed = sum_of_stems(batch.columns["stems"].values)
        batch.columns["audio"] = batch.padded("audio")._replace(values=summed, is_private=True)
    return batch


def add_column(batch: Batch, name: str, column: Column, user: str) -> None:
    if name in batch:
        raise SettingsError(
            f"{user} would add {name!r}, which {subject(batch)} has already. Choose another name, or leave "
            "that column out of the Loader's columns=."
        )
    batch.columns[name] = column


def require_column(batch: Batch, name: str, user: str) -> None:
    if name not in batch:
        raise missing_column(user, name, subject(batch), [*batch.columns, *(batch.collated or ())])


def missing_column(user: str, name: str, whose: str, present: Collection[str]) -> SettingsError:
    columns = ", ".join(repr(column) for column in present if column not in CONTEXT_KEYS)
    cure = (
        "Where clips are cropped or repeated, a transcript is left out unless columns= names it."
        if is_transcript(name)
        else "Check the name, the Loader's columns= and the order of the transforms."
    )
    return SettingsError(f"{user} needs {name!r}, which {whose} lacks. It has {columns}. {cure}")


def subject(batch: Batch, row: int | None = None) -> str:
    """How a message names a row's clip, or else the batch."""
    if row is None and len(batch) > 1:
        return "the batch"
    return f"clip {batch.padded('key').rows()[row or 0]!r}" if "key" in batch else "the sample"


def sample_rate(batch: Batch) -> int:
    return batch.sample_rate or _refuse_unset("sample_rate")


class _NoGenerator:
    """Stands for the generator of a dict that has none, so that only a step that draws is refused."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse_unset("rng")


def _refuse_unset(key: str) -> NoReturn:
    raise SettingsError(
        f"A transform needs {key!r}, which the sample lacks. A Loader sets it for transform= and "
        "batch_transform=; anywhere else, set it yourself."
    )


def call_with_dict(run: Callable[[Batch, Scope], Batch], sample: Mapping[str, Any]) -> Sample:
    """Runs steps outside a loader, on a clip's dict or a batch's."""
    rows = sample.get("rng", sample.get("key"))
    count = len(rows) if isinstance(rows, list) else 1
    scope = Scope(not isinstance(rows, list), unset=frozenset(CONTEXT_KEYS).difference(sample))
    rngs: list[Any] = [_NoGenerator()] * count
    rate, seed = sample.get("sample_rate", 0), sample.get("epoch_seed", 0)
    batch = Batch({}, np.zeros(count, np.uint64), rate, seed, rngs=rngs)
    if scope.per_clip:
        (result,) = run(Batch.from_samples([sample], batch), scope).samples()
    else:
        audio = [name for name in sample.get("audio_fields", ["audio"]) if name in sample]
        batch.rngs, batch.entries = sample.get("rng", rngs), dict.fromkeys(audio, AUDIO)
        batch = run(batch.hand_over(dict(sample)), scope)
        result = batch.as_dict() | batch.context()
    return without_unset(result, scope)


def without_unset(sample: Sample, scope: Scope) -> Sample:
    """A `Batch` always has a context. This takes out what only stands for a part that nobody gave."""
    for key in scope.unset.intersection(sample):
        value = sample[key][0] if key == "rng" and not scope.per_clip else sample[key]
        if isinstance(value, _NoGenerator) or value in (0, (), ("audio",)):
            del sample[key]
    return sample
