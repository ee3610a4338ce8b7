"""A Kaldi data folder: wav.scp, and beside it text, utt2spk, utt2lang and segments."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

from ..packing.spool import Spool
from .files import File
from .lookup import Lookup
from .presets import PRESETS
from .request import Request, Source
from .rows import BadRow, Entry

logger = logging.getLogger("wdsaudio")
_FIELDS = {"text": "text", "utt2spk": "speaker", "utt2lang": "language"}


def open_kaldi(request: Request) -> Source:
    return Source("Kaldi's tables", _records(request.file), PRESETS["kaldi"])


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
