"""Fitting a saved state to a loader's data and settings."""

from collections.abc import Sequence

from .._dataset.selection import Selection
from .._plan.planner import Planner
from .._plan.state import ORDER, State, misfit
from .ordering import Ordering


def saved_data(state: State, selections: Sequence[Selection]) -> list[Selection]:
    """The data as it was when the state was saved, before any append."""
    if len(state.data) != len(selections):
        raise misfit("other data", f"it had {len(state.data)} datasets, and the loader has {len(selections)}")
    return [_as_saved(selection, *entry) for selection, entry in zip(selections, state.data, strict=True)]


def planner_of(
    state: State, then: Sequence[Selection], now: Sequence[Selection], ordering: Ordering, fresh: Planner
) -> Planner:
    """The planner of the state's epoch. `fresh` is that of the present data and order, for later epochs."""
    as_saved = ordering.in_order(state.order)
    is_present = state.order == ORDER and list(then) == list(now)
    current = fresh if is_present else as_saved.planner(then, state.order)
    hashes = state.columns
    if state.class_ids is None and as_saved.mixing.balance and any(map(_labels_were_corrected, then)):
        hashes = {"balance": ""}  # Version 1 has no hash, but is older than any annotation.
    for argument, saved in hashes.items():
        if saved != current.origin["columns"].get(argument):
            raise misfit(
                "other values",
                f"an annotation has changed the column that {argument}= reads, and so the clips' order",
            )
    return current if state.position.phases else fresh


def _labels_were_corrected(selection: Selection) -> bool:
    return any("label" in section.annotations for section in selection.index.sections)


def _as_saved(selection: Selection, shards: int, content: str, choice: str) -> Selection:
    then = selection if shards == len(selection.index.shards) else selection.before_append(shards)
    if then.index.content_id != content:
        raise misfit("other data", f"{selection.index.location} holds other clips, or was packed again")
    if then.choice_id != choice:
        raise misfit(
            "other data",
            f"the filter, split or max_seconds chooses other clips of {then.index.location}, as it is "
            "another, or an annotation has changed its column",
        )
    return then
