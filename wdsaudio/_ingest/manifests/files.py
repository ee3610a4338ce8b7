"""A list's file, wherever it lies, plain or gzipped, as text within limits."""

import gzip
import io
import logging
import os
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, BinaryIO

from ..._base.errors import ManifestError
from ..._base.wording import option
from ..._storage import Folder, is_url, redact, split
from ..._storage.locations import Url

MAX_LINE = 2**20
MAX_EXPANSION = 250  # Real manifests shrink 5 to 50 times under gzip.
_ANY_EXPANSION = 2**24
_CHUNK = 2**16
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # NUL, and what the decoder puts for a byte that is not text.


def below(folder: str, name: str) -> str:
    """A location in a folder, spelt as the user spelt the folder. A URL keeps its signed query."""
    return Url.parse(folder).join(name).reveal() if is_url(folder) else os.path.join(folder, name)


def folder_of(location: str) -> str:
    return split(location)[0] if is_url(location) else os.path.dirname(location)


@dataclass(frozen=True)
class File:
    """A list or a transcript. Each method reads from the top, so a reader may make several passes."""

    storage: Folder  # The one through which every file of a job is opened.
    location: str
    encoding: str = "UTF-8"
    most_rows: int | None = None  # Set while only the head is looked at, which warns of nothing.

    def __str__(self) -> str:
        return redact(self.location)

    @property
    def name(self) -> str:
        """Without ".gz", which says nothing of the format."""
        return split(self.location)[1].removesuffix(".gz")

    def at(self, location: str) -> "File":
        return replace(self, location=location)

    def warn(self, message: str) -> None:
        if self.most_rows is None:
            logging.getLogger("wdsaudio").warning(message)

    def sibling(self, name: str) -> "File | None":
        """The file of that name in the same folder, if there is one."""
        location = below(folder_of(self.location), name)
        return self.at(location) if self.storage.is_file(location) else None

    def open(self, buffered: bool = True) -> BinaryIO:
        path = self.storage.address(self.location)
        if self.storage.is_path(path) and not os.path.isfile(path):
            raise ManifestError(
                f"{self} is not a regular file. Save the manifest to a file and name that."
                if os.path.exists(path)
                else f"{self}: cannot open the manifest (there is no such file). Check its path."
            )
        return self.storage.open(path, buffered=buffered)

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
                raise ManifestError(
                    f"{self}, line {line}: not {self.encoding} text, or holds a NUL. Save it as UTF-8 (in "
                    f"Excel, 'CSV UTF-8'), or name its encoding, as in {option('encoding', 'utf-16')}."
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
