"""One contender's turn at a recipe."""

import gc
import time
from contextlib import closing
from importlib import import_module
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from . import jobs


class Turn(NamedTuple):
    """Seconds a clip."""

    cpu: float
    wall: float


def check(job: str, features: torch.Tensor) -> None:
    """Lhotse has two more frames in a crop than Kaldi, since it keeps those at the edges."""
    shapes = {"speaker": [(198, jobs.BINS), (200, jobs.BINS)], "whisper": [(jobs.BINS, 3000)]}
    shapes["enhancement"] = [(1, jobs.PAIR_SECONDS * jobs.RATE)]
    is_shaped = features.shape[1:] in shapes.get(job, [(features.shape[1], jobs.BINS)])
    if not (is_shaped and features.isfinite().all() and features.std() > 0.01):
        raise ValueError(f"A batch of shape {list(features.shape)} does not hold the {job} job's features.")


def take_turn(contender: str, job: str, data: jobs.Data, seconds: float, *options: int) -> Turn:
    """Times the fewest whole epochs that last `seconds`."""
    # Once glibc has seen so large a block freed, it keeps freed memory, which spares everyone page faults.
    np.empty(31 << 20, np.uint8)
    with closing(import_module(f"{__package__}.{contender}").epochs(job, data, *options)) as epochs:
        # A loader's warm-up is a whole epoch, since it would go on with one that was left.
        for features in islice(next(epochs), None if contender == "ours" else 1):
            check(job, features)
        gc.freeze()  # so that no collection goes over the imports, which are larger for some
        clips, cpu, wall = 0, time.process_time(), time.perf_counter()
        while time.perf_counter() - wall < seconds:
            clips += sum(map(len, next(epochs)))
        return Turn((time.process_time() - cpu) / clips, (time.perf_counter() - wall) / clips)
