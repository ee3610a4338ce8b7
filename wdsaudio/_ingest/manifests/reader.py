"""From a manifest to rows, one step after another, keeping what was understood on the way."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any, Literal

from ..._base.errors import ManifestError, SettingsError
from ..._base.wording import option
from ..._storage.locations import Location
from . import names
from .joins import joined
from .kaldi import kaldi_table
from .lhotse import cut_rows, is_lhotse
from .locating import with_paths
from .paths import resolved
from .presets import PRESETS, Preset, known_corpus
from .recordings import fitted_to_files
from .records import Casting, ColumnError, Columns, record_rows
from .renaming import Renames, new_names, renamed
from .request import Request, Source, checked_request
from .rows import BadRow, Records, Row, RowError, peeked, some
from .sources import open_iterable, open_source
from .spans import NEMO, WHOLE, SpanRule, rule_by_keys
from .speechbrain import is_speechbrain, plain_entry
from .templates import Template
from .values import is_array

_FIRST_ROWS = 50
TakesNames = Callable[[Sequence[str]], bool]


def read_manifest(
    manifest: Location | Iterable[Mapping[str, Any]],
    *,
    several_labels: bool = True,
    class_names: TakesNames = lambda names: True,
    label_is_described: bool = False,
    **options: Any,
) -> "Reading":
    """Start to read a manifest file, URL, folder or iterable of dicts. `options` are `checked_request`'s.

    `several_labels` lets commas part a label, and `class_names` lets a schema's names replace its ids.
    """
    if isinstance(manifest, str | os.PathLike):
        request = checked_request(manifest, **options)
        source = open_source(request)
        request = replace(request, file=source.file or request.file)
    else:
        request = checked_request("the iterable", **options)
        source = open_iterable(manifest, request)
    reading = Reading(request, source, several_labels, class_names)
    reading.label_is_described = label_is_described
    return reading


class Reading:
    """Iterate once for the rows, with their paths resolved.

    A row that cannot be used comes as a BadRow. A fault of the whole manifest raises ManifestError.
    """

    def __init__(
        self, request: Request, source: Source, several_labels: bool, class_names: TakesNames
    ) -> None:
        self.request, self.source = request, source
        self.label_is_described = False
        records: Records
        first, records = peeked(source.records)
        self.preset = _preset(request, source, first)
        self.columns: Columns | None = None  # Those of the first row.
        self.audio_path: Template | None = None
        self.classes: Sequence[str] | None = None  # In the order that the manifest gives them.
        self._renamed: Renames = ()
        folders = source.folders or request.folders(*self.preset.folders)
        if self.preset.name == "lhotse":
            rows = cut_rows(records, request.label_column)
        else:
            records = self._completed(records, first)
            first, records = peeked(records)
            self.audio_path = request.audio_path or self._preset_path(first)
            casting = self._casting(first, several_labels, class_names)
            if self.audio_path and first:
                folders = request.folders() if request.audio_path else folders
                records, folders = with_paths(records, first, self.audio_path, request, folders)
                first, records = peeked(records)
            with suppress(RowError):  # The rows report it.
                self.columns = Columns(tuple(first), casting)
                self.classes = casting.classes(self.columns.label or "")
            rows = record_rows(records, casting)
        self._rows = fitted_to_files(resolved(rows, folders, request))
        self.first_rows = some(self._rows, _FIRST_ROWS)
        if not self.first_rows:
            raise ManifestError(f"{request.file} has no rows. List at least one clip.")
        if source.header:
            self._blame_titles()

    def __iter__(self) -> Iterator[Row | BadRow]:
        return chain(self.first_rows, self._rows)

    def field_of(self, column: str) -> str:
        """The field that holds a column, given by its name in the list. A field of that very name wins."""
        columns = self.columns
        if columns is None or names.first_of((column,), tuple(columns.fields)):
            return column
        name = column
        for renames in map(dict, (self.source.renames, self._renamed)):
            name = renames.get(names.first_of((name,), tuple(renames)) or name, name)
        fields = {key: field for field, key in columns.fields.items()}
        fields |= dict.fromkeys(columns.audio[:1], "path")
        return fields.get(names.first_of((name,), columns.keys) or name, column)

    def _blame_titles(self) -> None:
        """With no header to end them, titles can be told from broken rows only by the user."""
        good = next((at for at, row in enumerate(self.first_rows) if isinstance(row, Row)), 0)
        for at, row in enumerate(self.first_rows[:good]):
            if isinstance(row, BadRow):
                hint = "If this line is a title or a header of unknown names, remove it."
                self.first_rows[at] = replace(row, cause=f"{row.cause} {hint}")

    def _completed(self, records: Records, first: Mapping[str, Any]) -> Records:
        """The records with their final columns."""
        request, seen = self.request, tuple(first)
        if PRESETS["speechbrain"] in (self.preset, self.source.preset):
            records = map(plain_entry, records)
        self._renamed = self._renames(seen)
        records = renamed(records, self._renamed)
        columns = new_names(seen, self._renamed)
        for file in request.joins:
            expected = tuple(map(str, columns))
            other = Request(
                file, label_column=request.label_column, renames=request.renames, expected_columns=expected
            )
            theirs, table = peeked(kaldi_table(file) or open_source(other).records)
            seen += tuple(theirs)
            records = joined(records, columns, renamed(table, request.renames), file)
        for old, _ in request.renames if seen else ():
            if not names.first_of((old,), seen):
                raise ManifestError(
                    f"{request.file}: no column {old!r} among {names.listed(seen)}. "
                    f"Give {option('rename')} one of these."
                )
        return records

    def _renames(self, keys: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
        """The user's, and the preset's for columns that the user has said nothing about."""
        request = self.request
        if request.audio_columns or names.first_of(names.AUDIO, keys):  # It is not the corpus's own list.
            return request.renames
        taken = {*dict(request.renames).values(), *keys}
        presets = self.preset.renames.items()
        return (
            *request.renames,
            *((a, b) for a, b in presets if a not in request.mentioned and b not in taken),
        )

    def _preset_path(self, first: Mapping[str, Any]) -> Template | None:
        """The corpus's own way to a file, unless the list has whole paths."""
        if not self.preset.audio_path or self.request.audio_columns is None:
            return None
        template, keys = Template(self.preset.audio_path), tuple(first)
        cell = str(first.get(names.first_of(names.AUDIO, keys) or "", ""))
        whole = "/" in cell or self.request.holds(cell, *self.preset.folders)
        return (
            None if whole or not all(names.first_of((name,), keys) for name in template.columns) else template
        )

    def _casting(self, first: Mapping[str, Any], several_labels: bool, class_names: TakesNames) -> Casting:
        request, preset, classes = self.request, self.preset, self.source.classes
        audio_columns = request.audio_columns
        if self.audio_path:
            audio_columns = (
                "audio",
                *(name for name in audio_columns or () if name not in self.audio_path.columns),
            )
        old_names = {new: old for old, new in request.renames}
        wanted = lru_cache(maxsize=8)(class_names)

        def names_behind(column: str) -> Sequence[str] | None:
            found = classes.get(old_names.get(column, column))
            return found if found and wanted(found) else None

        return Casting(
            audio_columns,
            request.label_column,
            "error" if audio_columns is None else _without_audio_column(first),
            _times(request, preset, self.source.has_offsets),
            "always part" if preset.several_labels else "may part" if several_labels else "text",
            names_behind,
        )


