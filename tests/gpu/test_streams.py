"""torch keeps a pool of memory for each stream, so a new stream in each epoch would make it grow."""

import torch

import wdsaudio


def test_reserved_memory_does_not_grow_with_the_epochs(cuda, shards, monkeypatch):
    streams, made = [], torch.cuda.Stream.record_event
    monkeypatch.setattr(torch.cuda.Stream, "record_event", lambda own: streams.append(own) or made(own))
    reserved = []
    with wdsaudio.Loader(shards, 32, seconds=2, device=cuda) as loader:
        for _ in range(12):
            for _ in loader:
                torch.cuda.synchronize(cuda)
            reserved.append(torch.cuda.memory_reserved(cuda))
    assert len(set(streams)) == 1
    assert reserved[-1] == reserved[2]
