"""Which columns describe a clip from its start to its end, and so are false for a part of it.

Those are transcripts, which are known by their names; arrays with an entry every so often, which are known
by their lengths; and lists of timed events, which are known by their values.
"""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.frames import EDGE_FRAMES
from .._format import ClipReader
from .selection import Selection

_SPOKEN = (
    "(?:text|txt|sentence|transcript(?:ion)?|translation|lyric|word|wrd|token|phone(?:me)?|pinyin|ipa)s?"
)
_VARIANT = "normali[sz]ed|norm|original|raw|clean|tn|itn"
_TRANSCRIPT = re.compile(rf"(?:.*_)?{_SPOKEN}(?:_(?:{_VARIANT}|ids))?")
# These describe the sound as a whole, another stretch of it, or a count.
_NOT_OF_THE_CLIP = re.compile(r"(?:recording|previous|next|prompt|n|num)_.*|.*(?:caption|description).*")

_USUAL_RATES = (25, 50, 75, 100)  # Frames a second of video, of speech models, of EnCodec and of spectra.
_LEAST_CORRELATION = 0.7  # The tokens of read speech have about 0.9 with its duration, and tags about 0.
_PAGES_TO_SAMPLE = 8


class Growth(NamedTuple):
    """Says that an array is longer in longer clips."""

    rate: float | None  # Its frames a second. None if it only tends to grow, as the tokens of a text do.


def is_transcript(name: str) -> bool:
    """Whether a column of this name, if it holds text or lists, says what is spoken in the clip."""
    name = _snake_case(name)
    return bool(_TRANSCRIPT.fullmatch(name)) and not _NOT_OF_THE_CLIP.fullmatch(name)


def follows_duration(selection: Selection, name: str) -> Growth | None:
    """For an array or a list of numbers. None for one that describes the whole clip, as an embedding does."""
    if _NOT_OF_THE_CLIP.fullmatch(_snake_case(name)) or not selection.schema.audio:
        return None
    # All clips count, chosen or not, so that both sides of a split get the same answer.
    is_own = selection.excerpts and name in selection.excerpts.kinds
    clips = selection.unfiltered if is_own else Selection.of(selection.index)
    shapes = [shapes.get(name) for _, shapes in clips.summaries()]
    if any(shape and shape[0] is not None and None in shape for shape in shapes):
        return Growth(None)  # Time is not its first axis, and the index has no other axis's lengths.
    lengths, seconds = clips.column(f"length:{name}"), clips.durations()
    return _growth(lengths[lengths > 0].astype(np.float64), seconds[lengths > 0])


def holds_events(selection: Selection, name: str) -> bool:
    """Whether a column's first value that is not empty is a list of things with a start and an end."""
    if selection.source.inherits and name in selection.source.kinds:
        return False  # The times in a segment's own column could count from anywhere.
    reader = ClipReader(selection.index, fields=[name])
    for clip in np.linspace(0, selection.index.clips - 1, _PAGES_TO_SAMPLE, dtype=np.int64).tolist():
        page = reader.page(*reader.place(clip)[:2])
        if value := next(filter(None, page.fields.get(name, ())), None):
            if isinstance(value, Mapping):  # A list for each part, as Hugging Face stores a list of dicts.
                return _is_event(value) and all(isinstance(part, list) for part in value.values())
            return isinstance(value, list) and _is_event(value[0])
    return False


def _snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _growth(lengths: NDArray[np.float64], seconds: NDArray[np.float64]) -> Growth | None:
    def fits(rate: float, slack: float) -> bool:
        return bool((abs(lengths - seconds * rate) <= slack).all())

    if not len(lengths):
        return None
    # Where clips are equally long, only the number itself tells 500 frames from an embedding of 512.
    if usual := [rate for rate in _USUAL_RATES if lengths.min() >= rate and fits(rate, EDGE_FRAMES - 1)]:
        return Growth(usual[0])
    if not np.ptp(lengths) or not np.ptp(seconds):
        return None
    if np.corrcoef(lengths, seconds)[0, 1] < _LEAST_CORRELATION:
        return None
    rate = float(np.polyfit(seconds, lengths, 1)[0])
    return Growth(rate if fits(rate, EDGE_FRAMES) else None)


def _is_event(value: Any) -> bool:
    """[start, end], [start, end, label], or a dict with such times."""
    if isinstance(value, Mapping):
        names = {str(name).lower().removesuffix("_time") for name in value}
        return bool(names & {"start", "onset", "begin"} and names & {"end", "offset", "stop", "duration"})
    if not isinstance(value, list) or len(value) not in (2, 3):
        return False
    start, end = value[:2]
    return isinstance(start, Real) and isinstance(end, Real) and 0 <= float(start) <= float(end)