def _preset(request: Request, source: Source, first: Mapping[str, Any]) -> Preset:
    """A known corpus says where its audio lies. A format, named or recognised, says the rest."""
    keys = tuple(map(str, first))
    names_audio = request.audio_columns or names.first_of(names.AUDIO, keys)
    if request.format == "lhotse" or (
        request.format in (None, "jsonl") and is_lhotse(first) and not names_audio
    ):
        if not (request.audio_path or request.joins or request.renames):
            return Preset("lhotse")
        if request.format == "lhotse" or "supervisions" in first:
            raise SettingsError(
                f"Lhotse cuts describe themselves. Leave out {option('audio_path')}, "
                f"{option('join')} and {option('rename')}."
            )
    preset = request.preset if request.preset.name else source.preset or request.preset
    if not preset.name and is_speechbrain(first) and not rule_by_keys(dict.fromkeys(keys, "")):
        preset = PRESETS["speechbrain"]
    if (request.audio_path or request.renames) and not (preset.times or request.preset.separators):
        # These options may replace the very column by which a toolkit's rows are known.
        preset = replace(preset, times=rule_by_keys(dict.fromkeys(map(names.folded, keys), "")))
    corpus = known_corpus(first)
    return replace(corpus, times=preset.times) if corpus.name else preset


def _times(
    request: Request, preset: Preset, has_offsets: Callable[[], bool]
) -> Callable[[Mapping[str, str]], SpanRule | None]:
    def choose(keys: Mapping[str, str]) -> SpanRule | None:
        if request.format == "segments" and not ({"start", "end"} <= keys.keys() or "channel" in keys):
            raise ColumnError(
                f"{option('format', 'segments')} needs the columns start and end, in seconds. "
                f"Give them these names with {option('rename')}."
            )
        # Naming a format of plain text keeps times as plain columns.
        rule = preset.times or (None if request.preset.separators else rule_by_keys(keys))
        # Without any offset, NeMo's durations are rounded lengths of whole files and cut nothing.
        return WHOLE if rule is NEMO and "offset" not in keys and not has_offsets() else rule

    return choose


def _without_audio_column(record: Mapping[str, Any]) -> Literal["error", "by id", "no audio"]:
    """What a list means that has no column with a name for audio, judged by its first row."""
    values = list(record.values())
    has_rate = names.first_of(names.RATE, tuple(record))
    for value in values:
        is_file = isinstance(value, str | os.PathLike) and names.is_audio_name(os.fspath(value))
        is_embedded = isinstance(value, Mapping) and not value.keys().isdisjoint(("bytes", "array", "path"))
        is_signal = has_rate and (
            "float" in str(getattr(value, "dtype", "")) or getattr(value, "ndim", 0) == 1
        )
        if is_file or is_embedded or is_signal or isinstance(value, bytes | tuple):
            return "error"  # The audio is there, under a name that the user has to give.
    return "no audio" if any(map(_is_numbers, values)) else "by id"


def _is_numbers(value: Any) -> bool:
    while isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], int | float)
    return is_array(value) or (isinstance(value, str | os.PathLike) and os.fspath(value).endswith(".npy"))
