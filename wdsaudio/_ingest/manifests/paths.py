"""From what a row says of a file to the file. All relative paths of a list start from one root."""

import os
import re
import string
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from ..._base.errors import SettingsError
from ..._base.scratch import DiskTable, Spool
from ..._base.wording import command, option
from ..._storage import Folder, is_url, redact
from . import names
from .folders import entries, walk
from .rows import RowError

EVERY_FOLDER = "*"
ANCHORED = ("/", "~/")
_NUMBER_FORMAT = re.compile(r"(0?[0-9]{0,2}(\.[0-9])?[df])?")
_ROOT_MARK = re.compile(r"\A(?:\$data_(?:root|folder)|\{data_(?:root|folder)\})/+")  # SpeechBrain's.


class Template:
    """A path made from a row's columns, such as wavs/{id}.wav. Nothing in it is evaluated."""

    def __init__(self, text: str) -> None:
        before, stars, after = os.path.expanduser(text).partition("**/")
        self.text, self.searches = text, bool(stars)
        self.top = before[: before.partition("{")[0].rfind("/") + 1]  # All that a search has to walk.
        try:
            self._halves = [list(string.Formatter().parse(half)) for half in (before, after)]
            fields = [part for half in self._halves for part in half if part[1] is not None]
            plain = all(name and not how and _NUMBER_FORMAT.fullmatch(f or "") for _, name, f, how in fields)
        except ValueError:
            plain = False
        if not (plain and text) or "*" in before + after or (stars and not (after and before[-1:] in "/")):
            raise SettingsError(
                f"{option('audio_path', text)} is not a path with columns in braces, such as wavs/{{id}}.wav "
                "or {n:05d}.flac. One folder in it may be **, and there is no other wildcard."
            )
        self.columns = tuple(name or "" for _, name, _, _ in fields)

    def halves(self, record: Mapping[str, Any]) -> tuple[str, str]:
        """The path before ** and after it. Without **, the first is the whole path."""
        before, after = (
            "".join(text + (_cell(record, name, form or "") if name else "") for text, name, form, _ in half)
            for half in self._halves
        )
        stem, extension = os.path.splitext(before)
        if extension and stem.endswith(extension) and self.text.endswith("}" + extension):
            return stem, after  # The cell has the extension that the template adds.
        return before, after


def _cell(record: Mapping[str, Any], name: str, form: str) -> str:
    value = record.get(name if name in record else names.first_of((name,), tuple(record)) or name)
    if value == "" or not isinstance(value, str | int | float | os.PathLike):
        raise RowError(f"the path needs the row's {name!r}, which is {value!r:.80}. Fill it in.")
    try:
        return format(float(str(value)) if "f" in form else int(str(value)), form) if form else str(value)
    except (ValueError, OverflowError):
        raise RowError(f"{name!r} is {value!r:.80}, which is not a number for :{form}. Correct it.") from None


def spellings(path: str) -> Iterator[str]:
    """The path, and then the names that a file may have for it after a trip through other systems."""
    yield (path := _ROOT_MARK.sub("", path) if path.startswith(("$", "{")) else path)
    folder, slash, name = (plain := path.strip().replace("\\", "/")).rpartition("/")
    # Tables lose the space before a name, and macOS stores accents apart from their letters.
    others = plain, f"{folder}{slash} {name}", *(unicodedata.normalize(f, plain) for f in ("NFC", "NFD"))
    yield from (other for other in dict.fromkeys(others) if other != path)


class Tree:
    """The files below a folder, walked once and then found by the ends of their paths."""

    def __init__(self, top: Folder, folders: tuple[str, ...] = (EVERY_FOLDER,)) -> None:
        self._paths, self._tables = Spool[str](), dict[tuple[int, int], DiskTable[str]]()
        for name, is_folder in entries(top) if top.is_folder() else ():
            if not is_folder:
                self._paths.append(name)
            elif name.lower() in folders or EVERY_FOLDER in folders:
                for path in (folder + file for folder, files in walk(top, f"{name}/") for file in files):
                    self._paths.append(path)

    def close(self) -> None:
        self._paths.close()
        for table in self._tables.values():
            table.close()

    def fitting(self, start: str, end: str) -> list[str]:
        """The paths that lead from the folders of `start` to `end`, which may lack its audio extension."""

        def ends(path: str) -> str:
            steps = names.without_extension(path).split("/")
            return "/".join((*steps[: shape[0]], *steps[-shape[1] :]))

        if (shape := (start.count("/"), end.count("/") + 1)) not in self._tables:
            self._tables[shape] = DiskTable((ends(path), path) for path in self._paths)
        rests = {
            p: f"/{p[len(start) :]}"
            for p in self._tables[shape].get(ends(start + end))
            if p.startswith(start)
        }
        return sorted(
            p for p, r in rests.items() if any(n.endswith(f"/{end}") for n in (r, names.without_extension(r)))
        )


