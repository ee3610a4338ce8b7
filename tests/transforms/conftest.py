import numpy as np
import pytest
import soundfile

import wdsaudio
from tests.transforms.samples import RATE
from wdsaudio import _kernel


@pytest.fixture(scope="session")
def pack_waves(tmp_path_factory):
    def pack(waves, rate=RATE, **columns):
        folder = tmp_path_factory.mktemp("waves")
        rows = []
        for number, wave in enumerate(waves):
            path = folder / f"{number}.wav"
            soundfile.write(path, wave, rate, "FLOAT")
            rows.append({"audio": str(path)} | {name: values[number] for name, values in columns.items()})
        wdsaudio.pack(rows, folder / "shards", shuffle=False)
        return folder / "shards"

    return pack


@pytest.fixture(scope="session")
def noises(pack_waves):
    rng = np.random.default_rng(0)
    return pack_waves(
        [rng.normal(0, 0.1, length) for length in (300, 2000, 9000, 30000, 50000, 70000)], 22050
    )


@pytest.fixture(scope="session")
def rooms(pack_waves):
    rng = np.random.default_rng(1)
    responses = [
        rng.normal(0, 0.1, (n, 2)) * np.exp(-6 * np.arange(n) / n)[:, None] for n in (500, 3001, 8000)
    ]
    return pack_waves(responses)


@pytest.fixture(params=["kernel", "plain"])
def engine(request, monkeypatch):
    """Runs a test with the kernel's loops, and again as on a machine that has no kernel."""
    if request.param == "plain":
        monkeypatch.setattr(_kernel, "available", lambda: False)
    elif not _kernel.available():
        pytest.skip("The kernel is not built.")
    return request.param
