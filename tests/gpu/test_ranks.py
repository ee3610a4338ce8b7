import subprocess
import sys

import pytest
import torch

from tests.doc_examples import REPOSITORY
from tests.training.launching import torchrun

ON_THE_SECOND_GPU = """
import sys, torch, wdsaudio
from tests.loading.data import add_noise

torch.cuda.set_device(1)
for options in ({"device": "cuda"}, {"device": "cuda:1", "transform": add_noise}, {"pin_memory": True}):
    for kind in ("thread", "process"):
        with wdsaudio.Loader(sys.argv[1], 64, seconds=1, worker_type=kind, num_workers=2, **options) as each:
            assert {batch["audio"].device.index for batch in each} <= {1, None}
print(*map(torch._C._cuda_hasPrimaryContext, (0, 1)))
"""


def test_ranks_train_resume_and_gather(device, shards, tmp_path):
    """Over NCCL, which cannot share a GPU: so with one GPU, on one rank."""
    ranks = min(2, torch.cuda.device_count()) if device.type == "cuda" else 2
    output = torchrun(ranks, "-m", "tests.gpu.ddp_rank", shards, device.type, cwd=tmp_path, gpus=True)
    assert output.count("trained on its share") == ranks


def test_a_rank_leaves_no_context_on_another_gpu(cuda, shards):
    if torch.cuda.device_count() < 2:
        pytest.skip("There is only one GPU, so this was NOT checked, and NCCL ran on one rank alone.")
    printed = subprocess.check_output(
        [sys.executable, "-c", ON_THE_SECOND_GPU, shards], cwd=REPOSITORY, text=True
    )
    assert printed.split() == ["False", "True"]
