"""One rank that loads an epoch through `select`, and its end again from a state: selecting_rank.py SHARDS"""

import json
import sys

import torch
import torch.distributed as dist
import webdataset

import wdsaudio
from tests.stages.steps import is_fifth, with_gain


def make_loader():
    stages = [webdataset.select(is_fifth), webdataset.map(with_gain)]
    return wdsaudio.Loader(sys.argv[1], 2, seconds=0.02, stages=stages)


def main():
    dist.init_process_group("gloo")
    loader, whole, states = make_loader(), [], []
    for batch in loader:
        dist.all_reduce(torch.zeros(1))  # As in training, a rank with more steps would wait forever.
        whole.append(batch)
        states.append(json.dumps(loader.state_dict()))
    dist.broadcast_object_list(states)  # Rank 0's state serves for all.
    loader = make_loader()
    loader.load_state_dict(json.loads(states[3]))
    torch.save({"whole": whole, "resumed": list(loader)}, f"{dist.get_rank()}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
