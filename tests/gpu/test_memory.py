"""Pinning, and the copy that runs ahead of the step."""

import threading

import pytest
import torch

import wdsaudio
from tests.loading.containers import collate, tensors_of
from tests.loading.data import add_noise

WAYS = {
    "threads": {},
    "no workers": {"num_workers": 0},
    "a transform": {"transform": add_noise},
    "processes": {"worker_type": "process", "num_workers": 2},
}


def keep_busy(device):
    """Queues about 20 ms of work, so that the host and the side stream run far ahead of the GPU."""
    if device.type == "cuda":
        torch.cuda._sleep(40_000_000)


@pytest.mark.parametrize("way", WAYS)
def test_batches_are_pinned_and_not_by_the_training_thread(cuda, shards, monkeypatch, way):
    pin, threads = torch.Tensor.pin_memory, set()

    def watched(tensor):
        threads.add(None if tensor.is_pinned() else threading.current_thread())
        return pin(tensor)

    monkeypatch.setattr(torch.Tensor, "pin_memory", watched)
    with wdsaudio.Loader(shards, 32, seconds=1, pin_memory=True, **WAYS[way]) as loader:
        tensors = [value for batch in loader for value in batch.values() if torch.is_tensor(value)]
    assert tensors and all(tensor.is_pinned() for tensor in tensors)
    assert way == "no workers" or threading.current_thread() not in threads


@pytest.mark.parametrize("way", WAYS)
def test_neither_a_kept_batch_nor_one_in_use_is_overwritten(device, shards, way):
    with wdsaudio.Loader(shards, 8, seconds=2, **WAYS[way]) as loader:
        expected = [batch["audio"] for batch in loader]
    kept, copies = {}, []
    with wdsaudio.Loader(shards, 8, seconds=2, device=device, **WAYS[way]) as loader:
        for step, batch in enumerate(loader):
            assert batch["audio"].device == batch["label"].device == device
            keep_busy(device)
            copies.append(batch["audio"].clone())  # Runs long after the host has let go of the batch.
            if step % 3 == 0:
                kept[step] = batch["audio"]
    assert all(torch.equal(copy.cpu(), audio) for copy, audio in zip(copies, expected, strict=True))
    assert all(torch.equal(audio.cpu(), expected[step]) for step, audio in kept.items())


def test_every_container_reaches_the_device(device, shards):
    here, there = (
        next(iter(wdsaudio.Loader(shards, 4, collate_fn=collate, device=at))) for at in (None, device)
    )
    for expected, moved in zip(tensors_of(here), tensors_of(there), strict=True):
        assert moved.device == device and torch.equal(moved.cpu(), expected)


def test_every_container_is_pinned(cuda, shards):
    batch = next(iter(wdsaudio.Loader(shards, 4, collate_fn=collate, pin_memory=True)))
    assert all(tensor.is_pinned() for tensor in tensors_of(batch))


def test_the_next_batch_is_copied_on_a_side_stream_before_this_one_is_used(cuda, shards, monkeypatch):
    to, streams = torch.Tensor.to, []

    def watched(tensor, *arguments, **options):
        if tensor.ndim == 3:
            streams.append((torch.cuda.current_stream(cuda), options.get("non_blocking")))
        return to(tensor, *arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", watched)
    next(iter(wdsaudio.Loader(shards, 8, seconds=1, device=cuda)))
    assert len(streams) == 2
    assert all(stream != torch.cuda.current_stream(cuda) and unblocked for stream, unblocked in streams)
