import pickle

import numpy as np
import pytest

from wdsaudio.transforms._generators import Generators

EDGES = np.array([0, 1, 2**32 - 1, 2**32, 2**63, 2**64 - 1], np.uint64)
DRAWS = np.concatenate([EDGES, np.random.default_rng(0).integers(2**64, size=200, dtype=np.uint64)])


def numpys(stream):
    return [np.random.default_rng([draw, stream] if stream else draw) for draw in DRAWS.tolist()]


@pytest.mark.parametrize("stream", [0, 1])
def test_they_are_in_the_state_of_numpys_own(stream):
    states = [rng.bit_generator.state for rng in Generators(DRAWS, stream)]
    assert states == [rng.bit_generator.state for rng in numpys(stream)]


def test_users_get_generators_that_go_on_and_can_spawn():
    def draw(generators):
        return [rng.integers(100) for rng in generators]

    generators, expected = Generators(DRAWS, 1), numpys(1)
    assert draw(generators) == draw(expected)
    generators = pickle.loads(pickle.dumps(generators))
    assert draw(generators.for_users()) == draw(expected)
    assert draw(generators) == draw(expected)
    assert draw(generators.for_users()[9].spawn(5)) == draw(expected[9].spawn(5))
