"""The loaders in the race. Each module has two functions:

    prepare(corpus) -> folder                   its own stored form of the same bytes, written once
    epochs(job, corpus, folder, workers)        a generator of epochs, each an iterable of (audio, labels)

A clip's label is its number, which lets the harness follow every clip.
"""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..corpora import Corpus
from ..machine import CORES

Batch = tuple[Any, Any]
Epochs = Generator[Iterable[Batch], None, None]

OURS, USUAL, FLOOR = "wdsaudio", "usual", "floor"
FLOORS = (FLOOR, "libopus")  # No loaders: they show the most that one could give with their decoders.


@dataclass(frozen=True)
class Contender:
    """A loader in the race, and what it can take part in."""

    title: str
    module: str
    package: str
    fewest_workers: int = 0
    undecodable: tuple[str, ...] = ()
    seeks: bool = False  # Whether it can read a part of a file. Otherwise a crop of an hour reads the hour.

    def load(self) -> ModuleType:
        return import_module(f".{self.module}", __name__)

    def obstacle(self, corpus: Corpus) -> str | None:
        if not (find_spec(self.package.partition(".")[0]) and find_spec(self.package)):
            return "not installed"
        if corpus.is_long and not self.seeks:
            return "reads whole files"
        return f"no {corpus.extension.upper()} decoder" if corpus.extension in self.undecodable else None

    def worker_counts(self, corpus: Corpus) -> list[int]:
        if self.module in (FLOOR, "bare_libopus"):
            return [CORES]
        shards = len(corpus) // corpus.shard_clips
        counts = {min(CORES, shards), min(2 * CORES, shards)}
        if corpus.extension == "wav":  # Only here can handing a batch over cost more than making it.
            counts.add(self.fewest_workers)
        return sorted(counts)


CONTENDERS = {
    OURS: Contender("wdsaudio", "ours", "wdsaudio", seeks=True),
    "processes": Contender(
        "wdsaudio, processes", "ours_in_processes", "wdsaudio", fewest_workers=1, seeks=True
    ),
    USUAL: Contender("webdataset, usual", "usual_webdataset", "webdataset"),
    "webdataset": Contender("webdataset, expert", "expert_webdataset", "webdataset"),
    "files": Contender("Dataset over files", "files", "torch", seeks=True),
    "lhotse": Contender("Lhotse Shar", "lhotse_shar", "lhotse"),
    "litdata": Contender("LitData", "litdata_chunks", "litdata"),
    "dali": Contender("NVIDIA DALI (CPU)", "dali", "nvidia.dali", fewest_workers=1, undecodable=("mp3",)),
    "spdl": Contender("SPDL", "spdl_threads", "spdl", fewest_workers=1, seeks=True),
    "torchcodec": Contender("torchcodec", "torchcodec_files", "torchcodec", seeks=True),
    "mosaic": Contender("MosaicML Streaming", "mosaic_streaming", "streaming"),
    FLOOR: Contender("the peers' decoders, no loader", "floor", "miniaudio", seeks=True),
    "libopus": Contender(
        "libopus, no loader", "bare_libopus", "av", undecodable=("flac", "wav", "mp3"), seeks=True
    ),
}


def prepare(name: str, corpus: Corpus) -> Path:
    folder: Path = CONTENDERS[name].load().prepare(corpus)
    for path in folder.rglob("*.*"):
        path.read_bytes()  # Everyone starts from the page cache.
    return folder


def fastest_peer(results: Mapping[str, Mapping[str, Any]]) -> str:
    """The name of the fastest loader other than wdsaudio, or "" if none ran."""
    ran = [name for name, result in results.items() if "median" in result and name not in FLOORS]
    peers = [name for name in ran if CONTENDERS[name].package != OURS]
    return max(peers, key=lambda name: results[name]["median"], default="")
