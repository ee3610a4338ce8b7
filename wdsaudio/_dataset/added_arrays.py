"""Array columns that are added after the pack: for each shard and column, a plain tar of `.npy` files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.errors import DataError
from .._format import (
    ClipReader,
    Held,
    Index,
    Member,
    Schema,
    Shard,
    SidecarWriter,
    array_bytes,
    common_shape,
    empty_array,
    read_column,
)
from .._format.entries import AddedArray
from .._format.kinds import Shape
from .._format.pages import chunk_hashes
from .._format.streams import with_streams
from .._ingest.packing.assembly import Assembler
from .._ingest.packing.tars import END_OF_TAR, tar_entries
from .._storage import Store

Arrays = Mapping[int, NDArray[Any]]  # By the row of each clip in its shard.


class ArrayTar(NamedTuple):
    """A written tar of one shard's arrays, and what the index must say of them."""

    shard: Shard
    dtype: str
    shape: Shape  # With None for an axis that varies. A clip without an array counts as having length 0.
    lengths: list[int]


def write_array_tar(
    store: Store, name: str, keys: Sequence[str], page_clips: int, arrays: Arrays
) -> ArrayTar:
    """`keys` are those of all the shard's clips. The arrays have one dtype, and there is at least one."""
    dtype = next(iter(arrays.values())).dtype.str
    absent = Member(0, b"", shape=empty_array(dtype, common_shape(a.shape for a in arrays.values())).shape)
    assembler, sidecar = Assembler(Schema((), (name,))), SidecarWriter([name])
    data, shapes = bytearray(), []
    for row, key in enumerate(keys):
        place = 0, absent
        if row in arrays:
            file = array_bytes(arrays[row])
            pieces, (offset,) = tar_entries([(assembler.file_name(key, name, "npy"), file)])
            place = len(data) + offset, Member(len(file), chunk_hashes(file), shape=arrays[row].shape)
            data += b"".join(pieces)
        sidecar.add("", {}, {name: place})  # The shard's own sidecar has the keys.
        shapes.append(place[1].shape or ())
    data += END_OF_TAR.ljust(len(keys) - len(data), b"\0")  # An index is refused if clips outnumber bytes.
    checksum, lengths = xxhash.xxh3_64_hexdigest(data), [shape[0] for shape in shapes]
    # Names follow from the content, so ranks that write at once, or a second time, cannot harm each other.
    content = xxhash.xxh3_64_hexdigest(
        f"{checksum} {name!a} {sorted(arrays)} {len(keys)} {page_clips}".encode()
    )
    stem = f"arrays/{re.sub(r'[^A-Za-z0-9_]', '_', name)[:32]}-{content}"
    store.write(f"{stem}.tar", memoryview(data))
    shard = sidecar.write(
        store, f"{stem}.clips", name=f"{stem}.tar", size=len(data), checksum=checksum, page_clips=page_clips
    )
    return ArrayTar(shard, dtype, common_shape(shapes), lengths)


def shard_keys(index: Index, shard: int) -> list[str]:
    reader = ClipReader(index, fields=(), arrays=())
    return [key for page in range(index.shards[shard].pages) for key in reader.page(shard, page).keys]


def read_array_tar(index: Index, name: str, shard: int) -> dict[int, NDArray[Any]]:
    """The arrays that the clips of a shard have in an added column, by row."""
    if not (name in index.added_shards and index.added_shards[name][shard]):
        return {}
    reader, member = ClipReader(index, fields=(), arrays=[name]), index.members.index(name)
    arrays = {}
    for number in range(index.shards[shard].pages):
        page = reader.page(shard, number)
        start, stop = page.span(file := page.file_of(member))
        held = Held(start, reader.fetch(page, start, stop, file=file))
        for row in np.flatnonzero(page.table["size"][member :: page.width]).tolist():
            try:
                arrays[number * page.shard.page_clips + row] = reader.array(page, row, member, held)
            except DataError as error:
                raise reader.blame(page, row, error) from None
    return arrays


def with_array_tars(index: Index, name: str, tars: Mapping[int, ArrayTar | None]) -> Index:
    """The index in which these shards have these tars for the column, or none."""
    sections, first = [], 0
    for part in index.parts:
        section = part.sections[0]
        new = {at: tars[first + at] for at in range(section.shards) if first + at in tars}
        first += section.shards
        old = section.arrays.get(name)
        shards: list[Shard | None] = list(old.shards) if old else [None] * section.shards
        new = {at: tar for at, tar in new.items() if (tar.shard if tar else None) != shards[at]}
        if not new:
            sections.append(section)
            continue
        is_kept = any(shard for at, shard in enumerate(shards) if at not in new)
        forms = [(tar.dtype, tar.shape) for tar in new.values() if tar]
        forms += [(old.dtype, section.shapes[name])] if old and (is_kept or not forms) else []
        lengths = read_column(part, f"length:{name}")
        for at, tar in new.items():
            shards[at] = tar.shard if tar else None
            lengths[part.starts[at] : part.starts[at + 1]] = tar.lengths if tar else 0
        if shape := common_shape(shape for _, shape in forms):
            shape[0] = None if np.ptp(lengths) else int(lengths[0])
        section = with_streams(part, section, {f"length:{name}": lengths})
        added = AddedArray(forms[0][0], tuple(shards))
        sections.append(
            section._replace(arrays=section.arrays | {name: added}, shapes=section.shapes | {name: shape})
        )
    return index if tuple(sections) == index.sections else replace(index, sections=tuple(sections))
