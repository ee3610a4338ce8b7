"""One rank that trains, stops and resumes: ddp_rank.py SHARDS cuda|cpu"""

import os
import sys
from itertools import islice

import torch
import torch.distributed as dist

import wdsaudio
from tests.loading.data import add_noise


def main(shards, kind):
    local = int(os.environ["LOCAL_RANK"])
    if kind == "cuda":
        torch.cuda.set_device(local)
    dist.init_process_group("nccl" if kind == "cuda" else "gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1600, 3).to(kind))

    def train(batch):
        assert batch["audio"].device == model.module.weight.device
        torch.nn.functional.cross_entropy(model(batch["audio"][:, 0]), batch["label"]).backward()
        return {"key": batch["key"], "filler": batch["filler"], "label": batch["label"]}

    first = wdsaudio.Loader(shards, 7, seconds=0.1, device=kind)
    results = list(map(train, islice(first, 3)))
    second = wdsaudio.Loader(shards, 12, seconds=0.1, device=kind, transform=add_noise)
    second.load_state_dict(first.state_dict())
    results += map(train, second)
    count = torch.tensor(sum(int((~result["filler"]).sum()) for result in results), device=kind)
    dist.all_reduce(count)
    assert wdsaudio.gather(results) == {f"clip{n}": {"label": n % 3} for n in range(256)} and count == 256
    dist.destroy_process_group()
    print(f"Rank {local} trained on its share.")


if __name__ == "__main__":
    main(*sys.argv[1:])
