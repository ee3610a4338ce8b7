import numpy as np
import pytest

from wdsaudio._base import hashing


@pytest.mark.parametrize("count", [0, 1, 2, 255, 256, 257, 70_000])
def test_a_permutation_is_the_order_of_the_hashes(count):
    assert np.array_equal(hashing.permutation(7, count), np.argsort(hashing.hashed(7, np.arange(count))))


def test_hashes_that_differ_only_in_their_lowest_bits_keep_their_order(monkeypatch):
    table = np.random.default_rng(0).permutation(5000)[:300].astype(np.uint64)
    monkeypatch.setattr(hashing, "hashed", lambda seed, places: table[places])
    assert np.array_equal(hashing.permutation(7, 300), np.argsort(table))
