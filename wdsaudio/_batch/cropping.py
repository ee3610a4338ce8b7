"""All arithmetic of crops and lengths. Frames are those of the output, unless called source frames."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.frames import output_frames
from .._base.hashing import Ints

Draws = NDArray[np.uint64]
Heard = tuple[int, int, int]  # An event's number, and the frames of a crop at which it starts and ends.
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
    totals: Ints, wanted: Ints | int | None, draws: Draws, rule: str, step: int, repeat: Any
) -> Crops:
    """Crops of `wanted` frames, or whole clips for None. They start on a multiple of `step`.

    `repeat` says, for all clips or for each, whether a short one is repeated.
    """
    if wanted is None:
        return Crops(totals, np.zeros_like(totals), totals)
    steps = np.maximum(totals - wanted, 0) // step
    if rule == "random":
        chosen = (draws % (steps + 1).astype(np.uint64)).astype(np.int64)
    else:
        chosen = steps // 2 if rule == "center" else np.zeros_like(steps)
    return Crops(totals, chosen * step, np.where(repeat & (totals > 0), wanted, np.minimum(totals, wanted)))


def clip_frames(frames: Ints, rates: Ints, out_rate: int) -> Ints:
    """The lengths of clips after resampling. A clip that has no audio has none."""
    return np.where(frames > 0, output_frames(frames, rates, out_rate), 0)


def aim(reads: NDArray[np.void], frames: Ints, rates: Ints, out_rate: int, crops: Crops, spans: Ints) -> None:
    """Say which frames the reads take. `frames` are their source frames, and `spans` what precedes padding.

    A clip's other audio may differ from its main audio by a few frames, and repeats in step with that.
    """
    periods = np.where(crops.totals < crops.lengths, crops.totals, spans)
    counts = np.minimum(np.maximum(clip_frames(frames, rates, out_rate) - crops.starts, 0), periods)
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
    rates, main_rates = track["rate"].astype(np.int64), np.maximum(main["rate"], 1).astype(np.int64)
    firsts = np.minimum(origins * rates // main_rates, stored)
    return firsts, np.where(frames < 0, stored, np.minimum(-(-frames * rates // main_rates), stored - firsts))


def aligned_rows(array: NDArray[Any], hop: Fraction, cut: Cut) -> NDArray[Any]:
    """The rows of an array that go with the crop, where a row lasts `hop` frames."""
    if cut.is_ragged and cut.length == cut.recording:
        return array
    count = row_count(cut.length, hop)
    if cut.start + cut.length <= cut.total:
        return array[round((cut.origin + cut.start) / hop) :][:count]
    rows = np.arange(count) * hop.numerator % (cut.total * hop.denominator) // hop.numerator
    return array[np.minimum(rows + round(cut.origin / hop), len(array) - 1)]


def cut_spans(starts: NDArray[np.float64], ends: NDArray[np.float64], cut: Cut) -> list[Heard]:
    """The events that are heard in the crop, given their times in seconds of the stored recording.

    A repeated clip repeats them. An event without duration, such as an onset, is kept as well.
    """
    scale, first, length = cut.sample_rate / cut.speed, cut.origin + cut.start, min(cut.length, cut.total)
    # NumPy finds the few that are near among a long recording's many. For those few Python is quicker.
    near = ((starts < (first + length + 1) / scale) & (ends > (first - 1) / scale)).nonzero()[0]
    times = zip(near.tolist(), starts[near].tolist(), ends[near].tolist(), strict=True)
    heard = in_frames(times, cut)
    if cut.length <= cut.total:
        return heard
    shifts = range(0, cut.length, cut.total)
    return _within(
        ((event, start + shift, end + shift) for shift in shifts for event, start, end in heard), cut.length
    )


def in_frames(times: Iterable[tuple[int, float, float]], cut: Cut) -> list[Heard]:
    """Numbered events in seconds, cut to the crop without its repeats."""
    scale, first = cut.sample_rate / cut.speed, cut.origin + cut.start
    spans = ((event, round(start * scale) - first, round(end * scale) - first) for event, start, end in times)
    return _within(spans, min(cut.length, cut.total - cut.start))


def start_within(heard: Sequence[Heard], total: int, length: int, draw: int, step: int) -> int:
    """Where a crop starts that lies inside one of the events, or else around it. A long one is likelier."""
    ends = list(accumulate(max(end - start, 1) for _, start, end in heard))
    draw, chosen = divmod(draw, ends[-1])
    _, start, end = heard[bisect_right(ends, chosen)]
    low, high = (min(max(at, 0), total - length) for at in sorted((start, end - length)))
    first, last = -(-low // step), high // step
    return step * (first + draw % (last - first + 1) if first <= last else last)


def _within(spans: Iterable[Heard], length: int) -> list[Heard]:
    return [
        (event, max(start, 0), min(end, length))
        for event, start, end in spans
        if start < length and (end > 0 or start >= 0)
    ]


def row_count(length: int, hop: Fraction) -> int:
    """How many rows of `hop` frames cover this many frames."""
    return -(-length * hop.denominator // hop.numerator)


def marked_rows(heard: Iterable[Heard], hop: Fraction, length: int) -> Iterator[slice]:
    """For each event, the rows whose middle it covers, or else the one that it is in."""
    frames, rows = hop.as_integer_ratio()
    for _, start, end in heard:
        first = -((frames - 2 * rows * start) // (2 * frames))
        # The last row's middle may lie past the end.
        stop = row_count(length, hop) if end == length else -((frames - 2 * rows * end) // (2 * frames))
        if first >= stop:
            first = (start + end) * rows // (2 * frames)
            stop = first + 1
        yield slice(first, stop)


def cuts_of(
    crops: Crops,
    main: NDArray[np.void],
    origins: Ints,
    inherit: Any,
    rates: Ints,
    sample_rate: int,
    is_ragged: bool,
) -> list[Cut | None]:
    """Each row's cut, or None if it has no audio. `main` are its records, and `rates` include the speed.

    `inherit` says for each whether its columns are those of its whole recording.
    """
    origins = clip_frames(origins * inherit, rates, sample_rate)
    recordings = np.where(
        inherit, clip_frames(main["frames"].astype(np.int64), rates, sample_rate), crops.totals
    )
    speeds = rates / np.maximum(main["rate"], 1)
    columns = crops.starts, crops.lengths, crops.totals, origins, recordings, speeds
    return [
        Cut._make((*counts, is_ragged, speed, sample_rate)) if counts[-1] else None
        for *counts, speed in zip(*(column.tolist() for column in columns), strict=True)
    ]
