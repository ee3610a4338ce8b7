import shutil

import pytest

import wdsaudio
from tests.editing.data import make


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Forty clips in two sections. Tests must not change it."""
    folder = make(tmp_path_factory.mktemp("original") / "set", 25)
    return make(folder, range(25, 40), append=True)


@pytest.fixture
def dataset(original):
    return wdsaudio.Dataset(original)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "set")
