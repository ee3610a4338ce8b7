"""One of four real ranks. Run by test_distributed.py."""

import json
import sys
from datetime import timedelta
from itertools import islice
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist

import wdsaudio
from wdsaudio._runtime import agreement


def errors_on_one_rank(source, broken_off):
    """The other ranks wait in a collective meanwhile."""
    agreement._PATIENCE_SECONDS, errors = 0.05, []
    next(iter(wdsaudio.Loader(source, 4, seed=7)))
    evaluation, endless = (wdsaudio.Loader(source, 4, seed=seed, num_workers=0) for seed in (8, 9))
    for batches in (evaluation, islice(endless.endless(), 200), islice(broken_off, 2)):
        try:
            list(batches)
        except wdsaudio.StateError as error:
            errors.append(str(error))
    return errors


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
    # Older releases of torch give sibling groups one store. These siblings differ in their seeds.
    shared = dist.distributed_c10d._get_default_store()
    with mock.patch.object(dist.distributed_c10d, "_get_process_group_store", lambda _: shared):
        report["siblings"] = len(list(wdsaudio.Loader(source, 4, group=groups[rank % 2], seed=rank % 2)))
    report["broken off"] = [[batch["key"] for batch in islice(early, 2)] for _ in range(2)], early.epoch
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
    report["on its own"] = errors_on_one_rank(source, early) if rank == 0 else []
    dist.all_reduce(torch.zeros(1))
    Path(folder, f"{rank}.json").write_text(json.dumps(report))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
