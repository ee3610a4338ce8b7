"""webdataset as most people write it: shuffle, decode the whole clip with soundfile, crop, collate."""

import io
import random
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
import torch
import webdataset
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from ..corpora import Corpus
from ..jobs import BATCH_SIZE, SHUFFLE_BUFFER, UNBUCKETED_BATCH_SIZE, Job
from . import Batch, Epochs, tars
from .batching import repeat, worker_options

prepare = tars.prepare


def pad(samples: list[tuple[torch.Tensor, int]]) -> Batch:
    audio = pad_sequence([audio[0] for audio, _ in samples], batch_first=True)
    return audio[:, None], torch.tensor([label for _, label in samples])


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    def decode(sample: dict[str, Any]) -> tuple[torch.Tensor, int]:
        audio, rate = soundfile.read(io.BytesIO(sample[corpus.extension]), dtype="float32")
        if audio.ndim > 1:
            audio = audio.mean(axis=1)
        if rate != job.rate:
            audio = soxr.resample(audio, rate, job.rate)
        if job.frames and len(audio) < job.frames:
            audio = np.resize(audio, job.frames)
        elif job.frames:
            start = random.randint(0, len(audio) - job.frames)
            audio = audio[start : start + job.frames]
        return torch.from_numpy(audio)[None], int(sample["cls"])

    shards = tars.shard_paths(folder)
    dataset = webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(SHUFFLE_BUFFER).map(decode)
    if job.frames:
        return repeat(DataLoader(dataset, BATCH_SIZE, **worker_options(workers)))
    return repeat(DataLoader(dataset, UNBUCKETED_BATCH_SIZE, collate_fn=pad, **worker_options(workers)))
