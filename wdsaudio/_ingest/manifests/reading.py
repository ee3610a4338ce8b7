"""The three steps in a row, for those who read a list."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

from ..._base.errors import ManifestError, SettingsError
from ..._storage import Folder
from ..._storage.locations import Location
from . import names
from .describe import describe
from .describe_columns import HEAD_ROWS
from .description import Description, as_given
from .files import File
from .parquet import schema_classes
from .paths import Finder
from .records import completed, parsed
from .roles import Roles, rows
from .rows import BadRow, Entry, Row, first

_FIRST_ROWS = 50


class Reading:
    """A list that is being read. Iterate once for its rows.

    A row that cannot be used comes as a BadRow. A fault of the whole list raises ManifestError.
    """

    def __init__(
        self,
        descriptions: list[Description],
        storage: Folder,
        items: Iterable[Entry] | None,
        find_audio: bool,
    ) -> None:
        self.descriptions, self.description = descriptions, descriptions[0]
        self.classes: Sequence[str] | None = None  # In the order that the list's schema gives them.
        self.group_by = (
            "dialogue" if self.description.format == "dialogues" else None
        )  # Its clips go together.
        self._rows = self._read(storage, items, find_audio)
        self.first_rows = first(self._rows, _FIRST_ROWS)
        # With no header to end them, titles can be told from broken rows only by the user.
        good = next((at for at, row in enumerate(self.first_rows) if isinstance(row, Row)), 0)
        for at, row in enumerate(self.first_rows[: good if self.description.is_guessed else 0]):
            assert isinstance(row, BadRow)
            hint = "If this line is a title or a header of unknown names, remove it."
            self.first_rows[at] = replace(row, cause=f"{row.cause} {hint}")

    def __iter__(self) -> Iterator[Row | BadRow]:
        return chain(self.first_rows, self._rows)

    def _read(
        self, storage: Folder, items: Iterable[Entry] | None, find_audio: bool
    ) -> Iterator[Row | BadRow]:
        finder, place = None, None
        try:
            for description in self.descriptions:
                if find_audio and place != (place := (str(description.root), description.search)):
                    if finder:
                        finder.close()
                    finder = Finder(storage, str(description.root), description.search)
                entries = completed(
                    parsed(description, storage) if items is None else items, description, storage
                )
                yield from rows(entries, description, finder)
        finally:
            if finder:
                finder.close()

    def field_of(self, column: str) -> str:
        """The field that holds a column, given by its name in the list. A field of that very name wins."""
        description = self.description
        roles = Roles(description.keys, description) if description.keys else None
        if roles is None or names.first_of((column,), tuple(roles.fields)):
            return column
        name = column
        for renames in (
            dict(zip(description.header_cells, description.header, strict=False)),
            dict(description.rename),
        ):
            name = renames.get(names.first_of((name,), tuple(renames)) or name, name)
        fields = {key: field for field, key in roles.fields.items()} | dict.fromkeys(roles.audio[:1], "path")
        return fields.get(names.first_of((name,), roles.keys) or name, column)


def read_manifest(
    manifest: Location | Iterable[Any],
    *,
    files: Folder | None = None,
    storage_options: Mapping[str, Any] | None = None,
    find_audio: bool = True,
    several_labels: bool = True,
    label_is_described: bool = False,
    class_names: Callable[[Sequence[str]], bool] = lambda names: True,
    **options: Any,
) -> Reading:
    """Start to read a file, URL, folder, pattern or iterable. `options` are those of `as_given`.

    Files are opened through `files`. Without `find_audio`, paths stay as they are written. `several_labels`
    lets commas part a label, and `class_names` lets a schema's class names replace the label's ids.
    """
    storage, items, known = files or Folder(".", storage_options), None, None
    given = as_given(manifest if isinstance(manifest, str | os.PathLike) else "the iterable", **options)
    given = replace(given, label_is_described=label_is_described, commas=None if several_labels else False)
    if not isinstance(manifest, str | os.PathLike):
        known, items = _items(manifest)
    descriptions = describe(given, storage, "clips" if find_audio else "members", known)
    classes = None
    if (main := descriptions[0]).parser == "parquet":
        schema = schema_classes(File(storage, main.sources[0].location if main.sources else main.location))
        own = dict(zip(names.renamed(tuple(schema), main.rename), schema, strict=True))
        label = names.first_of((main.label_column,) if main.label_column else names.LABEL, (*main.keys, *own))
        if (column := own.get(label or "")) and not class_names(classes := schema[column]):
            descriptions, classes = [replace(each, id_columns=(column,)) for each in descriptions], None
    reading = Reading(descriptions, storage, items, find_audio)
    reading.classes = classes
    return reading


def _items(iterable: Any) -> tuple[Iterable[Entry], Iterable[Entry]]:
    """The records that can be seen without using them up, and all records. A path stands for its file."""
    if (
        not isinstance(iterable, Iterable)
        or isinstance(iterable, Mapping | bytes)
        or hasattr(iterable, "iloc")
    ):
        raise SettingsError(
            f"A {type(iterable).__name__} is not a manifest. Give a path, a URL, a list of paths or an "
            "iterable of dicts, such as frame.to_dict('records')."
        )

    def numbered() -> Iterator[Entry]:
        for number, item in enumerate(iterable):
            yield f"item {number}", {"path": item} if isinstance(item, str | os.PathLike) else item

    def copies() -> Iterator[Entry]:
        """A generator may fill the same buffer for its next row."""
        for entry in entries:
            try:
                yield copy.deepcopy(entry)
            except (TypeError, RuntimeError, ValueError, copy.Error):
                yield entry
                return

    if isinstance(iterable, list | tuple):
        return numbered(), numbered()
    entries = numbered()
    head = first(copies(), HEAD_ROWS)
    return head, chain(head, entries)


def read_records(
    location: Location, storage: Folder, text_columns: Iterable[str] = (), **options: Any
) -> tuple[list[Description], Iterator[tuple[str, dict[str, Any]]]]:
    """A table's descriptions, and each record with its place. No audio is looked for; a bad row raises.

    In delimited text, the cells of `text_columns` stay as written, as ids, labels and transcripts do.
    """
    given = replace(as_given(location, **options), text_columns=(*text_columns, "recording"), is_table=True)
    descriptions = describe(given, storage, "table")

    def records() -> Iterator[tuple[str, dict[str, Any]]]:
        for entry in chain.from_iterable(completed(parsed(d, storage), d, storage) for d in descriptions):
            if isinstance(entry, BadRow):
                raise ManifestError(f"{entry.place}: {entry.cause}")
            if not isinstance(entry[1], dict):
                raise ManifestError(f"{entry[0]}: not a JSON object. Write each row as one.")
            yield entry

    return descriptions, records()


def plain_records(
    location: Location, storage_options: Mapping[str, Any] | None = None, **options: Any
) -> Iterator[tuple[str, dict[str, Any]]]:
    with closing(Folder(".", storage_options)) as storage:
        yield from read_records(location, storage, **options)[1]
