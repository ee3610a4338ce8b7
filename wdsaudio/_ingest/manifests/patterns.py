"""A pattern of paths as a manifest: globs, brace ranges, and {names} that become columns."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from urllib.parse import unquote

from ..._base.errors import ManifestError
from ..._base.extensions import is_audio_name
from ..._base.scratch import DiskTable
from ..._base.wording import option
from ..._format.locations import expand
from ..._storage import Folder, is_archive_name, is_url, redact
from ..._storage.locations import WEB, Url
from .description import Description
from .files import File, below
from .folders import entries, place_of
from .names import folded
from .rows import BadRow, Entry

FIELD = "field"
_WILDCARD = re.compile(r"\*+|\?|\[[^]/]+\]|\{[^\W\d]\w*\}")
_SPECIAL = re.compile(r"[*?\[{]|_OP_[0-9]")
_HIDDEN_STAR = "\0"  # `expand` refuses a star.


class Pattern:
    """`top` is the folder before the first special character, and `rest` is the pattern below it."""

    def __init__(self, location: str) -> None:
        url = Url.parse(location) if is_url(location) else None
        path = location if url is None else unquote(url.path) if url.scheme in WEB else url.path
        special = _SPECIAL.search(path)
        cut = path.rfind("/", 0, special.start() if special else len(path)) + 1
        self.is_plain, self.rest = special is None, path[cut:]
        self.top = url._replace(path="").join(path[:cut]).reveal() if url else path[:cut]

    def matches(self, storage: Folder) -> Iterator[tuple[str, dict[str, str]]]:
        """Each path from `top` that fits, with the values of its names."""
        top = storage / self.top
        hidden = re.sub(r"_OP_([0-9]+\.\.[0-9]+)_CL_", r"{\1}", self.rest).replace("*", _HIDDEN_STAR)
        for each in dict.fromkeys(expand(hidden)):
            steps = each.replace(_HIDDEN_STAR, "*").strip("/").split("/")
            found = _matches(top, "", steps + ["*"] * (steps[-1] == "**"), {})
            if first := next(found, None):
                yield from chain([first], found)
            else:
                raise ManifestError(
                    f"No file fits {redact(below(self.top, '/'.join(steps)))}. Correct the path or pattern."
                )


def _matches(
    top: Folder, path: str, steps: list[str], values: dict[str, str]
) -> Iterator[tuple[str, dict[str, str]]]:
    step, *rest = steps
    if not _WILDCARD.search(step):
        if rest:
            yield from _matches(top, f"{path}{step}/", rest, values)
        elif top.may_hold(path + step) or top.is_folder(path + step):
            yield path + step, values
        return
    if not (top / path).can_list:
        raise ManifestError(f"{top} cannot be listed. Name its files with a range, as in {{000..099}}.")
    found = entries(top, path) if not top.is_local or top.is_folder(path) else []
    if step == "**":
        yield from _matches(top, path, rest, values)
        for name in (
            name for name, is_folder in found if is_folder and not os.path.islink(top.address(path + name))
        ):
            yield from _matches(top, f"{path}{name}/", steps, values)
        return
    fits = _expression(step, values)
    for name, is_folder in found:
        if match := fits.fullmatch(name):
            if rest and (is_folder or is_archive_name(name)):
                yield from _matches(top, f"{path}{name}/", rest, values | match.groupdict())
            elif not rest:
                yield path + name + "/" * is_folder, values | match.groupdict()


def _expression(step: str, values: dict[str, str]) -> re.Pattern[str]:
    """One step of a pattern. A name that comes again must have the same value."""
    parts, named = [], set()
    for text, wildcard in zip(_WILDCARD.split(step), [*_WILDCARD.findall(step), ""], strict=True):
        name = wildcard[1:-1]
        if wildcard.startswith("{"):
            fresh = f"(?P={name})" if name in named else f"(?P<{name}>.+?)"
            wildcard = re.escape(values[name]) if name in values else fresh
            named.add(name)
        elif wildcard.startswith("["):  # It may also be a part of a name, as in "take [live].wav".
            letters = re.sub(r"(?<=\w)\\-(?=\w)", "-", re.escape(name.removeprefix("!")))
            wildcard = f"(?:[{'^' * name.startswith('!')}{letters}]|{re.escape(wildcard)})"
        else:
            wildcard = {"": "", "?": "."}.get(wildcard, ".*")
        parts += [re.escape(text), wildcard]
    try:
        return re.compile("".join(parts), re.DOTALL)
    except re.error as error:
        raise ManifestError(f"{step!r} is not a pattern ({error.msg}). Correct it.") from None


def pattern_records(file: File, description: Description) -> Iterator[Entry]:
    """A record for each audio file that fits, or with {field} for each group of parallel files."""
    pattern = Pattern(file.location)
    found = ((path, values) for path, values in pattern.matches(file.storage) if is_audio_name(path))
    if f"{{{FIELD}}}" not in pattern.rest:
        yield from ((place_of(below(pattern.top, path)), {**values, "path": path}) for path, values in found)
        return
    with closing(DiskTable[tuple[str, dict[str, str]]]()) as clips:
        clips.extend((_clip_of(path, values, pattern.rest), (path, values)) for path, values in found)
        for clip, (path, values) in clips.items():
            if (files := clips.get(clip))[0][0] != path:
                continue
            fields = {field_name(values): path for path, values in files}
            place, columns = place_of(below(pattern.top, path)), description.audio_column or ()
            missing = [
                name for name in columns[: 1 if description.allow_missing else None] if name not in fields
            ]
            if len(fields) < len(files):
                yield BadRow(place, path, "two of its files are the same field. Narrow the pattern.")
            elif missing:
                cure = "" if missing[0] in columns[:1] else f", or use {option('allow_missing', True)}"
                yield BadRow(place, path, f"it has no file for the field {missing[0]!r}. Add one{cure}.")
            else:
                named = {name: value for name, value in values.items() if name != FIELD}
                yield place, named | {name: fields.get(name) for name in columns}


def field_name(values: dict[str, str]) -> str:
    return folded(values[FIELD]).replace(".", "_")


def _clip_of(path: str, values: dict[str, str], pattern: str) -> str:
    """What parallel files have in common: the path, less its extension and the field's name."""
    steps, value = os.path.splitext(path)[0].split("/"), values[FIELD]
    parts = pattern.split("/")
    for at, part in enumerate(parts):
        if f"{{{FIELD}}}" in part:
            at -= len(parts) if "**" in parts[:at] else 0
            if (match := _expression(part, {}).fullmatch(path.split("/")[at])) and match[FIELD] == value:
                steps[at] = steps[at][: match.start(FIELD)] + steps[at][match.end(FIELD) :]
            else:  # The step has a range too.
                steps[at] = steps[at].replace(value, "", 1)
    return "/".join(steps)
