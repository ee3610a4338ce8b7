"""Checking every stored checksum. Damage is listed, never raised, so that one run finds all of it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import xxhash

from .._audio import agrees_with_index, is_lossless, probe
from .._base.errors import DataError, Error, StorageError
from .._base.progress import Show
from .._base.threads import map_reads
from .._format import (
    BLOCK_BYTES,
    ClipReader,
    Held,
    Index,
    Page,
    load_array,
    read_checked,
    read_pages,
    read_stream,
)

_OPUS_RATE = 48000
# Formats that cut by seconds were cut rightly, and their rows keep one of these columns. Lhotse's keep none.
_TIME_COLUMNS = {"end", "offset", "duration"}


def find_damage(indexes: Sequence[Index], *, decode: bool, progress: Show) -> Iterator[str]:
    """One line for each damaged column, annotation, page, clip and tar."""
    for part in (part for index in indexes for part in index.parts):
        yield from _damaged_columns(part)
    for index in indexes:
        yield from _miscut_opus(index)
    shards = [
        _TarCheck(index, number, array, decode)
        for index in indexes
        for array, tars in [(None, list[Any](index.shards)), *index.added_shards.items()]
        for number, tar in enumerate(tars)
        if tar
    ]
    for done, lines in enumerate(map_reads(_TarCheck.run, shards), 1):
        yield from lines
        progress("Verifying shards", done, len(shards))


def _damaged_columns(part: Index) -> Iterator[str]:
    section = part.sections[0]
    for name in section.columns:
        try:
            read_stream(part, section, name)
        except StorageError as error:
            yield str(error)
            break
        except DataError as error:
            yield str(error)
    for annotation in section.annotations.values():
        from .._format.annotations import read_annotation  # Needs pyarrow, which is slow to import.

        try:
            read_annotation(part.store, annotation)
        except (DataError, StorageError) as error:
            yield str(error)


class _TarCheck:
    """Reads a sound tar once: the bytes that check the clips also feed the checksum of the whole."""

    def __init__(self, index: Index, number: int, array: str | None, decode: bool) -> None:
        """The shard of this number, or its tar of an added array."""
        self._index = index
        self._number = number
        self._decode = decode
        self._arrays = [array] if array else []
        self._members = [index.members.index(array)] if array else range(len(index.schema.members))
        self._shard = (array and index.added_shards[array][number]) or index.shards[number]
        self._location = index.store.locate(self._shard.name)

    def run(self) -> list[str]:
        lines = []
        try:
            for line in self._findings():
                lines.append(line)  # One by one, to keep what was found before a failure.
        except StorageError as error:
            lines.append(f"{self._location} could not be checked: {error}")
        return lines

    def _findings(self) -> Iterator[str]:
        shard = self._shard
        size = self._index.store.size(shard.name)
        reader = ClipReader(self._index, page_bytes=1 << 20, fields=(), arrays=self._arrays)
        whole, hashed, explained = xxhash.xxh3_64(), 0, size != shard.size
        if explained:
            yield f"{self._location} has {size:,} bytes where the index says {shard.size:,}. Restore it."
        for number in range(shard.pages):
            try:
                page = reader.page(self._number, number)
            except DataError as error:
                yield str(error)
                continue
            low, high = page.span(page.file_of(self._members[0]) if self._arrays else 0)
            held = Held(
                low,
                self._index.store.read(shard.name, low, min(high, size)) if low < min(high, size) else b"",
            )
            self._hash(whole, hashed, min(low, size))
            whole.update(memoryview(held.data)[max(hashed - low, 0) :])
            hashed = max(hashed, high)
            for row in range(len(page.keys)):
                if (
                    page.excerpts
                    and row
                    and page.record(row, 0)[0] == page.record(row - 1, 0)[0]
                    and not self._arrays
                ):
                    continue  # Another excerpt of the recording that was just checked.
                try:
                    self._check_clip(reader, page, row, held)
                except Error as error:
                    explained = True
                    yield str(reader.blame(page, row, DataError(error)))
        self._hash(whole, hashed, size)
        if not explained and whole.hexdigest() != shard.checksum:
            try:
                read_checked(self._check_whole)
            except DataError as error:
                yield str(error)

    def _check_clip(self, reader: ClipReader, page: Page, row: int, held: Held) -> None:
        for member in self._members:
            record = page.table[row * page.width + member]
            if not record["size"]:
                continue  # The clip lacks this member.
            if int(record["offset"]) + int(record["size"]) > held.offset + len(held.data):
                raise DataError("the shard ends before this clip does. Restore the shard.")
            data = reader.encoded(page, row, member, held)
            if self._decode and member < len(self._index.schema.audio):
                # Not the digest: lossy decoders may round differently on another machine.
                probed, expected = probe(bytes(data)), record[["frames", "rate", "channels"]].item()
                if not agrees_with_index(probed, *expected):
                    found = probed.layout.frames, probed.layout.rate, probed.layout.channels
                    raise DataError(
                        f"it decodes to (frames, rate, channels) = {found}, where the index says {expected}. "
                        "Run `wdsaudio index` on the shards again."
                    )
            elif self._decode:
                load_array(data)

    def _check_whole(self, _again: bool) -> None:
        whole = xxhash.xxh3_64()
        self._hash(whole, 0, self._shard.size)
        if whole.hexdigest() != self._shard.checksum:
            raise DataError(
                f"{self._location} does not match its checksum, outside the audio that could be checked "
                "(in a header or a metadata member). Restore the shard."
            )

    def _hash(self, whole: xxhash.xxh3_64, start: int, stop: int) -> None:
        for at in range(start, stop, BLOCK_BYTES):
            whole.update(self._index.store.read(self._shard.name, at, min(at + BLOCK_BYTES, stop)))


def _miscut_opus(index: Index) -> Iterator[str]:
    """One line, if the dataset looks as if wdsaudio 0.1 stored the wrong stretches of Opus recordings in it.

    That release counted the samples of Lhotse cuts and SpeechBrain rows at 48 kHz, whatever rate the manifest
    meant. Such clips pass every checksum, and an index does not name its manifest, so its columns must tell.
    """
    # Only the first release wrote no copies of texts, and a path is a text.
    early = (
        part
        for part in index.parts
        if not any("text" in name.partition(":")[0] for name in part.sections[0].columns)
    )
    with suppress(DataError, StorageError):  # A damaged sidecar is listed with the other damage.
        for key in (key for part in early for key in _suspect_keys(part)):
            yield (
                f"{index.location} was packed by wdsaudio 0.1 from parts of Opus files, such as {key!r}. "
                "If the manifest was Lhotse's or SpeechBrain's and did not count samples at 48 kHz, those "
                "clips hold the wrong stretch of their recordings. Pack the dataset again."
            )
            return


def _suspect_keys(part: Index) -> Iterator[str]:
    if not part.schema.audio or "path" not in part.sections[0].fields:
        return
    digests: dict[str, int] = {}  # Of the first clip of each recording.
    for page in (page for shard in part.shards for page in read_pages(part.store, shard)):
        for row, path in enumerate(page.fields.get("path", ())):
            record = page.table[row * page.width]
            if not _may_be_opus(str(path).lower(), record["rate"]):
                continue
            fields = {name.lower(): values[row] for name, values in page.fields.items()}
            if "stop" in fields:
                is_suspect = _is_miscut_by_speechbrain(fields, record["frames"] / record["rate"])
            else:
                # A whole file would still be Opus, unless it was converted, which is done to change its rate.
                is_part = is_lossless(record["codec"]) and record["rate"] == _OPUS_RATE
                is_part |= digests.setdefault(path, record["digest"]) != record["digest"]
                is_suspect = is_part and "id" in fields and _TIME_COLUMNS.isdisjoint(fields)
            if is_suspect:
                yield page.keys[row]


def _may_be_opus(path: str, stored_rate: int) -> bool:
    return path.endswith((".opus", ".webm")) or (
        path.endswith((".ogg", ".oga")) and stored_rate == _OPUS_RATE
    )


def _is_miscut_by_speechbrain(fields: Mapping[str, Any], seconds: float) -> bool:
    start, stop, duration = (fields.get(name) for name in ("start", "stop", "duration"))
    was_cut = bool(start or stop)
    return was_cut and not (isinstance(duration, int | float) and abs(duration - seconds) < 0.02)
