"""Audio that two datasets share, by the digest of the decoded samples."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._audio import is_lossless, probe
from .._base.arguments import refuse_if
from .._base.errors import DataError
from .._base.progress import Show
from .._dataset.selection import Selection
from .._format import CHUNK, Index
from .clips import ChosenClips, Table

_PEAK_TOLERANCE = 1e-5  # Between two decoders of one lossy file.


def find_overlap(indexes: Sequence[Index], against: Sequence[Index], *, progress: Show) -> Iterator[str]:
    """One line for each clip of `indexes` whose audio is also in `against`."""
    for index in [*indexes, *against]:
        refuse_if(not index.schema.audio, f"--against compares audio, and {index.location} has none.")
    ours, theirs = (ChosenClips(list(map(Selection.of, each))) for each in (indexes, against))
    known = np.concatenate(list(theirs.tables(theirs.shards)))
    digests, firsts = np.unique(known["digest"], return_index=True)
    lossy = _LossyTwins(ours, theirs, known)
    for done, table in enumerate(ours.tables(ours.shards), 1):
        places = np.searchsorted(digests, table["digest"]).clip(max=len(digests) - 1)
        is_same = digests[places] == table["digest"]
        twins = {row: known[firsts[places[row]]] for row in np.flatnonzero(is_same).tolist()}
        for row, twin in sorted((twins | dict(lossy.find(table, ~is_same))).items()):
            yield f"{_name(ours, table[row])} has the same audio as {_name(theirs, twin)}."
        progress("Comparing shards", done, len(ours.shards))


class _LossyTwins:
    """Finds the lossy clips that are the same although their digests differ.

    A digest follows the last bit of the decoder that packed the clip, which may differ between releases,
    builds and processors. So clips of one length and nearly one peak are compared by what they decode to.
    """

    def __init__(self, ours: ChosenClips, theirs: ChosenClips, known: Table) -> None:
        self._ours, self._theirs = ours, theirs
        lossy = known[~is_lossless(known["codec"])]
        self._known = lossy[np.argsort(_length_and_peak(lossy))]
        self._keys = _length_and_peak(self._known)
        self._digests: dict[tuple[str, str], int] = {}  # Of the clips that were decoded, by shard and key.
        self._is_current: dict[tuple[str, int], bool] = {}  # By shard and codec.

    def find(self, table: Table, wanted: Table) -> Iterator[tuple[int, Any]]:
        """Rows of `table`, each with its twin among the known clips."""
        keys = _length_and_peak(table)
        firsts, ends = (self._keys.searchsorted(keys + sign * _PEAK_TOLERANCE) for sign in (-1, 1))
        for row in np.flatnonzero(wanted & (firsts < ends) & ~is_lossless(table["codec"])).tolist():
            for twin in self._known[firsts[row] : ends[row]]:
                if self._are_same(table[row], twin):
                    yield row, twin
                    break

    def _are_same(self, own: Any, twin: Any) -> bool:
        if _excerpt(self._ours, own) != _excerpt(self._theirs, twin):
            return False
        if _checksums(self._ours, own) == _checksums(self._theirs, twin):
            return True
        with suppress(DataError):  # Damage is for `verify` itself to list.
            return self._digest_here(self._ours, own) == self._digest_here(self._theirs, twin)
        return False

    def _digest_here(self, clips: ChosenClips, entry: Any) -> int:
        """One clip that gives its stored digest shows that its shard was packed with the present decoder."""
        reader, page, row = clips.find(entry)
        clip, kind = (page.shard.id, page.keys[row]), (page.shard.id, int(entry["codec"]))
        if clip not in self._digests and not self._is_current.get(kind):
            self._digests[clip] = probe(bytes(reader.encoded(page, row, 0))).digest
            self._is_current.setdefault(kind, self._digests[clip] == entry["digest"])
        return self._digests.get(clip, int(entry["digest"]))


def _length_and_peak(table: Table) -> Table:
    """One number that sorts by length first."""
    keys: Table = 4.0 * table["frames"] + np.minimum(table["peak"], 3)
    return keys


def _excerpt(clips: ChosenClips, entry: Any) -> list[int] | None:
    """Which stretch and channel of its file a saved window or segment is."""
    _, page, row = clips.find(entry)
    return page.excerpts[row][:3] if page.excerpts else None


def _checksums(clips: ChosenClips, entry: Any) -> bytes:
    """Those of the clip's file, which tell a copy of it without reading either."""
    _, page, row = clips.find(entry)
    size, first = page.table[["size", "first_hash"]][row * page.width].item()
    return page.hashes(first, -(-size // CHUNK))


def _name(clips: ChosenClips, entry: Any) -> str:
    reader, page, row = clips.find(entry)
    return f"{reader.index.store.locate(page.shard.name)}, clip {page.keys[row]!r}"
