"""Dataset-wide columns: one value a clip, for choosing and batching clips without touching a shard.

A column is a zlib stream of little-endian numbers inside a segment's file. "label" holds ids, with
"label_count" of them a clip; "key" and "field:NAME" hold `value_hash` of the value.
"""

import zlib
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.errors import DataError
from .checks import read_checked
from .entries import Segment
from .index import Index

_TYPES = {"frames": "<u4", "rate": "<u4", "channels": "<u2", "label": "<i4", "label_count": "<u2"}


def column_type(name: str) -> str:
    return _TYPES.get(name, "<u8")


def value_hash(value: object) -> int:
    """Hashes the value's text, so that the speaker 7 equals the speaker "7". A missing value is 0."""
    return 0 if value is None else xxhash.xxh3_64_intdigest(str(value).encode(errors="surrogatepass"))


def read_column(index: Index, name: str) -> NDArray[Any]:
    if name == "label":
        return np.concatenate([_read_part(index, segment, name) for segment in index.segments])
    column = np.zeros(index.clips, column_type(name))
    at = 0
    for segment in index.segments:
        if name in segment.columns:
            column[at : at + segment.clips] = _read_part(index, segment, name)
        at += segment.clips
    return column


def _read_part(index: Index, segment: Segment, name: str) -> NDArray[Any]:
    offset, size, checksum = segment.columns[name]

    def attempt(_: bool) -> NDArray[Any]:
        data = index.store.read(segment.name, offset, offset + size)
        if xxhash.xxh3_64_hexdigest(data) != checksum:
            raise DataError(
                f"{index.store.locate(segment.name)}: the column {name!r} does not match its checksum. "
                "Restore the file, or index the shards again with `wdsaudio index`."
            )
        return np.frombuffer(zlib.decompress(data), column_type(name))

    return read_checked(attempt)
