"""Building the column files and their summaries from finished sidecars."""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._storage import Store
from .entries import Schema, Section, Shard, Timing
from .kinds import Shape, common_shape, kind_of, value_hash
from .pages import Page, sidecars
from .streams import LengthCopy, NumberCopy, TextCopy, compressed, stream_type, write_streams

_SECTION_CLIPS = 4_000_000  # Bounds the memory that writing takes.
_REPEAT_SUFFIX = re.compile(r"~[0-9]+$")


class Heritage(NamedTuple):
    """What a copy takes over from its source beside the clips. It goes into the copy's first section."""

    streams: Mapping[str, NDArray[Any]]
    timings: dict[str, Timing]


def write_sections(
    store: Store, schema: Schema, shards: Sequence[Shard], heritage: Heritage | None = None
) -> list[Section]:
    """Write the columns of these shards. Files are named by content, so an append replaces none."""
    sections = []
    builder = _SectionBuilder(schema, heritage)
    for pages in sidecars(store, shards):
        builder.add_shard(pages)
        if builder.clips >= _SECTION_CLIPS:
            sections.append(builder.write(store))
            builder = _SectionBuilder(schema)
    return [*sections, builder.write(store)] if builder.clips else sections


def _file_id(page: Page, row: int, digest: int) -> int:
    """Equal for clips that a split by key must keep together."""
    key, fields = page.keys[row], page.fields
    if "recording" in fields and key.startswith(f"{fields['recording'][row]}@"):  # An exported window.
        return value_hash(fields["recording"][row])
    if "turn" in fields and "dialogue" in fields and fields["dialogue"][row] is not None:
        return value_hash(fields["dialogue"][row])
    # Rows that list one file have the same audio, and the same path or else the same id.
    path = page.fields["path"][row] if digest and "path" in page.fields else None
    return value_hash(path or _REPEAT_SUFFIX.sub("", key)) ^ digest


class _SectionBuilder:
    """Collects the streams and the summary of one section, page by page."""

    def __init__(self, schema: Schema, heritage: Heritage | None = None) -> None:
        self._heritage = heritage or Heritage({}, {})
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
            self._add_audio(page)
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
        self._columns.setdefault(name, array(np.dtype(stream_type(name)).char)).extend(values)

    def _add_audio(self, page: Page) -> None:
        names = ("frames", "rate", "channels", "digest") if self._schema.audio else ()
        columns = {name: page.table[name][:: page.width].tolist() for name in names}
        if page.excerpts:
            columns["origin"], columns["frames"], channels, columns["tail"] = zip(*page.excerpts, strict=True)
            columns["channel"] = [channel + 1 for channel in channels]
            columns["channels"] = np.where(np.array(channels) < 0, columns["channels"], 1).tolist()
        sizes = page.table["size"].reshape(len(page.keys), page.width)[:, : len(self._schema.audio)]
        columns["absent"] = (sizes == 0).sum(axis=1).tolist()
        columns["file"] = list(
            map(partial(_file_id, page), range(len(page.keys)), columns.get("digest") or repeat(0))
        )
        for name, values in columns.items():
            self._extend(name, values)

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
        inherited = self._heritage.streams
        # A basis that equals the section's own column is the default, and so need not be stored.
        for name, numbers in inherited.items():
            if not np.array_equal(numbers, self._columns.get(name.removeprefix("basis:"), ())):
                yield name, compressed(name, numbers)
        if not np.any(self._columns["absent"]):
            del self._columns["absent"]
        for name in list(self._columns):  # Each is let go at once: this is a pack's peak of memory.
            yield name, compressed(name, self._columns.pop(name))
        yield from self._keys.streams()
        for copies in self._copies.values():
            for copy in copies:
                yield from copy.streams()

    def _seconds_and_rates(self) -> tuple[float, list[int]]:
        frames, rates = (np.asarray(self._columns.get(column, [])) for column in ("frames", "rate"))
        return round(float((frames / np.maximum(rates, 1)).sum()), 3), np.unique(rates[rates > 0]).tolist()

    def write(self, store: Store) -> Section:
        seconds, rates = self._seconds_and_rates()
        name, places = write_streams(store, self._streams())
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
            arrays={},
            timings=self._heritage.timings,
        )
