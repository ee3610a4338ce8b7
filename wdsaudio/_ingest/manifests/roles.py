"""Records become rows. A column's name gives its role: the audio, the label, the transcript or the id."""

import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import xxhash

from ..._base.extensions import is_audio_name
from ..._base.wording import option
from . import names
from .commands import command_source
from .description import Description
from .folders import place_of
from .paths import Finder, Template
from .rows import AudioSource, BadRow, Entry, Row, RowError, Samples, Span
from .spans import TIMES, Recording, opus_rate, recording
from .values import audio_content, checked_label, is_array, json_value, number_array

CHANNELS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1} | {str(n): n for n in range(64)}
_FAIRSEQ_SLICE = re.compile(r"(.+):([0-9]{1,12}):([1-9][0-9]{0,11})")  # A file, its first frame, a count.


class Roles:
    """The role of each column, for the records that have one set of columns."""

    def __init__(self, keys: tuple[str, ...], description: Description) -> None:
        for key in keys:
            if not isinstance(json_value(key, "a column name"), str):
                raise RowError(f"the column name {key!r} is not text. Use strings as keys.")
        self.keys, self._description = keys, description
        self.template = Template(description.audio_path) if description.audio_path else None
        self.id, self.text = names.first_of(names.ID, keys), names.first_of(names.TEXT, keys)
        wanted, given = description.label_column, description.audio_column or ()
        self.label = self._named((wanted,), "label_column") if wanted else names.first_of(names.LABEL, keys)
        self._commas = description.commas if names.is_plural(self.label or "") else False
        if self.template:  # A column that named the audio in part gives way to the whole path.
            used = tuple(filter(None, (names.first_of((name,), keys) for name in self.template.columns)))
            self.audio = [self._named((n,), "audio_column") for n in given if n not in self.template.columns]
            taken = {*self.audio, names.first_of(names.AUDIO, used)}
        else:  # In lists that were put end to end, the usual names stand for each other.
            usual = names.AUDIO if len(given) == 1 and names.folded(given[0]) in names.AUDIO else ()
            self.audio = [self._named((name, *usual), "audio_column") for name in given]
            taken = {key for key in self.audio if key != self.id}
        self.times = TIMES[description.times or "whole"]
        self._time_columns = [names.first_of((name,), keys) for name in self.times.columns]
        self.channel = names.first_of(self.times.channel_columns, keys)
        # The column behind each field. A label's column that the user named keeps its own name too.
        self.fields = {name: key for name, key in (("label", self.label), ("text", self.text)) if key}
        taken |= {self.text, None if wanted and names.folded(wanted) != "label" else self.label}
        for key in (key for key in keys if key not in taken):
            in_use = {"audio", "path", *self.fields}
            self.fields[names.free_name(key, in_use | set(keys)) if key in in_use else key] = key

    def _named(self, spellings: tuple[str, ...], argument: str) -> str:
        if found := names.first_of(spellings, self.keys):
            return found
        if spellings[1:]:
            raise RowError(f"no audio column among {names.listed(self.keys)}. Give it {spellings[0]!r} too.")
        raise RowError(
            f"no column {spellings[0]!r} among {names.listed(self.keys)}. "
            f"Give {option(argument)} one of these."
        )

    def fill(self, row: Row, record: Mapping[str, Any]) -> None:
        """Give the row its fields and arrays."""
        for name, key in self.fields.items():
            kind = type(value := record[key])
            if not (kind is int or (kind is str and value.isascii())):
                if kind is not float and is_array(value):
                    row.arrays[name] = number_array(value, key)
                    continue
                value = json_value(value, key)
            if isinstance(value, str) and value.endswith(".npy") and key not in (self.text, self.id):
                row.arrays[name] = value
            elif name == "label":
                row.fields[name] = self._label(value)
            elif name == "text" and kind is list and all(isinstance(item, list | dict) for item in value):
                row.fields[key] = value  # Words with their times are no transcript.
            else:
                row.fields[name] = value

    def _label(self, value: Any) -> Any:
        if not isinstance(value, str) or self._commas is False:
            return checked_label(value)
        if self._commas or "," in value:
            return [name for part in value.split(",") if (name := part.strip())]
        return (
            value  # Where other rows have several classes, an empty cell is none. The label's type decides.
        )

    def row(self, place: str, record: Mapping[str, Any], finder: Finder | None) -> Row:
        """Without a `finder`, paths stay as they are written."""
        given = None if self.id is None else json_value(record[self.id], self.id)
        row = Row(place, "" if given is None else str(given), {})
        cells = [(key, row.name if key == self.id else record[key]) for key in self.audio]
        if self.template:
            made = finder.made(self.template, record) if finder else "".join(self.template.halves(record))
            cells.insert(0, ("audio", made))
        span = self.times.span(*map(record.get, self._time_columns)) if cells else None  # type: ignore[arg-type]
        for key, value in cells:
            name = names.free_name(key, row.audio) if row.audio else "audio"
            if row.audio and self._description.allow_missing and (value is None or str(value) == ""):
                row.audio[name] = AudioSource(None)
                continue
            row.audio[name], path = _audio_source(value, key, record, span, finder)
            if name == "audio" and path:
                row.fields["path"] = path
        self.fill(row, record)
        for name, array in row.arrays.items():
            row.arrays[name] = finder.find(array)[0] if finder and isinstance(array, str) else array
        row.name = row.name or row.fields.get("path") or _digest(row, cells[0][1] if cells else None)
        return row


