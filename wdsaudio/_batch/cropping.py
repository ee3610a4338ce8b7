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
        return Crops(totals, np.zeros_like(totals), totals)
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
