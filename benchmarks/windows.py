"""Whether a job over windows starts as soon as one over as many stored clips.

    python -m benchmarks.windows [--millions 100]

Both indexes list one real shard of an hour of audio again and again: as 900 clips of 4 s, or as one recording
that is cut into windows of 4 s. Each case runs in a new process, from opening the dataset to the first batch
of one rank of 1,024.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import wdsaudio
from wdsaudio._format import open_index, write_sections
from wdsaudio._storage import open_store

from .corpora import CACHE, cached
from .isolation import in_own_process
from .resident import peak_mb, resident_mb
from .tables import print_table

RANKS = 1024
RATE, SECONDS, SHARD_CLIPS = 16000, 4, 900
SECTION_SHARDS = 100_000 // SHARD_CLIPS
REPEATS = 3


def synthetic_index(recordings: int, clips: int) -> Path:
    def real_shard(folder: Path) -> None:
        audio = np.random.default_rng(0).integers(-9999, 9999, SHARD_CLIPS * SECONDS * RATE, np.int16)
        parts = enumerate(np.split(audio, recordings))
        rows = ({"id": str(number), "audio": part, "sample_rate": RATE} for number, part in parts)
        wdsaudio.pack(rows, folder, codec="wav")

    folder = cached(CACHE / f"windows-{recordings}", real_shard)
    one = open_index(open_store(folder))
    shards, times = one.shards * SECTION_SHARDS, -(-clips // (SECTION_SHARDS * SHARD_CLIPS))
    sections = tuple(write_sections(one.store, one.schema, shards))
    (folder / "many.json").write_bytes(
        replace(one, shards=shards * times, sections=sections * times).encoded()
    )
    return folder / "many.json"


def first_batch(index: Path, windows: bool) -> tuple[float, float]:
    """Seconds, and peak MB above the imports."""
    make_loader = wdsaudio.Loader  # Imports the rest of the package.
    before, start = resident_mb(), time.perf_counter()
    dataset = wdsaudio.Dataset(index).windows(SECONDS) if windows else wdsaudio.Dataset(index)
    batch = next(iter(make_loader(dataset, 32, seconds=3, rank=RANKS - 1, world_size=RANKS, num_workers=0)))
    assert batch["audio"].any()
    return time.perf_counter() - start, peak_mb() - before


def measure(name: str, recordings: int, clips: int) -> list[Any]:
    index = synthetic_index(recordings, clips)
    runs = [in_own_process(first_batch, index, recordings == 1) for _ in range(REPEATS)]
    seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
    return [name, f"{seconds:.2f}", f"{megabytes:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--millions", type=int, default=100)
    clips = parser.parse_args().millions * 1_000_000
    rows = [measure("stored clips", SHARD_CLIPS, clips), measure("windows of hour-long recordings", 1, clips)]
    print_table(f"To the first batch of {clips:,} clips", ["Dataset", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
