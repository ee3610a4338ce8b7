"""One strict pass over a tar file.

`tarfile` parses the headers but does not drive the walk: it takes a cut or a damaged header for the end
of the archive, and it allocates whatever size a header claims.
"""

import tarfile
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import xxhash

from ..._audio.layout import MAX_BYTES
from ..._base.errors import DataError
from ..._base.wording import command

MAX_HEADER_BYTES = 1 << 20
MAX_PADDING_BYTES = 1 << 22
_PIECE = 1 << 20
_BLOCK = tarfile.BLOCKSIZE
_PAX = (tarfile.XHDTYPE, tarfile.SOLARIS_XHDTYPE)
_EXTENDED = (*_PAX, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_PLAIN = (tarfile.REGTYPE, tarfile.AREGTYPE, tarfile.CONTTYPE)
_UNPACKERS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}
_COPY_AGAIN = "Copy or download the shard again."


class TarMember(NamedTuple):
    name: str
    offset: int
    size: int
    # None if it was passed over; and for a link, a device or a sparse file, whose bytes do not lie here.
    data: bytes | None
    owner: str


class TarReader:
    """Iterates over the members of a tar of `size` bytes; afterwards `checksum` is that of the file.

    `wanted` judges a member by its name and size. The bytes of the others pass only through the checksum.
    """

    def __init__(self, file: BinaryIO, size: int, location: str, wanted: Callable[[str, int], bool]) -> None:
        self._wanted = wanted
        self._file = file
        self._size = size
        self._location = location
        self._at = 0
        self._hash = xxhash.xxh3_64()
        self._place = "at its start"

    @property
    def checksum(self) -> str:
        return self._hash.hexdigest()

    def __iter__(self) -> Iterator[TarMember]:
        extended: dict[bytes, bytes] = {}
        while header := self._header():
            if header.type in _EXTENDED:
                content = self._content(header.size, MAX_HEADER_BYTES)
                if header.type in _PAX:
                    extended |= self._pax_records(content)
                elif header.type == tarfile.GNUTYPE_LONGNAME:
                    extended[b"path"] = content.rstrip(b"\0")
                continue
            name = extended.get(b"path", b"").decode(errors="surrogateescape") or header.name
            self._place = f"in the member {name!r}"
            offset = self._at
            size, data = 0, None
            if header.isreg() or header.type not in tarfile.SUPPORTED_TYPES:
                size = self._number(extended[b"size"]) if b"size" in extended else header.size
                if size < 0 or self._wanted(name, size):
                    data = self._content(size, MAX_BYTES)
                else:
                    self._pass_over(size + -size % _BLOCK)
            if not header.isdir():
                plain = header.type in _PLAIN and not any(b"sparse" in keyword for keyword in extended)
                yield TarMember(name.removeprefix("./"), offset, size, data if plain else None, header.uname)
            self._place = f"after the member {name!r}"
            extended = {}
        self._padding()

    def _header(self) -> tarfile.TarInfo | None:
        first = self._at == 0
        block = self._read(min(_BLOCK, self._size - self._at))
        if block == bytes(_BLOCK):
            return None
        try:
            return tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        except tarfile.HeaderError:
            pass
        for magic, program in _UNPACKERS.items():
            if first and block.startswith(magic):
                raise DataError(
                    f"{self._location} is compressed with {program}, so its clips cannot be read by range. "
                    f"Decompress it (`{program} -dc FILE > NAME.tar`) and index the plain tar."
                )
        if len(block) < _BLOCK:
            raise self._fault("is cut short", _COPY_AGAIN)
        raise self._fault("has no valid tar header", f"It is damaged or is not a tar. {_COPY_AGAIN}")

    def _content(self, size: int, limit: int) -> bytes:
        if not 0 <= size <= limit:
            raise self._fault(
                f"claims {size:,} bytes, outside the limit of {limit:,},",
                f"If the shard is sound, cut the recording into clips with {command('pack')}.",
            )
        data = self._read(size)
        self._read(-size % _BLOCK)
        return data

    def _pass_over(self, count: int) -> None:
        if count > self._size - self._at:
            raise self._fault("is cut short", _COPY_AGAIN)
        for done in range(0, count, _PIECE):
            self._read(min(_PIECE, count - done))

    def _pax_records(self, content: bytes) -> dict[bytes, bytes]:
        """Each record is "LENGTH keyword=value\\n", where LENGTH counts the whole record."""
        records = {}
        at = 0
        while at < len(content):
            digits = content[at : at + 20].partition(b" ")[0]
            end = at + self._number(digits)
            keyword, equals, value = content[at + len(digits) + 1 : end].partition(b"=")
            if not (equals and value.endswith(b"\n")):
                raise self._fault("has a damaged extended header", _COPY_AGAIN)
            records[keyword] = value[:-1]
            at = end
        return records

    def _number(self, digits: bytes) -> int:
        if not digits.isdigit() or len(digits) > 20:
            raise self._fault("has a damaged extended header", _COPY_AGAIN)
        return int(digits)

    def _padding(self) -> None:
        # Long runs of zeros are what an interrupted download leaves in a file that it sized beforehand.
        rest = self._size - self._at
        if rest > MAX_PADDING_BYTES or self._read(rest).strip(b"\0"):
            raise self._fault(
                f"goes on for {rest:,} bytes past an end mark",
                "It is damaged, partly downloaded, or several tars joined. Copy it again, or name each.",
            )

    def _read(self, count: int) -> bytes:
        data = self._file.read(count) if count <= self._size - self._at else b""
        if len(data) < count:
            raise self._fault("is cut short", _COPY_AGAIN)
        self._at += count
        self._hash.update(data)
        return data

    def _fault(self, what: str, cure: str) -> DataError:
        return DataError(f"{self._location} {what} {self._place}. {cure}")
