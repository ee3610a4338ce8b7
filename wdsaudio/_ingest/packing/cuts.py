"""Segments of recordings. All that are wanted of one recording are cut in one pass over it."""

import os
import threading
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import IO

from ..._audio import cut
from ..._base.errors import DataError, SettingsError
from ..._base.wording import option
from ..manifests.rows import AudioSource, Span
from .settings import PackSettings

# Bytes by which the segments of lossy recordings may exceed twice those recordings, if no codec was chosen.
MAX_UNASKED_GROWTH = 50_000_000
_WHOLE = Span(0, None)
_LOSSLESS = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"FORM", b"NIST", b".snd", b"caff")


class Cutter:
    """Cuts and encodes segments, and watches how much they outgrow their recordings. Thread-safe."""

    def __init__(self, settings: PackSettings) -> None:
        self._settings = settings
        self._growth, self._lock = 0, threading.Lock()

    def order(self, source: AudioSource) -> tuple[int, float]:
        """Sources that are sorted by this need the fewest passes."""
        return self._rate(source) or 0, (source.span or _WHOLE).start

    def segments(
        self, file: IO[bytes], name: str, sources: Sequence[AudioSource]
    ) -> Iterator[bytes | DataError]:
        overshoot = max((source.span or _WHOLE).overshoot for source in sources)
        is_watched = self._settings.codec == "keep" and os.pread(file.fileno(), 4, 0) not in _LOSSLESS
        allowance = 2 * file.seek(0, os.SEEK_END)
        for rate, alike in groupby(sources, self._rate):
            cuts = [(*_times(source.span or _WHOLE), source.channels) for source in alike]
            # `cut` opens and closes what it is given, and a descriptor serves for a file without a name.
            for result in cut(os.dup(file.fileno()), cuts, self._settings.codec, rate, overshoot):  # type: ignore[arg-type]
                if is_watched and isinstance(result, bytes):
                    self._grow(max(0, len(result) - allowance), name)
                    allowance = max(0, allowance - len(result))
                yield result

    def _grow(self, size: int, name: str) -> None:
        with self._lock:
            self._growth += size
        if self._growth > MAX_UNASKED_GROWTH:
            raise SettingsError(
                f"Segments of lossy recordings, such as {name}, are stored without further loss, and so "
                f"take many times the recordings' space. Say which is wanted: {option('codec', 'opus')} "
                f"keeps them small, at the cost of a second lossy encoding; {option('codec', 'flac')} or "
                f"{option('codec', 'wav')} accepts the size. Or pack the recordings whole, and choose the "
                "segments with Dataset.segments(table), which copies and loses nothing."
            )

    def _rate(self, source: AudioSource) -> int | None:
        return self._settings.sample_rate or source.rate


def _times(span: Span) -> tuple[float, float | None, bool]:
    """Frames of a stated rate become seconds, since the file may decode at another rate, as Opus does."""
    if span.rate:
        return span.start / span.rate, None if span.stop is None else span.stop / span.rate, False
    return span.start, span.stop, span.in_frames
