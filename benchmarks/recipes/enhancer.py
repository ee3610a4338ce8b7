"""Train a small enhancement model on the recipe's pairs, and score it on speakers that it has not heard.

    torchrun --nproc-per-node 2 -m benchmarks.recipes.enhancer [--steps 300]

The model is a mask over the spectrum. The score is SI-SDR against the target with early reflections. The
held-out speakers meet noises and rooms that were held out too.
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later by the optimizer, it would keep the process group alive.
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import wdsaudio

from .. import corpora
from . import jobs
from .ours import enhancement_steps

N_FFT, HOP, WIDTH = 512, 256, 96
HELD_OUT = 0.2


class Masker(nn.Module):
    """Convolutions over time that weigh each cell of the spectrum."""

    def __init__(self) -> None:
        super().__init__()
        bins = N_FFT // 2 + 1
        self.first, self.last = nn.Conv1d(bins, WIDTH, 1), nn.Conv1d(WIDTH, bins, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GroupNorm(1, WIDTH), nn.Conv1d(WIDTH, WIDTH, 3, padding=gap, dilation=gap), nn.ReLU()
            )
            for gap in (1, 2, 4)
        )

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        window = torch.hann_window(N_FFT).sqrt()
        spectrum = torch.stft(audio, N_FFT, HOP, window=window, return_complex=True)
        levels = (spectrum.abs() + 1e-3).log()
        hidden = self.first(levels - levels.mean(-1, keepdim=True))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        masked = spectrum * self.last(hidden).sigmoid()
        return torch.istft(masked, N_FFT, HOP, window=window, length=audio.shape[-1])


def si_sdr(estimate: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    scaled = (
        target * (estimate * target).sum(-1, keepdim=True) / (target.square().sum(-1, keepdim=True) + 1e-8)
    )
    return 10 * ((scaled.square().sum(-1) + 1e-8) / ((estimate - scaled).square().sum(-1) + 1e-8)).log10()


def packed(audio: Path, folder: Path) -> dict[str, tuple[wdsaudio.Dataset, wdsaudio.Dataset]]:
    """Speech, noises and rooms, each as a side to train on and one to hold out."""
    data = jobs.prepare(audio, 1)
    speech = [
        {"audio": str(path), "speaker": path.name.partition("-")[0]}
        for path in sorted(audio.glob("speech/**/*-*-*.flac"))
    ]
    sides = {}
    for name, rows in {"speech": speech, "noises": data.noises, "rooms": data.rooms}.items():
        wdsaudio.pack(rows, folder / name, **{} if name == "speech" else {"format": "files"})
        sides[name] = wdsaudio.Dataset(folder / name).split(
            HELD_OUT, by="speaker" if name == "speech" else "key"
        )
    return sides


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    corpora.add_audio_option(parser)
    parser.add_argument("--steps", type=int, default=300, help="default: %(default)s")
    options = parser.parse_args()
    dist.init_process_group("gloo")
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(dist.get_world_size()):  # In turn, since the first fills a cache that all use.
            if rank == dist.get_rank():
                sides = packed(options.audio, Path(folder))
            dist.barrier()

        def loader(side: int, **settings: object) -> wdsaudio.Loader:
            steps = enhancement_steps(sides["rooms"][side], sides["noises"][side])
            shared = {"sample_rate": jobs.RATE, "transform": steps, "num_workers": 1}
            return wdsaudio.Loader(sides["speech"][side], 8, **shared, **settings)

        torch.manual_seed(0)
        model = DistributedDataParallel(Masker())
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=options.steps)
        with loader(0, seconds=2, drop_last=True) as train:
            for batch in islice(train.endless(), options.steps):
                optimizer.zero_grad()
                (-si_sdr(model(batch["audio"][:, 0]), batch["clean"][:, 0]).mean()).backward()
                optimizer.step()
                schedule.step()

        sums = torch.zeros(3)
        with loader(1, seconds=jobs.PAIR_SECONDS, even=False) as valid, torch.no_grad():
            for batch in (batch for _ in range(4) for batch in valid):
                degraded, target = batch["audio"][:, 0], batch["clean"][:, 0]
                scores = (
                    si_sdr(degraded, target),
                    si_sdr(model.module(degraded), target),
                    torch.ones(len(target)),
                )
                sums += torch.stack(scores).sum(1)
        dist.all_reduce(sums)
        before, after, pairs = sums.tolist()
        if dist.get_rank() == 0:
            speakers = len(set(sides["speech"][1].column("speaker")))
            print(f"SI-SDR of {pairs:.0f} pairs of {speakers} held-out speakers: ", end="")
            print(f"{before / pairs:.2f} dB before, {after / pairs:.2f} dB after.")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
