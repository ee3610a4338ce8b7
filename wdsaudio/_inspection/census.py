"""Counts of durations, rates, channels and labels, taken from the columns one section at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._dataset.selection import Selection


def by_section(selections: Iterable[Selection]) -> Iterator[Selection]:
    """The chosen clips of each section by themselves, so that no column is ever whole in memory."""
    for selection in selections:
        first, clips = 0, selection.clips
        for part in selection.index.parts:
            own = None if clips is None else clips[(clips >= first) & (clips < first + part.clips)] - first
            first += part.clips
            if own is None or len(own):
                yield Selection(Selection.of(part).source, own)


class Census:
    """How many of some clips have each duration, rate, count of channels and class."""

    def __init__(self, counted: Iterable[Selection]) -> None:
        self.clips = 0
        self.rates: Counter[int] = Counter()
        self.channels: Counter[int] = Counter()
        self.labels: Counter[str] = Counter()  # In the order of their ids, unused classes included.
        milliseconds: Counter[int] = Counter()
        for part in counted:
            self.clips += len(part)
            if part.schema.audio:
                rates = part.column("rate")
                self.rates.update(_counts(rates[rates > 0]))  # A clip may lack its audio.
                self.channels.update(_counts(part.column("channels")[rates > 0]))
                milliseconds.update(_counts(np.rint(part.column("frames") / np.maximum(rates, 1) * 1000)))
            if part.schema.label_kind != "none":
                ids = _counts(part.column("label") if part.clips is None else part.label_pairs()[1])
                self.labels.update({name: ids.get(n, 0) for n, name in enumerate(part.schema.labels)})
        lengths, self.duration_counts = np.array(sorted(milliseconds.items()) or [(0, 1)]).T
        self.durations: NDArray[np.float64] = lengths / 1000  # Distinct and ascending.

    def duration_at(self, share: float) -> float:
        """The seconds that this share of the clips do not exceed, as `np.quantile` would give them."""
        rank = share * (self.duration_counts.sum() - 1)
        places = np.searchsorted(self.duration_counts.cumsum(), [np.floor(rank), np.ceil(rank)], "right")
        low, high = self.durations[places]
        return round(float(low + (high - low) * (rank % 1)), 3)


def _counts(column: NDArray[Any]) -> dict[int, int]:
    values, counts = np.unique(column.astype(np.int64), return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))
