"""What a loader may do with the steps that it was given, other than run them as they are."""

from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import Any

from ._base import is_built_in
from ._column import ArrayTransform
from ._compose import Compose, column_of, leaves
from ._whisper import WhisperFeatures
from ._work import Allocate, Sample, Work


def _are_array_steps(steps: Iterable[Any]) -> bool:
    """Whether they run none of the user's code, and give a batch what they would give its clips."""
    return all(is_built_in(leaf) and isinstance(leaf, ArrayTransform) for leaf in leaves(steps))


def suits_whole_batch(transform: Compose, audio_fields: Collection[str]) -> bool:
    """Whether it only computes on audio and on its own results, so that it needs no dict for each clip."""
    if not _are_array_steps(transform._steps):
        return False
    known = set(audio_fields)
    for leaf in leaves(transform._steps):
        if leaf._column not in known:
            return False
        known.add(leaf._output or leaf._column)
    return True


def split_leading(batch_transform: Compose) -> tuple[Compose | None, Compose | None]:
    """The built-in steps that lead it, which any thread or process may run, and the rest."""
    leading = list(takewhile(lambda step: _are_array_steps([step]), batch_transform._steps))
    rest = batch_transform._steps[len(leading) :]
    return Compose(leading) if leading else None, Compose(rest) if rest else None


def first_built_in_on(columns: Collection[str], transform: Compose) -> Any | None:
    return next(
        (leaf for leaf in leaves(transform._steps) if is_built_in(leaf) and column_of(leaf) in columns), None
    )


def time_last_outputs(transform: Compose) -> set[str]:
    return {leaf._output for leaf in leaves(transform._steps) if isinstance(leaf, WhisperFeatures)}


def run_in_loader(
    steps: Compose, batch: Sample, allocate: Allocate, time_last: Collection[str], private: Collection[str]
) -> Sample:
    """Runs the steps on a batch that none of the user's code has seen since its move to the device."""
    work = Work(batch)
    work.allocate, work.time_last, work.private, work.is_untouched = allocate, {*time_last}, {*private}, True
    steps._run(work)
    return work.sample
