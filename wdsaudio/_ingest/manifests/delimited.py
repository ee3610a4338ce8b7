"""Setting up a `Table` for delimited text: its separator, and its header or the names that replace one."""

import csv
import re
from collections import Counter
from dataclasses import replace

from ..._base.wording import option
from . import names
from .files import NeedsOptionError
from .presets import CORPUS_COLUMNS, PRESETS, Preset
from .request import BLANKS, Request, Source
from .resemblance import is_number, like_sentences
from .tables import Table

_SEPARATORS = "|\t;,"
_ADD_HEADER = "Add a first line that names the columns, one of them 'key'."
_WORDS = {"|": "pipes", "\t": "tabs", ";": "semicolons", ",": "commas", BLANKS: "blanks"}
_KNOWN = {*names.AUDIO, *names.ID, *names.LABEL, *names.TEXT, *CORPUS_COLUMNS, "speaker", "start", "end"}
_MAX_TITLE_LINES = 50
_SAMPLE_LINES = 200


def open_delimited(request: Request) -> Source:
    lines = request.file.head().split("\n")[:_SAMPLE_LINES]
    table, preset, supplied = _under_a_header(lines, request), None, request.header
    written = table.columns if table else ()
    if table:
        preset = _speechbrain(table, lines[table.header_line - 1], request)
        table = replace(table, columns=supplied or _with_second_column(table, request))
    else:
        hinted = int(bool(re.fullmatch(r"sep=.", lines[0])))  # Excel's first line.
        filled = [line.strip(" ") for line in lines[hinted:] if line.strip(_SEPARATORS + " ")]
        separator = _separator(filled, request)
        if not supplied:
            supplied, preset = _layout(_sample(filled, separator), request)
            if separator == "," and supplied[2:]:
                _refuse_commas_of_sentences(filled, request)
        table = _table(request, separator, supplied, hinted, "")
    form = f"text with {_WORDS.get(table.delimiter, repr(table.delimiter))} between columns"
    renames = tuple(zip(written, table.columns, strict=False))
    return Source(form if table.columns[1:] else "text", table.records(request), preset, supplied, renames)


def _table(request: Request, separator: str, columns: tuple[str, ...], line: int, header: str) -> Table:
    # Between pipes and tabs, only a header in quotes proves that the writer quotes.
    quoted = separator in ",;" or request.preset.quoted or header.lstrip().startswith('"')
    return Table(request.file, separator, quoted and separator != BLANKS, columns, line)


def _cells(line: str, separator: str, quoted: bool = True) -> list[str]:
    if separator == BLANKS:
        return line.split()
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if quoted
        else line.split(separator)
    )
    return [cell.strip() for cell in cells]


def _under_a_header(lines: list[str], request: Request) -> Table | None:
    """The table under the first line that reads as a header. Lines above that are titles."""
    separators = request.separator or request.preset.separators or _SEPARATORS + BLANKS
    piped = "|" in separators and any("|" in line for line in lines[:20])
    names_files = any(map(names.AUDIO_NAME.search, lines))
    lone = None  # A lone "Audio" is a header only if no wider one follows.
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        if names.AUDIO_NAME.search(line):
            break
        above = [title for title in lines[: number - 1] if not title.startswith("#")]
        for separator in "|" if piped and "|" in line else separators if line.strip() else "":
            columns = [names.folded(cell) for cell in _cells(line, separator)]
            if columns and set(columns).isdisjoint(names.AUDIO):  # A header may pose as a comment.
                columns[0] = columns[0].removeprefix("#_").removeprefix("#")
            while columns and not columns[-1]:
                columns.pop()
            if not columns or (len(columns) == 1 and (piped or lone)):
                continue
            below = [_cells(row, separator) for row in lines[number : number + 3] if row.strip()]
            under_titles = names_files or _are_titles(above, columns, separator)
            if under_titles and _is_header(columns, below, separator, request):
                table = _table(request, separator, tuple(columns), number, line)
                if len(columns) == 1:
                    lone = table if separator != "|" or separators == "|" else replace(table, delimiter="\t")
                elif separator != BLANKS or not (lone or _has_marks(lines)) or request.separator:
                    return table
        if piped and "|" in line:
            break
    return lone


