"""One contender's turn at a job: it opens its loader, warms up, is timed, and is checked."""

import gc
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from .checks import check_audio, check_epoch
from .contenders import CONTENDERS, Batch, Epochs
from .corpora import Corpus
from .jobs import Job

WARM_UP_SECONDS = 0.2


class Turn(NamedTuple):
    rate: float  # clips a second
    padding: float  # as a share of the batches


class Receiver:
    """Takes batches across epochs and notes only their clip numbers, in about a microsecond a batch."""

    def __init__(self, epochs: Epochs) -> None:
        self.noted: list[list[list[int]]] = []  # by epoch and batch
        self.batches = self._note(epochs)
        audio, numbers = next(self.batches)
        self.first: Batch = audio.clone(), numbers  # Its memory may be used again.

    def _note(self, epochs: Epochs) -> Generator[Batch, None, None]:
        for epoch in epochs:
            self.noted.append([])
            for audio, labels in epoch:
                numbers = labels if isinstance(labels, list) else labels.tolist()
                self.noted[-1].append(numbers)
                yield audio, numbers

    def take_batches(self, count: int) -> None:
        for _ in islice(self.batches, count):
            pass

    def take_clips(self, count: int) -> int:
        taken = 0
        while taken < count:
            taken += len(next(self.batches)[1])
        return taken

    def check_epochs(self, job: Job, corpus: Corpus) -> None:
        *finished, last = self.noted
        for epoch in [*finished, last] if sum(map(len, last)) >= len(corpus) else finished:
            check_epoch(epoch, job, corpus)


def take_turn(
    name: str, job: Job, corpus: Corpus, folder: Path, workers: int, seconds: float, compare: bool = True
) -> Turn:
    """Times the fewest whole epochs that last `seconds`. With `compare`, the first batch's audio is checked.

    The clock starts after the warm-up, and stops at the same place of a later epoch. So each epoch's start is
    paid for once, and the loader's buffers are as full at the end as at the beginning.
    """
    module = CONTENDERS[name].load()
    gc.freeze()  # so that no collection goes over the imports, which are larger for some
    with closing(module.epochs(job, corpus, folder, workers)) as epochs:
        receiver = Receiver(epochs)
        warm = perf_counter() + WARM_UP_SECONDS
        # Workers deliver in bursts of one batch each, so the clock starts at the end of a burst.
        burst = max(workers, 1)
        receiver.take_batches(burst - 1)
        while perf_counter() < warm:
            receiver.take_batches(burst)
        clips, start = 0, perf_counter()
        while (elapsed := perf_counter() - start) < seconds:
            clips += receiver.take_clips(len(corpus) - clips % len(corpus))
        receiver.batches.close()
    gc.collect()  # ends the workers of a loader that sits in a reference cycle
    receiver.check_epochs(job, corpus)
    if compare:
        check_audio(*receiver.first, job, corpus)
    return Turn(clips / elapsed, 0.0 if job.frames else _padding(receiver.noted[0], corpus))


def _padding(batches: list[list[int]], corpus: Corpus) -> float:
    padded = sum(len(batch) * max(corpus.frames[number] for number in batch) for batch in batches)
    return 1 - sum(corpus.frames) / padded
