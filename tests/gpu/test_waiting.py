import torch

import wdsaudio

STEPS = 100


def test_the_gpu_waits_for_data_under_5_percent_of_the_time(cuda, shards, capsys):
    """A step takes the GPU about 25 ms and ends by reading its loss, as a training loop's does."""
    starts, ends = ([torch.cuda.Event(enable_timing=True) for _ in range(STEPS)] for _ in range(2))
    with wdsaudio.Loader(shards, 32, seconds=3, device=cuda) as loader:
        batches = loader.endless()
        for _ in range(10):
            next(batches)["audio"].square().mean().item()
        for start, end, batch in zip(starts, ends, batches, strict=False):
            start.record()
            torch.cuda._sleep(50_000_000)
            loss = batch["audio"].square().mean()
            end.record()
            loss.item()
    waiting = 1 - sum(map(torch.cuda.Event.elapsed_time, starts, ends)) / starts[0].elapsed_time(ends[-1])
    with capsys.disabled():
        print(f"\n{torch.cuda.get_device_name(cuda)} waited for data {waiting:.1%} of the time.")
    assert waiting < 0.05