def _are_titles(lines: list[str], columns: list[str], separator: str) -> bool:
    """In a list of ids, only their width, or a header that starts with "id", tells titles from rows."""
    widest = max((sum(map(bool, _cells(line, separator))) for line in lines), default=0)
    return widest < max(2, len(columns)) or (columns[0] in names.ID and len(lines) <= 2)


def _has_marks(lines: list[str]) -> bool:
    """Whether most lines have a separator that is more telling than blanks."""
    filled = list(filter(str.strip, lines))
    return 2 * sum(any(mark in line for mark in _SEPARATORS) for line in filled) > len(filled)


def _is_header(columns: list[str], below: list[list[str]], separator: str, request: Request) -> bool:
    audio = {*names.AUDIO, *map(names.folded, request.audio_columns or ())}
    known = len((_KNOWN | audio | request.mentioned | set(request.header)) & set(columns))
    if request.header or (separator == BLANKS and not request.separator):
        return known >= min(2, len(request.header) or 2)
    if known >= 2 or columns[0] in names.ID or not (audio | request.mentioned).isdisjoint(columns):
        return True
    # Words above a column of files or numbers are names too, though none of them is known.
    alike = [cells for cells in below if len(cells) == len(columns) > 1]
    if separator == "|" or not alike or any(map(_is_value, columns)) or re.search(r"\d", columns[0]):
        return False
    return any(all(map(_is_value, cells)) for cells in zip(*alike, strict=True))


def _is_value(cell: str) -> bool:
    return is_number(cell) or names.is_audio_name(cell) or cell.endswith((".npy", "]"))


def _with_second_column(table: Table, request: Request) -> tuple[str, ...]:
    """Between pipes, a header does not change what the second of two columns is, unless it names a part."""
    header, presets = table.columns, request.preset.headers
    described = request.label_column or (request.audio_columns or ())[1:] or request.renames
    if table.delimiter != "|" or len(header) != 2 or header[0] not in names.AUDIO or described:
        return header
    if len(presets) == 1 and request.preset.separators:
        return header[0], presets[0].split(",")[1]
    return header if header[1] in (*names.LABEL, *names.TEXT, *names.ID) else (header[0], "label")


def _speechbrain(table: Table, header: str, request: Request) -> Preset | None:
    """SpeechBrain's tables are known by the spelling of their header, which a record no longer shows."""
    if request.format is not None or not {"id", "duration"} <= set(table.columns):
        return None
    if re.search(r"\bID\b", header) and re.search(r"\bduration\b", header):
        return PRESETS["speechbrain"]
    if {"start", "stop"} <= set(table.columns) and table.delimiter != "|":
        raise NeedsOptionError(
            f"{request.file} may be SpeechBrain's, whose start and stop cut the audio in samples.",
            f"Say so with {option('format', 'speechbrain')}, or keep them as plain columns with "
            f"{option('format', 'tsv' if table.delimiter.isspace() else 'csv')}.",
            "Write JSON lines, or rename one of those columns.",
        )
    return None


def _separator(lines: list[str], request: Request) -> str:
    """Of a list without a header: the one that most often ends a file's name or an id."""
    allowed = request.separator or request.preset.separators or _SEPARATORS
    if len(allowed) == 1:
        return allowed

    def parts(separator: str, line: str) -> bool:
        first, found, _ = line.partition(separator)
        plain = not re.search(r"[|\s;,]", first.strip())
        return bool(found) and (plain or names.is_audio_name(first.strip(' "')) or separator in "|\t")

    def is_in_names(separator: str) -> bool:
        return any(separator in line and request.holds(line) for line in lines[:20])

    votes = {separator: sum(parts(separator, line) for line in lines) for separator in allowed}
    best = max(votes, key=votes.__getitem__)
    if votes[best] and (best == "|" or 2 * votes[best] >= len(lines)) and not is_in_names(best):
        return best
    words = [line.split() for line in lines]
    # "Track 01.wav" is one name, and "anna anna/1.wav" is two columns.
    one_name = all(
        names.is_audio_name(w[-1])
        and not names.is_audio_name(w[0])
        and "/" not in w[-1]
        and not request.holds(w[-1])
        for w in words[:20]
        if w[1:]
    )
    split = request.header[1:] or not (one_name or is_in_names(BLANKS))
    return BLANKS if split else "|"


