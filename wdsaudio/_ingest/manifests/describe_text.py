"""Describing delimited text: its separator, and its header or the names that replace one."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial

from ..._base.errors import ManifestError
from ..._base.extensions import is_audio_name
from ..._base.wording import option
from . import names
from .describe_doubts import SENTENCE_END, is_number, is_sentence, like_sentences
from .describe_root import holds
from .description import BLANKS, AmbiguityError, Description
from .files import File
from .formats import CORPORA, FLEURS, LJSPEECH, TEXT_FORMATS, TextFormat
from .lines import LINE_FORMATS
from .paths import Template

_SEPARATORS = "|\t;,"
_KNOWN = {*names.AUDIO, *names.ID, *names.LABEL, *names.TEXT, *" ".join(CORPORA).split()}
_KNOWN |= {"speaker", "recording", "start", "end", "onset", "offset"}
_TWO_TIMES = re.compile(r"[0-9]+[.,][0-9][0-9eE+-]*\t[0-9]+[.,][0-9][0-9eE+-]*(\t|$)")
_MAX_TITLE_LINES = 50
_SAMPLE_LINES = 200
Holds = Callable[..., bool]  # Whether a text names a file.


def timed_format(name: str, head: str) -> str | None:
    """Which of the formats of timed annotations a file is in, by its name or its first lines."""
    lines = [line.strip() for line in head.split("\n", 20)[:20] if line.strip()] or [""]
    if (ending := name.lower().rpartition(".")[2]) in ("rttm", "stm", "ctm", "srt", "vtt"):
        return ending
    signs = {
        "vtt": lines[0].startswith("WEBVTT"),
        "srt": lines[0].isdigit() and "-->" in "".join(lines[1:2]),
        "rttm": LINE_FORMATS["rttm"].pattern.fullmatch(lines[0]),
        "raven": "\tbegin time (s)\t" in f"\t{lines[0].lower()}",
        "audacity": 2 * sum(map(bool, map(_TWO_TIMES.match, lines))) >= len(lines),
    }
    return next((format for format, sign in signs.items() if sign), None)


def describe_text(known: Description, file: File, beside: Iterable[str]) -> Description:
    """`beside` are further names that tell a header from a row."""
    lines, format = file.head().split("\n")[:_SAMPLE_LINES], TEXT_FORMATS.get(known.format or "")
    allowed = known.separator or (format.separators if format else "")
    made_from = Template(known.audio_path).columns if known.audio_path else ()
    mentioned = (known.label_column, *known.text_columns, *beside, *dict(known.rename), *made_from)
    if header := _header(lines, allowed, known, {names.folded(str(name)) for name in mentioned if name}):
        number, separator, cells = header
        line = lines[number - 1]
        if known.is_table:  # In names such as T or F0, letter case may carry meaning.
            pairs = zip(_cells(line, separator), cells, strict=False)
            cells = tuple(written if len(written) == len(name) <= 2 else name for written, name in pairs)
        if format and len(format.headers) == 1 and len(cells) == 2 and not known.header:
            known = replace(known, header=(cells[0], format.headers[0].split(",")[1]))
        # SpeechBrain's tables are known by the spelling of their header, which a record no longer shows.
        if not known.format and re.search(r"\bID\b", line) and re.search(r"\bduration\b", line):
            known = replace(known, times="speechbrain")
        known = replace(known, header_cells=cells)
    else:
        number, line = int(bool(re.fullmatch(r"sep=.", lines[0]))), ""  # Excel's first line.
        filled = [line.strip(" ") for line in lines[number:] if line.strip(_SEPARATORS + " ")]
        is_file = partial(holds, known, file.storage)
        separator = _separator(filled, allowed or _SEPARATORS, is_file, bool(known.header[1:]))
        if known.is_table and not known.header:
            raise ManifestError(
                f"{file} has no header, and so no column 'key'. Add a first line that names the columns, or "
                f"name them as in {option('header', 'key,score')}."
            )
        if not known.header:
            known = _with_names(known, _sample(filled, separator), format, is_file)
            # In "a.wav,Yes, sir", the space shows that the second comma is not like the first.
            odd = (line for line in filled if re.match(r'[^,"]+,[^\s,"][^,"]*, ', line))
            if separator == "," and known.header[2:] and (example := next(odd, None)):
                raise ManifestError(
                    f"{file}: {example!r:.200} seems to have a comma inside a cell. Put quotes around such "
                    f"cells, or name the columns, as in {option('header', 'path,speaker,text')}."
                )
    # Between pipes and tabs, only a header in quotes proves that the writer quotes.
    quoted = separator in ",;" or known.format == "tsv-quoted" or line.lstrip().startswith('"')
    known = replace(known, separator=separator, header_line=number, quoted=quoted and separator != BLANKS)
    return _with_text_columns(known)


def _with_text_columns(known: Description) -> Description:
    """Paths, ids, transcripts and labels stay as they are written, whatever they look like."""
    keys = known.header or known.header_cells
    final = names.renamed(keys, known.rename)
    own = dict(zip(final, keys, strict=True))
    named = [(name,) for name in (*(known.audio_column or ()), *known.text_columns, "recording")]
    roles = (*named, names.TEXT, names.ID, () if known.audio_column else names.AUDIO)
    texts = tuple(own[name] for spellings in roles if (name := names.first_of(spellings, final)))
    label = names.first_of((known.label_column,) if known.label_column else names.LABEL, final)
    return replace(known, text_columns=texts, name_column=own.get(label or ""))


def _cells(line: str, separator: str, quoted: bool = True) -> list[str]:
    if separator == BLANKS:
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) if quoted else None
    except csv.Error:
        cells = None
    return [cell.strip() for cell in (line.split(separator) if cells is None else cells)]


def _header(
    lines: list[str], allowed: str, known: Description, mentioned: set[str]
) -> tuple[int, str, tuple[str, ...]] | None:
    """The number, separator and names of the first line that reads as a header. Lines above are titles."""
    separators = allowed or _SEPARATORS + BLANKS
    piped = "|" in separators and any("|" in line.partition("\t")[0] for line in lines[:20])
    names_files = any(map(names.AUDIO_NAME.search, lines))
    filled = list(filter(str.strip, lines))
    has_marks = 2 * sum(any(mark in line for mark in _SEPARATORS) for line in filled) > len(filled)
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
            # In a list of ids, only their width, or a header that starts with "id", tells titles from rows.
            widest = max((sum(map(bool, _cells(title, separator))) for title in above), default=0)
            are_titles = widest < max(2, len(columns)) or (columns[0] in names.ID and len(above) <= 2)
            below = [_cells(row, separator) for row in lines[number : number + 3] if row.strip()]
            if (names_files or are_titles) and _is_header(columns, below, separator, known, mentioned):
                if len(columns) == 1:
                    lone = number, "\t" if separator == "|" != separators else separator, tuple(columns)
                elif separator != BLANKS or not (lone or has_marks) or known.separator:
                    return number, separator, tuple(columns)
        if piped and "|" in line:
            break
    return lone


def _is_header(
    columns: list[str], below: list[list[str]], separator: str, known: Description, mentioned: set[str]
) -> bool:
    telling = {*names.AUDIO, *map(names.folded, known.audio_column or ()), *mentioned}
    count = len((_KNOWN | telling | set(known.header)) & set(columns))
    if known.header or (separator == BLANKS and not known.separator):
        return count >= min(2, len(known.header) or 2)
    if count >= 2 or columns[0] in names.ID or not telling.isdisjoint(columns):
        return True
    # Words above a column of files or numbers are names too, though none of them is known.
    alike = [cells for cells in below if len(cells) == len(columns) > 1]
    if separator == "|" or not alike or any(map(_is_value, columns)) or re.search(r"\d", columns[0]):
        return False
    return any(all(map(_is_value, cells)) for cells in zip(*alike, strict=True))


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_audio_name(cell) or cell.endswith((".npy", "]"))


def _separator(lines: list[str], allowed: str, is_file: Holds, has_columns: bool) -> str:
    """Of a list without a header: the one that most often ends a file's name or an id."""

    def parts(separator: str, line: str) -> bool:
        first, found, _ = line.partition(separator)
        if separator in "|\t":  # Whichever comes first, as a cell may hold the other.
            return bool(found) and not re.search(r"[|\t]", first.strip())
        return bool(found) and (not re.search(r"[|\s;,]", first.strip()) or is_audio_name(first.strip(' "')))

    def is_in_names(separator: str) -> bool:
        return any(separator in line and is_file(line) for line in lines[:20])

    if len(allowed) == 1:
        return allowed
    votes = {separator: sum(parts(separator, line) for line in lines) for separator in allowed}
    best = max(votes, key=votes.__getitem__)
    if votes[best] and (best == "|" or 2 * votes[best] >= len(lines)) and not is_in_names(best):
        return best
    # "Track 01.wav" is one name, and "anna anna/1.wav" is two columns.
    one_name = all(
        is_audio_name(words[-1]) and not (is_audio_name(words[0]) or "/" in words[-1] or is_file(words[-1]))
        for words in map(str.split, lines[:20])
        if words[1:]
    )
    return BLANKS if has_columns or not (one_name or is_in_names(BLANKS)) else "|"


