"""Tar and zip files, read where they lie. Nothing is unpacked.

A zip, and a plain tar on local disk, give any member at once. A compressed or remote tar is a stream, which
can only be read from its start. One pass over it lists its members and keeps the lists and transcripts among
them; it goes only as far as a question needs. `StreamedTar.members` is the second pass, for the audio.
"""

import io
import lzma
import os
import posixpath
import re
import stat
import tempfile
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, BinaryIO, NamedTuple

from .._base.errors import DataError, NotFoundError
from .._base.extensions import is_audio_name
from .._base.scratch import DiskTable, temporary_space
from .._base.threads import map_in_order
from .backend import Bytes, Status
from .locations import is_url
from .reader import PieceReader, RangeReader
from .store import Store
from .tar import NOT_IN_PLACE, TarMember, TarReader

ARCHIVE_ENDING = r"\.(?:tar(?:\.(?:gz|bz2|xz|zst|lz4))?|tgz|tbz2?|txz|tzst|zip)"
# Past the first size, an archive may hold this many times its own size. Audio shrinks 3 times at most.
ANY_EXPANSION, MAX_EXPANSION = 256 << 20, 100
_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}
_BULKY = re.compile(r"\.(npy|npz|pt|pth|pkl|bin|ark|jpe?g|png|pdf|avi)$", re.IGNORECASE)
_FIRST_RANGE, _LARGEST_RANGE, _RANGES_AT_ONCE = 1 << 16, 8 << 20, 6
_PIECE = 4 << 20
_ZIP_HEADER = 30


def is_archive_name(name: str) -> bool:
    return re.search(f"{ARCHIVE_ENDING}$", name, re.IGNORECASE) is not None


def compression_of(head: bytes) -> str | None:
    """What a file that starts so was compressed with."""
    if head[257:262] == b"ustar":  # A tar starts with a member's name, which may look like anything.
        return None
    return next((name for magic, name in _COMPRESSIONS.items() if head.startswith(magic)), None)


class ArchiveMember(NamedTuple):
    """A member in an archive's listing."""

    size: int
    place: Any  # What the archive needs to find its bytes; None if they are out of reach.
    fault: str | None = None  # Why it cannot be read.


class Listings:
    """The temporary files that all open archives share, since a corpus may come as thousands of them."""

    def __init__(self) -> None:
        self.members: DiskTable[ArchiveMember] = DiskTable()
        with temporary_space():
            self._kept = tempfile.TemporaryFile()  # noqa: SIM115
        self.lock = threading.RLock()

    def keep(self, pieces: Iterable[bytes]) -> int:
        start = self._kept.tell()
        for piece in pieces:
            with temporary_space():
                self._kept.write(piece)
                self._kept.flush()
        return start

    def read_kept(self, start: int, stop: int) -> bytes:
        return os.pread(self._kept.fileno(), stop - start, start)

    def close(self) -> None:
        self.members.close()
        self._kept.close()

    __del__ = close


