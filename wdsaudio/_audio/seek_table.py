"""Seek tables for Opus, Vorbis and M4A: where a decoder may begin, and what it must then give.

A table has an entry for about every second. Each is three words of `Layout.seek`:

    offset     of a packet (M4A) or a page (Ogg) in the file
    position   of its first frame, counting the lead-in that the whole decode drops
    checksum   of the whole decode's float32 samples, from this entry to the next

A last entry marks the end, and the decoder's setup bytes follow it, padded to a word. An entry at the same
position as the next one stands for bytes that are not audio.

`Layout.detail` is frames of lead-in << 32 | setup bytes << 16 | settles << 8 | route. "Settles" says that a
trial seek at packing gave the whole decode's bits.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from .layout import Layout
from .samples import Floats, Samples, as_floats

ENTRY_SECONDS = 0.75  # The least time between entries. Most Ogg pages last a little more.
# Opus holds a packet's last few frames back until it has the next. So checksums begin this far before their
# entries, and the bytes up to an entry always give the frames up to its checksum.
HELD_BACK = 240
_SETTLES = 1 << 8
_WORD = 2**32 - 1


class SeekTable(NamedTuple):
    """Its methods count frames as the clip does, from the end of the lead-in."""

    offsets: Sequence[int]
    positions: Sequence[int]
    lead_in: int = 0
    setup: bytes = b""
    checksums: Sequence[int] = ()
    settles: bool = False

    @staticmethod
    def of(layout: Layout) -> "SeekTable":
        words, detail = np.asarray(layout.seek, np.uint32), layout.detail
        setup_size = detail >> 16 & 0xFFFF
        count = len(words) - (setup_size + 3) // 4
        entries, setup = words[:count].data, words[count:].astype("<u4").tobytes()[:setup_size]
        return SeekTable(
            entries[::3], entries[1::3], detail >> 32, setup, entries[2::3], bool(detail & _SETTLES)
        )

    def fits(self) -> bool:
        return self.positions[-1] <= _WORD and 0 <= self.lead_in < 2**31 and len(self.setup) <= 0xFFFF

    def stored_in(self, layout: Layout, route: int) -> Layout:
        entries = np.array([self.offsets, self.positions, self.checksums], np.uint32).T.ravel()
        setup = np.frombuffer(self.setup + bytes(-len(self.setup) % 4), "<u4")
        detail = self.lead_in << 32 | len(self.setup) << 16 | _SETTLES * self.settles | route
        return layout._replace(detail=detail, seek=[*entries.tolist(), *setup.tolist()])

    def frame(self, entry: int) -> int:
        return self.positions[entry] - self.lead_in

    def entries(self, start: int, stop: int) -> tuple[int, int]:
        """The entries between which lie the packets for these frames."""
        first = max(0, bisect_right(self.positions, start + self.lead_in) - 1)
        end = bisect_left(self.positions, stop + self.lead_in + HELD_BACK)
        return first, min(end, len(self.positions) - 1)

    def checked_span(self, start: int, stop: int, frames: int) -> tuple[range, list[int]]:
        """The entries whose checksums cover these frames, and the borders of what they cover."""
        first, end = self.entries(start + HELD_BACK, stop)
        first = min(first, end - 1)
        return range(first, end), [min(self.border(entry), frames) for entry in range(first, end + 1)]

    def border(self, entry: int) -> int:
        """The frame at which an entry's checksum begins."""
        return _WORD if entry == len(self.positions) - 1 else max(0, self.frame(entry) - HELD_BACK)

    def matches(self, samples: Samples, entries: range, borders: Sequence[int]) -> bool:
        parts = np.split(samples, [border - borders[0] for border in borders[1:-1]])
        return all(
            xxhash.xxh3_64_intdigest(as_floats(part).ravel().data) & _WORD == self.checksums[entry]
            for entry, part in zip(entries, parts, strict=True)
        )


class Checksums:
    """Makes a table's checksums from the blocks of the whole decode."""

    def __init__(self, table: SeekTable) -> None:
        self._table = table
        self._finished: list[int] = []
        self._hash = xxhash.xxh3_64()
        self._frames = 0

    def add(self, block: Floats) -> None:
        while len(block):
            room = self._table.border(len(self._finished) + 1) - self._frames
            part, block = block[:room], block[room:]
            self._hash.update(part.ravel().data)
            self._frames += len(part)
            if len(block):
                self._finish_entry()

    def table(self) -> SeekTable:
        while len(self._finished) < len(self._table.offsets):
            self._finish_entry()
        return self._table._replace(checksums=self._finished)

    def _finish_entry(self) -> None:
        self._finished.append(self._hash.intdigest() & _WORD)
        self._hash.reset()
