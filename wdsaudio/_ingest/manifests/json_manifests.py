"""Records in JSON: one a line, a list of them, an object keyed by id, or lists under a key."""

import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import Any

from ..._base.errors import ManifestError
from ..._base.wording import option
from . import names
from .files import MAX_LINE, File, NeedsOptionError
from .json_records import Document, line_records
from .presets import PRESETS
from .request import Request, Source
from .rows import BadRow, Entry

_OFFSET = re.compile(r'"\s*offset\s*"', re.IGNORECASE)


def is_json(head: str) -> bool:
    """The first line may be a comment or damaged, so the second counts too."""
    return bool(re.match(r"""\s*(?:\[\s*[{\]]|(?:[^|\n]*\n\s*)?\{\s*["'}])""", head))


def open_json(request: Request) -> Source:
    file, path = request.file, request.records
    has_offsets = cache(lambda: _has_offsets(file))
    if not _is_document(file):
        lines = line_records(file)
        rows = (
            row for line in lines for row in ([line] if isinstance(line, BadRow) else _below(*line, path, {}))
        )
        return Source("JSON lines", rows if path else lines, has_offsets=has_offsets)
    if path or file.head().lstrip().startswith("["):
        return Source("JSON", _streamed(file, path), has_offsets=has_offsets)
    document = Document(file)
    content = document.value()
    document.end()
    if _is_keyed_by_id(content):
        return Source("JSON", _below(str(file), content, (), {}), PRESETS["speechbrain"])
    lists = [key for key, value in content.items() if _is_rows(value)]
    if not lists or names.first_of(request.audio_columns or (*names.AUDIO, "recording"), tuple(content)):
        return Source("JSON", [(f"{file}, entry 1", content)], has_offsets=has_offsets)
    if len(lists) > 1:
        raise NeedsOptionError(
            f"{file} has lists of rows under {names.listed(lists)}.",
            f"Choose one, as in {option('records', lists[0])}.",
            "Keep one of them.",
        )
    under = _below(f"{file}, {lists[0]}", content[lists[0]], (), {})
    return Source(f"JSON, with its rows under {lists[0]!r}", under, has_offsets=has_offsets)


def _is_document(file: File) -> bool:
    head = file.head()
    if re.match(r"\s*(?:\[\s*[{\]]|\{\s*\n\s*\")", head):
        return True
    # An object on one line starts just as a JSON line does, but no other line follows it.
    named_lines = file.name.lower().removesuffix(".gz").endswith(".jsonl")
    nested = re.match(r'\s*\{[^\n]*?"\s*:\s*(?:\[\s*)?\{', head)
    return bool(nested) and not named_lines and not re.match(r"\s*\{.*\n\s*\{", file.head(MAX_LINE))


def _has_offsets(file: File) -> bool:
    before = ""
    for chunk in file.chunks():
        if _OFFSET.search(before + chunk):
            return True
        before = chunk[-100:]
    return False


def _is_keyed_by_id(content: dict[str, Any]) -> bool:
    return all(isinstance(value, dict) for value in content.values()) and content.keys().isdisjoint(
        names.AUDIO
    )


def _is_rows(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _streamed(file: File, path: tuple[str, ...]) -> Iterator[Entry]:
    document = Document(file)
    yield from _streamed_below(document, str(file), path)
    document.end()


def _streamed_below(document: Document, place: str, path: tuple[str, ...]) -> Iterator[Entry]:
    if document.peek() == "[":
        for number, item in enumerate(document.items(), 1):
            yield from _item(f"{place}, entry {number}", item, path, {})
    elif path and document.peek() == "{":
        keys = []
        for key in document.keys():  # noqa: SIM118
            keys.append(key)
            if key == path[0]:
                yield from _streamed_below(document, f"{place}, {key}", path[1:])
            elif document.peek() == "[":  # A list that is passed over may be as long as the wanted one.
                deque(document.items(), maxlen=0)
            else:
                document.value()
        if path[0] not in keys:
            raise ManifestError(
                f"{place} has no key {path[0]!r}. Give {option('records')} one of {names.listed(keys)}."
            )
    else:
        yield from _below(place, document.value(), path, {})


def _below(place: str, value: Any, path: tuple[str, ...], above: dict[str, Any]) -> Iterator[Entry]:
    """The rows at the end of the path. Each inherits the columns of the objects that hold it."""
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _item(f"{place}, entry {number}", item, path, above)
    elif not isinstance(value, dict) or (path and path[0] not in value):
        wanted = f"no key {path[0]!r}" if path else "no rows"
        yield BadRow(place, f"{value!r:.200}", f"there is {wanted} here. Correct it, or {option('records')}.")
    elif path:
        inherited = above | {
            key: item for key, item in value.items() if key != path[0] and not _is_rows(item)
        }
        yield from _below(f"{place}, {path[0]}", value[path[0]], path[1:], inherited)
    elif _is_keyed_by_id(value):
        yield from ((f"{place}, entry {key!r}", above | {"id": key} | row) for key, row in value.items())
    else:
        yield place, above | value


def _item(place: str, item: Any, path: tuple[str, ...], above: dict[str, Any]) -> Iterator[Entry]:
    if path:
        return _below(place, item, path, above)
    return iter([(place, above | item if isinstance(item, dict) else item)])
