"""Records (dicts from a table, JSON, Parquet or Python) become rows: which column plays which part."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import xxhash

from ..._base.errors import ManifestError
from . import names
from .request import Request
from .rows import AudioSource, BadRow, Row, RowError, Samples
from .spans import RULES, SpanRule, rule_by_keys
from .values import audio_content, checked_label, is_array, json_value, number_array

Records = Iterable[tuple[str, Any] | BadRow]  # Each record with its place.
ChooseRule = Callable[[Mapping[str, str]], SpanRule | None]
_ROWS_TO_GIVE_UP_AFTER = 100


class ColumnError(RowError):
    """A column that is needed is not there."""


class Columns:
    """The parts that one set of column names play."""

    def __init__(
        self,
        keys: tuple[str, ...],
        audio_columns: tuple[str, ...] | None,  # None: the audio is elsewhere.
        label_column: str | None,
        choose_rule: ChooseRule,
    ) -> None:
        for key in keys:
            if not isinstance(json_value(key, "a column name"), str):
                raise RowError(f"the column name {key!r} is not text. Use strings as keys.")
        self.keys = keys
        self.spelling = {names.folded(key): key for key in keys}
        if audio_columns is None:
            self.audio = []
        elif audio_columns:
            self.audio = [self._named(name, "--audio-column") for name in audio_columns]
        elif audio := self._first(names.AUDIO):
            self.audio = [audio]
        else:
            raise ColumnError(f"no audio column among {self._listed()}. Name it with --audio-column.")
        self.label = self._named(label_column, "--label-column") if label_column else self._first(names.LABEL)
        self.text = self._first(names.TEXT)
        self.id = self._first(names.ID)
        self.rule = choose_rule(self.spelling)
        self.fields = self._field_names(keep_label=label_column is not None)

    def _first(self, known: tuple[str, ...]) -> str | None:
        return next((n if n in self.keys else self.spelling[n] for n in known if n in self.spelling), None)

    def _named(self, name: str, flag: str) -> str:
        found = name if name in self.keys else self.spelling.get(names.folded(name))
        if found is None:
            raise ColumnError(f"no column {name!r} among {self._listed()}. Give {flag} one of these.")
        return found

    def _listed(self) -> str:
        return ", ".join(map(repr, self.keys[:40]))[:1000] or "none"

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
            else:
                row.fields[name] = checked_label(value) if name == "label" else value

    def row(self, place: str, record: Mapping[str, Any]) -> Row:
        span = self.rule.span(record, self.spelling) if self.rule else None
        content, path = audio_content(record[self.audio[0]], self.audio[0], record)
        row = Row(place, "", {"audio": AudioSource(content, span)}, {"path": path} if path else {})
        for key in self.audio[1:]:
            name = "meta_audio" if key == "audio" else key
            row.audio[name] = AudioSource(audio_content(record[key], key, record)[0], span)
        self.fill(row, record)
        given = None if self.id is None else json_value(record[self.id], self.id)
        row.name = ("" if given is None else str(given)) or path or _digest(content)
        return row


def _digest(content: str | bytes | Samples) -> str:
    """Audio with no id and no path is named by its content, so its key does not depend on its position."""
    data = content.array.tobytes() if isinstance(content, Samples) else content
    assert isinstance(data, bytes)
    return xxhash.xxh3_64_hexdigest(data)


def record_rows(
    records: Records, request: Request, choose_rule: ChooseRule = rule_by_keys
) -> Iterator[Row | BadRow]:
    """Rows whose paths are still as written. The rule of a named format overrides `choose_rule`."""

    def named_rule(keys: Mapping[str, str]) -> SpanRule | None:
        if request.format == "segments" and not ("start" in keys and "end" in keys):
            raise ColumnError("--format segments needs the columns start and end, in seconds. Rename them.")
        return RULES.get(request.format or "") or choose_rule(keys)

    @lru_cache(maxsize=64)
    def columns_of(keys: tuple[str, ...]) -> Columns:
        return Columns(keys, request.audio_columns, request.label_column, named_rule)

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
    return Columns(keys, None, label_column, lambda _: None)
