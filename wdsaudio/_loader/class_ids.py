"""Which number each class has, so that neither an append nor a resume moves one."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import xxhash

from .._base.arguments import refuse
from .._base.errors import StateError
from .._dataset.selection import Selection
from .._plan.state import ClassIds, State


class Numbering:
    """The given names come first, then each dataset's others. Under a state, new classes come last.

    A dataset's own list of classes only ever grows at its end. So a state need not list the names: it says
    how many of each dataset's were taken, in which order.
    """

    def __init__(self, selections: Sequence[Selection], labels: Any) -> None:
        self._selections = selections
        self._given = [] if labels is None else _checked(labels, selections)
        self.names, self.ids = self._merged([])

    def resumed(self, state: State, saved_data: Sequence[Selection]) -> tuple[list[str], ClassIds]:
        saved = state.class_ids
        if saved is None:
            pairs = enumerate(zip(saved_data, self._selections, strict=True))
            return self._merged(
                [(source, _classes_before_append(then, now)) for source, (then, now) in pairs]
            )
        names, ids = self._merged([entry for entry in saved.merged if entry[0] < len(self._selections)])
        if _hash(names[: saved.classes]) != saved.hash:
            raise StateError(
                f"The state was saved with other ids for its {saved.classes} classes, and the model knows "
                "them by those. Pass the labels= that it was saved with, with any new classes at the end."
            )
        return names, ids

    def _merged(self, first: Iterable[tuple[int, int]]) -> tuple[list[str], ClassIds]:
        own = [each.schema.labels for each in self._selections]
        names, merged = dict.fromkeys(self._given), []
        for source, count in [*first, *enumerate(map(len, own))]:
            before = len(names)
            names |= dict.fromkeys(islice(own[source], count))
            if len(names) > before:
                merged.append((source, count))
        return list(names), ClassIds(len(names), _hash(list(names)), merged)


def _hash(names: list[str]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(names).encode())


def _classes_before_append(then: Selection, now: Selection) -> int:
    """A state of version 1 does not say, but an append's new classes follow those that earlier clips use."""
    if then is now or now.schema.label_kind == "none":
        return len(now.schema.labels)
    clips, labels = Selection(now.index).label_pairs()
    highest = labels[clips < then.index.clips].max()
    return int(labels[labels > highest].min(initial=len(now.schema.labels)))


def _checked(labels: Any, selections: Sequence[Selection]) -> list[str]:
    if isinstance(labels, Mapping):
        refuse(
            not all(isinstance(number, Integral) for number in labels.values())
            or sorted(labels.values()) != list(range(len(labels))),
            f"As a mapping, labels takes each class name to its own id, from 0 to {len(labels) - 1}.",
        )
        labels = sorted(labels, key=labels.__getitem__)
    refuse(
        not isinstance(labels, list | tuple | np.ndarray),
        f"labels takes a list of class names, or a mapping from name to id; got {labels!r}.",
    )
    names = [str(name) for name in labels]
    refuse(len(known := set(names)) < len(names), "labels names a class twice. Name each once.")
    for each in selections:
        refuse(
            each.schema.label_kind == "none", f"{each.index.location} has no classes for labels= to number."
        )
        if not known.issuperset(each.schema.labels):
            used = np.unique(each.label_pairs()[1])
            missing = [name for at in used[used >= 0] if (name := each.schema.labels[at]) not in known]
            refuse(
                missing,
                f"labels lacks {len(missing)} classes of {each.index.location}, such as {missing[:5]}. Add "
                "them at its end, or leave their clips out with Dataset.filter(labels=...).",
            )
    return names