def _refuse_commas_of_sentences(lines: list[str], request: Request) -> None:
    """In "a.wav,Yes, sir", the space shows that the second comma is not like the first."""
    if line := next((line for line in lines if re.match(r'[^,"]+,[^\s,"][^,"]*, ', line)), None):
        raise NeedsOptionError(
            f"{request.file}: {line!r:.200} seems to have a comma inside a cell.",
            "Put quotes around such cells, or name the columns, as in "
            f"{option('header', 'path,speaker,text')}.",
            _ADD_HEADER,
        )


def _sample(lines: list[str], separator: str) -> list[list[str]]:
    """The first cells, a list a column. Rows count if they are as wide as most, so a bad one is blamed."""
    rows = [_cells(line, separator, quoted=separator in ",;") for line in lines]
    if separator == BLANKS:
        rows = [
            r if any(map(names.is_audio_name, r[1:])) else line.split(None, 1)
            for r, line in zip(rows, lines, strict=True)
        ]
    rows = [cells for cells in rows if len(cells) > 1] or rows or [["", ""]]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    while width > 2 and not any(len(cells) >= width and cells[width - 1] for cells in rows):
        width -= 1
    return [[cells[column] for cells in rows if len(cells) >= width] for column in range(width)]


def _layout(sample: list[list[str]], request: Request) -> tuple[tuple[str, ...], Preset | None]:
    """Names for the columns of a list that has none, and the preset that goes with them."""
    files = [2 * sum(map(names.is_audio_name, cells)) > len(cells) for cells in sample]
    preset = None
    if request.preset.headers or request.preset.times:
        headers = request.preset.headers
    elif files[:2] == [True, True]:
        raise NeedsOptionError(
            f"{request.file}: its second column looks like audio files too.",
            f"Name the columns, as in {option('header', 'noisy,clean')} with "
            f"{option('audio_column', 'noisy,clean')}.",
            _ADD_HEADER,
        )
    elif any(map(names.AUDIO_NAME.search, sample[0][:20])) or any(map(request.holds, sample[0][:20])):
        headers = PRESETS["pipe"].headers
    elif any(files):
        headers = ("label,path",)
    else:
        ids = sample[0][:20]
        if any(re.fullmatch(r"LJ\d{3}-\d{4}", name) or request.holds(f"{name}.wav", "wavs") for name in ids):
            preset = PRESETS["ljspeech"]
        headers = (_id_header(sample, is_ljspeech=preset is not None),)
    for header in headers:
        if header.count(",") + 1 == len(sample):
            return tuple(header.split(",")), preset
    first = [cells[0] for cells in sample]
    raise NeedsOptionError(
        f"{request.file} has {len(sample)} columns and no header; it starts with {first!r:.200}.",
        f"Name its columns, as in {option('header', 'path,speaker,language,text')}.",
        _ADD_HEADER,
    )


def _id_header(sample: list[list[str]], is_ljspeech: bool) -> str:
    if len(sample) == 1:
        return "id"
    second = sample[1]
    if len(sample) == 2:
        return "id,text" if is_ljspeech or like_sentences(second) else "id,label"
    # In a script without spaces, one word may be a sentence; but a sentence does not repeat.
    words = all(re.fullmatch(r"[\w.-]+", cell) for cell in second) and not like_sentences(second)
    speakers = words and ("".join(second).isascii() or len(set(second)) < len(second))
    # One text has one normalized form, so a cell that goes with many is no text.
    repeats = 2 * len(set(second)) <= len(set(sample[2]))
    if repeats or (speakers and (like_sentences(sample[2]) or not is_ljspeech)):
        return "id,speaker,text"
    return "id,text,normalized_text"
