"""Window decoding for the peers that leave it to their user: the same tuned code for all of them.

Only the crop is decoded, straight into the batch where it can be, by the library that is quickest at the job.
"""

import random
import threading
import time
from contextlib import suppress
from dataclasses import replace
from math import gcd

import numpy as np
import soxr

from ..corpora import Corpus
from ..jobs import Job
from .libraries import LIBRARIES, Samples, read_torchcodec

SOXR_LAG = 2048  # more output frames than a stream holds back, at the rates of the jobs
TRIAL_CLIPS, TRIALS = 8, 3


class Resampler(threading.local):
    """One soxr stream a thread, which runs on from clip to clip with silence between them.

    Building soxr's filter takes about as long as resampling a crop, and `clear()` would build it again.
    """

    def __init__(self, rate: int, out_rate: int) -> None:
        self.rate, self.out_rate = rate, out_rate
        self.stream = soxr.ResampleStream(rate, out_rate, 1)
        self.period = rate // gcd(rate, out_rate)  # A clip must begin where both clocks tick together.
        self.owed = 0  # output frames of earlier silence that are still in the stream

    def blank(self, frames: int) -> Samples:
        """Room for a clip, followed by the silence that pushes it through the stream."""
        length = frames + SOXR_LAG * self.rate // self.out_rate
        samples = np.empty(length + -length % self.period, np.float32)
        samples[frames:] = 0
        return samples

    def resample(self, samples: Samples, out: Samples) -> None:
        """Fills `out` from an array that `blank` gave."""
        resampled = self.stream.resample_chunk(samples)
        out[:] = resampled[self.owed : self.owed + len(out)]
        self.owed += len(samples) * self.out_rate // self.rate - len(resampled)


def batch_shape(job: Job, corpus: Corpus, numbers: list[int]) -> tuple[int, int, int]:
    return len(numbers), 1, job.frames or max(corpus.frames_at(number, job.rate) for number in numbers)


class Decoder:
    """Knows each clip's length beforehand, as a user with a good manifest does."""

    def __init__(self, job: Job, corpus: Corpus) -> None:
        known = {**LIBRARIES[corpus.extension], "torchcodec": read_torchcodec}
        library = job.library or next(iter(known))
        self.read, self.job, self.corpus = known[library], job, corpus
        # Only libsndfile decodes Opus at the rate that it was encoded from.
        self.rate = 48000 if corpus.extension == "opus" and library != "soundfile" else corpus.rate
        self.resampler = Resampler(self.rate, job.rate) if self.rate != job.rate else None
        self.mean = np.full(corpus.channels, 1 / corpus.channels, np.float32)

    def fill(self, row: Samples, source: str | bytes, number: int) -> None:
        frames, rate = self.corpus.frames_at(number, self.rate), self.rate
        wanted = min(frames, len(row) * rate // self.job.rate)
        start = random.randint(0, frames - wanted)
        filled = wanted * self.job.rate // rate
        if self.resampler:
            samples = self.resampler.blank(wanted)
            self._read_mono(source, start, samples[:wanted])
            self.resampler.resample(samples, row[:filled])
        else:
            self._read_mono(source, start, row[:filled])
        if self.job.seconds is None:
            row[filled:] = 0
        elif filled < len(row):
            copies, rest = divmod(len(row), filled)
            row[filled : copies * filled].reshape(-1, filled)[:] = row[:filled]
            row[copies * filled :] = row[:rest]

    def _read_mono(self, source: str | bytes, start: int, out: Samples) -> None:
        if self.corpus.channels == 1:
            self.read(source, start, out)
        else:
            channels = np.empty((len(out), self.corpus.channels), np.float32)
            self.read(source, start, channels)
            np.matmul(channels, self.mean, out=out)  # many times quicker than mean(axis=1)


def library_costs(job: Job, corpus: Corpus) -> dict[str, float]:
    """For each library that is installed, the milliseconds of CPU time that it takes for a row."""
    costs: dict[str, float] = {}
    for library in [*LIBRARIES[corpus.extension]] * TRIALS:
        with suppress(ImportError, RuntimeError):  # torchcodec may lack its FFmpeg.
            decoder = Decoder(replace(job, library=library), corpus)
            random.seed(0)
            began = time.process_time()
            for number in range(TRIAL_CLIPS):
                row = np.empty(batch_shape(job, corpus, [number])[2], np.float32)
                decoder.fill(row, corpus.paths[number], number)
            cost = (time.process_time() - began) * 1000 / TRIAL_CLIPS
            costs[library] = min(cost, costs.get(library, cost))
    return costs
