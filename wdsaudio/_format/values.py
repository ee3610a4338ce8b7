"""The current values of a field for all clips of a dataset, each section's from the cheapest place.

That is its annotation if it has one, else the copy in its columns file, else its sidecars.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import arrow
from .annotations import read_annotation, write_annotation
from .arrow import Values
from .entries import Section
from .index import Index
from .pages import Page, sidecars
from .streams import read_stream


def read_values(index: Index, field: str | None) -> Values:
    """The field's value for each clip, or the keys for None."""
    return read_fields(index, [field])[0]


def read_fields(index: Index, fields: Sequence[str | None]) -> list[Values]:
    """The values of several fields, for which the sidecars are read at most once."""
    sections = [_section_values(part, fields) for part in index.parts]
    return [arrow.joined(pieces) for pieces in zip(*sections, strict=True)]


def with_annotation(part: Index, name: str, values: Values) -> Section:
    """The part's one section, with these values for all its clips."""
    section, keys = part.sections[0], read_values(part, None)
    shapes = {other: shape for other, shape in section.shapes.items() if other != name}
    if shape := arrow.shape_in(values):
        shapes[name] = shape
    return section._replace(
        fields=section.fields | {name: sorted(arrow.kinds_in(values))},
        shapes=shapes,
        annotations=section.annotations | {name: write_annotation(part.store, name, keys, values)},
    )


def derived_column(part: Index, role: str, field: str) -> NDArray[Any]:
    """What the columns file of this one section would hold of the field, had it been packed today."""
    values = read_values(part, field)
    if role == "field":
        return arrow.hashes(values)
    return arrow.label_ids(values, part.schema.labels) if role == "label" else arrow.lengths(values)


def _section_values(part: Index, fields: Sequence[str | None]) -> list[Values]:
    found = {field: _without_sidecars(part, field) for field in fields}
    pieces: dict[str | None, list[Values]] = {field: [] for field, values in found.items() if values is None}
    for shard in sidecars(part.store, part.shards) if pieces else ():
        pages = list(shard)
        for field, own in pieces.items():
            own.append(arrow.from_python([value for page in pages for value in _in_page(page, field)]))
    return [arrow.joined(pieces[field]) if field in pieces else found[field] for field in fields]


def _in_page(page: Page, field: str | None) -> list[Any]:
    return page.keys if field is None else page.fields.get(field) or [None] * len(page.keys)


def _without_sidecars(part: Index, field: str | None) -> Values | None:
    section = part.sections[0]
    if field is None:
        return _texts(part, "key_text") if "key_text" in section.columns else None
    if field in section.annotations:
        return read_annotation(part.store, section.annotations[field])
    type = arrow.type_of(set(section.fields.get(field, ())))
    if type == pa.null():
        return pa.chunked_array([pa.nulls(section.clips)])
    if f"number:{field}" in section.columns and type != arrow.JSON:
        numbers = np.frombuffer(read_stream(part, section, f"number:{field}"), "<f8")
        return pa.chunked_array([pa.array(numbers, from_pandas=True).cast(type)])
    return _texts(part, f"text:{field}") if f"text:{field}" in section.columns else None


def _texts(part: Index, name: str) -> Values:
    data = read_stream(part, part.sections[0], name)
    sizes = np.frombuffer(data, "<i8", part.clips)
    offsets = np.concatenate([[0], sizes.clip(0).cumsum()])
    buffers = (np.packbits(sizes >= 0, bitorder="little"), offsets, memoryview(data)[sizes.nbytes :])
    array = pa.Array.from_buffers(arrow.TEXT, len(sizes), list(map(pa.py_buffer, buffers)))
    array.validate(full=True)
    return pa.chunked_array([array])
