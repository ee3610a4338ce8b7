import pytest
import torch

from tests.training.launching import torchrun


def test_results_of_an_evaluation_do_not_pile_up_on_the_gpu(cuda, tmp_path):
    """`gather` and Trainer's evaluation share this exchange."""
    if torch.cuda.device_count() < 2:
        pytest.skip("There is only one GPU, so this was NOT checked.")
    output = torchrun(2, "-m", "tests.gpu.evaluating_rank", cwd=tmp_path, gpus=True)
    assert output.count("within bounds") == 2
