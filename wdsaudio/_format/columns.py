"""Dataset-wide columns: one number a clip, for choosing and batching clips without touching a shard.

A column is a zlib stream of little-endian numbers inside a section's file. "label" holds ids, with
"label_count" of them a clip; "key" and "field:NAME" hold `value_hash` of the value; "length:NAME" holds the
length of a list, or of an array's first axis. The module `copies` describes the other streams.
"""

import zlib
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._base.errors import DataError, NotFoundError
from .._base.wording import command
from .checks import read_checked
from .entries import Section
from .index import Index

_TYPES = {"frames": "<u4", "rate": "<u4", "channels": "<u2", "label": "<i4", "label_count": "<u2"}


def column_type(name: str) -> str:
    return _TYPES.get(name, "<u8")


def value_hash(value: object) -> int:
    """Hashes the value's text, so that the speaker 7 equals the speaker "7". A missing value is 0."""
    return 0 if value is None else xxhash.xxh3_64_intdigest(str(value).encode(errors="surrogatepass"))


def read_column(index: Index, name: str) -> NDArray[Any]:
    """The column's current numbers, with zeros for sections that lack it."""
    if name == "label":
        return np.concatenate([_read_part(part, name) for part in index.parts])
    column = np.zeros(index.clips, column_type(name))
    at = 0
    for number, section in enumerate(index.sections):
        if _is_derived(section, name):
            column[at : at + section.clips] = _read_part(index.parts[number], name)
        elif name in section.columns:
            column[at : at + section.clips] = np.frombuffer(read_stream(index, section, name), column.dtype)
        at += section.clips
    return column


def _is_derived(section: Section, name: str) -> bool:
    """Whether the column must be worked out from a field's values, since they changed or it is not stored."""
    role, _, field = name.partition(":")
    if role in ("label", "label_count"):
        return "label" in section.annotations
    return (bool(field) and field in section.annotations) or (
        role == "length" and name not in section.columns
    )


def _read_part(part: Index, name: str) -> NDArray[Any]:
    if _is_derived(part.sections[0], name):
        from .values import derived_column  # Needs pyarrow, which is slow to import.

        return derived_column(part, name).astype(column_type(name), copy=False)
    return np.frombuffer(read_stream(part, part.sections[0], name), column_type(name))


def read_stream(index: Index, section: Section, name: str) -> bytes:
    """One column of the section's file, as it was packed. If it has two streams, they are joined."""
    offset, size, checksum = section.columns[name]
    location = index.store.locate(section.name)
    cure = f"Restore the file, or index the shards again with {command('index')}."

    def attempt(_: bool) -> bytes:
        try:
            data = index.store.read(section.name, offset, offset + size)
        except NotFoundError:
            raise NotFoundError(f"{location} does not exist, and the index needs it. {cure}") from None
        if xxhash.xxh3_64_hexdigest(data) != checksum:
            raise DataError(f"{location}: the column {name!r} does not match its checksum. {cure}")
        first = zlib.decompressobj()
        return first.decompress(data) + (zlib.decompress(first.unused_data) if first.unused_data else b"")

    return read_checked(attempt)