def _audio_source(
    value: Any, key: str, record: Mapping[str, Any], span: Span | None, finder: Finder | None
) -> tuple[AudioSource, str | None]:
    if isinstance(value, AudioSource):
        if (source := value).content is None:
            return source, None
    else:
        content, path = audio_content(value, key, record)
        if not isinstance(content, str):
            return AudioSource(content, span), path
        if content.rstrip().endswith("|"):
            source = replace(command_source(content), span=span)
        elif ":" in content and (cut := _FAIRSEQ_SLICE.fullmatch(content)) and is_audio_name(cut[1]):
            source = AudioSource(cut[1], Span(int(cut[2]), int(cut[2]) + int(cut[3]), in_frames=True))
        else:
            address, path = finder.find(content) if finder else (content, content)
            return AudioSource(address, span), path
    address, path = finder.find(str(source.content)) if finder else (str(source.content),) * 2
    return replace(source, content=address), path


def _digest(row: Row, audio: Any) -> str:
    """A row with no id and no path is named by its content, so its key does not depend on its position."""
    if not row.audio:
        arrays = [data if isinstance(data, str) else data.tobytes().hex() for data in row.arrays.values()]
        return xxhash.xxh3_64_hexdigest(ascii((arrays, row.fields)).encode())
    content = row.audio["audio"].content
    if isinstance(content, bytes | Samples):
        return xxhash.xxh3_64_hexdigest(content.array.tobytes() if isinstance(content, Samples) else content)
    return str(audio.get("digest") or xxhash.xxh3_64_hexdigest(row.place.rpartition("/")[2].encode()))


def rows(entries: Iterable[Entry], description: Description, finder: Finder | None) -> Iterator[Row | BadRow]:
    roles_of = lru_cache(maxsize=64)(lambda keys: Roles(keys, description))
    is_at_hand = finder.storage.is_path if finder else lambda address: False
    look = lru_cache(maxsize=16)(lambda c: recording(c) if isinstance(c, bytes) or is_at_hand(c) else None)
    for entry in entries:
        if isinstance(entry, BadRow):
            yield entry
            continue
        place, record = entry
        try:
            if not isinstance(record, (dict, Mapping)):
                raise RowError(f"the row is a {type(record).__name__}. Give a dict with an 'audio' key.")
            roles = roles_of(tuple(record))
            row = roles.row(place, record, finder)
            channel = (
                CHANNELS.get(str(record[roles.channel]).lower().removesuffix(".0")) if roles.channel else None
            )
            for name, source in row.audio.items():
                if channel is not None or (source.span and source.span.in_frames):
                    row.audio[name] = _fitted(source, channel, row, look)
        except RowError as error:
            yield BadRow(place, _spelling(record), str(error))
        else:
            yield row


def _spelling(record: Any) -> str:
    """A bad row by its path or its id, if it has one."""
    keys = tuple(record) if isinstance(record, Mapping) else ()
    name = record[key] if (key := names.first_of((*names.AUDIO, *names.ID), keys)) else None
    return place_of(name) if isinstance(name, str) and name else reprlib.repr(record)


def _fitted(
    source: AudioSource, channel: int | None, row: Row, look: Callable[[Any], Recording | None]
) -> AudioSource:
    """What depends on the file: whether it has channels to pick from, and the rate at which frames count."""
    content, span = source.content, source.span
    is_file = isinstance(content, str | bytes)
    if channel is not None and content is not None and not (source.channels or source.mono):
        # A mono file was split off already, and the column tells where it came from.
        if isinstance(content, Samples):
            several = content.array.ndim > 1 and len(content.array) > 1
        else:
            several = not (is_file and (found := look(content))) or found.channels > 1
        source = replace(source, channels=(channel,) if several else None)
    named = content.lower() if isinstance(content, str) else ""
    if (
        span
        and span.in_frames
        and not span.rate
        and is_file
        and not named.endswith((".wav", ".flac", ".sph"))
    ):
        found = look(content)
        if found.is_opus if found else named.endswith(".opus"):
            source = replace(source, span=replace(span, rate=opus_rate(span, row.fields, found)))
    return source


def plain_fields(record: Mapping[str, Any], label_column: str | None) -> dict[str, Any]:
    """The fields of a record that names no audio. Paths of arrays stay text."""
    row = Row("", "", {})
    _roles_without_audio(tuple(record), label_column).fill(row, record)
    return row.fields | row.arrays


@lru_cache(maxsize=64)
def _roles_without_audio(keys: tuple[str, ...], label_column: str | None) -> Roles:
    return Roles(keys, Description("", label_column=label_column, commas=False))
