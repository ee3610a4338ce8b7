"""Describing a folder or a pattern: its own list, a tree of Parquet files, annotations, or audio files."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, combinations, islice

from ..._base.errors import ManifestError
from ..._base.extensions import is_audio_name
from ..._storage import Folder, is_archive_name, is_url, redact
from . import names
from .describe_text import timed_format
from .description import AmbiguityError, Description, Source
from .files import File, below, folder_of
from .folders import TRANSCRIPTS, entries, walk
from .formats import FOLDER_FORMATS, FORMATS, ROW_FORMATS, TIMED
from .patterns import FIELD, Pattern, field_name

_METADATA = [
    f"metadata.{end}{gz}" for end in ("csv", "jsonl", "parquet", "tsv", "json", "txt") for gz in ("", ".gz")
]
_LIST_NAME = re.compile(r"(?i)(?!readme|licen[cs]e).*\.(txt|csv|tsv|jsonl?|list|scp)")
# The words that name parallel files, the likeliest main audio first.
_FIELD_WORDS = ("mixture", "mix", "noisy", "reverb", "clean", "vocals", "accompaniment")
_FOLDERS_COMPARED = 16


def is_pattern(location: str, storage: Folder) -> bool:
    """A name that exists is taken as it is spelt."""
    if Pattern(location).is_plain:
        return False
    return is_url(location) or not (storage.is_file(location) or storage.is_folder(location))


def describe_pattern(known: Description, storage: Folder) -> list[Description]:
    pattern = Pattern(known.location)
    matches = pattern.matches(storage)
    head = list(islice(matches, 1000))
    if not any(is_audio_name(path) for path, _ in head):
        sources = [
            Source(below(pattern.top, path.rstrip("/")), values) for path, values in chain(head, matches)
        ]
        if all(source.location.lower().partition("?")[0].endswith(".parquet") for source in sources):
            return _parquet_tree(known, pattern.top, sources, pattern.rest)
        return [replace(known, location=location, columns=values) for location, values in sources]
    known = replace(known, parser="pattern", root=pattern.top or ".")
    if f"{{{FIELD}}}" not in pattern.rest:
        return [replace(known, audio_column=("path",))]
    fields = sorted({field_name(values) for path, values in chain(head, matches) if is_audio_name(path)})
    chosen = tuple(map(names.folded, known.audio_column or ["audio"] * ("audio" in fields)))
    if not chosen or not set(chosen) <= set(fields):
        likeliest = sorted(fields, key=lambda name: (*_FIELD_WORDS, name).index(name))[:10]
        raise AmbiguityError(
            f"{known} gives each clip the fields {names.listed(fields)}. Say which is the main audio.",
            {f"For {name!r}": {"audio_column": name} for name in likeliest},
        )
    return [replace(known, audio_column=chosen if chosen[1:] else tuple(dict.fromkeys((*chosen, *fields))))]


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
    files = {name.lower(): name for name, _ in found}
    if "transcripts.txt" in files and top.is_folder("audio"):  # Multilingual LibriSpeech.
        header = known.header or ("id", "text")
        return [replace(known, location=below(known.location, files["transcripts.txt"]), header=header)]
    if known.audio_path and known.format is None and not any(name.endswith(".parquet") for name in files):
        return [replace(known, parser="transcripts")]
    layout = _Layout(known, storage)
    if (
        not is_table
        and known.format is None
        and layout.depths
        and not any(name.endswith(".parquet") for name in files)
    ):
        return [replace(scanned, format=layout.format())]
    sources = [Source(below(known.location, path)) for path in layout.others]
    parquet = [
        source
        for source, path in zip(sources, layout.others, strict=True)
        if path.lower().endswith(".parquet")
    ]
    if parquet and known.format in (None, "parquet", *ROW_FORMATS):
        return _parquet_tree(known, known.location, parquet, None)
    if timed := _timed_files(known, storage, sources):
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
            if not re.search(r"\.(json|txt)\b", name) or re.search(
                f"\\||(?i:{names.AUDIO_NAME.pattern})", file.head()
            ):
                return present[name]
    return None


def _timed_files(known: Description, storage: Folder, sources: list[Source]) -> Description | None:
    """The files of one kind of timed annotations. A kind is told by the first file with each ending."""
    by_ending: dict[str, list[Source]] = {}
    for source in sources:
        by_ending.setdefault(os.path.splitext(File(storage, source.location).name)[1].lower(), []).append(
            source
        )
    kinds = {}
    for ending in sorted(by_ending.keys() & {".txt", ".lab", ".json", *(f".{name}" for name in TIMED)}):
        alike = [
            s
            for s in by_ending[ending]
            if not re.match("(?i)readme|licen[cs]e", File(storage, s.location).name)
        ]
        files = (File(storage, source.location, known.encoding) for source in alike)
        name, head = next(((file.name, text) for file in files if (text := file.head()).strip()), ("", ""))
        is_whisper = ending == ".json" and re.search(r'"(segments|text)"\s*:', head)
        if kind := "whisper" if is_whisper else timed_format(name, head):
            kinds[kind] = alike
    if known.format in TIMED:
        kinds = {kind: alike for kind, alike in kinds.items() if kind == known.format}
    if len(kinds) > 1:
        readings = {f"For its {kind} files": {"format": kind} for kind in kinds}
        raise AmbiguityError(f"{known} holds annotations of several kinds.", readings)
    for kind, alike in kinds.items():
        return replace(known, format=kind, sources=tuple(alike), **FORMATS[kind])
    return None


def _parquet_tree(
    known: Description, top: str, sources: list[Source], pattern: str | None
) -> list[Description]:
    """A description for each folder. NAME=VALUE is a column, and so is a configuration's folder."""
    start = len(redact(below(top, "x"))) - 1
    paths = [redact(source.location)[start:] for source in sources]
    splits = dict(zip(map(_split, paths), paths, strict=True))
    unsaid = {split for split in splits if split and split not in (pattern or "").lower()}
    # The folders of a path that name neither a split nor a column.
    configs = [
        "/".join(step for step in path.split("/")[:-1] if "=" not in step and not _split(step))
        for path in paths
    ]
    has_configs = pattern is None and len(set(configs)) > 1
    if len(splits) > 1 and unsaid and "{split}" not in (pattern or ""):
        readings = {
            f"For {split!r}": {
                "manifest": redact(below(top, _pattern_for(split, path, pattern, has_configs)))
            }
            for split, path in sorted(splits.items())
            if split
        }
        raise AmbiguityError(f"{known} holds several splits. Choose one.", readings)
    if has_configs and "all" in configs:
        readings = {
            f"For {name!r}": {"manifest": redact(below(top, name))} for name in sorted(set(configs))[:10]
        }
        raise AmbiguityError(f"{known} holds the configuration 'all', which repeats the others.", readings)
    folders: dict[str, list[Source]] = {}
    for (location, values), path, config in zip(sources, paths, configs, strict=True):
        stated = dict(step.split("=", 1) for step in path.split("/")[:-1] if "=" in step)
        columns = {"config": config} if has_configs else {}
        folders.setdefault(folder_of(location), []).append(Source(location, columns | stated | dict(values)))
    return [replace(known, parser="parquet", sources=tuple(alike)) for alike in folders.values()]


