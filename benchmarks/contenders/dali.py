"""NVIDIA DALI's CPU pipeline on memory-mapped tars, handed to torch without a copy.

It decodes inside its own graph, so it cannot take dr_flac. Its decoder has no window and no MP3, and its
readers cannot group clips by length. Its resampler lets high tones alias, which is less work than soxr's.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nvidia.dali import fn, math, newaxis, pipeline_def, types
from wds2idx import IndexCreator

from ..corpora import Corpus, cached
from ..jobs import BATCH_SIZE, SHUFFLE_BUFFER, UNBUCKETED_BATCH_SIZE, Job
from . import Batch, Epochs, tars


def prepare(corpus: Corpus) -> Path:
    folder = tars.prepare(corpus)

    def write(indexes: Path) -> None:
        for shard, index in zip(tars.shard_paths(folder), index_paths(folder, indexes), strict=True):
            with IndexCreator(shard, index, verbose=False) as creator:
                creator.create_index()

    cached(corpus.folder / "dali", write)
    return folder


def index_paths(folder: Path, indexes: Path) -> list[str]:
    return [str(indexes / f"{Path(shard).stem}.idx") for shard in tars.shard_paths(folder)]


def graph(job: Job, corpus: Corpus, folder: Path, buffer: int) -> tuple[Any, Any]:
    encoded, label = fn.readers.webdataset(
        paths=tars.shard_paths(folder),
        index_paths=index_paths(folder, corpus.folder / "dali"),
        ext=[corpus.extension, "cls"],
        random_shuffle=True,
        shuffle_after_epoch=True,
        initial_fill=buffer,
    )
    if job.frames is None:
        return fn.pad(decode(encoded, corpus, types.FLOAT))[newaxis], label
    if corpus.rate < job.rate:  # These clips are short, so they are resampled before they are repeated.
        return crop(decode(encoded, corpus, types.FLOAT, sample_rate=job.rate), job.frames)[newaxis], label
    # A long clip stays as it is stored, in 16 bits, until it is cropped.
    audio = crop(decode(encoded, corpus, types.INT16), job.frames * corpus.rate // job.rate) * 2.0**-15
    if corpus.channels > 1:
        audio = (audio[:, 0] + audio[:, 1]) * 0.5
    if corpus.rate != job.rate:
        audio = fn.audio_resample(audio, out_length=job.frames)
    return audio[newaxis], label


def decode(encoded: Any, corpus: Corpus, dtype: Any, **options: Any) -> Any:
    audio, _ = fn.decoders.audio(encoded, dtype=dtype, **options)
    # downmix=True would double the cost of a mono WAV.
    return fn.reshape(audio, shape=[-1]) if corpus.channels == 1 else audio


def crop(audio: Any, frames: int) -> Any:
    starts = math.max(audio.shape(dtype=types.INT32)[0] - frames, 0) + 1
    start = fn.cast(math.floor(fn.random.uniform(range=(0, 1)) * starts), dtype=types.INT32)
    return fn.slice(audio, start=start, shape=[frames], axes=[0], out_of_bounds_policy="wrap")


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    size = BATCH_SIZE if job.frames else UNBUCKETED_BATCH_SIZE
    buffer = workers * SHUFFLE_BUFFER  # its threads share one
    pipeline = pipeline_def(graph)(
        job, corpus, folder, buffer, batch_size=size, num_threads=workers, device_id=None
    )

    def epoch() -> Iterator[Batch]:
        for _ in range(len(corpus) // size):
            audio, labels = pipeline.run()
            yield torch.from_dlpack(audio.as_tensor()), labels.as_array().view("S8")[:, 0].astype(np.int64)

    while True:
        yield epoch()
