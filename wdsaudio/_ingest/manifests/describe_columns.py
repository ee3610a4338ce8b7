"""Describing a list's columns by its first records: its toolkit or corpus, and which holds the audio."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from ..._base.errors import ManifestError
from ..._base.extensions import is_audio_name
from ..._base.wording import option
from ..._storage import Folder
from ..._storage.parquet_cells import ParquetCell
from . import names
from .describe_doubts import stop_if_unsure
from .describe_root import audio_beside, holds, with_root
from .description import AmbiguityError, Description
from .files import File
from .formats import CORPORA, TIMED
from .paths import Template
from .records import Record, completed, is_timed_file, records_in
from .rows import Entry, first
from .values import is_array, is_file_as_numbers

HEAD_ROWS = 1000
_LHOTSE = ({"supervisions", "type"}, {"tracks"}, {"sources", "num_samples"}, {"recording_id", "channel"})


def head_of(entries: Iterable[Entry]) -> list[Entry]:
    return first(iter(entries), HEAD_ROWS)


def _columns(records: Iterable[Record]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for record in records for key in record if isinstance(key, str)))


def describe_columns(
    known: Description, storage: Folder, head: list[Entry], purpose: str, items: Iterable[Entry] | None
) -> Description:
    written = records_in(head)
    if purpose != "table" and written:
        known = _with_dialogues(known, written)
        known = _with_corpus(_with_toolkit(known, storage, written, items), storage, written)
    entries = list(completed(head, known, storage, HEAD_ROWS))
    records = records_in(entries)
    columns = _columns(records)
    renamed = (*_columns(written), *(old for old, new in known.rename if known.join and new in columns))
    for old in (old for old, _ in known.rename if records and known.format != "lhotse"):
        _require(known, old, renamed, "rename")
    if purpose == "table":
        return known
    if not records:  # Each row tells its own fault.
        return replace(known, audio_column=known.audio_column or ("audio",), root=known.root or ".")
    if known.label_column:
        _require(known, known.label_column, columns, "label_column")
    known = _with_audio(replace(known, keys=columns), storage, records[0])
    folded = set(map(names.folded, columns))
    has_times = "start" in folded and folded & {"end", "duration"}
    if known.format == "segments" and not (has_times or "channel" in folded):
        raise ManifestError(
            f"{known}: {option('format', 'segments')} needs the columns start and end, in seconds. "
            f"Give them these names with {option('rename')}."
        )
    if purpose == "clips":
        known = with_root(known, storage, entries)
        stop_if_unsure(known, storage, entries)
    return known


def _require(known: Description, name: str, columns: tuple[str, ...], argument: str) -> str:
    if found := names.first_of((name,), columns):
        return found
    raise ManifestError(
        f"{known}: no column {name!r} among {names.listed(columns)}. Give {option(argument)} one of these."
    )


def _with_dialogues(known: Description, head: list[Record]) -> Description:
    """Where no row lists more than one file, a row is a clip, and its messages are a column."""
    keys = names.renamed(_columns(head), known.rename)
    column = names.first_of(known.audio_column or names.AUDIO, keys)
    written = dict(zip(keys, _columns(head), strict=True)).get(column or "", "")
    cells = (record.get(written) for record in head)
    several = (isinstance(cell, list) and cell[1:] and _is_audio(cell, {}) for cell in cells)
    if column and (known.format == "dialogues" or (known.format is None and any(several))):
        return replace(known, format="dialogues", times="whole", audio_column=(column,))
    return known


def _with_toolkit(
    known: Description, storage: Folder, head: list[Record], items: Iterable[Entry] | None
) -> Description:
    """A toolkit's rows are known by their columns, and are cut as that toolkit cuts them."""
    record, keys = head[0], _columns(head)
    columns = set(map(names.folded, (*keys, *names.renamed(keys, known.rename))))
    is_cut = "id" in record and (record.get("type") == "PaddingCut" or any(s <= set(record) for s in _LHOTSE))
    names_audio = known.audio_column or known.audio_path or not columns.isdisjoint(names.AUDIO)
    if is_cut and known.format in (None, "jsonl") and not names_audio:
        return replace(known, format="lhotse", times="whole")
    # SpeechBrain gives any column the form {file, start, stop}. Elsewhere only the audio's cell is opened.
    audio = names.first_of(known.audio_column or names.AUDIO, keys)
    cells = [(key, value) for each in head for key, value in each.items() if is_timed_file(value)]
    cells = [(key, value) for key, value in cells if key == audio or known.times == "speechbrain"]
    nested = [value for _, value in cells]
    times, seconds = known.times, None  # Where stop - start is the duration, they do not count samples.
    with suppress(KeyError, TypeError, OverflowError):
        seconds = math.isclose(record["stop"] - record["start"], record["duration"], rel_tol=0.1)
    if times is None and columns & {"audio_filepath", "audio_filename"} and "onset" not in columns:
        times = "nemo"  # After an onset, the offset is where an event ends.
    elif times is None and {"key", "wav"} <= columns:
        times = "wenet"
    elif times is None and {"ID", "duration"} <= set(record) and not seconds:
        times = "speechbrain"
    elif times is None and nested and {"start_time", "end_time"} <= nested[0].keys():
        times = "segments"
    if times == "nemo" and "offset" not in columns and not _has_offsets(known, storage, items, nested):
        times = "nemo files"
    may_nest = audio and times in ("speechbrain", "segments") and known.parser != "delimited"
    return replace(known, times=times, timed_cells=frozenset([*dict(cells), *[str(audio)] * bool(may_nest)]))


