"""RTTM, the format of speaker turns."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._ingest.manifests import plain_records


def is_rttm(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and ".rttm" in os.path.basename(source).lower()


def rttm_turns(
    location: str | os.PathLike[str], options: Mapping[str, Any] | None
) -> Iterable[tuple[str, dict[str, Any]]]:
    """A record for each recording, whose "turns" lists [start, end, speaker]."""
    recordings: dict[str, tuple[str, dict[str, Any]]] = {}
    for place, line in rttm_records(location, options):
        _, record = recordings.setdefault(line["key"], (place, {"key": line["key"], "turns": []}))
        record["turns"].append([line["start"], round(line["start"] + line["duration"], 9), line["speaker"]])
    return recordings.values()


def rttm_records(
    location: str | os.PathLike[str], options: Mapping[str, Any] | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    return plain_records(location, options, format="rttm", rename="recording=key")
