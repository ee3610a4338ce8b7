"""A second edition of a sidecar, in which some records have gained a seek table.

The shard keeps its id, since its clips are the same, and so saved states and cached audio stay good.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import xxhash

from .._audio import AudioLayout
from .._base.errors import DataError
from .._storage import Store
from .entries import Shard
from .index import MAX_PAGE_BYTES
from .pages import _COUNTS, _HEADER_BYTES, RECORD


def revised_body(page: bytes | memoryview, layouts: Mapping[int, AudioLayout]) -> bytes:
    """A page without its checksum and padding, with new layouts for the records of these numbers."""
    records, hashes, words, text = _COUNTS.unpack_from(page, 8)
    table = np.frombuffer(page, RECORD, records, _HEADER_BYTES).copy()
    at = _HEADER_BYTES + table.nbytes + 8 * hashes
    old = np.frombuffer(page, "<u4", words, at)
    seeks = [old[first : first + count] for first, count in table[["first_seek", "seek_words"]].tolist()]
    for number, layout in layouts.items():
        table["codec"][number], table["detail"][number] = layout.codec, layout.detail
        seeks[number] = np.asarray(layout.seek, "<u4")
    table["seek_words"] = list(map(len, seeks))
    table["first_seek"] = np.cumsum(table["seek_words"]) - table["seek_words"]
    counts = _COUNTS.pack(records, hashes, table["seek_words"].sum(), text)
    end = at + old.nbytes
    return b"".join(
        [counts, table.tobytes(), page[at - 8 * hashes : at], *map(bytes, seeks), page[end : end + text]]
    )


def write_revised(store: Store, shard: Shard, bodies: Sequence[bytes]) -> Shard:
    # The disk cache tells the editions of a page apart by their size, so it must grow.
    size = max(shard.page_size + 1, 8 + max(map(len, bodies)))
    if size > MAX_PAGE_BYTES:
        raise DataError(
            f"With seek tables, a page of {shard.name} would pass {MAX_PAGE_BYTES:,} bytes. Pack it again."
        )
    data = bytearray()
    for number, body in enumerate(bodies):
        padded = body.ljust(size - 8, b"\0")
        data += (
            xxhash.xxh3_64_intdigest(padded, seed=int(shard.id, 16) ^ number).to_bytes(8, "little") + padded
        )
    name = f"{shard.first_sidecar.removesuffix('.clips')}.{xxhash.xxh3_64_hexdigest(data)}.clips"
    store.write(name, bytes(data))
    return shard._replace(sidecar=name, page_size=size)
