"""Running steps on each of a clip's views.

"views" lists the views of "audio", and "views_features" those of "features". The column itself is the first
of them, and "views_lengths" or "views_features_lengths" has a length for each clip and view.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from .._base.errors import SettingsError
from ._work import Work, send_lengths


def has_views(sample: Mapping[str, Any]) -> bool:
    """A dataset may have a column of its own that is called "views"."""
    return "views_start" in sample and isinstance(sample.get("views"), list)


def views_of(column: str) -> str:
    return "views" if column == "audio" else f"views_{column}"


def _lengths_of(column: str) -> str:
    return "lengths" if column == "audio" else f"{column}_lengths"


def viewed_columns(sample: Mapping[str, Any]) -> list[str]:
    """The columns that have a list of arrays for their views."""
    lists = ((column, sample.get(views_of(column))) for column in sample)
    return [
        column for column, views in lists if isinstance(views, list) and views and hasattr(views[0], "shape")
    ]


def run_on_views(runs: Sequence[Callable[[Work], None]], outputs: Sequence[str], work: Work) -> None:
    """Gives each run the sample with its own view in the place of the first. They draw one after another."""
    work.detach()
    viewed = viewed_columns(work.sample)
    parts = [_part(work, viewed, view) for view in range(len(runs))]
    for run, part in zip(runs, parts, strict=True):
        run(part)
    work.sample |= {
        name: value for name, value in parts[0].sample.items() if name not in map(_lengths_of, viewed)
    }
    work.private = {name for name in work.private if all(name in part.private for part in parts)}
    for column in dict.fromkeys([*viewed, *outputs]):
        if not all(column in part.sample for part in parts):
            raise SettingsError(
                f"Only some views get {column!r}. Put the step that writes it after the mapping."
            )
        work.sample[views_of(column)] = [part.sample[column] for part in parts]
        if all(column in part.private for part in parts):
            work.private.add(column)
        if column in outputs and _lengths_of(column) in parts[0].sample:
            _gather_lengths(work, column, parts)


def _part(work: Work, viewed: list[str], view: int) -> Work:
    sample, part = work.sample, copy(work)
    part.before_users_code = None
    part.sample = {name: value for name, value in sample.items() if name not in map(views_of, viewed)}
    # Only the first view's changes to other columns count.
    part.private = work.private.intersection(viewed) if view else set(work.private)
    for column in viewed:
        views = sample[views_of(column)]
        part.sample[column] = views[view]
        if (name := f"{views_of(column)}_lengths") in sample:
            lengths = work.on_host(name)[view :: len(views)]
            part.sample[_lengths_of(column)] = lengths if work.is_batch else lengths[0]
    return part


def _gather_lengths(work: Work, column: str, parts: list[Work]) -> None:
    own, name = _lengths_of(column), f"{views_of(column)}_lengths"
    lengths = np.array([part.on_host(own) for part in parts], np.int64).T.copy()
    if not work.is_batch:
        work.sample |= {own: int(lengths[0, 0]), name: lengths[0].tolist()}
        return
    for key, values in (own, lengths[:, 0].copy()), (name, lengths):
        work.sample[key] = send_lengths(values, work.sample[column].device)
