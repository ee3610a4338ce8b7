"""The datasets' columns, as the arrays and lookups that the plan takes."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.arguments import refuse_if
from .._base.hashing import Ints
from .._dataset.dataset import Dataset
from .._dataset.selection import Selection
from .._format import block_bounds
from .._plan.clips import SOURCE_SHIFT, ByClip, FlatLookup, Lookup
from .._plan.pools import Pools


class PlanColumns:
    """Reads what the plan needs of some datasets. Arrays here go by position, over all of them."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        self.selections = selections
        self.dataset = Dataset._of(selections)
        # For each argument that orders clips by a column, a hash of what was read for it. An annotation
        # changes neither the shards nor the choice of clips, so only this can tell that it changed the order.
        self.hashes: dict[str, str] = {}

    @cached_property
    def bounds(self) -> list[Ints]:
        """Those of each dataset's blocks."""
        return [each.blocks(block_bounds(each.index)) for each in self.selections]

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

    def stored(self, name: str) -> Lookup:
        """The column "frames" or "rate", which is read only if it is used. It is 0 without audio."""
        if any(each.excerpts for each in self.selections):  # Windows work theirs out, and hold no array.
            return ByClip(partial(_stored_lookups, self.selections, name))
        return FlatLookup(
            partial(_stored_values, self.selections, name), [each.total for each in self.selections]
        )

    def tails(self) -> Lookup | None:
        """Which clips are the short remainder of a recording's windows, if some may be."""
        lookups: list[Lookup] = [
            each.source.is_tail if each.excerpts else np.zeros_like for each in self.selections
        ]
        return ByClip(lookups.copy) if any(each.excerpts for each in self.selections) else None

    def by_clip(self, values: NDArray[Any]) -> Lookup:
        """The values, by clip id."""
        values = values.astype(np.min_scalar_type(values.max()))
        if any(each.clips is not None for each in self.selections):
            chosen = np.concatenate([each.mask() for each in self.selections])
            values, own = np.zeros(len(chosen), values.dtype), values
            values[chosen] = own
        return FlatLookup(values.view, [each.total for each in self.selections])

    def lengths(self, name: str) -> list[Ints]:
        """For each dataset, its clips' lengths by this column. Those of a dataset that lacks it are 0."""
        datasets = [Dataset._of([each]) for each in self.selections]
        have = [
            name in own.by_name([*own.arrays, *own.kinds]) for own in (each._columns for each in datasets)
        ]
        if all(have) or not any(have):
            ends = np.cumsum([len(each) for each in datasets[:-1]], dtype=int)
            return np.split(self.dataset._lengths(name), ends)
        return [
            each._lengths(name) if has else np.zeros(len(each), np.int64)
            for each, has in zip(datasets, have, strict=True)
        ]

    def kinds(self, column: str, needed_by: str | None = None) -> Ints:
        """Numbers the column's values from 0 up. Clips with none share a number, unless one is needed."""
        name = self.dataset._stored_name(column)
        hashes = np.concatenate([each.value_hashes(name) for each in self.selections])
        if needed_by:
            refuse_if(
                gaps := int((hashes == 0).sum()),
                f"{gaps:,} clips have no {column!r}, which {needed_by} needs of every clip. "
                "Give them one with annotate, or leave them out with Dataset.filter.",
            )
        # By first appearance, so that a value's new name changes no order.
        _, firsts, numbers = np.unique(hashes, return_index=True, return_inverse=True)
        kinds: Ints = np.argsort(np.argsort(firsts))[numbers]
        return kinds

    def first_values(self, column: str, kinds: Ints) -> list[Any]:
        """The value that each number of `kinds` stands for."""
        is_first = np.r_[True, kinds[1:] > np.maximum.accumulate(kinds)[:-1]]
        values: list[Any] = self.dataset._keep(is_first).column(column).tolist()
        return values

    def class_names(self) -> NDArray[Any]:
        """The names of the numbers of `rarest_classes`. Clips with no class come last."""
        return np.array([*sorted({name for each in self.selections for name in each.schema.labels}), "none"])

    def rarest_classes(self) -> Ints:
        """Each clip's class. Classes are matched by name, and a clip of several counts for its rarest."""
        names = self.class_names()[:-1].tolist()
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
    return [each.lookup(name) if each.schema.audio else np.zeros_like for each in selections]


def _stored_values(selections: Sequence[Selection], name: str) -> NDArray[Any]:
    if len(selections) == 1 and selections[0].schema.audio:
        return selections[0].unfiltered.column(name)
    values, at = np.zeros(sum(each.total for each in selections), np.uint32), 0
    for each in selections:
        if each.schema.audio:
            own = each.unfiltered.column(name)
            if not np.can_cast(own.dtype, values.dtype) and own.max() >> 32:
                values = values.astype(np.int64)
            values[at : at + each.total] = own
        at += each.total
    return values
