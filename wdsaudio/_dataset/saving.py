"""`Dataset.save`: a choice of clips as an index of its own, over the tars of its source.

The saved dataset has its own sidecars, with only its clips and their current values. So it is an ordinary
dataset whose tars lie elsewhere, and everything that works on one works on it.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._audio import Probe
from .._base.arguments import refuse_if
from .._base.hashing import Ints
from .._base.progress import progress_bar
from .._format import (
    CHUNK,
    INDEX_NAME,
    ClipReader,
    Index,
    Member,
    Page,
    Schema,
    Shard,
    SidecarWriter,
    common_shape,
    write_sections,
)
from .._ingest.packing.publishing import Publisher, exclusive
from .._storage import Store, open_store
from .._storage.locations import Location
from .added_arrays import ArrayTar, with_array_tars, write_array_tar
from .clip_source import count_distinct
from .columns import Columns
from .selection import Selection
from .splitting import heritage_of


class _Plan(NamedTuple):
    """Where each member of the saved clips comes from."""

    schema: Schema  # The members that stay where they are, in the source's shards.
    added: tuple[str, ...]  # Arrays that stay where they are, in tars of their own.
    cut: tuple[str, ...]  # Arrays that follow a recording, of which each excerpt's part is written anew.


def save(
    selections: Sequence[Selection],
    columns: Columns,
    out: Location,
    overwrite: bool,
    options: Mapping[str, Any] | None,
) -> Index:
    selections = [selection for selection in selections if len(selection)]
    plan, store = _common_plan(selections, columns), open_store(out, options)
    with exclusive(store), progress_bar() as show:
        publisher = Publisher(store, insist=False)
        _require_room(publisher, overwrite)
        shards: list[Shard] = []
        tars: dict[str, dict[int, ArrayTar | None]] = {name: {} for name in plan.added + plan.cut}
        done, total = 0, sum(map(len, selections))
        for selection in selections:
            with closing(selection.index.store):
                writer = _ShardWriter(selection, plan, store)
                for shard, numbers in _by_shard(selection):
                    entry, arrays = writer.write(shard, numbers)
                    for name, tar in arrays.items():
                        tars[name][len(shards)] = tar
                    shards.append(entry)
                    show("Saving", done := done + len(numbers), total)
        heritage = heritage_of(selections)
        owners = (owner for each in selections for owner in (each.index.location, *each.index.saved_from))
        sections = write_sections(store, plan.schema, shards, heritage)
        index = Index(
            store, INDEX_NAME, plan.schema, tuple(shards), tuple(sections), tuple(dict.fromkeys(owners))
        )
        for name, written in tars.items():
            index = with_array_tars(index, name, written)
        index = replace(index, saved_from=tuple(each for each in index.saved_from if each != index.location))
        leftovers = {name for name in store.names() if name.startswith("saved-")}
        old = publisher.index.files if publisher.index else set()
        publisher.publish(index, leftovers | old | {section.name for section in sections})
    return index


def _require_room(publisher: Publisher, overwrite: bool) -> None:
    folder, old = publisher.store.locate(""), publisher.index
    if not publisher.occupied:
        return
    refuse_if(not (old and old.saved_from), f"{folder} already holds a dataset. Save to another folder.")
    refuse_if(not overwrite, f"{folder} already holds a saved dataset. Say overwrite=True to replace it.")
    assert old
    added = {name for section in old.sections for name in section.annotations}
    streams = (stream.split(":", 2) for section in old.sections for stream in section.columns)
    added |= {parts[-1] for parts in streams if parts[0] == "computed"}
    # The only arrays that a save writes itself are those that it cut by their rate.
    own = {
        name
        for name, tars in old.added_shards.items()
        if any(t and t.name.startswith("arrays/") for t in tars)
    }
    added |= own - old.timings.keys()
    refuse_if(added, f"Replacing {folder} would lose its columns {sorted(added)}. Save to another folder.")


def _common_plan(selections: Sequence[Selection], columns: Columns) -> _Plan:
    refuse_if(not selections, "No clip is chosen. Loosen the filter.")
    plans = []
    for selection in selections:
        source, packed = selection.source, selection.index.schema
        kept = [name for name in source.schema.arrays if name not in columns.left_out]
        cut = tuple(name for name in kept if source.inherits and columns.timing(name))
        schema = source.schema._replace(
            arrays=tuple(name for name in kept if name in packed.arrays and name not in cut),
            label_kind="classes" if columns.multi_hot and source.schema.labels else source.schema.label_kind,
            labels=tuple(columns.label_ids),
        )
        plans.append(_Plan(schema, tuple(name for name in kept if name not in packed.arrays + cut), cut))
        refuse_if(
            plans[-1] != plans[0] or source.is_cut != selections[0].source.is_cut,
            f"{selections[0].index.location} and {source.index.location} differ in their audio, arrays or "
            "kind of clip. Save them apart, and open them as a list.",
        )
    if len(selections) > 1:
        keys = np.concatenate([selection.value_hashes("key") for selection in selections])
        refuse_if(
            count_distinct(keys) < len(keys), "These datasets share keys. Save them apart, or pack a copy."
        )
    if columns.left_out:
        logging.getLogger("wdsaudio").warning(
            f"{sorted(columns.left_out)} run through whole recordings, so their windows and segments are "
            "saved without them. To have them, compute them on the saved dataset."
        )
    return plans[0]


def _by_shard(selection: Selection) -> Iterator[tuple[int, Ints]]:
    numbers = selection.numbers()
    bounds = np.searchsorted(selection.source.stored(numbers), selection.index.starts).tolist()
    return (
        (shard, numbers[start:stop]) for shard, (start, stop) in enumerate(pairwise(bounds)) if stop > start
    )


class _ShardWriter:
    """Writes the sidecars that describe a selection's clips in one shard of its source at a time."""

    def __init__(self, selection: Selection, plan: _Plan, store: Store) -> None:
        self._source, self._index = selection.source, selection.index
        self._plan, self._store = plan, store
        self._reader = ClipReader(selection.index)
        self._digests = selection.lookup("digest") if selection.source.inherits else None

    def write(self, shard: int, numbers: Ints) -> tuple[Shard, dict[str, ArrayTar | None]]:
        plan, source, own = self._plan, self._source, self._index.shards[shard]
        sidecar = SidecarWriter(plan.schema.members)
        added: dict[str, list[tuple[int, Member]]] = {name: [] for name in plan.added}
        cut: dict[str, dict[int, NDArray[Any]]] = {name: {} for name in plan.cut}
        keys: list[str] = []
        rows = source.stored(numbers) - self._index.starts[shard]
        for page_number, run in groupby(range(len(numbers)), (rows // own.page_clips).__getitem__):
            page, at = self._reader.page(shard, int(page_number)), list(run)
            in_page = (rows[at] % own.page_clips).tolist()
            members = {row: self._members(page, row) for row in set(in_page)}
            wholes = {row: self._arrays(page, row) for row in members}
            for number, row, (key, fields, excerpt, digest) in zip(
                numbers[at].tolist(), in_page, self._clips(numbers[at], page, in_page), strict=True
            ):
                sidecar.add(key, fields, _with_digest(members[row], digest), excerpt)
                for name in plan.added:
                    added[name].append(members[row][name])
                for name, whole in wholes[row].items():
                    cut[name][len(keys)] = source.own_array(name, number, whole)
                keys.append(key)
        page_clips = -(-len(keys) // own.pages)
        tars = {name: self._added_tar(name, shard, found, page_clips) for name, found in added.items()}
        for name, arrays in cut.items():
            tars[name] = write_array_tar(self._store, name, keys, page_clips, arrays)
        return self._written(sidecar, own, page_clips), tars

    def _clips(self, numbers: Ints, page: Page, rows: list[int]) -> Iterator[tuple[Any, ...]]:
        """The key and fields of each, and for an excerpt its place in the audio and its own digest."""
        source = self._source
        keys, columns = source.own_rows(numbers, [(page, row) for row in rows])
        if self._plan.schema.label_kind == "classes":
            columns["label"] = [[label] if isinstance(label, str) else label for label in columns["label"]]
        excerpts = digests = [None] * len(keys)
        if source.is_cut:
            parts = *source.spans(numbers)[1:], source.channels(numbers), source.is_tail(numbers)
            excerpts = np.column_stack(parts).tolist()
        if self._digests:
            digests = self._digests(numbers).tolist()
        fields = ({name: values[at] for name, values in columns.items()} for at in range(len(keys)))
        return zip(keys, fields, excerpts, digests, strict=True)

    def _members(self, page: Page, row: int) -> dict[str, tuple[int, Member]]:
        found = {}
        for number, name in enumerate(self._index.members):
            offset, size, *_, first_hash, _, _, peak, digest = page.record(row, number)
            member = Member(size, page.hashes(first_hash, -(-size // CHUNK)))
            if name in self._index.schema.audio:
                member = member._replace(
                    probe=Probe(self._reader.audio(page, row, number)[0], "", peak, digest)
                )
            else:
                member = member._replace(shape=tuple(page.shapes[name][row]))
            found[name] = offset, member
        return found

    def _arrays(self, page: Page, row: int) -> dict[str, NDArray[Any]]:
        return {
            name: self._reader.array(page, row, self._index.members.index(name)) for name in self._plan.cut
        }

    def _added_tar(
        self, name: str, shard: int, members: list[tuple[int, Member]], page_clips: int
    ) -> ArrayTar | None:
        if not (tar := self._index.added_shards[name][shard]):
            return None
        sidecar, shapes = SidecarWriter([name]), [member.shape or () for _, member in members]
        for member in members:
            sidecar.add("", {}, {name: member})
        lengths, dtype = [shape[0] for shape in shapes], self._index.added_form(name)[0]
        return ArrayTar(self._written(sidecar, tar, page_clips), dtype, common_shape(shapes), lengths)

    def _written(self, sidecar: SidecarWriter, tar: Shard, page_clips: int) -> Shard:
        return sidecar.write(
            self._store,
            None,
            name=self._index.store.locate(tar.name),
            size=tar.size,
            checksum=tar.checksum,
            page_clips=page_clips,
        )


def _with_digest(members: dict[str, tuple[int, Member]], digest: int | None) -> dict[str, tuple[int, Member]]:
    if digest is None:
        return members
    name, (offset, member) = next(iter(members.items()))
    assert member.probe
    return members | {name: (offset, member._replace(probe=member.probe._replace(digest=digest)))}
