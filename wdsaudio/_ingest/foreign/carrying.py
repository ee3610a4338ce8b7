"""What an earlier index knows and the tars do not, carried into a new index of them.

That is its class ids, its annotated and computed columns, and what keeps its splits as they are. The earlier
index is the one that is being replaced, or the one beside tars that `pack` wrote.
"""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base.errors import DataError, Error, NotFoundError, SettingsError
from ..._base.hashing import Ints
from ..._base.wording import command
from ..._format import Index, Schema, Section, Shard, open_index, value_hash, write_sections
from ..._format.entries import AddedArray
from ..._format.streams import read_numbers, with_streams
from ..._storage import Store, open_store, split
from ..packing.keys import earlier_equals
from ..packing.publishing import PART_FOLDER

logger = logging.getLogger("wdsaudio")
_TAR_IN_KEY = re.compile(r"^.*\.tar/")  # Whether a key has it depends on the other tars of its index.


def indexes_beside(tars: Iterable[str], options: Mapping[str, Any] | None) -> list[Index]:
    """The datasets in these tars' folders. A part's tars belong to the dataset one folder up."""
    found = []
    folders = (split(tar)[0] for tar in tars)
    for folder in dict.fromkeys(split(f)[0] if PART_FOLDER.fullmatch(split(f)[1]) else f for f in folders):
        with suppress(Error):
            found.append(open_index(open_store(folder, options)))
    return found


def new_index(
    store: Store,
    name: str,
    schema: Schema,
    shards: Sequence[Shard],
    beside: Sequence[Index],
    old: Index | None,
) -> Index:
    """Writes the columns of these shards, with all that `old`, and else the indexes `beside`, add to them."""
    earlier = [index for index in beside if not old or index.location != old.location] + [old] * bool(old)
    # Sections end where they did: a split is fitted to the first, and `compute` keeps its record by section.
    checksums, sections, start = [shard.checksum for shard in shards], [], 0
    for part in next((index.parts for index in reversed(earlier) if index), []):
        end = start + len(part.shards)
        if sorted(shard.checksum for shard in part.shards) != sorted(checksums[start:end]):
            break
        sections += write_sections(store, schema, shards[start:end])
        start = end
    sections += write_sections(store, schema, shards[start:])
    index = Index(store, name, schema, tuple(shards), tuple(sections))
    for other in filter(None, earlier):
        if other is old:
            _require_same_tars(index, other)
        if not set(checksums).isdisjoint(shard.checksum for shard in other.shards):
            index = _with_split_basis(_with_arrays(index, other), other)
        index = _with_annotations(index, other, is_replaced=other is old)
    return index


def with_earlier_ids(schema: Schema, earlier: Index) -> Schema:
    """Classes keep their ids, and new ones follow. Another column shares no name, and starts afresh."""
    known = earlier.schema.labels
    are_ids = all(names == tuple(map(str, range(len(names)))) for names in (known, schema.labels))
    shared = set(known) & set(schema.labels)
    if not all(name.isdecimal() for name in known + schema.labels):  # Numerals then only fill gaps.
        shared = {name for name in shared if not name.isdecimal()}
    if are_ids or not shared:
        return schema
    return schema._replace(labels=tuple(dict.fromkeys(known + schema.labels)))


def _with_split_basis(index: Index, earlier: Index) -> Index:
    names = [name for name in earlier.sections[0].columns if name.startswith(("basis:", "alias:"))]
    first = _with_streams(index, index.sections[0], earlier.parts[0], names)
    return replace(index, sections=(first, *index.sections[1:]))


def _with_streams(index: Index, section: Section, old: Index, names: list[str]) -> Section:
    with suppress(DataError, NotFoundError):  # The index may be made again because that file is lost.
        return with_streams(
            index, section, {name: read_numbers(old, old.sections[0], name) for name in names}
        )
    return section


def _with_arrays(index: Index, earlier: Index) -> Index:
    """Computed arrays lie in tars of their own, a row for each clip of a shard. Those stay where they are."""

    def moved(shard: Shard | None) -> Shard | None:
        if shard and index.location != earlier.location:
            return shard._replace(
                name=earlier.store.locate(shard.name), sidecar=earlier.store.locate(shard.sidecar)
            )
        return shard

    sections = []
    for part in index.parts:
        section = part.sections[0]
        for old in earlier.parts:
            theirs, places = old.sections[0], {shard.checksum: at for at, shard in enumerate(old.shards)}
            found = [places.get(shard.checksum) for shard in part.shards]
            if found == [None] * len(found):
                continue
            section = section._replace(timings=section.timings | theirs.timings)
            if [shard.id for shard in part.shards] == [shard.id for shard in old.shards]:
                records = [name for name in theirs.columns if name.startswith("computed:")]
                section = _with_streams(index, section, old, records)
            for shard, at in zip(part.shards, found, strict=True):
                if theirs.arrays and at is not None and shard.id != old.shards[at].id:
                    raise SettingsError(
                        f"The clips of {shard.name} would not be those for which {sorted(theirs.arrays)} "
                        f"were computed. Index it with the options that made {earlier.location}, or copy "
                        "the tars to another folder and index them there."
                    )
            for name, (dtype, shards) in theirs.arrays.items():
                had = section.arrays[name].shards if name in section.arrays else [None] * len(found)
                now = tuple(
                    kept if at is None else moved(shards[at]) for kept, at in zip(had, found, strict=True)
                )
                shape = theirs.shapes.get(name)
                if shape and (None in now or section.shapes.get(name, shape) != shape):
                    shape = [None, *shape[1:]]
                section = section._replace(
                    arrays=section.arrays | {name: AddedArray(dtype, now)},
                    shapes=section.shapes | {name: shape},
                )
        sections.append(section)
    return replace(index, sections=tuple(sections))


