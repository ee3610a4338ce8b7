"""What packing costs: time against just decoding the same files, and peak memory for a long manifest.

    python benchmarks/packing.py time MANIFEST [--copies 10] [--rounds 3]
    python benchmarks/packing.py memory [--rows 1000000] [--described]

`time` takes a `path|label` list and alternates packing it with decoding it on as many threads, both with
soundfile and with wdsaudio's own decoders. Files are in the page cache; shards are flushed to disk.
`memory` runs the command on a list of distinct paths to one tiny clip, and needs 5 kB of disk a row. With
--described, the list has only ids: its files are found with `**`, and its labels come from a joined table.
"""

import argparse
import logging
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

import wdsaudio
from wdsaudio._audio import decode_bytes
from wdsaudio._base.threads import worker_count


def measure_time(manifest: Path, copies: int, rounds: int, folder: Path) -> None:
    lines = manifest.read_text().splitlines() * copies
    paths = [manifest.parent / line.split("|")[0] for line in lines]
    (folder / "list.txt").write_text("\n".join(lines))
    logging.getLogger("wdsaudio").setLevel(logging.ERROR)  # The copies are meant.
    workers = worker_count(None)

    def on_threads(decode):
        with ThreadPoolExecutor(workers) as pool:
            return sum(pool.map(lambda path: decode(path)[0].size, paths))

    jobs = {
        "pack": lambda: wdsaudio.pack(folder / "list.txt", folder / "out", root=manifest.parent),
        "decode, soundfile": lambda: on_threads(lambda path: soundfile.read(path, dtype="float32")),
        "decode, wdsaudio": lambda: on_threads(lambda path: decode_bytes(path.read_bytes())),
    }
    summary = jobs["pack"]()  # Warms the page cache and the imports.
    print(f"{summary}\n  threads  {workers}")
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        shutil.rmtree(folder / "out")
        for name, job in jobs.items():
            wall, cpu = time.perf_counter(), time.process_time()
            job()
            times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    medians = {name: [*map(statistics.median, zip(*runs, strict=True))] for name, runs in times.items()}
    print(f"{f'median of {rounds}':20}{'wall s':>8}{'CPU s':>8}{'pack/this, wall':>17}{'CPU':>6}")
    for name, (wall, cpu) in medians.items():
        print(
            f"{name:20}{wall:8.2f}{cpu:8.2f}{medians['pack'][0] / wall:17.2f}{medians['pack'][1] / cpu:6.2f}"
        )


def measure_memory(rows: int, described: bool, folder: Path) -> None:
    # Links to 1,000 files from as many folders as it takes give distinct paths without a file for each.
    (folder / "clips").mkdir()
    for number in range(1000):
        soundfile.write(folder / f"clips/utterance-{number:04d}.wav", np.full(800, number, np.int16), 8000)
    for speaker in range(-(-rows // 1000)):
        os.symlink("clips", folder / f"speaker-{speaker:05d}")
    with open(folder / "list.txt", "w") as file, open(folder / "labels.csv", "w") as labels:
        labels.write("id,label\n")
        for row in range(rows):
            name, label = f"speaker-{row // 1000:05d}/utterance-{row % 1000:04d}", f"spk{row // 1000}"
            file.write(f"{name}\n" if described else f"{name}.wav|{label}\n")
            labels.write(f"{name},{label}\n")
    command = [sys.executable, "-m", "wdsaudio", "pack", folder / "list.txt", folder / "out"]
    options = ["--header", "id", "--audio-path", "**/{id}.wav", "--join", folder / "labels.csv"]
    subprocess.run([*command, *(options if described else [])], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{rows:,} rows: peak memory {peak / 1e6:.0f} MB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    figures = parser.add_subparsers(dest="figure", required=True)
    timing = figures.add_parser("time")
    timing.add_argument("manifest", type=Path)
    timing.add_argument("--copies", type=int, default=10, help="how often each row is listed")
    timing.add_argument("--rounds", type=int, default=3)
    memory = figures.add_parser("memory")
    memory.add_argument("--rows", type=int, default=1_000_000)
    memory.add_argument("--described", action="store_true", help="with --join and an --audio-path of **")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.figure == "time":
            measure_time(arguments.manifest, arguments.copies, arguments.rounds, Path(folder))
        else:
            measure_memory(arguments.rows, arguments.described, Path(folder))


if __name__ == "__main__":
    main()
