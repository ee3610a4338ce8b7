"""A Kaldi data folder: wav.scp, and beside it text, utt2spk, utt2lang and segments."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from ..._base.scratch import Spool
from . import names
from .files import File
from .lookup import Lookup
from .presets import PRESETS
from .request import BLANKS, Request, Source
from .rows import BadRow, Entry, Records
from .tables import Table

logger = logging.getLogger("wdsaudio")
_FIELDS = {"text": "text", "utt2spk": "speaker", "utt2lang": "language"}
_TABLE_NAME = re.compile(r"(utt|spk)2([a-z_]+)")
_PLAIN_ID = re.compile(r'[^|,;"{\[]+')


def open_kaldi(request: Request) -> Source:
    return Source("Kaldi's tables", _records(request.file), PRESETS["kaldi"])


def kaldi_table(file: File) -> Records | None:
    """One table alone, whose name says what its columns are. None if it is not written as Kaldi's are."""
    name = file.name.removesuffix(".gz")
    parts = _TABLE_NAME.fullmatch(name)
    if not (parts or name in _FIELDS):
        return None
    first = "".join(file.head().split(maxsplit=1)[:1])
    if not _PLAIN_ID.fullmatch(first) or names.folded(first) in (*names.ID, *names.AUDIO, "speaker"):
        return None  # It has a header, or another separator.
    if parts and name not in _FIELDS:
        key = "speaker" if parts[1] == "spk" else "id"
        return Table(file, BLANKS, False, (key, parts[2])).records(Request(file, text_columns=(key,)))
    return ((place, {"id": key, _FIELDS[name]: rest}) for key, place, rest in _entries(file))


def _records(scp: File) -> Iterator[Entry]:
    # The files beside a list of another name, such as noise.scp, describe wav.scp and not that list.
    wanted = (*_FIELDS, "segments") if scp.name.removesuffix(".gz") == "wav.scp" else ()
    files = {"wav.scp": scp} | {name: file for name in wanted if (file := scp.sibling(name))}
    with ExitStack() as stack:
        tables = {
            name: Lookup(stack.enter_context(closing(Spool())), _entries(file))
            for name, file in files.items()
        }
        paths, segments = tables.pop("wav.scp"), tables.pop("segments", None)
        for key, place, rest in (segments or paths).entries:
            values = {name: table.get(key) for name, table in tables.items()}
            record = _segment(rest, paths) if segments else {"path": rest}
            if missing := [name for name, value in values.items() if value is None]:
                yield BadRow(place, key, f"{key!r} is not in {files[missing[0]]}. Add it or remove the row.")
            elif isinstance(record, str):
                yield BadRow(place, f"{key} {rest}", record)
            else:
                yield place, {"id": key} | record | {_FIELDS[name]: value for name, value in values.items()}
        for table in tables.values():
            if unused := table.unused():
                logger.warning(f"Lines that name no utterance are passed over, as in Kaldi: {unused}.")


def _entries(file: File) -> Iterator[tuple[str, str, str]]:
    for place, line in file.filled_lines():
        key, *rest = line.split(maxsplit=1)
        yield key, place, "".join(rest)


def _segment(text: str, paths: Lookup) -> dict[str, Any] | str:
    """The segment's columns, or what is wrong with it."""
    parts = text.split()
    if len(parts) not in (3, 4) or not all(map(str.isdecimal, parts[3:])):
        return "not a segment. Write: utterance recording start end, and perhaps a channel's number."
    recording, start, end, *channel = parts
    if (path := paths.get(recording)) is None:
        return f"the recording {recording!r} is not in wav.scp. Add it."
    record = {"path": path, "recording": recording, "start": _number(start), "end": _number(end)}
    return record | ({"channel": int(channel[0][:3])} if channel else {})


def _number(text: str) -> float | str:
    """Text that is no finite number is left for the span's rule to refuse."""
    try:
        return float(text) if math.isfinite(float(text)) else text
    except ValueError:
        return text
