"""All arithmetic of crops and lengths. Frames are those of the output, unless called source frames."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.frames import output_frames
from .._base.hashing import Ints

Draws = NDArray[np.uint64]
# soxr's filter falls below 1e-7 within this many frames of the lower of the two rates.
_FILTER_REACH = 128


class Crops(NamedTuple):
    """What is taken from each of some clips."""

    totals: Ints  # The whole clip's length.
    starts: Ints
    lengths: Ints  # With repeats, and without padding.


class Cut(NamedTuple):
    """One clip's crop, for the columns that follow its audio."""

    start: int
    length: int
    total: int
    origin: int  # Where the clip begins in its recording, which is 0 unless it is an excerpt.
    recording: int  # That recording's length.
    is_ragged: bool  # Rows keep their own lengths.
    speed: float
    sample_rate: int


def crops_of(
    totals: Ints, wanted: Ints | int | None, draws: Draws, rule: str, step: int, repeat: bool
) -> Crops:
    """Crops of `wanted` frames, or whole clips for None. They start on a multiple of `step`."""
    if wanted is None:
        return Crops(totals, np.zeros_like(totals), totals.copy())  # Each becomes a tensor of the batch.
    steps = np.maximum(totals - wanted, 0) // step
    if rule == "random":
        chosen = (draws % (steps + 1).astype(np.uint64)).astype(np.int64)
    else:
        chosen = steps // 2 if rule == "center" else np.zeros_like(steps)
    return Crops(
        totals, chosen * step, np.full_like(totals, wanted) if repeat else np.minimum(totals, wanted)
    )


def aim(reads: NDArray[np.void], frames: Ints, rates: Ints, out_rate: int, crops: Crops, spans: Ints) -> None:
    """Say which frames the reads take. `frames` are their source frames, and `spans` what precedes padding.

    A clip's other audio may differ from its main audio by a few frames, and repeats in step with that.
    """
    periods = np.where(crops.totals < crops.lengths, crops.totals, spans)
    counts = np.minimum(np.maximum(output_frames(frames, rates, out_rate) - crops.starts, 0), periods)
    reach = np.where(rates == out_rate, 0, _FILTER_REACH * rates // np.minimum(rates, out_rate))
    stops = np.minimum((crops.starts + counts) * rates // out_rate + reach, frames)
    reads["frames"], reads["rate"] = frames, rates
    reads["source_start"] = np.minimum(np.maximum(crops.starts * rates // out_rate - reach, 0), stops)
    reads["source_stop"] = stops
    reads["start"], reads["count"], reads["period"], reads["length"] = crops.starts, counts, periods, spans


def source_frames(
    track: NDArray[np.void], main: NDArray[np.void], origins: Ints, frames: Ints
) -> tuple[Ints, Ints]:
    """Where clips begin in one member, and how long they are. Excerpts count in frames of the main audio."""
    stored = track["frames"].astype(np.int64)
    if frames.max() < 0:
        return origins, stored
    rates, main_rates = track["rate"].astype(np.int64), main["rate"].astype(np.int64)
    firsts = np.minimum(origins * rates // main_rates, stored)
    return firsts, np.where(frames < 0, stored, np.minimum(-(-frames * rates // main_rates), stored - firsts))


def aligned_rows(array: NDArray[Any], hop: Fraction, cut: Cut) -> NDArray[Any]:
    """The rows of an array that go with the crop, where a row lasts `hop` frames."""
    if cut.is_ragged and cut.length == cut.recording:
        return array
    count = math.ceil(cut.length / hop)
    if cut.start + cut.length <= cut.total:
        return array[round((cut.origin + cut.start) / hop) :][:count]
    rows = np.arange(count) * hop.numerator % (cut.total * hop.denominator) // hop.numerator
    return array[np.minimum(rows + round(cut.origin / hop), len(array) - 1)]


def cut_spans(times: NDArray[np.float64], cut: Cut) -> tuple[Ints, Ints]:
    """Which events are heard in the crop, and from which frame of it to which.

    `times` has each one's start and end, in seconds of the stored recording. A repeated clip repeats them.
    """
    spans = np.rint(times * (cut.sample_rate / cut.speed)).astype(np.int64) - (cut.origin + cut.start)
    numbers, spans = _within(spans, min(cut.length, cut.total - cut.start))
    if cut.length <= cut.total:
        return numbers, spans
    shifts = np.arange(0, cut.length, cut.total)
    kept, spans = _within((spans + shifts[:, None, None]).reshape(-1, 2), cut.length)
    return np.tile(numbers, len(shifts))[kept], spans


def _within(spans: Ints, length: int) -> tuple[Ints, Ints]:
    """An event without duration, such as an onset, is kept as well."""
    kept = np.flatnonzero((spans[:, 0] < length) & ((spans[:, 1] > 0) | (spans[:, 0] >= 0)))
    return kept, np.minimum(np.maximum(spans[kept], 0), length)


def marked_rows(spans: Ints, hop: Fraction, length: int) -> Ints:
    """The first and the stop of the rows whose middle each span covers, or else of the one it is in."""
    rows: Ints = -((hop.numerator - 2 * hop.denominator * spans) // (2 * hop.numerator))
    rows[spans[:, 1] == length, 1] = math.ceil(length / hop)  # The last row's middle may lie past the end.
    if (brief := rows[:, 0] >= rows[:, 1]).any():
        rows[brief] = (spans[brief].sum(axis=1) * hop.denominator // (2 * hop.numerator))[:, None] + (0, 1)
    return rows


def cuts_of(
    crops: Crops | None, source: NDArray[np.int64], rates: Ints, sample_rate: int, is_ragged: bool
) -> list[Cut]:
    """Each row's cut; without crops, that of its whole clip. `rates` are those that include the speed.

    `source` has four rows: the recordings' frames and rates, and the clips' origins and frames (-1 for all).
    """
    frames, stored_rates, origins, excerpts = source
    if crops is None:
        totals = output_frames(np.where(excerpts < 0, frames, excerpts), rates, sample_rate)
        crops = Crops(totals, np.zeros_like(totals), totals)
    origins = np.where(origins > 0, output_frames(origins, rates, sample_rate), 0)
    recordings = output_frames(frames, rates, sample_rate)
    columns = crops.starts, crops.lengths, crops.totals, origins, recordings, rates / stored_rates
    return [
        Cut._make((*counts, is_ragged, speed, sample_rate))
        for *counts, speed in zip(*(column.tolist() for column in columns), strict=True)
    ]
