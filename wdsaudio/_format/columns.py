"""Dataset-wide columns: one number a clip, for choosing and batching clips without touching a tar.

"label" holds class ids, with "label_count" of them a clip; "key" and "field:NAME" hold `value_hash` of the
value; "length:NAME" holds the length of a list, or of an array's first axis.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .index import Index
from .pages import pages_of
from .streams import read_numbers, stream_type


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
