"""A loop over files in memory, on soundfile, soxr, torch, SciPy, torchaudio and Whisper's extractor.

It has no loader around it: no file is opened, nothing is checked, and noises and rooms are already decoded.
"""

import io
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from scipy import fft, signal
from torch.nn.utils.rnn import pad_sequence
from torchaudio.compliance import kaldi

from . import jobs
from .jobs import RATE, Data, Epochs

CROP, PAIR = jobs.CROP_SECONDS * RATE, jobs.PAIR_SECONDS * RATE
FFT_SIZE = 40960  # The least size with only small factors that holds a crop and a room.

# BS.1770's two filters at 16 kHz.
K_WEIGHTING = np.array(
    [[1.4432952, -1.8315754, 0.6816588, 1, -1.1015338, 0.3949124], [1, -2, 1, 1, -1.9702895, 0.9705105]],
    np.float32,
)

fbank = partial(kaldi.fbank, num_mel_bins=jobs.BINS, sample_frequency=RATE)


def _decoded(folder: Path) -> list[torch.Tensor]:
    return [
        torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in sorted(folder.glob("*.wav"))
    ]


def _whole(file: bytes) -> np.ndarray:
    return soundfile.read(io.BytesIO(file), dtype="float32")[0]


def _in_batches(files: list[bytes], size: int) -> Iterator[list[bytes]]:
    files = random.sample(files, len(files))
    return (files[at : at + size] for at in range(0, len(files), size))


def _crop(file: bytes, frames: int) -> np.ndarray:
    with soundfile.SoundFile(io.BytesIO(file)) as sound:
        sound.seek(random.randint(0, max(0, sound.frames - frames)))
        samples = sound.read(frames, dtype="float32")
    return samples if len(samples) == frames else np.resize(samples, frames)


def _loudness(audio: np.ndarray) -> float:
    """BS.1770 on arrays, which is several times quicker than pyloudnorm's loop over blocks."""
    steps = np.square(signal.sosfilt(K_WEIGHTING, audio)).reshape(-1, RATE // 10).mean(1)
    blocks = np.convolve(steps, np.full(4, 0.25), "valid")
    blocks = blocks[blocks > 10 ** (-69.309 / 10)]
    return 10 * np.log10(blocks[blocks > blocks.mean() / 10].mean()) - 0.691 if len(blocks) else -70


def _pair(file: bytes, noises: list[np.ndarray], rooms: list[np.ndarray]) -> np.ndarray:
    """[degraded, target]. One transform of the clip serves both convolutions."""
    dry, room, noise = _crop(file, PAIR), random.choice(rooms), random.choice(noises)
    peak, size = int(abs(room).argmax()), fft.next_fast_len(PAIR + len(room), real=True)
    both = np.stack([room, room * (np.arange(len(room)) <= peak + jobs.EARLY_SECONDS * RATE)])
    pair = fft.irfft(fft.rfft(dry, size) * fft.rfft(both, size), size)[:, peak : peak + PAIR]
    level = np.linalg.norm(dry)
    pair *= level / max(1e-10, np.linalg.norm(pair[0]))
    noise = noise[random.randint(0, len(noise) - PAIR) :][:PAIR]
    gain = 10 ** (-random.uniform(*jobs.PAIR_SNR_DB) / 20) * level / max(1e-10, np.linalg.norm(noise))
    pair[0] += noise * np.float32(gain)
    if (choice := random.random()) < jobs.DEGRADED_SHARE / 2:
        limit = abs(pair[0]).max() * 10 ** (random.uniform(*jobs.CLIPPING_DB) / 20)
        pair[0].clip(-limit, limit, out=pair[0])
    elif choice < jobs.DEGRADED_SHARE:
        taps = signal.firwin(257, random.uniform(*jobs.LOW_PASS_HZ), window=("kaiser", 8), fs=RATE)
        pair[0] = signal.oaconvolve(pair[0], taps.astype(np.float32), "same")
    gain = 10 ** ((random.uniform(*jobs.LUFS) - _loudness(pair[0])) / 20)
    return pair * np.float32(min(gain, 10 ** (-1 / 20) / abs(pair[0]).max()))


def _speaker_clip(file: bytes, noises: list[torch.Tensor], rooms: list[torch.Tensor]) -> torch.Tensor:
    audio = torch.from_numpy(_crop(file, CROP))
    if random.random() < jobs.REVERB_SHARE:
        spectrum = torch.fft.rfft(audio, FFT_SIZE) * torch.fft.rfft(random.choice(rooms), FFT_SIZE)
        wet = torch.fft.irfft(spectrum, FFT_SIZE)[:CROP]
        audio = wet * (audio.norm() / wet.norm().clamp(min=1e-10))
    if random.random() < jobs.NOISE_SHARE:
        noise = random.choice(noises)
        noise = noise.narrow(0, random.randint(0, len(noise) - CROP), CROP)
        gain = 10 ** (-random.uniform(*jobs.SNR_DB) / 20)
        audio = audio + noise * (gain * audio.norm() / noise.norm().clamp(min=1e-10))
    features = fbank(audio[None])
    return features - features.mean(0)


def _recognition_clip(file: bytes, speed: float) -> torch.Tensor:
    samples = _whole(file) if speed == 1 else soxr.resample(_whole(file), round(RATE * speed), RATE)
    features = fbank(torch.from_numpy(samples)[None])
    features = features - features.mean(0)
    features *= (features.square().mean(0) + 1e-7).rsqrt()
    fill = features.mean()
    for axis, widest in 2 * [(1, 27), (0, min(100, len(features) // 5))]:
        width = random.randint(0, widest)
        features.narrow(axis, random.randint(0, features.shape[axis] - width), width).fill_(fill)
    return features


def _recognition_epoch(files: list[bytes], lengths: list[int]) -> Iterator[torch.Tensor]:
    speeds = random.choices(jobs.SPEEDS, k=len(files))
    batch: list[torch.Tensor] = []
    for at in sorted(range(len(files)), key=lambda at: lengths[at] / speeds[at]):
        if (len(batch) + 1) * lengths[at] / speeds[at] > jobs.BATCH_SECONDS * RATE:
            yield pad_sequence(batch, batch_first=True)
            batch = []
        batch.append(_recognition_clip(files[at], speeds[at]))
    yield pad_sequence(batch, batch_first=True)


def epochs(job: str, data: Data) -> Epochs:
    numbers = data.distinct_clips()
    files = [data.speech.read(number) for number in numbers]
    if job == "speaker":
        clip = partial(_speaker_clip, noises=_decoded(data.noises), rooms=_decoded(data.rooms))
        while True:
            yield (torch.stack(list(map(clip, batch))) for batch in _in_batches(files, jobs.BATCH_SIZE))
    if job == "enhancement":
        noises, rooms = ([wave.numpy() for wave in _decoded(folder)] for folder in (data.noises, data.rooms))
        while True:
            batches = _in_batches(files, jobs.BATCH_SIZE)
            yield (torch.from_numpy(np.stack([_pair(f, noises, rooms) for f in b]))[:, 1:] for b in batches)
    if job == "recognition":
        while True:
            yield _recognition_epoch(files, [data.speech.frames[number] for number in numbers])
    from transformers import WhisperFeatureExtractor

    extract = partial(WhisperFeatureExtractor(jobs.BINS), sampling_rate=RATE, return_tensors="pt")
    while True:
        # The extractor is more than twice as quick a clip at a time, where its arrays stay in the cache.
        batches = _in_batches(files, jobs.WHISPER_BATCH_SIZE)
        yield (torch.cat([extract(_whole(file))["input_features"] for file in batch]) for batch in batches)
