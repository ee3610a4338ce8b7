"""How long a training step waits for data when the loader runs at half its capacity.

    python -m benchmarks.busy_trainer [--steps 200]

A step is a fixed amount of work that takes 50 ms on an idle machine. The loader's capacity is measured first,
and the batch size is set so that the steps ask for half of it. An epoch is 64 batches, whatever their size.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import torch

import wdsaudio

from . import corpora
from .contenders import ours
from .isolation import in_own_process
from .jobs import JOBS
from .machine import CORES
from .tables import print_table

STEP_SECONDS = 0.05
EPOCH_BATCHES = 64
MATRIX = torch.ones(256, 256)


def torch_calls(count: int) -> None:
    for _ in range(count):
        MATRIX @ MATRIX


def pure_python(count: int) -> None:
    for _ in range(count):
        sum(number * number for number in range(1000))


STEPS = {"torch calls": torch_calls, "pure Python": pure_python}


def calls_a_step(work: Callable[[int], None]) -> int:
    def timed() -> float:
        start = time.perf_counter()
        work(100)
        return time.perf_counter() - start

    return round(100 * STEP_SECONDS / statistics.median(timed() for _ in range(15)))


def open_loader(folder: Path, batch_size: int, worker_type: str) -> "wdsaudio.Loader":
    clips = EPOCH_BATCHES * batch_size
    return wdsaudio.Loader(
        folder, batch_size, seconds=3, num_samples=clips, num_workers=CORES, worker_type=worker_type
    )


def half_load(folder: Path, worker_type: str) -> int:
    """The batch size at which the steps ask for half of what the loader gives in batches of 32."""
    with open_loader(folder, 32, worker_type) as loader:
        sum(1 for _ in loader)
        clips, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < 2:
            clips += sum(len(batch["key"]) for batch in loader)
    return round(clips / elapsed / 2 * STEP_SECONDS)


def train(folder: Path, step: str, worker_type: str, steps: int) -> list[object]:
    work = STEPS[step]
    calls = calls_a_step(work)
    batch_size = half_load(folder, worker_type)
    with open_loader(folder, batch_size, worker_type) as loader:
        batches = loader.endless()
        next(batches)
        start, working = time.perf_counter(), 0.0
        for _ in islice(batches, steps):
            began = time.perf_counter()
            work(calls)
            working += time.perf_counter() - began
        total = time.perf_counter() - start
    return [step, worker_type, batch_size, f"{1000 * working / steps:.0f}", f"{1 - working / total:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpora.add_audio_option(parser)
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    job = JOBS["flac"]
    folder = ours.prepare(corpora.prepare(job.kind, options.audio, job.clips))
    rows = [
        in_own_process(train, folder, step, worker_type, options.steps)
        for step in STEPS
        for worker_type in ("thread", "process")
    ]
    print_table(job.title, ["Step", "worker_type", "batch", "ms a step", "waiting"], rows)


if __name__ == "__main__":
    main()
