"""wdsaudio, written as in docs/recipes.md, with checksums on."""

from pathlib import Path
from typing import Any

import wdsaudio
from wdsaudio import transforms as T

from ..contenders.ours import prepare
from ..corpora import cached
from . import jobs
from .jobs import Data, Epochs


def _packed(folder: Path) -> Path:
    rows = [{"audio": str(path)} for path in sorted(folder.glob("*.wav"))]
    return cached(folder.with_name(f"{folder.name}-wdsaudio"), lambda out: wdsaudio.pack(rows, out))


def enhancement_steps(rooms: Any, noises: Any) -> list[Any]:
    return [
        T.Keep("clean"),
        T.Reverb(rooms, early={"clean": jobs.EARLY_SECONDS}),
        T.AddNoise(noises, jobs.PAIR_SNR_DB, record="snr"),
        T.OneOf([T.Clipping(jobs.CLIPPING_DB), T.LowPass(jobs.LOW_PASS_HZ)], p=jobs.DEGRADED_SHARE),
        {("audio", "clean"): T.Normalize("lufs", db=jobs.LUFS, max_peak_db=-1)},
    ]


def _settings(job: str, data: Data) -> dict[str, Any]:
    if job == "whisper":
        return {"batch_size": jobs.WHISPER_BATCH_SIZE, "batch_transform": T.WhisperFeatures(jobs.BINS)}
    if job == "enhancement":
        steps = enhancement_steps(_packed(data.rooms), _packed(data.noises))
        return {"batch_size": jobs.BATCH_SIZE, "seconds": jobs.PAIR_SECONDS, "transform": steps}
    if job == "recognition":
        return {
            "batch_seconds": jobs.BATCH_SECONDS,
            "speed": jobs.SPEEDS,
            "batch_transform": [T.Fbank(jobs.BINS), {"features": T.Normalize()}, T.SpecAugment()],
        }
    return {
        "batch_size": jobs.BATCH_SIZE,
        "seconds": jobs.CROP_SECONDS,
        "transform": [
            T.Reverb(_packed(data.rooms), p=jobs.REVERB_SHARE),
            T.AddNoise(_packed(data.noises), jobs.SNR_DB, p=jobs.NOISE_SHARE),
        ],
        "batch_transform": [T.Fbank(jobs.BINS), {"features": T.Normalize("mean")}],
    }


def epochs(job: str, data: Data, threads: int = 0) -> Epochs:
    name = {"whisper": "input_features", "enhancement": "clean"}.get(job, "features")
    settings = _settings(job, data)
    with wdsaudio.Loader(
        prepare(data.speech), sample_rate=jobs.RATE, num_workers=threads, **settings
    ) as loader:
        while True:
            yield (batch[name] for batch in loader)
