"""`device=` without a GPU. tests/gpu has the rest."""

import torch

import wdsaudio
from tests.loading.containers import collate, tensors_of
from wdsaudio._runtime.device import pinned_batch


def test_every_container_is_moved(packed):
    batch = next(iter(wdsaudio.Loader(packed(7), 3, collate_fn=collate, device="meta")))
    assert {tensor.device.type for tensor in tensors_of(batch)} == {"meta"}


def test_every_container_is_pinned_and_the_original_is_left_alone(packed, monkeypatch):
    batch = next(iter(wdsaudio.Loader(packed(7), 3, collate_fn=collate)))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor.to("meta"))
    assert {tensor.device.type for tensor in tensors_of(pinned_batch(batch))} == {"meta"}
    assert {tensor.device.type for tensor in tensors_of(batch)} == {"cpu"}


def test_moved_lengths_carry_their_values(packed):
    (here,), (there,) = (wdsaudio.Loader(packed(7), 7, device=device) for device in (None, "meta"))
    assert there["lengths"].host_values == here["lengths"].tolist()
