"""A folder becomes records: its audio files with what lies beside each, or its text files."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..._base.extensions import is_audio_name
from ..._base.wording import option
from ..._storage import Folder, redact
from .description import Description
from .files import File, below
from .lines import line_records
from .names import is_passed_over, merged
from .rows import BadRow, Entry, RowError
from .spans import recording

TRANSCRIPTS = (".lab", ".normalized.txt", ".txt", ".TXT")  # The first one found is read.
# Files that a folder of audio usually holds too, and that nobody expects to be packed.
_NO_AUDIO = re.compile(
    r"(?i)[^.]*|\..*|.*\.(txt|lab|md|pdf|html?|[ct]sv|xml|ya?ml|log|py|sh|jpe?g|png|phn|wrd|textgrid|cue|m3u)"
)
_TIMIT_TEXT = re.compile(r"0 ([0-9]{1,12}) (\S.*)")
_TIMED_LINE = re.compile(r"\\|[0-9]+[.,][0-9]+\s+[0-9]+[.,][0-9]+(\s|$)|[0-9]+\t[0-9]+\t")


def entries(folder: Folder, name: str = "") -> list[tuple[str, bool]]:
    """Each name that counts in a folder, sorted, and whether it is a folder."""
    return [entry for entry in folder.entries(name) if not is_passed_over(*entry)]


def walk(top: Folder, path: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
    """Each folder's path from `top`, as "" or "a/b/", with the names of its files. Links are followed."""
    real = os.path.realpath(top.address(path)) if top.is_local else path
    if real not in above:
        found = entries(top, path)
        yield path, [name for name, is_folder in found if not is_folder]
        for name in (name for name, is_folder in found if is_folder):
            yield from walk(top, f"{path}{name}/", (*above, real))


def place_of(location: str) -> str:
    return redact(location).encode(errors="backslashreplace").decode()


def transcript_records(top: File, description: Description) -> Iterator[Entry]:
    """A record for each text file, for corpora that keep their audio in a tree of its own."""
    for folder, names in walk(top.storage / top.location):
        for stem, extension in map(os.path.splitext, names):
            if extension.lower() in TRANSCRIPTS:
                file = top.at(below(top.location, folder + stem + extension))
                text = " ".join(line for _, line in file.filled_lines())
                yield place_of(file.location), {"id": stem, "folder": folder.rstrip("/"), "text": text}


def audio_records(top: File, description: Description) -> Iterator[Entry]:
    left_out = Counter[str]()
    for folder, names in walk(top.storage / top.location):
        here, unread = top.at(below(top.location, folder)), set(names)
        listed = {}
        for name in (name for name in names if name.endswith(".trans.txt")):
            for entry in line_records(here.at(below(here.location, name)), "librispeech"):
                assert not isinstance(entry, BadRow)  # Any line has a first word.
                listed[entry[1].pop("path")] = entry
        stems = {name: os.path.splitext(name)[0] for name in names if is_audio_name(name)}
        for stem in sorted(listed.keys() - stems.values()):
            yield BadRow(listed[stem][0], stem, f"no audio file for {stem!r}. Add it or remove the line.")
        for name, stem in stems.items():
            path, location = folder + name, below(here.location, name)
            record: dict[str, Any] = {"path": f"./{path}" if path.startswith("~/") else path}
            try:
                if description.format == "classes" and not folder:
                    raise RowError("the file is in no class's folder. Move it into one.")
                if description.format == "classes":
                    record["label"] = folder.partition("/")[0]
                if stem in listed:
                    record |= listed[stem][1]
                elif text := next((stem + end for end in TRANSCRIPTS if stem + end in unread), None):
                    record |= _transcript(here.at(below(here.location, text)), location)
                if description.format == "webdataset":
                    record = merged(record, _members(here, stem, unread, (".json", ".cls")))
                yield place_of(location), record
            except RowError as error:
                yield BadRow(place_of(location), repr(path), str(error))
        read = (".json", ".cls") if description.format == "webdataset" else ()
        others = (n for n in unread - stems.keys() if not (_NO_AUDIO.fullmatch(n) or n.endswith(read)))
        left_out.update(os.path.splitext(name)[1].lower() for name in others if stems or folder)
    if left_out:
        counts = ", ".join(f"{count:,} {ending}" for ending, count in sorted(left_out.items())[:20])
        cure = f" To read a clip's JSON file, use {option('format', 'webdataset')}." * (".json" in left_out)
        top.warn(
            f"{left_out.total():,} of the files in {top} are not packed, as their names are not those of "
            f"audio: {counts}. To pack such a file, name it in a list.{cure}"
        )


