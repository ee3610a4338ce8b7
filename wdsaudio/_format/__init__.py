"""The stored format: `index.json`, a sidecar of pages for each shard, and dataset-wide columns."""

from .arrays import array_bytes, empty_array, header_of, load_array, view_array
from .checks import read_checked
from .columns import block_bounds, read_column
from .entries import Schema, Section, Shard, Timing
from .index import INDEX_NAME, Index, check_not_replaced, open_index, write_index
from .kinds import common_shape, value_hash
from .pages import (
    BLOCK_BYTES,
    CHUNK,
    RECORD,
    Member,
    Page,
    SidecarWriter,
    array_member,
    audio_member,
    read_pages,
)
from .reader import ClipReader, Held
from .sections import Heritage, write_sections
from .streams import read_stream

__all__ = [
    "BLOCK_BYTES",
    "CHUNK",
    "INDEX_NAME",
    "RECORD",
    "ClipReader",
    "Held",
    "Heritage",
    "Index",
    "Member",
    "Page",
    "Schema",
    "Section",
    "Shard",
    "SidecarWriter",
    "Timing",
    "array_bytes",
    "array_member",
    "audio_member",
    "block_bounds",
    "check_not_replaced",
    "common_shape",
    "empty_array",
    "header_of",
    "load_array",
    "open_index",
    "read_checked",
    "read_column",
    "read_pages",
    "read_stream",
    "value_hash",
    "view_array",
    "write_index",
    "write_sections",
]
