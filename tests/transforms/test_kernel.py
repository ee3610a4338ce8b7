"""The kernel's loops against the plain ones, over seeded random sizes and settings."""

import numpy as np
import pytest
import torch

from tests.transforms.samples import batch, clip, clips
from wdsaudio import _kernel
from wdsaudio import transforms as T

pytestmark = pytest.mark.skipif(not _kernel.available(), reason="The kernel is not built.")


@pytest.fixture
def both(monkeypatch):
    def run(transform, make_sample):
        calls, real = [], _kernel.run
        with monkeypatch.context() as patch:
            patch.setattr(_kernel, "run", lambda name, *rest: calls.append(name) or real(name, *rest))
            found = transform(make_sample())
        assert set(calls) - {"fill"}
        with monkeypatch.context() as patch:
            patch.setattr(_kernel, "available", lambda: False)
            return found, transform(make_sample())

    return run


@pytest.mark.filterwarnings("ignore:At least one mel filterbank")
@pytest.mark.parametrize("seed", range(30))
def test_features_of_any_size(both, seed):
    rng = np.random.default_rng(seed)
    window, hop = int(rng.integers(2, 700)), int(rng.integers(2, 500))
    sizes = {"bins": int(rng.integers(4, 50)), "window_ms": window / 16, "hop_ms": hop / 16}
    if seed % 2:
        transform = T.Fbank(**sizes, dither=rng.choice([0, 0.05]), window="hamming")
    else:
        n_fft = min(size for size in (6, 30, 126, 400, 494, 770) if size >= window)
        transform = T.LogMel(**sizes, n_fft=n_fft, power=1 + seed % 4 // 2)
    lengths, channels = [*rng.integers(1, 3000, 4).tolist(), 1, window, 3000], int(rng.integers(1, 4))
    found, expected = both(transform, lambda: batch(clips(lengths, channels)))
    assert found["features_lengths"].tolist() == expected["features_lengths"].tolist()
    torch.testing.assert_close(found["features"].exp(), expected["features"].exp(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("taps", "peak", "lengths"),
    [
        (1, 0, [1, 2, 63, 64, 65, 20000]),
        (9, 8, [1, 9, 17, 40001]),
        (3001, 1500, [5, 700, 1500, 1501, 3001, 60000]),
        (8000, 0, [32000, 7999]),
        (250_000, 100_000, [240_000]),  # Too long for one block.
    ],
)
def test_reverb_of_any_size(both, pack_waves, taps, peak, lengths):
    response = np.random.default_rng(taps).normal(0, 0.05, (taps, 1 + taps % 2))
    response[peak, -1] = 0.9
    found, expected = both(T.Reverb(pack_waves([response])), lambda: batch(clips(lengths, 2)))
    torch.testing.assert_close(found["audio"], expected["audio"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("shape", [(1,), (37,), (5, 3), (40, 257), (33, 2, 300)])
@pytest.mark.parametrize(
    "step",
    [
        *map(T.Normalize, ["standard", "mean"]),
        T.Gain(),
        T.SpecAugment(),
        T.SpecAugment(fill=-1),
    ],
)
def test_arrays_of_any_shape(both, shape, step):
    array = np.random.default_rng(0).normal(3, 2, shape)
    found, expected = both(T.Compose({"array": step}), lambda: clip(array=array))
    torch.testing.assert_close(found["array"], expected["array"], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_what_is_not_finite_does_not_come_out_finite(value):
    sample = clip()
    sample["audio"][0, 2000] = value
    for transform in T.Fbank(), T.LogMel():
        assert not transform(sample)["features"][12].isfinite().any()


def test_a_call_refuses_clips_outside_its_values():
    values, pair = np.ones((2, 1, 8), np.float32), np.array([2, 0], np.float32)
    for table in [1, 8, 1, 2, 8], [1, 8, 1, 1, 9], [1, 17, 1, 0, 1], [1, 8, 1, -1, 1], [0, 8, 1, 0, 1]:
        with pytest.raises(ValueError, match="rescale"):
            _kernel.run("rescale", values, np.array(table), pair)
    assert (values == 1).all()
