"""Segments of recordings. Shuffling scatters them, so they are cut ahead, one decode a recording."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from ..._audio import cut, encode_array
from ..._base.errors import DataError
from ..._base.progress import Show
from ..._base.scratch import Spool, temporary_space
from ..._base.threads import map_in_order
from ..._format import value_hash
from ..manifests.rows import AudioSource, Samples, Span
from .settings import Settings
from .survey import Survey, is_cut

_WHOLE = Span(0, None)


class Cuts:
    def __init__(self, survey: Survey, settings: Settings) -> None:
        self._survey, self._settings = survey, settings
        self._spool: Spool[bytes | DataError] = Spool()
        self._places = {name: np.full(len(survey.rows), -1) for name in survey.schema.audio}
        self._stop = threading.Event()

    def close(self) -> None:
        self._spool.close()

    def cut_ahead(self, numbers: NDArray[np.int64], workers: int, show: Show) -> None:
        """Cut the segments of these rows that share a recording with another."""
        pairs = np.array(self._survey.segments, np.uint64).reshape(-1, 2)
        pairs = pairs[np.isin(pairs[:, 0].astype(np.int64), numbers)]
        pairs = pairs[np.argsort(pairs[:, 1], kind="stable")]
        _, starts, counts = np.unique(pairs[:, 1], return_index=True, return_counts=True)
        shared = counts > 1
        tasks = ((pairs[at : at + n], 0) for at, n in zip(starts[shared], counts[shared], strict=True))
        total = int(shared.sum())
        with closing(map_in_order(self._cut_recording, tasks, workers)) as results:
            try:
                for done, _ in enumerate(results, 1):
                    show("Cutting recordings", done, total)
            finally:
                self._stop.set()

    def size(self, number: int) -> int:
        """Bytes of the row's segments that were cut ahead."""
        return sum(self._spool.size(at) for places in self._places.values() if (at := places[number]) >= 0)

    def segment(self, number: int, name: str, source: AudioSource) -> bytes:
        place = self._places[name][number]
        result = self._spool[place] if place >= 0 else self._cut_alone(source)
        if isinstance(result, DataError):
            raise result
        return result

    def _cut_recording(self, pairs: NDArray[np.uint64]) -> None:
        wanted = [
            (number, name, source)
            for number in np.unique(pairs[:, 0]).tolist()
            for name, source in self._survey.row(number).audio.items()
            if is_cut(source)
            and isinstance(source.content, str)
            and value_hash(source.content) == pairs[0, 1]
        ]
        wanted.sort(key=lambda item: (self._rate(item[2]) or 0, (item[2].span or _WHOLE).start))
        sources = [source for _, _, source in wanted]
        for (number, name, _), result in zip(
            wanted, self._cut(str(sources[0].content), sources), strict=True
        ):
            if self._stop.is_set():
                return
            self._places[name][number] = self._spool.append(result)

    def _cut_alone(self, source: AudioSource) -> bytes | DataError:
        content = source.content
        if isinstance(content, str):
            [result] = self._cut(content, [source])
            return result
        if isinstance(content, Samples):
            content = encode_array(content.array, content.rate, "keep", None)
        with temporary_space(), tempfile.NamedTemporaryFile(prefix="wdsaudio-") as file:
            file.write(content)
            file.flush()
            [result] = self._cut(file.name, [source])
            return result

    def _cut(self, path: str, sources: Sequence[AudioSource]) -> Iterator[bytes | DataError]:
        overshoot = max((source.span or _WHOLE).overshoot for source in sources)
        for rate, alike in groupby(sources, self._rate):
            cuts = [(*_times(source.span or _WHOLE), source.channels) for source in alike]
            yield from cut(path, cuts, self._settings.codec, rate, overshoot)

    def _rate(self, source: AudioSource) -> int | None:
        return self._settings.sample_rate or source.rate


def _times(span: Span) -> tuple[float, float | None, bool]:
    """Frames of a stated rate become seconds, since the file may decode at another rate, as Opus does."""
    if span.rate:
        return span.start / span.rate, None if span.stop is None else span.stop / span.rate, False
    return span.start, span.stop, span.in_frames
