"""Names that have a meaning without being asked for. Among columns, the earlier name wins."""

import re

AUDIO = (
    *("audio", "audio_filepath", "audio_filename", "audio_file_name", "audio_path", "audio_file"),
    *("wav", "wav_path", "wav_file", "wav_filename", "path", "file_path", "filepath"),
    *("file_name", "filename", "slice_file_name", "fname", "file"),
)
LABEL = ("label", "labels", "category", "class", "class_name")
TEXT = ("text", "txt", "sentence", "transcript", "transcription", "words", "wrd", "tgt_text")
ID = ("key", "id", "utt_id", "utterance_id")
SPLITS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing", "eval"}


def folded(name: str) -> str:
    """One spelling for "File Name", "file-name" and " FILE_NAME"."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())