def _split(path: str) -> str:
    """The split that a path names, as in "train-00000-of-00004.parquet" or "train.100/0000.parquet"."""
    words = (word for word in re.findall("[a-z]+", path.lower()) if word in names.SPLITS)
    named = re.search(r"([^/]+)-[0-9]{5}-of-[0-9]{5}[^/]*$", path.lower())
    return next(words, named[1] if named else "")


def _pattern_for(split: str, example: str, pattern: str | None, has_configs: bool) -> str:
    *folders, name = example.split("/")
    said = (pattern or "").split("/")[:-1]
    steps = []
    for at, step in enumerate(folders):
        other = said[at] if len(said) == len(folders) else "*" if "=" in step or pattern else step
        is_config = has_configs and "=" not in step and "{config}" not in steps
        steps.append(_around(split, step) if _split(step) else "{config}" if is_config else other)
    return "/".join([*steps, f"{_around(split, name).rstrip('*')}*.parquet" if _split(name) else "*.parquet"])


def _around(split: str, step: str) -> str:
    at = step.lower().find(split)
    return (
        "*" * (at > 0) + step[at : at + len(split)] + "*" * (at + len(split) < len(step)) if at >= 0 else "*"
    )


class _Layout:
    """What one walk of a folder shows."""

    def __init__(self, known: Description, storage: Folder) -> None:
        self._known, self._storage, self._top = known, storage, storage / known.location
        self.depths: set[int] = set()  # At which audio lies.
        self.others: list[str] = []  # The files that may be lists or annotations.
        self._classes: set[str] = set()
        self._audio: dict[str, list[str]] = {}  # Of the first folders.
        self._transcribed, self._all_have_json = False, True
        self._lists: list[str] = []
        for folder, files in walk(self._top):
            audio = list(filter(is_audio_name, files))
            stems, present = [os.path.splitext(name)[0] for name in audio], set(files)
            self._lists += [folder + name for name in [_own_list(known, storage, folder, files)] if name]
            self.others += [folder + name for name in files if not is_audio_name(name)]
            if audio:
                self.depths.add(folder.count("/"))
                self._classes.add(folder.partition("/")[0].lower())
                self._transcribed |= any(stem + end in present for stem in stems for end in TRANSCRIPTS)
                self._transcribed |= any(name.endswith(".trans.txt") for name in files)
                self._all_have_json &= all(f"{s}.json" in present or f"{s}.cls" in present for s in stems)
                if len(self._audio) < _FOLDERS_COMPARED:
                    self._audio[folder] = audio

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
        if self._all_have_json and is_archive_name(self._top.name):
            return "webdataset"
        if self.depths != {0} and (parallel := self._parallel_files()):
            fault = f"{known} seems to hold parallel files, such as stems or noisy and clean pairs."
            raise AmbiguityError(fault, {"To make them the audio fields of one clip": parallel} | readings)
        if self.depths == {1} and not self._classes <= names.SPLITS:
            return "classes"
        if self.depths == {0} or (self._transcribed and self.depths != {1}):
            return "files"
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

    def _parallel_files(self) -> dict[str, str] | None:
        """The options that join files of the same names, if those names or their sizes show what they are."""

        def options(pattern: str, fields: Iterable[str]) -> dict[str, str]:
            main = min(fields, key=lambda name: ((*_FIELD_WORDS, name.lower()).index(name.lower()), name))
            return {"manifest": redact(below(self._known.location, pattern)), "audio_column": main}

        for (one, files), (other, theirs) in combinations(self._audio.items(), 2):
            shared = sorted(set(files) & set(theirs))
            if one.count("/") != other.count("/") or 2 * len(shared) <= max(len(files), len(theirs)):
                continue
            stems, extension = [os.path.splitext(name)[0] for name in shared], os.path.splitext(shared[0])[1]
            sizes = [[self._top.status(folder + name).size for name in shared[:8]] for folder in (one, other)]
            lasts_alike = all(len(set(row)) == 1 < len(row) for row in sizes) and sizes[0] != sizes[1]
            if lasts_alike or (stems[1:] and not set(_FIELD_WORDS).isdisjoint(map(str.lower, stems))):
                return options(f"{one[: one[:-1].rfind('/') + 1]}{{id}}/{{field}}{extension}", stems)
            words = [re.split(r"([\W_])", folder) for folder in (one, other)]
            apart = [at for at, pair in enumerate(zip(*words, strict=False)) if pair[0] != pair[1]]
            if len(apart) == 1 and len(words[0]) == len(words[1]):
                fields = [each[apart[0]] for each in words]
                if (sizes[0] == sizes[1] and len(set(sizes[0])) > 1) or not set(_FIELD_WORDS).isdisjoint(
                    map(str.lower, fields)
                ):
                    words[0][apart[0]] = "{field}"
                    return options(f"{''.join(words[0])}{{id}}{extension}", fields)
        return None
