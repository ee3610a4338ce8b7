"""What one rank of 1,024 spends before its first batch, on up to 100 million clips.

    python -m benchmarks.scale [--millions 10 100]

The index is synthetic: it lists one real shard of 2,000 clips (256 MB) again and again, so the first batch is
really read and decoded. Each case runs in a new process, from making the Loader to holding that batch.
"""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

import wdsaudio
from wdsaudio._format import Index, open_index, write_index, write_sections
from wdsaudio._storage import open_store

from .corpora import CACHE, cached
from .isolation import in_own_process
from .resident import peak_mb, resident_mb
from .tables import print_table

RANKS = 1024
RATE = 16000
SHARD_CLIPS = 2000
MILLION_SHARDS = 1_000_000 // SHARD_CLIPS
CROPS = {"batch_size": 32, "seconds": 3}
STEPS_A_SECOND = 5
MIX_LEAVES, MIX_CHANGES = 1000, 20
RECORDING_SECONDS = 6000  # As large as a shard of clips.

# title: (the Loader's options, datasets, the world size on which the epoch's first 90% ran)
CASES: dict[str, tuple[dict[str, Any], int, int | None]] = {
    "3 s crops": (CROPS, 1, None),
    "3 s crops, resumed at 90%": (CROPS, 1, RANKS),
    "3 s crops, resumed at 90% from 512 ranks": (CROPS, 1, RANKS // 2),
    "two datasets by weight": (CROPS | {"weights": [3, 1]}, 2, None),
    "batch_seconds": ({"batch_seconds": 200}, 1, None),
    "batch_seconds, resumed at 90%": ({"batch_seconds": 200}, 1, RANKS),
    "batch_seconds, a Mix of 1,000 leaves": ({"batch_seconds": 200, "mix": 0}, MIX_LEAVES, None),
    "batch_seconds, that Mix resumed after 20 changes": (
        {"batch_seconds": 200, "mix": MIX_CHANGES},
        MIX_LEAVES,
        RANKS,
    ),
    "as many 3 s windows of recordings": (CROPS | {"windows": 3}, 1, None),
}


def real_shard(folder: Path) -> None:
    rng = np.random.default_rng(0)
    lengths = rng.integers(RATE, 7 * RATE, SHARD_CLIPS)
    clips = (
        {"id": str(number), "audio": rng.integers(-9999, 9999, frames, np.int16), "sample_rate": RATE}
        for number, frames in enumerate(lengths)
    )
    wdsaudio.pack(clips, folder, codec="wav", shard_clips=SHARD_CLIPS)
    index = open_index(open_store(folder))
    shards = index.shards * MILLION_SHARDS
    write_index(index.store, index.schema, shards, write_sections(index.store, index.schema, shards))


def synthetic_index(million: Index, millions: int) -> str:
    shards, sections = million.shards * millions, million.sections * millions
    return write_index(million.store, million.schema, shards, sections, f"index-{millions}.json").location


def real_recording(folder: Path) -> None:
    audio = np.random.default_rng(0).integers(-9999, 9999, RECORDING_SECONDS * RATE, np.int16)
    wdsaudio.pack([{"id": "long", "audio": audio, "sample_rate": RATE}], folder, codec="wav")


def recordings(count: int) -> str:
    """An index that lists one real recording so many times."""
    one = open_index(open_store(cached(CACHE / "scale-recording", real_recording)))
    shards = one.shards * 1000
    sections = write_sections(one.store, one.schema, shards)
    times = -(-count // 1000)
    return write_index(
        one.store, one.schema, shards * times, sections * times, f"index-{count}.json"
    ).location


def leaf_index(million: Index, clips: int) -> str:
    shards = million.shards[: clips // SHARD_CLIPS]
    sections = write_sections(million.store, million.schema, shards)
    return write_index(million.store, million.schema, shards, sections, f"leaf-{clips}.json").location


def mix_of(leaves: list[Any], change: int, unit: str = "seconds") -> wdsaudio.Mix:
    """Each change has other weights, and leaves out another tenth of the sources."""
    weights = np.random.default_rng(change).uniform(1, 4, len(leaves))
    if change < MIX_CHANGES and change:
        weights[change % 10 :: 10] = 0
    names = [f"corpus{number}" for number in range(len(leaves))]
    sources, shares = (dict(zip(names, values, strict=True)) for values in (leaves, weights.tolist()))
    return wdsaudio.Mix(sources, weights=shares, unit=unit)


def state_after_changes(leaves: list[Any], options: dict[str, Any], world_size: int) -> dict[str, Any]:
    """The earlier mixes load crops, which are quicker to plan. Nothing of them is replayed on a resume."""
    changes, state = options.pop("mix"), None
    opened = [wdsaudio.Dataset(leaf) for leaf in leaves]
    for change in range(changes + 1):
        mix, own = (
            (mix_of(opened, change), options)
            if change == changes
            else (mix_of(opened, change, "clips"), CROPS)
        )
        with wdsaudio.Loader(mix, rank=0, world_size=world_size, num_workers=0, **own) as loader:
            if state:
                loader.load_state_dict(state, new_mix=True)
            loader.seek(loader.epoch, 1 + len(loader) // 50)
            state = loader.state_dict()
    assert state
    return state


def state_near_the_end(source: Any, options: dict[str, Any], world_size: int) -> dict[str, Any]:
    if "mix" in options:
        return state_after_changes(source, options, world_size)
    loader = wdsaudio.Loader(source, rank=0, world_size=world_size, **options)
    loader.seek(0, len(loader) * 9 // 10)
    return loader.state_dict()


def first_batch(source: Any, options: dict[str, Any], state: dict[str, Any] | None) -> tuple[float, float]:
    """Seconds, and peak MB above the imports."""
    make_loader = wdsaudio.Loader  # Imports the rest of the package.
    before, start = resident_mb(), time.perf_counter()
    if seconds := options.pop("windows", None):
        source = wdsaudio.Dataset(source).windows(seconds)
    if "mix" in options:
        source = mix_of(source, options.pop("mix"))
    loader = make_loader(source, rank=RANKS - 1, world_size=RANKS, num_workers=0, **options)
    if state:
        loader.load_state_dict(state)
    batch = next(iter(loader))
    seconds = time.perf_counter() - start
    assert batch["audio"].any()
    return seconds, peak_mb() - before


def measure(million: Index, millions: int, case: str, repeats: int) -> str:
    options, datasets, earlier_ranks = CASES[case]
    if "mix" in options:
        source = [leaf_index(million, millions * 1_000_000 // datasets)] * datasets
    else:
        source = [synthetic_index(million, millions // datasets)] * datasets
    if "windows" in options:
        source = [recordings(millions * 1_000_000 * options["windows"] // RECORDING_SECONDS)]
    state = earlier_ranks and in_own_process(state_near_the_end, source, options, earlier_ranks)
    runs = [in_own_process(first_batch, source, options, state) for _ in range(repeats)]
    seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
    size = f", a state of {len(json.dumps(state)) / 1000:,.0f} kB" if state and "mix" in options else ""
    return f"{seconds:.2f} s, {megabytes:,.0f} MB{size}"


def print_demand(million: Index) -> None:
    """A block costs one request for its page of the index and one for its audio."""
    shard = million.shards[0]
    clips = RANKS * CROPS["batch_size"] * STEPS_A_SECOND
    requests = 2 * clips / shard.page_clips
    gigabytes = clips * (shard.size + shard.pages * shard.page_size) / shard.clips / 1e9
    print(
        f"\nAt {STEPS_A_SECOND} steps a second, {RANKS:,} ranks take {clips:,} clips a second: "
        f"{requests:,.0f} requests and {gigabytes:.1f} GB a second from object storage."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--millions", type=int, nargs="+", default=[10, 100], help="even numbers of clips")
    parser.add_argument("--only", default="", help="run the jobs whose title holds this")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    million = open_index(open_store(cached(CACHE / "scale", real_shard)))
    rows = [
        [case, *(measure(million, millions, case, options.repeats) for millions in options.millions)]
        for case in CASES
        if options.only in case
    ]
    header = ["Job", *(f"{millions} million clips" for millions in options.millions)]
    print_table(f"To the first batch of one rank of {RANKS:,}", header, rows)
    print_demand(million)


if __name__ == "__main__":
    main()
