"""Checking every stored checksum. Damage is listed, never raised, so that one run finds all of it."""

from collections.abc import Iterator, Sequence

import xxhash

from .._audio import agrees_with_index, probe
from .._base.errors import DataError, Error, StorageError
from .._base.progress import Show
from .._format import BLOCK_BYTES, ClipReader, Held, Index, Page, load_array
from .._format.checks import read_checked
from .._format.columns import read_stream
from .census import parts
from .miscut_opus import find_miscut_opus
from .threads import in_order


def find_damage(indexes: Sequence[Index], *, decode: bool, progress: Show) -> Iterator[str]:
    """One line for each damaged column, annotation, page, clip and tar."""
    for part in parts(indexes):
        yield from _damaged_columns(part)
    for index in indexes:
        yield from find_miscut_opus(index)
    shards = [_ShardCheck(index, number, decode) for index in indexes for number in range(len(index.shards))]
    for done, lines in enumerate(in_order(_ShardCheck.run, shards), 1):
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


class _ShardCheck:
    """Reads a sound tar once: the bytes that check the clips also feed the checksum of the whole."""

    def __init__(self, index: Index, number: int, decode: bool) -> None:
        self._index = index
        self._number = number
        self._decode = decode
        self._shard = index.shards[number]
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
        reader = ClipReader(self._index, page_bytes=1 << 20, fields=())
        whole, hashed, explained = xxhash.xxh3_64(), 0, size != shard.size
        if explained:
            yield f"{self._location} has {size:,} bytes where the index says {shard.size:,}. Restore it."
        for number in range(shard.pages):
            try:
                page = reader.page(self._number, number)
            except DataError as error:
                yield str(error)
                continue
            low, high = page.span()
            held = Held(
                low,
                self._index.store.read(shard.name, low, min(high, size)) if low < min(high, size) else b"",
            )
            self._hash(whole, hashed, min(low, size))
            whole.update(memoryview(held.data)[max(hashed - low, 0) :])
            hashed = max(hashed, high)
            for row in range(len(page.keys)):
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
        for member in range(page.width):
            record = page.table[row * page.width + member]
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