class Archive(ABC):
    """The members of one archive, by names that start at its top. Thread-safe."""

    def __init__(self, store: Store, address: str, status: Status, listings: Listings) -> None:
        self.address, self.location = address, store.locate(address)
        self.size, self.stamp = status.size, f"{status.size} {status.stamp}"
        self._store, self._listings = store, listings
        self._prefix = f"{self.location}\0"
        self._unlisted = self._list()
        self._first = self._count = 0  # Where its members start in the shared table, and how many are there.
        self._failure: BaseException | None = None
        self.is_listed = False

    @abstractmethod
    def _list(self) -> Generator[tuple[str, ArchiveMember], None, None]: ...

    @abstractmethod
    def _open(self, member: ArchiveMember) -> BinaryIO: ...

    def close(self) -> None:
        self._unlisted.close()

    def find(self, name: str) -> ArchiveMember | None:
        with self._listings.lock:
            if found := self._listings.members.get(self._prefix + name):
                return found[0]
            while entry := self._advance():
                if entry[0] == name:
                    return entry[1]
        return None

    def position(self, name: str) -> int:
        return self._listings.members.position(self._prefix + name) if self.find(name) else 0

    def open(self, name: str) -> BinaryIO:
        if (member := self.find(name)) is None:
            raise NotFoundError(f"{self.location}/{name} does not exist. Check the path.")
        if member.fault:
            raise DataError(f"{self.location}/{name}: {member.fault}")
        return self._open(member)

    def has_folder(self, name: str) -> bool:
        with self._listings.lock:
            if not name or next(self._listings.members.starting_with(f"{self._prefix}{name}/"), None):
                return True
            return any(found.startswith(f"{name}/") for found, _ in iter(self._advance, None))

    def walk(self, folder: str) -> Iterator[str]:
        """The files below a folder, by their paths from it."""
        top = f"{self._prefix}{folder}/" if folder else self._prefix
        if self.is_listed:
            yield from (key.removeprefix(top) for key, _ in self._listings.members.starting_with(top))
            return
        seen, position = 0, None
        while seen < self._count or self._advance():
            # Other questions may have taken the listing further meanwhile, so it is read from the table.
            position = self._first if position is None else position
            for key, _ in self._listings.members.items(position):
                position += 1
                seen += key.startswith(self._prefix)
                if key.startswith(top):
                    yield key.removeprefix(top)
                if seen == self._count:
                    break

    def _advance(self) -> tuple[str, ArchiveMember] | None:
        """Lists one more member, if there is one."""
        with self._listings.lock:
            if self._failure:  # The pass has ended early, and must not look like a short archive.
                raise self._failure
            members = self._listings.members
            try:
                entry = next(self._unlisted, None)
                if entry and self._prefix + entry[0] in members:
                    raise self.named_twice(entry[0])
            except BaseException as error:
                self._failure = error
                raise
            if entry is None:
                self.is_listed = True
                return None
            self._first = self._first if self._count else len(members)
            members.add(self._prefix + entry[0], entry[1])
            self._count += 1
            return entry

    def named_twice(self, name: str) -> DataError:
        return DataError(
            f"{self.location} holds {name!r} more than once, so it is unclear which counts. Unpack it, which "
            "keeps the last, and name the folder."
        )

    def _safe_name(self, name: str) -> str:
        """As tar does, it takes a leading "/" away."""
        inner = posixpath.normpath(name.lstrip("/"))
        if inner.partition("/")[0] == "..":
            raise DataError(
                f"{self.location} has the member {name!r}, which names a path outside the archive. Make the "
                "archive again from inside its folder."
            )
        return inner

    def _require_modest(self, expanded: int, compressed: int) -> None:
        if expanded > max(ANY_EXPANSION, MAX_EXPANSION * compressed):
            raise DataError(
                f"{self.location} expands more than {MAX_EXPANSION} times, the limit for an archive. If you "
                "trust it, unpack it and name the folder."
            )

    def _range(self, start: int, size: int) -> RangeReader:
        def read(first: int, last: int) -> Bytes:
            return self._store.read(self.address, start + first, start + last, size=self.size)

        return RangeReader(read, size)


class LocalTar(Archive):
    """A tar on local disk that is not compressed. Listing it reads only its headers."""

    def _list(self) -> Generator[tuple[str, ArchiveMember], None, None]:
        with self._store.reader(self.address) as file:
            for member in TarReader(file, self.size, self.location, seek=True):
                fault = None if member.plain else NOT_IN_PLACE
                yield self._safe_name(member.name), ArchiveMember(member.size, member.offset, fault)

    def _open(self, member: ArchiveMember) -> BinaryIO:
        return io.BufferedReader(self._range(member.place, member.size))


