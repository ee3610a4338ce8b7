"""Loading codec tokens without audio: the bytes read, and the speed beside two peers.

    python -m benchmarks.tokens [--clips 8000]

Clips last 2 to 16 s, with a transcript and 8 codebooks of uint16 at 75 frames a second. Every contender gives
shuffled, padded batches of 32 with their lengths, keys and texts, on one core, and two
more rows show wdsaudio under a budget of tokens. The peers get a store that
holds the tokens alone, and all files are in the page cache. The contenders take turns, each in a process of
its own, and the figure is the median turn.
"""

import argparse
import gc
import json
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import wdsaudio

from .corpora import CACHE, cached
from .isolation import own_process
from .tables import print_table

BATCH = 32
CODEBOOKS, FRAMES_A_SECOND = 8, 75
RATE = 16000
TURNS, TURN_SECONDS = 7, 0.5
NPY_HEADER = 128
BUDGET = {"batch_tokens": 32 * 675, "length": "codes"}  # As many as 32 clips have on average.
Epoch = Callable[[], Iterable[dict[str, Any]]]


def rows(clips: int, with_audio: bool) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for number in range(clips):
        seconds = rng.uniform(2, 16)
        codes = rng.integers(0, 1024, (round(seconds * FRAMES_A_SECOND), CODEBOOKS), np.uint16)
        row = {"id": f"clip{number:07d}", "text": "some words here " * round(seconds), "codes": codes}
        if with_audio:
            row |= {"audio": rng.integers(-99, 99, round(seconds * RATE), np.int16), "sample_rate": RATE}
        yield row


def padded(keys: Sequence[str], texts: Sequence[str], arrays: Sequence[Any]) -> dict[str, Any]:
    lengths = list(map(len, arrays))
    codes = np.zeros((len(arrays), max(lengths), CODEBOOKS), np.uint16)
    for out, array in zip(codes, arrays, strict=True):
        out[: len(array)] = array
    return {
        "key": keys,
        "text": texts,
        "codes": torch.from_numpy(codes),
        "codes_lengths": torch.tensor(lengths),
    }


def webdataset_epoch(folder: Path) -> Epoch:
    import webdataset

    def collate(samples: list[dict[str, Any]]) -> dict[str, Any]:
        texts = [json.loads(sample["json"])["text"] for sample in samples]
        # Passing over the header, whose size is known, is far quicker than NumPy's parsing of it.
        flat = [np.frombuffer(sample["codes.npy"], np.uint16, offset=NPY_HEADER) for sample in samples]
        arrays = [array.reshape(-1, CODEBOOKS) for array in flat]
        return padded([sample["__key__"] for sample in samples], texts, arrays)

    tars = sorted(map(str, folder.glob("*.tar")))
    pipeline = webdataset.WebDataset(tars, shardshuffle=len(tars)).shuffle(1000).batched(BATCH, collate)
    return lambda: pipeline


def datasets_epoch(folder: Path) -> Epoch:
    """Flat lists, read straight from Arrow's buffers: several times quicker than its array formats."""
    import datasets

    dataset = datasets.load_from_disk(str(folder)).with_format("arrow")

    def epoch() -> Iterator[dict[str, Any]]:
        for table in dataset.shuffle(keep_in_memory=True).iter(BATCH):
            arrays = [cell.values.to_numpy().reshape(-1, CODEBOOKS) for cell in table["codes"]]
            yield padded(table["id"].to_pylist(), table["text"].to_pylist(), arrays)

    return epoch


def save_for_datasets(folder: Path, clips: int) -> None:
    import datasets

    datasets.disable_progress_bars()
    flat = [row | {"codes": row["codes"].ravel()} for row in rows(clips, False)]
    datasets.Dataset.from_list(flat).save_to_disk(str(folder))


def our_loader(folder: Path, options: dict[str, Any]) -> Any:
    return wdsaudio.Loader(folder, audio=False, columns=["text", "codes"], num_workers=0, **options)


def our_epoch(options: dict[str, Any], folder: Path) -> Epoch:
    # A new loader, so that each epoch reads and parses the index's pages.
    return partial(our_loader, folder, options)


def clips_a_second(make_epoch: Callable[[Path], Epoch], folder: Path) -> float:
    """One turn: whole epochs, after one that warms up."""
    epoch = make_epoch(folder)
    deque(epoch(), 0)
    gc.freeze()  # so that no collection goes over the imports, which are larger for some
    clips, start = 0, time.process_time()
    while time.process_time() - start < TURN_SECONDS:
        clips += sum(len(batch["codes_lengths"]) for batch in epoch())
    return clips / (time.process_time() - start)


def read_for_a_token_byte(options: dict[str, Any], folder: Path) -> float:
    loader = our_loader(folder, options)
    frames = sum(int(batch["codes_lengths"].sum()) for batch in loader)
    return float(loader.stats.bytes_read / (frames * CODEBOOKS * 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=8000, help="a quarter as many are stored beside audio")
    clips = parser.parse_args().clips
    home = CACHE / f"tokens-{clips}"
    alone = cached(home / "alone", lambda out: wdsaudio.pack(rows(clips, False), out, shard_clips=1000))
    beside = cached(home / "beside", lambda out: wdsaudio.pack(rows(clips // 4, True), out, codec="flac"))
    arrow = cached(home / "arrow", lambda out: save_for_datasets(out, clips))
    ours = {
        "wdsaudio": ({"batch_size": BATCH}, alone),
        "wdsaudio, tokens beside FLAC": ({"batch_size": BATCH}, beside),
        "wdsaudio, batch_tokens": (BUDGET, alone),
        "wdsaudio, batch_tokens and Packed()": (BUDGET | {"rows": wdsaudio.Packed()}, alone),
    }
    contenders: dict[str, tuple[Callable[[Path], Epoch], Path]] = {
        **{name: (partial(our_epoch, options), folder) for name, (options, folder) in ours.items()},
        "webdataset": (webdataset_epoch, alone),
        "Hugging Face datasets": (datasets_epoch, arrow),
    }
    with ExitStack() as stack:
        processes = {name: stack.enter_context(own_process()) for name in contenders}
        turns = [
            {name: processes[name].submit(clips_a_second, *own).result() for name, own in contenders.items()}
            for _ in range(TURNS)
        ]
    results = [
        [
            name,
            f"{statistics.median(turn[name] for turn in turns):,.0f}",
            f"{read_for_a_token_byte(*ours[name]):.2f}" if name in ours else "",
        ]
        for name in contenders
    ]
    print_table("Token batches", ["Loader", "Clips a CPU second", "Bytes read for a byte of tokens"], results)


if __name__ == "__main__":
    main()
