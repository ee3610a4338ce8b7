"""One rank that gathers far more results than the exchange may put on its GPU."""

import os

import torch
import torch.distributed as dist

import wdsaudio

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
found = wdsaudio.gather([{"key": f"rank{dist.get_rank()}", "text": "x" * (400 << 20)}])
assert len(found) == dist.get_world_size() and torch.cuda.max_memory_allocated() < 100 << 20
dist.destroy_process_group()
print("It stayed within bounds.")