def _sample(lines: list[str], separator: str) -> list[list[str]]:
    """The first cells, a list a column. Rows count if they are as wide as most, so a bad one is blamed."""
    rows = [_cells(line, separator, quoted=separator in ",;") for line in lines]
    if separator == BLANKS:
        rows = [
            r if any(map(is_audio_name, r[1:])) else ln.split(None, 1)
            for r, ln in zip(rows, lines, strict=True)
        ]
    rows = [cells for cells in rows if len(cells) > 1] or rows or [["", ""]]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    while width > 2 and not any(len(cells) >= width and cells[width - 1] for cells in rows):
        width -= 1
    return [[cells[column] for cells in rows if len(cells) >= width] for column in range(width)]


def _with_names(
    known: Description, sample: list[list[str]], format: TextFormat | None, is_file: Holds
) -> Description:
    """Names for the columns of a list that has none. `describe_doubts` checks them against the cells."""
    files, ids = [2 * sum(map(is_audio_name, cells)) > len(cells) for cells in sample], sample[0][:20]
    if known.format == "ljspeech":
        known = replace(replace(known, **LJSPEECH), audio_path=known.audio_path or LJSPEECH["audio_path"])
    if format and format.headers:
        headers = format.headers
    elif known.format == "segments":
        headers = ("path,start,end",)
    elif files == [False, True, *[False] * 5] and set(sample[6]) <= {"MALE", "FEMALE", "OTHER"}:
        return replace(known, **FLEURS)
    elif files[:2] == [True, True]:
        both = {"header": "noisy,clean", "audio_column": "noisy,clean"}
        readings = {
            "For two audio fields, under names of your choice": both,
            "To keep it as text": {"header": "path,source"},
        }
        raise AmbiguityError(f"{known}: its second column looks like audio files too.", readings)
    elif any(map(names.AUDIO_NAME.search, ids)) or any(map(is_file, ids)):
        headers = TEXT_FORMATS["pipe"].headers
    elif any(files):
        headers = ("label,path",)
    else:
        is_ljspeech = any(
            re.fullmatch(r"LJ\d{3}-\d{4}", name) or is_file(f"{name}.wav", "wavs") for name in ids
        )
        headers = (_id_header(known, sample, is_ljspeech),)
        if is_ljspeech and not known.audio_path:
            known = replace(known, **LJSPEECH)
    for header in headers:
        if header.count(",") + 1 == len(sample):
            return replace(known, header=tuple(header.split(",")), is_guessed=not (format and format.headers))
    raise ManifestError(
        f"{known} has {len(sample)} columns and no header; it starts with {[c[0] for c in sample]!r:.200}. "
        f"Name its columns, as in {option('header', 'path,speaker,language,text')}."
    )


