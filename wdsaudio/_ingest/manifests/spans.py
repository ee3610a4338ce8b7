"""Which stretch of a recording a record means. Each rule belongs to a format and none is guessed."""

import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..._base.wording import option
from .names import CHANNEL
from .rows import RowError, Span

MAX_TIME = 10**12  # Seconds or frames: far past any recording, and exact as a float.


@dataclass(frozen=True)
class SpanRule:
    """`make` gets the values of the two `columns`, with None for a missing one."""

    columns: tuple[str, str]
    make: Callable[[Any, Any], Span | None]
    unit: str = "seconds"
    channel_columns: tuple[str, ...] = CHANNEL

    def span(self, record: Mapping[str, Any], spelling: Mapping[str, str]) -> Span | None:
        return self.make(*(record.get(spelling.get(name, name)) for name in self.columns))


def time_value(value: Any, name: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number <= MAX_TIME:
        raise RowError(f"{name} is {reprlib.repr(value)}. Give a number of 0 or more, written like 1.5.")
    return number


def seconds_span(start: Any, end: Any) -> Span | None:
    """Start and end in seconds. No end, or -1, means the end of the recording."""
    first = 0.0 if start is None and end is None else time_value(start, "start")
    if end is None or str(end) in ("", "-1", "-1.0"):
        return Span(first, None) if first else None
    return _ordered(Span(first, time_value(end, "end")))


def frames_span(start: Any, stop: Any) -> Span | None:
    """SpeechBrain's start and stop, in samples. No stop, or one equal to start, means the end."""
    first = 0.0 if start is None else time_value(start, "start")
    last = first if stop is None else time_value(stop, "stop")
    if not (first.is_integer() and last.is_integer()):
        raise RowError(
            f"start and stop are {first} and {last}, but SpeechBrain counts whole samples. "
            f"For seconds, use {option('format', 'segments')} with {option('rename', 'stop=end')}."
        )
    if last == first:
        return Span(int(first), None, in_frames=True) if first else None
    return _ordered(Span(int(first), int(last), in_frames=True))


def _offset_span(offset: Any, duration: Any) -> Span | None:
    start = 0.0 if offset is None or str(offset) == "" else time_value(offset, "offset")
    length = 0.0 if duration is None or str(duration) == "" else time_value(duration, "duration")
    return seconds_span(start, start + length if length else None)


def _ordered(span: Span) -> Span:
    if span.stop is not None and span.stop <= span.start:
        raise RowError(f"the segment starts at {span.start} and ends at {span.stop}. Correct the times.")
    return span


def _kaldi_span(start: Any, end: Any) -> Span | None:
    span = seconds_span(start, end)
    return span and replace(span, overshoot=0.5)  # As much as Kaldi's extract-segments forgives.


SECONDS = SpanRule(("start", "end"), seconds_span)
KALDI = SpanRule(("start", "end"), _kaldi_span)
FRAMES = SpanRule(("start", "stop"), frames_span, "samples")
# To these toolkits, "channel" is a column like any other.
WENET = replace(SECONDS, channel_columns=("channel_selector",))
NEMO = replace(WENET, columns=("offset", "duration"), make=_offset_span)
WHOLE = replace(NEMO, columns=("", ""), make=lambda *_: None)  # For a NeMo list that has no offsets.


def rule_by_keys(keys: Mapping[str, str]) -> SpanRule | None:
    """The rule of the toolkit whose own column names a record has."""
    if "audio_filepath" in keys or "audio_filename" in keys:
        return None if "onset" in keys else NEMO  # After an onset, the offset is where an event ends.
    return WENET if "key" in keys and "wav" in keys else None
