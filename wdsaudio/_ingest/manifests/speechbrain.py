"""SpeechBrain's lists: start and stop count samples, and paths begin with a placeholder."""

import math
import re
from collections.abc import Mapping
from typing import Any

from .rows import BadRow, Entry

_ROOT = re.compile(r"\A(?:\$data_(?:root|folder)|\{data_(?:root|folder)\})/+")


def is_speechbrain(record: Mapping[str, Any]) -> bool:
    """Known by its columns, unless start and stop lie about `duration` apart, and so are not samples."""
    if not {"ID", "duration"} <= record.keys():
        return False
    try:
        return not math.isclose(record["stop"] - record["start"], record["duration"], rel_tol=0.1)
    except (KeyError, TypeError, OverflowError):
        return True


def plain_entry(entry: Entry) -> Entry:
    """The record with {file, start, stop} spread into columns, and paths relative to the root."""
    if isinstance(entry, BadRow) or not isinstance(entry[1], Mapping):
        return entry
    place, record = entry
    plain, spans = {}, []
    for key, value in record.items():
        if isinstance(value, dict) and "file" in value:
            spans.append({"start": value.get("start"), "stop": value.get("stop")})
            value = value["file"]
        plain[key] = _ROOT.sub("", value) if isinstance(value, str) else value
    if any(span != spans[0] for span in spans):
        return BadRow(place, str(plain), "its files have different start and stop. Cut them alike.")
    return place, plain | (spans[0] if spans else {})
