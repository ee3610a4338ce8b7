"""The settings whose batches are pinned, and what is kept of each batch."""

from pathlib import Path

import numpy as np
import torch
import xxhash

import wdsaudio

DATA = Path(__file__).parent / "data"
_PROBES = 24  # Resampled rows are compared at their first and last frames, and at this many between.

# Each case: dataset names, world size, the loader's arguments. "plain" is lossless at 8 kHz in many
# depths and channel counts, "rates" has many rates, "lossy" many codecs, and "pairs" two audio fields.
EIGHT, SIXTEEN = {"sample_rate": 8000}, {"sample_rate": 16000}
WITH_PITCH = {"columns": ["clean", "pitch", "path", "label", "id"]}  # Unnamed, a crop would leave it out.
CROPS = {"batch_size": 5, "seconds": 0.25}
EXACT = {
    "crops": (["plain"], 1, CROPS),
    "center": (["plain"], 1, CROPS | {"crop": "center", "seed": 3}),
    "start and pad": (["plain"], 2, CROPS | {"crop": "start", "short": "pad"}),
    "repeated": (["plain"], 3, {"batch_size": 4, "seconds": 1.3}),
    "stereo": (["plain"], 1, CROPS | {"channels": 2}),
    "four channels": (["plain"], 1, CROPS | {"channels": 4, "seconds": 0.7}),
    "a range": (["plain"], 2, CROPS | {"seconds": (0.1, 0.8), "pad_to_multiple": 80}),
    "whole": (["plain"], 1, {"batch_size": 7}),
    "whole, sorted": (["plain"], 1, {"batch_size": 7, "sort": "descending", "pad_to_multiple": 64}),
    "crops, sorted": (["plain"], 1, CROPS | {"sort": "ascending", "short": "pad"}),
    "capped": (["plain"], 2, {"batch_size": 6, "max_seconds": 0.3}),
    "dropped": (["plain"], 1, {"batch_size": 6, "max_seconds": 0.4, "too_long": "drop"}),
    "buckets": (["plain"], 2, {"batch_size": 3, "bucket": True}),
    "budget": (["plain"], 2, {"batch_seconds": 2}),
    "in order": (["plain"], 2, CROPS | {"shuffle": False}),
    "small buffer": (["plain"], 1, CROPS | {"shuffle_buffer": 6, "seed": -1}),
    "drop_last": (["plain"], 2, CROPS | {"drop_last": True}),
    "uneven": (["plain"], 3, {"batch_size": 8, "seconds": 0.2, "even": False}),
    "filler": (["plain"], 7, {"batch_size": 1, "seconds": 0.2, "step_multiple": 4}),
    "virtual ranks": (["plain"], 2, CROPS | {"virtual_ranks": 4}),
    "a sample": (["plain"], 1, CROPS | {"num_samples": 17}),
    "oversampled": (["plain"], 2, CROPS | {"num_samples": 120}),
    "balanced": (["plain"], 1, CROPS | {"balance": True, "num_samples": 30}),
    "mixed": (["plain", "pairs"], 2, CROPS | {"weights": [1, 1], "columns": ["label"], "num_samples": 40}),
    "tempered": (["plain", "pairs"], 1, CROPS | {"temperature": 2, "columns": []}),
    "aligned field": (["pairs"], 1, CROPS | {"fields": {"pitch": wdsaudio.Field(rate=100)}}),
    "pairs, repeated": (["pairs"], 1, {"batch_size": 4, "seconds": 1.1} | WITH_PITCH),
    "pairs, whole": (["pairs"], 1, {"batch_size": 4, "collate_fn": wdsaudio.Collate({"clean": -1})}),
    "by blocks": (["plain"], 2, CROPS | {"fetch": "blocks"}),
}
CLOSE = {
    "doubled": (["plain"], 1, {"batch_size": 6, "seconds": 0.6} | SIXTEEN),
    "to 16 kHz": (["rates"], 1, {"batch_size": 4, "seconds": 0.1} | SIXTEEN),
    "to 16 kHz, repeated": (["rates"], 1, {"batch_size": 4, "seconds": 0.9} | SIXTEEN),
    "to 22.05 kHz, stereo": (["rates"], 1, {"batch_size": 4, "sample_rate": 22050, "channels": 2}),
    "to 8 kHz, by budget": (["rates"], 2, {"batch_seconds": 1.5} | EIGHT),
    "speeds": (["plain"], 1, CROPS | {"speed": (0.9, 1.0, 1.1)}),
    "speeds, by budget": (["rates"], 1, {"batch_seconds": 2, "speed": (0.9, 1.1)} | SIXTEEN),
    "pairs, resampled": (["pairs"], 1, {"batch_size": 4, "seconds": 0.8, "short": "pad"} | SIXTEEN),
    "lossy crops": (["lossy"], 1, {"batch_size": 3, "seconds": 0.2} | SIXTEEN),
    "lossy, whole": (["lossy"], 1, {"batch_size": 3, "sample_rate": 48000}),
}


# Sampled epochs now have another order. These pin the one in which a saved state finishes its epoch.
SAMPLED = "a sample", "oversampled", "balanced", "mixed", "tempered"


def _after_first_steps(loader, world_size, batch_size):
    for epoch in range(2):
        old = {"version": 2, "order": 2, "epoch": epoch, "history": [[world_size, 1, batch_size, 1, 1]]}
        loader.load_state_dict(loader.state_dict() | old)
        yield from loader


def delivered(case, exact, resumed=False, **more):
    """Two epochs on every rank: a record a batch, and probes of the audio that is not compared exactly."""
    names, world_size, options = case
    records, probes = [], []
    for rank in range(world_size):
        settings = {"num_workers": 0, "rank": rank, "world_size": world_size} | options | more
        with wdsaudio.Loader([DATA / name for name in names], **settings) as loader:
            epochs = _after_first_steps(loader, world_size, 5) if resumed else [*loader, *loader]
            for batch in epochs:
                audio = {} if exact else {n: batch.pop(n) for n in ("audio", "clean") if n in batch}
                probes += [_probe(rows, batch["lengths"]) for rows in audio.values()]
                records.append(
                    {
                        "keys": " ".join(batch["key"]),
                        "starts": batch["start"].tolist(),
                        "shapes": [list(rows.shape) for rows in audio.values()],
                        "rest": xxhash.xxh3_64_hexdigest(repr(list(map(_spelt, batch.items()))).encode()),
                    }
                )
    return records, np.concatenate(probes or [[]]).astype(np.float32)


def _spelt(item):
    name, value = item
    if torch.is_tensor(value):
        return name, str(value.dtype), list(value.shape), value.numpy().tobytes()
    return name, value


def _probe(rows, lengths):
    places = [
        [0, 1, 2, *np.linspace(3, length - 3, _PROBES).astype(int), length - 2, length - 1, -1]
        for length in lengths.tolist()
    ]
    return np.concatenate([row[:, at].numpy().ravel() for row, at in zip(rows, places, strict=True)])
