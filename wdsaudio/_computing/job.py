"""One run of `compute` as the dataset's folder records it, and the step that makes its columns appear.

The unit of work is a shard. For each, a rank writes the tars of its arrays and then a receipt in
`computing/`, which holds the other values and names those tars. Ranks share nothing else. Whoever finds all
receipts there puts the columns into the index, in one swap, and then deletes the receipts.

A finished column keeps a stream "computed:JOB:NAME" that says which clips the job has covered. JOB is a hash
of the options, the version and the names of the columns, so that results of different jobs never mix.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import xxhash

from .._base.arguments import refuse_if
from .._base.errors import NotFoundError, StorageError
from .._base.hashing import Ints
from .._dataset.added_arrays import ArrayTar, read_array_tar, with_array_tars, write_array_tar
from .._dataset.selection import Mask
from .._editing.annotating import with_values
from .._editing.array_columns import merged_tar
from .._editing.committing import commit
from .._format import Index, Shard, Timing, arrow, open_index, read_column
from .._format.streams import with_streams

_FOLDER = "computing"
_RESERVED = ("audio", "label", "seconds", "filler")


def digest(*parts: Any) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def receipts_in(index: Index) -> set[str]:
    """Each is named COLUMNS-RECIPE-SHARD-CLIPS.json, where all but the shard's number are hashes."""
    return {
        entry.name
        for entry in index.store.entries(_FOLDER)
        if entry.name.count("-") == 3 and entry.name.endswith(".json")
    }


def covered(index: Index, prefix: str) -> Mask:
    """The clips that have a value from a job whose stream's name starts so."""
    mask = np.zeros(index.clips, bool)
    for name in _streams(index):
        if name.startswith(prefix):
            mask |= read_column(index, name) > 0
    return mask


def by_shard(index: Index, mask: Mask) -> dict[int, Ints]:
    """The numbers of the marked clips, for each shard that has some."""
    clips = np.flatnonzero(mask)
    bounds = enumerate(pairwise(np.searchsorted(clips, index.starts).tolist()))
    return {shard: clips[start:stop] for shard, (start, stop) in bounds if stop > start}


def _streams(index: Index) -> set[str]:
    return {name for section in index.sections for name in section.columns if name.startswith("computed:")}


def computed_columns(index: Index) -> set[str]:
    return {stream.split(":", 2)[2] for stream in _streams(index)}


