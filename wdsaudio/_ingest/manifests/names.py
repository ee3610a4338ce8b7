"""Names that have a meaning without being asked for. Among columns, the earlier name wins."""

import re
from collections.abc import Iterable
from functools import lru_cache

AUDIO = (
    *("audio", "audio_filepath", "audio_filename", "audio_file_name", "audio_path", "audio_file"),
    *("wav", "wav_path", "wav_file", "wav_filename", "path", "file_path", "filepath"),
    *("file_name", "filename", "slice_file_name", "fname", "file"),
)
LABEL = ("label", "labels", "category", "class", "class_name")
TEXT = ("text", "txt", "sentence", "transcript", "transcription", "words", "wrd", "tgt_text")
ID = ("key", "id", "utt_id", "utterance_id")
CHANNEL = ("channel", "channel_selector")
RATE = ("sample_rate", "sampling_rate", "sr")
SPLITS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing", "eval"}

AUDIO_EXTENSIONS = (
    "3gp aac ac3 afc aif aifc aiff amr ape au caf flac m4a m4b mka mkv mov mp2 mp3 mp4 oga ogg opus rf64 "
    "snd sph spx tta voc w64 wav wave weba webm wma wv"
)
# The end of an audio file's name, anywhere in a line.
AUDIO_NAME = re.compile(rf"\.(?:{AUDIO_EXTENSIONS.replace(' ', '|')})(?![\w.])", re.IGNORECASE)
_ENDINGS = frozenset(AUDIO_EXTENSIONS.split())


def is_audio_name(name: str) -> bool:
    _, dot, ending = name.rpartition(".")
    return bool(dot) and ending.lower() in _ENDINGS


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


def is_plural(label_column: str) -> bool:
    """Whether commas in this column part several classes."""
    return folded(label_column).endswith(("labels", "tags", "classes"))


def listed(keys: Iterable[object]) -> str:
    return ", ".join(map(repr, keys))[:1000] or "none"
