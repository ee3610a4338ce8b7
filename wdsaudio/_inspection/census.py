"""Counts of durations, rates, channels and labels, taken from the columns one section at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format import Index, read_column


def parts(indexes: Iterable[Index]) -> Iterator[Index]:
    """Each section as an index of its own, so that no column is ever whole in memory."""
    return (part for index in indexes for part in index.parts)


class Census:
    def __init__(self, counted: Sequence[Index]) -> None:
        self.clips = sum(part.clips for part in counted)
        self.rates: Counter[int] = Counter()
        self.channels: Counter[int] = Counter()
        self.labels: Counter[str] = Counter()  # In the order of their ids, unused classes included.
        milliseconds: Counter[int] = Counter()
        for part in counted:
            if part.schema.audio:
                rates = read_column(part, "rate")
                self.rates.update(_counts(rates))
                self.channels.update(_counts(read_column(part, "channels")))
                milliseconds.update(_counts(np.rint(read_column(part, "frames") / rates * 1000)))
            if part.schema.label_kind != "none":
                ids = _counts(read_column(part, "label"))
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