class ComputeJob:
    """The columns `names` for the `chosen` clips. `recipe` hashes all else that decides their values."""

    def __init__(
        self,
        index: Index,
        chosen: Mask,
        recipe: str,
        names: Sequence[str],
        padded: Sequence[str],
        timings: Mapping[str, Timing],
        overwrite: bool,
    ) -> None:
        self._index, self._recipe, self._overwrite = index, recipe, overwrite
        self.names, self._timings = sorted(names), timings
        # A function that was mended to give its lengths must not take up the padded results.
        self._columns = digest(self.names, *padded)
        self._prefix = f"computed:{recipe}{self._columns}:"
        pending = chosen if overwrite else chosen & ~covered(index, self._prefix)
        self.shards = by_shard(index, pending)
        """The clips that were still to do when the job began."""
        # A job that overwrites must not take up the receipts of the job whose values it replaces.
        self._base = self._state(index) if overwrite else ""
        self._require_room(index, pending)
        self._done = receipts_in(index)
        refuse_if(
            not overwrite and self._of_other_jobs(self._done),
            f"{index.store.locate(_FOLDER)} holds unfinished work on {self.names} with other options or "
            "another version. Give the same ones to finish it, or say overwrite=True to start anew.",
        )

    def is_pending(self, shard: int) -> bool:
        return shard in self.shards and self._receipt(shard) not in self._done

    def record(self, shard: int, keys: Sequence[str], columns: Mapping[str, Mapping[int, Any]]) -> None:
        """Keep a shard's results. Each column has them by the row in the shard, for the same clips."""
        store, rows = self._index.store, sorted(columns[self.names[0]]) if columns else []
        receipt: dict[str, Any] = {"rows": rows, "values": {}, "arrays": {}}
        for name, values in columns.items():
            if arrays := {row: value for row, value in values.items() if isinstance(value, np.ndarray)}:
                page_clips = self._index.shards[shard].page_clips
                receipt["arrays"][name] = write_array_tar(store, name, keys, page_clips, arrays)
            elif any(value is not None for value in values.values()):
                receipt["values"][name] = [values[row] for row in rows]
        store.write(f"{_FOLDER}/{self._receipt(shard)}", json.dumps(receipt).encode())

    def require_same_kind(self, name: str, values: list[Any]) -> None:
        """Arrays lie in tars and other values in the index, so one cannot take the other's place."""
        first = next((value for value in values if value is not None), None)
        if isinstance(first, np.ndarray):
            differs = any(name in section.fields for section in self._index.sections)
        else:
            differs = first is not None and name in self._index.added_shards
        refuse_if(
            differs,
            f"Only one of the dataset's {name!r} and the function's holds arrays. Choose another name.",
        )

    def finish(self) -> bool:
        """Put the columns into the index if every shard is done. Returns whether they are there."""
        store, own = self._index.store, set(map(self._receipt, self.shards))
        if own and own <= receipts_in(self._index):
            try:
                commit(self._index, self._applied)
            except _Gone:
                pass
            else:
                for name in own | self._of_other_jobs(receipts_in(self._index)):
                    store.delete(f"{_FOLDER}/{name}")
                return True
        now = open_index(store)
        if self._overwrite:
            return self._state(now) != self._base
        done = covered(now, self._prefix)
        if finished := all(done[clips].all() for clips in self.shards.values()):
            for name in receipts_in(now):  # A run may have been stopped between the swap and its deletions.
                shard = int(name.split("-")[2]) if name.startswith(f"{self._columns}-{self._recipe}-") else -1
                if shard >= 0 and done[now.starts[shard] : now.starts[shard + 1]].all():
                    store.delete(f"{_FOLDER}/{name}")
        return finished

    def _receipt(self, shard: int) -> str:
        clips = xxhash.xxh3_64_hexdigest(self.shards[shard].astype("<i8").tobytes())
        work = digest(self._index.shards[shard].id, clips, self._base)
        return f"{self._columns}-{self._recipe}-{shard}-{work}.json"

    def _of_other_jobs(self, receipts: Collection[str]) -> set[str]:
        parts = ((name, *name.split("-")[:2]) for name in receipts)
        return {
            name for name, columns, recipe in parts if columns == self._columns and recipe != self._recipe
        }

    def _state(self, index: Index) -> str:
        """Names the columns' present values."""
        return digest(
            [
                (
                    section.annotations.get(name),
                    section.arrays.get(name),
                    self._prefix + name in section.columns,
                )
                for section in index.sections[: len(self._index.sections)]
                for name in self.names
            ]
        )

    def _others_streams(self, index: Index, name: str) -> set[str]:
        return {each for each in _streams(index) if each.split(":", 2)[2] == name} - {self._prefix + name}

    def _require_room(self, index: Index, pending: Mask) -> None:
        for name in self.names:
            refuse_if(
                name in (*_RESERVED, *index.schema.members),
                f"A computed column cannot be named {name!r}, which is packed or has a meaning of its own. "
                "Give it another name.",
            )
            if self._overwrite:
                earlier = [each for each in _streams(index) if each.split(":", 2)[2] == name]
                others = sum(
                    int((read_column(index, each)[: len(pending)] > pending).sum()) for each in earlier
                )
                refuse_if(
                    others,
                    f"{name!r} was computed for {others:,} clips that are not chosen now, and would hold two "
                    "results. Overwrite it for all its clips, or give the new column another name.",
                )
                continue
            stream = f"length:{name}" if name in index.added_shards else f"field:{name}"
            is_taken = (read_column(index, stream)[: len(pending)] != 0) & ~covered(index, self._prefix)[
                : len(pending)
            ]
            cause = "from other options or another version" if self._others_streams(index, name) else ""
            refuse_if(
                cause or (is_taken & pending).any(),
                f"{index.location} already has the column {name!r}{cause and ', '}{cause}. Say "
                "overwrite=True to replace it, or give the new one another name.",
            )

    def _read(self, shard: int) -> dict[str, Any]:
        try:
            receipt: dict[str, Any] = json.loads(
                bytes(self._index.store.read(f"{_FOLDER}/{self._receipt(shard)}"))
            )
        except NotFoundError:
            raise _Gone from None
        return receipt

    def _applied(self, index: Index) -> Index:
        """The dataset as it is now, with the job's columns."""
        if [shard.id for shard in index.shards[: len(self._index.shards)]] != [
            s.id for s in self._index.shards
        ]:
            raise StorageError(f"{index.location} was replaced while its columns were computed. Run again.")
        pending = np.zeros(index.clips, bool)
        pending[np.concatenate(list(self.shards.values()))] = True
        self._require_room(index, pending)
        for name in self.names:
            index = self._without_other_results(index, name, pending)
        for number, shards in enumerate(self._by_section(index)):
            if receipts := {shard: self._read(shard) for shard in shards}:
                index = self._with_section(index, number, receipts)
        for name in set(self.names) & index.added_shards.keys():
            forms = {
                (section.arrays[name].dtype, tuple((section.shapes[name] or [0, None])[1:]))
                for section in index.sections
                if name in section.arrays and any(section.arrays[name].shards)
            }
            _require_one_form(name, forms)
        return index

    def _by_section(self, index: Index) -> Iterator[list[int]]:
        first = 0
        for section in index.sections:
            yield [shard for shard in range(first, first + section.shards) if shard in self.shards]
            first += section.shards

    def _without_other_results(self, index: Index, name: str, pending: Mask) -> Index:
        """Take out all that another job left in the column, so that it never holds the results of two."""
        streams = self._others_streams(index, name)
        if not streams:
            return index
        stale = np.logical_or.reduce([read_column(index, stream) > 0 for stream in streams])
        if name in index.added_shards:
            tars = {
                shard: None
                if len(clips) == index.shards[shard].clips
                else merged_tar(index, name, shard, dict.fromkeys((clips - index.starts[shard]).tolist()))
                for shard, clips in by_shard(index, stale).items()
            }
            index = with_array_tars(index, name, tars)
        elif len(clips := np.flatnonzero(stale & ~pending)):
            index = with_values(index, name, clips, arrow.from_python([None] * len(clips)))
        sections = (with_streams(index, section, dict.fromkeys(streams)) for section in index.sections)
        return replace(
            index,
            sections=tuple(
                section._replace(timings={n: timing for n, timing in section.timings.items() if n != name})
                for section in sections
            ),
        )

    def _with_section(self, index: Index, number: int, receipts: dict[int, dict[str, Any]]) -> Index:
        rows = {shard: np.array(receipt["rows"], np.int64) for shard, receipt in receipts.items()}
        clips = np.concatenate([own + index.starts[shard] for shard, own in rows.items()])
        for name in self.names:
            if name in index.added_shards or any(name in each["arrays"] for each in receipts.values()):
                tars = {shard: self._tar(index, name, shard, receipt) for shard, receipt in receipts.items()}
                _require_one_form(
                    name, {(tar.dtype, tuple((tar.shape or [])[1:])) for tar in tars.values() if tar}
                )
                index = with_array_tars(index, name, tars)
            elif any(name in each["values"] for each in receipts.values()) or any(
                name in s.fields for s in index.sections
            ):
                values = [
                    each["values"].get(name) or [None] * len(each["rows"]) for each in receipts.values()
                ]
                index = with_values(index, name, clips, arrow.joined(list(map(arrow.from_python, values))))
        part, sections = index.parts[number], list(index.sections)
        done = read_column(part, self._prefix + self.names[0])
        done[clips - sum(section.clips for section in sections[:number])] = 1
        section = with_streams(part, sections[number], {self._prefix + name: done for name in self.names})
        timings = {name: timing for name, timing in self._timings.items() if name in self.names}
        sections[number] = section._replace(timings=section.timings | timings)
        return replace(index, sections=tuple(sections))

    def _tar(self, index: Index, name: str, shard: int, receipt: dict[str, Any]) -> ArrayTar | None:
        """The receipt's tar; or, where other clips of the shard have arrays already, a new one with both."""
        written = receipt["arrays"].get(name)
        tar = ArrayTar(Shard(*written[0]), *written[1:]) if written else None
        if len(receipt["rows"]) == index.shards[shard].clips or not (
            name in index.added_shards and index.added_shards[name][shard]
        ):
            return tar
        arrays = read_array_tar(with_array_tars(index, name, {shard: tar}), name, shard)
        if tar:
            _require_one_form(name, {tar.dtype, index.added_form(name)[0]})
        return merged_tar(index, name, shard, {row: arrays.get(row) for row in receipt["rows"]})


class _Gone(Exception):
    """A receipt was deleted, so another rank has put the columns into the index."""


def _require_one_form(name: str, forms: Collection[Any]) -> None:
    refuse_if(
        len(forms) > 1,
        f"The arrays of {name!r} differ between shards in their dtype or frame: {sorted(map(str, forms))}. "
        "Make the function return one kind, and run it with another version= and overwrite=True.",
    )
