"""Reading one clip, as `Dataset.read` gives it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._audio import AudioLayout, decode
from .._base.errors import DataError
from .._format import ClipReader, Page
from .clip_source import ClipSource
from .columns import Columns


def frames_of_member(layout: AudioLayout, rate: int, start: int, stop: int | None) -> tuple[int, int]:
    """Frames at `rate` as this member's own. A further audio field may have another rate."""
    scale = layout.rate / rate
    end = layout.frames if stop is None else min(round(stop * scale), layout.frames)
    return min(round(start * scale), end), end


class ClipAt:
    """One clip of a source, with the page and row that describe it."""

    def __init__(self, reader: ClipReader, source: ClipSource, number: int) -> None:
        self._reader, self._source, self._numbers = reader, source, np.array([number])
        shard, page, self.row = reader.place(int(source.stored(self._numbers)[0]))
        self.page: Page = reader.page(shard, page)

    def sample(self, columns: Columns, start: int, stop: int | None) -> dict[str, Any]:
        rows, schema = self._source.own_rows(self._numbers, [(self.page, self.row)]), self._source.schema
        sample: dict[str, Any] = {"key": rows.keys[0]}
        for member, name in enumerate(schema.members):
            if name in schema.audio:
                audio, rate = self.audio(member, start, stop)
                sample.setdefault("sample_rate", rate)
                sample[columns.output_name(name)] = audio
            elif name not in self._source.left_out:
                sample[columns.output_name(name)] = self.array(member)
        names = [name for name in columns.kinds if name not in self._source.left_out]
        return sample | {columns.output_name(name): columns.value(name, (rows, 0)) for name in names}

    def audio(self, member: int, start: int = 0, stop: int | None = None) -> tuple[NDArray[np.float32], int]:
        """The samples, and their rate."""
        layout, read = self._reader.audio(self.page, self.row, member)
        if not layout.size:  # An absent field is silence that is shaped like the main audio.
            main, rate = self.audio(0, start, stop) if member else (np.zeros((1, 0), np.float32), 0)
            return np.zeros_like(main), rate
        rate, channel = layout.rate, -1
        if self._source.is_cut:
            _, first, frames = (int(values[0]) for values in self._source.spans(self._numbers))
            start, stop = first + start, first + (frames if stop is None else min(stop, frames))
            rate = self._reader.audio(self.page, self.row, 0)[0].rate
            channel = int(self._source.channels(self._numbers)[0])
        with self._blamed():
            audio = decode(layout, read, *frames_of_member(layout, rate, start, stop))
        return audio[channel : channel + 1] if 0 <= channel < len(audio) else audio, layout.rate

    def array(self, member: int) -> NDArray[Any]:
        with self._blamed():
            whole = self._reader.array(self.page, self.row, member)
        return self._source.own_array(self._source.schema.members[member], int(self._numbers[0]), whole)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise self._reader.blame(self.page, self.row, error) from None
