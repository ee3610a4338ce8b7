"""No loader: one process a core decodes windows from memory into a batch that it reuses.

Nothing is read, checked, or handed over. The libraries seek on their own, so an index can beat this.
"""

import math
import multiprocessing
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from ..corpora import Corpus
from ..jobs import BATCH_SECONDS, Job
from . import Batch, Epochs, files
from .batching import shuffled_files
from .decoding import Decoder, Samples

prepare = files.prepare


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    decoder = Decoder(job, corpus)
    encoded = [corpus.read(number) for number in range(len(corpus))]
    memory = np.empty(BATCH_SECONDS * job.rate, np.float32)
    batches = [[number for _, number in clips] for clips in shuffled_files(job, corpus)]

    def decode(numbers: list[int]) -> Samples:
        shape = decoder.shape(numbers)
        audio = memory[: math.prod(shape)].reshape(shape)
        for row, number in zip(audio[:, 0], numbers, strict=True):
            decoder.fill(row, encoded[number], number)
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
