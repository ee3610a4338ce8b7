"""The datasets' columns, as the arrays and lookups that the plan takes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.arguments import refuse
from .._base.hashing import Ints
from .._dataset.dataset import Dataset
from .._dataset.selection import Selection
from .._format.blocks import block_bounds
from .._plan.clips import SOURCE_SHIFT, ByClip, Lookup
from .._plan.pools import Pools


class PlanColumns:
    """Arrays here go by position, over all datasets."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        self.selections = selections
        self.dataset = Dataset._of(selections)
        self.bounds = [each.blocks(block_bounds(each.index)) for each in selections]
        # For each argument that orders clips by a column, a hash of what was read for it. An annotation
        # changes neither the shards nor the choice of clips, so only this can tell that it changed the order.
        self.hashes: dict[str, str] = {}

    def record(self, argument: str, *arrays: NDArray[Any]) -> None:
        digest = xxhash.xxh3_64()
        for array in arrays:
            digest.update(np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8").data)
        self.hashes[argument] = digest.hexdigest()

    def ids(self) -> Ints:
        return np.concatenate(
            [each.numbers() + (at << SOURCE_SHIFT) for at, each in enumerate(self.selections)]
        )

    def datasets(self) -> Pools:
        return Pools.of_datasets(self.bounds, [each.clips for each in self.selections])

    def stored(self, name: str) -> ByClip:
        """The column "frames" or "rate", which is read only if it is used."""
        return ByClip(partial(_stored_lookups, self.selections, name))

    def by_clip(self, values: NDArray[Any]) -> ByClip:
        lookups: list[Lookup] = []
        values = values.astype(np.min_scalar_type(values.max()))
        parts = np.split(values, np.cumsum([len(each) for each in self.selections[:-1]], dtype=int))
        for each, part in zip(self.selections, parts, strict=True):
            if each.clips is not None:
                part, chosen = np.zeros(each.total, part.dtype), part
                part[each.clips] = chosen
            lookups.append(part.take)
        return ByClip(lookups.copy)

    def kinds(self, column: str, needed_by: str | None = None) -> Ints:
        """Numbers the column's values from 0 up. Clips with none share a number, unless one is needed."""
        name = self.dataset._stored_name(column)
        hashes = np.concatenate([each.value_hashes(name) for each in self.selections])
        if needed_by:
            refuse(
                gaps := int((hashes == 0).sum()),
                f"{gaps:,} clips have no {column!r}, which {needed_by} needs of every clip. "
                "Give them one with annotate, or leave them out with Dataset.filter.",
            )
        # By first appearance, so that a value's new name changes no order.
        _, firsts, numbers = np.unique(hashes, return_index=True, return_inverse=True)
        kinds: Ints = np.argsort(np.argsort(firsts))[numbers]
        return kinds

    def rarest_classes(self) -> Ints:
        """Each clip's class. Classes are matched by name, and a clip of several counts for its rarest."""
        names = sorted({name for each in self.selections for name in each.schema.labels})
        ids = {name: number for number, name in enumerate(names)}
        owners, classes = [], []
        for source, each in enumerate(self.selections):
            clips, labels = each.label_pairs()
            owners.append(clips + (source << SOURCE_SHIFT))
            # The last entry serves label -1: clips with no class are a class of their own.
            classes.append(np.array([*(ids[name] for name in each.schema.labels), len(ids)])[labels])
        owner, label = np.concatenate(owners), np.concatenate(classes)
        if (np.diff(owner) > 0).all():
            return label
        rarest_first = np.lexsort((label, np.bincount(label)[label], owner))
        rarest: Ints = label[rarest_first[np.diff(owner[rarest_first], prepend=-1) != 0]]
        return rarest


def source_rates(selections: Sequence[Selection]) -> list[int]:
    return sorted({rate for each in selections for section in each.index.sections for rate in section.rates})


def _stored_lookups(selections: Sequence[Selection], name: str) -> list[Lookup]:
    return [each.lookup(name) for each in selections]
