import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch

import wdsaudio
from tests.loading.data import add_noise, assert_same, keys_of
from tests.storage.support import run_python
from wdsaudio._runtime.threads import Threads

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")
SETTINGS = {"batch_size": 2, "seconds": 0.05, "sample_rate": 11025, "transform": add_noise}
SCRIPT = """
import multiprocessing, sys, time, wdsaudio
if __name__ == "__main__":
    try:
        for batch in wdsaudio.Loader(sys.argv[1], 2, worker_type=sys.argv[2], num_workers=1).endless():
            print(*[child.pid for child in multiprocessing.active_children()], flush=True)
            time.sleep(60)
    except KeyboardInterrupt:
        pass
"""


def resources():
    return threading.active_count(), len(os.listdir("/proc/self/fd")), multiprocessing.active_children()


def fail(sample):
    raise KeyError(sample["key"])


def running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2][0] != "Z"


@linux_only
@pytest.mark.parametrize("fetch", ["windows", "blocks"])
def test_breaking_out_and_errors_leave_nothing_behind(packed, fetch, capfd):
    loader, failing = (wdsaudio.Loader(packed(101), 4, fetch=fetch, transform=each) for each in (None, fail))
    gc.collect()
    before = resources()
    for _ in range(50):
        for _ in loader:
            break
    with pytest.raises(KeyError):
        list(failing)
    list(loader)
    assert resources() == before and capfd.readouterr().err == ""


def test_a_kept_batch_or_a_view_of_it_is_never_overwritten(packed):
    loader = wdsaudio.Loader(packed(300), 2, seconds=0.05, num_workers=2)
    kept = [
        (batch["audio"][1, 0].numpy(), batch["audio"][1, 0].clone())
        for at, batch in enumerate(loader)
        if at % 9 == 0
    ]
    list(loader)
    assert all((view == copy.numpy()).all() for view, copy in kept)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_loader_lets_go_of_the_audio_that_it_has_delivered(packed, workers):
    delivered = []
    for batch in wdsaudio.Loader(packed(101), 2, seconds=0.05, columns=["label"], num_workers=workers):
        delivered.append(weakref.ref(batch["audio"]))
        assert sum(audio() is not None for audio in delivered) <= 1 + workers


def test_prefetch_is_bounded_and_not_counted(packed):
    made = []
    loader = wdsaudio.Loader(
        packed(101), 1, num_workers=2, prefetch=3, transform=lambda s: made.append(1) or s
    )
    batches = iter(loader)
    next(batches)
    time.sleep(0.1)
    assert len(made) <= 6 and (loader.step, loader.stats.clips) == (1, 1) and loader.stats.wait_seconds > 0


@pytest.mark.parametrize("budget", ["1kB", "20kB"])
def test_a_small_memory_budget_changes_no_batch(packed, budget):
    loader = wdsaudio.Loader(packed(1000), 16, fetch="blocks", memory_budget=budget)
    assert_same(loader, wdsaudio.Loader(packed(1000), 16))


def test_batches_move_to_the_device_before_batch_transform(packed):
    devices = []
    loader = wdsaudio.Loader(
        packed(7),
        4,
        device="meta",
        pin_memory=True,
        batch_transform=lambda b: devices.append(b["audio"].device.type) or b,
    )
    assert all(batch["label"].is_meta and "rng" not in batch for batch in loader) and devices == ["meta"] * 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_batches_copied_ahead_to_cuda_are_the_same(packed):
    on_gpu = wdsaudio.Loader(packed(101), 4, device="cuda")
    back = [{name: v.cpu() if torch.is_tensor(v) else v for name, v in batch.items()} for batch in on_gpu]
    assert_same(back, wdsaudio.Loader(packed(101), 4))
    assert next(iter(wdsaudio.Loader(packed(101), 4, pin_memory=True)))["audio"].is_pinned()


def test_a_loader_pickles_with_its_position(packed):
    loader = wdsaudio.Loader(packed(30), fetch="blocks", **SETTINGS)
    loader.seek(1, 4)
    assert_same(pickle.loads(pickle.dumps(loader)), loader)


@pytest.mark.parametrize("fetch", ["windows", "blocks"])
def test_processes_give_the_same_batches_and_serve_every_epoch(packed, fetch):
    threads = wdsaudio.Loader(packed(101), **SETTINGS)
    with wdsaudio.Loader(
        packed(101), worker_type="process", num_workers=2, fetch=fetch, **SETTINGS
    ) as loader:
        first = list(loader)
        workers = set(multiprocessing.active_children())
        second = list(loader)
        assert set(multiprocessing.active_children()) == workers and len(workers) == 2
        assert loader.stats.bytes_read > 2 * 101 * 160
        for _ in islice(loader, 1):
            pass
        assert not multiprocessing.active_children()
    assert_same(first, threads)
    assert_same(second, threads)


