"""The named formats and the known corpora, as ready-made descriptions of a list."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .names import folded
from .spans import FRAMES, KALDI, NEMO, SECONDS, WENET, SpanRule


@dataclass(frozen=True)
class Preset:
    name: str = ""
    separators: str = ""  # If there are any, the list is delimited text.
    quoted: bool = False  # Even between tabs.
    headers: tuple[str, ...] = ()  # For a list that has none. Its width picks one.
    audio_path: str | None = None
    folders: tuple[str, ...] = ("",)  # Where the audio lies, seen from the list.
    renames: Mapping[str, str] = field(default_factory=dict)
    several_labels: bool = False
    times: SpanRule | None = None


PRESETS = {
    preset.name: preset
    for preset in (
        Preset("pipe", "|", headers=("path", "path,label", "path,speaker,text")),
        Preset("pipe-text", "|", headers=("path,text",)),
        Preset("pipe-labels", "|", headers=("path,labels",), several_labels=True),
        Preset(
            "ljspeech",
            "|",
            headers=("id,text", "id,text,normalized_text"),
            audio_path="{id}.wav",
            folders=("wavs", ""),
        ),
        Preset("csv", ",;"),
        Preset("tsv", "\t"),
        Preset("tsv-quoted", "\t", quoted=True),
        Preset("segments", headers=("path,start,end",), times=SECONDS),
        Preset("wenet", times=WENET),
        Preset("speechbrain", times=FRAMES),
        Preset("nemo", times=NEMO),
        Preset("kaldi", times=KALDI),
    )
}
# The others name a way to store records, and say nothing about their columns.
FORMATS = (*PRESETS, "jsonl", "lhotse", "fairseq", "parquet", "classes", "files")

_CORPORA = {
    "client_id path sentence": Preset("Common Voice", folders=("clips", "")),
    "filename fold target category": Preset("ESC-50", folders=("", "audio", "../audio", "..")),
    "slice_file_name fsid fold class": Preset(
        "UrbanSound8K", audio_path="fold{fold}/{slice_file_name}.wav", folders=("", "audio", "../audio")
    ),
    "fname labels mids": Preset(
        "FSD50K",
        audio_path="{fname}.wav",
        folders=("", *(f"{up}FSD50K.{part}_audio" for up in ("", "../") for part in ("dev", "eval"))),
        several_labels=True,
    ),
    "ytid start_seconds end_seconds positive_labels": Preset(
        "AudioSet", renames={"ytid": "id", "positive_labels": "labels"}, several_labels=True
    ),
}
CORPUS_COLUMNS = frozenset(" ".join(_CORPORA).split())


def known_corpus(columns: Iterable[str]) -> Preset:
    present = {folded(str(name)) for name in columns}
    return next((preset for signs, preset in _CORPORA.items() if present >= set(signs.split())), Preset())
