"""The entries of `index.json`."""

import re
from typing import Literal, NamedTuple

StreamPlaces = dict[str, tuple[int, int, str]]  # A stream's name -> its offset, size and checksum.
_REVISED_SIDECAR = re.compile(r"\.[0-9a-f]{16}(?=\.clips$)")


class Schema(NamedTuple):
    """What every clip of a dataset holds in its shard's tar.

    `label_kind` says what the field "label" is: one name from `labels` ("class"), a list of them
    ("classes"), or an ordinary field, if present at all ("none"). A name's position is its id.
    `audio` is empty in a dataset without audio.
    """

    audio: tuple[str, ...] = ("audio",)
    arrays: tuple[str, ...] = ()
    label_kind: Literal["none", "class", "classes"] = "none"
    labels: tuple[str, ...] = ()
    main_audio: str = "audio"  # What the manifest called the field that is stored as "audio".

    @property
    def members(self) -> tuple[str, ...]:
        return self.audio + self.arrays


class Shard(NamedTuple):
    """A tar file and its sidecar. Names are relative to the index, or absolute for shards elsewhere."""

    name: str
    sidecar: str
    size: int
    checksum: str  # xxh3_64 of the whole tar, in hex.
    id: str  # Hash of the sidecar's content, and so of every key, field and audio byte.
    clips: int
    page_clips: int
    page_size: int

    @property
    def pages(self) -> int:
        return -(-self.clips // self.page_clips)

    @property
    def first_sidecar(self) -> str:
        """The sidecar's name before seek tables were added."""
        return _REVISED_SIDECAR.sub("", self.sidecar)


class Annotation(NamedTuple):
    """A Parquet file with the current values of one field, for all clips of a section."""

    name: str  # annotation-HASH.parquet, where HASH is the checksum of the whole file.
    size: int
    footer_size: int
    footer_checksum: str
    json: bool  # Whether each value is JSON text, because no one Parquet type holds them all.


class Timing(NamedTuple):
    """How a column follows its audio: it lists timed events, or is an array with `rate` frames a second."""

    kind: Literal["array", "spans"]
    rate: float | None = None


class AddedArray(NamedTuple):
    """An array column that was added after the pack, for the clips of one section.

    Each of the section's shards has a tar of these arrays with a sidecar, or None if none of its clips has
    one. That sidecar has the same pages as the shard's own.
    """

    dtype: str
    shards: tuple[Shard | None, ...]


class Section(NamedTuple):
    """A file of columns for a run of shards, and a summary of their clips."""

    name: str
    shards: int
    clips: int
    seconds: float
    rates: list[int]
    fields: dict[str, list[str]]  # Field name -> the kinds of value seen.
    shapes: dict[str, list[int | None] | None]  # Array or number list -> shape, None where it varies.
    columns: StreamPlaces
    annotations: dict[str, Annotation]  # By field name. They take the place of the packed values.
    arrays: dict[str, AddedArray]
    timings: dict[str, Timing]
