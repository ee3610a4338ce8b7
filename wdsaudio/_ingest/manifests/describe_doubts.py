"""The last step of describing: stop where the first rows allow two readings that give different data."""

import re
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from typing import Any

from ..._storage import Folder
from . import names
from .description import AmbiguityError, Description
from .paths import Finder
from .records import Record
from .roles import CHANNELS, Roles, rows
from .rows import BadRow, Entry, Row
from .spans import Recording, recording

SENTENCE_END = tuple(".?!。？！…")
_NUMBER = re.compile(r"[-+]?[0-9]+(?:[.,][0-9]+)?")
_ENOUGH_ROWS = 8
_FILES_TO_LOOK_AT = 20
_ROUNDING = 0.1  # Seconds.


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_sentence(cell: str) -> bool:
    unspaced_script = len(cell.encode(errors="replace")) >= len(cell) + 12  # Six Chinese characters.
    return len(cell.split()) >= 3 or cell.endswith(SENTENCE_END) or unspaced_script


def like_sentences(cells: Sequence[str]) -> bool:
    """Classes and speakers repeat, and sentences hardly do. Among many rows, short phrases count too."""
    distinct = set(cells)
    if len(cells) >= _ENOUGH_ROWS and len(distinct) >= 0.9 * len(cells):
        return 2 * sum(" " in cell or not cell.isascii() or is_sentence(cell) for cell in cells) > len(cells)
    return 2 * sum(map(is_sentence, distinct)) > len(cells)


def stop_if_unsure(known: Description, storage: Folder, head: list[Entry], roles: Roles) -> None:
    """Nothing is doubted that the user has said in so many words."""
    records = [entry[1] for entry in head if not isinstance(entry, BadRow) and hasattr(entry[1], "get")]
    if not (known.label_column or known.label_is_described or known.corpus):
        _doubt_label(known, records, roles)
    if known.is_guessed and not known.rename:
        _doubt_header(known, records)
    if known.audio_column != () and known.parser not in ("folder", "pattern"):
        _doubt_times(known, storage, head, records, roles)


def _cells(records: list[Record], column: str | None) -> list[str]:
    values = (record.get(column or "") for record in records)
    return [str(value) for value in values if isinstance(value, str | int | float) and value != ""]


def _renaming(known: Description, **changes: str) -> dict[str, str]:
    """The option that gives columns other names."""
    if known.is_guessed:
        return {"header": ",".join(changes.get(name, name) for name in known.header)}
    before = {new: old for old, new in known.rename}
    pairs = dict(known.rename) | {before.get(old, old): new for old, new in changes.items() if old != new}
    return {"rename": ",".join(map("=".join, pairs.items()))} if pairs else {}


def _doubt_label(known: Description, records: list[Record], roles: Roles) -> None:
    if (
        not (label := roles.label)
        or label in dict(known.rename).values()
        or known.parser in ("folder", "pattern")
    ):
        return
    labels, is_stated = _cells(records, label), bool(known.header) and not known.is_guessed
    is_stated |= bool(roles.text) or names.is_plural(label)
    if not is_stated and like_sentences(labels) and (known.is_guessed or labels[1:]):
        raise AmbiguityError(
            f"{known}: its labels look like transcripts, such as {labels[0]!r:.80}.",
            {
                "If they are": _renaming(known, **{label: "text"}),
                "If each is a class": {"label_type": "class"},
            },
        )
    others = (key for key in roles.keys if key != label and "label" in key.lower())
    for other in others if "label" not in label.lower() else ():
        pairs = {(str(record.get(label)), str(record.get(other))) for record in records}
        if not 1 < len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs}):
            raise AmbiguityError(
                f"{known}: both {label!r} and {other!r} may be the label, and they do not pair one to one.",
                {f"If it is {name!r}": {"label_column": name} for name in (other, label)},
            )


def _doubt_header(known: Description, records: list[Record]) -> None:
    """The names that were made up for a list without a header must suit its cells."""
    speakers, texts = _cells(records, "speaker"), _cells(records, "text")
    same = {"If they are transcripts after all": {"header": ",".join(known.header)}}
    if (
        like_sentences(speakers)
        and not like_sentences(texts)
        and len("".join(speakers)) > len("".join(texts))
    ):
        raise AmbiguityError(
            f"{known} has no header, and its speakers look like transcripts, such as {speakers[0]!r:.80}.",
            {
                "If the last column is the speaker": _renaming(known, speaker="text", text="speaker"),
                "If it is the label": _renaming(known, speaker="text", text="label"),
                "If it is the transcript": {"header": ",".join(known.header)},
            },
        )
    repeat = 2 * len(set(texts)) <= len(texts) and not any(" " in cell or is_sentence(cell) for cell in texts)
    if (
        texts[1:]
        and "normalized_text" not in known.header
        and not known.label_column
        and (repeat or all(map(is_number, texts)))
    ):
        raise AmbiguityError(
            f"{known} has no header, and its transcripts look like classes, such as {texts[0]!r:.80}.",
            {"If they are classes": _renaming(known, text="label")} | same,
        )


