from itertools import islice

import pytest
import torch

import wdsaudio
from wdsaudio import transforms

# name: (the chain, given a dataset of noises and rooms; the tolerance)
CHAINS = {
    "gain": (lambda noises: [transforms.Gain(p=0.7)], 1e-5),
    "normalize": (lambda noises: [transforms.Normalize()], 1e-4),
    "noise": (lambda noises: [transforms.AddNoise(noises, pool_clips=8)], 1e-4),
    "reverb": (lambda noises: [transforms.Reverb(noises, pool_clips=4)], 1e-3),
    "log mel": (lambda noises: [transforms.LogMel()], 2e-2),
    "masked fbank": (lambda noises: [transforms.Fbank(), {"features": transforms.SpecAugment()}], 2e-2),
}


@pytest.mark.parametrize("options", [{"seconds": 2}, {}], ids=["crops", "padded"])
@pytest.mark.parametrize("name", CHAINS)
def test_a_transform_on_the_device_equals_the_cpus(device, shards, name, options):
    chain, tolerance = CHAINS[name]
    here, there = (
        islice(wdsaudio.Loader(shards, 8, batch_transform=chain(shards), device=at, **options), 2)
        for at in (None, device)
    )
    for expected, batch in zip(here, there, strict=True):
        assert batch.keys() == expected.keys()
        for key, value in expected.items():
            if torch.is_tensor(value):
                assert batch[key].device == device
                torch.testing.assert_close(batch[key].cpu(), value, atol=tolerance, rtol=0)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("name", CHAINS)
def test_a_transform_never_waits_for_the_gpu(cuda, shards, name):
    batches = iter(wdsaudio.Loader(shards, 8, batch_transform=CHAINS[name][0](shards), device=cuda))
    next(batches)  # The first batch sends filters and pools over.
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert len(list(islice(batches, 4))) == 4
    finally:
        torch.cuda.set_sync_debug_mode("default")
