"""A dataset's clips as files and current fields, ready to be written elsewhere."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._audio import Probe, encode_array, probe, transcode
from .._audio.layout import FLAC, MP3
from .._audio.probing import describe
from .._base.arguments import refuse_if
from .._base.errors import DataError
from .._base.hashing import Ints
from .._base.threads import map_in_order
from .._dataset.dataset import Dataset
from .._dataset.samples import ClipAt
from .._format import BLOCK_BYTES, ClipReader, Held, Page, Schema, array_bytes, array_member, audio_member
from .._ingest.packing.assembly import ABSENT, MemberFile
from .._ingest.packing.keys import earlier_equals

logger = logging.getLogger("wdsaudio")
_EXTENSIONS = {FLAC: "flac", MP3: "mp3"}
_TASK_CLIPS = 256
_PAGE_BYTES = 256 << 20  # Grouped clips come from all over a dataset, and each needs its page.


class StoredClip(NamedTuple):
    """One clip, as `Assembler.clip` takes it."""

    key: str
    fields: dict[str, Any]
    files: dict[str, MemberFile]
    seconds: float


class StoredClips:
    """Stored clips keep their bytes, unless a codec or rate is given. An excerpt is encoded without loss."""

    def __init__(
        self,
        dataset: Dataset,
        taken_keys: NDArray[np.uint64] | None = None,
        codec: str = "keep",
        sample_rate: int | None = None,
    ) -> None:
        self._codec, self._sample_rate = codec, sample_rate
        refuse_if(not len(dataset), "No clip is chosen. Loosen the filter.")
        self._selections = selections = dataset._selections
        self.schema = _common_schema(dataset)
        self._readers = [
            ClipReader(selection.index, page_bytes=_PAGE_BYTES // len(selections)) for selection in selections
        ]
        self._sources = np.repeat(np.arange(len(selections)), list(map(len, selections)))
        self._numbers = np.concatenate([selection.numbers() for selection in selections])
        own = [selection.value_hashes("key") for selection in selections]
        keys = np.concatenate(own if taken_keys is None else [taken_keys, *own])
        self._first = len(keys) - len(dataset)
        self._copies = earlier_equals(keys)[self._first :]
        if renamed := np.count_nonzero(earlier_equals(keys[self._first :])):
            logger.warning(f"Clips whose key another clip has already get a suffix: {renamed:,}.")

    def fingerprint(self) -> str:
        """Names the clips with their values, wherever they lie."""
        content = xxhash.xxh3_128(ascii(self.schema).encode())
        for selection in self._selections:
            index = selection.index
            annotations = [(section.annotations, section.arrays) for section in index.sections]
            content.update(ascii((index.content_id, selection.choice_id, annotations)).encode())
        return content.hexdigest()

    def read(self, positions: Ints, workers: int) -> Generator[StoredClip, None, None]:
        try:
            with closing(map_in_order(self._read_page, self._tasks(positions), workers)) as pages:
                for clips in pages:
                    yield from clips
        finally:
            for reader in self._readers:
                reader.index.store.close()

    def _place(self, position: int) -> tuple[int, int, int, int]:
        """The source, shard, page and row of the stored clip."""
        source, number = int(self._sources[position]), int(self._numbers[position])
        number = int(self._selections[source].source.stored(np.array([number]))[0])
        return source, *self._readers[source].place(number)

    def _tasks(self, positions: Ints) -> Iterator[tuple[list[int], int]]:
        """Runs of positions in one page, each with about the bytes that it brings."""
        for (source, shard, _), run in groupby(map(int, positions), lambda at: self._place(at)[:3]):
            selection, found = self._selections[source], list(run)
            entry = selection.index.shards[shard]
            most, size = (1, BLOCK_BYTES) if selection.excerpts else (_TASK_CLIPS, entry.size // entry.clips)
            for at in range(0, len(found), most):
                yield found[at : at + most], size * len(found[at : at + most])

    def _read_page(self, positions: list[int]) -> list[StoredClip]:
        source, shard, number, _ = self._place(positions[0])
        reader, rows = self._readers[source], [self._place(position)[3] for position in positions]
        page, held = reader.page(shard, number), None
        if page.packed_width and not self._selections[source].excerpts:
            extents = np.array([page.extent(row, range(page.packed_width)) for row in rows])
            low, high = int(extents.min()), int(extents.max())
            if high - low <= 2 * np.diff(extents).sum() + (len(rows) << 12):  # One read beats many.
                held = Held(low, reader.fetch(page, low, high))
        clips = []
        for position, row in zip(positions, rows, strict=True):
            try:
                clips.append(self._clip(position, page, row, held))
            except DataError as error:
                raise reader.blame(page, row, error) from None
        return clips

    def _clip(self, position: int, page: Page, row: int, held: Held | None) -> StoredClip:
        selection, reader = self._selections[self._sources[position]], self._readers[self._sources[position]]
        members = {name: selection.schema.members.index(name) for name in self.schema.members}
        if selection.excerpts:
            numbers = self._numbers[position : position + 1]
            (key,), columns = selection.source.own_rows(numbers, [(page, row)])
            fields = {name: value for name, (value,) in columns.items()}
            clip = ClipAt(reader, selection.source, int(numbers[0]))
            files = {name: _cut(clip, at, name in self.schema.audio) for name, at in members.items()}
        else:
            key, fields = page.keys[row], {name: values[row] for name, values in page.fields.items()}
            files = {name: _whole(reader, page, row, at, held) for name, at in members.items()}
        if self.schema.label_kind == "classes" and isinstance(fields["label"], str):
            fields["label"] = [fields["label"]]
        if self._copies[position]:  # Its place in the new dataset is its own, whatever is appended later.
            key += f"~{xxhash.xxh32_hexdigest(str(self._first + position).encode())}"
        if (self._codec, self._sample_rate) != ("keep", None):
            files |= {name: self._transcoded(files[name]) for name in self.schema.audio}
        main = files["audio"].member.probe if self.schema.audio else None
        return StoredClip(key, fields, files, main.layout.frames / main.layout.rate if main else 0)

    def _transcoded(self, file: MemberFile) -> MemberFile:
        if file is ABSENT or (data := transcode(file.data, self._codec, self._sample_rate)) is file.data:
            return file
        return _probed(data)


def _probed(data: bytes) -> MemberFile:
    found = probe(data)
    return MemberFile(found.extension, data, audio_member(data, found))


def _whole(reader: ClipReader, page: Page, row: int, member: int, held: Held | None) -> MemberFile:
    if member < len(reader.index.schema.audio) and not page.record(row, member)[1]:
        return ABSENT
    data = bytes(reader.encoded(page, row, member, None if page.file_of(member) else held))
    if member >= len(reader.index.schema.audio):
        return MemberFile("npy", data, array_member(data))
    layout, record = reader.audio(page, row, member)[0], page.table[row * page.width + member]
    extension = _EXTENSIONS.get(layout.codec) or describe(data).extension
    found = Probe(layout, extension, float(record["peak"]), int(record["digest"]))
    return MemberFile(extension, data, audio_member(data, found))


def _cut(clip: ClipAt, member: int, is_audio: bool) -> MemberFile:
    if not is_audio:
        data = array_bytes(clip.array(member))
        return MemberFile("npy", data, array_member(data))
    if not clip.page.record(clip.row, member)[1]:
        return ABSENT
    return _probed(encode_array(*clip.audio(member), "keep", None))


def _common_schema(dataset: Dataset) -> Schema:
    first = dataset._selections[0]
    for other in dataset._selections:
        require_alike(first.schema, other.schema, first.index.location, other.index.location)
    left_out = dataset._columns.left_out
    if left_out:
        logger.warning(
            f"{sorted(left_out)} run through whole recordings, so their windows and segments are written "
            "without them. To have them, compute them again on what was written."
        )
    arrays = tuple(name for name in first.schema.arrays if name not in left_out)
    kind = "classes" if dataset._columns.multi_hot else first.schema.label_kind
    return first.schema._replace(arrays=arrays, label_kind=kind, labels=tuple(dataset.labels))


def require_alike(one: Schema, other: Schema, one_name: str, other_name: str) -> None:
    def contents(schema: Schema) -> str:
        labels = "no class labels" if schema.label_kind == "none" else "class labels"
        return f"the audio {sorted(schema.audio)}, the arrays {sorted(schema.arrays)} and {labels}"

    refuse_if(
        contents(one) != contents(other),
        f"{one_name} has {contents(one)}, and {other_name} has {contents(other)}. Keep them apart.",
    )
