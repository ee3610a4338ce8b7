"""`make test-gpu`. Without a GPU every test is skipped, and the run says that nothing was checked.

`WDSAUDIO_TEST_DEVICE=cpu` rehearses the tests that do not need CUDA itself, to keep their code sound.
"""

import os

import numpy as np
import pytest
import torch

import wdsaudio

RATE = 16000
REHEARSAL = os.getenv("WDSAUDIO_TEST_DEVICE") == "cpu"


@pytest.fixture(scope="session")
def cuda():
    if REHEARSAL or not torch.cuda.is_available():
        pytest.skip("No CUDA GPU was found, so this was NOT checked.")
    return torch.device("cuda", 0)


@pytest.fixture(scope="session")
def device(request):
    return torch.device("cpu") if REHEARSAL else request.getfixturevalue("cuda")


@pytest.fixture(scope="session")
def shards(device, tmp_path_factory):
    """256 FLAC clips of noise, from 1 to 5 s."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("gpu") / "shards"
    rows = (
        {
            "key": f"clip{n}",
            "audio": rng.integers(-3000, 3000, rng.integers(RATE, 5 * RATE), np.int16),
            "sample_rate": RATE,
            "label": "abc"[n % 3],
        }
        for n in range(256)
    )
    wdsaudio.pack(rows, folder, codec="flac")
    return folder
