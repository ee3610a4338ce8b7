"""wdsaudio with its defaults, checksums included."""

from pathlib import Path
from typing import Any

import wdsaudio

from ..corpora import Corpus, cached
from ..jobs import BATCH_SECONDS, BATCH_SIZE, Job
from . import Epochs


def prepare(corpus: Corpus) -> Path:
    def write(folder: Path) -> None:
        rows = [{"audio": path, "label": number} for number, path in enumerate(dict.fromkeys(corpus.paths))]
        wdsaudio.pack(rows, folder, shard_clips=corpus.shard_clips, shuffle=corpus.shuffled)

    return cached(corpus.folder / "wdsaudio", write)


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int, **options: Any) -> Epochs:
    if job.frames:
        options.update(batch_size=BATCH_SIZE, seconds=job.seconds)
    else:
        options.update(batch_seconds=BATCH_SECONDS)
    if corpus.is_long:
        options.update(num_samples=len(corpus))
    with wdsaudio.Loader(folder, sample_rate=job.rate, num_workers=workers, **options) as loader:
        while True:
            yield ((batch["audio"], batch["label"]) for batch in loader)
