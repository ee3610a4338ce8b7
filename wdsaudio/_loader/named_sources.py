"""The sources that a loader tells apart in its batches, its stats and its plan."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.arguments import refuse_if
from .._dataset.selection import Selection
from .._plan.clips import ByDataset, Lookup
from .._plan.forecast import Forecast
from .._plan.lengths import Lengths
from .measures import Measures
from .mixing import Leaves
from .sources import Branch


class NamedSources(NamedTuple):
    """The leaves of a loader's `Mix`, or the places in its list."""

    names: list[Any]
    sizes: list[int]
    lookup: Lookup | None  # Each clip's source, if batches say it.
    columns: dict[str, list[Any]]  # The columns that a `Mix` adds to a batch, with a value for each source.
    counts_clips: bool  # Otherwise a share is one of `lengths`, or without those of seconds.
    lengths: Lengths | None

    @classmethod
    def of(
        cls, tree: Branch, selections: Sequence[Selection], leaves: Leaves | None, measures: Measures
    ) -> "NamedSources":
        if leaves and tree.rule:
            unit, tags = tree.rule.unit, dict.fromkeys(name for own in leaves.tags for name in own)
            refuse_if(
                "source_name" in tags, 'Every Mix adds "source_name" itself. Give the tag another name.'
            )
            columns: dict[str, list[Any]] = {"source_name": leaves.names}
            columns |= {name: [own.get(name) for own in leaves.tags] for name in tags}
            lengths = None if unit in ("seconds", "clips") else measures.lengths(unit)
            sizes = leaves.pools.sizes.tolist()
            return cls(leaves.names, sizes, leaves.lookup(), columns, unit == "clips", lengths)
        places = [each.datasets for each in tree.branches]
        sizes = [sum(len(selections[number]) for number in own) for own in places]
        lookup = ByDataset(np.repeat(np.arange(len(places)), list(map(len, places))))
        return cls(list(range(len(places))), sizes, lookup if selections[1:] else None, {}, True, None)

    def table(self, found: Forecast, sample_rate: int) -> Any:
        import pyarrow  # Slow to import.

        clips = np.rint(found.clips)
        amounts = clips if self.counts_clips else found.lengths
        return pyarrow.table(
            {
                "source": self.names,
                "clips": clips.astype(np.int64),
                "seconds": found.frames / sample_rate,
                "share": amounts / (amounts.sum() or 1),
                "passes": clips / np.maximum(self.sizes, 1),
            }
        )
