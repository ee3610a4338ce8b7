"""A loader's position as plain data, with all that must stay the same for it to mean the same clips."""

import base64
import zlib
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import StateError
from .cycles import Progress
from .position import MAX_RANK_STEPS, MAX_RANKS, Phase, Position, StepShape

STATE_VERSION = 3
ORDER = 3  # The version of the order in which clips come. The orders differ only in sampled epochs.

# For each source of a mix that is amid a pass: a hash of its clips, and its `Progress` as `entry_of` puts it.
Entries = dict[str, list[Any]]


class Start(NamedTuple):
    """The epoch with which a mix began, and how far its sources had come under the mixes before."""

    epoch: int
    sources: Entries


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
    steps_before: int | None  # Those of all earlier epochs. None if the state did not record them.
    start: Start
    sources: Entries | None  # None if they were not recorded, so that no new mix can begin here.

    def as_data(self) -> dict[str, Any]:
        ids = self.class_ids
        return {
            "version": STATE_VERSION,
            "order": self.order,
            "epoch": self.position.epoch,
            "history": [[*shape[:4], steps, *shape.limits] for shape, steps in self.position.phases if steps],
            "data": list(map(list, self.data)),
            "settings": deepcopy(self.settings),
            "columns": dict(self.columns),
            "classes": ids and [ids.classes, ids.hash, list(map(list, ids.merged))],
            "steps_before": self.steps_before,
            "start": [self.start.epoch, deepcopy(self.start.sources)],
            "sources": deepcopy(self.sources),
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
                None
                if state["steps_before"] is None
                else _count(state["steps_before"], least=0, most=2**128),
                Start(_count(state["start"][0], least=0), _entries(state["start"][1])),
                None if state["sources"] is None else _entries(state["sources"]),
            )
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            raise StateError(
                f"This is not a loader's state ({type(error).__name__}: {error}). Pass a state_dict()."
            ) from None

    def differences(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """The settings that have changed, each with a clause that says how. An absent one counts as None."""
        return {
            name: f"{name} was {self.settings.get(name)!r} and is now {settings.get(name)!r}"
            for name in {**self.settings, **settings}
            if self.settings.get(name) != settings.get(name)
        }


def _upgraded(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """A state of any released version, in the present form."""
    version = _count(state["version"])
    if version == 1:
        state = {**state, "order": 1, "columns": {}, "classes": None}
    if version <= 2:
        sources: Entries | None = None if state["history"] else {}
        state = {**state, "steps_before": None, "start": [0, {}], "sources": sources}
    if version > STATE_VERSION or _count(state["order"]) > ORDER:
        raise StateError(
            f"The state has version {version}, and was saved by a newer wdsaudio than this one, which reads "
            f"up to version {STATE_VERSION}. Upgrade wdsaudio."
        )
    return state


def entry_of(fingerprint: str, progress: Progress) -> list[Any]:
    """The clips that are due become a compressed bitmap, which counts back from the place reached."""
    entry = [fingerprint, progress.order, int(progress.reached)]
    if not len(progress.due):
        return entry
    bits = np.zeros(progress.reached - progress.due[0], bool)
    bits[progress.reached - 1 - progress.due] = True
    return [*entry, base64.b64encode(zlib.compress(np.packbits(bits).tobytes())).decode()]


def progress_of(entry: list[Any], clips: int) -> Progress:
    _, order, reached, *bitmap = entry
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(*bitmap), clips // 8 + 1) if bitmap else b""
    except (ValueError, TypeError, zlib.error):
        packed = None
    due = reached - 1 - np.flatnonzero(np.unpackbits(np.frombuffer(packed or b"", np.uint8)))[::-1]
    if packed is None or reached > clips or due.min(initial=0) < 0:
        raise StateError(
            "The state has a source at a place that it cannot have, so it was changed after saving."
        )
    return Progress(order, reached, due)


def _entries(entries: Any) -> Entries:
    return {
        name: [fingerprint, _count(order, least=0), _count(reached), *bitmap]
        for name, (fingerprint, order, reached, *bitmap) in entries.items()
    }


def _phase(world_size: Any, per_rank: Any, batch: Any, step_multiple: Any, steps: Any, *limits: Any) -> Phase:
    counts = _count(world_size), _count(per_rank), _count(batch), _count(step_multiple)
    shape = StepShape(*counts, tuple(_count(limit, least=0) for limit in limits))
    if shape.stretches > MAX_RANKS or shape.stretches * shape.step_multiple > MAX_RANK_STEPS:
        raise ValueError(f"it has more than {MAX_RANKS:,} ranks, or too large a step_multiple for them")
    return Phase(shape, _count(steps))


def _class_ids(classes: Any, hash: Any, merged: Any) -> ClassIds:
    return ClassIds(_count(classes, least=0), hash, [(_count(a, least=0), _count(b)) for a, b in merged])


def _count(value: Any, *, least: int = 1, most: int = 2**62) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{value!r} is not a count up to {most:,}")
    return value
