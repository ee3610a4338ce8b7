"""What the user said about a list, and what a reader makes of the list."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._base.errors import SettingsError
from ..._base.wording import option, option_name
from ..._storage import is_url
from ..._storage.locations import Location
from .files import File
from .names import folded
from .presets import FORMATS, PRESETS, Preset
from .rows import Records
from .templates import Template

BLANKS = " "
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "blanks": BLANKS}


@dataclass(frozen=True)
class Request:
    file: File
    format: str | None = None
    root: str | None = None
    audio_columns: tuple[str, ...] | None = ()  # None: the rows have no audio.
    label_column: str | None = None
    header: tuple[str, ...] = ()
    separator: str | None = None
    audio_path: Template | None = None
    records: tuple[str, ...] = ()
    renames: tuple[tuple[str, str], ...] = ()
    joins: tuple[File, ...] = ()
    text_columns: tuple[str, ...] = ()  # Their cells stay as written.
    expected_columns: tuple[str, ...] = ()  # They tell a header from a row.

    @property
    def preset(self) -> Preset:
        return PRESETS.get(self.format or "", Preset())

    @property
    def mentioned(self) -> set[str]:
        """The columns that the options name."""
        named = [self.label_column or "", *self.text_columns, *self.expected_columns, *dict(self.renames)]
        return set(map(folded, [*named, *(self.audio_path.columns if self.audio_path else ())])) - {""}

    def folders(self, *layout: str) -> list[str]:
        """Where relative paths may start, best first. `layout` is where a corpus keeps its audio."""
        if self.root is not None:
            anchors, layout = [self.root], tuple(below for below in layout if not below.startswith(".."))
        elif is_url(self.file.location):
            anchors = ["."]
        else:
            anchors = [os.path.dirname(self.file.location), "."]
        # realpath, because ".." after a symbolic link is not the folder that the spelling suggests.
        folders = (os.path.realpath(os.path.join(a, below)) for a in anchors for below in layout or [""])
        return list(dict.fromkeys(folders))

    def holds(self, path: str, *layout: str) -> bool:
        """Whether this text names a file."""
        spellings = {path, path.replace("\\", "/")}
        return any(os.path.isfile(os.path.join(f, p)) for f in self.folders(*layout) for p in spellings)


@dataclass(frozen=True)
class Source:
    """A list's records, and what their container says about them."""

    form: str  # How the records are stored, in words.
    records: Records
    preset: Preset | None = None
    header: tuple[str, ...] = ()  # The names that were supplied for a list that has none.
    renames: tuple[tuple[str, str], ...] = ()  # The names in the list's own header, and what they became.
    folders: list[str] | None = None  # Where paths start, if the container says so.
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # The names behind columns of ids.
    has_offsets: Callable[[], bool] = lambda: False  # Whether any record has an "offset".
    file: File | None = None  # The list that was read for a folder.


def checked_request(
    location: Location,
    *,
    format: str | None = None,
    root: Location | None = None,
    audio_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    header: str | Sequence[str] | None = None,
    separator: str | None = None,
    audio_path: Location | None = None,
    records: str | None = None,
    rename: str | Mapping[str, str] | None = None,
    join: Location | Sequence[Location] | None = None,
    encoding: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Request:
    if format is not None and format not in FORMATS:
        raise SettingsError(f"{option('format', format)} is unknown. Choose from: {', '.join(FORMATS)}.")
    top = None if root is None else File.at(root, None)
    if top and not os.path.isdir(top.location):
        raise SettingsError(
            f"{option('root', str(top))} is not a local folder. Name the one that paths start from."
        )
    encoding = _encoding(encoding)
    joins = [join] if isinstance(join, str | os.PathLike) else join or ()
    return Request(
        File.at(location, storage_options, encoding),
        format=format,
        root=top.location if top else None,
        audio_columns=None if audio_column == "none" else tuple(dict.fromkeys(_names(audio_column))),
        label_column=label_column,
        header=_header(header),
        separator=_separator(separator),
        audio_path=None if audio_path is None else Template(os.fspath(audio_path)),
        records=tuple(records.split(".")) if records else (),
        renames=_renames(rename),
        joins=tuple(File.at(table, storage_options, encoding) for table in joins),
    )


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given or ())]


def _header(given: str | Sequence[str] | None) -> tuple[str, ...]:
    columns = tuple(map(folded, _names(given.replace("|", ",") if isinstance(given, str) else given)))
    if "" in columns or len(set(columns)) < len(columns):
        raise SettingsError(f"{option_name('header')} takes one distinct name a column; got {given!r}.")
    return columns


def _separator(given: str | None) -> str | None:
    separator = _SEPARATOR_NAMES.get(str(given).lower(), given)
    if separator is not None and (
        not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n'
    ):
        raise SettingsError(
            f"{option_name('separator')} must be one character other than a quote or a line's end, "
            f"or 'tab', or 'blanks'; got {given!r}."
        )
    return separator


def _renames(given: str | Mapping[str, str] | None) -> tuple[tuple[str, str], ...]:
    pairs = given.items() if isinstance(given, Mapping) else (p.partition("=")[::2] for p in _names(given))
    renames = tuple((str(old).strip(), str(new).strip()) for old, new in pairs)
    if any(len({pair[side] for pair in renames} - {""}) < len(renames) for side in (0, 1)):
        raise SettingsError(
            f"{option_name('rename')} takes distinct pairs, such as caption=text,sid=id; got {given!r}."
        )
    return renames


def _encoding(given: str | None) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), given or "UTF-8").encoding
    except (LookupError, TypeError, ValueError):
        raise SettingsError(
            f"{option('encoding', given)} is not a text encoding that Python knows, such as gbk or utf-16."
        ) from None
