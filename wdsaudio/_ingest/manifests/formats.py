"""What is known of formats and of public corpora. Each is a part of a `Description`."""

from typing import Any, NamedTuple

Part = dict[str, Any]


class TextFormat(NamedTuple):
    """A kind of delimited text. Its times are plain columns."""

    separators: str
    headers: tuple[str, ...] = ()  # For a list that has none. Its width picks one.


TEXT_FORMATS = {
    "pipe": TextFormat("|", ("path", "path,label", "path,speaker,text")),
    "pipe-text": TextFormat("|", ("path,text",)),
    "pipe-labels": TextFormat("|", ("path,labels",)),
    "ljspeech": TextFormat("|", ("id,text", "id,text,normalized_text")),
    "csv": TextFormat(",;"),
    "tsv": TextFormat("\t"),
    "tsv-quoted": TextFormat("\t"),
}
# The formats whose rows are stretches of a recording, with the column that `annotate` stores them in.
TIMED = {
    "rttm": "turns",
    "stm": "segments",
    "ctm": "words",
    "srt": "segments",
    "vtt": "segments",
    "whisper": "segments",
    "audacity": "events",
    "raven": "events",
}
FOLDER_FORMATS = ("classes", "files", "webdataset")
# These say what rows mean, and not how they are stored.
ROW_FORMATS = ("segments", "whole", "wenet", "speechbrain", "nemo", "dialogues")

LJSPEECH: Part = {"corpus": "LJSpeech", "audio_path": "{id}.wav", "layout": ("wavs", "")}
FLEURS: Part = {
    "corpus": "FLEURS",
    "header": ("sentence_id", "path", "raw_text", "text", "characters", "num_samples", "gender"),
    "layout": ("audio/{list}", "audio/{list}.tar.gz/{list}", "{list}", ""),
}
FORMATS: dict[str, Part] = {
    **{name: {"parser": "delimited", "times": "whole"} for name in TEXT_FORMATS},
    **{name: {"times": name} for name in ROW_FORMATS},
    **{name: {"parser": name, "times": "segments"} for name in TIMED},
    **{name: {"parser": "folder"} for name in FOLDER_FORMATS},
    "dialogues": {"times": "whole"},
    "jsonl": {},
    "lhotse": {"times": "whole"},  # A cut's audio comes with its own span.
    "kaldi": {"parser": "kaldi", "times": "kaldi"},
    "fairseq": {"parser": "fairseq"},
    "parquet": {"parser": "parquet"},
}
FORMATS["pipe-labels"] |= {"commas": True}
FORMATS["ljspeech"] |= {"corpus": "LJSpeech"}

# By the columns that give each away.
CORPORA: dict[str, Part] = {
    "client_id path sentence": {"corpus": "Common Voice", "layout": ("clips", "")},
    "filename fold target category": {"corpus": "ESC-50", "layout": ("", "audio", "../audio", "..")},
    "slice_file_name fsid fold class": {
        "corpus": "UrbanSound8K",
        "audio_path": "fold{fold}/{slice_file_name}.wav",
        "layout": ("", "audio", "../audio"),
    },
    "fname labels mids": {
        "corpus": "FSD50K",
        "audio_path": "{fname}.wav",
        "layout": ("", *(f"{up}FSD50K.{part}_audio" for up in ("", "../") for part in ("dev", "eval"))),
        "commas": True,
    },
    "ytid start_seconds end_seconds positive_labels": {
        "corpus": "AudioSet",
        "rename": (("ytid", "id"), ("positive_labels", "labels")),
        "commas": True,
    },
}
# Known by their names, and refused with what to do.
REFUSED = {
    (".xlsx", ".xls", ".ods", ".numbers"): "a spreadsheet. Save it as 'CSV UTF-8' and name that file.",
    (".textgrid",): "a Praat TextGrid, which is not read. Save its intervals as a table with start and end.",
    (".eaf",): "an ELAN file, which is not read. Export it as a table with start and end.",
    (".ass", ".ssa"): "SubStation Alpha subtitles, which are not read. Convert them to SRT.",
    (".uem",): "a UEM file, which marks the regions to score and is not read. Use the RTTM or STM file.",
}
