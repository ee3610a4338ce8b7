"""Names that have a meaning without being asked for. Among columns, the earlier name wins."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ..._base.extensions import AUDIO_EXTENSIONS, is_audio_name

AUDIO = (
    *("audio", "audio_filepath", "audio_filename", "audio_file_name", "audio_path", "audio_file"),
    *("wav", "wav_path", "wav_file", "wav_filename", "path", "file_path", "filepath"),
    *("file_name", "filename", "slice_file_name", "fname", "file", "audios"),
)
LABEL = ("label", "labels", "category", "class", "class_name")
TEXT = ("text", "txt", "sentence", "transcript", "transcription", "words", "wrd", "tgt_text")
ID = ("key", "id", "utt_id", "utterance_id")
START = ("start", "start_time", "start_seconds", "begin", "begin_time", "onset")
END = ("end", "end_time", "end_seconds", "stop", "offset")
CHANNEL = ("channel", "channel_selector")
RATE = ("sample_rate", "sampling_rate", "sr")
SPLITS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing", "eval"}

# The end of an audio file's name, anywhere in a line.
AUDIO_NAME = re.compile(rf"\.(?:{'|'.join(sorted(AUDIO_EXTENSIONS))})(?![\w.])", re.IGNORECASE)
_SYSTEM_NAMES = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}


def is_passed_over(name: str, is_folder: bool) -> bool:
    """Hidden folders, and what an operating system adds. macOS keeps a file's attributes in ._NAME."""
    return name.startswith("." if is_folder else "._") or name.lower() in _SYSTEM_NAMES


def without_extension(name: str) -> str:
    return name.rpartition(".")[0] if is_audio_name(name) else name


def folded(name: str) -> str:
    """One spelling for "File Name", "file-name" and " FILE_NAME"."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


@lru_cache(maxsize=1024)
def first_of(known: tuple[str, ...], keys: tuple[str, ...]) -> str | None:
    """The key that spells the earliest of the known names. An exact spelling beats a folded one."""
    spelling = {folded(key): key for key in keys if isinstance(key, str)}
    found = (name if name in keys else spelling.get(folded(name)) for name in known)
    return next(filter(None, found), None)


class TimeColumns(NamedTuple):
    """The columns that say where a stretch lies. It has an end, a duration or both."""

    start: str
    end: str | None
    duration: str | None


def time_columns(keys: tuple[str, ...]) -> TimeColumns | None:
    start, end, duration = (first_of(known, keys) for known in (START, END, ("duration",)))
    if not start and duration and end and end.lower() == "offset":  # As NeMo has it, and not as DCASE does.
        start, end = end, None
    return TimeColumns(start, end, duration) if start and (end or duration) else None


def is_plural(label_column: str) -> bool:
    """Whether commas in this column part several classes."""
    return folded(label_column).endswith(("labels", "tags", "classes"))


def listed(keys: Iterable[object]) -> str:
    return ", ".join(map(repr, keys))[:1000] or "none"


@lru_cache(maxsize=64)
def renamed(keys: tuple[str, ...], renames: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    """All change at once, so two can swap. A column that loses its name to another gets the prefix meta_."""
    changed = {key: new for old, new in renames if (key := first_of((old,), keys))}
    for key in keys:
        if key not in changed:
            changed[key] = free_name(key, {*changed.values(), *keys} if key in changed.values() else ())
    return tuple(changed[key] for key in keys)


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name = f"meta_{name}"
    return name


def merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """A column of the second whose name is taken gets the prefix meta_."""
    columns = dict(first)
    for name, value in second.items():
        columns[free_name(name, columns)] = value
    return columns