def _with_annotations(index: Index, earlier: Index, is_replaced: bool) -> Index:
    """Writes the annotated values of those clips that `earlier` has too."""
    annotated = [part for part in earlier.parts if part.sections[0].annotations]
    if not annotated:
        return index
    from ..._format import arrow  # These need pyarrow, which is slow to import.
    from ..._format.annotations import read_annotation
    from ..._format.values import read_values, with_annotation

    parts = index.parts
    sections, labelled, lost = list(index.sections), 0, sum(part.clips for part in annotated)
    identities = [_identities(part, arrow.to_python(read_values(part, None))) for part in parts]
    for old in annotated:
        theirs = _identities(old, _annotated_keys(old))
        for number, ours in enumerate(identities):
            _, here, there = np.intersect1d(ours, theirs, return_indices=True)
            lost -= len(here)
            sources = np.arange(len(ours))
            sources[here] = len(ours) + there
            for name, annotation in old.sections[0].annotations.items() if len(here) else ():
                part = replace(parts[number], sections=(sections[number],))
                present = read_values(part, name)
                values = arrow.joined([present, read_annotation(old.store, annotation)]).take(sources)
                sections[number] = with_annotation(part, name, values)
                labelled += len(here) * (name == "label")
    if lost and is_replaced:
        logger.warning(
            f"{lost:,} annotated clips are not in the new index. Their values stay in {_files(earlier)}."
        )
    schema = _with_annotated_labels(index, earlier, labelled) if labelled else index.schema
    return replace(index, schema=schema, sections=tuple(sections))


def _identities(part: Index, keys: Sequence[str]) -> Ints:
    """A number for each clip, from its tar's content and its key."""
    tars = np.repeat([np.uint64(int(shard.checksum, 16)) for shard in part.shards], part.of_shards("clips"))
    found = tars ^ np.fromiter((value_hash(_TAR_IN_KEY.sub("", key)) for key in keys), np.uint64, len(keys))
    identities: Ints = (found + earlier_equals(found)).view(np.int64)
    return identities


def _annotated_keys(part: Index) -> list[str]:
    """From an annotation's own file, since the index may be made again because its other files are lost."""
    import pyarrow
    import pyarrow.parquet

    from ..._format.annotations import read_annotation

    annotation = next(iter(part.sections[0].annotations.values()))
    read_annotation(part.store, annotation)  # It checks the file.
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(part.store.read(annotation.name)))
    keys: list[str] = file.read(["key"]).column(0).to_pylist()
    return keys


def _require_same_tars(index: Index, earlier: Index) -> None:
    checksums = {index.store.locate(shard.name): shard.checksum for shard in index.shards}
    for part in earlier.parts:
        for shard in part.shards if part.sections[0].annotations or part.sections[0].arrays else ():
            if checksums.get(tar := earlier.store.locate(shard.name), shard.checksum) != shard.checksum:
                raise SettingsError(
                    f"{tar} has changed since its clips were annotated, so those values may not fit it. "
                    f"{_elsewhere(earlier)}"
                )


def _with_annotated_labels(index: Index, earlier: Index, labelled: int) -> Schema:
    new, old = index.schema, earlier.schema
    has_labels = any("label" in section.fields for section in index.sections)
    are_alike = new.label_kind == old.label_kind and not (
        old.labels and set(old.labels).isdisjoint(new.labels)
    )
    if not (are_alike if has_labels else labelled == index.clips):
        raise SettingsError(
            f"The labels in {earlier.location} were annotated, and do not fit the labels or the clips of the "
            f"new index. {_elsewhere(earlier)}"
        )
    return new._replace(label_kind=old.label_kind, labels=tuple(dict.fromkeys(new.labels + old.labels)))


def _elsewhere(earlier: Index) -> str:
    return f"Index into another folder, and there give {command('annotate')} what holds of {_files(earlier)}."


def _files(index: Index) -> str:
    return ", ".join(file.name for section in index.sections for file in section.annotations.values())
