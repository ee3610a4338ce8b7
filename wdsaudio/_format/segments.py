"""Building the column files and their summaries from finished sidecars."""

import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xxhash

from .._storage import Store
from .checks import read_checked
from .columns import column_type, value_hash
from .entries import Schema, Segment, Shard
from .pages import Page, read_pages

Shape = list[int | None] | None
_SEGMENT_CLIPS = 4_000_000  # Bounds the memory that writing takes.
_READS_AT_ONCE = 8


def write_segments(store: Store, schema: Schema, shards: Sequence[Shard]) -> list[Segment]:
    """Write the columns of these shards. Files are named by content, so an append replaces none."""
    segments = []
    builder = _SegmentBuilder(schema)
    for pages in _sidecars(store, shards):
        builder.add_shard(pages)
        if builder.clips >= _SEGMENT_CLIPS:
            segments.append(builder.write(store))
            builder = _SegmentBuilder(schema)
    return [*segments, builder.write(store)] if builder.clips else segments


def common_shape(shapes: Iterable[Sequence[int | None] | None]) -> Shape:
    """The shape that all have, with None for an axis that varies; None if their axis counts differ."""
    distinct = {None if shape is None else tuple(shape) for shape in shapes}
    known = [shape for shape in distinct if shape is not None]
    if None in distinct or len({len(shape) for shape in known}) != 1:
        return None
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known, strict=True)]


def _sidecars(store: Store, shards: Sequence[Shard]) -> Iterator[Iterable[Page]]:
    def fetch(shard: Shard) -> list[Page]:
        return read_checked(lambda _: list(read_pages(store, shard)))

    if store.local:
        yield from (read_pages(store, shard) for shard in shards)
        return
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        for at in range(0, len(shards), _READS_AT_ONCE):
            yield from pool.map(fetch, shards[at : at + _READS_AT_ONCE])


def _kind(value: Any) -> str:
    if isinstance(value, list):
        kinds = set(map(_kind, value))
        return "ints" if kinds <= {"int"} else "floats" if kinds <= {"int", "float"} else "other"
    if type(value) is int:
        return "int" if -(2**63) <= value < 2**63 else "other"
    return {str: "text", float: "float", bool: "bool", type(None): "missing"}.get(type(value), "other")


class _SegmentBuilder:
    def __init__(self, schema: Schema) -> None:
        self.clips = 0
        self._shards = 0
        self._schema = schema
        self._label_ids = {name: number for number, name in enumerate(schema.labels)}
        self._columns: dict[str, array[int]] = {}
        self._kinds: dict[str, set[str]] = {}
        self._shapes: dict[str, Shape] = {}

    def add_shard(self, pages: Iterable[Page]) -> None:
        self._shards += 1
        for page in pages:
            for name in ("frames", "rate", "channels"):
                self._extend(name, page.table[name][:: page.width].tolist())
            self._extend("key", map(value_hash, page.keys))
            self._add_labels(page)
            for name in dict.fromkeys([*self._kinds, *page.fields]):
                self._add_field(name, page.fields.get(name, [None] * len(page.keys)))
            for name, shapes in page.shapes.items():
                self._add_shapes(name, shapes)
            self.clips += len(page.keys)

    def _extend(self, name: str, values: Iterable[int]) -> None:
        self._columns.setdefault(name, array("Q")).extend(values)

    def _add_labels(self, page: Page) -> None:
        if self._schema.label_kind == "class":
            self._extend("label", (self._label_ids[name] for name in page.fields["label"]))
        elif self._schema.label_kind == "classes":
            self._extend("label", (self._label_ids[name] for names in page.fields["label"] for name in names))
            self._extend("label_count", map(len, page.fields["label"]))

    def _add_field(self, name: str, values: list[Any]) -> None:
        if name not in self._kinds:
            self._kinds[name] = {"missing"} if self.clips else set()
            self._extend(f"field:{name}", [0] * self.clips)
        self._kinds[name].update(map(_kind, values))
        self._extend(f"field:{name}", map(value_hash, values))
        if self._kinds[name] <= {"ints", "floats"}:
            self._add_shapes(name, [[len(value)] for value in values])

    def _add_shapes(self, name: str, shapes: list[list[int]]) -> None:
        self._shapes[name] = common_shape([self._shapes.get(name, shapes[0]), *shapes])

    def write(self, store: Store) -> Segment:
        columns = {name: np.frombuffer(values, np.uint64) for name, values in self._columns.items()}
        data = bytearray()
        places = {}
        for name, values in columns.items():
            part = zlib.compress(values.astype(column_type(name)).tobytes(), 1)
            places[name] = (len(data), len(part), xxhash.xxh3_64_hexdigest(part))
            data += part
        name = f"columns-{xxhash.xxh3_64_hexdigest(data)}.bin"
        store.write(name, bytes(data))
        return Segment(
            name=name,
            shards=self._shards,
            clips=self.clips,
            seconds=round(float((columns["frames"] / columns["rate"]).sum()), 3),
            rates=np.unique(columns["rate"]).tolist(),
            fields={name: sorted(kinds) for name, kinds in self._kinds.items()},
            shapes=self._shapes,
            columns=places,
        )
