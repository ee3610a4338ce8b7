"""Seek tables for Opus, Vorbis and M4A: where a decoder may begin.

A table has an entry for about every second. Each is three words of `AudioLayout.seek`:

    offset     of a packet (M4A) or a page (Ogg) in the file
    position   of its first frame, counting the lead-in that the whole decode drops
    (unused)   written as 0. An index may hold any number here

A last entry marks the end, and the decoder's setup bytes follow it, padded to a word. An entry at the same
position as the next one stands for bytes that are not audio.

`AudioLayout.detail` is frames of lead-in << 32 | setup bytes << 16 | an unused byte << 8 | route.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .layout import AudioLayout

ENTRY_SECONDS = 0.75  # The least time between entries. Most Ogg pages last a little more.
HELD_BACK = 240  # FFmpeg's Opus decoder keeps up to this many of a packet's frames until it has the next.


class SeekTable(NamedTuple):
    """Its methods count frames as the clip does, from the end of the lead-in."""

    offsets: Sequence[int]
    positions: Sequence[int]
    lead_in: int = 0
    setup: bytes = b""

    @staticmethod
    def of(layout: AudioLayout) -> "SeekTable":
        words, detail = np.asarray(layout.seek, np.uint32), layout.detail
        setup_size = detail >> 16 & 0xFFFF
        count = len(words) - (setup_size + 3) // 4
        entries, setup = words[:count].data, words[count:].astype("<u4").tobytes()[:setup_size]
        return SeekTable(entries[::3], entries[1::3], detail >> 32, setup)

    def fits(self) -> bool:
        return self.positions[-1] < 2**32 and 0 <= self.lead_in < 2**31 and len(self.setup) <= 0xFFFF

    def stored_in(self, layout: AudioLayout, route: int) -> AudioLayout:
        entries = np.array([self.offsets, self.positions, [0] * len(self.offsets)], np.uint32).T.ravel()
        setup = np.frombuffer(self.setup + bytes(-len(self.setup) % 4), "<u4")
        detail = self.lead_in << 32 | len(self.setup) << 16 | route
        return layout._replace(detail=detail, seek=[*entries.tolist(), *setup.tolist()])

    def frame(self, entry: int) -> int:
        return self.positions[entry] - self.lead_in

    def entries(self, start: int, stop: int) -> tuple[int, int]:
        """The entries between which lie the packets for these frames."""
        last = len(self.positions) - 1
        first = max(0, bisect_right(self.positions, start + self.lead_in, hi=last) - 1)
        return first, bisect_left(self.positions, stop + self.lead_in + HELD_BACK, hi=last)
