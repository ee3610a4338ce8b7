"""The current values of a field for all clips of a dataset, each section's from the cheapest place.

That is its annotation if it has one, else the copy in its columns file, else its sidecars.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import arrow
from .annotations import read_annotation
from .arrow import Values
from .columns import read_stream
from .index import Index
from .pages import Page
from .sections import sidecars


def read_values(index: Index, field: str | None) -> Values:
    """The field's value for each clip, or the keys for None."""
    return arrow.joined([_keys(part) if field is None else _values(part, field) for part in index.parts])


def derived_column(part: Index, name: str) -> NDArray[Any]:
    """What the columns file of this one section would hold under `name`, had it been packed today."""
    role, _, field = name.partition(":")
    if field in part.schema.arrays:
        return np.array([length for page in _pages(part) for length in page.first_axes[field]])
    values = _values(part, field or "label")
    if role == "field":
        return arrow.hashes(values)
    return arrow.label_ids(values, part.schema.labels) if role == "label" else arrow.lengths(values)


def _keys(part: Index) -> Values:
    if "key_text" in part.sections[0].columns:
        return _texts(part, "key_text")
    return _from_sidecars(part, lambda page: page.keys)


def _values(part: Index, field: str) -> Values:
    section = part.sections[0]
    if field in section.annotations:
        return read_annotation(part.store, section.annotations[field])
    type = arrow.type_of(set(section.fields.get(field, ())))
    if type == pa.null():
        return pa.chunked_array([pa.nulls(section.clips)])
    if f"number:{field}" in section.columns and type != arrow.JSON:
        numbers = np.frombuffer(read_stream(part, section, f"number:{field}"), "<f8")
        return pa.chunked_array([pa.array(numbers, from_pandas=True).cast(type)])
    if f"text:{field}" in section.columns:
        return _texts(part, f"text:{field}")
    return _from_sidecars(part, lambda page: page.fields.get(field) or [None] * len(page.keys))


def _texts(part: Index, name: str) -> Values:
    data = read_stream(part, part.sections[0], name)
    sizes = np.frombuffer(data, "<i8", part.clips)
    offsets = np.concatenate([[0], sizes.clip(0).cumsum()])
    buffers = (np.packbits(sizes >= 0, bitorder="little"), offsets, memoryview(data)[sizes.nbytes :])
    array = pa.Array.from_buffers(arrow.TEXT, len(sizes), list(map(pa.py_buffer, buffers)))
    array.validate(full=True)
    return pa.chunked_array([array])


def _pages(part: Index) -> Iterator[Page]:
    return (page for pages in sidecars(part.store, part.shards) for page in pages)


def _from_sidecars(part: Index, values_in: Callable[[Page], list[Any]]) -> Values:
    shards = sidecars(part.store, part.shards)
    return arrow.joined(
        [arrow.from_python([v for page in pages for v in values_in(page)]) for pages in shards]
    )
