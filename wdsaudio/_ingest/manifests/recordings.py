"""What a row means where that depends on its file: the rate at which frames count, and a channel."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..._audio import probe
from ..._base.errors import DataError
from . import names
from .rows import AudioSource, BadRow, Row, Samples, Span

_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


class Recording(NamedTuple):
    """A file as libsndfile sees it, which is how the toolkits that write manifests see it."""

    rate: int
    frames: int
    channels: int
    is_opus: bool


def recording(content: str | bytes) -> Recording | None:
    """None for a file that cannot be read, which packing reports."""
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


def fitted_to_files(rows: Iterable[Row | BadRow]) -> Iterator[Row | BadRow]:
    look = lru_cache(maxsize=16)(recording)
    for row in rows:
        if isinstance(row, Row):
            for name, source in row.audio.items():
                if row.channel is not None or (source.span and source.span.in_frames):
                    row.audio[name] = _fitted(source, row, look)
        yield row


def _fitted(source: AudioSource, row: Row, look: Callable[[str | bytes], Recording | None]) -> AudioSource:
    content, span = source.content, source.span
    if row.channel is not None and not (source.channels or source.mono):
        # A mono file was split off already, and the column tells where it came from.
        if isinstance(content, Samples):
            several = content.array.ndim > 1 and len(content.array) > 1
        else:
            several = (found := look(content)) is None or found.channels > 1
        source = replace(source, channels=(row.channel,) if several else None)
    if span and span.in_frames and not span.rate and not isinstance(content, Samples):
        lossless = isinstance(content, str) and content.lower().endswith((".wav", ".flac", ".sph"))
        if not lossless and (found := look(content)) and found.is_opus:
            source = replace(source, span=replace(span, rate=_opus_rate(span, row.fields, found)))
    return source


def _opus_rate(span: Span, fields: dict[str, Any], file: Recording) -> int:
    """Opus has no one rate: FFmpeg decodes it at 48 kHz, and libsndfile at the rate that was encoded.

    So the row's own word counts first, then its duration, unless that is the whole file's.
    """
    stated, seconds = (
        fields.get(names.first_of(known, tuple(fields)) or "")
        for known in (names.RATE, ("duration", "length"))
    )
    if isinstance(stated, int | float) and stated > 0:
        return int(stated)
    if span.stop and isinstance(seconds, int | float) and abs(seconds - file.frames / file.rate) > 0.05:
        frames = span.stop - span.start
        fits = (
            rate for rate in _OPUS_RATES if math.isclose(frames / rate, seconds, rel_tol=0.01, abs_tol=0.006)
        )
        return next(fits, file.rate)
    return file.rate
