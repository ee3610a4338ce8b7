"""Packing a corpus as it is published, as one tar.gz and as Parquet files, from a web server on loopback.

    python -m benchmarks.sources --audio ../shared/audio [--size 5GB] [--scratch-size 1GB] [--rounds 1]

The corpus is FLAC speech, sorted by speaker, and its list is given apart from the tar.gz. Each pack runs in a
process of its own. It is compared with decompressing and decoding the same bytes from the same server, on
as many threads, which writes nothing. Scratch space is the size of the process's open files under TMPDIR,
looked at 10 times a second. Shuffling is the mean count of distinct speakers in a default loader's batch of
32, beside what a perfect shuffle gives. It needs Linux, and three times the size in free disk.
"""

import argparse
import io
import itertools
import multiprocessing
import os
import shutil
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import wdsaudio
from tests.storage.servers import WebServer
from wdsaudio._audio import decode_bytes
from wdsaudio._base.arguments import parse_size
from wdsaudio._base.threads import map_in_order, worker_count
from wdsaudio._storage.web import WebClient

from . import corpora
from .resident import peak_mb
from .tables import print_table

SPEAKERS = 200  # At 5 GB, each has about as much audio as one of LibriSpeech.
PARQUET_FILES, GROUP_ROWS, BATCH = 10, 100, 32


def _clips(audio: Path, size: int) -> Iterator[tuple[str, str, bytes]]:
    files, done = [path.read_bytes() for path in sorted((audio / "speech").rglob("*.flac"))], 0
    for number, data in enumerate(itertools.cycle(files)):
        if done >= size:
            return
        speaker = f"speaker{done * SPEAKERS // size:03d}"
        yield f"{speaker}/{number:07d}.flac", speaker, data
        done += len(data)


def _write_corpus(folder: Path, audio: Path, size: int) -> None:
    (folder / "parquet").mkdir(parents=True)
    with tarfile.open(folder / "corpus.tar.gz", "w:gz", compresslevel=1) as tar:
        lines = []
        for name, speaker, data in _clips(audio, size):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
            lines.append(f"{name}|{speaker}\n")
    (folder / "list.txt").write_text("".join(lines))
    clips = _clips(audio, size)
    for number in range(PARQUET_FILES):
        own = itertools.islice(clips, -(-len(lines) // PARQUET_FILES))
        rows = [{"audio": {"bytes": data, "path": name}, "label": speaker} for name, speaker, data in own]
        path = folder / f"parquet/train-{number}.parquet"
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=GROUP_ROWS, use_dictionary=False)


def _files_of(kind: str, url: str) -> Iterator[bytes]:
    if kind == "tar.gz":
        with (
            urlopen(f"{url}/corpus.tar.gz") as body,
            pa.input_stream(pa.PythonFile(body, "r"), "gzip", buffer_size=1 << 20) as stream,
        ):
            for member in (tar := tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16)):  # noqa: SIM115
                yield tar.extractfile(member).read()
        return
    for number in range(PARQUET_FILES):
        with urlopen(f"{url}/parquet/train-{number}.parquet") as body:
            table = pq.ParquetFile(pa.BufferReader(body.read()))
        for batch in table.iter_batches(GROUP_ROWS, columns=["audio"], use_threads=False):
            yield from batch["audio"].field("bytes").to_pylist()


def _decode_alone(kind: str, url: str) -> float:
    started, files = time.perf_counter(), _files_of(kind, url)
    tasks = ((some, sum(map(len, some))) for some in iter(lambda: list(itertools.islice(files, 8)), []))
    for _ in map_in_order(lambda some: [decode_bytes(data)[1] for data in some], tasks, worker_count(None)):
        pass
    return time.perf_counter() - started


def _pack(kind: str, folder: Path, url: str, out: Path, scratch_size: str) -> tuple[float, ...]:
    """Seconds, and the peaks of scratch space and of memory, and the bytes fetched."""
    tempfile.tempdir = os.environ["SQLITE_TMPDIR"] = scratch = tempfile.mkdtemp(dir=out.parent.resolve())
    fetched, peak, get, is_over = [], 0, WebClient.get, threading.Event()

    def counted(*arguments):
        answer = get(*arguments)
        fetched.append(len(answer.data))
        return answer

    def size_of(link: Path) -> int:
        with suppress(OSError):
            return link.stat().st_size * os.readlink(link).startswith(scratch)
        return 0

    def watch() -> None:
        nonlocal peak
        while not is_over.wait(0.1):
            peak = max(peak, sum(map(size_of, Path("/proc/self/fd").iterdir())))

    WebClient.get, pack = counted, wdsaudio.pack
    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    if kind == "tar.gz":
        pack(folder / "list.txt", out, root=f"{url}/corpus.tar.gz", scratch_size=scratch_size)
    else:
        pack(f"{url}/parquet/train-{{0..{PARQUET_FILES - 1}}}.parquet", out, scratch_size=scratch_size)
    is_over.set()
    return time.perf_counter() - started, peak / 1e6, peak_mb(), sum(fetched)


def _speakers_a_batch(out: Path) -> tuple[float, float]:
    with wdsaudio.Loader(out, BATCH, audio=False, drop_last=True) as loader:
        labels = np.stack([batch["label"].numpy() for batch in loader])
    perfect = np.random.default_rng(0).permutation(labels.ravel()).reshape(labels.shape)
    ours, best = (float(np.mean([len(set(row)) for row in rows.tolist()])) for rows in (labels, perfect))
    return ours, best


def _fresh(function, *arguments):
    """In a new process, which has not imported torch: packing does not, and it would count as memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    corpora.add_audio_option(parser)
    parser.add_argument("--size", default="5GB")
    parser.add_argument("--scratch-size", default="1GB")
    parser.add_argument("--rounds", type=int, default=1, help="the quickest of each counts")
    arguments = parser.parse_args()
    size, rows = parse_size(arguments.size, "--size"), []
    folder = corpora.cached(
        corpora.CACHE / f"published-{size}", lambda f: _write_corpus(f, arguments.audio, size)
    )
    with WebServer(folder) as server, tempfile.TemporaryDirectory(dir=corpora.CACHE) as work:
        for kind, pattern in ("tar.gz", "*.tar.gz"), ("Parquet", "parquet/*"):
            out, alone, packs = Path(work, "out"), [], []
            for _ in range(arguments.rounds):
                shutil.rmtree(out, ignore_errors=True)
                alone.append(_fresh(_decode_alone, kind, server.endpoint))
                packs.append(_fresh(_pack, kind, folder, server.endpoint, out, arguments.scratch_size))
            seconds, scratch, memory, fetched = min(packs)
            stored = sum(path.stat().st_size for path in folder.glob(pattern))
            speeds = f"{stored / seconds / 1e6:.0f}", f"{min(alone) / seconds:.0%}"
            shuffling = "{:.1f} of {:.1f}".format(*_speakers_a_batch(out))
            rows.append(
                [kind, *speeds, f"{fetched / stored:.3f}x", f"{scratch:.0f}", f"{memory:.0f}", shuffling]
            )
    header = [
        "Source",
        "MB/s",
        "Of decoding alone",
        "Fetched",
        "Scratch, MB",
        "Memory, MB",
        "Speakers a batch",
    ]
    print_table(f"{arguments.size} with {arguments.scratch_size} of scratch space", header, rows)


if __name__ == "__main__":
    main()
