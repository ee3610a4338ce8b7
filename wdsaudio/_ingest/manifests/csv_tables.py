"""CSV and TSV with a header, and the corpora that are known by theirs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..._base.errors import ManifestError
from .paths import AUDIO_NAME, resolved
from .records import Records, record_rows
from .request import Request
from .rows import BadRow, Row
from .speechbrain import is_speechbrain, speechbrain_rows
from .tables import Table, header_names

_DELIMITERS = {"csv": ",;", "tsv": "\t", "tsv-quoted": "\t"}
FORMATS = tuple(_DELIMITERS)
_MAX_TITLE_LINES = 50


@dataclass(frozen=True)
class Corpus:
    columns: frozenset[str]
    folders: tuple[str, ...] = ("",)  # Where its audio lies, seen from the table.
    path: tuple[str, str] | None = None  # The audio column, and how to complete a bare name in it.
    several_labels: bool = False


_CORPORA = {
    "Common Voice": Corpus(frozenset({"client_id", "path", "sentence"}), ("clips", "")),
    "ESC-50": Corpus(frozenset({"filename", "fold", "target", "category"}), ("", "audio", "../audio", "..")),
    "UrbanSound8K": Corpus(
        frozenset({"slice_file_name", "fsid", "fold", "class"}),
        ("", "audio", "../audio"),
        ("slice_file_name", "fold{fold}/{slice_file_name}.wav"),
    ),
    "FSD50K": Corpus(
        frozenset({"fname", "labels", "mids"}),
        ("", *(f"{up}FSD50K.{part}_audio" for up in ("", "../") for part in ("dev", "eval"))),
        ("fname", "{fname}.wav"),
        several_labels=True,
    ),
}


def find_table(request: Request) -> Table | None:
    """The table under the first line that names an audio column. Lines above that are titles."""
    lines = request.file.head().split("\n")
    delimiters = _DELIMITERS.get(request.format or "", "\t,;")
    found = None  # A lone "Audio" is a header only if no wider one follows.
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        if AUDIO_NAME.search(line) or ("|" in line and request.format not in _DELIMITERS):
            break
        for delimiter in delimiters:
            if columns := header_names(line, delimiter, request):
                # Only a header in quotes proves that a TSV's writer quotes.
                quoted = delimiter != "\t" or request.format == "tsv-quoted" or line.lstrip().startswith('"')
                found = Table(request.file, delimiter, quoted, columns, number)
                if len(columns) > 1:
                    return found
    return found


def read_table(request: Request) -> Iterator[Row | BadRow]:
    table = find_table(request)
    if table is None:
        first = request.file.head().strip().partition("\n")[0]
        wanted = repr(request.audio_columns[0]) if request.audio_columns else "the audio column"
        raise ManifestError(
            f"{request.file}: no header names {wanted}; the file starts with {first[:200]!r}. Give the "
            "column's name with --audio-column, or add a header such as path,label."
        )
    if is_speechbrain(table, request):
        return speechbrain_rows(table.records(request), request)
    corpus = next((c for c in _CORPORA.values() if c.columns <= set(table.columns)), Corpus(frozenset()))
    records: Records = replace(table, several_labels=corpus.several_labels).records(request)
    if corpus.path:
        records = _with_paths(records, *corpus.path)
    return resolved(record_rows(records, request, lambda _: None), request.folders(*corpus.folders))


def _with_paths(records: Records, column: str, pattern: str) -> Iterator[tuple[str, Any] | BadRow]:
    for entry in records:
        if not isinstance(entry, BadRow):
            record = entry[1]
            if "/" not in (name := str(record[column])):
                record[column] = pattern.format_map(record | {column: name.removesuffix(".wav")})
        yield entry
