"""RTTM, the format of speaker turns: "SPEAKER file channel start duration <NA> <NA> speaker <NA> <NA>"."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._base.errors import ManifestError
from .._ingest.manifests.files import File, without_options

_FEWEST_FIELDS = 8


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
    """A record for each SPEAKER line. Comments and lines of the format's other types are passed over."""
    for place, line in _lines(File.at(location, options)):
        cells = line.split()
        if cells[0].upper() != "SPEAKER":
            continue
        try:
            if len(cells) < _FEWEST_FIELDS:
                raise ValueError(f"it has {len(cells)} fields")
            start, duration = float(cells[3]), float(cells[4])
        except ValueError as error:
            raise ManifestError(
                f"{place} is not an RTTM line ({error}). Write it like "
                "'SPEAKER meeting 1 0.50 2.25 <NA> <NA> anna <NA> <NA>'."
            ) from None
        yield place, {"key": cells[1], "start": start, "duration": duration, "speaker": cells[7]}


def _lines(file: File) -> Iterator[tuple[str, str]]:
    with without_options():
        yield from file.filled_lines()