class StreamedTar(Archive):
    """A tar that is compressed or remote."""

    def __init__(
        self, store: Store, address: str, status: Status, listings: Listings, compression: str | None
    ) -> None:
        super().__init__(store, address, status, listings)
        self._compression = compression
        self._head: dict[int, Bytes] = {}  # Ranges that a look at the first members fetched, by their start.

    def members(self) -> Generator[tuple[TarMember, TarReader], None, None]:
        """Each member under its safe name, with the reader that gives its bytes."""
        with closing(self._fetched()) as fetched:
            pieces = self._expanded(fetched) if self._compression else fetched
            file = io.BufferedReader(PieceReader(pieces))
            reader = TarReader(file, None if self._compression else self.size, self.location, hashes=False)
            for member in reader:
                self._require_modest(member.offset + member.size, self.size)
                yield member._replace(name=self._safe_name(member.name)), reader
        self._head.clear()

    def _list(self) -> Generator[tuple[str, ArchiveMember], None, None]:
        with closing(self.members()) as members:
            for member, reader in members:
                if not member.plain:
                    yield member.name, ArchiveMember(member.size, None, NOT_IN_PLACE)
                elif is_audio_name(member.name) or _BULKY.search(member.name):
                    fault = "it lies in a tar that is read as a stream, so only pack can take it. Extract it."
                    yield member.name, ArchiveMember(member.size, None, fault)
                else:
                    yield member.name, ArchiveMember(member.size, self._listings.keep(reader.pieces()))

    def _open(self, member: ArchiveMember) -> BinaryIO:
        def read(start: int, stop: int) -> bytes:
            return self._listings.read_kept(member.place + start, member.place + max(start, stop))

        return io.BufferedReader(RangeReader(read, member.size))

    def _fetched(self) -> Generator[Bytes, None, None]:
        """The ranges grow, so that a look at the first members fetches little."""

        def ranges() -> Iterator[tuple[tuple[int, int], int]]:
            start, length = 0, _FIRST_RANGE
            while start < self.size:
                yield (start, min(start + length, self.size)), 1 << 30  # So no more wait than are under way.
                start, length = start + length, min(2 * length, _LARGEST_RANGE)

        def fetch(extent: tuple[int, int]) -> Bytes:
            data = self._head.get(extent[0]) or self._store.read(self.address, *extent, size=self.size)
            if extent[0] < 2 * _LARGEST_RANGE and is_url(self.address):
                self._head[extent[0]] = data
            return data

        return map_in_order(fetch, ranges(), _RANGES_AT_ONCE if is_url(self.address) else 1)

    def _expanded(self, fetched: Iterator[Bytes]) -> Iterator[bytes]:
        import pyarrow  # Its decompressors work on megabytes at a time without the GIL.

        source, done = PieceReader(fetched), 0
        if self._compression == "xz":
            stream = lzma.LZMAFile(io.BufferedReader(source, _PIECE))  # noqa: SIM115
        else:
            buffered = pyarrow.BufferedInputStream(pyarrow.PythonFile(source, "r"), _PIECE // 4)
            stream = pyarrow.CompressedInputStream(buffered, self._compression)
        try:
            with stream:
                while piece := stream.read(min(_PIECE, done + _FIRST_RANGE)):
                    done += len(piece)
                    self._require_modest(done, source.tell())
                    yield piece
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise DataError(
                f"{self.location} is damaged or cut short ({error}). Copy or download it again."
            ) from None


class Zip(Archive):
    """A zip file, local or remote. Each member is read by its own range."""

    def _list(self) -> Generator[tuple[str, ArchiveMember], None, None]:
        try:
            with zipfile.ZipFile(self._range(0, self.size)) as file:
                infos = sorted(file.infolist(), key=lambda info: info.header_offset)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
            raise DataError(
                f"{self.location} is damaged, cut short or one part of several ({error}). Download it again, "
                "or join the parts with `zip -s 0`."
            ) from None
        self._require_modest(sum(info.file_size for info in infos), self.size)
        ends = [*(info.header_offset for info in infos[1:]), self.size]
        for info, end in zip(infos, ends, strict=False):
            fault = None
            if stat.S_ISLNK(info.external_attr >> 16) or info.flag_bits & 1:
                fault = "it is a link or is encrypted. Unpack the zip and name the folder."
            if not info.is_dir():
                yield self._safe_name(_zip_name(info)), ArchiveMember(info.file_size, (info, end), fault)

    def _open(self, member: ArchiveMember) -> BinaryIO:
        info, end = member.place
        # The member's own header has a length that only it states, so one request takes both.
        size = min(end - info.header_offset, info.compress_size + (1 << 18))
        file = io.BufferedReader(self._range(info.header_offset, size), max(1, min(size, _LARGEST_RANGE)))
        header = file.read(_ZIP_HEADER)
        file.read(int.from_bytes(header[26:28], "little") + int.from_bytes(header[28:30], "little"))
        try:
            return _ZipMember(file, "r", info)  # type: ignore[return-value]
        except NotImplementedError:
            raise DataError(
                f"{self.location} is compressed by a method that Python lacks, such as Deflate64. Unpack it "
                "and name the folder."
            ) from None


class _ZipMember(zipfile.ZipExtFile):
    """Reports damage as a DataError."""

    def read(self, n: int | None = -1) -> bytes:
        try:
            # Asked for everything, zipfile would inflate up to 1 GB past the stated size.
            return b"".join(iter(lambda: self.read(_PIECE), b"")) if n is None or n < 0 else super().read(n)
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
            raise DataError(f"the zip's member {self.name!r} is damaged ({error}). Copy it again.") from None

    read1 = read


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Zips from Linux and macOS hold UTF-8 names without saying so, and zipfile then reads them as cp437."""
    name = info.filename
    if not info.flag_bits & 0x800 and info.create_system == 3 and name == info.orig_filename:
        name = name.encode("cp437").decode(errors="surrogateescape")
    return name.replace("\\", "/")


def open_archive(store: Store, address: str, listings: Listings) -> Archive | None:
    """None if there is a folder or a Parquet file under this name, or nothing."""
    try:
        if not is_url(address) and not os.path.isfile(address):
            return None
        status = store.status(address)
    except NotFoundError:
        return None
    head = bytes(store.read(address, 0, min(status.size, 512)))
    if head.startswith(b"PAR1\x15"):
        return None
    if head.startswith((b"PK\3\4", b"PK\5\6", b"PK\7\x08")):
        return Zip(store, address, status, listings)
    if (compression := compression_of(head)) or is_url(address):
        return StreamedTar(store, address, status, listings, compression)
    return LocalTar(store, address, status, listings)
