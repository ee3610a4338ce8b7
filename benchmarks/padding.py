"""How well batches by duration use their budget, beside Lhotse's DynamicBucketingSampler on the same clips.

    python -m benchmarks.padding

padding      share of the batches' padded area that is not audio
fill         mean padded area of a batch, as a share of the budget
audio        mean audio in a batch, as a share of the budget: what a step really trains on
rank spread  (longest - shortest) / longest of the ranks' padded lengths at a step, averaged
repeated     clips that an epoch delivers beyond one of each
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import wdsaudio

from . import corpora
from .contenders import ours
from .jobs import BATCH_SECONDS
from .tables import print_table

LHOTSE_DEFAULT_BUCKETS = 10
LHOTSE_TRIED_BUCKETS = (20, 30, 50, 75, 100, 150)

Rank = list[list[int]]  # the clip numbers of each step


def wdsaudio_rank(folder: Path, corpus: corpora.Corpus, rank: int, ranks: int) -> Rank:
    loader = wdsaudio.Loader(
        folder, batch_seconds=BATCH_SECONDS, sample_rate=corpus.rate, rank=rank, world_size=ranks
    )
    steps = []
    for batch in loader:
        numbers = batch["label"].tolist()
        if batch["audio"].shape[-1] != max(corpus.frames[number] for number in numbers):
            raise SystemExit("A batch is not as long as its longest clip, which the figures assume.")
        steps.append(numbers)
    return steps


def lhotse_ranks(corpus: corpora.Corpus, buckets: int, ranks: int) -> list[Rank]:
    from lhotse import CutSet, MonoCut
    from lhotse.dataset import DynamicBucketingSampler

    cuts = [
        MonoCut(str(number), start=0, duration=frames / corpus.rate, channel=0, custom={"number": number})
        for number, frames in enumerate(corpus.frames)
    ]
    lazy = CutSet(cuts).repeat(1)  # the sampler wants a lazy set
    options = {"max_duration": BATCH_SECONDS, "num_buckets": buckets, "shuffle": True, "world_size": ranks}
    samplers = [DynamicBucketingSampler(lazy, rank=rank, **options) for rank in range(ranks)]
    return [[[cut.number for cut in batch] for batch in sampler] for sampler in samplers]


def figures(ranks: Sequence[Rank], corpus: corpora.Corpus) -> list[str]:
    seconds = np.array(corpus.frames) / corpus.rate
    batches = [batch for rank in ranks for batch in rank]
    delivered = np.concatenate(batches)
    if len(set(delivered)) != len(corpus):
        raise SystemExit(f"An epoch held {len(set(delivered))} of {len(corpus)} clips.")
    audio = seconds[delivered].sum()
    areas = np.array([len(batch) * seconds[batch].max() for batch in batches])
    lengths = np.array([[seconds[batch].max() for batch in step] for step in zip(*ranks, strict=True)])
    return [
        f"{1 - audio / areas.sum():.2%}",
        f"{areas.mean() / BATCH_SECONDS:.1%}",
        f"{audio / len(batches) / BATCH_SECONDS:.1%}",
        f"{areas.max():.1f} s",
        str(len(lengths)),
        f"{np.mean(1 - lengths.min(axis=1) / lengths.max(axis=1)):.1%}",
        str(len(delivered) - len(corpus)),
    ]


def packed_fill(folder: Path, corpus: corpora.Corpus, ranks: int) -> float:
    """The mean audio in a batch of `rows=Packed()`, as a share of the budget."""
    options: dict[str, Any] = {"batch_seconds": BATCH_SECONDS, "rows": wdsaudio.Packed(), "world_size": ranks}
    loader = wdsaudio.Loader(folder, sample_rate=corpus.rate, rank=0, **options)
    frames = sum(loader.totals(step).frames for step in range(len(loader)))
    return frames / (len(loader) * ranks * BATCH_SECONDS * corpus.rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpora.add_audio_option(parser)
    parser.add_argument("--clips", type=int, default=5200)
    parser.add_argument("--ranks", type=int, default=4)
    options = parser.parse_args()

    corpus = corpora.prepare("flac", options.audio, options.clips, shard_clips=1024)
    folder = ours.prepare(corpus)
    epochs = {
        "wdsaudio": [wdsaudio_rank(folder, corpus, rank, options.ranks) for rank in range(options.ranks)]
    }
    for buckets in (LHOTSE_DEFAULT_BUCKETS, *LHOTSE_TRIED_BUCKETS):
        title = f"Lhotse, {buckets} buckets" + " (default)" * (buckets == LHOTSE_DEFAULT_BUCKETS)
        epochs[title] = lhotse_ranks(corpus, buckets, options.ranks)
    print_table(
        f"{len(corpus):,} LibriSpeech clips ({len(set(corpus.frames))} distinct lengths), "
        f"{BATCH_SECONDS} s a batch, {options.ranks} ranks",
        ["Sampler", "padding", "fill", "audio", "largest batch", "steps a rank", "rank spread", "repeated"],
        [[title, *figures(ranks, corpus)] for title, ranks in epochs.items()],
    )
    print(f"\nWith rows=Packed(), audio is {packed_fill(folder, corpus, options.ranks):.1%} of the budget.")


if __name__ == "__main__":
    main()
