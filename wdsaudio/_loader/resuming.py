"""Fitting a saved state to a loader's data and settings."""

from collections.abc import Sequence
from typing import NamedTuple

from .._base.errors import StateError
from .._dataset.selection import Selection
from .._plan.planner import Planner
from .._plan.position import Position
from .._plan.state import ORDER, Start, State
from .ordering import Ordering

_KEPT_BY_A_NEW_MIX = "seed", "shuffle"  # The order of each source's clips follows from these.


class Resumed(NamedTuple):
    """A state in the terms of this loader."""

    state: State
    data: Sequence[Selection]  # As it was when the state was saved, before any append.
    planner: Planner  # Of the state's epoch.
    later: Planner


class _Changed(Exception):
    """What has changed since the state was saved."""


def resumed(
    state: State, now: Sequence[Selection], ordering: Ordering, fresh: Planner, new_mix: bool
) -> Resumed:
    """`fresh` is the planner of a loader with no state."""
    differences = state.differences(ordering.in_order(state.order).settings())
    can_mix = fresh.fingerprints and not differences.keys() & set(_KEPT_BY_A_NEW_MIX)
    try:
        if "mix" in differences:
            raise _Changed("another mix: its sources, weights or units differ")
        if differences:
            raise _Changed(f"other settings: {'; '.join(differences.values())}")
        return _as_it_was(state, now, ordering, fresh)
    except _Changed as change:
        if new_mix and can_mix:
            return _under_a_new_mix(state, now, fresh)
        cure = "Resume as it was saved, or start an epoch afresh with set_epoch() and no state."
        if can_mix:
            cure = "Resume as it was saved, or say new_mix=True to have each source go on where it stood."
        elif new_mix:
            changed = "".join(f" ({differences[name]})" for name in _KEPT_BY_A_NEW_MIX if name in differences)
            cure = f"new_mix=True needs a Mix or a list of weights, and the same seed and shuffle{changed}."
        raise StateError(f"The state was saved with {change}. {cure}") from None


def _as_it_was(state: State, now: Sequence[Selection], ordering: Ordering, fresh: Planner) -> Resumed:
    if len(state.data) != len(now):
        raise _Changed(f"other data: it had {len(state.data)} datasets, and the loader has {len(now)}")
    then = [_as_saved(selection, *entry) for selection, entry in zip(now, state.data, strict=True)]
    planner = later = fresh.starting(state.start)
    sampling = ordering.sampling
    is_sampled = sampling.num_samples or sampling.weights or sampling.temperature or sampling.balance
    if then != list(now) or state.order == 1 or (state.order < ORDER and is_sampled):
        planner = ordering.in_order(state.order).planner(then, state.order)[0].starting(state.start)
    hashes = state.columns
    if state.class_ids is None and sampling.balance and any(map(_labels_were_corrected, then)):
        hashes = {"balance": ""}  # Such a state has no hash, but is older than any annotation.
    for argument, saved in hashes.items():
        if saved != planner.origin["columns"].get(argument):
            raise _Changed(
                "another mix: the crops, or a column that it reads, give its sources other sizes"
                if argument == "mix"
                else f"other values: an annotation has changed the column that {argument}= reads, and so "
                "the clips' order"
            )
    if any(len(phase.shape.limits) != 3 * bool(ordering.steps.limits[1:]) for phase in state.position.phases):
        raise StateError("The state's history does not fit its settings, so it was changed after saving.")
    return Resumed(state, then, planner if state.position.phases else later, later)


def _under_a_new_mix(state: State, now: Sequence[Selection], fresh: Planner) -> Resumed:
    """The new mix begins with an epoch of its own."""
    if state.sources is None:
        raise StateError(
            "This state does not say how far each source has come, so a new mix can begin only once its "
            "epoch has ended. A state says so at every step if its loader has a Mix or a list of weights; "
            "with Groups, for epochs of up to 1,048,576 clips."
        )
    for name, (fingerprint, *_) in state.sources.items():
        if fresh.fingerprints.get(name, fingerprint) != fingerprint:
            raise StateError(
                f"The source {name!r} has other clips than when the state was saved, so it cannot go on "
                "where it stood. Give it the same clips, or a new name in a Mix, under which it starts anew."
            )
    steps = sum(phase.steps for phase in state.position.phases)
    epoch = state.position.epoch + bool(steps)
    planner = fresh.starting(Start(epoch, state.sources))
    ids = state.class_ids
    if ids:  # It names datasets by their places, which may have changed.
        places = {each.index.content_id: place for place, each in reversed(list(enumerate(now)))}
        moved = {old: places[content] for old, (_, content, _) in enumerate(state.data) if content in places}
        ids = ids._replace(merged=[(moved[old], count) for old, count in ids.merged if old in moved])
    steps_before = None if state.steps_before is None else state.steps_before + steps
    return Resumed(
        state._replace(position=Position(epoch), class_ids=ids, steps_before=steps_before),
        now,
        planner,
        planner,
    )


def _labels_were_corrected(selection: Selection) -> bool:
    return any("label" in section.annotations for section in selection.index.sections)


def _as_saved(selection: Selection, shards: int, content: str, choice: str) -> Selection:
    then = selection if shards == len(selection.index.shards) else selection.before_append(shards)
    if then.index.content_id != content:
        raise _Changed(f"other data: {selection.index.location} holds other clips, or was packed again")
    if then.choice_id != choice:
        raise _Changed(
            f"other data: the filter, split or max_seconds chooses other clips of {then.index.location}, as "
            "it is another, or an annotation has changed its column",
        )
    return then
