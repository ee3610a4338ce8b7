"""One strict pass over a tar file.

`tarfile` parses the headers but does not drive the walk: it takes a cut or a damaged header for the end
of the archive, and it allocates whatever size a header claims.
"""

import io
import sys
import tarfile
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import xxhash

from .._base.errors import DataError

MAX_HEADER_BYTES = 1 << 20
MAX_PADDING_BYTES = 1 << 22
_PIECE = 1 << 20
_BLOCK = tarfile.BLOCKSIZE
_PAX = (tarfile.XHDTYPE, tarfile.SOLARIS_XHDTYPE)
_EXTENDED = (*_PAX, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_PLAIN = (tarfile.REGTYPE, tarfile.AREGTYPE, tarfile.CONTTYPE)
_COPY_AGAIN = "Copy or download it again."
NOT_IN_PLACE = (
    "it is a link or a sparse file, so its bytes are not in place. "
    "Make the tar with --dereference and --hard-dereference, and without --sparse."
)


class TarMember(NamedTuple):
    """What a tar's header says of one file."""

    name: str
    offset: int
    size: int
    plain: bool  # False for a link, a device or a sparse file, whose bytes do not lie here.
    owner: str


class TarReader:
    """Iterates over the members of a tar. `content` or `pieces` gives the bytes of the present one.

    `size` is None for a stream of unknown length. With `seek`, content that is not asked for is not read,
    and `checksum` is then not that of the file; nor is it without `hashes`.
    """

    def __init__(
        self, file: BinaryIO, size: int | None, location: str, *, seek: bool = False, hashes: bool = True
    ) -> None:
        self._file, self._location, self._seek = file, location, seek
        self._size = sys.maxsize if size is None else size
        self._at = self._content_end = 0
        self._hash = xxhash.xxh3_64()
        self._hashes = hashes
        self._place = "at its start"

    @property
    def checksum(self) -> str:
        return self._hash.hexdigest()

    def __iter__(self) -> Iterator[TarMember]:
        extended: dict[bytes, bytes] = {}
        while header := self._header():
            if header.type in _EXTENDED:
                self._begin(header.size)
                content = self.content(MAX_HEADER_BYTES)
                self._pass_over()
                if header.type in _PAX:
                    extended |= self._pax_records(content)
                elif header.type == tarfile.GNUTYPE_LONGNAME:
                    extended[b"path"] = content.rstrip(b"\0")
                continue
            name = extended.get(b"path", b"").decode(errors="surrogateescape") or header.name
            self._place = f"in the member {name!r}"
            size = 0
            if header.isreg() or header.type not in tarfile.SUPPORTED_TYPES:
                size = self._number(extended[b"size"]) if b"size" in extended else header.size
            self._begin(size)
            if not header.isdir():
                plain = header.type in _PLAIN and not any(b"sparse" in keyword for keyword in extended)
                yield TarMember(name.removeprefix("./"), self._at, size, plain, header.uname)
            self._pass_over()
            self._place = f"after the member {name!r}"
            extended = {}
        self._padding()

    def content(self, limit: int) -> bytes:
        if (size := self._content_end - self._at) > limit:
            raise self._fault(
                f"claims {size:,} bytes, outside the limit of {limit:,},",
                "If the tar is sound, extract it and pack segments of that recording.",
            )
        return self._read(size)

    def pieces(self) -> Iterator[bytes]:
        while left := self._content_end - self._at:
            yield self._read(min(_PIECE, left))

    def _header(self) -> tarfile.TarInfo | None:
        block = self._read(_BLOCK)
        if block == bytes(_BLOCK):
            return None
        try:
            return tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        except tarfile.HeaderError:
            raise self._fault(
                "has no valid tar header", f"It is damaged or is not a tar. {_COPY_AGAIN}"
            ) from None

    def _begin(self, size: int) -> None:
        if size < 0:
            raise self._fault(f"claims {size:,} bytes, outside the limit,", _COPY_AGAIN)
        self._content_end = self._at + size

    def _pass_over(self) -> None:
        """Go on to the next header."""
        end = self._content_end + -self._content_end % _BLOCK
        if end > self._size:
            raise self._fault("is cut short", _COPY_AGAIN)
        if self._seek:
            self._file.seek(end - self._at, io.SEEK_CUR)
            self._at = end
        while self._at < end:
            self._read(min(_PIECE, end - self._at))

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
        rest = self._file.read(MAX_PADDING_BYTES + 1)
        self._hash.update(rest)
        if len(rest) > MAX_PADDING_BYTES or rest.strip(b"\0"):
            raise self._fault(
                "goes on past an end mark",
                "It is damaged, partly downloaded, or several tars joined. Copy it again, or name each.",
            )

    def _read(self, count: int) -> bytes:
        data = self._file.read(count) if count <= self._size - self._at else b""
        if len(data) < count:
            raise self._fault("is cut short", _COPY_AGAIN)
        self._at += count
        if self._hashes:
            self._hash.update(data)
        return data

    def _fault(self, what: str, cure: str) -> DataError:
        return DataError(f"{self._location} {what} {self._place}. {cure}")
