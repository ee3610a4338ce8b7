"""Describing a folder: its own list, a tree of Parquet files, annotations, or audio files."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice, zip_longest

from ..._base.errors import ManifestError
from ..._base.extensions import is_audio_name
from ..._storage import Folder, is_archive_name, redact
from . import names
from .describe_pattern import FIELD_WORDS, describe_tree, likeliest_first
from .describe_text import timed_format
from .description import AmbiguityError, Description, Source
from .files import File, below
from .folders import TRANSCRIPTS, entries, samples_in, walk
from .formats import FOLDER_FORMATS, FORMATS, ROW_FORMATS, TIMED

_METADATA = [
    f"metadata.{end}{gz}" for end in ("csv", "jsonl", "parquet", "tsv", "json", "txt") for gz in ("", ".gz")
]
_LIST_NAME = re.compile(r"(?i)(?!readme|licen[cs]e).*\.(txt|csv|tsv|jsonl?|list|scp)")
_ABOUT = re.compile(r"(?i)readme|licen[cs]e")
_NAMES_CLIPS = re.compile(rf"\||(?i:{names.AUDIO_NAME.pattern})")
_FOLDERS_COMPARED, _SIBLINGS_COMPARED, _SIZES_COMPARED = 40, 8, 8


def describe_folder(known: Description, storage: Folder, is_table: bool) -> list[Description]:
    """A result without a parser or sources names a file, which is still to be described."""
    top = storage / known.location
    found = entries(top)
    if is_archive_name(top.name) and [is_folder for _, is_folder in found] == [True]:
        return describe_folder(replace(known, location=below(known.location, found[0][0])), storage, is_table)
    scanned = replace(known, parser="folder")
    if not known.audio_path:
        scanned = replace(scanned, root=known.location, audio_column=known.audio_column or ("path",))
    if known.format in FOLDER_FORMATS:
        return [scanned]
    if name := _own_list(known, storage, "", [name for name, is_folder in found if not is_folder]):
        return [replace(known, location=below(known.location, name))]
    if known.format == "dialogues" and not any(name.endswith(".parquet") for name, _ in found):
        return [replace(scanned, parser="samples")]
    files = {name.lower(): name for name, _ in found}
    if "transcripts.txt" in files and top.is_folder("audio"):  # Multilingual LibriSpeech.
        header = known.header or ("id", "text")
        return [replace(known, location=below(known.location, files["transcripts.txt"]), header=header)]
    is_of_audio = not (is_table or known.format or any(name.endswith(".parquet") for name in files))
    if is_of_audio and known.audio_path:
        return [replace(known, parser="transcripts")]
    layout = _Layout(known, storage, is_of_audio)
    if is_of_audio and layout.depths:
        return [replace(scanned, format=layout.format())]
    files_by_ending: dict[str, list[File]] = {}
    for path in layout.others:
        file = File(storage, below(known.location, path), known.encoding)
        files_by_ending.setdefault(os.path.splitext(file.name)[1].lower(), []).append(file)
    parquet = [Source(file.location) for file in files_by_ending.get(".parquet", ())]
    if parquet and known.format in (None, "parquet", *ROW_FORMATS):
        return describe_tree(known, known.location, parquet, None)
    if timed := _timed_files(known, files_by_ending):
        return [timed]
    if known.format:
        raise ManifestError(f"{known} is a folder with no {known.format} manifest. Name the manifest's file.")
    wanted = "timed annotations or Parquet files" if is_table else "audio files"
    raise ManifestError(f"{known} holds no {wanted}. Name a folder of them, or a list's file.")


def _own_list(known: Description, storage: Folder, folder: str, files: list[str]) -> str | None:
    """The file that lists a folder's clips. A metadata.txt or .json may instead tell of the corpus."""
    present = {name.lower(): name for name in files}
    for name in ["wav.scp"] if known.format == "kaldi" else ["wav.scp", *_METADATA]:
        if name in present:
            file = File(storage, below(known.location, folder + present[name]), known.encoding)
            if not re.search(r"\.(json|txt)\b", name) or _NAMES_CLIPS.search(file.head()):
                return present[name]
    return None


