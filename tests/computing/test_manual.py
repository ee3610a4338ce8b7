"""docs/computing.md, as it is printed. WDSAUDIO_TEST_SPEECH may name a manifest of real 16 kHz speech."""

import os
from importlib.util import find_spec

import numpy as np
import pytest
import torch

import wdsaudio
from tests.doc_examples import code_blocks, run_examples
from tests.packing.test_parts import run_on_ray
from tests.training.launching import torchrun

PAGE = "docs/computing.md"
RECIPE = "Tokens for a speech language model"
# Rank 1 is killed in the middle of its second shard.
KILL = """
import os, signal
from wdsaudio._computing.job import ComputeJob
if os.environ["RANK"] == "1":
    record, recorded = ComputeJob.record, []
    die = lambda: os.kill(os.getpid(), signal.SIGKILL)
    ComputeJob.record = lambda *given: die() if recorded else recorded.append(record(*given))
"""


@pytest.fixture
def shards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times = np.arange(32000) / 16000
    tones = [
        {"id": f"tone{n}", "audio": np.sin(times[: 9000 + 900 * n] * 700 * (n + 1)) / 2, "sample_rate": 16000}
        for n in range(24)
    ]
    manifest = os.environ.get("WDSAUDIO_TEST_SPEECH")
    wdsaudio.pack(manifest or tones, "shards", shard_clips=32 if manifest else 4)
    return wdsaudio.Dataset("shards")


def test_the_first_job_runs(shards):
    batch = next(iter(run_examples(PAGE, "A first job")["tokens"]))
    assert batch["codes"].dtype == torch.int16 and batch["codes"].max() == batch["top"].max()


def test_tokens_are_computed_across_a_kill_and_trained_on(shards, tmp_path, monkeypatch):
    script, training = code_blocks(PAGE, RECIPE)
    (tmp_path / "tokens.py").write_text(script)
    (tmp_path / "dying.py").write_text(KILL + script)
    torchrun(2, "dying.py", "shards", "codes", 0, cwd=tmp_path, succeeds=False)
    assert list(tmp_path.glob("shards/computing/*.json")) and "codes" not in wdsaudio.Dataset("shards")[0]
    assert "They are in the dataset" in torchrun(3, "tokens.py", "shards", "codes", 0, cwd=tmp_path)
    for column, seed in ("other_codes", "1"), ("codes", "0"):  # The second has nothing left to do.
        monkeypatch.setattr("sys.argv", ["tokens.py", "shards", column, seed])
        exec(script, names := {})
        for clip in wdsaudio.Dataset("shards"):
            assert clip[column].tolist() == names["tokenise"](torch.from_numpy(clip["audio"][0])).tolist()
    exec(training, names)
    assert names["losses"][-1] < names["losses"][0] and "audio" not in names["batch"]


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
def test_the_parts_run_on_ray(shards, tmp_path):
    run_on_ray(*code_blocks(PAGE, "On Ray"), tmp_path)
    expected = [abs(clip["audio"]).mean() for clip in shards]
    assert wdsaudio.Dataset("shards").column("level") == pytest.approx(expected, rel=1e-4)