def _has_offsets(
    known: Description, storage: Folder, items: Iterable[Entry] | None, nested: list[Any]
) -> bool:
    """Whether any record has an offset, though the first ones have none."""
    if known.parser.startswith("json"):
        before = ""
        for chunk in File(storage, known.location, known.encoding).chunks():
            if re.search(r'(?i)"\s*offset\s*"', before + chunk):
                return True
            before = chunk[-100:]
    later = (record for entry in items or () for record in records_in([entry]))
    return any("offset" in record for record in chain(nested, later))


def _with_corpus(known: Description, storage: Folder, head: list[Record]) -> Description:
    """A known corpus says where its audio lies, unless the user or the list itself says so."""
    keys = _columns(head)
    columns = set(map(names.folded, keys))
    corpus = dict(next((part for signs, part in CORPORA.items() if columns >= set(signs.split())), {}))
    audio = names.first_of(names.AUDIO, keys)
    said = {name.lower() for name in (*dict(known.rename), known.label_column or "")}
    taken = {*dict(known.rename).values(), *keys}
    own = [(old, new) for old, new in corpus.get("rename", ()) if old not in said and new not in taken]
    corpus["rename"] = known.rename + (() if audio or known.audio_column else tuple(own))
    if known.audio_path and not known.corpus:
        corpus |= {"audio_path": known.audio_path, "layout": ("",)}
    elif "audio_path" in corpus:
        cell = str(head[0].get(audio or "", ""))
        if known.audio_column == () or "/" in cell or holds(known, storage, cell, *corpus["layout"]):
            del corpus["audio_path"]
    if known.commas is False:
        corpus.pop("commas", None)
    return replace(known, **corpus)


def _with_audio(known: Description, storage: Folder, record: Record) -> Description:
    """`record` is the first one."""
    if known.audio_column == ():
        return replace(known, audio_path=None)
    for name in Template(known.audio_path).columns if known.audio_path else ():
        _require(known, name, known.keys, "audio_path")
    if known.audio_column is None and not known.audio_path:
        known = replace(known, audio_column=_audio_column(known, storage, record))
    taken = [_require(known, name, known.keys, "audio_column") for name in known.audio_column or ()]
    if not taken:
        return known
    for key in (key for key, value in record.items() if key not in taken and _is_embedded(value)):
        raise AmbiguityError(
            f"{known}: the column {key!r} holds files, and {taken[0]!r} was taken for the audio.",
            {
                "If it is the audio": {"audio_column": key},
                "If both are": {"audio_column": ",".join([*taken, key])},
            },
        )
    cell, id = record.get(taken[0]), record.get(names.first_of(names.ID, known.keys) or "")
    return replace(known, hash_cells=isinstance(cell, dict) and not cell.get("path") and id is None)


def _audio_column(known: Description, storage: Folder, record: Record) -> tuple[str, ...]:
    """Nothing is packed without audio unless the list names none and none lies beside it."""
    usual = ("recording",) if known.parser in TIMED else names.AUDIO
    likely = tuple(key for key, value in record.items() if _is_audio(value, record))
    if audio := (
        names.first_of(usual, tuple(record))
        or names.first_of(usual, known.keys)
        or names.first_of(("recording",), likely)
        or next((key for key, value in record.items() if is_file_as_numbers(value)), None)
    ):
        return (audio,)
    id, has_numbers = (
        names.first_of((*names.ID, "recording"), known.keys),
        any(map(_is_numbers, record.values())),
    )
    if likely or not (id or has_numbers):
        raise ManifestError(
            f"{known}: no audio column among {names.listed(known.keys)}. Name it with "
            f"{option('audio_column', *likely[:1])}, or make the path from columns with "
            f"{option('audio_path')}."
        )
    if id and not has_numbers:
        return (id,)  # Its files are found by their names.
    if beside := audio_beside(known, storage):
        with_it = {"audio_column": id} if id else {"audio_path": f"{{{known.keys[0]}}}.wav"}
        raise AmbiguityError(
            f"{known} names no audio, but {beside} lies beside it.",
            {"To pack its rows with their audio": with_it, "Without": {"audio_column": "none"}},
        )
    return ()


def _is_embedded(value: Any) -> bool:
    return isinstance(value.get("bytes") if isinstance(value, Mapping) else value, bytes | ParquetCell)


def _is_audio(value: Any, record: Record) -> bool:
    if (
        isinstance(value, list)
        and value
        and isinstance(value[0], str | os.PathLike | bytes | tuple | Mapping)
    ):
        value = value[0]
    if isinstance(value, str | os.PathLike):
        return is_audio_name(os.fspath(value))
    if isinstance(value, Mapping):
        return not value.keys().isdisjoint(("bytes", "array", "path"))
    is_signal = "float" in str(getattr(value, "dtype", "")) or getattr(value, "ndim", 0) == 1
    is_signal |= isinstance(value, list) and len(value) > 1000 and isinstance(value[0], float)
    return isinstance(value, bytes | tuple) or (is_signal and bool(names.first_of(names.RATE, tuple(record))))


def _is_numbers(value: Any) -> bool:
    while isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], int | float)
    return is_array(value) or (isinstance(value, str | os.PathLike) and os.fspath(value).endswith(".npy"))
