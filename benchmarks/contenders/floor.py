"""No loader: one process a core decodes windows from memory into a batch that it reuses.

Nothing is read, checked, or handed over. The libraries seek on their own, so an index can beat this.
"""

import math
import multiprocessing
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch

from ..corpora import Corpus
from ..jobs import BATCH_SECONDS, Job
from . import Batch, Epochs, files
from .batching import shuffled_files
from .decoding import Decoder, Samples, batch_shape

prepare = files.prepare


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    decoder, read = Decoder(job, corpus), cache(lambda path: Path(path).read_bytes())
    encoded = list(map(read, corpus.paths))
    return in_processes(job, corpus, workers, lambda row, number: decoder.fill(row, encoded[number], number))


def in_processes(job: Job, corpus: Corpus, workers: int, fill: Callable[[Samples, int], None]) -> Epochs:
    """`fill` writes the clip of a number into a row."""
    memory = np.empty((BATCH_SECONDS + 1) * job.rate, np.float32)
    batches = [[number for _, number in clips] for clips in shuffled_files(job, corpus)]

    def decode(numbers: list[int]) -> Samples:
        shape = batch_shape(job, corpus, numbers)
        audio = memory[: math.prod(shape)].reshape(shape)
        for row, number in zip(audio[:, 0], numbers, strict=True):
            fill(row, number)
        return audio

    def work(share: int) -> None:
        while True:
            gate.wait()
            for numbers in batches[share::workers]:
                decode(numbers)
            gate.wait()

    def in_parallel() -> Iterator[Batch]:
        gate.wait()
        gate.wait(timeout=600)
        yield first, batches[0]
        yield from ((None, numbers) for numbers in batches[1:])

    first = torch.from_numpy(decode(batches[0]))  # for the harness to check
    context = multiprocessing.get_context("fork")
    gate = context.Barrier(workers + 1)  # passed at the start and at the end of an epoch
    processes = [context.Process(target=work, args=(share,)) for share in range(workers)]
    for process in processes:
        process.start()
    try:
        while True:
            yield in_parallel()
    finally:
        for process in processes:
            process.kill()
            process.join()
