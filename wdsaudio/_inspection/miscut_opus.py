"""Finding datasets in which wdsaudio 0.1 stored the wrong stretch of Opus recordings.

It counted the samples of Lhotse cuts and SpeechBrain rows at 48 kHz, whatever rate the manifest meant. Such
clips pass every checksum. The index does not name its manifest, so its columns are the evidence.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from .._audio import is_lossless
from .._base.errors import DataError, StorageError
from .._format import Index, read_pages

_OPUS_RATE = 48000
# Formats that cut by seconds were cut rightly, and their rows keep one of these columns. Lhotse's keep none.
_TIME_COLUMNS = {"end", "offset", "duration"}


def find_miscut_opus(index: Index) -> Iterator[str]:
    """One line, if the dataset looks as if it holds such clips."""
    # Only the first release wrote no copies of texts, and a path is a text.
    early = (
        part
        for part in index.parts
        if not any("text" in name.partition(":")[0] for name in part.sections[0].columns)
    )
    with suppress(DataError, StorageError):  # A damaged sidecar is listed with the other damage.
        for key in (key for part in early for key in _suspects(part)):
            yield (
                f"{index.location} was packed by wdsaudio 0.1 from parts of Opus files, such as {key!r}. "
                "If the manifest was Lhotse's or SpeechBrain's and did not count samples at 48 kHz, those "
                "clips hold the wrong stretch of their recordings. Pack the dataset again."
            )
            return


def _suspects(part: Index) -> Iterator[str]:
    if not part.schema.audio or "path" not in part.sections[0].fields:
        return
    digests: dict[str, int] = {}  # Of the first clip of each recording.
    for page in (page for shard in part.shards for page in read_pages(part.store, shard)):
        for row, path in enumerate(page.fields.get("path", ())):
            record = page.table[row * page.width]
            if not _may_be_opus(str(path).lower(), record["rate"]):
                continue
            fields = {name.lower(): values[row] for name, values in page.fields.items()}
            if "stop" in fields:
                is_suspect = _is_miscut_by_speechbrain(fields, record["frames"] / record["rate"])
            else:
                # A whole file would still be Opus, unless it was converted, which is done to change its rate.
                is_part = is_lossless(record["codec"]) and record["rate"] == _OPUS_RATE
                is_part |= digests.setdefault(path, record["digest"]) != record["digest"]
                is_suspect = is_part and "id" in fields and _TIME_COLUMNS.isdisjoint(fields)
            if is_suspect:
                yield page.keys[row]


def _may_be_opus(path: str, stored_rate: int) -> bool:
    return path.endswith((".opus", ".webm")) or (
        path.endswith((".ogg", ".oga")) and stored_rate == _OPUS_RATE
    )


def _is_miscut_by_speechbrain(fields: Mapping[str, Any], seconds: float) -> bool:
    start, stop, duration = (fields.get(name) for name in ("start", "stop", "duration"))
    was_cut = bool(start or stop)
    return was_cut and not (isinstance(duration, int | float) and abs(duration - seconds) < 0.02)
