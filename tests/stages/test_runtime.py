"""What workers must get right whatever the platform and the user's script do."""

import multiprocessing.reduction
import sys

import pytest
import torch

import wdsaudio
from tests.loading.data import assert_same
from tests.stages.seeded import draw


def python_calls_during(action):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        action()
    finally:
        sys.setprofile(None)
    return calls


@pytest.fixture(scope="module")
def in_processes(shards):
    with pytest.MonkeyPatch.context() as patch:
        # As on macOS and from Python 3.14 on, where passing a descriptor waits for an answer.
        patch.setattr(multiprocessing.reduction, "ACKNOWLEDGE", True, raising=False)
        with wdsaudio.Loader(shards, 4, transform=draw, num_workers=2, worker_type="process") as loader:
            yield loader


def test_worker_processes_draw_apart_from_global_generators_and_alike_after_a_resume(in_processes):
    in_processes.seek(0)
    batches = list(in_processes)
    for name in ("python", "numpy", "torch"):
        assert len(torch.cat([batch[name] for batch in batches]).unique()) == 41
    in_processes.seek(0, 3)  # Each batch now goes to the other worker.
    assert_same(in_processes, batches[3:])


def test_letting_go_of_a_batch_runs_no_python_that_could_swallow_ctrl_c(shards, in_processes):
    for loader in (wdsaudio.Loader(shards, 4, num_workers=0), in_processes):
        assert python_calls_during(list(loader).clear) == []