def _id_header(known: Description, sample: list[list[str]], is_ljspeech: bool) -> str:
    if len(sample) != 3:
        return (
            "id"
            if len(sample) == 1
            else "id,text"
            if is_ljspeech or like_sentences(sample[1])
            else "id,label"
        )
    _, second, third = sample
    # One text has one normalized form, so a cell that goes with many is no text.
    if 2 * len(set(second)) <= len(set(third)):
        return "id,speaker,text"
    pairs = list(zip(second[:20], third, strict=False))
    if 2 * sum(_is_text_and_its_form(text, form) for text, form in pairs) >= len(pairs):
        return "id,text,normalized_text"
    if all(re.fullmatch(r"[\w.-]+", cell) for cell in second) and "".join(second).isascii():
        return "id,speaker,text"
    raise AmbiguityError(
        f"{known} has no header, and its second column, such as {second[0]!r:.80}, may be one of two things.",
        {
            "If it is the speaker": {"header": "id,speaker,text"},
            "If it is the transcript": {"header": "id,text,normalized_text"},
        },
    )


def _is_text_and_its_form(text: str, form: str) -> bool:
    """Whether the first cell is no name, or the second respells it, as pinyin does word by word."""
    is_long = len(text.split()) > 4 or (" " not in text and is_sentence(text))
    if is_long or text.endswith(SENTENCE_END) or '"' in text:
        return True
    is_romanized = not text.isascii() and form.isascii() and len(form.split()) == len(text)
    return is_romanized or SequenceMatcher(None, text[:200].lower(), form[:200].lower()).ratio() > 0.6
