"""A map-style Dataset over loose files, which reads only each crop's bytes. Best case: a local disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torch.utils.data import DataLoader, Dataset

from ..corpora import Corpus
from ..jobs import Job
from . import Batch, Epochs
from .batching import Clip, collate, repeat, shuffled_files, worker_options
from .decoding import Decoder


def prepare(corpus: Corpus) -> Path:
    return corpus.manifest.parent


@dataclass
class Files(Dataset[Batch]):
    decoder: Decoder

    def __getitem__(self, clips: list[Clip]) -> Batch:
        return collate(self.decoder, clips)


@dataclass
class Sampler:
    job: Job
    corpus: Corpus

    def __iter__(self) -> Iterator[list[Clip]]:
        return shuffled_files(self.job, self.corpus)


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    dataset, sampler = Files(Decoder(job, corpus)), Sampler(job, corpus)
    return repeat(DataLoader(dataset, batch_size=None, sampler=sampler, **worker_options(workers)))
