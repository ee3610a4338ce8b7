"""Lhotse's own cut transforms, samplers, `Fbank` and `SpecAugment`, over files in memory."""

import random
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
from lhotse import CutSet, Fbank, FbankConfig, Recording
from lhotse.cut import Cut
from lhotse.dataset import DynamicBucketingSampler, DynamicCutSampler, OnTheFlyFeatures, SpecAugment

from . import jobs
from .jobs import Data, Epochs

BUCKETS = 10


def _recordings(folder: Path) -> list[Recording]:
    paths = sorted(folder.glob("*.wav"))
    return [Recording.from_bytes(path.read_bytes(), f"{folder.name}-{path.stem}") for path in paths]


def _cropped(cut: Cut) -> Cut:
    if cut.duration <= jobs.CROP_SECONDS:
        return cut.pad(duration=jobs.CROP_SECONDS)
    offset = random.randint(0, cut.num_samples - jobs.CROP_SECONDS * jobs.RATE) / jobs.RATE
    return cut.truncate(offset=offset, duration=jobs.CROP_SECONDS)


def _speaker_epoch(
    cuts: CutSet, extract: OnTheFlyFeatures, noises: list[Cut], rooms: list[Recording]
) -> Iterator[torch.Tensor]:
    def augmented(cut: Cut) -> Cut:
        cut = _cropped(cut)
        if random.random() < jobs.REVERB_SHARE:
            cut = cut.reverb_rir(random.choice(rooms))
        if random.random() < jobs.NOISE_SHARE:
            cut = cut.mix(_cropped(random.choice(noises)), snr=random.uniform(*jobs.SNR_DB))
        return cut

    for batch in DynamicCutSampler(cuts, max_cuts=jobs.BATCH_SIZE, shuffle=True):
        features = extract(CutSet.from_cuts(map(augmented, batch)))[0]
        yield features - features.mean(1, keepdim=True)


def _recognition_epoch(cuts: CutSet, extract: OnTheFlyFeatures) -> Iterator[torch.Tensor]:
    speeds = random.choices(jobs.SPEEDS, k=len(cuts))
    cuts = CutSet.from_cuts(
        cut if speed == 1 else cut.perturb_speed(speed) for cut, speed in zip(cuts, speeds, strict=True)
    )
    mask = SpecAugment(time_warp_factor=None, num_frame_masks=2, max_frames_mask_fraction=0.4, p=1)
    for batch in DynamicBucketingSampler(
        cuts, max_duration=jobs.BATCH_SECONDS, num_buckets=BUCKETS, shuffle=True
    ):
        features, lengths = extract(batch)
        for row, length in zip(features, lengths.tolist(), strict=True):
            real = row[:length]
            real -= real.mean(0)
            real *= (real.square().mean(0) + 1e-7).rsqrt()
        yield mask(features)


def epochs(job: str, data: Data) -> Epochs:
    warnings.filterwarnings("ignore", "You are using Dynamic.* with an eagerly read CutSet")
    cuts = CutSet.from_cuts(
        Recording.from_bytes(data.speech.read(number), str(number)).to_cut()
        for number in data.distinct_clips()
    )
    # A clip at a time is Lhotse's quicker way on one core, since it computes nothing on padding.
    extract = OnTheFlyFeatures(Fbank(FbankConfig(num_mel_bins=jobs.BINS)), use_batch_extract=False)
    noises, rooms = [noise.to_cut() for noise in _recordings(data.noises)], _recordings(data.rooms)
    while True:
        yield (
            _speaker_epoch(cuts, extract, noises, rooms)
            if job == "speaker"
            else _recognition_epoch(cuts, extract)
        )
