"""LitData: encoded bytes in memory-mapped chunks."""

from functools import partial
from pathlib import Path

from litdata import StreamingDataLoader, StreamingDataset
from litdata.streaming import Cache
from torch.utils.data import DataLoader

from ..corpora import Corpus, cached
from ..jobs import BATCH_SIZE, Job
from . import Epochs
from .batching import Grouped, collate, repeat, worker_options
from .decoding import Decoder


def prepare(corpus: Corpus) -> Path:
    def write(folder: Path) -> None:
        chunks = Cache(str(folder), chunk_size=corpus.shard_clips)
        for number in range(len(corpus)):
            chunks[number] = (corpus.read(number), number)
        chunks.done()
        chunks.merge()

    return cached(corpus.folder / "litdata", write)


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    # By default it would unpack a run of neighbours for each shuffled clip, and use only one of them.
    clips = StreamingDataset(str(folder), shuffle=True, item_shuffle_window="full", batch_decode=0)
    options = {"collate_fn": partial(collate, Decoder(job, corpus)), **worker_options(workers)}
    if job.frames:
        return repeat(StreamingDataLoader(clips, batch_size=BATCH_SIZE, **options))
    return repeat(DataLoader(Grouped(clips, job, corpus), batch_size=None, **options))