def samples_in(names: list[str]) -> dict[str, list[str]]:
    """The audio files of each sample, which in WebDataset share their names up to the first dot."""
    samples: dict[str, list[str]] = {}
    for name in filter(is_audio_name, names):
        samples.setdefault(name.partition(".")[0], []).append(name)
    return samples


def sample_turn_records(top: File, description: Description) -> Iterator[Entry]:
    """Each KEY.ROLE.wav is a turn of the dialogue KEY, in the order of its archive, or else of the names."""
    for folder, names in walk(top.storage / top.location):
        here, present = top.at(below(top.location, folder)), set(names)
        for key, files in samples_in(names).items():
            for turn, name in enumerate(sorted(files, key=(top.storage / here.location).position)):
                stem, extension = os.path.splitext(name)
                try:
                    own, shared = (
                        _members(here, each, present) for each in (stem if stem != key else "", key)
                    )
                    if "text" in shared:  # It is not the transcript of any one clip.
                        shared["dialogue_text"] = shared.pop("text")
                    record = {
                        "id": f"{folder}{key}/{turn}",
                        "path": folder + name,
                        "dialogue": folder + key,
                        "turn": turn,
                    }
                    columns = {"role": stem[len(key) + 1 :] or extension[1:]} | shared | own
                    yield place_of(below(here.location, name)), merged(record, columns)
                except RowError as error:
                    yield BadRow(place_of(below(here.location, name)), repr(name), str(error))


def _transcript(file: File, audio: str) -> dict[str, Any]:
    lines = [line for _, line in file.filled_lines()]
    if lines and all(map(_TIMED_LINE.match, lines)):  # Audacity's labels.
        events = list(line_records(file, "audacity"))
        if bad := next((event for event in events if isinstance(event, BadRow)), None):
            raise RowError(f"{bad.place}: {bad.cause}")
        return {"events": [list(event[1].values()) for event in events if not isinstance(event, BadRow)]}
    # TIMIT puts the first and last sample before a sentence, and a speaker's clips in one folder.
    if timed := _TIMIT_TEXT.fullmatch(text := " ".join(lines)):
        if file.storage.is_path(address := file.storage.address(audio)):
            frames = found.frames if (found := recording(address)) else 0
        else:  # Its files have two bytes a sample.
            frames = file.storage.size(address) // 2
        if abs(int(timed[1]) - frames) <= frames / 4:
            return {"text": timed[2], "speaker": (file.storage / audio).parent.name}
    return {"text": text}


def _members(
    folder: File, stem: str, present: set[str], endings: tuple[str, ...] = (".json", ".cls", ".txt")
) -> dict[str, Any]:
    """WebDataset keeps a clip's columns in KEY.json, its class id in KEY.cls, and its text in KEY.txt."""
    columns: dict[str, Any] = {}
    for ending in (ending for ending in endings if stem and stem + ending in present):
        text = "".join((file := folder.at(below(folder.location, stem + ending))).chunks()).strip()
        try:
            more = json.loads(text) if ending == ".json" else {"label" if ending == ".cls" else "text": text}
            columns = merged(columns, more)
        except (ValueError, RecursionError, AttributeError):
            raise RowError(f"{file} is not a JSON object. Correct it.") from None
    return columns
