"""From a description to records, which are plain dicts: parsed, then renamed and joined."""

import os
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from ..._base.errors import ManifestError
from ..._base.scratch import DiskTable
from ..._storage import Folder
from . import delimited, folders, json_files, lines, names, parquet, patterns, timed
from .description import Description, Source
from .dialogues import turn_records
from .files import File
from .lhotse import cut_record
from .rows import BadRow, Entry, RowError

Record = Mapping[str, Any]
PARSERS: dict[str, Callable[[File, Description], Iterator[Entry]]] = {
    **dict.fromkeys(lines.LINE_FORMATS, lines.fixed_records),
    "delimited": delimited.delimited_records,
    "json lines": json_files.line_records,
    "json": json_files.document_records,
    "parquet": parquet.parquet_records,
    "kaldi": lines.kaldi_records,
    "fairseq": lines.fairseq_records,
    "folder": folders.audio_records,
    "samples": folders.sample_turn_records,
    "transcripts": folders.transcript_records,
    "pattern": patterns.pattern_records,
    "srt": timed.subtitle_records,
    "vtt": timed.subtitle_records,
    "whisper": timed.whisper_records,
    "audacity": timed.audacity_records,
    "raven": timed.raven_records,
}
# In an object that names a file, these become the row's columns.
NESTED_TIMES = {"start_time": "start", "end_time": "end"} | {n: n for n in ("start", "stop", "end", "offset")}


def parsed(description: Description, storage: Folder, most_rows: int | None = None) -> Iterator[Entry]:
    """The records as the list has them, with the columns that their files' paths give."""
    for location, columns in description.sources or [Source(description.location)]:
        file = File(storage, location, description.encoding, most_rows)
        entries = PARSERS[description.parser](file, description)
        columns = {**description.columns, **columns}
        yield from each(entries, partial(names.merged, columns)) if columns else entries


def completed(
    entries: Iterable[Entry], description: Description, storage: Folder, most_rows: int | None = None
) -> Iterable[Entry]:
    """The records with their final columns."""
    if description.format == "lhotse":
        entries = each(entries, cut_record)
    if description.timed_cells:
        entries = each(entries, partial(_with_times_outside, description.timed_cells))
    if rename := description.rename:
        entries = each(entries, lambda r: dict(zip(names.renamed(tuple(r), rename), r.values(), strict=True)))
    for table in description.join:
        entries = _joined(entries, table, File(storage, table.location, most_rows=most_rows))
    if description.format == "dialogues" and description.audio_column and description.parser != "samples":
        entries = turn_records(entries, description.audio_column[0])
    return entries


def each(entries: Iterable[Entry], change: Callable[[Record], Record]) -> Iterator[Entry]:
    """`change` may raise RowError, which spoils that row alone."""
    for entry in entries:
        if not isinstance(entry, BadRow) and isinstance(entry[1], (dict, Mapping)):
            try:
                entry = entry[0], change(entry[1])
            except RowError as error:
                entry = BadRow(entry[0], reprlib.repr(entry[1]), str(error))
        yield entry


def records_in(entries: Iterable[Entry]) -> list[Record]:
    """Without the bad rows."""
    return [entry[1] for entry in entries if not isinstance(entry, BadRow) and isinstance(entry[1], Mapping)]


def is_timed_file(value: Any) -> bool:
    return isinstance(value, dict) and (
        "file" in value or ("path" in value and bool(value.keys() & NESTED_TIMES))
    )


def _with_times_outside(columns: frozenset[str], record: Record) -> Record:
    plain, spans = dict(record), []
    for key, value in record.items():
        if key in columns and is_timed_file(value):
            known = NESTED_TIMES | ({"duration": "duration"} if "offset" in value else {})
            spans.append({new: value[old] for old, new in known.items() if old in value})
            plain[key] = value.get("file") or {k: v for k, v in value.items() if k not in NESTED_TIMES}
    if any(span != spans[0] for span in spans):
        raise RowError("its files have different times. Cut them alike.")
    return plain | (spans[0] if spans else {})


def _joined(entries: Iterable[Entry], table: Description, file: File) -> Iterator[Entry]:
    """With the columns of a second table, less the one that it is matched by."""
    key = str(table.join_key)

    def with_match(record: Record) -> Record:
        ids = _ids(record, key)
        for found in filter(None, map(lookup.take, ids)):
            return names.merged(record, found[0][1])
        raise RowError(
            f"{''.join(ids[:1])!r} is not in the column {key!r} of {file}. Add it or remove the row."
        )

    theirs = completed(parsed(table, file.storage, file.most_rows and sys.maxsize), table, file.storage)
    if file.most_rows:  # For the head of a list, only its own rows are kept.
        entries = list(entries)
        wanted = {name for record in records_in(entries) for name in _ids(record, key)}
        theirs = (e for e in theirs if any(str(record.get(key)) in wanted for record in records_in([e])))
    with closing(DiskTable[tuple[str, Record]]()) as lookup:
        for entry in theirs:
            if isinstance(entry, BadRow):
                yield entry
            elif not isinstance(entry[1], dict) or entry[1].get(key) in (None, ""):
                yield BadRow(entry[0], f"{entry[1]!r:.200}", f"it has no {key!r}. Fill it in.")
            else:
                lookup.add(str(entry[1].pop(key)), entry)
        if repeat := lookup.first_repeat():
            raise ManifestError(
                f"{repeat[1][0]}: the id {repeat[0]!r:.200} comes twice. Make the ids unique."
            )
        yield from each(entries, with_match)
        for name, (place, _) in islice(unused := lookup.unused(), file.most_rows is None):
            count = f"{1 + sum(1 for _ in unused):,} of {len(lookup):,}, such as {name!r:.200} ({place})"
            file.warn(f"Rows of {file} that match no clip are passed over: {count}.")


def _ids(record: Record, key: str) -> list[str]:
    """What the table may call this row: its column of the same name, or else its id or its file."""
    columns = tuple(record)
    if same := names.first_of((key,), columns):
        return [str(record[same])]
    ids = [str(record[own])] if (own := names.first_of(names.ID, columns)) else []
    if isinstance(path := record.get(names.first_of(names.AUDIO, columns) or ""), str | os.PathLike):
        for name in (os.fspath(path), os.path.basename(path)):
            ids += [name, names.without_extension(name)]
    return ids
