import pytest

import wdsaudio
from tests.rows.data import make, make_long


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    return wdsaudio.Dataset(make(tmp_path_factory.mktemp("clips") / "set"))


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    return wdsaudio.Dataset(make_long(tmp_path_factory.mktemp("recordings") / "set"))
