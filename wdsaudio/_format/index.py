"""`index.json`: the one file that is read to open a dataset."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np
import xxhash

from .._base.errors import DataError, Error, NotFoundError, StorageError
from .._base.hashing import Ints
from .._base.wording import command
from .._storage import Store
from .checks import read_checked
from .entries import AddedArray, Annotation, Schema, Section, Shard, Timing
from .kinds import Shape, common_shape

INDEX_NAME = "index.json"
FORMAT_VERSION = 3
MAX_INDEX_BYTES = 1 << 29
MAX_PAGE_BYTES = 1 << 28
MAX_CLIPS = 1 << 32
_DEFAULTS = {"main_audio": "audio", "saved_from": []}
_LATER_KEYS = (
    "annotations",
    "arrays",
    "timings",
)  # Of a section. They are written only if they hold something.


@dataclass(frozen=True)
class Index:
    """What `index.json` says: a dataset's schema, its shards, and the sections that sum those up."""

    store: Store
    name: str
    schema: Schema
    shards: tuple[Shard, ...]
    sections: tuple[Section, ...]
    saved_from: tuple[str, ...] = ()  # For a saved choice of clips, the indexes that own its tars.

    @property
    def location(self) -> str:
        return self.store.locate(self.name)

    def of_shards(self, field: str) -> Ints:
        """One of the shards' numbers, as an array."""
        if field not in self._arrays:
            values = map(itemgetter(Shard._fields.index(field)), self.shards)
            self._arrays[field] = np.fromiter(values, np.int64, len(self.shards))
        return self._arrays[field]

    @cached_property
    def _arrays(self) -> dict[str, Ints]:
        return {}

    @cached_property
    def starts(self) -> list[int]:
        """The number of each shard's first clip, then the total."""
        return [0, *self.of_shards("clips").cumsum().tolist()]

    @property
    def clips(self) -> int:
        return self.starts[-1]

    @cached_property
    def parts(self) -> list["Index"]:
        """Each section as an index of its own."""
        firsts = accumulate((section.shards for section in self.sections), initial=0)
        return [
            replace(self, shards=self.shards[first : first + section.shards], sections=(section,))
            for first, section in zip(firsts, self.sections, strict=False)
        ]

    @cached_property
    def added_shards(self) -> dict[str, list[Shard | None]]:
        """For each added array column, the tar that holds it for each shard, or None."""
        return {
            name: [
                shard
                for section in self.sections
                for shard in (
                    section.arrays[name].shards if name in section.arrays else [None] * section.shards
                )
            ]
            for name in dict.fromkeys(name for section in self.sections for name in section.arrays)
        }

    def added_form(self, name: str) -> tuple[str, Shape]:
        """The dtype of an added array column, and the shape that its arrays share."""
        own = [section for section in self.sections if name in section.arrays]
        shape = common_shape(section.shapes[name] for section in own)
        if shape and len(own) < len(self.sections):  # The other sections' clips have length 0.
            shape = [None, *shape[1:]]
        return own[0].arrays[name].dtype, shape

    @property
    def members(self) -> tuple[str, ...]:
        """The audio and arrays of a clip, in the order of its records: the packed ones, then the added."""
        return self.schema.members + tuple(self.added_shards)

    @property
    def timings(self) -> dict[str, Timing]:
        return {name: timing for section in self.sections for name, timing in section.timings.items()}

    @property
    def holds_excerpts(self) -> bool:
        """Whether its clips are stretches of the stored audio, as saved windows and segments are."""
        return "origin" in self.sections[0].columns

    @property
    def tars(self) -> list[Shard]:
        """The shards, and the tars of added arrays."""
        return [*self.shards, *(shard for shards in self.added_shards.values() for shard in shards if shard)]

    @property
    def files(self) -> set[str]:
        """All files that the index names."""
        names = {name for shard in self.tars for name in (shard.name, shard.sidecar)}
        for section in self.sections:
            names |= {section.name, *(annotation.name for annotation in section.annotations.values())}
        return names

    @cached_property
    def size(self) -> int:
        return sum(self.of_shards("size").tolist())

    @cached_property
    def remote(self) -> bool:
        return not self.store.local or any("://" in shard.name for shard in self.shards)

    @cached_property
    def content_id(self) -> str:
        """Names the clips and their order, wherever the files lie."""
        return xxhash.xxh3_64_hexdigest("".join(shard.id for shard in self.shards).encode())

    def before_append(self, shards: int) -> "Index":
        """The index as it was when it had this many shards."""
        ends = accumulate(section.shards for section in self.sections)
        sections = tuple(section for section, end in zip(self.sections, ends, strict=True) if end <= shards)
        return replace(self, shards=self.shards[:shards], sections=sections)

    def encoded(self) -> bytes:
        """The content of `index.json`."""
        schema = self.schema._asdict()
        # Readers of every version pass over unknown keys at the top, and refuse them within the schema.
        optional = {"main_audio": schema.pop("main_audio"), "saved_from": list(self.saved_from)}
        document = {
            "format": "wdsaudio",
            "version": self._lowest_version(),
            "writer": import_module("wdsaudio").__version__,  # A checkout has no installed metadata.
            "schema": schema,
            "segments": list(map(_section_entry, self.sections)),
            "shards": [shard._asdict() for shard in self.shards],
            "fingerprint": _fingerprint(self.schema, self.shards, self.sections),
            **{key: value for key, value in optional.items() if value != _DEFAULTS[key]},
        }
        return json.dumps(document, ensure_ascii=False).encode() + b"\n"

    def _lowest_version(self) -> int:
        """The first version of the format whose readers do not misread this dataset."""
        if self.holds_excerpts or any(
            section.arrays or section.timings or "absent" in section.columns for section in self.sections
        ):
            return 3
        return 2 if not self.schema.audio or any(section.annotations for section in self.sections) else 1


