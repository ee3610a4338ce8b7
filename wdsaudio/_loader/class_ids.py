"""Which number each class has, so that no append, resume or second loader moves one."""

import gc
import json
import weakref
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import xxhash

from .._base.arguments import refuse_if
from .._base.errors import StateError
from .._dataset.selection import Selection
from .._plan.state import ClassIds, State

_OPEN: "weakref.WeakSet[Numbering]" = weakref.WeakSet()  # Those of this process's open loaders.


class Numbering:
    """The given names come first, then each dataset's others. Under a state, new classes come last.

    A dataset's own list of classes only ever grows at its end. So a state need not list the names: it says
    how many of each dataset's were taken, in which order.
    """

    def __init__(self, selections: Sequence[Selection], labels: Any) -> None:
        self._selections = selections
        self._given = [] if labels is None else _checked(labels, selections)
        self.names, self.ids = self._merged([])
        self._delivers_ids = False

    def open(self) -> None:
        """For a loader that delivers ids. Refuses to give a class another id than an open loader does.

        Sets that were packed apart number their classes apart, so a test set that lacks one class has other
        ids for all that follow. Classes that only overlap are taken for those of another task.
        """
        if not self._given and self._clash():
            gc.collect()  # A loader that nothing refers to any longer is not open.
            refuse_if(clash := self._clash(), clash)
        self._delivers_ids = True
        _OPEN.add(self)

    def close(self) -> None:
        _OPEN.discard(self)

    def reopen(self) -> None:
        """For a loader that is iterated, since it may have been closed before."""
        if self._delivers_ids and self not in _OPEN:
            self.open()

    def resumed(self, state: State, saved_data: Sequence[Selection]) -> tuple[list[str], ClassIds]:
        self.names, self.ids = self._as_saved(state, saved_data)
        return self.names, self.ids

    def _clash(self) -> str:
        ids = {name: number for number, name in enumerate(self.names)}
        for other in list(_OPEN):
            # The same datasets differ only after an append, and then a state brings back the earlier ids.
            is_nested = ids.keys() <= set(other.names) or ids.keys() >= set(other.names)
            if not is_nested or other._locations() == self._locations():
                continue
            for number, name in enumerate(other.names):
                if ids.get(name, number) != number:
                    return (
                        f"The class {name!r} has the id {ids[name]} in {self._locations()[0]}, but {number} "
                        f"in the open loader of {other._locations()[0]}. For one model, give both the same "
                        "labels=, such as labels=train_loader.dataset.labels. If the two have nothing to do "
                        "with each other, close the other first, or give this one its own list as labels=."
                    )
        return ""

    def _locations(self) -> list[str]:
        return [each.index.location for each in self._selections]

    def _as_saved(self, state: State, saved_data: Sequence[Selection]) -> tuple[list[str], ClassIds]:
        saved = state.class_ids
        if saved is None:
            pairs = enumerate(zip(saved_data, self._selections, strict=True))
            return self._merged(
                [(source, _classes_before_append(then, now)) for source, (then, now) in pairs]
            )
        names, ids = self._merged([entry for entry in saved.merged if entry[0] < len(self._selections)])
        if _hash(names[: saved.classes]) == saved.hash:
            return names, ids
        if self._delivers_ids:
            raise StateError(
                f"The state was saved with other ids for its {saved.classes} classes, and the model knows "
                "them by those. Pass the labels= that it was saved with, with any new classes at the end."
            )
        # No id reaches the model now. The saved ones are kept for a later mix that has classes again.
        return self.names, saved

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
    clips, labels = Selection.of(now.index).label_pairs()
    highest = labels[clips < then.index.clips].max()
    return int(labels[labels > highest].min(initial=len(now.schema.labels)))


def _checked(labels: Any, selections: Sequence[Selection]) -> list[str]:
    if isinstance(labels, Mapping):
        refuse_if(
            not all(isinstance(number, Integral) for number in labels.values())
            or sorted(labels.values()) != list(range(len(labels))),
            f"As a mapping, labels takes each class name to its own id, from 0 to {len(labels) - 1}.",
        )
        labels = sorted(labels, key=labels.__getitem__)
    refuse_if(
        not isinstance(labels, list | tuple | np.ndarray),
        f"labels takes a list of class names, or a mapping from name to id; got {labels!r}.",
    )
    names = [str(name) for name in labels]
    refuse_if(len(known := set(names)) < len(names), "labels names a class twice. Name each once.")
    refuse_if(
        all(each.schema.label_kind == "none" for each in selections),
        f"{selections[0].index.location} has no classes for labels= to number.",
    )
    for each in selections:
        if not known.issuperset(each.schema.labels):
            used = np.unique(each.label_pairs()[1])
            missing = [name for at in used[used >= 0] if (name := each.schema.labels[at]) not in known]
            refuse_if(
                missing,
                f"labels lacks {len(missing)} classes of {each.index.location}, such as {missing[:5]}. Add "
                "them at its end, or leave their clips out with Dataset.filter(labels=...).",
            )
    return names
