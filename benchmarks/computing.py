"""What `compute` costs, and how its tokens load beside packed ones.

    python -m benchmarks.computing [--clips 2000] [--s3]

The clips are those of benchmarks.tokens, stored as FLAC. One dataset has the tokens packed beside the audio,
and the other gets the same tokens from `compute`. Each figure is the median of turns in a process of its own.
`--s3` also counts the traffic of an epoch from an S3 server on loopback.
"""

import argparse
import shutil
import statistics
import tempfile
import time
import tracemalloc
from collections import deque
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import wdsaudio

from .corpora import CACHE, cached
from .isolation import own_process
from .tables import print_table
from .tokens import BATCH, CODEBOOKS, clips_a_second, our_epoch, our_loader, rows

TURNS = 5
WHOLE_CLIPS = {"batch_size": BATCH, "num_workers": 2}


def write_computed(out: Path, clips: int) -> None:
    without = ({name: value for name, value in row.items() if name != "codes"} for row in rows(clips, True))
    wdsaudio.pack(without, out, codec="flac")
    codes = {row["id"]: row["codes"] for row in rows(clips, True)}
    wdsaudio.compute(out, lambda batch: {"codes": [codes[key] for key in batch["key"]]}, BATCH)


def peak_mb(folder: Path) -> float:
    """All that Python and NumPy allocate for an epoch of tokens."""
    tracemalloc.start()
    deque(our_loader(folder, {"batch_size": BATCH}), 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def pass_seconds(folder: Path, with_compute: bool) -> float:
    options: dict[str, Any] = WHOLE_CLIPS | {"columns": []}
    start = time.perf_counter()
    if with_compute:
        wdsaudio.compute(folder, lambda batch: {"frames": batch["lengths"]}, overwrite=True, **options)
    else:
        deque(wdsaudio.Loader(folder, shuffle=False, **options), 0)
    return time.perf_counter() - start


def traffic(folders: dict[str, Path]) -> list[list[str]]:
    from tests.storage.proxy import Proxy
    from tests.storage.servers import S3Server

    results = []
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as data,
        S3Server(data) as server,
        Proxy(server.endpoint) as proxy,
    ):
        for name, folder in folders.items():
            for path in filter(Path.is_file, folder.rglob("*")):
                key = f"{name}/{path.relative_to(folder)}"
                server.client.put_object(Bucket=server.bucket, Key=key, Body=path.read_bytes())
            options = {"batch_size": BATCH, "storage_options": {**server.options, "endpoint": proxy.endpoint}}
            proxy.traffic(clear=True)
            with our_loader(f"s3://{server.bucket}/{name}", options) as loader:  # type: ignore[arg-type]
                size = sum(int(batch["codes_lengths"].sum()) for batch in loader) * CODEBOOKS * 2
            requests = proxy.traffic()
            reads = [request.bytes for request in requests if request.name.endswith(".tar")]
            fetched = sum(request.bytes for request in requests)
            results.append(
                [name, f"{fetched / size:.2f}", f"{len(requests):,}", f"{statistics.mean(reads) / 1e3:,.0f}"]
            )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=2000)
    parser.add_argument("--s3", action="store_true")
    options = parser.parse_args()
    home = CACHE / f"computing-{options.clips}"
    packed = cached(home / "packed", lambda out: wdsaudio.pack(rows(options.clips, True), out, codec="flac"))
    folders = {
        "packed": packed,
        "computed": cached(home / "computed", partial(write_computed, clips=options.clips)),
    }
    epoch = partial(our_epoch, {"batch_size": BATCH})
    with ExitStack() as stack:
        processes = {name: stack.enter_context(own_process()) for name in folders}
        turns = [
            {
                name: processes[name].submit(clips_a_second, epoch, folder).result()
                for name, folder in folders.items()
            }
            for _ in range(TURNS)
        ]
        results = [
            [
                name,
                f"{statistics.median(turn[name] for turn in turns):,.0f}",
                f"{processes[name].submit(peak_mb, folder).result():.1f}",
            ]
            for name, folder in folders.items()
        ]
        print_table("Loading tokens", ["Tokens", "Clips a CPU second", "Peak MB"], results)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=CACHE))) / "set"
        shutil.copytree(packed, scratch, copy_function=lambda old, new: Path(new).hardlink_to(old))
        passes = [
            [processes["packed"].submit(pass_seconds, scratch, way).result() for way in (False, True)]
            for _ in range(TURNS)
        ]
    loader, compute = map(statistics.median, zip(*passes, strict=True))
    speeds = [
        ["Loader", f"{options.clips / loader:,.0f}", ""],
        ["compute", f"{options.clips / compute:,.0f}", f"{loader / compute:.0%}"],
    ]
    print_table("A pass over whole clips", ["Pass", "Clips a second", "Of the loader's speed"], speeds)
    if options.s3:
        header = ["Tokens", "Bytes fetched for a byte of tokens", "Requests", "Mean read of a tar, kB"]
        print_table("An epoch of tokens from S3", header, traffic(folders))


if __name__ == "__main__":
    main()
