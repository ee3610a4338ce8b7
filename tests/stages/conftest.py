import pytest

from tests.loading.data import make


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """41 clips of 80 to 800 frames, in 5 shards."""
    return make(tmp_path_factory.mktemp("stages") / "shards", 41, shard_clips=9)
