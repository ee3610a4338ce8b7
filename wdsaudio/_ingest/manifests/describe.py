"""`describe`: the user's options, filled in with all that the input settles. Here: how records are stored."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from ..._base.errors import ManifestError, SettingsError
from ..._base.extensions import is_audio_name
from ..._base.wording import command, option
from ..._storage import Folder, is_archive_name
from . import names
from .describe_columns import HEAD_ROWS, describe_columns, head_of
from .describe_folder import describe_folder
from .describe_pattern import describe_pattern, is_pattern
from .describe_text import describe_text, timed_format
from .description import BLANKS, AmbiguityError, Description
from .files import MAX_LINE, File
from .formats import FOLDER_FORMATS, FORMATS, REFUSED, ROW_FORMATS
from .json_files import Document, is_keyed_by_id, is_rows
from .lines import LINE_FORMATS
from .paths import Template
from .records import parsed, records_in
from .rows import Entry

# "clips" have audio that must be found, "members" name audio that lies in tars, and a "table" has none.
Purpose = Literal["clips", "members", "table"]
_KALDI_TABLES = {"text": "text", "utt2spk": "speaker", "utt2lang": "language"}
_JSON = ("json", "json lines")


def describe(
    given: Description, storage: Folder, purpose: Purpose, items: Iterable[Entry] | None = None
) -> list[Description]:
    """A description for each list that the location names. `items` are those records of an
    iterable that can be looked at without using it up.

    Raises AmbiguityError where two readings would give different data.
    """
    if given.format is not None and given.format not in FORMATS:
        raise SettingsError(
            f"{option('format', given.format)} is unknown. Choose from: {', '.join(FORMATS)}."
        )
    if given.root and (root := storage / given.root).is_local and not root.is_folder():
        raise SettingsError(
            f"{option('root', given.root)} is not a local folder. Name the one that paths start from."
        )
    if given.audio_path is not None:
        Template(given.audio_path)
    known = replace(given, **FORMATS.get(given.format or "", {}))
    if items is not None and given.format not in (None, *ROW_FORMATS):
        raise SettingsError(
            f"An iterable takes no format but {', '.join(ROW_FORMATS)}, not {given.format!r}."
        )
    found = []
    for part in [replace(known, parser="dicts")] if items is not None else _lists(known, storage, purpose):
        for name, needs in ("header", ["delimited"]), ("separator", ["delimited"]), ("records", _JSON):
            if getattr(given, name) and part.parser not in needs:
                what = "JSON" if needs is _JSON else "delimited text"
                raise SettingsError(f"{option(name)} describes {what}, which {part} is not. Leave it out.")
        head = head_of(parsed(part, storage, HEAD_ROWS) if items is None else items)
        if not head:
            raise ManifestError(f"{part} has no rows. Check that it is the right one.")
        part = _with_joins(part, storage, head)
        found.append(describe_columns(part, storage, head, purpose, items))
    return found


def _lists(
    known: Description, storage: Folder, purpose: Purpose, beside: Iterable[str] = ()
) -> list[Description]:
    """`beside` are the columns of the list that this one is joined to."""
    found = []
    for part in describe_pattern(known, storage) if is_pattern(known.location, storage) else [known]:
        is_folder = part.parser != "pattern" and not part.sources and storage.is_folder(part.location)
        if not is_folder and part.format in FOLDER_FORMATS:
            raise ManifestError(f"{part} is not a folder, which {option('format', part.format)} needs.")
        for each in describe_folder(part, storage, purpose == "table") if is_folder else [part]:
            is_file = each.parser not in ("pattern", "folder", "samples", "transcripts") and not each.sources
            found.append(_describe_file(each, storage, beside) if is_file else each)
    return found


def _describe_file(known: Description, storage: Folder, beside: Iterable[str]) -> Description:
    file = File(storage, known.location, known.encoding)
    name = file.name.lower()
    if not known.parser:
        with file.open() as stream:
            if stream.read(5) == b"PAR1\x15" or name.endswith(".parquet"):
                return replace(known, parser="parquet")
        for endings, what in REFUSED.items():
            if name.endswith(endings) and not known.header:
                raise ManifestError(f"{file} is {what}")
        if is_audio_name(name) or is_archive_name(name):
            raise ManifestError(
                f"{file} is not a manifest. Name a list, or a folder or archive of audio files."
            )
        known = _recognised(known, file)
    if known.parser == "delimited":
        return describe_text(known, file, beside)
    if known.parser == "kaldi":
        return _describe_kaldi(known, file)
    if known.parser == "fairseq":
        if "\t" in (top := next(file.filled_lines(), ("", ""))[1]) or names.AUDIO_NAME.search(top):
            raise ManifestError(f"{file}: the first line must be the audio's folder. Add it.")
        return known if known.root else replace(known, layout=(top,))
    return known


def _recognised(known: Description, file: File) -> Description:
    """By signs that leave no doubt. All else is delimited text."""

    def named(format: str) -> Description:
        return replace(known, format=known.format or format, **FORMATS[format])

    head = file.head()
    first, second, *_ = *filter(None, map(str.strip, head.split("\n", 50))), "", ""
    if not first:
        raise ManifestError(f"{file} has no rows. Check that it is the right one.")
    # The first line may be a comment or damaged, so the second counts too.
    if re.match(r"""\s*(?:\[\s*[{\]]|(?:[^|\n]*\n\s*)?\{\s*["'}])""", head) or known.format in (
        "jsonl",
        "lhotse",
    ):
        return _describe_json(known, file, head)
    if known.header or known.separator:
        return replace(known, parser="delimited")
    if format := timed_format(file.name, head):
        return named(format)
    if file.name.lower().endswith(".scp"):
        return named("kaldi")
    if file.name.endswith(".trans.txt"):
        return replace(known, parser="librispeech")
    if LINE_FORMATS["iemocap"].pattern.fullmatch(first):  # Its clips are cut already.
        return replace(known, parser="iemocap", times=known.times or "whole")
    if first.endswith(".tar") and not names.AUDIO_NAME.search(head):
        raise ManifestError(f"{file} lists tar shards, not clips. Index them with {command('index')}.")
    row = LINE_FORMATS["fairseq"].pattern.fullmatch(second)
    if row and is_audio_name(row["path"]) and "\t" not in first and not names.AUDIO_NAME.search(first):
        return named("fairseq")
    return replace(known, parser="delimited")


def _describe_json(known: Description, file: File, head: str) -> Description:
    is_document = re.match(r'\s*(?:\[\s*[{\]]|\{\s*\n\s*")', head)
    if not is_document and not file.name.lower().endswith(".jsonl"):
        # An object that starts as a JSON line does: its first line is left open, or no other follows it.
        nested = re.match(r'\s*\{[^\n]*?"\s*:\s*(?:\[\s*)?\{', head)
        is_alone = nested and not re.match(r"\s*\{.*\n\s*\{", file.head(MAX_LINE))
        is_document = nested if is_alone else re.match(r"\s*\{.*[,\[{] *\n", head)
    known = replace(known, parser="json" if is_document else "json lines")
    if not is_document or known.records or head.lstrip().startswith("["):
        return known
    content = Document(file).value()
    if is_keyed_by_id(content):
        return replace(known, times=known.times or "speechbrain")
    lists = [key for key, value in content.items() if is_rows(value)]
    own = (*(known.audio_column or names.AUDIO), "recording", "key")  # An object with one of these is a row.
    if not lists or names.first_of(own, tuple(key for key in content if key not in lists)):
        return known
    keys = tuple(content["segments"][0]) if "segments" in lists else ()
    if {"start", "end", "text"} <= set(keys) and not names.first_of(own, keys):
        return replace(known, format=known.format or "whisper", **FORMATS["whisper"])
    if lists[1:]:
        readings = {f"For those under {key!r}": {"records": key} for key in lists[:10]}
        raise AmbiguityError(f"{file} has several lists of rows.", readings)
    return replace(known, records=(lists[0],))


def _describe_kaldi(known: Description, scp: File) -> Description:
    """Kaldi's tables are joined by id. Those beside a list such as noise.scp describe wav.scp, and not it."""

    def table(file: File, *header: str) -> Description:
        return Description(
            file.location, "kaldi", known.encoding, header=header, rename=known.rename, parser="kaldi"
        )

    beside = {name: scp.sibling(name) for name in (*_KALDI_TABLES, "segments") if scp.name == "wav.scp"}
    tables = [
        table(file, "id", column) for name, column in _KALDI_TABLES.items() if (file := beside.get(name))
    ]
    if segments := beside.get("segments"):
        known = replace(known, location=segments.location, parser="kaldi segments")
        tables.insert(0, table(scp, "recording", "path"))
    keyed = (replace(each, join_key=names.renamed(each.header, each.rename)[0]) for each in tables)
    return replace(known, header=("id", "path"), join=(*keyed, *known.join))


def _with_joins(known: Description, storage: Folder, head: list[Entry]) -> Description:
    """Describes the tables that the user joins, and finds the column by which each is matched."""
    columns, tables = names.renamed(_columns(head), known.rename), []
    for table in known.join:
        if not table.join_key:
            named = _kaldi_table(table, storage)
            table, *more = [named] if named else _lists(table, storage, "table", columns)
            if more:
                raise SettingsError(f"{option('join')} takes one table, and {more[0]} is a second. Name one.")
            theirs = names.renamed(_columns(head_of(parsed(table, storage, HEAD_ROWS))), table.rename)
            if not theirs:
                raise ManifestError(f"{table} has no rows to join. Check that it is the right file.")
            shared = tuple(name for name in (*names.ID, *names.AUDIO) if names.first_of((name,), columns))
            key = names.first_of((*shared, *names.ID, *names.AUDIO), theirs) or theirs[0]
            table = replace(table, join_key=key)
        tables.append(table)
    return replace(known, join=tuple(tables))


def _columns(head: list[Entry]) -> tuple[Any, ...]:
    return tuple(next(iter(records_in(head)), ()))


def _kaldi_table(table: Description, storage: Folder) -> Description | None:
    """One table alone, whose name says what its columns are. None if it is not written as Kaldi's are."""
    file = File(storage, table.location, table.encoding)
    if not (parts := re.fullmatch(r"(utt|spk)2([a-z_]+)|text", file.name)):
        return None
    first = "".join(file.head().split(maxsplit=1)[:1])
    if not re.fullmatch(r'[^|,;"{\[]+', first) or names.folded(first) in (*names.ID, *names.AUDIO, "speaker"):
        return None  # It has a header, or another separator.
    if parts[0] in _KALDI_TABLES:
        return replace(table, parser="kaldi", header=("id", _KALDI_TABLES[parts[0]]))
    key = "speaker" if parts[1] == "spk" else "id"
    return replace(table, parser="delimited", separator=BLANKS, header=(key, parts[2]), text_columns=(key,))
