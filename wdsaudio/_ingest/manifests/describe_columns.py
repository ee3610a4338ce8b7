"""Describing a list's columns by its first records: its toolkit or corpus, its audio, and their root."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ..._base.errors import ManifestError, StorageError
from ..._base.extensions import is_audio_name
from ..._base.wording import option
from ..._storage import Folder, is_url
from ..._storage.parquet_cells import ParquetCell
from . import names
from .describe_doubts import stop_if_unsure
from .description import AmbiguityError, Description
from .files import File, below, folder_of
from .formats import CORPORA, TIMED
from .paths import ANCHORED, EVERY_FOLDER, Template, spellings
from .records import Record, completed, is_timed_file
from .roles import Roles, rows
from .rows import BadRow, Entry, Row, first
from .values import is_array, is_file_as_numbers

HEAD_ROWS = 1000
_REMOTE_LOOKS = 8  # Each costs a request.
_USUAL_FOLDERS = ("audio", "audios", "clips", "flac", "mp3", "recordings", "wav", "wavs")
_LHOTSE = ({"supervisions", "type"}, {"tracks"}, {"sources", "num_samples"}, {"recording_id", "channel"})


def head_of(entries: Iterable[Entry]) -> list[Entry]:
    return first(iter(entries), HEAD_ROWS)


def _records(entries: Iterable[Entry]) -> list[Record]:
    return [entry[1] for entry in entries if not isinstance(entry, BadRow) and isinstance(entry[1], Mapping)]


def _columns(records: Iterable[Record]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for record in records for key in record if isinstance(key, str)))


def describe_columns(
    known: Description, storage: Folder, head: list[Entry], purpose: str, items: Iterable[Entry] | None
) -> Description:
    written = _records(head)
    if purpose != "table" and written:
        known = _with_dialogues(known, written)
        known = _with_corpus(_with_toolkit(known, storage, written, items), storage, written)
    entries = list(completed(head, known, storage, HEAD_ROWS))
    records = _records(entries)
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
    known = _with_audio(replace(known, keys=columns), storage, records, columns)
    folded = set(map(names.folded, columns))
    if (
        known.format == "segments"
        and "channel" not in folded
        and not ("start" in folded and folded & {"end", "duration"})
    ):
        raise ManifestError(
            f"{known}: {option('format', 'segments')} needs the columns start and end, in seconds. "
            f"Give them these names with {option('rename')}."
        )
    if purpose == "clips":
        known = _with_root(known, storage, entries)
        stop_if_unsure(known, storage, entries, Roles(columns, known))
    return known


def _require(known: Description, name: str, columns: tuple[str, ...], argument: str) -> None:
    if not names.first_of((name,), columns):
        raise ManifestError(
            f"{known}: no column {name!r} among {names.listed(columns)}. "
            f"Give {option(argument)} one of these."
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
    nested = [value for record in head for value in record.values() if is_timed_file(value)]
    times, seconds = known.times, None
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
    may_nest = times in ("speechbrain", "segments") and known.parser in ("json", "json lines", "dicts")
    return replace(known, times=times, nested_times=bool(nested) or may_nest)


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
    later = (record for entry in items or () for record in _records([entry]))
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


def _with_audio(
    known: Description, storage: Folder, head: list[Record], columns: tuple[str, ...]
) -> Description:
    """Nothing is packed without audio unless the list names none and none lies beside it."""
    if known.audio_column == ():
        return replace(known, audio_path=None)
    for name in Template(known.audio_path).columns if known.audio_path else ():
        _require(known, name, columns, "audio_path")
    for name in known.audio_column or ():
        _require(known, name, columns, "audio_column")
    record, id = head[0], names.first_of(names.ID, columns)
    if known.audio_column is None and not known.audio_path:
        usual = ("recording",) if known.parser in TIMED else names.AUDIO
        audio = names.first_of(usual, tuple(record)) or names.first_of(usual, columns)
        audio = audio or next((key for key, value in record.items() if is_file_as_numbers(value)), None)
        likely = [key for key, value in record.items() if _is_audio(value, record)]
        numbers = not audio and any(map(_is_numbers, record.values()))
        audio = audio or names.first_of(("recording",), tuple(likely))
        audio = audio or (None if likely or numbers else id or names.first_of(("recording",), columns))
        if not audio and (likely or not numbers):
            raise ManifestError(
                f"{known}: no audio column among {names.listed(columns)}. Name it with "
                f"{option('audio_column', *likely[:1])}, or make the path from columns with "
                f"{option('audio_path')}."
            )
        if not audio and (beside := _audio_beside(known, storage)):
            with_it = {"audio_column": id} if id else {"audio_path": f"{{{columns[0]}}}.wav"}
            raise AmbiguityError(
                f"{known} names no audio, but {beside} lies beside it.",
                {"To pack its rows with their audio": with_it, "Without": {"audio_column": "none"}},
            )
        known = replace(known, audio_column=(audio,) if audio else ())
    taken = [names.first_of((name,), columns) for name in known.audio_column or ()]
    for key in (key for key, value in record.items() if key not in taken and taken and _is_embedded(value)):
        raise AmbiguityError(
            f"{known}: the column {key!r} holds files, and {taken[0]!r} was taken for the audio.",
            {
                "If it is the audio": {"audio_column": key},
                "If both are": {"audio_column": f"{taken[0]},{key}"},
            },
        )
    cell = record.get(taken[0] or "") if taken else None
    return replace(
        known, hash_cells=isinstance(cell, dict) and not cell.get("path") and record.get(id or "") is None
    )


def _is_embedded(value: Any) -> bool:
    return isinstance(value.get("bytes") if isinstance(value, Mapping) else value, bytes | ParquetCell)


def _is_audio(value: Any, record: Record) -> bool:
    if isinstance(value, list) and value and isinstance(value[0], str | Mapping):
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


def _usual_folders(known: Description) -> tuple[str, ...]:
    stem = _stem(known).lower()
    return (*_USUAL_FOLDERS, stem, f"{stem}_audio")


def _stem(known: Description) -> str:
    return os.path.basename(str(known)).partition(".")[0]


def _audio_beside(known: Description, storage: Folder) -> str | None:
    top = storage / _roots(known, "")[0]
    with suppress(StorageError):
        for name, is_folder in (
            top.entries() if top.can_list and (known.root or known.parser != "dicts") else ()
        ):
            inside = (
                islice(top.walk(name), 100) if is_folder and name.lower() in _usual_folders(known) else ()
            )
            for path in (f"{name}/{path}" for path in inside) if is_folder else [name]:
                if is_audio_name(path):
                    return top.locate(path)
    return None


def _roots(known: Description, *layout: str) -> list[str]:
    """Where relative paths may start, best first. `layout` is where a corpus keeps its audio."""
    home = folder_of(known.sources[0].location if known.sources else known.location) or "."
    anchors = [known.root] if known.root else [".", home] if is_url(home) else [home, "."]
    steps = [step.replace("{list}", _stem(known)) for step in layout if not (known.root and step[:2] == "..")]
    found = (s if s.startswith(ANCHORED) else below(a, s) if s else a for a in anchors for s in steps)
    # realpath, because ".." after a symbolic link is not the folder that the spelling suggests.
    return list(dict.fromkeys(root if is_url(root) else os.path.realpath(root) for root in found))


def holds(known: Description, storage: Folder, path: str, *layout: str) -> bool:
    """Whether this text names a file. Only a local folder is asked, where that costs nothing."""
    folders = (storage / root for root in _roots(known, *layout or [""]))
    return not is_url(path) and any(f.is_local and any(map(f.is_file, spellings(path))) for f in folders)


def _with_root(known: Description, storage: Folder, head: list[Entry]) -> Description:
    """The first folder that holds any file of the first rows. If none does, files are searched for."""
    roots, home = _roots(known, *known.layout), _roots(known, "")[0]
    if known.audio_path and (template := Template(known.audio_path)).searches:
        return replace(
            known, root=next((r for r in roots if (storage / r).is_folder(template.top)), roots[0])
        )
    paths = list(_relative_paths(row for row in rows(head, known, None) if isinstance(row, Row)))
    if not paths or known.parser in ("folder", "pattern"):
        return replace(known, root=roots[0])
    list_is_streamed = known.parser != "dicts" and (storage / known.location).is_streamed
    for root in roots:
        if (folder := storage / root).is_streamed and not list_is_streamed:
            # A look for one file could cost a pass over the archive, so its first members must tell.
            start = (
                (storage / home).is_streamed
                and root != home
                and os.path.relpath(folder.locate(), (storage / home).locate())
            )
            fits = not start or any(
                path.startswith(f"{start}/") for path in islice((storage / home).walk(), 100)
            )
            if fits and any(map(is_audio_name, paths)):
                return replace(known, root=root)
        elif any(
            folder.is_file(name)
            for path in paths[: None if folder.is_local else _REMOTE_LOOKS]
            for name in spellings(path)
            if not is_url(name)
        ):
            return replace(known, root=root)
    if known.audio_path or not (storage / home).can_list:
        return replace(known, root=roots[0])
    if (
        is_url(folder_of(known.location))
        and not known.root
        and (storage / folder_of(known.location)).can_list
    ):
        home = folder_of(known.location)
    # Paths with folders of their own may lack only their extension, so then every folder is walked.
    return replace(known, root=home, search=_usual_folders(known) + (EVERY_FOLDER,) * ("/" in "".join(paths)))


def _relative_paths(found: Iterable[Row]) -> Iterator[str]:
    for row in found:
        files = (*(source.content for source in row.audio.values()), *row.arrays.values())
        yield from islice((f for f in files if isinstance(f, str) and not f.startswith(ANCHORED)), 1)
