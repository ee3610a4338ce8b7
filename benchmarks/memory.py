"""A loader's memory over many epochs, and with clips that last an hour.

    python -m benchmarks.memory [--epochs 50]

Figures are the process's resident memory above its imports. "blocks" is how object storage is read.
"""

import argparse
import io
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import wdsaudio

from . import corpora
from .contenders import ours
from .isolation import in_own_process
from .resident import peak_mb, resident_mb
from .tables import print_table

SHORT_CLIPS = 512
HOUR_CLIPS = 32
BLOCKS = {"fetch": "blocks", "memory_budget": "128MB"}


def pack_hours(corpus: corpora.Corpus, folder: Path) -> None:
    speech = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in corpus.paths[:100]])
    hour = io.BytesIO()
    soundfile.write(hour, np.resize(speech, 3600 * corpus.rate), corpus.rate, format="FLAC")
    wdsaudio.pack(({"id": str(number), "audio": hour.getvalue()} for number in range(HOUR_CLIPS)), folder)


def watch(folder: Path, epochs: int, options: dict[str, Any]) -> list[str]:
    make_loader = wdsaudio.Loader  # Imports the rest of the package.
    before, start = resident_mb(), time.perf_counter()
    loader = make_loader(folder, 32, seconds=3, num_samples=SHORT_CLIPS, **options)
    held = [max(resident_mb() for _ in loader) - before for _ in range(epochs)]
    rate = loader.stats.clips / (time.perf_counter() - start)
    marks = (held[0], held[epochs // 5 - 1], held[-1], peak_mb() - before)
    return [*(f"{megabytes:.0f}" for megabytes in marks), f"{rate:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpora.add_audio_option(parser)
    parser.add_argument("--epochs", type=int, default=50)
    options = parser.parse_args()
    corpus = corpora.prepare("flac", options.audio, SHORT_CLIPS)
    folders = {
        "10 s FLAC": ours.prepare(corpus),
        "1 h FLAC": corpora.cached(corpora.CACHE / "hours", lambda folder: pack_hours(corpus, folder)),
    }
    rows = [
        [f"{title}, {way}", *in_own_process(watch, folder, options.epochs, settings)]
        for title, folder in folders.items()
        for way, settings in {"crop by crop": {}, "blocks within 128 MB": BLOCKS}.items()
    ]
    epochs = [f"epoch {epoch}" for epoch in (1, options.epochs // 5, options.epochs)]
    print_table("MB, with 3 s crops in batches of 32", ["Clips", *epochs, "peak", "clips/s"], rows)


if __name__ == "__main__":
    main()
