"""One of four real ranks. Run by test_distributed.py."""

import json
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import wdsaudio


def main(rank, source, folder):
    early = wdsaudio.Loader(source, 4, seconds=0.02)
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(seconds=120), 4, rank)
    report = {"epochs": [], "errors": []}
    for _ in range(2):
        keys = []
        for batch in early:
            clips = (~batch["filler"]).sum()
            dist.all_reduce(clips)
            assert clips == early.totals().clips
            keys += [] if batch["filler"].any() else batch["key"]
        report["epochs"].append(keys)

    groups = [dist.new_group([0, 2]), dist.new_group([1, 3])]
    report["group"] = [
        key for batch in wdsaudio.Loader(source, 4, group=groups[rank % 2]) for key in batch["key"]
    ]
    if rank == 0:
        report["alone"] = sum(len(batch["key"]) for batch in wdsaudio.Loader(source, 4, world_size=1))

    uneven = wdsaudio.Loader(source, 8, even=False)
    report["gathered"] = wdsaudio.gather(
        {"key": batch["key"], "wave": batch["audio"][:, 0], "wave_lengths": batch["lengths"]}
        for batch in uneven
    )

    behind = wdsaudio.Loader(source, 4)
    behind.seek(0, int(rank == 0))
    for loader in (
        wdsaudio.Loader(source, 4, seed=int(rank == 3)),
        wdsaudio.Loader(source, 4 + rank),
        behind,
    ):
        try:
            next(iter(loader))
        except wdsaudio.StateError as error:
            report["errors"].append(str(error))
    dist.all_reduce(torch.zeros(1))
    Path(folder, f"{rank}.json").write_text(json.dumps(report))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
