"""Grouping, collating and DataLoader settings that the tuned peers share."""

import math
import random
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..corpora import Corpus
from ..jobs import BATCH_SECONDS, BATCH_SIZE, SHUFFLE_BUFFER, Job
from . import Batch, Epochs
from .decoding import Decoder, batch_shape

Clip = tuple[str | bytes, int]  # a path or the encoded bytes, and the clip's number


def group(clips: Iterable[Clip], job: Job, corpus: Corpus) -> Iterator[list[Clip]]:
    """Batches of a fixed size; or, for whole clips, of like length under the budget."""
    clips = iter(clips)
    while pool := list(islice(clips, BATCH_SIZE if job.frames else SHUFFLE_BUFFER)):
        yield from [pool] if job.frames else _by_duration(pool, corpus)


def _by_duration(pool: list[Clip], corpus: Corpus) -> list[list[Clip]]:
    batches: list[list[Clip]] = [[]]
    for clip in sorted(pool, key=lambda clip: corpus.frames[clip[1]]):
        if (len(batches[-1]) + 1) * corpus.frames[clip[1]] > BATCH_SECONDS * corpus.rate:
            batches.append([])
        batches[-1].append(clip)
    random.shuffle(batches)
    return batches


@dataclass
class Grouped(IterableDataset[list[Clip]]):
    clips: Iterable[Clip]
    job: Job
    corpus: Corpus

    def __iter__(self) -> Iterator[list[Clip]]:
        # A generator, because each iter() on LitData's dataset starts its epoch again.
        return group((clip for clip in self.clips), self.job, self.corpus)


def shuffled_files(job: Job, corpus: Corpus) -> Iterator[list[Clip]]:
    numbers = random.sample(range(len(corpus)), len(corpus))
    return group(((corpus.paths[number], number) for number in numbers), job, corpus)


def collate(decoder: Decoder, clips: list[Clip]) -> Batch:
    numbers = [number for _, number in clips]
    shape = batch_shape(decoder.job, decoder.corpus, numbers)
    if get_worker_info():  # born in shared memory, as default_collate's batches are, to save a copy
        storage = torch.UntypedStorage._new_shared(4 * math.prod(shape))
        audio = torch.empty(0).set_(storage).view(shape)
    else:
        audio = torch.from_numpy(np.empty(shape, np.float32))  # NumPy asks for huge pages, which is quicker.
    for row, clip in zip(audio.numpy()[:, 0], clips, strict=True):
        decoder.fill(row, *clip)
    return audio, numbers  # a list: a second tensor would cost a second shared-memory hand-over


def worker_options(workers: int) -> dict[str, Any]:
    if not workers:
        return {}
    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores, on purpose
    return {"num_workers": workers, "persistent_workers": True, "multiprocessing_context": "fork"}


def repeat(loader: DataLoader[Any]) -> Epochs:
    while True:
        yield loader
