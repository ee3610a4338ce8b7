"""A loader's position as plain data."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._base.errors import StateError
from .._dataset.selection import Selection
from . import Hardware, Phase, Position

STATE_VERSION = 1


def describe(selections: Sequence[Selection]) -> list[list[Any]]:
    return [[len(each.index.shards), each.index.content_id, each.choice_id] for each in selections]


def to_state(
    position: Position, selections: Sequence[Selection], settings: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        "version": STATE_VERSION,
        "epoch": position.epoch,
        "history": [[*hardware, steps] for hardware, steps in position.phases if steps],
        "data": describe(selections),
        "settings": {
            name: list(value) if isinstance(value, list) else value for name, value in settings.items()
        },
    }


def from_state(
    state: Mapping[str, Any], selections: Sequence[Selection], settings: Mapping[str, Any]
) -> tuple[Position, list[Selection]]:
    """The position, and the data as it was when the state was saved."""
    try:
        if state["version"] > STATE_VERSION:
            raise StateError(
                f"The state has version {state['version']}, and this wdsaudio reads up to version "
                f"{STATE_VERSION}. Upgrade wdsaudio."
            )
        phases = tuple(
            Phase(Hardware(*map(_count, entry[:4])), _count(*entry[4:])) for entry in state["history"]
        )
        position = Position(_count(state["epoch"], least=0), phases)
        data = [(_count(shards), content, choice) for shards, content, choice in state["data"]]
        saved = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in state["settings"].items()
        }
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise StateError(
            f"This is not a loader's state ({type(error).__name__}: {error}). Pass a state_dict()."
        ) from None
    differences = [
        f"{name} was {saved.get(name)!r} and is now {settings.get(name)!r}"
        for name in {**saved, **settings}
        if saved.get(name) != settings.get(name)
    ]
    if differences:
        raise _misfit("other settings", "; ".join(differences))
    if len(data) != len(selections):
        raise _misfit("other data", f"it had {len(data)} datasets, and the loader has {len(selections)}")
    return position, [_as_saved(selection, *entry) for selection, entry in zip(selections, data, strict=True)]


def _as_saved(selection: Selection, shards: int, content: str, choice: str) -> Selection:
    then = selection if shards == len(selection.index.shards) else selection.before_append(shards)
    if then.index.content_id != content:
        raise _misfit("other data", f"{selection.index.location} holds other clips, or was packed again")
    if then.choice_id != choice:
        raise _misfit(
            "other data", f"the filter, split or max_seconds chooses other clips of {then.index.location}"
        )
    return then


def _count(value: Any, *, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise ValueError(f"{value!r} is not a count")
    return value


def _misfit(kind: str, detail: str) -> StateError:
    return StateError(
        f"The state was saved with {kind}: {detail}. Resume as it was saved, or start an epoch afresh with "
        "set_epoch() and no state."
    )
