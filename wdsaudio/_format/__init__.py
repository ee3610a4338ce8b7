"""The stored format: `index.json`, a sidecar of pages for each shard, and dataset-wide columns."""

from .arrays import load_array, view_array
from .checks import read_checked
from .columns import read_column, value_hash
from .entries import Schema, Section, Shard
from .index import INDEX_NAME, Index, open_index, write_index
from .kinds import common_shape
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
from .sections import write_sections

__all__ = [
    "BLOCK_BYTES",
    "CHUNK",
    "INDEX_NAME",
    "RECORD",
    "ClipReader",
    "Held",
    "Index",
    "Member",
    "Page",
    "Schema",
    "Section",
    "Shard",
    "SidecarWriter",
    "array_member",
    "audio_member",
    "common_shape",
    "load_array",
    "open_index",
    "read_checked",
    "read_column",
    "read_pages",
    "value_hash",
    "view_array",
    "write_index",
    "write_sections",
]
