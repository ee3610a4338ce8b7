"""Stream from an S3 server on loopback: speed on a slow link, the first batch, and traffic over 8 ranks.

    python -m benchmarks.storage [--parts speed traffic] [--cap 10]
    python -m benchmarks.storage --parts speed --peers usual    # only wdsaudio and usual webdataset

The server is SeaweedFS, whose `weed` must be on PATH. A proxy before it adds the delay, caps each connection
and counts. Both share the machine's cores with the loader. A run needs about 6 GB under .bench/.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from tests.storage.proxy import Proxy
from tests.storage.servers import S3Server

from . import corpora, machine, storage_trials
from .contenders import CONTENDERS, OURS, USUAL, prepare
from .isolation import in_own_process
from .jobs import JOBS
from .standings import Standing, take_turns
from .storage_trials import Bucket, SignedFolder
from .tables import print_table

JOB = replace(JOBS["flac"], clips=5120)  # 40 shards, just over 1 GB
PEERS = (USUAL, "webdataset")
PARTS = ("speed", "traffic")
RANKS = 8
UNDELAYED = "undelayed"  # wdsaudio again, with no delay added
OUR_WORKERS = 4  # the default


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpora.add_audio_option(parser)
    option = parser.add_argument
    option("--parts", nargs="+", choices=PARTS, default=PARTS)
    option("--delay", type=float, default=0.1, help="seconds added to each request (default: 0.1)")
    option("--cap", type=float, default=10, help="MB/s for each connection (default: 10)")
    option("--repeats", type=int, default=3, help="timed epochs of each loader (default: 3)")
    option("--peers", nargs="*", choices=PEERS, default=PEERS)
    option("--peer-workers", nargs="+", type=int, default=[10, 20, 40], help="default: 10 20 40")
    option("--json", type=Path, default=corpora.CACHE / "storage.json", help="default: .bench/storage.json")
    options = parser.parse_args()
    if min(options.delay, options.cap, options.repeats, *options.peer_workers) <= 0:
        parser.error("--delay, --cap, --repeats and --peer-workers must be positive")
    if not shutil.which("weed"):
        parser.error("SeaweedFS is not on PATH. Install the package seaweedfs from conda-forge.")
    return options


def upload(server: S3Server, folder: Path) -> list[str]:
    """Copies a folder into the bucket, and returns its objects' keys."""

    def put(path: Path) -> str:
        key = f"{folder.name}/{path.name}"
        server.client.put_object(Bucket=server.bucket, Key=key, Body=path.read_bytes())
        return key

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(put, sorted(folder.iterdir())))


def time_loaders(
    server: S3Server, proxy: Proxy, bucket: Bucket, corpus: corpora.Corpus, options: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    keys = upload(server, in_own_process(prepare, USUAL, corpus)) if options.peers else []
    folder = SignedFolder([server.signed_url(key, proxy.endpoint) for key in keys])
    os.sync()  # so that no one is timed while the uploads are written back

    def measure(name: str, workers: int) -> float:
        proxy.set(delay=0 if name == UNDELAYED else options.delay, bandwidth=options.cap * 1e6)
        if name in PEERS:
            rate = in_own_process(storage_trials.peer_rate, name, JOB, corpus, folder, workers)
        else:
            rate = in_own_process(storage_trials.our_rate, JOB, corpus, bucket, workers)
        print(f"{name}, {workers} workers: {rate:,.0f}", file=sys.stderr)
        return rate

    standings = {name: Standing([OUR_WORKERS]) for name in (OURS, UNDELAYED)}
    standings |= {name: Standing(sorted(set(options.peer_workers))) for name in options.peers}
    take_turns(standings, options.repeats, measure)
    return {name: standing.result() for name, standing in standings.items()}


def time_first_batch(proxy: Proxy, bucket: Bucket, options: argparse.Namespace) -> list[float]:
    proxy.set(delay=options.delay, bandwidth=options.cap * 1e6)
    return [in_own_process(storage_trials.first_batch_seconds, JOB, bucket) for _ in range(options.repeats)]


def count_traffic(bucket: Bucket, proxy: Proxy, size: int) -> dict[str, int]:
    proxy.set()
    proxy.traffic(clear=True)
    in_own_process(storage_trials.one_epoch_by_ranks, JOB, bucket, RANKS)
    requests = proxy.traffic()
    return {"size": size, "bytes": sum(request.bytes for request in requests), "requests": len(requests)}


def print_speed(
    results: dict[str, dict[str, Any]], first_batch: list[float], options: argparse.Namespace
) -> None:
    def spread(values: list[float], style: str) -> list[str]:
        return [f"{statistics.median(values):{style}}", f"{min(values):{style}} to {max(values):{style}}"]

    def row(title: str, rates: list[float]) -> list[str]:
        return [title, *spread(rates, ",.0f"), f"{results[OURS]['median'] / statistics.median(rates):.2f}"]

    rows = [
        row(f"wdsaudio, {OUR_WORKERS} threads", results[OURS]["repeats"]),
        row("wdsaudio, no added delay", results[UNDELAYED]["repeats"]),
    ]
    for name in options.peers:
        for workers, rate in results[name]["sweep"].items():
            title = f"{CONTENDERS[name].title}: {workers} processes"
            best = workers == results[name]["workers"]
            rows.append(row(f"{title}, its best", results[name]["repeats"]) if best else row(title, [rate]))
    link = f"{options.delay * 1000:g} ms added a request, {options.cap:g} MB/s a connection"
    print_table(f"{JOB.title}, {link}", ["Loader", "clips/s", "range", "wdsaudio / this"], rows)
    print_table(
        "From making the loader to its first batch, on that link",
        ["Loader", "seconds", "range"],
        [["wdsaudio", *spread(first_batch, ".2f")]],
    )


def print_traffic(traffic: dict[str, int]) -> None:
    size, sent, requests = traffic["size"], traffic["bytes"], traffic["requests"]
    print_table(
        f"One epoch on {RANKS} ranks, counted at the server, index included",
        ["MB of tars", "MB fetched", "x the tars", "requests", "requests a MB"],
        [
            [
                f"{size / 1e6:,.0f}",
                f"{sent / 1e6:,.0f}",
                f"{sent / size:.3f}",
                requests,
                f"{requests / size * 1e6:.2f}",
            ]
        ],
    )


def main() -> None:
    options = parse_options()
    corpus = corpora.prepare(JOB.kind, options.audio, JOB.clips)
    packed = in_own_process(prepare, OURS, corpus)
    report: dict[str, Any] = {"machine": machine.describe(), "arguments": sys.argv[1:]}
    with (
        tempfile.TemporaryDirectory(prefix="s3-", dir=corpora.CACHE) as data,
        S3Server(data) as server,
        Proxy(server.endpoint) as proxy,
    ):
        upload(server, packed)
        os.sync()
        bucket = Bucket(f"s3://{server.bucket}/{packed.name}", {**server.options, "endpoint": proxy.endpoint})
        if "traffic" in options.parts:
            size = sum(path.stat().st_size for path in packed.glob("*.tar"))
            report["traffic"] = count_traffic(bucket, proxy, size)
            print_traffic(report["traffic"])
        if "speed" in options.parts:
            report["speed"] = time_loaders(server, proxy, bucket, corpus, options)
            report["first_batch"] = time_first_batch(proxy, bucket, options)
            print_speed(report["speed"], report["first_batch"], options)
    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
