"""Timed annotations whose file is named after its recording: subtitles, Whisper's, Audacity's and Raven's.

Each record has "recording", and "start" and "end" in seconds. RTTM, STM and CTM are in `lines`.
"""

import html
import re
from collections.abc import Iterator
from typing import Any

from ..._base.errors import ManifestError
from . import names
from .description import Description
from .files import File
from .json_files import Document
from .lines import line_records
from .rows import BadRow, Entry

_ENDING = re.compile(r"(?i)((\.Table\.[0-9]+)?\.selections)?\.[a-z]+$")
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")


def recording_of(file: File) -> dict[str, Any]:
    return {"recording": _ENDING.sub("", file.name)}


def audacity_records(file: File, description: Description) -> Iterator[Entry]:
    for entry in line_records(file, "audacity"):
        yield entry if isinstance(entry, BadRow) else (entry[0], recording_of(file) | entry[1])


def subtitle_records(file: File, description: Description) -> Iterator[Entry]:
    import webvtt  # Only subtitles need it.

    numbered = [(number, line.strip()) for number, line in file.lines()]
    lines = "\n".join(line for _, line in numbered).strip().split("\n")
    try:
        cues = webvtt.from_buffer([*lines, ""], description.parser).captions if any(lines) else []
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise ManifestError(
            f"{file} is not valid {description.parser.upper()} ({error}). Correct it."
        ) from None
    starts = [number for number, line in numbered if re.match(r"[0-9][0-9:.,\s]*-+\s*>", line)]
    if len(cues) != len(starts):  # The library passes over a cue that it cannot read.
        raise ManifestError(
            f"{file}: only {len(cues):,} of its {len(starts):,} cues can be read. Put an empty line before "
            "each, and write its times like 00:01:02,500 --> 00:01:04,000 (in WebVTT, with points)."
        )
    for number, cue in zip(starts, cues, strict=True):
        text = " ".join(html.unescape(re.sub(r"\{\\an[0-9]\}", "", cue.text)).split())
        times = {
            "start": cue.start_time.in_milliseconds() / 1000,
            "end": cue.end_time.in_milliseconds() / 1000,
        }
        if text:
            voice = {"speaker": cue.voice} if cue.voice else {}
            yield f"{file}, line {number}", recording_of(file) | times | {"text": text} | voice


def whisper_records(file: File, description: Description) -> Iterator[Entry]:
    """The decoder's own bookkeeping is left out: a segment's number, its window and its tokens."""
    content = (document := Document(file)).value()
    document.end()
    if not isinstance(content, dict) or not isinstance(content.get("segments"), list):
        raise ManifestError(f"{file} is not Whisper's JSON: it has no list 'segments'. Name another file.")
    shared = recording_of(file) | ({"language": content["language"]} if "language" in content else {})
    for number, segment in enumerate(content["segments"], 1):
        place = f"{file}, segment {number}"
        try:
            record = {key: value for key, value in segment.items() if key not in ("id", "seek", "tokens")}
            record["text"] = record["text"].strip()
            if description.root and "words" in record:  # It is being packed, so its audio will start at 0.
                record["words"] = [_moved(word, -record["start"]) for word in record["words"]]
        except (AttributeError, KeyError, TypeError):
            yield BadRow(place, f"{segment!r:.200}", "a segment needs a start, an end and a text.")
        else:
            yield place, shared | record


def _moved(word: dict[str, Any], by: float) -> dict[str, Any]:
    return word | {key: round(word[key] + by, 6) for key in ("start", "end") if word.get(key) is not None}


def raven_records(file: File, description: Description) -> Iterator[Entry]:
    """Raven leaves out empty cells at a row's end, and repeats a selection for each view that shows it."""
    lines = ((number, line) for number, line in file.lines() if line.strip())
    titles = next(lines, (0, ""))[1].split("\t")
    header = [names.folded(re.sub(r"\(.*?\)", "", title)) for title in titles]
    measures = {name for name, title in zip(header, titles, strict=True) if "(" in title}  # They have units.
    previous = None
    for number, line in lines:
        cells: dict[str, Any] = dict(zip(header, map(str.strip, line.split("\t")), strict=False))
        selection, _ = (cells.pop("selection", number), cells.get("channel")), cells.pop("view", None)
        if previous == (previous := selection):
            continue
        try:
            start, end = (float(cells.pop(name).replace(",", ".")) for name in ("begin_time", "end_time"))
            # Where a table covers several files, its times run on from one to the next.
            offset = float(cells.pop("file_offset", str(start)).replace(",", "."))
            times = {"start": offset, "end": round(offset + end - start, 9)}
            channel = {"channel": int(cells.pop("channel")) - 1} if "channel" in cells else {}
        except (KeyError, ValueError):
            yield BadRow(f"{file}, line {number}", line, "its times or its channel are not numbers.")
            continue
        recording = {"recording": cells.pop("begin_file")} if "begin_file" in cells else recording_of(file)
        rest = {k: float(v) if k in measures and _NUMBER.fullmatch(v) else v for k, v in cells.items() if v}
        yield f"{file}, line {number}", recording | times | channel | rest
