from pathlib import Path

import numpy as np
import pytest

import wdsaudio
from tests.transforms.pinned import CASES, results


@pytest.fixture(scope="module")
def sources(noises, rooms, pack_waves):
    """The first release drew from its sources in an order of the epoch's, and took their first channels."""

    def reordered(source):
        dataset = wdsaudio.Dataset(source)
        order = np.random.default_rng(7).choice(len(dataset), len(dataset), replace=False)
        return pack_waves([dataset[at]["audio"][0] for at in order], dataset[0]["sample_rate"])

    return reordered(noises), reordered(rooms)


@pytest.mark.parametrize("name", CASES)
def test_results_and_draws_are_the_first_releases(name, sources, engine):
    values, draws = results(name, *sources)
    with np.load(Path(__file__).with_name("pinned.npz")) as recorded:
        assert draws.tolist() == recorded[f"{name}_draws"].tolist()
        # The log magnifies the rounding of a bin that holds almost nothing.
        tolerance = 5e-4 if list(CASES).index(name) >= list(CASES).index("logmel") else 2e-6
        np.testing.assert_allclose(values, recorded[name], rtol=0, atol=tolerance)
