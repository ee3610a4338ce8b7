"""What it costs to annotate and query the columns of a large dataset.

    python -m benchmarks.columns [--millions 10]

The index and its columns are real, with a distinct key for each clip. There are no tars or sidecars, since
none of these jobs reads one. Each job runs in a new process, from opening the dataset to its result.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import wdsaudio
from wdsaudio._format import INDEX_NAME, Index, Schema, Shard
from wdsaudio._format.pages import RECORD
from wdsaudio._format.sections import _SECTION_CLIPS, _SectionBuilder
from wdsaudio._storage import open_store

from .corpora import CACHE, cached
from .isolation import in_own_process
from .resident import peak_mb, resident_mb
from .tables import print_table

SHARD_CLIPS = 2000
RATE = 16000


def count(dataset: Path, **where: Any) -> int:
    return len(wdsaudio.Dataset(dataset).filter(where=where))


JOBS: dict[str, Callable[[Path], int]] = {
    "annotate a new column of floats": lambda at: wdsaudio.annotate(at, at / "scores.parquet").clips,
    "filter on it": lambda at: count(at, snr=lambda snr: snr > 10),
    "filter on a packed column of floats": lambda at: count(at, mos=lambda mos: mos > 3),
    "correct one value of that column": lambda at: wdsaudio.annotate(at, {key_of(7): {"mos": 5.5}}).clips,
    "read all keys": lambda at: len(wdsaudio.Dataset(at).column("key")),
}


def key_of(number: int) -> str:
    return f"{number % 9973}/{number // 9973}-{number * 2654435761 % 2**32:08x}"


def shard_page(first: int, rng: np.random.Generator) -> Any:
    table = np.zeros(SHARD_CLIPS, RECORD)
    table["frames"], table["rate"], table["channels"] = rng.integers(RATE, 7 * RATE, SHARD_CLIPS), RATE, 1
    keys = list(map(key_of, range(first, first + SHARD_CLIPS)))
    fields = {"mos": rng.uniform(1, 5, SHARD_CLIPS).round(2).tolist()}
    return SimpleNamespace(table=table, width=1, keys=keys, fields=fields, shapes={}, excerpts=None)


def make_dataset(folder: Path, clips: int) -> None:
    """The dataset, and a table of scores that names all of its clips in another order."""
    store, schema, rng, sections, keys = open_store(folder), Schema(), np.random.default_rng(0), [], []
    for start in range(0, clips, _SECTION_CLIPS):
        builder = _SectionBuilder(schema)
        for first in range(start, min(start + _SECTION_CLIPS, clips), SHARD_CLIPS):
            page = shard_page(first, rng)
            builder.add_shard([page])
            keys.append(pa.array(page.keys))
        sections.append(builder.write(store))
    shards = [
        Shard(f"{n}.tar", f"{n}.clips", 256_000_000, "0", f"{n:016x}", SHARD_CLIPS, 32, 4096)
        for n in range(clips // SHARD_CLIPS)
    ]
    store.write(INDEX_NAME, Index(store, INDEX_NAME, schema, tuple(shards), tuple(sections)).encoded())
    scores = {"key": pa.chunked_array(keys).take(rng.permutation(clips)), "snr": rng.normal(12, 6, clips)}
    pq.write_table(pa.table(scores), folder / "scores.parquet")


def run(job: str, folder: Path) -> list[str]:
    before, start, cpu = resident_mb(), time.perf_counter(), time.process_time()
    clips = JOBS[job](folder)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    return [job, f"{clips:,}", f"{seconds:.2f}", f"{cpu:.2f}", f"{peak_mb() - before:,.0f}"]


def results(clips: int) -> Iterator[list[str]]:
    original = cached(CACHE / f"columns-{clips}", lambda folder: make_dataset(folder, clips))
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder = shutil.copytree(original, Path(scratch) / "dataset")
        for job in JOBS:
            yield in_own_process(run, job, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--millions", type=int, default=10, help="clips in the dataset")
    clips = parser.parse_args().millions * 1_000_000
    header = ["Job", "Clips in the result", "Seconds", "CPU seconds", "Peak MB above the imports"]
    print_table(f"Columns of {clips:,} clips", header, results(clips))


if __name__ == "__main__":
    main()
