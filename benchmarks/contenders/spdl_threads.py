"""SPDL: a thread pipeline over loose files that runs on across epochs, one batch a task.

It gets the other peers' decoders, which are quicker than FFmpeg through `spdl.io`.
"""

from functools import partial
from pathlib import Path

from spdl.pipeline import PipelineBuilder

from ..corpora import Corpus
from ..jobs import Job
from . import Epochs, files
from .batching import collate
from .decoding import Decoder

prepare = files.prepare


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    pipeline = (
        PipelineBuilder()
        .add_source(files.Sampler(job, corpus), continuous=True)
        .pipe(partial(collate, Decoder(job, corpus)), concurrency=workers)
        .add_sink(2 * workers)
        .build(num_threads=workers, use_thread_output_queue=True)
    )
    with pipeline.auto_stop():
        while True:
            yield pipeline.get_iterator()
