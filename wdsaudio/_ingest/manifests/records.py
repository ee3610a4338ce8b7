"""Records (dicts from a table, JSON, Parquet or Python) become rows: which column plays which part."""

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import xxhash

from ..._base.errors import ManifestError
from ..._base.wording import option
from . import names
from .cells import comma_list
from .commands import command_source
from .rows import AudioSource, BadRow, Records, Row, RowError, Samples, Span
from .spans import SpanRule
from .values import audio_content, checked_label, is_array, json_value, number_array

_ROWS_TO_GIVE_UP_AFTER = 100
_CHANNELS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1} | {str(n): n for n in range(64)}


class ColumnError(RowError):
    """A column that is needed is not there."""


@dataclass(frozen=True)
class Casting:
    """How parts are given to columns."""

    audio_columns: tuple[str, ...] | None = None  # None: no audio is looked for.
    label_column: str | None = None
    without_audio_column: Literal["error", "by id", "no audio"] = "error"
    times: Callable[[Mapping[str, str]], SpanRule | None] = lambda keys: None
    commas: Literal["text", "may part", "always part"] = "text"  # In a label whose column's name is plural.
    classes: Callable[[str], Sequence[str] | None] = field(default=lambda _: None)  # Names behind its ids.


class Columns:
    """The parts that one set of column names play."""

    def __init__(self, keys: tuple[str, ...], casting: Casting) -> None:
        for key in keys:
            if not isinstance(json_value(key, "a column name"), str):
                raise RowError(f"the column name {key!r} is not text. Use strings as keys.")
        self.keys, self._casting = keys, casting
        self.spelling = {names.folded(key): key for key in keys}
        self.id = names.first_of(names.ID, keys)
        self.audio = self._audio_columns()
        self.by_id = not self.audio and casting.without_audio_column == "by id"
        wanted = casting.label_column
        self.label = self._named(wanted, "label_column") if wanted else names.first_of(names.LABEL, keys)
        self._commas = casting.commas if names.is_plural(self.label or "") else "text"
        self.text = names.first_of(names.TEXT, keys)
        self.rule = casting.times(self.spelling) if self.audio or self.by_id else None
        self.channel = names.first_of(self.rule.channel_columns, keys) if self.rule else None
        self.fields = self._field_names(keep_label=wanted is not None)

    def _audio_columns(self) -> list[str]:
        named, otherwise = self._casting.audio_columns, self._casting.without_audio_column
        if named is None or named:
            return [self._named(name, "audio_column") for name in named or ()]
        if audio := names.first_of(names.AUDIO, self.keys):
            return [audio]
        if otherwise == "no audio" or (otherwise == "by id" and self.id):
            return []
        raise ColumnError(
            f"no audio column among {names.listed(self.keys)}. Name it with {option('audio_column')}, "
            f"or make the path from columns with {option('audio_path')}."
        )

    def _named(self, name: str, argument: str) -> str:
        if found := names.first_of((name,), self.keys):
            return found
        raise ColumnError(
            f"no column {name!r} among {names.listed(self.keys)}. Give {option(argument)} one of these."
        )

    def _field_names(self, keep_label: bool) -> dict[str, str]:
        """The column behind each field. A column whose own name is taken gets the prefix meta_."""
        fields = {name: key for name, key in (("label", self.label), ("text", self.text)) if key is not None}
        for key in self.keys:
            if key in self.audio or key == self.text:
                continue
            if key == self.label and not (keep_label and names.folded(key) != "label"):
                continue
            name = key
            while name in fields or name in ("audio", "path") or (name != key and name in self.keys):
                name = f"meta_{name}"
            fields[name] = key
        return fields

    def fill(self, row: Row, record: Mapping[str, Any]) -> None:
        """Give the row its fields and arrays."""
        for name, key in self.fields.items():
            value = record[key]
            kind = type(value)
            if not (kind is int or (kind is str and value.isascii())):
                if kind is not float and is_array(value):
                    row.arrays[name] = number_array(value, key)
                    continue
                value = json_value(value, key)
            if isinstance(value, str) and value.endswith(".npy") and key not in (self.text, self.id):
                row.arrays[name] = value
            elif name != "label":
                row.fields[name] = value
            elif not (value == -1 and self._casting.classes(key)):  # Hugging Face's mark for no label.
                row.fields[name] = self._label(value, key)

    def _label(self, value: Any, key: str) -> Any:
        if classes := self._casting.classes(key):
            value = [_class(classes, n) for n in value] if isinstance(value, list) else _class(classes, value)
        elif isinstance(value, str) and self._commas != "text":
            # Where other rows have several classes, an empty cell is none. The label's type decides.
            return comma_list(value) if "," in value or self._commas == "always part" else value
        return checked_label(value)

    def row(self, place: str, record: Mapping[str, Any]) -> Row:
        span = self.rule.span(record, self.spelling) if self.rule else None
        given = None if self.id is None else json_value(record[self.id], self.id)
        row = Row(place, "" if given is None else str(given), {})
        cells = [(str(self.id), row.name)] if self.by_id else [(key, record[key]) for key in self.audio]
        for key, value in cells:
            source, path = _audio_source(value, key, record, span)
            if not row.audio and path:
                row.fields["path"] = path
            row.audio["audio" if not row.audio else "meta_audio" if key == "audio" else key] = source
        self.fill(row, record)
        if self.channel:
            row.channel = _CHANNELS.get(str(record[self.channel]).lower().removesuffix(".0"))
        row.name = row.name or row.fields.get("path") or _digest(row)
        return row


