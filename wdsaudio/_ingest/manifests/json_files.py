"""JSON becomes records: one a line, a list of them, an object keyed by id, or lists under a key."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from ..._base.errors import ManifestError
from ..._base.wording import option
from . import names
from .description import Description
from .files import File
from .rows import BadRow, Entry

MAX_VALUE = 2**26


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} comes twice")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
_FILLED = re.compile(r"\S")
_AFTER_A_VALUE = re.compile(r"\s*[,:\]}]")


def line_records(file: File, description: Description) -> Iterator[Entry]:
    for place, line in file.filled_lines():
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            yield BadRow(place, line, f"not valid JSON ({cause}). Write one JSON object on each line.")
            continue
        if description.records:
            yield from _below(place, record, description.records, {})
        elif isinstance(record, dict):
            yield place, record
        else:
            yield BadRow(place, line, "not a JSON object. Write one {...} on each line.")


def document_records(file: File, description: Description) -> Iterator[Entry]:
    document = Document(file)
    yield from _streamed(document, str(file), description.records)
    document.end()


def is_keyed_by_id(content: dict[str, Any]) -> bool:
    return all(isinstance(value, dict) for value in content.values()) and set(content).isdisjoint(names.AUDIO)


def is_rows(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _streamed(document: "Document", place: str, path: tuple[str, ...]) -> Iterator[Entry]:
    if path and document.peek() == "{":
        keys = []
        for key in document.keys():  # noqa: SIM118
            keys.append(key)
            if key == path[0]:
                yield from _streamed(document, f"{place}, {key}", path[1:])
            else:  # A list that is passed over may be as long as the wanted one.
                deque(document.items() if document.peek() == "[" else [document.value()], maxlen=0)
        if path[0] not in keys:
            raise ManifestError(
                f"{place} has no key {path[0]!r}. Give {option('records')} one of {names.listed(keys)}."
            )
    else:
        yield from _below(place, document.items() if document.peek() == "[" else document.value(), path, {})


def _below(place: str, value: Any, path: tuple[str, ...], above: dict[str, Any]) -> Iterator[Entry]:
    """The rows at the end of the path. Each inherits the columns of the objects that hold it."""
    if isinstance(value, list | Iterator):
        for number, item in enumerate(value, 1):
            if path:
                yield from _below(f"{place}, entry {number}", item, path, above)
            else:
                yield f"{place}, entry {number}", above | item if isinstance(item, dict) else item
    elif not isinstance(value, dict) or (path and path[0] not in value):
        wanted = f"no key {path[0]!r}" if path else "no rows"
        yield BadRow(place, f"{value!r:.200}", f"there is {wanted} here. Correct it, or {option('records')}.")
    elif path:
        inherited = above | {key: item for key, item in value.items() if key != path[0] and not is_rows(item)}
        yield from _below(f"{place}, {path[0]}", value[path[0]], path[1:], inherited)
    elif is_keyed_by_id(value):
        yield from ((f"{place}, entry {key!r}", above | {"id": key} | row) for key, row in value.items())
    else:
        yield place, above | value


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
            raise ManifestError(
                f"{self._file} is not valid JSON, or has one value past the limit of {MAX_VALUE:,} "
                f"characters. Name the list of rows with {option('records')}, or write JSON lines."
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
