"""Formats with one record on each line and columns that the format fixes, as in Kaldi, fairseq and NIST's."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..._base.errors import ManifestError
from .description import Description
from .files import File
from .rows import BadRow, Entry

_TIME = r"[-+]?(?:[0-9]{1,15}(?:[.,][0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"
_NUMBERS = ("start", "end", "duration", "confidence")


class LineFormat(NamedTuple):
    """`pattern` has a group for each column. Lines that fit `comment` are passed over."""

    pattern: re.Pattern[str]
    example: str
    comment: re.Pattern[str]


def _format(pattern: str, example: str, comment: str = "$") -> LineFormat:
    """In `pattern`, a space stands for any blanks, and <start> or another of `_NUMBERS` for a number."""
    pattern = re.sub(f"(?<!P)<({'|'.join(_NUMBERS)})>", lambda name: f"(?P{name[0]}{_TIME})", pattern)
    return LineFormat(re.compile(pattern.replace(" ", r"\s++")), example, re.compile(comment))


LINE_FORMATS = {
    "kaldi": _format(r"(?P<id>\S+)\s*(?P<value>.*)", "u1 value"),
    "kaldi segments": _format(
        r"(?P<id>\S+) (?P<recording>\S+) <start> <end>(?: (?P<channel>[0-9]{1,3}))?", "u1 r1 0.50 2.25"
    ),
    "fairseq": _format(r"(?P<path>[^\t]+)\t\s*(?P<n_frames>[0-9]{1,18})", "a.wav\t48000"),
    "librispeech": _format(
        r"(?P<path>(?P<speaker>[0-9]+)-[0-9]+-[0-9]+(?!\S)|\S+)\s*(?P<text>.*)", "1-2-3 HI"
    ),
    "iemocap": _format(r"(?P<id>\S+) \[<start>-<end>\]:\s*(?P<text>.*)", "u1 [001.2500-001.4500]: Hi."),
    # Tools write names with spaces, which the fixed fields around them tell apart. The channel is always 1.
    "rttm": _format(
        r"(?i:SPEAKER) (?P<recording>.{1,300}?) \S+ <start> <duration> [^\s0-9]\S* \S+ "
        rf"(?P<speaker>.{{1,300}}?)(?: (?:<NA>|{_TIME})){{0,2}}",
        "SPEAKER meeting 1 0.50 2.25 <NA> <NA> anna <NA> <NA>",
        r"[;#]|(?!(?i:SPEAKER)\s)[A-Z/_-]+\s",
    ),
    "stm": _format(
        r"(?P<recording>\S+) (?P<side>\S+) (?P<speaker>\S+) <start> <end>"
        r"(?: <(?:[^\s>]*,[^\s>]*|[Oo]|NA)>)?(?: |$)(?P<text>.*)",
        "meeting 1 anna 0.50 2.25 good day",
        r";;|(?i:.*(?:ignore_time_segment_in_scoring|\sinter_segment_gap\s))",
    ),
    "ctm": _format(
        r"(?P<recording>\S+) (?P<side>\S+) <start> <duration> (?P<word>\S+)"
        r"(?: (?:<confidence>|NA|<NA>)(?: \S+(?: (?P<speaker>\S+))?)?)?",
        "meeting 1 0.50 0.25 good",
        ";;",
    ),
    # A line that starts with a backslash holds the frequencies of the label above it.
    "audacity": _format(r"<start> <end>(?: |$)(?P<label>.*)", "0.50\t2.25\tcall", r"\\"),
}
_SIDES = {"a": 0, "b": 1, "0": 0} | {str(number + 1): number for number in range(64)}


def line_records(file: File, format: str, skip: int = 0) -> Iterator[Entry]:
    pattern, example, comment = LINE_FORMATS[format]
    for number, (place, line) in enumerate(file.filled_lines()):
        if number < skip or comment.match(line):
            continue
        if not (match := pattern.fullmatch(line)):
            yield BadRow(place, line, f"not a line of the format {format}. Write it like {example!r}.")
            continue
        record: dict[str, Any] = {}
        for name, cell in match.groupdict().items():
            if name == "side" and cell.lower() in _SIDES:  # NIST counts channels from 1.
                record["channel"] = _SIDES[cell.lower()]
            elif cell is not None and name != "side":
                is_whole = name in ("channel", "n_frames")
                record[name] = (
                    float(cell.replace(",", ".")) if name in _NUMBERS else int(cell) if is_whole else cell
                )
        yield place, record


def fixed_records(file: File, description: Description) -> Iterator[Entry]:
    return line_records(file, description.parser)


def kaldi_records(file: File, description: Description) -> Iterator[Entry]:
    """One of Kaldi's tables, whose two columns the description names."""
    for entry in line_records(file, "kaldi"):
        assert not isinstance(entry, BadRow)  # Any line has a first word.
        yield entry[0], dict(zip(description.header, entry[1].values(), strict=True))


def fairseq_records(file: File, description: Description) -> Iterator[Entry]:
    """The rows below the line that names the root, with their transcripts from the .wrd file beside it."""
    if words := file.sibling(os.path.splitext(file.name)[0] + ".wrd"):
        rows, transcripts = sum(1 for _ in file.filled_lines()) - 1, sum(1 for _ in words.lines())
        if rows != transcripts:
            raise ManifestError(f"{words} has {transcripts} lines, but {file} has {rows} rows. Align them.")
    texts = ({"text": line.strip()} for _, line in (words.lines() if words else ()))
    for entry in line_records(file, "fairseq", skip=1):
        text = next(texts, {})
        yield entry if isinstance(entry, BadRow) else (entry[0], entry[1] | text)
