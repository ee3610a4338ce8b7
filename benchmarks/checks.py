"""What makes a contender's output right. None of this runs while a clock does."""

from collections.abc import Sequence

import numpy as np
import soundfile
import soxr
import torch
from numpy.typing import NDArray

from .corpora import LOOP_SECONDS, Corpus
from .jobs import BATCH_SIZE, Job

COMPARED_ROWS = 7
# Shares of a row's energy. A lost channel or a wrong rate spoils every row. DALI's resampler, which lets high
# tones alias, spoils the few that have many.
MOST_MEDIAN_ERROR, MOST_ERROR = 0.02, 0.3
STEPS_A_FRAME = 8  # A crop that is cut before it is resampled may begin between two output frames.


class WrongOutput(Exception):
    pass


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise WrongOutput(fault)


def check_epoch(batches: Sequence[list[int]], job: Job, corpus: Corpus) -> None:
    order = [number for batch in batches for number in batch]
    if corpus.is_long:  # An epoch is so many crops of its few files.
        return require(len(order) == len(corpus), f"an epoch does not hold {len(corpus)} crops")
    require(sorted(order) == list(range(len(corpus))), "an epoch does not hold each clip exactly once")
    require(bool(np.mean(np.diff(order) == 1) < 0.5), "an epoch is not shuffled")
    if job.frames:
        require({len(batch) for batch in batches} == {BATCH_SIZE}, f"a batch is not of {BATCH_SIZE} clips")


def check_audio(audio: torch.Tensor, numbers: list[int], job: Job, corpus: Corpus) -> None:
    """Compares rows with their files, decoded whole by soundfile, mixed to mono and resampled by soxr."""
    shape = (len(numbers), 1, job.frames or max(corpus.frames_at(number, job.rate) for number in numbers))
    require(audio.shape == shape, f"a batch has the shape {tuple(audio.shape)}, not {shape}")
    require(audio.dtype == torch.float32, f"a batch is {audio.dtype}")
    errors = []
    for row, number in zip(audio.numpy()[-COMPARED_ROWS:, 0], numbers[-COMPARED_ROWS:], strict=True):
        frames = (LOOP_SECONDS + 4) * corpus.rate if corpus.is_long else -1
        channels, rate = soundfile.read(corpus.paths[number], frames, always_2d=True)
        clip = soxr.resample(channels.mean(axis=1), rate, job.rate)
        if len(clip) < len(row):
            clip = (
                np.resize(clip, len(clip) + len(row))
                if job.frames
                else np.pad(clip, (0, len(row) - len(clip)))
            )
        errors.append(_least_error(_low_band(row), _low_band(clip)))
    median, worst = np.median(errors), max(errors)
    fault = f"rows differ from their files by {median:.1%} in the median, and by {worst:.1%} at most"
    require(bool(median < MOST_MEDIAN_ERROR and worst < MOST_ERROR), fault)


def _low_band(samples: NDArray[np.floating]) -> NDArray[np.float64]:
    """Leaves out the top quarter of the band, where resamplers differ."""
    return soxr.resample(samples.astype(np.float64), 4, 3)


def _least_error(row: NDArray[np.float64], clip: NDArray[np.float64]) -> float:
    """The energy of `row` less the stretch of `clip` most like it, as a share of that stretch's."""
    size = 1 << (len(clip) - 1).bit_length()
    spectrum = np.fft.rfft(clip, size) * np.fft.rfft(row, size).conj()
    energy = np.cumsum(np.pad(clip, (1, 0)) ** 2)
    stretches = (energy[len(row) :] - energy[: -len(row)]).repeat(STEPS_A_FRAME)
    products = STEPS_A_FRAME * np.fft.irfft(spectrum, STEPS_A_FRAME * size)[: len(stretches)]
    # A pause may hold nothing but hiss, which DALI aliases, so it counts as a hundredth of the loudest part.
    return float(
        np.min((row @ row + stretches - 2 * products) / np.maximum(stretches, stretches.max() / 100))
    )
