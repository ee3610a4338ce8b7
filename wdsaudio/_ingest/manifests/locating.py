"""Records get the column "audio" from a template."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from ..._base.errors import ManifestError
from ..._base.wording import option
from . import names
from .paths import the_only
from .request import Request
from .rows import BadRow, Entry, Records, RowError
from .templates import Template
from .trees import Tree


def with_paths(
    records: Records, first: Mapping[str, Any], template: Template, request: Request, folders: list[str]
) -> tuple[Records, list[str]]:
    """The records, and the folders that their paths may start from."""
    used = [names.first_of((name,), tuple(first)) for name in template.columns]
    if None in used:
        raise ManifestError(
            f"{request.file}: no column {template.columns[used.index(None)]!r} among {names.listed(first)}. "
            f"Use one of these in {option('audio_path')}."
        )
    if template.searches:
        folders = [next((f for f in folders if os.path.isdir(os.path.join(f, template.top))), folders[0])]
    # A column that named the audio in part gives way to the whole path.
    replaced = names.first_of(names.AUDIO, tuple(filter(None, used)))
    return _located(records, template, os.path.join(folders[0], template.top), replaced), folders


def _located(records: Records, template: Template, top: str, replaced: str | None) -> Iterator[Entry]:
    with closing(Tree(top)) as tree:
        for entry in records:
            if not isinstance(entry, BadRow) and isinstance(entry[1], Mapping):
                place, record = entry
                try:
                    path = _path(record, template, tree, top)
                    rest = {
                        "meta_audio" if k == "audio" else k: v for k, v in record.items() if k != replaced
                    }
                    entry = place, rest | {"audio": path}
                except RowError as error:
                    entry = BadRow(place, f"{record!r:.200}", str(error))
            yield entry


def _path(record: Mapping[str, Any], template: Template, tree: Tree, top: str) -> str:
    start, end = template.parts(record)
    if not template.searches:
        stem, extension = os.path.splitext(start)
        # The cell has the extension that the template would add.
        return (
            stem
            if extension and stem.endswith(extension) and template.text.endswith("}" + extension)
            else start
        )
    if found := tree.fitting(start.removeprefix(template.top), end):
        return the_only([template.top + path for path in found], f"{start}**/{end}")
    raise RowError(
        f"no file fits {f'{start}**/{end}'!r} in {top}. Correct the row or {option('audio_path')}."
    )
