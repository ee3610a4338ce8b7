"""A manifest file, local or remote, plain or gzipped, as text within limits."""

import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, BinaryIO

from ..._base.errors import ManifestError
from ..._base.wording import option
from ..._storage import is_url, open_store, redact, split
from ..._storage.locations import Location, Url

MAX_LINE = 2**20
MAX_EXPANSION = 250  # Real manifests shrink 5 to 50 times under gzip.
_ANY_EXPANSION = 2**24
_CHUNK = 2**16
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # NUL, and what the decoder puts for a byte that is not text.


class NeedsOptionError(ManifestError):
    """A fault whose `cure` names an option of `pack`. `plain_cure` is for readers that have no options."""

    def __init__(self, fault: str, cure: str, plain_cure: str) -> None:
        super().__init__(fault, cure, plain_cure)
        self.fault, self.cure, self.plain_cure = fault, cure, plain_cure

    def __str__(self) -> str:
        return f"{self.fault} {self.cure}"


@contextmanager
def without_options() -> Iterator[None]:
    try:
        yield
    except NeedsOptionError as error:
        raise ManifestError(f"{error.fault} {error.plain_cure}") from None


@dataclass(frozen=True)
class File:
    """Each method reads from the top, so a reader may make several passes."""

    location: str
    storage_options: Mapping[str, Any] | None = None
    encoding: str = "UTF-8"

    @classmethod
    def at(
        cls, location: Location, storage_options: Mapping[str, Any] | None, encoding: str = "UTF-8"
    ) -> "File":
        text = os.path.expanduser(location)
        if is_url(text) and (url := Url.parse(text)).scheme == "file":
            text = f"/{url.path}"
        return cls(text, storage_options, encoding)

    def __str__(self) -> str:
        return redact(self.location)

    @property
    def name(self) -> str:
        return split(self.location)[1]

    def below(self, *names: str) -> "File":
        """A file in this local folder."""
        return replace(self, location=os.path.join(self.location, *names))

    def sibling(self, name: str) -> "File | None":
        """The file of that name in the same folder, if there is one."""
        if not is_url(self.location):
            path = os.path.join(os.path.dirname(self.location), name)
            return replace(self, location=path) if os.path.isfile(path) else None
        if not open_store(split(self.location)[0], self.storage_options).exists(name):
            return None
        return replace(self, location=Url.parse(self.location).join(f"../{name}").reveal())

    def open(self) -> BinaryIO:
        if is_url(self.location):
            folder, name = split(self.location)
            return open_store(folder, self.storage_options).reader(name)
        try:
            if not stat.S_ISREG(os.stat(self.location).st_mode):
                raise ManifestError(
                    f"{self} is not a regular file. Save the manifest to a file and name that."
                )
            return open(self.location, "rb")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise ManifestError(f"{self}: cannot open the manifest ({cause}). Check its path.") from error

    def chunks(self) -> Generator[str, None, None]:
        """The text in pieces, with every kind of line ending turned into a newline."""
        line, size = 1, 0
        with self.open() as raw:
            try:
                gzipped = raw.read(2) == b"\x1f\x8b"
                raw.seek(0)
                stream: Any = gzip.GzipFile(fileobj=raw) if gzipped else raw
                with io.TextIOWrapper(stream, self.encoding, "surrogateescape") as text:
                    while chunk := text.read(_CHUNK):
                        if fault := _NOT_TEXT.search(chunk):
                            line += chunk.count("\n", 0, fault.start())
                            raise UnicodeError
                        chunk = chunk if size else chunk.removeprefix("\ufeff")
                        line += chunk.count("\n")
                        size += len(chunk)
                        if size > _ANY_EXPANSION and size > MAX_EXPANSION * raw.tell():
                            raise ManifestError(
                                f"{self} expands more than {MAX_EXPANSION} times, the limit for gzip. "
                                "If it really is a manifest, gunzip it first."
                            )
                        yield chunk
            except UnicodeError:
                raise NeedsOptionError(
                    f"{self}, line {line}: not {self.encoding} text, or holds a NUL.",
                    "Save it as UTF-8 (in Excel, 'CSV UTF-8'), or name its encoding, as in "
                    f"{option('encoding', 'utf-16')}.",
                    "Save it as UTF-8 (in Excel, 'CSV UTF-8').",
                ) from None
            except (OSError, EOFError, zlib.error) as error:
                raise ManifestError(f"{self} is damaged or cut short ({error}). Copy it again.") from error

    def head(self, least: int = 0) -> str:
        """The start of the text, enough to recognise a format."""
        with closing(self.chunks()) as chunks:
            return "".join(islice(chunks, 1 + least // _CHUNK))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Every line with its number, empty ones included."""
        number, rest = 1, ""
        for chunk in self.chunks():
            lines = (rest + chunk).split("\n")
            if len(lines[0]) > MAX_LINE:
                raise ManifestError(
                    f"{self}, line {number}: longer than the limit of {MAX_LINE:,} characters. "
                    "Put one row on each line, and large arrays in .npy files."
                )
            rest = lines.pop()
            yield from enumerate(lines, number)
            number += len(lines)
        if rest:
            yield number, rest

    def filled_lines(self) -> Iterator[tuple[str, str]]:
        """Each line that is not empty, stripped, with its place for messages."""
        name = str(self)
        for number, line in self.lines():
            if line := line.strip():
                yield f"{name}, line {number}", line
