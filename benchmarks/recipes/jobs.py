"""What each contender is asked to do, and the data that it gets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch

from .. import corpora

RATE, BINS = 16000, 80
BATCH_SIZE, BATCH_SECONDS, WHISPER_BATCH_SIZE = 32, 200, 16
CROP_SECONDS, REVERB_SHARE, NOISE_SHARE, SNR_DB = 2, 0.4, 0.6, (0, 15)
SPEEDS = (0.9, 1.0, 1.1)
ROOMS, ROOM_SECONDS, NOISES = 64, 0.5, 64
# Enhancement.
PAIR_SECONDS, EARLY_SECONDS, PAIR_SNR_DB, LUFS = 4, 0.05, (-5, 20), (-30, -20)
CLIPPING_DB, LOW_PASS_HZ, DEGRADED_SHARE = (-18, -3), (2000, 7000), 0.5
TITLES = {
    "speaker": "Speaker",
    "recognition": "Recognition",
    "whisper": "Whisper's input features",
    "enhancement": "Enhancement",
}

# Epochs without end, each of which yields batches of features, or for enhancement of targets.
Epochs = Iterator[Iterable[torch.Tensor]]


@dataclass(frozen=True)
class Data:
    speech: corpora.Corpus
    noises: Path  # Folders of WAV files at RATE.
    rooms: Path

    def distinct_clips(self) -> list[int]:
        """The corpus repeats its recordings. The slower contenders' epochs take each of them once."""
        recordings = zip(self.speech.frames, self.speech.labels, strict=True)
        return list({recording: number for number, recording in enumerate(recordings)}.values())


def prepare(audio: Path, clips: int) -> Data:
    def write_noises(folder: Path) -> None:
        sounds = sorted(audio.glob("esc10/*/*.ogg"))
        if not sounds:
            raise SystemExit(f"{audio / 'esc10'} holds no sounds. {corpora.AUDIO_NEEDED}")
        for number, sound in enumerate(sounds[:: -(-len(sounds) // NOISES)]):
            samples, rate = soundfile.read(sound, dtype="float32", always_2d=True)
            soundfile.write(folder / f"{number}.wav", soxr.resample(samples[:, 0], rate, RATE), RATE)

    def write_rooms(folder: Path) -> None:
        """A direct sound, and then noise that fades by 60 dB."""
        rng, frames = np.random.default_rng(0), round(ROOM_SECONDS * RATE)
        for number in range(ROOMS):
            response = rng.normal(0, 0.05, frames) * np.logspace(0, -3, frames)
            response[0] = 0.9
            soundfile.write(folder / f"{number}.wav", response, RATE, "FLOAT")

    return Data(
        corpora.prepare("flac", audio, clips),
        corpora.cached(corpora.CACHE / "recipes" / "noises", write_noises),
        corpora.cached(corpora.CACHE / "recipes" / "rooms", write_rooms),
    )