def _timed_files(known: Description, by_ending: dict[str, list[File]]) -> Description | None:
    """The files of one kind of timed annotations. A kind is told by the first file with each ending."""
    kinds = {}
    for ending in sorted(by_ending.keys() & {".txt", ".lab", ".json", *(f".{name}" for name in TIMED)}):
        files = [file for file in by_ending[ending] if not _ABOUT.match(file.name)]
        name, head = next(((file.name, text) for file in files if (text := file.head()).strip()), ("", ""))
        is_whisper = ending == ".json" and re.search(r'"(segments|text)"\s*:', head)
        if kind := "whisper" if is_whisper else timed_format(name, head):
            kinds[kind] = tuple(Source(file.location) for file in files)
    if known.format in TIMED:
        kinds = {kind: alike for kind, alike in kinds.items() if kind == known.format}
    if len(kinds) > 1:
        readings = {f"For its {kind} files": {"format": kind} for kind in kinds}
        raise AmbiguityError(f"{known} holds annotations of several kinds.", readings)
    for kind, alike in kinds.items():
        return replace(known, format=kind, sources=alike, **FORMATS[kind])
    return None


class _Layout:
    """What one walk of a folder shows."""

    def __init__(self, known: Description, storage: Folder, is_of_audio: bool) -> None:
        self._known, self._top = known, storage / known.location
        self.depths: set[int] = set()  # At which audio lies.
        self.others: list[str] = []  # The files that may be lists or annotations.
        self._classes: set[str] = set()
        self._audio: dict[str, set[str]] = {}  # Of the first folders.
        siblings = Counter[str]()
        self._splits: dict[str, str] = {}  # Each folder that names a split, with that split's name.
        self._transcribed, self._is_librispeech, self._all_have_json = False, False, True
        self._lists: list[str] = []
        self._sample: list[str] = []  # The paths of the first sample, if it has several audio files.
        for folder, files in walk(self._top):
            audio = list(filter(is_audio_name, files))
            stems, present = [os.path.splitext(name)[0] for name in audio], set(files)
            self._lists += [folder + name for name in [_own_list(known, storage, folder, files)] if name]
            if not (audio and is_of_audio):  # What lies beside audio is then its transcripts.
                self.others += [folder + name for name in files if not is_audio_name(name)]
            if audio:
                self.depths.add(folder.count("/"))
                self._classes.add(folder.partition("/")[0].lower())
                self._transcribed |= any(stem + end in present for stem in stems for end in TRANSCRIPTS)
                self._is_librispeech |= any(name.endswith(".trans.txt") for name in files)
                self._splits.update([_split_folder(folder)])
                self._all_have_json &= all(f"{s}.json" in present or f"{s}.cls" in present for s in stems)
                key, sample = next(iter(samples_in(audio).items()))
                if sample[1:] and not (self._audio or present.isdisjoint((f"{key}.json", f"{key}.txt"))):
                    self._sample = [folder + name for name in sample]
                siblings[_parent(folder)] += 1
                if len(self._audio) < _FOLDERS_COMPARED and siblings[_parent(folder)] <= _SIBLINGS_COMPARED:
                    self._audio[folder] = set(audio)

    def format(self) -> str:
        known = self._known
        readings = {
            "To label clips by their top folder": {"format": "classes"},
            "For no labels": {"format": "files"},
        }
        if self._lists:
            location = redact(below(known.location, self._lists[0]))
            fault = f"{known} holds the manifest {location}."
            raise AmbiguityError(fault, {"To pack that": {"manifest": location}} | readings)
        if (
            len(
                roles := {
                    path.split(".")[-2] for path in self._sample if os.path.basename(path).count(".") == 2
                }
            )
            > 1
        ):
            pattern = os.path.join(os.path.dirname(self._sample[0]), "{id}.{field}.*")
            fields = {
                "manifest": redact(below(known.location, pattern)),
                "audio_column": likeliest_first(list(roles))[0],
            }
            raise AmbiguityError(
                f"{known} holds samples with several audio files, such as {names.listed(self._sample)}.",
                {
                    "If each is a turn of a dialogue": {"format": "dialogues"},
                    "If they are the fields of one clip, without its other members": fields,
                    "If each is a clip by itself": {"format": "files"},
                },
            )
        is_in_archive = any(map(is_archive_name, str(known).split("/")))
        if self._all_have_json and is_in_archive and not (self.depths == {1} and len(self._classes) > 1):
            return "webdataset"
        if parallel := dict(self._parallel_files()):
            joined = {
                f"To make {pattern} the audio fields of one clip": {
                    "manifest": redact(below(known.location, pattern)),
                    "audio_column": likeliest_first(fields)[0],
                }
                for pattern, fields in parallel.items()
            }
            fault = f"{known} seems to hold parallel files, such as stems or noisy and clean pairs."
            raise AmbiguityError(fault, joined | readings)
        # A class may be called "train" too, so all of the audio must lie in splits.
        if "" not in self._splits and len(set(self._splits.values())) > 1:
            chosen = {
                f"For {path!r}": {"manifest": redact(below(known.location, path))} for path in self._splits
            }
            raise AmbiguityError(
                f"{known} holds several splits. Choose one.",
                dict(islice(chosen.items(), 10))
                | ({"If they are classes": {"format": "classes"}} if self.depths == {1} else {})
                | {"For all of them together": {"format": "files"}},
            )
        if self.depths == {0} or self._is_librispeech or (self._transcribed and self.depths != {1}):
            return "files"
        if self.depths == {1} and not self._classes <= names.SPLITS:
            return "classes"
        lists = (path for path in self.others if _LIST_NAME.fullmatch(os.path.basename(path)))
        listed = {
            f"If {p} lists the clips": {"manifest": redact(below(known.location, p))}
            for p in islice(lists, 1)
        }
        raise AmbiguityError(
            f"{known} is not plainly a folder a class: its audio lies deeper, at several depths or in "
            "splits. Name the folder that holds the classes, or choose:",
            listed | readings,
        )

    def _parallel_files(self) -> Iterator[tuple[str, list[str]]]:
        """Patterns that join files of the same names, with their fields.

        Classes may have files of the same names too, so telling words or equal sizes must bear it out.
        """
        for (one, files), (other, theirs) in combinations(self._audio.items(), 2):
            shared = sorted(files & theirs) if one.count("/") == other.count("/") else []
            if 2 * len(shared) <= max(len(files), len(theirs)):
                continue
            stems, extension = [os.path.splitext(name)[0] for name in shared], os.path.splitext(shared[0])[1]
            ours, others = (
                [self._top.status(folder + name).size for name in shared[:_SIZES_COMPARED]]
                for folder in (one, other)
            )
            is_a_song = len(set(ours)) == len(set(others)) == 1 and ours != others
            if stems[1:] and (is_a_song or _has_field_word(stems)):
                yield f"{_parent(one)}{{id}}/{{field}}{extension}", stems
                continue
            words, other_words = (re.split(r"([\W_])", folder) for folder in (one, other))
            apart = [at for at, (a, b) in enumerate(zip_longest(words, other_words)) if a != b]
            if len(apart) == 1:
                fields, words[apart[0]] = [words[apart[0]], other_words[apart[0]]], "{field}"
                if (ours == others and len(set(ours)) > 1) or _has_field_word(fields):
                    yield f"{''.join(words)}{{id}}{extension}", fields


def _split_folder(folder: str) -> tuple[str, str]:
    """The folder at or above this one that names a split, such as "LibriSpeech/test-clean", and the split."""
    steps = folder.split("/")
    for at, step in enumerate(steps):
        if (word := re.split("[^a-z]", step.lower())[0]) in names.SPLITS:
            return "/".join(steps[: at + 1]), word
    return "", ""


def _parent(folder: str) -> str:
    return folder[: folder[:-1].rfind("/") + 1]


def _has_field_word(words: list[str]) -> bool:
    return any(word.lower() in FIELD_WORDS for word in words)
