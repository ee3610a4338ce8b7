"""The last step of describing: stop where the first rows allow two readings that give different data."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from ..._storage import Folder
from . import names
from .description import AmbiguityError, Description
from .paths import Finder
from .records import Record, records_in
from .roles import CHANNELS, Roles, rows
from .rows import Entry, Row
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


def stop_if_unsure(known: Description, storage: Folder, head: list[Entry]) -> None:
    """Nothing is doubted that the user has said in so many words, or that a folder's layout gives."""
    if known.parser in ("folder", "pattern"):
        return
    records, roles = records_in(head), Roles(known.keys, known)
    is_said = known.label_column or known.label_is_described or roles.label in dict(known.rename).values()
    if roles.label and not (is_said or known.corpus):
        _doubt_label(known, records, roles.label, roles)
    if known.is_guessed and not known.rename:
        _doubt_header(known, records)
    # Times and channels cut only in the formats that define them. Elsewhere they must be beyond doubt.
    is_open = known.times is None and not known.corpus
    times = names.time_columns(known.keys) if is_open else None
    is_ignored = is_open or (roles.times.channel_columns and not roles.channel)
    channel = names.first_of(names.CHANNEL, known.keys) if is_ignored else None
    if known.audio_column != () and (times or channel):
        files = _first_files(known, storage, head)
        if times:
            _doubt_times(known, files, times)
        if channel:
            _doubt_channel(known, files, channel)


def _cells(records: Iterable[Record], column: str) -> list[str]:
    values = (record.get(column) for record in records)
    return [str(value) for value in values if isinstance(value, str | int | float) and value != ""]


def _renaming(known: Description, changes: dict[str, str]) -> dict[str, str]:
    """The option that gives columns other names."""
    if known.is_guessed:
        return {"header": ",".join(changes.get(name, name) for name in known.header)}
    before = {new: old for old, new in known.rename}
    pairs = dict(known.rename) | {before.get(old, old): new for old, new in changes.items() if old != new}
    return {"rename": ",".join(map("=".join, pairs.items()))} if pairs else {}


def _doubt_label(known: Description, records: list[Record], label: str, roles: Roles) -> None:
    labels = _cells(records, label)
    is_stated = (known.header and not known.is_guessed) or roles.text or names.is_plural(label)
    if not is_stated and like_sentences(labels) and (known.is_guessed or labels[1:]):
        raise AmbiguityError(
            f"{known}: its labels look like transcripts, such as {labels[0]!r:.80}.",
            {"If they are": _renaming(known, {label: "text"}), "If each is a class": {"label_type": "class"}},
        )
    others = (key for key in roles.keys if "label" in key.lower())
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
    are_longer = len("".join(speakers)) > len("".join(texts))
    if are_longer and like_sentences(speakers) and not like_sentences(texts):
        raise AmbiguityError(
            f"{known} has no header, and its speakers look like transcripts, such as {speakers[0]!r:.80}.",
            {
                "If the last column is the speaker": _renaming(known, {"speaker": "text", "text": "speaker"}),
                "If it is the label": _renaming(known, {"speaker": "text", "text": "label"}),
                "If it is the transcript": _renaming(known, {}),
            },
        )
    repeat = 2 * len(set(texts)) <= len(texts) and not any(" " in cell or is_sentence(cell) for cell in texts)
    is_settled = "normalized_text" in known.header or known.label_column
    if texts[1:] and not is_settled and (repeat or all(map(is_number, texts))):
        raise AmbiguityError(
            f"{known} has no header, and its transcripts look like classes, such as {texts[0]!r:.80}.",
            {
                "If they are": _renaming(known, {"text": "label"}),
                "If they are transcripts": _renaming(known, {}),
            },
        )


class _NamedFile(NamedTuple):
    """A file with the fields of each row that names it. One that `is_remote` cannot be looked at."""

    rows: list[dict[str, Any]]
    recording: Recording | None
    is_remote: bool

    def differs_in(self, *columns: str) -> bool:
        return len({str([fields.get(column) for column in columns]) for fields in self.rows}) > 1


def _first_files(known: Description, storage: Folder, head: list[Entry]) -> list[_NamedFile]:
    """Audio that lies inside the list is taken to be cut already, unless rows share its path."""
    named: dict[str, list[Row]] = {}
    with closing(Finder(storage, str(known.root), known.search)) as finder:
        for row in rows(head, known, finder):
            if isinstance(row, Row) and "path" in row.fields:
                named.setdefault(row.fields["path"], []).append(row)
    files = []
    for number, same in enumerate(named.values()):
        address = same[0].audio["audio"].content if number < _FILES_TO_LOOK_AT else None
        is_local = isinstance(address, str) and storage.is_path(address)
        look = recording(str(address)) if is_local else None
        files.append(
            _NamedFile([row.fields for row in same], look, isinstance(address, str) and not is_local)
        )
    return files


def _doubt_times(known: Description, files: list[_NamedFile], times: names.TimeColumns) -> None:
    start, last = times.start, times.end or times.duration or ""
    is_speechbrain = {"id", "duration", "start", "stop"} <= set(map(names.folded, known.keys))
    if not (
        is_speechbrain
        or known.timed_cells
        or any(f.differs_in(start, last) or _may_cut(f, times) for f in files)
    ):
        return
    readings = {}
    ends = _cells((fields for file in files for fields in file.rows), last)
    if times.end and all(map(str.isdecimal, ends)):
        in_samples = _renaming(known, {start: "start", last: "stop"})
        readings["If they cut the files, in samples"] = {"format": "speechbrain"} | in_samples
    seconds = max(
        (file.recording.frames / file.recording.rate for file in files if file.recording), default=None
    )
    if not (readings and ends and seconds and int(ends[0]) > seconds + _ROUNDING):
        in_seconds = _renaming(known, {start: "start", last: "end" if times.end else "duration"})
        readings["If they cut the files, in seconds"] = {"format": "segments"} | in_seconds
    readings["If the files are cut already"] = {"format": "whole"}
    raise AmbiguityError(f"{known}: {start!r} and {last!r} may be times within its files.", readings)


def _may_cut(file: _NamedFile, times: names.TimeColumns) -> bool:
    """Whether its first row's times could name a part of the file, in seconds or in a smaller unit."""
    start, last = file.rows[0].get(times.start), file.rows[0].get(times.end or times.duration or "")
    if not (isinstance(start, int | float) and isinstance(last, int | float)):
        return False
    if file.recording is None:
        return file.is_remote
    rate, frames, length = file.recording.rate, file.recording.frames, last - start if times.end else last
    if any(
        abs(length / unit - frames / rate) <= min(_ROUNDING, frames / rate / 4) for unit in (1, 1000, rate)
    ):
        return False  # The file is that part.
    return length > 0 and start + length <= (frames if length >= 100 else frames / rate) + _ROUNDING


def _doubt_channel(known: Description, files: list[_NamedFile], channel: str) -> None:
    cells = _cells((fields for file in files for fields in file.rows), channel)
    picks = any(cell.lower().removesuffix(".0") in CHANNELS for cell in cells)
    if picks and any(
        f.recording.channels > 1 if f.recording else f.is_remote or f.differs_in(channel) for f in files
    ):
        picking, plain = {"format": "segments"}, {"format": "whole"}
        if known.times:
            picking, plain = (
                _renaming(known, {channel: new}) for new in ("channel_selector", "source_channel")
            )
        raise AmbiguityError(
            f"{known}: the column {channel!r} may pick a channel of each file.",
            {"If it does, counted from 0": picking, "To keep all channels": plain},
        )
