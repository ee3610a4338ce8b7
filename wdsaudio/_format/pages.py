"""Sidecars: what is known of each clip, in pages that one small ranged read fetches.

A sidecar is `Shard.pages` pages of `Shard.page_size` bytes, each describing `Shard.page_clips` clips
(about 4 MB of the tar), so a page's place follows from `index.json` alone. A page, little-endian:

    u64  xxh3_64 of the rest of the page, seeded with the shard's id XOR the page's number
    u32  count of records (clips x members), of chunk hashes, of seek words; bytes of JSON
         records (RECORD), clip by clip, members in the schema's order
    u64  xxh3_64 of every CHUNK bytes of every member
    u32  the codecs' seek tables
         JSON: {"keys": [...], "fields": {name: [a value a clip]}, "shapes": {name: [a shape a clip]}}
         (and "excerpts": [[first frame, frames, channel, is a tail] a clip], for saved windows and segments)
         zeros up to the page size
"""

import json
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from .._audio import AudioLayout, Probe
from .._base.errors import DataError, NotFoundError
from .._base.hashing import Ints
from .._base.threads import map_in_order
from .._base.wording import command
from .._storage import Store
from .arrays import load_array
from .checks import read_checked
from .entries import Shard
from .index import MAX_PAGE_BYTES, Index
from .kinds import first_axes

BLOCK_BYTES = 4 << 20
CHUNK = 1 << 14
RECORD = np.dtype(
    [
        ("offset", "<u8"),
        ("size", "<u4"),
        ("codec", "<u2"),
        ("frames", "<u4"),
        ("rate", "<u4"),
        ("channels", "<u2"),
        ("detail", "<u8"),
        ("first_hash", "<u4"),
        ("first_seek", "<u4"),
        ("seek_words", "<u4"),
        ("peak", "<f4"),
        ("digest", "<u8"),
    ]
)
_RAW_RECORD = np.dtype((np.void, RECORD.itemsize))
_WORDS, _FIRST_HASH_WORD = RECORD.itemsize // 4, 8
_COUNTS = struct.Struct("<4I")
_HEADER_BYTES = 8 + _COUNTS.size
_READS_AT_ONCE = 8
_OBJECT_BYTES = 64  # What Python adds to a parsed value.


class Member(NamedTuple):
    """An audio file or array inside a tar, described without its bytes."""

    size: int
    hashes: bytes
    probe: Probe | None = None
    shape: tuple[int, ...] | None = None


def audio_member(data: bytes, probe: Probe) -> Member:
    return Member(len(data), chunk_hashes(data), probe=probe)


def array_member(data: bytes) -> Member:
    """Describe a `.npy` file, refusing one that cannot become a tensor."""
    return Member(len(data), chunk_hashes(data), shape=load_array(data).shape)


def chunk_hashes(data: bytes | memoryview) -> bytes:
    view = memoryview(data)
    hashes = [xxhash.xxh3_64_intdigest(view[at : at + CHUNK]) for at in range(0, len(view), CHUNK)]
    return np.array(hashes, "<u8").tobytes()


class _Entry(NamedTuple):
    """A clip that waits to be written to its page."""

    key: str
    fields: Mapping[str, Any]
    members: Mapping[str, tuple[int, Member]]
    excerpt: Sequence[int] | None