def write_index(
    store: Store, schema: Schema, shards: Sequence[Shard], sections: Sequence[Section], name: str = INDEX_NAME
) -> Index:
    """Publish a dataset. Call it last: the folder opens as a dataset from this moment."""
    index = Index(store, name, schema, tuple(shards), tuple(sections))
    store.write(name, index.encoded())
    return index


def _section_entry(section: Section) -> dict[str, Any]:
    entry = section._asdict() | {
        "annotations": {name: annotation._asdict() for name, annotation in section.annotations.items()},
        "arrays": {
            name: {"dtype": dtype, "shards": [shard and shard._asdict() for shard in shards]}
            for name, (dtype, shards) in section.arrays.items()
        },
        "timings": {name: timing._asdict() for name, timing in section.timings.items()},
    }
    return {name: value for name, value in entry.items() if value or name not in _LATER_KEYS}


def _section(entry: dict[str, Any]) -> Section:
    return Section(**entry)._replace(
        columns={name: tuple(place) for name, place in entry["columns"].items()},
        annotations={name: Annotation(**values) for name, values in entry["annotations"].items()},
        arrays={
            name: AddedArray(array["dtype"], tuple(shard and Shard(**shard) for shard in array["shards"]))
            for name, array in entry["arrays"].items()
        },
        timings={name: Timing(**values) for name, values in entry["timings"].items()},
    )


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """An index of any version in the present form. Later versions have only added keys."""
    sections = [{key: {} for key in _LATER_KEYS} | entry for entry in document["segments"]]
    return {**_DEFAULTS, **document, "segments": sections}


def open_index(store: Store, name: str = INDEX_NAME) -> Index:
    return _read_index(store, name) if store.local else read_checked(lambda _: _read_index(store, name))


def _read_index(store: Store, name: str) -> Index:
    location = store.locate(name)
    try:
        if store.local and store.size(name) > MAX_INDEX_BYTES:
            raise DataError(f"{location} is over the limit of {MAX_INDEX_BYTES:,} bytes for an index.")
        data = store.read(name)
    except NotFoundError:
        raise NotFoundError(
            f"{location} does not exist, so this is not a finished dataset. Check the path. If a pack was "
            f"stopped, run it again; if it wrote parts, run {command('merge')}. Else make a dataset "
            f"from a manifest with {command('pack')}, or from existing tars with {command('index')}."
        ) from None
    try:
        return _parse(store, name, json.loads(bytes(data)))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError(
            f"{location} is damaged or is not a wdsaudio index ({type(error).__name__}: {error}). "
            f"Restore it from a copy, or index the shards again with {command('index')}."
        ) from None


