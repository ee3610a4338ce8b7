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
from .copies import LengthCopy, NumberCopy, TextCopy
from .entries import Schema, Section, Shard
from .kinds import Shape, common_shape, kind_of
from .pages import Page, read_pages

_SECTION_CLIPS = 4_000_000  # Bounds the memory that writing takes.
_READS_AT_ONCE = 8


def write_sections(store: Store, schema: Schema, shards: Sequence[Shard]) -> list[Section]:
    """Write the columns of these shards. Files are named by content, so an append replaces none."""
    sections = []
    builder = _SectionBuilder(schema)
    for pages in sidecars(store, shards):
        builder.add_shard(pages)
        if builder.clips >= _SECTION_CLIPS:
            sections.append(builder.write(store))
            builder = _SectionBuilder(schema)
    return [*sections, builder.write(store)] if builder.clips else sections


def sidecars(store: Store, shards: Sequence[Shard]) -> Iterator[Iterable[Page]]:
    """The pages of each shard, with the values as packed."""

    def fetch(shard: Shard) -> list[Page]:
        return read_checked(lambda _: list(read_pages(store, shard)))

    if store.local:
        yield from (read_pages(store, shard) for shard in shards)
        return
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        for at in range(0, len(shards), _READS_AT_ONCE):
            yield from pool.map(fetch, shards[at : at + _READS_AT_ONCE])


class _SectionBuilder:
    def __init__(self, schema: Schema) -> None:
        self.clips = 0
        self._shards = 0
        self._schema = schema
        self._label_ids = {name: number for number, name in enumerate(schema.labels)}
        self._columns: dict[str, array[int]] = {}
        self._keys = TextCopy("key_text")
        self._copies: dict[str, list[NumberCopy | TextCopy | LengthCopy]] = {}
        self._kinds: dict[str, set[str]] = {}
        self._shapes: dict[str, Shape] = {}

    def add_shard(self, pages: Iterable[Page]) -> None:
        self._shards += 1
        for page in pages:
            for name in ("frames", "rate", "channels") if self._schema.audio else ():
                self._extend(name, page.table[name][:: page.width].tolist())
            self._extend("key", map(value_hash, page.keys))
            self._keys.add(page.keys, {"text"})
            self._add_labels(page)
            for name in dict.fromkeys([*self._kinds, *page.fields]):
                self._add_field(name, page.fields.get(name, [None] * len(page.keys)))
            for name, shapes in page.shapes.items():
                self._add_shapes(name, shapes)
                self._extend(f"length:{name}", iter(page.first_axes[name]))
            self.clips += len(page.keys)

    def _extend(self, name: str, values: Iterable[int]) -> None:
        self._columns.setdefault(name, array(np.dtype(column_type(name)).char)).extend(values)

    def _add_labels(self, page: Page) -> None:
        if self._schema.label_kind == "class":
            self._extend("label", (self._label_ids[name] for name in page.fields["label"]))
        elif self._schema.label_kind == "classes":
            self._extend("label", (self._label_ids[name] for names in page.fields["label"] for name in names))
            self._extend("label_count", map(len, page.fields["label"]))

    def _add_field(self, name: str, values: list[Any]) -> None:
        if name not in self._kinds:
            self._kinds[name] = set()
            self._copies[name] = [
                NumberCopy(f"number:{name}"),
                TextCopy(f"text:{name}"),
                LengthCopy(f"length:{name}"),
            ]
            values = [None] * self.clips + values
        kinds = set(map(kind_of, values))
        self._kinds[name] |= kinds
        self._extend(f"field:{name}", map(value_hash, values))
        self._copies[name] = [copy for copy in self._copies[name] if copy.add(values, kinds - {"missing"})]
        if self._kinds[name] <= {"ints", "floats"}:
            self._add_shapes(name, [[len(value)] for value in values])

    def _add_shapes(self, name: str, shapes: list[list[int]]) -> None:
        self._shapes[name] = common_shape([self._shapes.get(name, shapes[0]), *shapes])

    def _streams(self) -> Iterator[tuple[str, bytes]]:
        for name in list(self._columns):  # Each is let go at once: this is a pack's peak of memory.
            yield (
                name,
                zlib.compress(
                    np.asarray(self._columns.pop(name)).astype(column_type(name), copy=False).data, 1
                ),
            )
        yield from self._keys.streams()
        for copies in self._copies.values():
            for copy in copies:
                yield from copy.streams()

    def _seconds_and_rates(self) -> tuple[float, list[int]]:
        frames, rates = (np.asarray(self._columns.get(column, [])) for column in ("frames", "rate"))
        return round(float((frames / rates).sum()), 3), np.unique(rates).tolist()

    def write(self, store: Store) -> Section:
        seconds, rates = self._seconds_and_rates()
        data = bytearray()
        places = {}
        for name, stream in self._streams():
            places[name] = (len(data), len(stream), xxhash.xxh3_64_hexdigest(stream))
            data += stream
        name = f"columns-{xxhash.xxh3_64_hexdigest(data)}.bin"
        store.write(name, memoryview(data))
        return Section(
            name=name,
            shards=self._shards,
            clips=self.clips,
            seconds=seconds,
            rates=rates,
            fields={name: sorted(kinds) for name, kinds in self._kinds.items()},
            shapes=self._shapes,
            columns=places,
            annotations={},
        )