@pytest.mark.parametrize("size", [{"batch_size": 4, "seconds": 0.05}, {"batch_seconds": 0.3}], ids=str)
def test_batches_decoded_in_shared_memory_are_right_and_never_overwritten(packed, size):
    expected = list(wdsaudio.Loader(packed(200), num_workers=0, **size))
    kept = []
    with wdsaudio.Loader(packed(200), num_workers=2, worker_type="process", **size) as loader:
        for step, batch in enumerate(loader):
            assert_same([batch], [expected[step]])
            if step % 5 == 4:
                kept.append(batch)
    assert len(kept) > 3
    assert_same(kept, expected[4::5])


def test_a_dead_worker_is_an_error_and_the_position_stays_true(packed):
    loader = wdsaudio.Loader(packed(101), 2, worker_type="process", num_workers=1)
    keys = []
    with pytest.raises(wdsaudio.WorkerError, match="exit code -9"):
        for batch in loader:
            keys += batch["key"]
            for worker in multiprocessing.active_children():
                worker.kill()
    rest = wdsaudio.Loader(packed(101), 2)
    rest.load_state_dict(loader.state_dict())
    assert sorted(keys + keys_of(rest)) == [f"clip{n:05d}" for n in range(101)]


def test_an_error_in_a_worker_process_keeps_its_type_and_traceback(packed):
    with pytest.raises(KeyError, match="clip0") as caught:
        list(wdsaudio.Loader(packed(7), 2, worker_type="process", num_workers=1, transform=fail))
    assert "in fail" in str(caught.value.__cause__) and not multiprocessing.active_children()


@linux_only
@pytest.mark.parametrize(("worker_type", "kill"), [("thread", False), ("process", False), ("process", True)])
def test_ctrl_c_and_sigkill_leave_no_noise_process_or_shared_memory(packed, tmp_path, worker_type, kill):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", packed(30), worker_type]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        workers = process.stdout.readline().split()
        assert len(workers) == (worker_type == "process")
        assert "/dev/shm" not in Path(f"/proc/{process.pid}/maps").read_text()
        process.kill() if kill else os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[1] == b""
    deadline = time.monotonic() + 30
    while any(running(int(pid)) for pid in workers):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("worker_type", ["thread", "process"])
def test_a_script_may_end_inside_a_generator_that_holds_a_loader(packed, worker_type):
    script = """
import sys, wdsaudio
from wdsaudio._batch import buffers
def batches():
    with wdsaudio.Loader(sys.argv[1], 2, num_workers=1, worker_type=sys.argv[2]) as loader:
        yield from loader
sys.kept = wdsaudio, buffers  # Python empties the modules that are still in use, the latest first.
wdsaudio.batches = batches()
print(len(next(wdsaudio.batches)["key"]))
"""
    assert run_python(script, packed(101), worker_type) == "2\n"


def test_changing_lengths_in_place_leaves_source_lengths_alone(packed):
    batch = next(iter(wdsaudio.Loader(packed(8), 4, num_workers=0)))
    before = batch["source_lengths"].clone()
    batch["lengths"] //= 160
    assert torch.equal(batch["source_lengths"], before)


def test_threads_that_are_closed_before_their_first_task_do_not_hang():
    threads = Threads(abs, 2, 2, None)

    def tasks():
        threads.close()  # As a signal handler does while the first batches are prepared.
        yield -1

    with pytest.raises(RuntimeError, match="closed"):
        next(threads.run(tasks()))


def note_policy(sample):
    return sample | {"policy": os.sched_getscheduler(0)}


@pytest.mark.skipif(not hasattr(os, "SCHED_BATCH"), reason="needs Linux")
@pytest.mark.parametrize("worker_type", ["thread", "process"])
def test_a_waking_worker_does_not_preempt_the_training_thread(tmp_path, worker_type):
    wdsaudio.pack([{"codes": np.zeros(3)}], tmp_path / "set")
    before = os.sched_getscheduler(0)
    options = {"transform": note_policy, "num_workers": 1, "worker_type": worker_type}
    with wdsaudio.Loader(tmp_path / "set", 1, **options) as loader:
        [batch] = loader
    assert batch["policy"].item() == (os.SCHED_BATCH if before == os.SCHED_OTHER else before)
    assert os.sched_getscheduler(0) == before
