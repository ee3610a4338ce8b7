"""JSON text becomes records: one object a line, or one document."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..._base.errors import ManifestError
from ..._base.wording import option
from .files import File, NeedsOptionError
from .rows import BadRow

MAX_VALUE = 2**26


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} comes twice")
            seen.add(key)
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
_FILLED = re.compile(r"\S")
_AFTER_A_VALUE = re.compile(r"\s*[,:\]}]")


def line_records(file: File) -> Iterator[tuple[str, dict[str, Any]] | BadRow]:
    for place, line in file.filled_lines():
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            yield BadRow(place, line, f"not valid JSON ({cause}). Write one JSON object on each line.")
            continue
        if isinstance(record, dict):
            yield place, record
        else:
            yield BadRow(place, line, "not a JSON object. Write one {...} on each line.")


def json_lines(
    location: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object of a JSON-lines file (local or remote, gzipped or not) with its place for messages."""
    for entry in line_records(File.at(location, storage_options)):
        if isinstance(entry, BadRow):
            raise ManifestError(f"{entry.place}: {entry.cause}")
        yield entry


class Document:
    """Reads one JSON document piece by piece, since a corpus's may be gigabytes."""

    def __init__(self, file: File) -> None:
        self._file, self._chunks = file, file.chunks()
        self._text, self._at, self._lines_before = "", 0, 0

    def peek(self) -> str:
        """The next character that is not blank; "" at the end."""
        while not (found := _FILLED.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if self._read_more():
                    continue
                raise self._invalid(error.msg, error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self._invalid(str(error), self._at) from None
            # A number may go on in the next piece.
            if _AFTER_A_VALUE.match(self._text, end) or not self._read_more():
                self._at = end
                return value

    def items(self) -> Iterator[Any]:
        """The values of the list that comes next."""
        return (self.value() for _ in self._members("[", "]"))

    def keys(self) -> Iterator[Any]:
        """The keys of the object that comes next. The caller reads each one's value."""
        for _ in self._members("{", "}"):
            key = self.value()
            self._expect(":")
            yield key

    def end(self) -> None:
        if self.peek():
            raise self._invalid("Extra data", self._at)

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._invalid(f"Expecting {character!r}", self._at)
        self._at += 1

    def _read_more(self) -> bool:
        """Doubles the text that is held, so that a long value is parsed only a few times."""
        held = len(self._text) - self._at
        if held > MAX_VALUE:
            raise NeedsOptionError(
                f"{self._file} is not valid JSON, or has one value past the limit of {MAX_VALUE:,} "
                "characters.",
                f"Name the list of rows with {option('records')}, or write JSON lines.",
                "Write JSON lines.",
            )
        more, size = [], 0
        while size <= min(held, MAX_VALUE - held) and (chunk := next(self._chunks, "")):
            more.append(chunk)
            size += len(chunk)
        if more:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return bool(more)

    def _invalid(self, cause: str, position: int) -> ManifestError:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        return ManifestError(f"{self._file}, line {line}: not valid JSON ({cause}). Correct it.")
