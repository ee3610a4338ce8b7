"""What the sidecars say of each clip's main audio, as one table. A clip without audio has rate 0."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format import ClipReader, Index, Page, read_pages
from .._format.checks import read_checked
from .threads import in_order

Table = NDArray[Any]
_COPIED = [("digest", "u8"), ("peak", "f4"), ("rate", "u4")]
_ROW = np.dtype([("source", "u4"), ("clip", "u4"), *_COPIED])


class Clips:
    def __init__(self, indexes: Sequence[Index]) -> None:
        self._readers = [ClipReader(index) for index in indexes]
        self.shards = [(source, n) for source, index in enumerate(indexes) for n in range(len(index.shards))]

    def tables(self, shards: Sequence[tuple[int, int]]) -> Iterator[Table]:
        """A table for each of these entries of `self.shards`."""
        return in_order(self._table, shards)

    def find(self, entry: Any) -> tuple[ClipReader, Page, int]:
        """The reader, page and row of a table's entry."""
        reader = self._readers[entry["source"]]
        shard, number, row = reader.place(int(entry["clip"]))
        return reader, reader.page(shard, number), row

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
        return table
