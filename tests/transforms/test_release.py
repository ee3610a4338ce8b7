from pathlib import Path

import numpy as np
import pytest

from tests.transforms.pinned import CASES, results


@pytest.mark.parametrize("name", CASES)
def test_results_and_draws_are_the_first_releases(name, noises, rooms, engine):
    values, draws = results(name, noises, rooms)
    with np.load(Path(__file__).with_name("pinned.npz")) as recorded:
        assert draws.tolist() == recorded[f"{name}_draws"].tolist()
        # The log magnifies the rounding of a bin that holds almost nothing.
        tolerance = 5e-4 if list(CASES).index(name) >= list(CASES).index("logmel") else 2e-6
        np.testing.assert_allclose(values, recorded[name], rtol=0, atol=tolerance)
