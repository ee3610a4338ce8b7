"""What the sidecars say of each clip's main audio, as one table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.threads import map_reads
from .._dataset.samples import ClipAt
from .._dataset.selection import Selection
from .._format import ClipReader, Page, read_checked, read_pages

Table = NDArray[Any]
_COPIED = [("digest", "u8"), ("peak", "f4"), ("rate", "u4"), ("frames", "u4"), ("codec", "u2")]
_ROW = np.dtype([("source", "u4"), ("clip", "u4"), *_COPIED])


class ChosenClips:
    """The chosen clips of some datasets, shard by shard. A clip without audio has rate 0."""

    def __init__(self, selections: Sequence[Selection]) -> None:
        self._selections = selections
        self._readers = [ClipReader(selection.index) for selection in selections]
        self.shards: dict[tuple[int, int], int] = {}
        """For each dataset's number and shard's number, the count of chosen clips, if there are any."""
        for source, each in enumerate(selections):
            bounds = each.index.starts if each.clips is None else each.clips.searchsorted(each.index.starts)
            self.shards |= {(source, n): count for n, count in enumerate(np.diff(bounds).tolist()) if count}

    def tables(self, shards: Iterable[tuple[int, int]]) -> Iterator[Table]:
        """A table for each of these entries of `self.shards`."""
        return map_reads(self._table, shards)

    def find(self, entry: Any) -> tuple[ClipReader, Page, int]:
        """The reader, page and row of a table's entry."""
        reader = self._readers[entry["source"]]
        shard, number, row = reader.place(int(entry["clip"]))
        return reader, reader.page(shard, number), row

    def at(self, entry: Any) -> ClipAt:
        source = entry["source"]
        return ClipAt(self._readers[source], self._selections[source].source, int(entry["clip"]))

    def key(self, entry: Any) -> str:
        _, page, row = self.find(entry)
        return page.keys[row]

    def _table(self, place: tuple[int, int]) -> Table:
        source, number = place
        index = self._readers[source].index

        def read(_again: bool) -> Table:
            pages = read_pages(index.store, index.shards[number])
            return np.concatenate([page.table[:: page.width] for page in pages])

        table = np.zeros(index.shards[number].clips, _ROW)
        table["source"] = source
        table["clip"] = np.arange(index.starts[number], index.starts[number + 1])
        if index.schema.audio:
            records = read_checked(read)
            for name, _ in _COPIED:
                table[name] = records[name]
        chosen = self._selections[source].clips
        if chosen is None:
            return table
        first, stop = chosen.searchsorted(index.starts[number : number + 2])
        found: Table = table[chosen[first:stop] - index.starts[number]]
        return found
