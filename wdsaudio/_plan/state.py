"""A loader's position as plain data, with all that must stay the same for it to mean the same clips."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from .._base.errors import StateError
from .position import MAX_RANK_STEPS, MAX_RANKS, Phase, Position, StepShape

STATE_VERSION = 2
ORDER = 2  # The version of the order in which clips come. PoolMixture says how order 1 differs.


class ClassIds(NamedTuple):
    """Enough to number the classes again as they were, without listing their names."""

    classes: int
    hash: str  # Of the names, by id.
    merged: list[tuple[int, int]]  # In turn, a dataset and how many of its class names were taken.


class State(NamedTuple):
    """What `Loader.state_dict` saves. docs/format.md lists its keys."""

    position: Position
    order: int
    data: list[tuple[int, str, str]]  # For each dataset: its shards, and hashes of them and of the choice.
    settings: dict[str, Any]
    columns: dict[str, str]  # For each argument that orders clips by a column, a hash of what it read.
    class_ids: ClassIds | None  # None if the state did not record them.

    def as_data(self) -> dict[str, Any]:
        ids = self.class_ids
        return {
            "version": STATE_VERSION,
            "order": self.order,
            "epoch": self.position.epoch,
            "history": [[*shape, steps] for shape, steps in self.position.phases if steps],
            "data": list(map(list, self.data)),
            "settings": deepcopy(self.settings),
            "columns": dict(self.columns),
            "classes": ids and [ids.classes, ids.hash, list(map(list, ids.merged))],
        }

    @classmethod
    def checked(cls, state: Mapping[str, Any]) -> "State":
        try:
            state = _upgraded(state)
            phases = tuple(_phase(*entry) for entry in state["history"])
            return cls(
                Position(_count(state["epoch"], least=0), phases),
                state["order"],
                [(_count(shards), content, choice) for shards, content, choice in state["data"]],
                {
                    name: list(value) if isinstance(value, tuple) else value
                    for name, value in state["settings"].items()
                },
                dict(state["columns"]),
                None if state["classes"] is None else _class_ids(*state["classes"]),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise StateError(
                f"This is not a loader's state ({type(error).__name__}: {error}). Pass a state_dict()."
            ) from None

    def require_settings(self, settings: Mapping[str, Any]) -> None:
        """A setting that a state lacks had its default, None."""
        differences = [
            f"{name} was {self.settings.get(name)!r} and is now {settings.get(name)!r}"
            for name in {**self.settings, **settings}
            if self.settings.get(name) != settings.get(name)
        ]
        if differences:
            raise misfit("other settings", "; ".join(differences))


def _upgraded(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """A state of any released version, in the present form."""
    version = _count(state["version"])
    if version == 1:
        state = {**state, "order": 1, "columns": {}, "classes": None}
    if version > STATE_VERSION or _count(state["order"]) > ORDER:
        raise StateError(
            f"The state has version {version}, and was saved by a newer wdsaudio than this one, which reads "
            f"up to version {STATE_VERSION}. Upgrade wdsaudio."
        )
    return state


def misfit(kind: str, detail: str) -> StateError:
    return StateError(
        f"The state was saved with {kind}: {detail}. Resume as it was saved, or start an epoch afresh with "
        "set_epoch() and no state."
    )


def _phase(world_size: Any, per_rank: Any, batch: Any, step_multiple: Any, steps: Any) -> Phase:
    shape = StepShape(*map(_count, (world_size, per_rank, batch, step_multiple)))
    if shape.stretches > MAX_RANKS or shape.stretches * shape.step_multiple > MAX_RANK_STEPS:
        raise ValueError(f"it has more than {MAX_RANKS:,} ranks, or too large a step_multiple for them")
    return Phase(shape, _count(steps))


def _class_ids(classes: Any, hash: Any, merged: Any) -> ClassIds:
    return ClassIds(_count(classes, least=0), hash, [(_count(a, least=0), _count(b)) for a, b in merged])


def _count(value: Any, *, least: int = 1) -> int:
    if type(value) is not int or not least <= value <= 2**62:
        raise ValueError(f"{value!r} is not a count up to 2**62")
    return value
