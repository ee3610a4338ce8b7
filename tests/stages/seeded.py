"""Stands for a training script that seeds at its top, which every worker process runs again."""

import random

import numpy as np
import torch

random.seed(0)
np.random.seed(0)
torch.manual_seed(0)


def draw(sample):
    return sample | {"python": random.random(), "numpy": np.random.rand(), "torch": torch.rand(())}
