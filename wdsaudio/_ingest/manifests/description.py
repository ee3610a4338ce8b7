"""What a list is, as plain data: first as the user says it, and then with all that the input settles."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._base.errors import ManifestError, SettingsError
from ..._base.wording import option, option_name
from ..._storage import is_url, redact
from ..._storage.locations import Location, Url
from .formats import ROW_FORMATS
from .names import folded

BLANKS = " "
_SEPARATORS = {"tab": "\t", "\\t": "\t", "blanks": BLANKS}


class Source(NamedTuple):
    """One file of a list, with the columns that its path gives to each of its rows."""

    location: str
    columns: Mapping[str, str] = {}


@dataclass(frozen=True)
class Description:
    """All that is needed to read a list without another guess. `flags` spells it for the user."""

    location: str
    # The options of `pack`.
    format: str | None = None
    encoding: str = "UTF-8"
    separator: str | None = None
    header: tuple[str, ...] = ()
    records: tuple[str, ...] = ()
    rename: tuple[tuple[str, str], ...] = ()
    join: tuple["Description", ...] = ()
    audio_path: str | None = None
    audio_column: tuple[str, ...] | None = None  # (): the rows have no audio.
    label_column: str | None = None
    root: str | None = None
    allow_missing: bool = False
    label_is_described: bool = False  # By the options on labels, such as their type.
    # What follows from them and from the input.
    parser: str = ""  # A key of `records.PARSERS`.
    sources: tuple[Source, ...] = ()  # The files of a list that has several.
    columns: Mapping[str, str] = field(default_factory=dict)  # Those that a pattern gives to every row.
    header_line: int = 0  # Of delimited text: the line of its header, or the last one before its rows.
    header_cells: tuple[str, ...] = ()  # The names in that line, folded. "" is a column without a name.
    is_table: bool = False  # It adds values to clips that are stored already.
    is_guessed: bool = False  # `header` was made up from the look of the cells.
    quoted: bool = False
    text_columns: tuple[str, ...] = ()  # Their cells stay as written.
    name_column: str | None = None  # So do these, unless all are lists, or numbers with decimal commas.
    id_columns: tuple[str, ...] = ()  # They keep their class ids, though a Parquet schema has the names.
    hash_cells: bool = False  # The rows are named by their embedded audio, which must be read for that.
    join_key: str | None = None  # Of a joined table: the column that it is matched by.
    timed_cells: frozenset[str] = frozenset()  # The columns whose cells may hold a file with its times.
    times: str | None = None  # A key of `spans.TIMES`.
    commas: bool | None = None  # Whether a label is a list with commas. None: if it has one.
    keys: tuple[str, ...] = ()  # The final columns of the first records.
    corpus: str = ""
    layout: tuple[str, ...] = ("",)  # Where the corpus keeps its audio, seen from the list.
    search: tuple[str, ...] = ()  # The folders of the root in which audio is looked for by its name.

    def __str__(self) -> str:
        return redact(self.location)

    def flags(self) -> list[str]:
        """The options that give this reading, in the caller's words."""
        toolkit = (self.times or "").removesuffix(" files")
        values = {
            "format": self.format or (toolkit in ROW_FORMATS and toolkit),
            "encoding": self.encoding.upper() != "UTF-8" and self.encoding,
            "separator": {"\t": "tab", BLANKS: "blanks"}.get(self.separator or "", self.separator),
            "header": self.parser == "delimited" and ",".join(self.header),
            "records": ".".join(self.records),
            "rename": ",".join(map("=".join, self.rename)),
            "audio_path": self.audio_path,
            "audio_column": "none" if self.audio_column == () else ",".join(self.audio_column or ()),
            "label_column": self.label_column,
            "root": self.root and redact(self.root),
            "allow_missing": self.allow_missing,
        }
        joins = [option("join", str(table)) for table in self.join if table.format != "kaldi"]
        return [option(name, value) for name, value in values.items() if value] + joins


class AmbiguityError(ManifestError):
    """Two readings would give different data. `readings` has the options of each, after its condition."""

    def __init__(self, fault: str, readings: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__(fault, readings)
        self.fault, self.readings = fault, readings

    def __str__(self) -> str:
        lines = (
            f"  {condition}: {' with '.join(option(name, value) for name, value in options.items())}"
            for condition, options in self.readings.items()
        )
        return str(ManifestError("\n".join([self.fault, *lines])))


def as_given(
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
    allow_missing: bool | None = None,
) -> Description:
    """The user's options, checked, each in one form."""
    try:
        encoding = io.TextIOWrapper(io.BytesIO(), encoding or "UTF-8").encoding
    except (LookupError, TypeError, ValueError):
        raise SettingsError(
            f"{option('encoding', encoding)} is not a text encoding that Python knows, such as gbk or utf-16."
        ) from None
    columns = tuple(map(folded, _names(header.replace("|", ",") if isinstance(header, str) else header)))
    if "" in columns or len(set(columns)) < len(columns):
        raise SettingsError(f"{option_name('header')} takes one distinct name a column; got {header!r}.")
    between = _SEPARATORS.get(str(separator).lower(), separator)
    if between is not None and (not isinstance(between, str) or len(between) != 1 or between in '"\r\n'):
        raise SettingsError(
            f"{option_name('separator')} must be one character other than a quote or a line's end, "
            f"or 'tab', or 'blanks'; got {separator!r}."
        )
    pairs = rename.items() if isinstance(rename, Mapping) else (p.partition("=")[::2] for p in _names(rename))
    renames = tuple((str(old).strip(), str(new).strip()) for old, new in pairs)
    if any(len({pair[side] for pair in renames} - {""}) < len(renames) for side in (0, 1)):
        raise SettingsError(
            f"{option_name('rename')} takes distinct pairs, such as caption=text,sid=id; got {rename!r}."
        )
    tables = [join] if isinstance(join, str | os.PathLike) else join or ()
    return Description(
        _place(location),
        format=format,
        encoding=encoding,
        separator=between,
        header=columns,
        records=tuple(records.split(".")) if records else (),
        rename=renames,
        join=tuple(
            Description(_place(table), encoding=encoding, rename=renames, label_column=label_column)
            for table in tables
        ),
        audio_path=None if audio_path is None else os.fspath(audio_path),
        audio_column=() if audio_column == "none" else tuple(dict.fromkeys(_names(audio_column))) or None,
        label_column=label_column,
        root=None if root is None else _place(root) or ".",
        allow_missing=bool(allow_missing),
    )


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given or ())]


def _place(location: Location) -> str:
    text = os.path.expanduser(location)
    return f"/{Url.parse(text).path}" if is_url(text) and text.lower().startswith("file:") else text
