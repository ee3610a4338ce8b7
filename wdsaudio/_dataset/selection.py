"""A dataset's index with the clips chosen from it, and the rules that choose."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._format import Index, read_column

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Selection:
    index: Index
    clips: NDArray[np.int64] | None = None  # Ascending clip numbers; None for all.
    before_filters: "Selection | None" = None

    def __len__(self) -> int:
        return self.index.clips if self.clips is None else len(self.clips)

    def column(self, name: str) -> NDArray[Any]:
        column = read_column(self.index, name)
        return column if self.clips is None else column[self.clips]

    def durations(self) -> NDArray[np.float64]:
        durations: NDArray[np.float64] = self.column("frames") / self.column("rate")
        return durations

    def numbers(self) -> NDArray[np.int64]:
        return np.arange(len(self)) if self.clips is None else self.clips

    def keep(self, mask: Mask) -> "Selection":
        return self if mask.all() else Selection(self.index, self.numbers()[mask], self.unfiltered)

    @property
    def unfiltered(self) -> "Selection":
        return self if self.before_filters is None else self.before_filters

    def among(self, wider: "Selection") -> Mask:
        """Which clips of the wider selection are in this one."""
        return np.ones(len(self), bool) if wider is self else np.isin(wider.numbers(), self.numbers())

    def before_append(self, shards: int) -> "Selection":
        index = self.index.before_append(shards)
        clips = None if self.clips is None else self.clips[self.clips < index.clips]
        return Selection(index, None if clips is None or len(clips) == index.clips else clips)

    @cached_property
    def choice_id(self) -> str:
        return "" if self.clips is None else xxhash.xxh3_64_hexdigest(self.clips.astype("<i8").tobytes())

    def label_pairs(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """A (clip number, label id) pair for each label of each chosen clip; id -1 for a clip with none."""
        kind = self.index.schema.label_kind
        if kind == "none":
            return self.numbers(), np.full(len(self), -1)
        if kind == "class":
            return self.numbers(), self.column("label").astype(np.int64)
        counts = read_column(self.index, "label_count")
        bare = np.flatnonzero(counts == 0)
        owners = np.concatenate([np.repeat(np.arange(len(counts)), counts), bare])
        labels = np.concatenate([read_column(self.index, "label"), np.full(len(bare), -1)])
        chosen = np.isin(owners, self.numbers())
        return owners[chosen], labels[chosen]

    def has_label(self, names: Collection[str]) -> Mask:
        owners, labels = self.label_pairs()
        wanted = [number for number, name in enumerate(self.index.schema.labels) if name in names]
        return np.isin(self.numbers(), owners[np.isin(labels, wanted)])

    def value_hashes(self, name: str) -> NDArray[np.uint64]:
        return self.column(name if name == "key" else f"field:{name}")
