"""The measurements of benchmarks.storage, each of which runs in a process of its own."""

from contextlib import closing
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple

import wdsaudio

from .checks import WrongOutput, check_audio
from .contenders import CONTENDERS, Epochs
from .corpora import Corpus
from .jobs import BATCH_SIZE, Job
from .timing import Receiver


class Bucket(NamedTuple):
    url: str
    options: dict[str, str]


class SignedFolder(NamedTuple):
    """Stands in for a folder of tars, so that the race's webdataset pipelines run unchanged on URLs."""

    urls: list[str]

    def glob(self, _pattern: str) -> list[str]:
        return self.urls


def our_rate(job: Job, corpus: Corpus, bucket: Bucket, workers: int) -> float:
    with _loader(job, bucket, num_workers=workers) as loader:
        epochs = (((batch["audio"], batch["label"]) for batch in loader) for _ in count())
        return _second_epoch_rate(epochs, job, corpus)


def peer_rate(name: str, job: Job, corpus: Corpus, folder: SignedFolder, workers: int) -> float:
    with closing(CONTENDERS[name].load().epochs(job, corpus, folder, workers)) as epochs:
        return _second_epoch_rate(epochs, job, corpus)


def first_batch_seconds(job: Job, bucket: Bucket) -> float:
    wdsaudio.Loader  # noqa: B018  # Its first use imports torch and webdataset, which is not the link's doing.
    start = perf_counter()
    with _loader(job, bucket) as loader:
        batches = iter(loader)
        next(batches)
        return perf_counter() - start


def one_epoch_by_ranks(job: Job, bucket: Bucket, ranks: int) -> None:
    """Ranks share nothing, so one after another they fetch what they would side by side."""
    clips = []
    for rank in range(ranks):
        with _loader(job, bucket, rank=rank, world_size=ranks) as loader:
            clips += [int(label) for batch in loader for label in batch["label"]]
    if sorted(clips) != list(range(job.clips)):
        raise WrongOutput("an epoch does not hold each clip exactly once")


def _loader(job: Job, bucket: Bucket, **options: Any) -> "wdsaudio.Loader":
    return wdsaudio.Loader(
        bucket.url,
        BATCH_SIZE,
        seconds=job.seconds,
        sample_rate=job.rate,
        storage_options=bucket.options,
        **options,
    )


def _second_epoch_rate(epochs: Epochs, job: Job, corpus: Corpus) -> float:
    """Clips a second over a whole epoch, its start included. The epoch before it is the warm-up."""
    receiver = Receiver(epochs)
    receiver.take_clips(len(corpus) - len(receiver.first[1]))
    start = perf_counter()
    rate = receiver.take_clips(len(corpus)) / (perf_counter() - start)
    receiver.check_epochs(job, corpus)
    check_audio(*receiver.first, job, corpus)
    return rate
