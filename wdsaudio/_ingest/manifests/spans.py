"""Which stretch of a recording a record means. Each rule belongs to a format and none is guessed."""

import io
import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..._audio import probe
from ..._base.errors import DataError
from ..._base.wording import option
from . import names
from .rows import RowError, Span

MAX_TIME = 10**12  # Seconds or frames: far past any recording, and exact as a float.
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


def time_value(value: Any, name: str) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number <= MAX_TIME:
        raise RowError(f"{name} is {reprlib.repr(value)}. Give a number of 0 or more, written like 1.5.")
    return number


def seconds_span(start: Any, end: Any, duration: Any = None) -> Span | None:
    """Start and end in seconds. No end, or -1, means the end of the recording."""
    if end is None and start is not None and duration is not None:
        return _offset_span(start, duration)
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


class Times(NamedTuple):
    """How a format cuts: `span` gets the values of `columns`, with None for a missing one."""

    columns: tuple[str, ...]
    span: Callable[..., Span | None]
    channel_columns: tuple[str, ...] = names.CHANNEL


_SELECTOR = ("channel_selector",)  # To WeNet and NeMo, "channel" is a column like any other.
TIMES = {
    "whole": Times((), lambda: None, ()),
    "segments": Times(("start", "end", "duration"), seconds_span),
    "kaldi": Times(("start", "end"), _kaldi_span),
    "speechbrain": Times(("start", "stop"), frames_span),
    "wenet": Times(("start", "end"), seconds_span, _SELECTOR),
    "nemo": Times(("offset", "duration"), _offset_span, _SELECTOR),
    # In a NeMo list without offsets, durations are the rounded lengths of whole files.
    "nemo files": Times(
        ("offset", "duration"), lambda at, length: None if at is None else _offset_span(at, length), _SELECTOR
    ),
}


class Recording(NamedTuple):
    """A file as libsndfile sees it, which is how the toolkits that write manifests see it."""

    rate: int
    frames: int
    channels: int
    is_opus: bool


def recording(content: str | bytes) -> Recording | None:
    """From the header of a local file. None for one that cannot be read, which packing reports."""
    import soundfile

    try:
        info = soundfile.info(content if isinstance(content, str) else io.BytesIO(content))
        return Recording(info.samplerate, info.frames, info.channels, info.subtype == "OPUS")
    except (soundfile.LibsndfileError, TypeError):  # It knows neither MP4 nor WebM.
        try:
            data = Path(content).read_bytes() if isinstance(content, str) else content
            layout = probe(data).layout
        except (OSError, DataError):
            return None
        return Recording(layout.rate, layout.frames, layout.channels, b"OpusHead" in data[:4096])


def opus_rate(span: Span, fields: Mapping[str, Any], file: Recording | None) -> int:
    """Opus has no one rate: FFmpeg decodes it at 48 kHz, and libsndfile at the rate that was encoded.

    So the row's own word counts first, then its duration, unless that is the whole file's.
    """
    stated, seconds = (
        fields.get(names.first_of(known, tuple(fields)) or "")
        for known in (names.RATE, ("duration", "length"))
    )
    if isinstance(stated, int | float) and stated > 0:
        return int(stated)
    if file is None:
        raise RowError("its times count samples of Opus, which has no one rate. Add a column 'sample_rate'.")
    if span.stop and isinstance(seconds, int | float) and abs(seconds - file.frames / file.rate) > 0.05:
        frames = span.stop - span.start
        fits = (r for r in _OPUS_RATES if math.isclose(frames / r, seconds, rel_tol=0.01, abs_tol=0.006))
        return next(fits, file.rate)
    return file.rate
