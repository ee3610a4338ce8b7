"""The geometry of the report's plots, in percent of their frames."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import units
from .census import Census

_BINS = 40
_LOG_FROM_RATIO = 12  # Of the longest clip to the median: past it, a linear axis shows one bar.


class Histogram(NamedTuple):
    """The bars and the axis of one plot."""

    bars: list[tuple[float, str]]  # Height and caption.
    ticks: list[tuple[float, str]]  # Position and caption.
    tallest: int
    logarithmic: bool


def duration_histogram(census: Census) -> Histogram:
    seconds = np.maximum(census.durations, 0.001)
    shortest, longest = float(seconds[0]), float(seconds[-1])
    logarithmic = longest > _LOG_FROM_RATIO * max(census.duration_at(0.5), 0.001)
    if logarithmic:
        first, last = math.floor(math.log10(shortest)), math.ceil(math.log10(longest))
        edges = np.logspace(first, last, _BINS + 1)
        marks = np.logspace(first, last, last - first + 1)
    else:
        unit = 10 ** math.floor(math.log10(longest / 8))
        step = next(unit * factor for factor in (1, 2, 5, 10) if 8 * unit * factor > longest * 1.001)
        marks = step * np.arange(math.floor(longest / step + 1e-9) + 2)
        edges = np.linspace(0, marks[-1], (len(marks) - 1) * (5 if len(marks) > 6 else 10) + 1).round(9)
    counts = np.histogram(seconds, edges, weights=census.duration_counts)[0]
    return _histogram(counts, edges, marks, " s", logarithmic)


def score_histogram(values: NDArray[np.float64]) -> Histogram:
    counts, edges = np.histogram(values, _BINS)
    return _histogram(counts, edges, [float(f"{edge:.3g}") for edge in edges[:: _BINS // 4]], "", False)


def _histogram(
    counts: NDArray[Any], edges: NDArray[Any], marks: Any, unit: str, logarithmic: bool
) -> Histogram:
    bars = [
        (100 * count / counts.max(), f"{low:.3g} to {high:.3g}{unit}: {units.counted(int(count), 'clip')}")
        for count, low, high in zip(counts, edges, edges[1:], strict=False)
    ]
    ticks = [(100 * number / (len(marks) - 1), f"{mark:g}{unit}") for number, mark in enumerate(marks)]
    return Histogram(bars, ticks, int(counts.max()), logarithmic)