class SidecarWriter:
    """Collects a shard's clips, in the order of the tar."""

    def __init__(self, members: Sequence[str]) -> None:
        self._members = members
        self._entries: list[_Entry] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(
        self,
        key: str,
        fields: Mapping[str, Any],
        members: Mapping[str, tuple[int, Member]],
        excerpt: Sequence[int] | None = None,
    ) -> None:
        """`members` maps each of the schema's members to the offset of its bytes and its description."""
        self._entries.append(_Entry(key, fields, members, excerpt))

    def write(
        self, store: Store, sidecar: str | None, *, name: str, size: int, checksum: str, page_clips: int = 0
    ) -> Shard:
        """Write the sidecar of the tar that has this name, size and checksum.

        A sidecar without a name is named after its content.
        """
        clips = len(self._entries)
        page_clips = page_clips or -(-clips // max(1, round(size / BLOCK_BYTES)))
        bodies = [self._body(self._entries[at : at + page_clips]) for at in range(0, clips, page_clips)]
        longest = max(map(len, bodies))
        if longest + 8 > MAX_PAGE_BYTES:
            raise DataError(
                f"{name}: the fields of {page_clips} clips take {longest:,} bytes, over the limit of "
                f"{MAX_PAGE_BYTES:,}. Store large values as .npy arrays."
            )
        content = xxhash.xxh3_64()
        for body in bodies:
            content.update(body)
        sidecar = sidecar or f"saved-{content.hexdigest()}.clips"
        with store.writer(sidecar) as file:
            for number, body in enumerate(bodies):
                padded = body.ljust(longest, b"\0")
                digest = xxhash.xxh3_64_intdigest(padded, seed=content.intdigest() ^ number)
                file.write(digest.to_bytes(8, "little") + padded)
        return Shard(name, sidecar, size, checksum, content.hexdigest(), clips, page_clips, longest + 8)

    def _body(self, entries: Sequence[_Entry]) -> bytes:
        records: list[tuple[float, ...]] = []
        hashes, seeks = bytearray(), bytearray()
        shapes: dict[str, list[tuple[int, ...]]] = {}
        places: dict[tuple[int, int], tuple[int, int]] = {}  # Excerpts of one recording share its tables.
        for entry in entries:
            for name in self._members:
                offset, member = entry.members[name]
                layout, _, peak, digest = member.probe or (AudioLayout(0, 0, 0, 0, 0, 0, ()), "", 0.0, 0)
                audio = (layout.codec, layout.frames, layout.rate, layout.channels, layout.detail)
                if (place := (offset, member.size)) not in places:
                    places[place] = len(hashes) // 8, len(seeks) // 4
                    hashes += member.hashes
                    seeks += np.asarray(layout.seek, "<u4").tobytes()
                records.append((*place, *audio, *places[place], len(layout.seek), peak, digest))
                if member.shape is not None:
                    shapes.setdefault(name, []).append(member.shape)
        names = dict.fromkeys(name for entry in entries for name in entry.fields)
        document = {
            "keys": [entry.key for entry in entries],
            "fields": {name: [entry.fields.get(name) for entry in entries] for name in names},
            "shapes": shapes,
            **({"excerpts": [entry.excerpt for entry in entries]} if entries[0].excerpt else {}),
        }
        # Lone surrogates come from file names that are not UTF-8; json.loads accepts them back.
        text = json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")
        counts = _COUNTS.pack(len(records), len(hashes) // 8, len(seeks) // 4, len(text))
        return b"".join([counts, np.array(records, RECORD).tobytes(), hashes, seeks, text])


class Page:
    """One checked page. Clip `row`'s member `m` is record `row * width + m`."""

    def __init__(self, shard: Shard, number: int, data: bytes | memoryview) -> None:
        self.shard = shard
        self.number = number
        records, hashes, seeks, text = _COUNTS.unpack_from(data, 8)
        tables_at = _HEADER_BYTES + records * RECORD.itemsize
        at = tables_at + 8 * hashes + 4 * seeks
        self.counts_and_records = bytes(data[8:tables_at])
        self.tables = bytes(data[tables_at:at])  # The chunks' checksums, and then the seek tables.
        self._seeks_at = 8 * hashes
        document = json.loads(bytes(data[at : at + text]))
        self.keys: list[str] = document["keys"]
        self.fields: dict[str, list[Any]] = document["fields"]
        self.shapes: dict[str, list[list[int]]] = document["shapes"]
        self.first_axes = {name: first_axes(shapes) for name, shapes in self.shapes.items()}
        self.excerpts: list[list[int]] | None = document.get("excerpts")
        self.width = self.packed_width = records // len(self.keys)
        self.files: list[Shard | None] = [shard]  # Its own tar, and then that of each added array.
        self._binary_bytes, self._text_bytes = at, text

    @property
    def table(self) -> NDArray[np.void]:
        return np.frombuffer(self.counts_and_records, RECORD, offset=_COUNTS.size)

    @property
    def weight(self) -> int:
        """About the bytes of memory that it takes."""
        return int(weight_of(self._binary_bytes + self._text_bytes, len(self.keys), len(self.fields)))

    def keep_only(self, names: Collection[str] | None) -> None:
        """Let go of the fields that nobody will ask for, and of the shapes. None keeps all."""
        if names is None:
            return
        # Keeping a list for each clip would also set off Python's garbage collector, which stops all threads.
        self.shapes = {}
        if not self.fields.keys() <= set(names):
            self.fields = {name: values for name, values in self.fields.items() if name in names}
            self._text_bytes = sum(map(_text_bytes, [self.keys, *self.fields.values()]))

    def amend(self, fields: Mapping[str, list[Any]]) -> None:
        """Put annotated values in the place of the packed ones."""
        self.fields |= fields
        self._text_bytes += sum(map(_text_bytes, fields.values()))

    def attach(self, name: str, added: "Page | None", empty_shape: list[int]) -> None:
        """Make an added array a further member of each clip. Without its page, no clip has one."""
        clips = len(self.keys)
        records, hashes, seeks, text = _COUNTS.unpack_from(self.counts_and_records)
        # As rows of plain words, which NumPy handles far faster than records with fields.
        table = np.zeros((clips, _WORDS * (self.width + 1)), "<u4")
        table[:, :-_WORDS] = np.frombuffer(self.counts_and_records, "<u4", offset=_COUNTS.size).reshape(
            clips, _WORDS * self.width
        )
        if added:
            table[:, -_WORDS:] = np.frombuffer(added.counts_and_records, "<u4", offset=_COUNTS.size).reshape(
                clips, -1
            )
            table[:, _FIRST_HASH_WORD - _WORDS] += hashes
            self.tables = b"".join(
                [self.tables[: self._seeks_at], added.tables, self.tables[self._seeks_at :]]
            )
            self._seeks_at += len(added.tables)
            self._binary_bytes += added._binary_bytes
        self.counts_and_records = (
            _COUNTS.pack(records + clips, self._seeks_at // 8, seeks, text) + table.tobytes()
        )
        self.shapes[name] = added.shapes[name] if added else [empty_shape] * clips
        self.first_axes[name] = added.first_axes[name] if added else first_axes([empty_shape] * clips)
        self.files.append(added.shard if added else None)
        self.width += 1

    def file_of(self, member: int) -> int:
        """Which of `files` holds the member."""
        return max(0, member + 1 - self.packed_width)

    def record(self, row: int, member: int) -> tuple[Any, ...]:
        return tuple(self.table.item(row * self.width + member))

    def hashes(self, first: int, count: int) -> bytes:
        return self.tables[8 * first : min(8 * (first + count), self._seeks_at)]

    def seek_table(self, first: int, words: int) -> Sequence[int]:
        table = np.frombuffer(self.tables, "<u4", words, self._seeks_at + 4 * first)
        return table.astype(np.uint32).data

    def extent(self, row: int, members: Iterable[int]) -> tuple[int, int]:
        """The bytes of the tar that hold these members of the clip, which must lie in one file."""
        records = [self.record(row, member) for member in members]
        return min(record[0] for record in records), max(record[0] + record[1] for record in records)

    def span(self, file: int = 0) -> tuple[int, int]:
        """The bytes of one of `files` that hold all of the page's members in it."""
        table = self.table.reshape(len(self.keys), self.width)
        records = table[:, self.packed_width + file - 1] if file else table[:, : self.packed_width]
        records = records[records["size"] > 0]
        if not len(records):
            return 0, 0
        return int(records["offset"].min()), int((records["offset"] + records["size"]).max())


def records_of(pages: Sequence[Page], page_of: Ints, numbers: Ints) -> tuple[NDArray[np.void], Ints]:
    """Records of many pages: `numbers[i]` are those wanted of `pages[page_of[i]]`.

    They come as raw bytes, which NumPy moves far faster than records with fields, and with the offset of the
    seek tables in each one's `Page.tables`.
    """
    parts = list(map(attrgetter("counts_and_records"), pages))
    sizes = np.fromiter(map(len, parts), np.int64, len(parts))
    joined = b"".join(parts) + bytes(RECORD.itemsize)
    firsts = (sizes.cumsum() - sizes)[page_of]

    def at_every_byte(dtype: Any) -> NDArray[Any]:
        return np.ndarray(len(joined) - RECORD.itemsize + 1, dtype, joined, strides=(1,))

    records = at_every_byte(_RAW_RECORD)[(firsts + _COUNTS.size)[:, None] + RECORD.itemsize * numbers]
    return records, 8 * at_every_byte("<u4")[firsts + 4].astype(np.int64)


def weight_of(size: Any, clips: Any, fields: int) -> Any:
    """The memory that a page takes, or that each of an array of pages takes."""
    return size + _OBJECT_BYTES * (16 + clips * (1 + fields))


def _text_bytes(values: list[Any]) -> int:
    try:  # Most are text, for which writing JSON would take as long as reading the page did.
        return len("".join(values))
    except TypeError:
        return len(json.dumps(values, ensure_ascii=False, default=str))


def parse_page(store: Store, shard: Shard, number: int, data: bytes | memoryview) -> Page:
    view = memoryview(data)
    seed = int(shard.id, 16) ^ number
    if xxhash.xxh3_64_intdigest(view[8:], seed=seed) != int.from_bytes(view[:8], "little"):
        raise DataError(
            f"{store.locate(shard.sidecar)}: page {number} does not match its checksum, so the sidecar of "
            f"{shard.name} is damaged or from another dataset. Restore it, or run {command('index')} again."
        )
    return Page(shard, number, view)


def missing_sidecar(store: Store, shard: Shard) -> NotFoundError:
    return NotFoundError(
        f"{store.locate(shard.sidecar)} does not exist. It is the sidecar that says where the clips of "
        f"{shard.name} lie, so copy the .clips files together with the tars. If it is lost, make a new "
        f"index from the tars with {command('index')}. If the dataset was just replaced, open it again."
    )


def read_pages(store: Store, shard: Shard) -> Iterator[Page]:
    """All pages of a shard, from one read."""
    size = shard.page_size
    try:
        data = memoryview(store.read(shard.sidecar, 0, shard.pages * size))
    except NotFoundError:
        raise missing_sidecar(store, shard) from None
    for number in range(shard.pages):
        yield parse_page(store, shard, number, data[number * size : (number + 1) * size])


def sidecars(store: Store, shards: Sequence[Shard]) -> Iterator[Iterable[Page]]:
    """The pages of each shard, with the values as packed."""

    def fetch(shard: Shard) -> list[Page]:
        return read_checked(lambda _: list(read_pages(store, shard)))

    if store.local:
        return (read_pages(store, shard) for shard in shards)
    return map_in_order(fetch, ((shard, shard.pages * shard.page_size) for shard in shards), _READS_AT_ONCE)


def pages_of(index: Index) -> Iterator[Page]:
    return (page for pages in sidecars(index.store, index.shards) for page in pages)