def _parse(store: Store, name: str, document: dict[str, Any]) -> Index:
    if document["format"] != "wdsaudio":
        raise ValueError(f"its format is {document['format']!r}")
    if document["version"] > FORMAT_VERSION:
        raise DataError(
            f"{store.locate(name)} has format version {document['version']}, and this wdsaudio reads up to "
            f"version {FORMAT_VERSION}. Upgrade wdsaudio."
        )
    document = _upgraded(document)
    stored = Schema(**document["schema"])
    schema = Schema(
        tuple(stored.audio),
        tuple(stored.arrays),
        stored.label_kind,
        tuple(stored.labels),
        str(document["main_audio"]),
    )
    shards = tuple(Shard(**entry) for entry in document["shards"])
    sections = tuple(map(_section, document["segments"]))
    if document["fingerprint"] != _fingerprint(schema, shards, sections):
        raise ValueError("its content does not match its fingerprint")
    index = Index(store, name, schema, shards, sections, tuple(map(str, document["saved_from"])))
    for shard in index.tars:
        if b"\0" in str.encode(shard.name) + str.encode(shard.sidecar):
            raise ValueError(f"{shard.name!r} or {shard.sidecar!r} is not a file name")
        if not (0 < shard.page_clips <= shard.clips <= shard.size and 0 < shard.page_size <= MAX_PAGE_BYTES):
            raise ValueError(f"the sizes claimed for {shard.name} are impossible or past the limits")
    if any(len(added) != len(shards) for added in index.added_shards.values()):
        raise ValueError("an array column does not list every shard")
    if not 0 < index.clips <= MAX_CLIPS or index.clips != sum(section.clips for section in sections):
        raise ValueError(f"it claims {index.clips:,} clips")
    return index


def _fingerprint(schema: Schema, shards: Sequence[Shard], sections: Sequence[Section]) -> str:
    # The shards' file names are left out, so that users can edit them after moving the tars.
    content = [schema[:4], [shard[2:] for shard in shards], list(map(_fingerprinted, sections))]
    return xxhash.xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())


def _fingerprinted(section: Section) -> list[Any]:
    arrays = {
        name: [dtype, [shard and shard[2:] for shard in shards]]
        for name, (dtype, shards) in section.arrays.items()
    }
    later = [section.annotations, arrays, section.timings]
    while later and not later[-1]:
        later.pop()
    return [*section[: -len(_LATER_KEYS)], *later]


def check_not_replaced(index: Index) -> None:
    """Call it when a read has failed. Raises if the dataset no longer has the shards that `index` names.

    The error is a StorageError, so that `on_error="skip"` cannot skip a whole dataset clip by clip.
    """
    if not index.name.endswith(".json"):
        return  # Bare tars, whose index is in memory.
    _check_sources(index)
    try:
        current = open_index(index.store, index.name)
    except Error:
        return
    kept = {(shard.name, shard.id) for shard in current.shards}
    if any((shard.name, shard.id) not in kept for shard in index.shards):
        raise StorageError(
            f"The dataset in {index.store.locate('')} was replaced after it had been opened. Open it again. "
            "To keep a running job going, write a new version of its data to another folder."
        ) from None


def _check_sources(index: Index) -> None:
    """A saved choice of clips has no tars of its own."""
    sources = [source for source in index.saved_from if source.endswith(".json")]
    owned, gone = set(), []
    for source in sources:
        try:
            owned |= {shard.checksum for shard in open_index(index.store, source).shards}
        except NotFoundError:
            gone.append(source)
        except Error:
            return
    if sources and any(shard.checksum not in owned for shard in index.shards):
        raise StorageError(
            f"{index.store.locate('')} was saved from {' and '.join(gone or sources)}, whose tars it reads. "
            f"That dataset {'is gone' if gone else 'has been replaced'}. Put it back, or save the clips anew."
        ) from None