def _audio_source(
    value: Any, key: str, record: Mapping[str, Any], span: Span | None
) -> tuple[AudioSource, Any]:
    content, path = audio_content(value, key, record)
    if isinstance(content, str) and content.endswith("|"):
        source = command_source(content)
        return replace(source, span=span), source.content
    return AudioSource(content, span), path


def _class(classes: Sequence[str], number: Any) -> str:
    if type(number) is not int or not 0 <= number < len(classes):
        raise RowError(
            f"the label {number!r:.80} is not one of the schema's {len(classes)} classes. Correct it."
        )
    return classes[number]


def _digest(row: Row) -> str:
    """A row with no id and no path is named by its content, so its key does not depend on its position."""
    if not row.audio:
        arrays = [data if isinstance(data, str) else data.tobytes().hex() for data in row.arrays.values()]
        return xxhash.xxh3_64_hexdigest(ascii((arrays, row.fields)).encode())
    content = row.audio["audio"].content
    data = content.array.tobytes() if isinstance(content, Samples) else content
    assert isinstance(data, bytes)
    return xxhash.xxh3_64_hexdigest(data)


def record_rows(records: Records, casting: Casting) -> Iterator[Row | BadRow]:
    """Rows whose paths are still as written."""
    columns_of = lru_cache(maxsize=64)(lambda keys: Columns(keys, casting))
    # A column that no record has is a fault of the whole manifest, not of a million rows.
    unmatched: list[BadRow] | None = []
    for entry in records:
        if isinstance(entry, BadRow):
            yield entry
            continue
        place, record = entry
        row: Row | BadRow
        try:
            if not isinstance(record, (dict, Mapping)):
                raise RowError(f"the row is a {type(record).__name__}. Give a dict with an 'audio' key.")
            row = columns_of(tuple(record)).row(place, record)
        except RowError as error:
            row = BadRow(place, reprlib.repr(record), str(error))
            if unmatched is not None and isinstance(error, ColumnError):
                unmatched.append(row)
                if len(unmatched) == _ROWS_TO_GIVE_UP_AFTER:
                    break
                continue
        if unmatched is not None:
            yield from unmatched
            unmatched = None
        yield row
    if unmatched:
        raise ManifestError(f"{unmatched[0].place}: {unmatched[0].cause}")


def plain_fields(record: Mapping[str, Any], label_column: str | None) -> dict[str, Any]:
    """The fields of a record that names no audio. Paths of arrays stay text."""
    row = Row("", "", {})
    _columns_without_audio(tuple(record), label_column).fill(row, record)
    return row.fields | row.arrays


@lru_cache(maxsize=64)
def _columns_without_audio(keys: tuple[str, ...], label_column: str | None) -> Columns:
    return Columns(keys, Casting(label_column=label_column))
