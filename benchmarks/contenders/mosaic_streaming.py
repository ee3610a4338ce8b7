"""MosaicML Streaming: encoded bytes in local MDS shards, with no compression and no hashes."""

import atexit
from functools import partial
from multiprocessing import parent_process
from multiprocessing.util import Finalize
from pathlib import Path

from streaming import MDSWriter, StreamingDataset
from torch.utils.data import DataLoader

from ..corpora import Corpus, cached
from ..jobs import BATCH_SIZE, Job
from . import Epochs
from .batching import Clip, Grouped, collate, repeat, worker_options
from .decoding import Decoder

# Streaming frees its shared memory through atexit, which a child of multiprocessing does not run by itself.
if parent_process():
    Finalize(None, atexit._run_exitfuncs, exitpriority=0)


def prepare(corpus: Corpus) -> Path:
    def write(folder: Path) -> None:
        clip_bytes = sum(Path(path).stat().st_size for path in corpus.paths) // len(corpus)
        columns = {"audio": "bytes", "number": "int"}
        with MDSWriter(
            out=str(folder), columns=columns, size_limit=clip_bytes * corpus.shard_clips
        ) as shards:
            for number in range(len(corpus)):
                shards.write({"audio": corpus.read(number), "number": number})

    return cached(corpus.folder / "mds", write)


class Clips(StreamingDataset):
    def __getitem__(self, at: int) -> Clip:
        sample = self.get_item(at)
        return sample["audio"], int(sample["number"])


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    # With a shorter look-ahead, it would sleep while it waits for its download thread.
    clips = Clips(local=str(folder), shuffle=True, batch_size=BATCH_SIZE, predownload=len(corpus))
    decode = partial(collate, Decoder(job, corpus))
    dataset = Grouped(clips, job, corpus)
    return repeat(DataLoader(dataset, batch_size=None, collate_fn=decode, **worker_options(workers)))
