"""Audio that two datasets share, by the digest of the decoded samples."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.arguments import refuse
from .._base.progress import Show
from .._format import Index
from .clips import Clips


def find_overlap(indexes: Sequence[Index], against: Sequence[Index], *, progress: Show) -> Iterator[str]:
    """One line for each clip of `indexes` whose audio is also in `against`. Reads sidecars only."""
    for index in [*indexes, *against]:
        refuse(not index.schema.audio, f"--against compares audio, and {index.location} has none.")
    ours, theirs = Clips(indexes), Clips(against)
    known = np.concatenate(list(theirs.tables(theirs.shards)))
    digests, firsts = np.unique(known["digest"], return_index=True)
    for done, table in enumerate(ours.tables(ours.shards), 1):
        places = np.searchsorted(digests, table["digest"]).clip(max=len(digests) - 1)
        for row in np.flatnonzero(digests[places] == table["digest"]):
            twin = known[firsts[places[row]]]
            yield f"{_name(ours, table[row])} has the same audio as {_name(theirs, twin)}."
        progress("Comparing shards", done, len(ours.shards))


def _name(clips: Clips, entry: Any) -> str:
    reader, page, row = clips.find(entry)
    return f"{reader.index.store.locate(page.shard.name)}, clip {page.keys[row]!r}"
