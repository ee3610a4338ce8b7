"""Dataset-wide columns: one number a clip or block, for choosing and batching without touching a tar.

"label" holds class ids, with "label_count" of them a clip; "key" and "field:NAME" hold `value_hash` of the
value; "length:NAME" holds the length of a list, or of an array's first axis.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.hashing import Ints
from .index import Index
from .pages import BLOCK_BYTES, pages_of
from .streams import read_numbers, stream_type

_FEWEST_BLOCKS = 256


def read_column(index: Index, name: str) -> NDArray[Any]:
    """The column's current numbers, with zeros for sections that lack it."""
    return np.concatenate([_read_section(part, name) for part in index.parts])


def _read_section(part: Index, name: str) -> NDArray[Any]:
    """A column that has changed since the pack, or that the file lacks, is worked out from the values."""
    section, dtype = part.sections[0], stream_type(name)
    role, _, field = name.partition(":")
    field = "label" if role in ("label", "label_count") else field
    is_annotated = role in ("field", "length", "label", "label_count") and field in section.annotations
    if name in section.columns and not is_annotated:
        return read_numbers(part, section, name)
    if name == "digest":
        return np.concatenate([page.table["digest"][:: page.width] for page in pages_of(part)])
    if role == "length" and field in part.schema.arrays:
        return np.array([length for page in pages_of(part) for length in page.first_axes[field]], dtype)
    if is_annotated or (role == "length" and field in section.fields):
        from .values import derived_column  # Needs pyarrow, which is slow to import.

        return derived_column(part, role, field).astype(dtype, copy=False)
    return np.zeros(section.clips, dtype)


def block_bounds(index: Index) -> Ints:
    """The first clip of each block, then the total.

    A block is a run of neighbouring clips that an epoch shuffles and one request reads: a page of the index.
    A small dataset has smaller ones, so that every rank still gets many.
    """
    page_clips = index.of_shards("page_clips")
    pieces = max(1, _FEWEST_BLOCKS * BLOCK_BYTES // index.size)
    block_clips = -(-page_clips // pieces)
    starts = np.array(index.starts)
    counts = -(-np.diff(starts) // block_clips)
    bounds = np.arange(counts.sum() + 1)
    bounds[:-1] *= np.repeat(block_clips, counts)
    bounds[:-1] += np.repeat(starts[:-1] - (np.cumsum(counts) - counts) * block_clips, counts)
    bounds[-1] = starts[-1]
    return bounds
