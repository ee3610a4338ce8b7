"""`Decode`: the decode-and-fit step, for a WebDataset pipeline of the user's own."""

import json
import logging
import random
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import torch

from .._audio import choose_decoders, decode_read, probe, render_reads
from .._base.arguments import names, refuse_if
from .._base.errors import DataError
from .._base.extensions import AUDIO_EXTENSIONS
from .._base.frames import output_frames
from .._base.hashing import seed_of
from .._dataset.columns import OWN_KEYS
from .._dataset.transcripts import is_transcript
from .._format import load_array
from .._kernel import READ
from .batch import generators_of
from .cropping import aim, crops_of
from .fitting import Fitting

_log = logging.getLogger("wdsaudio")


class Decode:
    """Turns an undecoded WebDataset sample into one for `Collate`: `.map(Decode(seconds=3))`.

    Args:
        seconds: The length that clips are cropped, repeated or padded to. By default they stay whole.
        sample_rate: The rate that audio is resampled to.
        channels: The channels that audio is mixed to.
        crop: Where a long clip is cropped: "random", "center" or "start".
        short: Whether a short clip is repeated ("repeat") or followed by zeros ("pad").
        seed: With one, crops follow from it, the epoch given to `set_epoch`, and the key. Without, they come
            from Python's `random`, which DataLoader seeds anew for each worker and epoch.
        columns: The columns to deliver beside the audio. By default all, but a clip that is cropped or
            repeated goes without its transcript and its turns, which would no longer match.
    """

    def __init__(
        self,
        *,
        seconds: float | None = None,
        sample_rate: int = 16_000,
        channels: int = 1,
        crop: Literal["random", "center", "start"] = "random",
        short: Literal["repeat", "pad"] = "repeat",
        seed: int | None = None,
        columns: Collection[str] | None = None,
    ) -> None:
        self._fitting = fitting = Fitting.checked(seconds, sample_rate, channels, crop, short)
        refuse_if(
            fitting.frames and len(set(fitting.frames)) > 1,
            "Decode takes one length in seconds, not a range.",
        )
        refuse_if(fitting.within, "Decode has no index, so it cannot place crops by a column. Use a Loader.")
        self._seed, self._epoch = seed, 0
        self._columns = None if columns is None else names(columns)
        self._has_logged = False

    def set_epoch(self, epoch: int) -> None:
        """With a `seed`, gives each epoch crops of its own. Call it before the epoch's workers start.

        Args:
            epoch: The epoch, from 0.
        """
        self._epoch = epoch

    def __call__(self, raw: Mapping[str, Any]) -> dict[str, Any]:
        key = raw.get("__key__", "")
        try:
            return self._sample(key, {name: data for name, data in raw.items() if not name.startswith("__")})
        except (DataError, ValueError) as error:
            raise DataError(f"{raw.get('__url__', 'A shard')}, clip {key!r}: {error}") from None

    def _sample(self, key: str, members: dict[str, Any]) -> dict[str, Any]:
        draw = random.getrandbits(64) if self._seed is None else seed_of(self._seed, self._epoch, key)
        sounds = sorted(
            (name for name in members if name.rpartition(".")[2].lower() in AUDIO_EXTENSIONS),
            key=lambda n: "." in n,
        )
        if not sounds or not isinstance(members[sounds[0]], bytes):
            raise DataError(f"none of {list(members)} is undecoded audio. Put Decode before any .decode().")
        fields = self._fields({name: data for name, data in members.items() if name not in sounds})
        sample = {
            (f"meta_{name}" if name in OWN_KEYS or name == "audio" else name): value
            for name, value in fields.items()
        }
        audio = {"audio": members[sounds[0]]} | {
            name.rpartition(".")[0] or name: members[name] for name in sounds[1:]
        }
        fitted = self._fitted(audio, draw)
        return self._delivered(key, sample, fitted["lengths"] != fitted["source_lengths"]) | fitted | {
            "key": key,
            "filler": False,
            "rng": generators_of(np.array([draw], np.uint64))[0],
            "sample_rate": self._fitting.sample_rate,
            "epoch_seed": seed_of(self._seed or 0, self._epoch) >> 1,
            "audio_fields": tuple(audio),
        }  # fmt: skip

    def _delivered(self, key: str, columns: dict[str, Any], is_refitted: bool) -> dict[str, Any]:
        if self._columns is not None:
            return {name: value for name, value in columns.items() if name in self._columns}
        withheld = [name for name in columns if is_refitted and (name == "turns" or is_transcript(name))]
        if withheld and not self._has_logged:
            self._has_logged = True
            _log.warning(
                "Decode leaves out %r where it crops or repeats a clip, as for %r, since it would not match "
                "the audio. To get it as it is stored, name it in columns=.",
                withheld[0],
                key,
            )
        return {name: value for name, value in columns.items() if name not in withheld}

    def _fitted(self, audio: dict[str, bytes], draw: int) -> dict[str, Any]:
        fitting = self._fitting
        layouts = {name: probe(data).layout for name, data in audio.items()}
        frames, rates = np.array([(layout.frames, layout.rate) for layout in layouts.values()]).T
        totals = output_frames(frames[:1], rates[:1], fitting.sample_rate)
        width = fitting.frames[0] if fitting.frames else int(totals[0])
        crops = crops_of(totals, width, np.array([draw], np.uint64), fitting.crop, 1, fitting.repeat)
        reads = np.zeros(len(layouts), READ)
        aim(reads, frames, rates, fitting.sample_rate, crops, np.array([width]))
        reads["width"], reads["out_stride"], reads["out_channels"] = width, width, fitting.channels
        fitted: dict[str, Any] = {
            "lengths": int(crops.lengths[0]),
            "start": int(crops.starts[0]),
            "source_lengths": int(totals[0]),
        }
        for name in ("codec", "detail", "channels"):
            reads[name] = [getattr(layout, name) for layout in layouts.values()]
        reads["output"] = np.arange(len(reads))
        choose_decoders(reads, fitting.sample_rate, exact=False)
        decoded = [
            decode_read(read, layout, partial(_part, memoryview(audio[name])), exact=False)
            for read, (name, layout) in zip(reads, layouts.items(), strict=True)
        ]
        outputs = [np.empty((fitting.channels, width), np.float32) for _ in reads]
        render_reads(reads, decoded, outputs, fitting.sample_rate)
        return fitted | dict(zip(layouts, map(torch.from_numpy, outputs), strict=True))

    @staticmethod
    def _fields(members: dict[str, Any]) -> dict[str, Any]:
        """Members of other kinds, pickles among them, stay bytes."""
        document = json.loads(members.pop("json", b"{}"))
        fields = document if isinstance(document, dict) else {"json": document}
        for name, data in members.items():
            if name == "cls":
                fields["label"] = int(data)
            elif name == "txt":
                fields["text"] = data.decode()
            elif name.rpartition(".")[2] == "npy":
                fields[name.removesuffix(".npy")] = load_array(data)
            else:
                fields[name] = data
        return fields


def _part(data: memoryview, start: int, stop: int) -> memoryview:
    return data[start:stop]