class Finder:
    """Finds the files that rows name, below one root. `search` is as in a `Description`."""

    def __init__(self, storage: Folder, root: str, search: tuple[str, ...]) -> None:
        self.storage, self._root, self._search = storage, storage / root, search
        self._is_local, self._prefix = self._root.is_local, self._root.address().rstrip("/") + "/"
        self._trees: dict[str | None, Tree] = {}

    def close(self) -> None:
        for tree in self._trees.values():
            tree.close()

    def made(self, template: Template, record: Mapping[str, Any]) -> str:
        """The path that a template gives for a row."""
        start, end = template.halves(record)
        if not template.searches:
            return start
        if template.top not in self._trees:
            self._trees[template.top] = Tree(self._root / template.top)
        if found := self._trees[template.top].fitting(start.removeprefix(template.top), end):
            return _the_only([template.top + path for path in found], f"{start}**/{end}")
        raise RowError(
            f"no file fits {f'{start}**/{end}'!r} in {self._root}. Correct the row or {option('audio_path')}."
        )

    def find(self, path: str) -> tuple[str, str]:
        """The file's address, and the path to store."""
        if self._search and (found := self._searched(path)):
            file, depth = _the_only(found, path), len(re.split(r"[/\\]", path.removeprefix("./")))
            return self._root.address(file), "/".join(file.split("/")[-depth:])
        if self._is_local and os.path.isfile(self._prefix + path) and not path.startswith(ANCHORED):
            return self._prefix + path, path  # As for nearly every row, at a fraction of the cost.
        # A list must not send the user's credentials to a server of its own choice.
        if not is_url(path) or path.startswith(f"{self._root}/"):
            for spelling in spellings(path.removeprefix(f"{self._root}/") if is_url(path) else path):
                if self._root.may_hold(spelling):
                    return self._root.address(spelling), redact(spelling)
        raise RowError(self._why_missing(path))

    def _searched(self, path: str) -> list[str]:
        if None not in self._trees:
            self._trees[None] = Tree(self._root, self._search)
        found = self._trees[None].fitting("", path := path.strip().replace("\\", "/").removeprefix("./"))
        return [
            p for p in found if p.count("/") == path.count("/") or p.partition("/")[0].lower() in self._search
        ]

    def _why_missing(self, path: str) -> str:
        stem, extension = os.path.splitext(path)
        if is_url(path):
            return f"{redact(path)!r} is a URL outside the root. Give its folder as {option('root')}."
        if re.search(r"\.(ark|zip):\d+(:\d+)?$", path):
            return f"{path!r} points into an archive by bytes. Extract the audio and name the files."
        if path.startswith('"'):
            return f"no such file: {path!r}. This format has no quoting, so save it without the quotes."
        if self._is_local and self._root.is_folder(path):
            return f"{path!r} is a folder. Name a file."
        for other in (path.lower(), path.upper(), stem.upper() + extension, stem + extension.swapcase()):
            if self._root.may_hold(other):
                return f"no such file: {path!r}, but {other!r} is there. Correct the letter case."
        if path.startswith(ANCHORED) or re.match(r"[A-Za-z]:\\", path):
            return f"no such file: {path!r}. Correct the path or remove the row."
        if not extension[1:].isalnum():
            return (
                f"no such file: {path!r} in {self._root}, with any audio extension. Say how a row names its "
                f"audio, as in {option('audio_path', '**/{id}.wav')}, or that it has none, with "
                f"{option('audio_column', 'none')}. For audio in tar shards, use {command('index')}."
            )
        return (
            f"no such file: {path!r} in {self._root}. "
            f"Correct the path, or give the folder that paths start from with {option('root')}."
        )


def _the_only(files: list[str], wanted: str) -> str:
    if len(files) > 1:
        raise RowError(
            f"{len(files)} files fit {wanted!r}, such as {files[0]!r} and {files[1]!r}. "
            f"Say which is meant, by its folder and extension, with {option('audio_path')}."
        )
    return files[0]
