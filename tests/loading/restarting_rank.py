"""A worker under one of two torchrun agents, of which one crashes once: restarting_rank.py DATASET FOLDER"""

import json
import os
import signal
import sys
from itertools import islice
from pathlib import Path

import torch.distributed as dist

import wdsaudio


def main(source, folder):
    saved = Path(folder, "state.json")
    resumes = saved.exists()
    # gloo's own keys would be stale too, so it gets a store of its own in each life. The loader's stays.
    store, rank, size = next(dist.rendezvous("env://"))
    dist.init_process_group("gloo", store=dist.PrefixStore(str(resumes), store), rank=rank, world_size=size)
    dist.distributed_c10d._get_process_group_store = lambda group: store
    loader = wdsaudio.Loader(source, 4, num_workers=0)
    if resumes:
        loader.load_state_dict(json.loads(saved.read_text()))
    keys = [key for batch in islice(loader, None if resumes else 2) for key in batch["key"]]
    with Path(folder, f"{rank}.keys").open("a") as file:
        print(*keys, file=file)
    dist.barrier()
    if not resumes:
        if rank == 1:
            saved.write_text(json.dumps(loader.state_dict()))
            os._exit(1)
        signal.pause()  # As in a collective, until the agent ends it.
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