def _doubt_times(
    known: Description, storage: Folder, head: list[Entry], records: list[Record], roles: Roles
) -> None:
    """Times and channels cut only in the formats that define them. Elsewhere they must be beyond doubt."""
    is_open = known.times is None and not known.corpus
    start, end = (
        names.first_of(spellings, roles.keys) if is_open else None for spellings in (names.START, names.END)
    )
    duration = names.first_of(("duration",), roles.keys)
    start, end = (
        (end, duration) if not start and end and end.lower() == "offset" else (start, end or duration)
    )
    channel = names.first_of(names.CHANNEL, roles.keys) if is_open or roles.times.channel_columns else None
    channel = None if roles.channel or known.times == "kaldi" else channel
    if not ((start and end) or channel):
        return
    with closing(Finder(storage, str(known.root), known.search)) as finder:
        found = [row for row in rows(head, known, finder) if isinstance(row, Row) and row.audio]
    files: dict[Any, list[Row]] = {}  # The rows that name each file. Embedded audio is known by its path.
    for row in found:
        if isinstance(content := row.audio["audio"].content, str) or row.fields.get("path"):
            files.setdefault(content if isinstance(content, str) else (row.fields["path"],), []).append(row)
    looks = {
        file: recording(file) if storage.is_path(file) else "unknown"
        for file in islice((file for file in files if isinstance(file, str)), _FILES_TO_LOOK_AT)
    }

    def differ(*columns: str) -> bool:
        return any(
            len({str([row.fields.get(c) for c in columns]) for row in same}) > 1 for same in files.values()
        )

    if start and end:
        times = [
            (files[file][0].fields.get(start), files[file][0].fields.get(end), look)
            for file, look in looks.items()
        ]
        is_speechbrain = {"id", "duration", "start", "stop"} <= set(map(names.folded, roles.keys))
        if (
            is_speechbrain
            or known.nested_times
            or differ(start, end)
            or any(_may_cut(*t, end == duration) for t in times)
        ):
            ends = {} if end == duration else {end: "end"}
            readings = {
                "If they cut the files, in seconds": {"format": "segments"}
                | _renaming(known, **{start: "start"} | ends)
            }
            if ends and all(map(str.isdecimal, _cells(records, end))):
                in_samples = {"format": "speechbrain"} | _renaming(known, **{start: "start", end: "stop"})
                readings = {"If they cut the files, in samples": in_samples} | readings
                if any(
                    isinstance(look, Recording)
                    and isinstance(last, int)
                    and last > look.frames / look.rate + _ROUNDING
                    for _, last, look in times
                ):
                    readings.popitem()
            readings["If the files are cut already"] = {"format": "whole"}
            raise AmbiguityError(f"{known}: {start!r} and {end!r} may be times within its files.", readings)
    picks = any(cell.lower().removesuffix(".0") in CHANNELS for cell in _cells(records, channel))
    several = any(look and (isinstance(look, str) or look.channels > 1) for look in looks.values())
    if channel and picks and (several or (differ(channel) and not any(looks.values()))):
        picking = {"format": "segments"} if is_open else _renaming(known, **{channel: "channel_selector"})
        plain = {"format": "whole"} if is_open else _renaming(known, **{channel: "source_channel"})
        raise AmbiguityError(
            f"{known}: the column {channel!r} may pick a channel of each file.",
            {"If it does, counted from 0": picking, "To keep all channels": plain},
        )


def _may_cut(start: Any, end: Any, file: Recording | str | None, is_length: bool) -> bool:
    """Whether these times could name a part of the file, in seconds or in a smaller unit."""
    if file is None or not (isinstance(start, int | float) and isinstance(end, int | float)):
        return False
    if isinstance(file, str):
        return True
    seconds, length = file.frames / file.rate, end if is_length else end - start
    if any(abs(length / unit - seconds) <= min(_ROUNDING, seconds / 4) for unit in (1, 1000, file.rate)):
        return False
    return length > 0 and start + length <= (file.frames if length >= 100 else 0) + seconds + _ROUNDING
